"""Turns the stream into examples, and gives each its role: training, held out, or only scored."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ortdaq.analysis.continuity import Position
from ortdaq.analysis.orders import windows_by_angle
from ortdaq.analysis.shaft import Tachometer, mean_speeds
from ortdaq.analysis.steps import run_steps
from ortdaq.analysis.streaming import SignalState, is_reading, with_nan_for_bad
from ortdaq.analysis.windows import Windows, cut_windows
from ortdaq.station.job import SPEED, Job
from ortdaq.station.reservoir import Examples, sound_rows, target_shape
from ortdaq.station.results import HELD_OUT, SCORED_ONLY, TRAINING
from ortdaq.station.settings import StationSettings
from ortdaq.wires.arrays import Array
from ortdaq.wires.errors import SettingError
from ortdaq.wires.waveform import Waveform, channel_rows

_RESAMPLING_REACH = 11  # the samples after an output that it depends on, at the lower rate


@dataclass(frozen=True, eq=False)
class Observed:
    """All that is known of some windows before they are scored.

    Attributes:
        raw: Windows by the main source's channels by samples, before any signal step, if anything needs that.
        conditioned: The same after the steps that work along the stream.
        slow: What has one value a window: the side sources' channels, and the speed.
        side_samples: For each window and side source, the index of the reading used, or NaN where that is stale.
        follows_gap: Whether a window is the first after a gap.
    """

    examples: Examples
    time: Array
    raw: Array
    conditioned: Array
    slow: dict[str, Array]
    side_samples: Array
    follows_gap: Array


SideValues = tuple[dict[str, Array], Array]  # `slow` and `side_samples`


class Sorter:
    """Applies the signal steps and cuts windows. Its numbers count the source's samples, also where it resamples.

    Attributes:
        span: The samples that a window covers.
        hop: The samples from one window to the next, or nearly.
        learning_samples: How many samples, from the run's first, may be learnt from.
    """

    def __init__(self, job: Job, settings: StationSettings, layout: Waveform) -> None:
        self._job, self._learning, self._steps = job, settings.learning, job.stream_steps
        self._hop = settings.window.hop or job.window
        conditioned, _ = run_steps(layout, self._steps, None)
        self._stride = 1.0 if math.isnan(layout.dt) else float(f"{conditioned.dt / layout.dt:.12g}")
        self.span, self.hop = (math.ceil(samples * self._stride) for samples in (job.window, self._hop))
        self._input_rows = channel_rows(job.channels, layout.channels)
        self._layout, self._tachometer = layout, Tachometer(**job.tachometer) if job.tachometer else None
        self._needs_raw = bool(settings.gives_verdicts or job.tachometer or job.conditions)
        self._tail = _Tail(2 * self.span + 8 * len(self._steps) * math.ceil(_RESAMPLING_REACH * max(1, self._stride)))
        self._is_after_gap = False
        self.learning_samples = _learning_samples(job, settings, layout.dt)

        self._position: Position | None = None
        self._steps_state: SignalState | None = None
        self._windows_state: SignalState | None = None
        self._origin = self._conditioned_origin = 0  # where the unbroken stretch began
        self._windowed = self._stretch_start = 0

    def cut(self, block: Waveform) -> Windows:
        is_new_stretch = block.samples and not (self._position and self._position.leads_to(block))
        if is_new_stretch:
            self._steps_state = self._windows_state = None
            self._is_after_gap |= "gap" in block.properties
        if self._needs_raw and block.samples:
            self._tail.add(block, afresh=bool(is_new_stretch))
        conditioned, self._steps_state = run_steps(block, self._steps, self._steps_state)
        if is_new_stretch:
            self._origin, self._conditioned_origin = block.first_sample, conditioned.first_sample
            self._stretch_start = -(-self._windowed // self.span) * self.span
        self._position = Position.after(block) if block.samples else self._position
        windows, self._windows_state = cut_windows(conditioned, self._job.window, self._hop, self._windows_state)
        if self._stride == 1:
            return windows
        offsets = (windows.sample - self._conditioned_origin) * self._stride
        return replace(windows, sample=self._origin + offsets.astype(np.int64))

    def observe(
        self, block: Waveform, labels: Callable[[Array], Array], sides: Callable[[Windows], SideValues]
    ) -> Observed:
        """The windows that a block completes. `labels` is given their first samples."""
        windows = self.cut(block)
        raw = self._tail.windows(windows.sample, self.span) if self._needs_raw and len(windows.data) else windows.data
        slow, side_samples = sides(windows)
        examples, slow = self._examples(windows, labels(windows.sample), raw, slow)
        follows_gap = np.arange(len(examples)) < self._is_after_gap
        self._is_after_gap &= not len(examples)
        return Observed(examples, windows.time, raw, windows.data, slow, side_samples, follows_gap)

    def cut_again(self, read: Callable[[int, int], Waveform | None], first: int, label: int) -> Examples | None:
        """A window from logged samples, in which what came from side sources is NaN.

        Filters get the samples before it to settle on, where those are there.
        """
        leads = [2 * self._job.window >> halvings for halvings in range(4)] if self._steps else []
        after = math.ceil(_RESAMPLING_REACH * max(1, self._stride)) if self._stride != 1 else 0
        for conditioned_lead in dict.fromkeys([*leads, 0]):
            before = round(conditioned_lead * self._stride)
            if first >= before and (samples := read(first - before, before + self.span + after)) is not None:
                conditioned = run_steps(samples, self._steps, None)[0].cut(conditioned_lead)
                windows, _ = cut_windows(conditioned.cut(0, self._job.window), self._job.window)
                if not len(windows.data):
                    return None
                raw = with_nan_for_bad(samples.cut(before, before + self.span))[None]
                windows = replace(windows, sample=np.array([first]))
                return self._examples(windows, np.array([label], np.int32), raw, {})[0]
        return None

    def _examples(
        self, windows: Windows, labels: Array, raw: Array, slow: dict[str, Array]
    ) -> tuple[Examples, dict[str, Array]]:
        """Also gives `slow` back, with the speed."""
        data, job, layout = windows.data, self._job, self._layout
        inputs = data if self._input_rows == list(range(data.shape[1])) else data[:, self._input_rows]
        if self._tachometer:
            row = layout.channels.index(self._tachometer.channel)
            shaft = raw[:, row], layout.dt, self._tachometer, layout.units[row]
            slow = slow | {SPEED: mean_speeds(*shaft)}
            if job.revolutions:
                inputs = windows_by_angle(inputs, *shaft, job.revolutions, job.samples_per_revolution)
        targets = np.full((len(data), *target_shape(job)), np.nan, np.float32)  # scoring need not measure them
        conditions = np.full((len(data), len(job.conditions)), np.nan, np.float32)
        for values, names, of, how in [
            (targets, job.targets, data, job.predict),
            (conditions, job.conditions, raw, "mean"),
        ]:
            for column, name in enumerate(names):
                if name in slow:
                    values[:, column] = slow[name]
                elif name in layout.channels:
                    values[:, column] = _reduced(of[:, layout.channels.index(name)], how)
        return Examples(inputs, targets, labels, windows.sample, conditions), slow

    def roles(self, examples: Examples, usable: Array) -> Array:
        """Time is cut into slots, and a window that touches both a training and a held-out slot is in neither set.

        The slots count only time that windows cover, so that short records take turns at being held out.
        """
        if not len(examples):
            return np.empty(0, np.uint8)
        size, learning = self.span, self._learning
        first = self._stretch_start + examples.sample - self._origin
        self._windowed = int(first[-1]) + size
        ends = [
            _held_out(at // (size * learning.hold_out_windows), learning.hold_out) for at in (first, first + size - 1)
        ]
        usable = usable & examples.is_sound & sound_rows(examples.targets) & (ends[0] == ends[1])
        if self._job.task == "classify":
            usable &= examples.labels >= 0
        return np.where(usable, np.where(ends[0], HELD_OUT, TRAINING), SCORED_ONLY).astype(np.uint8)


class _Tail:
    """The newest raw samples of an unbroken stretch: a block, and `reach` samples before it."""

    def __init__(self, reach: int) -> None:
        self._reach, self._first, self._data = reach, 0, np.empty((0, 0))

    def add(self, block: Waveform, afresh: bool) -> None:
        new = with_nan_for_bad(block)
        self._data = np.concatenate([new[:, :0] if afresh else self._data[:, -self._reach :], new], axis=1)
        self._first = block.first_sample + block.samples - self._data.shape[1]

    def windows(self, starts: Array, span: int) -> Array:
        span = min(span, self._data.shape[1])
        places = np.clip(starts - self._first, 0, self._data.shape[1] - span)
        return np.asarray(sliding_window_view(self._data, span, axis=1).transpose(1, 0, 2)[places])


def _reduced(samples: Array, how: str) -> Array:
    samples = np.where(is_reading(samples), samples, np.nan)
    return samples if how == "window" else samples[:, -1] if how == "last" else samples.mean(axis=1, dtype=float)


def _held_out(slots: Array, share: float) -> Array:
    """The golden ratio spreads the held-out slots evenly, and in step with no test cycle."""
    chosen: Array = ((slots + 1) * 0.6180339887498949) % 1 < share
    return chosen


def _learning_samples(job: Job, settings: StationSettings, dt: float) -> float:
    seconds = settings.learning.seconds
    if not settings.train:
        return 0
    if seconds is None and job.task == "anomaly":
        raise SettingError(
            "an anomaly station needs learning.seconds: for how long from the start the data is known to be normal, "
            "or inf if all of it is"
        )
    if seconds is None or math.isinf(seconds):
        return math.inf
    if math.isnan(dt):
        raise SettingError("learning.seconds needs a rate, and the source states none; set its rate")
    return round(seconds / dt)
