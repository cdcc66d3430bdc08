"""Shafts whose angle is known exactly, and what their tachometers would give."""

import numpy as np
from scipy import signal

RATE = 25600
DT = 1 / RATE


def sweep(first_rpm, last_rpm, seconds=1.0, start=0.3):
    """The turns made at each sample."""
    t = np.arange(round(seconds * RATE)) * DT
    return start + (first_rpm * t + (last_rpm - first_rpm) * t**2 / (2 * seconds)) / 60


def square(cycles, duty=0.3):
    """From 0 to 5, rising through 2.5 at each whole number, in about three samples."""
    phase, step = (cycles + 0.5 - duty / 2) % 1 - 0.5, np.maximum(np.gradient(cycles), 1e-9)
    return 2.5 + 2.5 * np.tanh((duty / 2 - abs(phase)) / step)


def tone(turns, order):
    return np.sin(2 * np.pi * order * turns)


def bipolar(cycles):
    near = ((cycles + 0.5) % 1 - 0.5) / 0.01
    return -near * np.exp(-(near**2))


def noise(samples, size=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, size, samples)


SHAPES = {
    "square": square,
    "keyphasor": lambda cycles: -8 - 2 * square(cycles, 0.008),
    "ringing": lambda cycles: signal.lfilter([0.5], [1, -1.3, 0.8], square(cycles)),
    "pickup": lambda cycles: 1e-2 * np.gradient(cycles) * np.sin(2 * np.pi * cycles),
    "bipolar": bipolar,
    "logic": lambda cycles: (cycles % 1 < 0.5).astype(float),
}
