"""Resamples by shaft angle, so that a spectrum's lines are orders and stay sharp while the speed changes."""

import numpy as np

from ortdaq.analysis import angles
from ortdaq.analysis.angle_stream import AngleStream, follow_angle
from ortdaq.analysis.pulses import FEWEST_PULSES
from ortdaq.analysis.shaft import Rotation, Tachometer, rotation_in, tracker_for
from ortdaq.analysis.streaming import SignalState, carried, is_reading, next_state, placed, rate_of, with_nan_for_bad
from ortdaq.wires import limits
from ortdaq.wires.arrays import Array
from ortdaq.wires.block import block
from ortdaq.wires.checks import number, whole
from ortdaq.wires.errors import DataError
from ortdaq.wires.waveform import Waveform


@block
def resample_by_angle(
    waveform: Waveform,
    channel: str,
    samples_per_revolution: int,
    pulses_per_revolution: float = 1.0,
    state: SignalState | None = None,
    *,
    threshold: float | None = None,
    slowest_rpm: float = 30.0,
) -> tuple[Waveform, SignalState]:
    """Every channel at even angles of the shaft whose tachometer is in `channel`. `dt` and `t0` are in revolutions.

    Orders up to 0.4 of `samples_per_revolution` keep their amplitude, and none aliases. An output waits for the next
    few pulses. The turns around a missed or a stray pulse, or around a stop, are NaN.

    Args:
        threshold: The level that the pulses cross. By default it is midway between their recent extremes.
        slowest_rpm: A slower shaft counts as standing.
    """
    rate, tachometer = rate_of(waveform, "resampling by angle"), Tachometer(channel, pulses_per_revolution, threshold)
    per_turn = whole("samples_per_revolution", samples_per_revolution, 1, limits.WINDOW_SAMPLES)
    row, tracker = tracker_for(waveform, rate, tachometer, slowest_rpm)
    waveform = placed(waveform, state)
    settings = ("angle", rate, tachometer, tracker.kind, per_turn, slowest_rpm, waveform.channels)
    data, memory = with_nan_for_bad(waveform), carried(state, settings, waveform)
    if memory is None:
        # The turns in a gap are not known. The numbers jump, so that the blocks downstream see it.
        reached = state.memory[0] + (state.memory[1].next_sample or 0) if state and state.memory else -per_turn
        memory = (reached // per_turn + 1) * per_turn, AngleStream(tracker, per_turn, data[:, :0], data[:, :0])
    origin, stream = memory
    stream, result = follow_angle(stream, data, data[row])
    first = origin + (stream.next_sample or 0) - result.shape[1]
    output = Waveform(
        result, 1 / per_turn, waveform.channels, waveform.units, first, None, first / per_turn, waveform.properties
    )
    return output, next_state(state, settings, waveform, (origin, stream))


def windows_by_angle(
    data: Array,
    pulses: Array,
    dt: float,
    tachometer: Tachometer,
    unit: str,
    revolutions: int,
    samples_per_revolution: int,
) -> Array:
    """The newest turns of each window at even angles, or NaN if it has too few or its pulses cannot be believed.

    They end on a pulse, so with one pulse a turn every window begins at the same angle of the shaft.
    """
    dt, revolutions = number("dt", dt, above=0), whole("revolutions", revolutions, 1, limits.WINDOW_SAMPLES)
    per_turn = whole("samples_per_revolution", samples_per_revolution, 1, limits.WINDOW_SAMPLES // revolutions)
    if data.ndim != 3 or pulses.shape != data.shape[::2]:
        raise DataError(f"data of shape {data.shape} needs pulses as windows by samples, and they are {pulses.shape}")
    result = np.full((*data.shape[:2], revolutions * per_turn), np.nan, np.float32)
    for window, values, row in zip(data, pulses, result, strict=True):
        if found := _newest_turns(rotation_in(values, dt, tachometer, unit), len(values), revolutions, per_turn):
            readings = np.where(is_reading(window), window, np.nan).astype(np.float32, copy=False)
            row[:] = angles.halved(angles.fine_samples(readings, *found))
    return result


def _newest_turns(rotation: Rotation, samples: int, revolutions: int, per_turn: int) -> tuple[Array, Array] | None:
    """The positions and filter widths of the fine samples, if the window holds them all."""
    if len(rotation.at) < FEWEST_PULSES:
        return None
    at, turns = angles.knots(rotation.at, rotation.turns)
    if len(at) < FEWEST_PULSES:
        return None
    offsets = np.arange(-2 * revolutions * per_turn - angles.MARGIN, angles.MARGIN - 1) / (2 * per_turn)

    def located(wanted: Array, spare: float = 1) -> tuple[Array, Array, Array]:
        positions, paces = angles.positions_of(wanted, at, turns)
        widths = angles.widths_for(paces / per_turn)
        reach = spare * angles.reach_of(widths)
        return positions, widths, (paces > 0) & (positions >= reach) & (positions + reach < samples)

    # The margin may lie past the last pulse, but no further than the next ones would be.
    ends = rotation.turns[rotation.turns + offsets[-1] < turns[-1] + 2.5 * (turns[-1] - turns[-2])]
    ends = ends[ends - revolutions >= rotation.turns[0] - 1e-9]
    ends = ends[located(ends + offsets[-1], 1.25)[2]]
    if not len(ends):
        return None
    positions, widths, is_inside = located(ends[-1] + offsets)
    return (positions, widths) if is_inside.all() else None
