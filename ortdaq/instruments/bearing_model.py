"""The signals of a small induction motor that drives a varying load through a 6205 ball bearing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ortdaq.instruments.profiles import Cycle, Points
from ortdaq.wires.arrays import Array

CHANNELS = {"drive_end": "g", "fan_end": "g", "current": "A", "load": "N·m", "tachometer": "V", "temperature": "°C"}
USUAL_CHANNELS = ("drive_end", "fan_end", "current", "load")
SLOW_CHANNELS = ("load", "temperature")
FRAME = 4096

_BALLS, _BALL_TO_PITCH = 9, 0.2034
_CAGE = (1 - _BALL_TO_PITCH) / 2
_MEAN_LOAD, _SLIP_PER_LOAD, _MAINS_HZ = 10.0, 0.001, 50.0
_LOAD_SWINGS = np.array([[2.4], [1.4], [0.7]])
_LOAD_RADIANS = 2 * np.pi / np.array([[7.3], [2.9], [17.9]])
_SHAFT_HARMONICS = (0.10, 0.05, 0.025)
_NOISE_G, _FAULT_G = 0.06, 0.085
_USUAL_RPM, _ROOM_C, _WARMING_SECONDS = 1800.0, 22.0, 120.0
_NOISE_STREAM, _IMPACT_STREAM, _PHASE_STREAM, _PULSE_STREAM, _WARMTH_STREAM = range(5)


@dataclass(frozen=True)
class Fault:
    """A defect. Each has its own path to the sensor, and so rings its own resonance.

    Attributes:
        order: Impacts for each turn of the shaft.
        carried: Passes through the loaded zone for each turn of the shaft.
        depth: How much weaker the impacts are outside that zone, from 0 to 1.
    """

    order: float
    carried: float
    depth: float
    resonance_hz: float


FAULTS = {
    "healthy": None,
    "outer race": Fault(_BALLS * _CAGE, 0.0, 0.0, 3400.0),
    "inner race": Fault(_BALLS * (1 - _CAGE), 1.0, 0.8, 2700.0),
    "ball": Fault((1 - _BALL_TO_PITCH**2) / _BALL_TO_PITCH, _CAGE, 0.7, 2000.0),
}


def _as_points(setting: float | Points) -> Points:
    return setting if isinstance(setting, list) else [[0.0, setting]]


class BearingModel:
    """Computes any frame of samples from the seed and the frame's number alone."""

    def __init__(
        self, rate: float, speed_rpm: float | Points, severity: float | Points, pulses_per_revolution: int, seed: int
    ) -> None:
        self.rate, self.pulses_per_revolution, self.seed = rate, pulses_per_revolution, seed
        self._varies = isinstance(speed_rpm, list)
        self.shaft_hz = (_USUAL_RPM if isinstance(speed_rpm, list) else speed_rpm) / 60
        self._rpm = Cycle(_as_points(speed_rpm), _WARMING_SECONDS)
        self._severity = np.array(_as_points(severity)).T
        phases = self._random(_PHASE_STREAM, 0).uniform(0, 2 * np.pi, 8)
        self._load_phases, self._shaft_phases, self._level_phases = np.split(phases, [3, 6])

    def frame(self, number: int, condition: str, channels: Sequence[str]) -> Array:
        """The samples from `number * FRAME`, channels by samples. None depends on which others are asked for."""
        first = number * FRAME
        t = (first + np.arange(FRAME, dtype=np.int64)) / self.rate
        rows: dict[str, Array] = {}
        if {"drive_end", "fan_end", "tachometer"}.intersection(channels):
            slipped = t + self._lead(t)
            angle = 2 * np.pi * self.shaft_hz * self._steady_time(slipped)
            pace = self._pace(slipped)
        if shared := [row for row, name in enumerate(USUAL_CHANNELS) if name in channels]:
            noise = self._random(_NOISE_STREAM, number << 64).standard_normal((shared[-1] + 1, FRAME))
            load = _MEAN_LOAD + (_LOAD_SWINGS * np.sin(self._load_angles(t))).sum(axis=0)
        if ends := [row for row in shared if row < 2]:
            fault = FAULTS[condition]
            level, ringing = self._level(t, load), self._ringing(fault, first) if fault else 0.0
            for end in ends:
                shaking = self._running(end, angle, pace, noise[end]) + (0.3 if end else 1.0) * ringing
                rows[USUAL_CHANNELS[end]] = level * shaking
        if "current" in channels:
            mains = self._wrapped(2 * np.pi * _MAINS_HZ * t)
            peak = math.sqrt(2) * np.hypot(2.0, 0.4 * load)  # magnetising and torque currents are in quadrature
            rows["current"] = peak * (np.sin(mains) + 0.03 * np.sin(5 * mains)) + 0.03 * noise[2]
        if "load" in channels:
            rows["load"] = load + 0.02 * noise[3]
        if "tachometer" in channels:
            rows["tachometer"] = self._pulses(angle, pace) + 0.02 * self._noise(_PULSE_STREAM, number)
        if "temperature" in channels:
            rpm = self._rpm.lagged(t)
            rows["temperature"] = _ROOM_C + 80 * rpm / (rpm + 4000) + 0.02 * self._noise(_WARMTH_STREAM, number)
        return np.array([rows[name] for name in channels], np.float32)

    def _running(self, end: int, angle: Array, pace: Array, noise: Array) -> Array:
        """A healthy bearing's vibration, at the drive end (0) or the fan end (1). Unbalance goes as speed squared."""
        result = _NOISE_G * noise * (0.25 + 0.75 * pace)
        for order, (size, phase) in enumerate(zip(_SHAFT_HARMONICS, self._shaft_phases, strict=True), start=1):
            gain = pace**2 * (order * self.shaft_hz * pace < 0.45 * self.rate)
            result += (0.7 if end else 1.0) * size * gain * np.sin(self._wrapped(order * (angle + end) + phase))
        return np.asarray(result)

    def _level(self, t: Array, load: Array) -> Array:
        """The level follows the load and wanders besides, so that loudness does not give a fault away."""
        wander = np.sin(self._wrapped(np.array([[1.19], [3.71]]) * t + self._level_phases[:, None])).sum(axis=0)
        return np.asarray(np.sqrt(load / _MEAN_LOAD) * np.exp(0.15 * wander))

    def _pulses(self, angle: Array, pace: Array) -> Array:
        """A square wave from 0 to 5 V, whose edges take about two samples."""
        step = 2 * np.pi * self.pulses_per_revolution * self.shaft_hz * pace / self.rate
        # Round numbers would stop the shaft exactly on an edge, but for the small offset.
        wave = np.sin(self._wrapped(self.pulses_per_revolution * angle - 1e-5))
        return np.asarray(2.5 + 2.5 * np.tanh(wave / np.maximum(step, 1e-9)))

    def _pace(self, t: Array) -> Array:
        """The speed, as a multiple of `shaft_hz`."""
        return self._rpm.at(t) / _USUAL_RPM if self._varies else np.ones(1)

    def _steady_time(self, t: Array) -> Array:
        """How long a shaft at `shaft_hz` would take to turn as far."""
        return self._rpm.area(t) / _USUAL_RPM if self._varies else t

    def _wrapped(self, radians: Array) -> Array:
        """Sines are far quicker within a turn and in float32. A steady rig does without, to keep its exact samples."""
        return (radians - 2 * np.pi * np.rint(radians / (2 * np.pi))).astype(np.float32) if self._varies else radians

    def _noise(self, stream: int, number: int) -> Array:
        return self._random(stream, number << 64).standard_normal(FRAME)

    def _random(self, stream: int, counter: int) -> np.random.Generator:
        """Philox gives four numbers for each value of its counter, and can start at any."""
        return np.random.Generator(np.random.Philox(key=self.seed + (stream << 64), counter=counter))

    def _load_angles(self, t: Array) -> Array:
        return self._wrapped(t * _LOAD_RADIANS + self._load_phases[:, None])

    def _lead(self, t: Array) -> Array:
        """Seconds by which the shaft is ahead of one at constant speed: the integral of its slip under load."""
        return np.asarray(_SLIP_PER_LOAD * (_LOAD_SWINGS / _LOAD_RADIANS * np.cos(self._load_angles(t))).sum(axis=0))

    def _ringing(self, fault: Fault, first: int) -> Array:
        """The response to all the impacts that reach a frame."""
        # At a low rate the resonances move down, so that they do not alias.
        resonance = fault.resonance_hz * min(1.0, self.rate / 9000)
        decay = 2.5 / resonance
        length = math.ceil(10 * decay * self.rate)
        impacts_hz = fault.order * self.shaft_hz
        begin, end = self._steady_time(np.array([first - length, first + FRAME]) / self.rate + [-0.01, 0.01])
        earliest = max(0, math.floor(begin * impacts_hz) - 1)
        count = math.ceil((end - begin) * impacts_hz) + 3
        jitter, scatter = self._random(_IMPACT_STREAM, earliest).uniform(-1, 1, (count, 4)).T[:2]

        turns = (earliest + np.arange(count, dtype=np.int64) + 0.02 * jitter) / fault.order
        slipped = self._rpm.time_of(60 * turns) if self._varies else turns / self.shaft_hz
        times = slipped - self._lead(slipped)
        loaded = 1 - fault.depth * np.sin(np.pi * fault.carried * turns) ** 2
        # At the usual speed, every fault adds the same power.
        mean_square = (1 - fault.depth + 3 / 8 * fault.depth**2) * fault.order * 30 * decay / 4
        severity = np.interp(times, *self._severity) * self._pace(slipped)
        sizes = severity * _FAULT_G / math.sqrt(mean_square) * loaded * (1 + 0.25 * scatter)

        samples = np.ceil(times * self.rate).astype(np.int64)[:, None] + np.arange(length)
        since = samples / self.rate - times[:, None]
        rings = sizes[:, None] * np.exp(-since / decay) * np.sin(self._wrapped(2 * np.pi * resonance * since))
        inside = (samples >= first) & (samples < first + FRAME)
        return np.bincount(samples[inside] - first, rings[inside], minlength=FRAME)
