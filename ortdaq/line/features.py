"""What the network sees of a record: for each channel, levels, tones and impacts by frequency band, all in dB.

Recipes of format version 1 are calibrated on exactly this arithmetic, so a change to it needs a new version.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ortdaq.wires.arrays import Array

OVERALL, LEVEL, TONE, IMPACTS, MODULATION = "overall level", "level", "tone", "impacts", "modulation"
TWO_SIDED = (OVERALL, LEVEL, TONE)  # the others only count when they rise
FEWEST_SAMPLES = 512
_AVERAGES = 8  # a spectrum's segment is about this part of the record
_FLOOR_BINS = 31
_FLAT_TOP = 1.5  # so that each tone has a band in which it counts in full, even if it moves a little
_LEVEL_PIECES, _CREST_SHARE = 6, 0.002
_DYNAMIC_RANGE = 1e-12  # below this, a spectrum shows only rounding


class Band(NamedTuple):
    """One feature: a `kind` of measure, on a channel, from `low` to `high` Hz."""

    channel: int
    kind: str
    low: float
    high: float


@dataclass(frozen=True)
class Spectra:
    """One channel of a record, reduced to what its features need.

    Attributes:
        floor: The power without its tones, which would make a band's level jump as they move in and out of it.
        prominence: How far each bin stands above that, in dB.
        fixed: The features that do not move with the shaft's speed.
    """

    frequencies: Array
    floor: Array
    prominence: Array
    fixed: dict[Band, float]


def bands_for(channel: int, samples: int, rate: float, per_octave: int) -> list[Band]:
    """Neighbours overlap, so that a tone which moves a little changes no feature much."""
    resolution, top = rate / _segment(samples), rate / 2
    bands = [Band(channel, OVERALL, 0, top)]
    bands += [Band(channel, LEVEL, *edges) for edges in _edges(top, 3, 4 * resolution, 1)]
    bands += [Band(channel, TONE, *edges) for edges in _edges(top, per_octave, 2 * resolution, 2)]
    wide = [(0.0, top), *_edges(top, 1.5, 150 * rate / samples, 1)]
    return bands + [Band(channel, kind, *edges) for edges in wide for kind in (IMPACTS, MODULATION)]


def _edges(top: float, per_octave: float, least_step: float, reach: int) -> Iterator[tuple[float, float]]:
    marks = [top]
    while (lower := marks[-1] - max(least_step, marks[-1] * (1 - 2 ** (-1 / per_octave)))) > 0:
        marks.append(lower)
    marks = [least_step * step for step in range(1 - reach, 1)] + marks[::-1]
    marks += [top * 2 ** (step / per_octave) for step in range(1, reach)]
    return ((float(f"{low:.7g}"), float(f"{high:.7g}")) for low, high in zip(marks, marks[2 * reach :], strict=False))


def _segment(samples: int) -> int:
    return int(2 ** round(math.log2(max(samples / _AVERAGES, 16))))


def _decibels(power: Array | float) -> Array:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-60)))


def _averaged(samples: Array, rate: float) -> tuple[Array, Array, Array]:
    from scipy.ndimage import median_filter

    # Welch's method. SciPy's takes a Python call for each segment, which was most of a unit's time.
    size = min(_segment(len(samples)), len(samples))
    segments, taper = sliding_window_view(samples, size)[:: max(1, size // 4)], np.hanning(size + 1)[:-1]
    bins = np.fft.rfft((segments - segments.mean(1, keepdims=True)) * taper)
    frequencies, power = np.fft.rfftfreq(size, 1 / rate), (bins.real**2 + bins.imag**2).mean(0) / (taper @ taper)
    power = power + _DYNAMIC_RANGE * power.max()
    levels = _decibels(power)
    floor = median_filter(levels, _FLOOR_BINS, mode="mirror")
    return frequencies, 10 ** (floor / 10), levels - floor


def _crest(envelope: Array) -> float:
    """How far the highest moments stand above the level around them, which may swell and fade with the load."""
    pieces = np.array_split(envelope, _LEVEL_PIECES)
    middles = (np.arange(_LEVEL_PIECES) + 0.5) * len(envelope) / _LEVEL_PIECES
    around = np.interp(np.arange(len(envelope)), middles, [np.median(piece) for piece in pieces])
    count = max(4, round(_CREST_SHARE * len(envelope)))
    return float(_decibels(np.partition(envelope / (around + 1e-6), -count)[-count:].mean()))


def spectra_of(samples: Array, rate: float, bands: Sequence[Band]) -> Spectra:
    """`bands` are those of this channel."""
    from scipy.fft import next_fast_len
    from scipy.signal.windows import tukey

    centred = samples - samples.mean()
    whole = np.fft.rfft(centred * tukey(len(centred), 0.04))  # untapered, the record's ends would be impacts
    fixed = {band: float(_decibels(centred.var())) for band in bands if band.kind == OVERALL}
    for band in (band for band in bands if band.kind == IMPACTS):
        inside = whole[max(0, round(band.low / rate * len(centred))) : round(band.high / rate * len(centred))]
        size = next_fast_len(2 * len(inside))
        envelope = abs(np.fft.ifft(inside * tukey(len(inside), 0.5), size)) ** 2
        envelope = envelope / envelope.mean() if envelope.mean() > 0 else np.ones(size)
        fixed[band] = _crest(envelope)
        prominence = _averaged(envelope, 1)[2]
        fixed[band._replace(kind=MODULATION)] = float(prominence[2 : max(3, len(prominence) // 2)].max())
    return Spectra(*_averaged(centred, rate), fixed)


def _triangle(frequencies: Array, low: float, high: float) -> Array:
    return np.asarray(np.maximum(1 - abs(2 * frequencies - low - high) / (high - low), 1e-6))


def tone_between(spectra: Spectra, low: float, high: float) -> float:
    """The frequency of the tone that gives a band its value."""
    return float(spectra.frequencies[(spectra.prominence * _triangle(spectra.frequencies, low, high)).argmax()])


def features_of(spectra: Spectra, bands: Sequence[Band], stretch: float = 1.0) -> Array:
    """A value for each of one channel's bands. Levels and tones are looked for at `stretch` times their frequency."""
    values = np.empty(len(bands))
    edges = np.array([(band.low, band.high) for band in bands]) * stretch
    places = np.searchsorted(spectra.frequencies, edges).clip(0, len(spectra.frequencies) - 1)
    for index, (band, (low, high), (first, stop)) in enumerate(zip(bands, edges, places, strict=True)):
        if band in spectra.fixed:
            values[index] = spectra.fixed[band]
            continue
        bins = slice(first, max(stop, first + 1))
        weights = _triangle(spectra.frequencies[bins], low, high)
        if band.kind == TONE:
            values[index] = (spectra.prominence[bins] * np.minimum(_FLAT_TOP * weights, 1)).max()
        else:
            values[index] = _decibels(spectra.floor[bins] @ weights**2 / (weights @ weights))
    # Units differ in loudness more than in the shape of their spectra, so the two are judged apart.
    is_level = np.array([band.kind == LEVEL for band in bands])
    values[is_level] -= np.median(values[is_level])
    return values
