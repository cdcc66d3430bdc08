"""A bearing rig that needs no hardware."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ortdaq.instruments.bearing_model import CHANNELS, FAULTS, FRAME, SLOW_CHANNELS, USUAL_CHANNELS, BearingModel
from ortdaq.instruments.playback import Playback
from ortdaq.instruments.profiles import LONGEST_SECONDS, number_or_points
from ortdaq.instruments.source import Source
from ortdaq.recordings.selection import as_names
from ortdaq.wires.arrays import Array
from ortdaq.wires.block import block
from ortdaq.wires.checks import choice, flag, number, whole
from ortdaq.wires.errors import SettingError, listing
from ortdaq.wires.waveform import Waveform

_SLOWEST_VIBRATION_RATE = 1e3


@block
def open_simulated_rig(
    *,
    conditions: str | Sequence[str] = ("healthy", "outer race", "inner race", "ball"),
    dwell_seconds: float = 1.0,
    seconds: float | None = None,
    rate: float = 12000.0,
    speed_rpm: float | Sequence[Sequence[float]] = 1800.0,
    severity: float | Sequence[Sequence[float]] = 1.0,
    paced: bool = True,
    seed: int = 0,
    channels: str | Sequence[str] = USUAL_CHANNELS,
    pulses_per_revolution: int = 1,
) -> Source:
    """Opens a simulated motor rig, whose bearing can have a fault.

    Args:
        conditions: The states of the bearing to cycle through, which may repeat. Each block's `"label"` has its own.
        dwell_seconds: How long each condition lasts.
        seconds: How long the rig runs. None is for ever.
        rate: Samples a second, from 1000 to a million. With only "load" and "temperature" it may be as low as 0.01,
            and below 1000 the blocks have no label.
        speed_rpm: The shaft's mean speed, from 60 to 30000. Or [seconds, rpm] points, from 0 rpm, which are joined by
            straight lines and repeat. Vibration then grows with the speed.
        severity: The size of a fault's impacts. At 0 a faulty bearing is like a healthy one. Or [seconds, size]
            points, which are joined by straight lines, and of which the last holds.
        paced: Whether samples come at their rate, as from a real rig, or as fast as they are read.
        seed: The same seed gives the same samples.
        channels: Any of "drive_end" and "fan_end" in g, "current" in A, "load" in N·m, "tachometer" in V and
            "temperature" in °C, in the order wanted.
        pulses_per_revolution: Of the tachometer.
    """
    listed = as_names("conditions", conditions)
    if listed is None:
        raise SettingError('conditions must list at least one condition, such as "healthy"')
    chosen = [choice("a channel", name, dict(enumerate(CHANNELS))) for name in as_names("channels", channels) or ()]
    if not chosen or len(set(chosen)) < len(chosen):
        raise SettingError(f"channels must list one or more of {listing(CHANNELS)}, each only once")
    rate = number("rate", rate, 0.01, 1e6)
    is_slow = rate < _SLOWEST_VIBRATION_RATE
    if is_slow and not set(chosen) <= set(SLOW_CHANNELS):
        raise SettingError(f"rate must be at least 1000, and is {rate:g}; only {listing(SLOW_CHANNELS)} can be slower")
    settings: dict[str, Any] = {
        "conditions": [choice("a condition", name, dict(enumerate(FAULTS))) for name in listed],
        "dwell_seconds": number("dwell_seconds", dwell_seconds, 0 if is_slow else 1 / rate, LONGEST_SECONDS),
        "seconds": None if seconds is None else number("seconds", seconds, 1 / rate, LONGEST_SECONDS),
        "rate": rate,
        "speed_rpm": number_or_points("speed_rpm", speed_rpm, 60, 30_000),
        "severity": number_or_points("severity", severity, 0, 1000),
        "paced": flag("paced", paced),
        "seed": whole("seed", seed, most=2**63),
        "channels": chosen,
        "pulses_per_revolution": whole("pulses_per_revolution", pulses_per_revolution, 1, 10_000),
    }
    speed = settings["speed_rpm"]
    fastest = max(rpm for _, rpm in speed) if isinstance(speed, list) else speed
    if fastest < 60:
        raise SettingError(f"speed_rpm must reach at least 60 at some point, and reaches {fastest:g}")
    if "tachometer" in chosen and rate < (needed := 5 * settings["pulses_per_revolution"] * fastest / 60):
        raise SettingError(
            f"the tachometer needs a rate of {needed:g} at {fastest:g} rpm, or fewer pulses_per_revolution"
        )
    return SimulatedRig(settings)


class SimulatedRig(Playback):
    """Cuts blocks from whole frames, so that no sample depends on where a read began."""

    def __init__(self, settings: dict[str, Any]) -> None:
        rate, seconds = settings["rate"], settings["seconds"]
        names = tuple(settings["channels"])
        layout = Waveform(
            np.empty((len(names), 0), np.float32), 1 / rate, names, tuple(map(CHANNELS.__getitem__, names))
        )
        super().__init__(layout, None if seconds is None else round(seconds * rate), settings["paced"])
        self.settings = settings
        self._conditions: tuple[str, ...] = tuple(settings["conditions"])
        # Slow samples do not show the condition, and it may change between two of them.
        is_slow = rate < _SLOWEST_VIBRATION_RATE
        self.labels = () if is_slow else tuple(dict.fromkeys(self._conditions))
        self._dwell: int = 2**62 if is_slow else round(settings["dwell_seconds"] * rate)
        self._model = BearingModel(
            rate, settings["speed_rpm"], settings["severity"], settings["pulses_per_revolution"], settings["seed"]
        )
        self._latest: dict[tuple[int, str], Array] = {}

    def part_at(self, sample: int) -> tuple[range, dict[str, Any]]:
        first = sample - sample % self._dwell
        return range(first, first + self._dwell), {"label": self._condition_at(sample)} if self.labels else {}

    def samples_between(self, first: int, stop: int) -> Array:
        condition = self._condition_at(first)
        pieces = [
            self._frame(index, condition)[:, max(first - index * FRAME, 0) : stop - index * FRAME]
            for index in range(first // FRAME, (stop - 1) // FRAME + 1)
        ]
        return np.concatenate(pieces, axis=1)

    def release(self) -> None:
        self._latest = {}

    def _condition_at(self, sample: int) -> str:
        return self._conditions[sample // self._dwell % len(self._conditions)]

    def _frame(self, index: int, condition: str) -> Array:
        if (index, condition) not in self._latest:
            self._latest = {(index, condition): self._model.frame(index, condition, self.layout.channels)}
        return self._latest[index, condition]
