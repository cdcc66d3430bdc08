"""A stretch of one channel, drawn beside its spectrum."""

import math

import numpy as np
from scipy.signal import welch

from ortdaq.analysis.streaming import is_reading
from ortdaq.report.decimation import Envelope
from ortdaq.report.markup import Html, note, shortened, tag, with_unit
from ortdaq.report.pictures import COLOURS, HALF, draw_envelope, new_axes, picture
from ortdaq.wires.arrays import Array
from ortdaq.wires.waveform import Waveform

_BINS, _HEIGHT = 400, 0.95
_FEWEST_SAMPLES, _SEGMENT, _DEPTH_DB = 8, 4096, 100


def signal_pictures(
    signal: Waveform, usual: Waveform | None = None, usual_name: str = "", band: tuple[float, float] | None = None
) -> Html:
    """The spectrum of `usual` is drawn behind, and `band` is shaded."""
    values, name, unit = _readings(signal), shortened(signal.channels[0]), shortened(signal.units[0], 20)
    if np.isnan(values).all():
        return note(f"{name} has no sample that is a reading.")
    step, label = (1.0, "Samples") if math.isnan(signal.dt) else (signal.dt, "Seconds")
    if step * len(values) < 1:
        step, label = step * 1000, "Milliseconds"
    axes = new_axes(HALF, _HEIGHT, label)
    draw_envelope(axes, _outlined(values), scale=1 / step)
    axes.set_xlim(0, step * max(len(values) - 1, 1))
    waveform = picture(axes, with_unit(name, unit))
    if (levels := _spectrum(signal)) is None:
        return tag("div", waveform, note("No spectrum: it takes a rate, and readings that vary."), css="halves")

    axes, key = new_axes(HALF, _HEIGHT, "Hz"), dict[str, str]()
    for colour, drawn in ("quiet", None if usual is None else _spectrum(usual)), ("signal", levels):
        if drawn is not None:
            draw_envelope(axes, _outlined(drawn), colour=colour, scale=(len(drawn) - 1) / (signal.rate / 2))
            key |= {colour: usual_name} if colour == "quiet" else {}
    if band and band[1] - band[0] < signal.rate / 2:
        axes.axvspan(*band, color=COLOURS["fail"], alpha=0.13, linewidth=0)
        key["fail"] = "the reason's band"
    axes.set_xlim(0, signal.rate / 2)
    spectrum = picture(axes, f"Spectrum (dB re 1 {unit}".strip() + ")", key)
    return tag("div", waveform, spectrum, css="halves")


def _readings(signal: Waveform) -> Array:
    values = signal.data[0].astype(float)
    return np.where(is_reading(values) & (True if signal.flags is None else ~signal.flags[0]), values, np.nan)


def _outlined(values: Array) -> Envelope:
    return Envelope(len(values) - 1, bins=_BINS).add(np.arange(len(values)), values)


def _spectrum(signal: Waveform) -> Array | None:
    """A sine reads its peak value. The mean is left out, and a long stretch is averaged."""
    values = _readings(signal)
    if math.isnan(signal.dt) or len(values) < _FEWEST_SAMPLES or not np.ptp(values) > 0:
        return None
    power = 2 * welch(values, nperseg=min(len(values) // 2 * 2, _SEGMENT), scaling="spectrum")[1]
    return np.asarray(10 * np.log10(np.maximum(power, power.max() / 10 ** (_DEPTH_DB / 10) or 1e-300)))
