"""Follows a station, and keeps a bounded picture of it in memory. Nothing here ever waits for a browser."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ortdaq.analysis.verdicts import ERROR, FAIL, MARGINAL, OUTSIDE, PASS, UNDECIDED
from ortdaq.panel.scope import COLUMNS, Scope
from ortdaq.panel.strips import Columns, Strip
from ortdaq.station.core import Core
from ortdaq.station.results import Results
from ortdaq.wires.arrays import Array
from ortdaq.wires.waveform import Waveform

BY_GRAVITY = (UNDECIDED, PASS, OUTSIDE, MARGINAL, ERROR, FAIL)  # a column shows the gravest of its windows
_GRAVITY = np.argsort(BY_GRAVITY)
_RECENT_COLUMN_SECONDS = 0.1
_MOST_WAITING = 64  # small arrays cost as much as large ones, so they are decimated in batches


class Heard(NamedTuple):
    """When the newest samples came, by the monotonic clock, and whether `run_station` brought them."""

    when: float
    in_a_run: bool


class Memory:
    """The rows of the score's strips are the score, the baseline's score, the limit and the verdict's gravity.

    Attributes:
        newest: The last results that had a window.
        failure: What went wrong in here, if anything did. It must not end the run, and must not go unseen.
    """

    def __init__(self, core: Core) -> None:
        self._core, layout, hop = core, core.parts.layout, core.parts.sorter.hop
        self.scope = Scope(layout, core.parts.sorter.span)
        windows = 1 if math.isnan(layout.dt) else math.ceil(_RECENT_COLUMN_SECONDS / (hop * layout.dt))
        self._scores = Strip(4, COLUMNS, hop * windows), Strip(4, COLUMNS, hop, keeps_all=True)
        self._losses, self._steps = Strip(1, COLUMNS, 1, keeps_all=True), core.status.step
        self._waiting_scores: list[tuple[Array, Array]] = []
        self._waiting_losses: list[float] = []
        self._lock = threading.Lock()
        self.newest: Results | None = None
        self.heard: Heard | None = None
        self.failure = ""

    def attach(self) -> None:
        with self._core.lock:
            self._core.watchers.append(self._take_block)
            self._core.loss_watchers.append(self._take_loss)

    def detach(self) -> None:
        with self._core.lock:
            self._core.watchers.remove(self._take_block)
            self._core.loss_watchers.remove(self._take_loss)

    def scores(self, whole_run: bool) -> Columns:
        with self._lock:
            self._decimate()
            return self._scores[whole_run].newest()

    def losses(self) -> Columns:
        with self._lock:
            self._decimate()
            return self._losses.newest()

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = f"{type(error).__name__}: {error}"

    def _take_block(self, block: Waveform, results: Results) -> None:
        with self._keeping_errors():
            if block.samples:
                self.scope.add(block)
                self.heard = Heard(time.monotonic(), self._core.runner is not None)
            if len(results):
                self._take_results(results)

    def _take_results(self, results: Results) -> None:
        rows = np.array([results.score, results.baseline_score, results.limit, _GRAVITY[results.verdict]], float)
        self.newest = Results(**{name: column[-1:].copy() for name, column in vars(results).items()})
        with self._lock:
            self._waiting_scores.append((results.sample.copy(), rows))
            if len(self._waiting_scores) >= _MOST_WAITING:
                self._decimate()

    def _take_loss(self, loss: float) -> None:
        with self._keeping_errors(), self._lock:
            self._waiting_losses.append(loss)
            if len(self._waiting_losses) >= _MOST_WAITING:
                self._decimate()

    def _decimate(self) -> None:
        if self._waiting_scores:
            samples, rows = (np.concatenate(parts, axis=-1) for parts in zip(*self._waiting_scores, strict=True))
            self._waiting_scores.clear()
            for strip in self._scores:
                strip.add(samples, rows, rows)
        if self._waiting_losses:
            losses = np.array([self._waiting_losses])
            self._waiting_losses.clear()
            self._losses.add(self._steps + 1 + np.arange(losses.size), losses, losses)
            self._steps += losses.size
