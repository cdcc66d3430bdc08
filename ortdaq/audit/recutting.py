"""Cuts a station's windows again from the raw data that it kept."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial

import numpy as np
from typing_extensions import override

from ortdaq.analysis.polyphase import LARGEST_FACTOR
from ortdaq.analysis.steps import run_steps
from ortdaq.analysis.streaming import with_nan_for_bad
from ortdaq.analysis.tracking import counter_unit
from ortdaq.analysis.windows import Windows
from ortdaq.audit.openings import Opening
from ortdaq.station import records
from ortdaq.station.job import Job
from ortdaq.station.reservoir import Examples
from ortdaq.station.sorter import Observed, SideValues, Sorter
from ortdaq.wires.arrays import Array
from ortdaq.wires.errors import LogError
from ortdaq.wires.waveform import Waveform

_PIECE_VALUES, _PIECE_WINDOWS = 2**21, 256
_FORGOTTEN = 1e-8  # the share of the signal steps' response that may be left, which is under float32's resolution


@dataclass(frozen=True, eq=False)
class Recut:
    """Some windows in a row.

    Attributes:
        is_settled: Whether the signal steps have forgotten the samples that were not kept.
        time_slack: The seconds by which the log's time base may be off a block's own.
        nudged: If rounded samples go through signal steps, the windows from other samples that round to the same.
    """

    observed: Observed
    is_settled: Array
    time_slack: float
    nudged: Examples | None


class _Joiner(Sorter):
    """A sorter that joins a stretch at any of its windows, and numbers them as one that had all of it."""

    def __init__(self, job: Job, opening: Opening, origin: int = 0, window: int = 0) -> None:
        super().__init__(job, opening.settings, opening.layout)
        self._true_origin, self._next_window = origin, window

    @override
    def cut(self, block: Waveform) -> Windows:
        windows = super().cut(block)
        numbers = self._next_window + np.arange(len(windows.sample))
        self._next_window += len(numbers)
        return replace(windows, sample=self.samples_of(numbers, self._true_origin))

    def samples_of(self, windows: Array, origin: int) -> Array:
        return np.asarray(origin + (windows * self._hop * self._stride).astype(np.int64))

    def place_to_join(self, offset: int) -> tuple[int, float]:
        """The first window from `offset` on at which each resampler has the phase it began with; and its offset."""
        rates = [1 / self._layout.dt, *(step["rate"] for step in self._steps if step["step"] == "resample")]
        hops = [Fraction(1)] * len(rates)
        for at, rate in enumerate(rates[:-1]):
            hops[at] = Fraction(rate / rates[-1]).limit_denominator(LARGEST_FACTOR)
            if offset and not math.isclose(hops[at], rate / rates[-1], rel_tol=1e-12):
                return 0, math.inf
        period = math.lcm(*((self._hop * hop).denominator for hop in hops))
        window = period * math.ceil(offset / (period * self._hop * hops[0]))
        return window, int(window * self._hop * hops[0])


class Recutter:
    """`is_rounded` tells whether the log may hold fewer digits than the station had."""

    def __init__(self, opening: Opening, job: Job) -> None:
        self._opening, self._job, layout = opening, job, opening.layout
        self._sorter = _Joiner(job, opening)
        self.span = self._sorter.span
        values = max(max(self.span, self._sorter.hop) * len(layout.channels), math.prod(job.input_shape))
        self._piece = min(self._sorter.hop * max(1, min(_PIECE_WINDOWS, _PIECE_VALUES // values)), _PIECE_VALUES)
        self.is_rounded = opening.settings.log.raw_type == "float32" and layout.data.dtype == np.float32
        unit = layout.units[layout.channels.index(job.tachometer["channel"])] if job.tachometer else ""
        self.has_rounded_counter = self.is_rounded and counter_unit(unit) == "rev"
        self._runs = self._unbroken_runs()

    def _unbroken_runs(self) -> list[tuple[int, list[int]]]:
        """What was kept with no hole: the origin of its stretch, and the edges of its segments."""
        origins, runs = self._opening.origins, list[tuple[int, list[int]]]()
        for first, end in self._opening.kept():
            while first < end:
                at = bisect_right(origins, first)
                origin, stop = origins[max(at - 1, 0)], min([end, *origins[at : at + 1]])
                if not runs or runs[-1][0] != origin or runs[-1][1][-1] != first:
                    runs.append((origin, [first]))
                runs[-1][1].append(first := stop)
        return runs

    def windows(self, sides: Callable[[Windows], SideValues], skip_to: Callable[[int], None]) -> Iterator[Recut]:
        """`skip_to` is told the first sample of each unbroken series of windows."""
        for origin, edges in self._runs:
            window, offset = self._sorter.place_to_join(max(edges[0] - origin, 0))
            if origin + offset + self.span <= edges[-1]:
                skip_to(self._sorter.samples_of(np.array([window]), origin).item())
                yield from self._of_run(origin, window, [origin + int(offset), *edges[1:]], sides)

    def _of_run(
        self, origin: int, window: int, edges: list[int], sides: Callable[[Windows], SideValues]
    ) -> Iterator[Recut]:
        job, opening, channels = self._job, self._opening, self._opening.layout.channels
        sorter, twin = (_Joiner(job, opening, origin, window) for _ in range(2))
        is_touchy = self.is_rounded and bool(job.stream_steps)
        is_resampled = any(step["step"] == "resample" for step in job.stream_steps)
        rows = [row for row, name in enumerate(channels) if name in (*job.channels, *job.targets)]
        labels, times = partial(opening.labels_of, span=self.span), np.full(self.span, np.nan)
        head, settled_from = None, math.inf if window and job.stream_steps else 0
        for block in self._blocks(edges):
            # The station found no jump among these blocks, though small ones may have added up to a new segment.
            head = head or block
            t0 = head.t0 + (block.first_sample - head.first_sample) * np.nan_to_num(head.dt)
            even = replace(block, dt=head.dt, start=None, t0=t0, times=None, properties={})
            if settled_from == math.inf and (good := ~np.isnan(with_nan_for_bad(block)[rows]).any(0)).any():
                settled_from = block.first_sample + int(good.argmax()) + self._memory
            observed = sorter.observe(even, labels, sides)
            nudged = twin.observe(_nudged(even), labels, sides).examples if is_touchy else None
            starts, slack = observed.examples.sample, float(np.nan_to_num(block.dt / 2))
            if block.times is not None and not is_resampled:
                times, slack = np.concatenate([times[-self.span :], block.times]), 0.0
                observed = replace(observed, time=times[starts - block.first_sample + self.span])
            elif not is_resampled:
                observed = replace(observed, time=observed.time + (block.t0 - t0))
            if len(starts):
                yield Recut(observed, starts >= settled_from, slack, nudged)

    def _blocks(self, edges: list[int]) -> Iterator[Waveform]:
        first = edges[0]
        for end in edges[1:]:
            while first < end:
                block = self._opening.log.read_samples(records.SOURCE, first, min(self._piece, end - first))
                if block is None:
                    raise LogError(f'"{self._opening.parts[0].path}" is damaged: it lacks the samples from {first}')
                first += block.samples
                yield block

    @cached_property
    def _memory(self) -> float:
        """The samples until the signal steps have forgotten one, by their response to an impulse."""
        layout, longest = self._opening.layout, max(edges[-1] - edges[0] for _, edges in self._runs)
        length = 2**10
        while length < 32 * longest and length * len(layout.channels) <= 2 * _PIECE_VALUES:
            impulse = np.zeros((len(layout.channels), 2 * length))
            impulse[:, length] = 1
            response = run_steps(replace(layout, data=impulse), self._job.stream_steps, None)[0]
            left = abs(response.data)[:, ::-1].cumsum(1)[:, ::-1]
            lasting = np.count_nonzero((left > _FORGOTTEN * left[:, :1]).any(0)) * response.dt / layout.dt - length
            if 0 <= lasting < length / 2 and response.samples * response.dt / layout.dt > 1.75 * length:
                return math.ceil(lasting)
            length *= 2
        return math.inf


def _nudged(block: Waveform) -> Waveform:
    """Moves each value by up to half its last digit. The way depends on the value, so equal samples stay equal."""
    share = (block.data.view(np.uint32) * np.uint32(2654435761)) / 2**32 - 0.5
    with np.errstate(invalid="ignore"):
        return replace(block, data=block.data + share * np.nan_to_num(np.spacing(block.data)))
