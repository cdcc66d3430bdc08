"""A shaft's speed, from its tachometer."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ortdaq.analysis.pulses import FEWEST_PULSES, find_pulses, is_unbroken
from ortdaq.analysis.speeds import Speedometer, follow_speed
from ortdaq.analysis.streaming import SignalState, carried, is_reading, next_state, placed, rate_of, with_nan_for_bad
from ortdaq.analysis.tracking import Tracker, counted, counter_unit, is_too_coarse
from ortdaq.wires import limits
from ortdaq.wires.arrays import Array
from ortdaq.wires.block import block
from ortdaq.wires.checks import number
from ortdaq.wires.clusters import settle
from ortdaq.wires.errors import SettingError
from ortdaq.wires.waveform import Waveform, channel_rows


@dataclass(frozen=True)
class Tachometer:
    """The channel that tells how the shaft turns: an analog pulse train, or a counter's "rev" or "rpm".

    Attributes:
        channel: Its name.
        pulses_per_revolution: Of a pulse train. A counter has already divided by it.
        threshold: The level that the pulses cross. None is midway between the signal's extremes.
    """

    channel: str
    pulses_per_revolution: float = 1
    threshold: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.channel, str) or not self.channel:
            raise SettingError(f"a tachometer's channel must be a channel's name, and is {self.channel!r:.60}")
        settle(
            self,
            pulses_per_revolution=number("pulses_per_revolution", self.pulses_per_revolution, 1e-3, 1e6),
            threshold=None if self.threshold is None else number("threshold", self.threshold),
        )


@dataclass(frozen=True, eq=False)
class Rotation:
    """A window's mean speed and, if it can be believed, the `turns` that the shaft had made `at` some samples."""

    rpm: float
    at: Array
    turns: Array


def rotation_in(values: Array, dt: float, tachometer: Tachometer, unit: str) -> Rotation:
    """How the shaft turned in one window."""
    none, kind = np.empty(0), counter_unit(unit)
    values = values.astype(np.result_type(values, np.float32), copy=False)
    if not len(values) or not is_reading(values).all() or (kind == "rev" and is_too_coarse(values)):
        return Rotation(math.nan, none, none)
    if kind == "rpm":
        rpm, speeds = float(values.mean(dtype=float)), abs(values.astype(float))
        if not (values * np.sign(rpm) > 0).all():
            return Rotation(rpm, none, none)
        return Rotation(rpm, np.arange(len(values)) + 0.5, np.cumsum(speeds) * (dt / 60))
    if kind == "rev":
        at, turns = counted(values)
    else:
        at, _ = find_pulses(values, tachometer.threshold)
        turns = np.arange(len(at)) / tachometer.pulses_per_revolution
    if len(at) < FEWEST_PULSES:
        return Rotation(0.0, none, none)
    if not is_unbroken(at, turns, len(values)):
        return Rotation(math.nan, none, none)
    at, turns = _without_doubtful_ends(at, turns)
    return Rotation(60 / dt * float((turns[-1] - turns[0]) / (at[-1] - at[0])), at, turns)


def _without_doubtful_ends(at: Array, turns: Array) -> tuple[Array, Array]:
    """A stray pulse at an end may pass for the true one just outside the window, but for its slightly odd interval."""
    changes = abs(np.diff(np.log(np.diff(at) / np.diff(turns))))
    if len(changes) < 3:
        return at, turns
    usual = 2 * changes[1:-1].max() + 2 / np.diff(at).min()
    kept = slice(int(changes[0] > usual), len(at) - int(changes[-1] > usual))
    return at[kept], turns[kept]


def mean_speeds(pulses: Array, dt: float, tachometer: Tachometer, unit: str) -> Array:
    """The speed in rpm in each row of `pulses`: 0 with fewer than three pulses, NaN with a bad sample or bad pulses.

    In float32, "rev" gives NaN from 16384 up. Take each window's first value off before it is narrowed.
    """
    dt = number("dt", dt, above=0)
    return np.array([rotation_in(values, dt, tachometer, unit).rpm for values in pulses], float)


def tracker_for(waveform: Waveform, rate: float, tachometer: Tachometer, slowest_rpm: float) -> tuple[int, Tracker]:
    """The tachometer's row, and a tracker for it at the start of a stream."""
    (row,) = channel_rows([tachometer.channel], waveform.channels)
    pulses, slowest = tachometer.pulses_per_revolution, number("slowest_rpm", slowest_rpm, 0.1)
    if (wait := 60 * rate / slowest / min(pulses, 1)) > limits.WINDOW_SAMPLES:
        raise SettingError(
            f"a turn or a pulse may take {limits.WINDOW_SAMPLES} samples, not {wait:.0f}; raise slowest_rpm"
        )
    return row, Tracker.start(waveform.units[row], rate, pulses, tachometer.threshold, slowest)


@block
def measure_speed(
    waveform: Waveform,
    channel: str,
    pulses_per_revolution: float = 1.0,
    state: SignalState | None = None,
    *,
    threshold: float | None = None,
    average_seconds: float = 0.1,
    slowest_rpm: float = 30.0,
    name: str = "speed",
) -> tuple[Waveform, SignalState]:
    """Adds a channel with the shaft's speed in rpm, from the tachometer's pulses in `channel`, or from its counter.

    It is NaN until there are enough pulses and around a missed or a stray one, and falls to 0 when the shaft stops.

    Args:
        threshold: The level that the pulses cross. By default it is midway between their recent extremes.
        average_seconds: The least time over which the pulses are timed.
        slowest_rpm: A slower shaft counts as standing.
        name: Of the new channel.
    """
    rate, tachometer = rate_of(waveform, "measuring speed"), Tachometer(channel, pulses_per_revolution, threshold)
    span = max(1.0, number("average_seconds", average_seconds, 0, 60) * rate)
    row, tracker = tracker_for(waveform, rate, tachometer, slowest_rpm)
    if name in waveform.channels:
        raise SettingError(f'there is already a channel "{name}"; give the speed another name')
    waveform = placed(waveform, state)
    settings = ("speed", rate, tachometer, tracker.kind, span, slowest_rpm)
    memory, data = carried(state, settings, waveform) or Speedometer(tracker), with_nan_for_bad(waveform)
    memory, rpm = (memory, data[row]) if tracker.kind == "rpm" else follow_speed(memory, data[row], span)
    result = replace(
        waveform,
        data=np.vstack([data, rpm.astype(data.dtype)]),
        channels=(*waveform.channels, name),
        units=(*waveform.units, "rpm"),
        flags=None if waveform.flags is None else np.vstack([waveform.flags, waveform.flags[row]]),
    )
    return result, next_state(state, settings, waveform, memory)
