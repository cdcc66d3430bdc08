"""A shaft's speed, from its tachometer."""

import math
from dataclasses import dataclass

import numpy as np

from ortdaq.analysis.pulses import FEWEST_PULSES, find_pulses, is_unbroken
from ortdaq.analysis.streaming import is_reading
from ortdaq.wires.arrays import Array
from ortdaq.wires.checks import number
from ortdaq.wires.clusters import settle
from ortdaq.wires.errors import SettingError

_COARSEST_TURNS = 2.0**-10  # what float32 resolves up to 16384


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


def counter_unit(unit: str) -> str | None:
    """Gives "rev" or "rpm", or None for a pulse train."""
    return folded if (folded := unit.strip().casefold()) in ("rev", "rpm") else None


def is_too_coarse(revolutions: Array) -> Array:
    """Where a count has outgrown its number type."""
    return np.asarray(np.spacing(abs(revolutions)) > _COARSEST_TURNS)


def counted(revolutions: Array) -> tuple[Array, Array]:
    """When a count changed, which was half a sample before it was read on average, and to what."""
    changes = np.flatnonzero(revolutions[1:] != revolutions[:-1]) + 1
    return changes - 0.5, revolutions[changes].astype(float)


def rotation_in(values: Array, dt: float, tachometer: Tachometer, unit: str) -> Rotation:
    """How the shaft turned in one window."""
    none, kind = np.empty(0), counter_unit(unit)
    values = values.astype(np.result_type(values, np.float32), copy=False)
    if not len(values) or not is_reading(values).all() or (kind == "rev" and is_too_coarse(values).any()):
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
