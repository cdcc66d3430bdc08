"""Takes samples at even angles of a shaft, with no aliasing.

It goes in two stages. The first takes twice the samples wanted, each through a short filter in time whose width suits
the speed there. The second halves them through one sharp filter in angle, so the passband is the same at any speed.
"""

import functools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ortdaq.wires.arrays import Array

MARGIN = 52  # fine samples that the second stage needs on each side
_KNOTS_A_TURN = 8
_HALF_WIDTH, _KAISER_BETA, _PHASES = 13, 7.9, 4096  # the first stage passes 0.4 of its rate and stops 0.6
_WIDTHS_AN_OCTAVE = 4
_VALUES_AT_ONCE = 2**15


def knot_numbers(turns: Array) -> Array:
    """Which eighth of a turn each pulse is in."""
    return np.asarray(np.floor(turns * _KNOTS_A_TURN + 1e-6))


def knots(at: Array, turns: Array) -> tuple[Array, Array]:
    """The mean of the pulses in each eighth of a turn, which has less jitter than any one of them."""
    firsts = np.flatnonzero(np.diff(knot_numbers(turns), prepend=-np.inf))
    counts = np.diff(firsts, append=len(at))
    return np.add.reduceat(at, firsts) / counts, np.add.reduceat(turns, firsts) / counts


def positions_of(angles: Array, at: Array, turns: Array) -> tuple[Array, Array]:
    """When the shaft was at each angle, and the samples a turn there, from a cubic through the four nearest knots."""
    first = np.diff(at) / np.diff(turns)
    second = np.diff(first) / (turns[2:] - turns[:-2])
    third = np.diff(second) / (turns[3:] - turns[:-3]) if len(at) > 3 else np.zeros(1)
    knot = np.clip(np.searchsorted(turns, angles, side="right") - 2, 0, len(third) - 1)
    a, b, c = angles - turns[knot], angles - turns[1:][knot], angles - turns[2:][knot]
    first, second, third = first[knot], second[knot], third[knot]
    return at[knot] + a * (first + b * (second + c * third)), first + (a + b) * second + (a * b + (a + b) * c) * third


def widths_for(steps: Array) -> Array:
    """Which filter to use where the samples wanted are `steps` apart. It stops what would fold into their band.

    A fraction is a blend of two filters, because a jump from one to the next would click.
    """
    return np.asarray(np.maximum(1 + _WIDTHS_AN_OCTAVE * np.log2(np.maximum(steps, 1) / 2.4), 0))


def reach_of(widths: Array) -> Array:
    """How many samples each of those filters needs on each side."""
    return np.asarray(np.ceil(_HALF_WIDTH * 2 ** ((np.floor(widths) + 1) / _WIDTHS_AN_OCTAVE)), np.intp)


def _low_pass(offsets: Array, cutoff: float, half_width: float) -> Array:
    from scipy.special import i0

    inside = np.maximum(1 - (offsets / half_width) ** 2, 0)
    weights = np.sinc(2 * cutoff * offsets) * i0(_KAISER_BETA * np.sqrt(inside)) * (inside > 0)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)


@functools.lru_cache(maxsize=32)
def _phases(width: int) -> tuple[Array, Array]:
    """A row of weights for each fraction of a sample, and what to add to them to reach the next width."""
    stretches, reach = 2 ** (np.array([width, width + 1]) / _WIDTHS_AN_OCTAVE), int(reach_of(np.array(width)))
    offsets = np.arange(1 - reach, reach + 1) - np.linspace(0, 1, math.ceil(_PHASES / stretches[0]) + 1)[:, None]
    narrow, wide = (_low_pass(offsets, 0.5 / stretch, _HALF_WIDTH * stretch) for stretch in stretches)
    return narrow, wide - narrow


@functools.cache
def _halving() -> Array:
    return _low_pass(np.arange(-MARGIN, MARGIN + 1), 0.225, MARGIN + 1)


def fine_samples(data: Array, positions: Array, widths: Array, first: int = 0) -> Array:
    """The first stage. `data` begins at the sample `first`. Where a filter reaches outside it, the result is NaN."""
    result = np.full((len(data), len(positions)), np.nan, data.dtype)
    whole = np.floor(positions)
    fractions, samples = positions - whole, whole.astype(np.int64) - first
    blends, widths = (widths % 1).astype(np.float32), widths.astype(np.intp)
    for width in np.flatnonzero(np.bincount(widths)):
        reach = int(reach_of(np.array(width)))
        chosen = np.flatnonzero((widths == width) & (samples >= reach - 1) & (samples + reach < data.shape[1]))
        if not len(chosen):
            continue
        (phases, widening), spans = _phases(int(width)), sliding_window_view(data, 2 * reach, axis=1)
        for part in np.array_split(chosen, min(len(chosen), 1 + len(chosen) * reach // _VALUES_AT_ONCE)):
            phase = np.rint(fractions[part] * (len(phases) - 1)).astype(np.intp)
            weights = widening.take(phase, axis=0)
            weights *= blends[part, None]
            weights += phases.take(phase, axis=0)
            weights, starts = weights.astype(data.dtype, copy=False), samples[part] + 1 - reach
            for row, span in zip(result, spans, strict=True):
                row[part] = np.einsum("ij,ij->i", span[starts], weights)
    return result


def halved(fine: Array) -> Array:
    """The second stage: a sample for every other fine one that has the margin on both sides."""
    if fine.shape[1] <= 2 * MARGIN:
        return fine[:, :0]
    spans = sliding_window_view(np.ascontiguousarray(fine), 2 * MARGIN + 1, axis=1)[:, ::2]
    return np.array([np.einsum("ij,j->i", span, _halving().astype(fine.dtype)) for span in spans])
