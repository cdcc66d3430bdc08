"""Finds the edges of an analog pulse train, and tells a shaft's pulses from faulty ones and from noise."""

from dataclasses import dataclass, replace

import numpy as np

from ortdaq.wires.arrays import Array

FEWEST_PULSES = 3  # two intervals, so that each checks the other
FEW_PULSES = 8  # slow noise can look like this many by chance
LARGEST_CHANGE = 1.3  # from one interval to the next. A missed or a doubled pulse makes it 2 or more
_HYSTERESIS = 0.3  # of the way from the level to the nearer extreme


@dataclass(frozen=True)
class Trigger:
    """An edge passes from `hysteresis` on one side of `level` to as far on the other. `sign` is -1 if it falls."""

    level: float
    hysteresis: float
    sign: int = 1

    def scaled(self, values: Array) -> Array:
        """The values on a scale on which an edge goes from 0 or less to 1 or more."""
        return np.asarray((values.astype(float) - self.level) * (self.sign / (2 * self.hysteresis)) + 0.5)


def crossings(scaled: Array) -> tuple[Array, Array]:
    """For each edge, the last sample at or below 0 and the first at or above 1."""
    side = (scaled >= 1).view(np.int8) - (scaled <= 0).view(np.int8)
    changes = np.flatnonzero(side[1:] != side[:-1])
    leaving, reaching = changes[side[changes] == -1], changes[side[changes + 1] == 1] + 1
    latest = np.searchsorted(leaving, reaching) - 1
    is_first = np.diff(latest, prepend=-1) > 0
    return leaving[latest[is_first]], reaching[is_first]


def delays(scaled: Array, begins: Array, ends: Array) -> Array:
    """How long after its beginning each edge is half done, from the area above it, in which noise averages out."""
    if not len(begins):
        return np.empty(0)
    lengths = ends - begins
    firsts = np.cumsum(lengths) - lengths
    samples = np.repeat(begins - firsts, lengths) + np.arange(lengths.sum())
    before, after = scaled[samples], scaled[samples + 1]
    low, high = np.maximum(before, 0), np.minimum(after, 1)
    # The line between two samples is below the band for a part of the way, and inside it for a part.
    rise = np.where(after == before, 1, after - before)
    below, inside = (low - before) / rise, np.where(after == before, 1, (high - low) / rise)
    return np.add.reduceat(below + inside * (1 - (low + high) / 2), firsts)


def is_regular(at: Array, turns: Array) -> Array:
    """For each pulse but the first and the last, whether the shaft has about the same speed before and after it."""
    apart = np.diff(at)
    pace = apart / np.diff(turns)
    allowed = LARGEST_CHANGE + 1 / np.minimum(apart[1:], apart[:-1])  # a sharp edge is only timed to a sample
    return np.asarray((pace[1:] < allowed * pace[:-1]) & (pace[:-1] < allowed * pace[1:]))


def is_unbroken(at: Array, turns: Array, samples: int) -> bool:
    """Whether regular pulses fill a stretch from end to end."""
    if len(at) < FEWEST_PULSES or not is_regular(at, turns).all():
        return False
    return bool(at[0] < 1.5 * (at[1] - at[0]) + 2 and samples - at[-1] < 1.5 * (at[-1] - at[-2]) + 2)


def find_pulses(values: Array, threshold: float | None) -> tuple[Array, Trigger | None]:
    """The times of the pulses in samples, none if there is only noise. Unbroken ones come with their trigger."""
    found = np.empty(0)
    if len(values) < 2 * FEWEST_PULSES:
        return found, None
    thirds = np.arange(3) * len(values) // 3
    lows, highs = np.sort(np.minimum.reduceat(values, thirds)), np.sort(np.maximum.reduceat(values, thirds))
    # The second try leaves out the extremes, in case they are a spike that dwarfs the pulses.
    for low, high in [(float(lows[0]), float(highs[2])), (float(lows[1]), float(highs[1]))]:
        level = (low + high) / 2 if threshold is None else threshold
        if low < level < high:
            trigger, at = _edges(values, Trigger(level, _HYSTERESIS * min(high - level, level - low)))
            if len(at) >= FEWEST_PULSES and _are_pulses(values, at, high - low):
                if not is_unbroken(at, np.arange(len(at)), len(values)):
                    found = at
                elif len(at) > FEW_PULSES or _repeats(values, at, high - low):
                    return at, trigger
    return found, None


def _edges(values: Array, trigger: Trigger) -> tuple[Trigger, Array]:
    """Rising edges, unless the falling ones are far steeper, as where a pickup rests midway between its peaks."""
    scaled = trigger.scaled(values)
    rising, falling = crossings(scaled), crossings(1 - scaled)
    if len(rising[0]) and len(falling[0]) and np.mean(rising[1] - rising[0]) > 4 * np.mean(falling[1] - falling[0]):
        return replace(trigger, sign=-1), falling[0] + delays(1 - scaled, *falling)
    return trigger, rising[0] + delays(scaled, *rising)


def _repeats(values: Array, at: Array, span: float) -> bool:
    """A slow drift may cross a level regularly a few times by chance, but not with the same shape in between."""
    bounds = np.linspace(at[:-1], at[1:], 17, axis=1)
    areas = np.interp(bounds, np.arange(len(values)), np.cumsum(values - values[0], dtype=float))
    shapes = np.diff(areas) / np.diff(bounds)
    return bool(np.diff(at).min() < 32 or abs(np.diff(shapes, axis=0)).mean() < 0.04 * span)


def _are_pulses(values: Array, at: Array, span: float) -> bool:
    """Noise crosses any level too, but neither at a steady pace nor with the same swing each time."""
    if len(at) > 2 * FEW_PULSES and is_regular(at, np.arange(len(at))).mean() > 0.8:
        return True
    starts = at.astype(np.intp)
    swings = (np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts))[:-1]
    if len(at) > FEW_PULSES and is_regular(at, np.arange(len(at))).all():
        return bool(np.median(swings) > 0.6 * span)
    return bool(np.quantile(swings, 0.25) > 0.8 * span)
