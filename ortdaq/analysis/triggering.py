"""Finds the edges of a stream of analog pulses, with a trigger that it learns from the stream's recent past."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ortdaq.analysis.pulses import FEW_PULSES, Trigger, crossings, delays, find_pulses
from ortdaq.wires.arrays import Array

_FRAME_SECONDS = 0.05


@dataclass(frozen=True, eq=False)
class Triggering:
    """The trigger changes only between frames, counted from the first sample, so the cut into blocks cannot matter.

    Attributes:
        frame: Samples in a frame.
        longest: How many frames it looks back at most: a power of two that holds four of the slowest pulses.
        frames: The latest whole frames, which `partial` follows.
        rising: The samples of an edge that has begun.
        faintest: The least hysteresis to take up, so that the hum left when the pulses stop is not taken for them.
    """

    frame: int
    longest: int
    threshold: float | None
    samples: int = 0
    frames: tuple[Array, ...] = ()
    partial: Array = field(default_factory=lambda: np.empty(0))
    trigger: Trigger | None = None
    rising: Array = field(default_factory=lambda: np.empty(0))
    faintest: float = 0.0

    @classmethod
    def start(cls, rate: float, longest_wait: float, threshold: float | None) -> "Triggering":
        frame = max(64, round(_FRAME_SECONDS * rate))
        return cls(frame, 2 ** max(2, math.ceil(math.log2(4 * longest_wait / frame))), threshold)

    @property
    def settled(self) -> int:
        """No edge that is still to be found lies before this sample."""
        return self.samples - (len(self.rising) if self.trigger else len(self.partial) + len(self.frames) * self.frame)

    @property
    def patience(self) -> int:
        """The most samples between two looks at any span of the past."""
        return (self.longest // 4 + 1) * self.frame


def follow_edges(state: Triggering, values: Array) -> tuple[Triggering, Array, Array, list[int]]:
    """Each edge's time and the sample at which it was known, and the samples after pulses that gave no trigger."""
    found, doubts = [(np.empty(0), np.empty(0, np.int64))], []
    for piece in np.split(values, range(state.frame - len(state.partial), len(values), state.frame)):
        state = replace(state, samples=state.samples + len(piece), partial=np.append(state.partial, piece))
        if state.trigger and len(piece):
            state, at, known = _edges(state, state.trigger, piece)
            found.append((at, np.maximum(known, state.samples - len(piece))))
        if len(state.partial) == state.frame:
            had_trigger = state.trigger is not None
            state, has_pulses = _learned(state)
            if state.trigger and not had_trigger:
                state, at, known = _edges(state, state.trigger, np.concatenate(state.frames))
                found.append((at, np.full_like(known, state.samples)))
            elif has_pulses and not state.trigger:
                doubts.append(state.samples)
    at, known = map(np.concatenate, zip(*found, strict=True))
    return state, at, known, doubts


def _edges(state: Triggering, trigger: Trigger, newest: Array) -> tuple[Triggering, Array, Array]:
    values = np.append(state.rising, newest)
    scaled, first = trigger.scaled(values), state.samples - len(values)
    if len(state.rising):
        scaled[0] = min(scaled[0], 0)  # the edge has begun, even if the trigger has moved since
    begins, ends = crossings(scaled)
    at = first + begins + delays(scaled, begins, ends)
    outside = np.flatnonzero((scaled <= 0) | (scaled >= 1))
    rising = values[outside[-1] :] if len(outside) and scaled[outside[-1]] <= 0 else values[:0]
    return replace(state, rising=rising.copy()), at[~np.isnan(at)], (first + ends)[~np.isnan(at)]


def _learned(state: Triggering) -> tuple[Triggering, bool]:
    """Takes the trigger from the shortest span that has good pulses. Also tells whether any span has pulses at all."""
    frames, number = (*state.frames, state.partial)[-state.longest :], state.samples // state.frame
    rising = state.rising if len(state.rising) < state.longest * state.frame else np.empty(0)
    state, old = replace(state, frames=frames, partial=np.empty(0), rising=rising), state.trigger
    span, has_pulses = 1, False
    while span < 2 * len(frames) and number % max(span // 4, 4 if old else 1) == 0:
        values = np.concatenate(frames[-span:])
        at, new = find_pulses(values[~np.isnan(values)], state.threshold)
        if new and new.hysteresis >= state.faintest:
            is_alike = old and new.hysteresis < 3 * old.hysteresis
            new = replace(new, sign=old.sign) if old and is_alike else new  # the other edge is at another angle
            rising = rising if is_alike else np.empty(0)
            return replace(state, trigger=new, faintest=new.hysteresis / 10, rising=rising), True
        span, has_pulses = 2 * span, has_pulses or (len(at) > FEW_PULSES and not new)
    if old and span > state.longest and not has_pulses:
        return replace(state, trigger=None, frames=(), rising=np.empty(0)), False
    return state, has_pulses
