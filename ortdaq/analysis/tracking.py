"""Follows a tachometer of any kind along a stream, and gives the turns that the shaft had made at known times."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ortdaq.analysis.streaming import is_reading
from ortdaq.analysis.triggering import Triggering, follow_edges
from ortdaq.wires.arrays import Array
from ortdaq.wires.errors import DataError

_COARSEST_TURNS = 2.0**-10  # what float32 resolves up to 16384


def counter_unit(unit: str) -> str | None:
    """Gives "rev" or "rpm", or None for a pulse train."""
    return folded if (folded := unit.strip().casefold()) in ("rev", "rpm") else None


def is_too_coarse(revolutions: Array) -> bool:
    """Whether a count has outgrown its number type."""
    return bool((np.spacing(abs(revolutions)) > _COARSEST_TURNS).any())


def counted(revolutions: Array) -> tuple[Array, Array]:
    """When a count changed, which was half a sample before it was read on average, and to what."""
    changes = np.flatnonzero(abs(np.diff(revolutions)) > 0) + 1
    return changes - 0.5, revolutions[changes].astype(float)


class Marks(NamedTuple):
    """The shaft had made `turns` at the times `at`, in samples, and that was known from the samples `known`."""

    at: Array = np.empty(0)
    turns: Array = np.empty(0)
    known: Array = np.empty(0, np.int64)

    def then(self, later: "Marks") -> "Marks":
        return Marks(*map(np.append, self, later))

    def since(self, first: int) -> "Marks":
        return Marks(*(values[first:].copy() for values in self))


@dataclass(frozen=True, eq=False)
class Tracker:
    """Where a stream has got to. Marks more than `longest_wait` samples apart are those of a shaft that stood.

    Attributes:
        kind: "rev", "rpm", or None for a pulse train.
        total: The pulses so far, or for a counter the turns.
        origin: A counter's turns at its first pulse.
        latest: A counter's latest sample.
    """

    kind: str | None
    rate: float
    pulses_per_revolution: float
    slowest_rpm: float
    triggering: Triggering
    samples: int = 0
    total: float = 0.0
    origin: float | None = None
    latest: float = math.nan

    @classmethod
    def start(cls, unit: str, rate: float, pulses: float, threshold: float | None, slowest_rpm: float) -> "Tracker":
        triggering = Triggering.start(rate, 60 * rate / slowest_rpm / pulses, threshold)
        return cls(counter_unit(unit), rate, pulses, slowest_rpm, triggering)

    @property
    def longest_turn(self) -> float:
        return 60 * self.rate / self.slowest_rpm

    @property
    def longest_wait(self) -> float:
        return 1.5 if self.kind == "rpm" else self.longest_turn / self.pulses_per_revolution + 1

    @property
    def settled(self) -> int:
        """No mark that is still to come lies before this sample."""
        return self.samples - 1 if self.kind else self.triggering.settled

    def follow(self, values: Array) -> tuple["Tracker", Marks, Array]:
        """The new marks, and the samples at which the tachometer was in doubt. `values` has NaN for bad samples."""
        after = replace(self, samples=self.samples + len(values))
        doubts = self.samples + np.flatnonzero(~is_reading(values))
        if self.kind == "rpm":
            turning = np.flatnonzero(abs(values) >= self.slowest_rpm)
            turns = np.cumsum(np.append(self.total, abs(values[turning].astype(float)) / (60 * self.rate)))
            known = self.samples + turning
            return replace(after, total=turns[-1]), Marks(known + 0.5, turns[1:], known), doubts
        if self.kind == "rev":
            return *after._counted(values), doubts
        triggering, at, known, unclear = follow_edges(self.triggering, values)
        marks = Marks(at, (self.total + np.arange(len(at))) / self.pulses_per_revolution, known)
        return replace(after, triggering=triggering, total=self.total + len(at)), marks, np.union1d(doubts, unclear)

    def _counted(self, values: Array) -> tuple["Tracker", Marks]:
        if is_too_coarse(values):
            raise DataError(f'a count of {np.nanmax(values):g} "rev" is too coarse in {values.dtype}; pass float64')
        values = np.append(self.latest, values)
        at, turns = counted(values)
        if not len(at):
            return replace(self, latest=values[-1]), Marks()
        origin = turns[0] if self.origin is None else self.origin
        at, turns = at + (self.samples - len(values)), turns - origin
        if (np.diff(turns) <= 0).any() or (self.origin is not None and turns[0] <= self.total):
            raise DataError('a count in "rev" must only rise, and this one falls; pass None as the state after a reset')
        marks = Marks(at, turns, np.ceil(at).astype(np.int64))
        return replace(self, latest=values[-1], origin=origin, total=turns[-1]), marks
