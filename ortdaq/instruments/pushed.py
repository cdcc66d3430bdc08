"""A source that the caller feeds, with data that LabVIEW or another driver has already read."""

import math
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ortdaq.instruments.numbering import Numbering
from ortdaq.instruments.source import Source
from ortdaq.wires import limits
from ortdaq.wires.block import block
from ortdaq.wires.checks import number, whole
from ortdaq.wires.errors import DataError, SettingError, WireError
from ortdaq.wires.reference import opened
from ortdaq.wires.waveform import Waveform


class PushedSource(Source):
    """A bounded queue of blocks. It is live, for the data keeps coming whether or not it is read."""

    noun = "pushed source"
    live = True

    def __init__(self, layout: Waveform, capacity: int) -> None:
        self.layout, self._capacity = layout, capacity
        self._blocks: deque[Waveform] = deque()
        self._held = 0
        self._changed = threading.Condition()
        self._ended = False
        self._numbering = Numbering(layout)

    def push(self, data: Any, label: str | None, timeout: float) -> None:
        with self._changed:
            if self._ended:
                raise WireError("this source has had its last block; open a new one")
            waveform = self._numbering.checked(data)
            if not self._changed.wait_for(lambda: self.closed or self._has_room(waveform), timeout):
                raise DataError(
                    f"the source is full, with {self._held} samples unread, and this block was not taken; "
                    "read it or run its station, or raise buffer_samples"
                )
            opened(self, PushedSource)
            if waveform.samples:
                self._append(waveform, label)

    def _has_room(self, waveform: Waveform) -> bool:
        return not self._blocks or self._held + waveform.samples <= self._capacity

    def _append(self, waveform: Waveform, label: str | None) -> None:
        """The caller will reuse its buffers, so they are copied."""
        waveform, _ = self._numbering.place(waveform)
        copies: dict[str, Any] = {k: v.copy() for k, v in vars(waveform).items() if isinstance(v, np.ndarray)}
        labelled = {} if label is None else {"label": label}
        self._blocks.append(replace(waveform, properties={**waveform.properties, **labelled}, **copies))
        self._held += waveform.samples
        self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def read(self) -> Waveform | None:
        with self._changed:
            self._changed.wait_for(lambda: self._blocks or self._ended, 0.2)
            if not self._blocks:
                return None if self._ended else self.layout
            self._held -= self._blocks[0].samples
            self._changed.notify_all()
            return self._blocks.popleft()

    def release(self) -> None:
        self.end()


@block
def open_pushed_source(
    channels: Sequence[str],
    rate: float | None = None,
    *,
    units: Sequence[str] = (),
    labels: Sequence[str] = (),
    buffer_samples: int | None = None,
) -> Source:
    """Opens a source that `push_waveform` feeds. Without a rate, the samples have no even step.

    Args:
        units: A unit for each channel.
        labels: Those that blocks may be pushed with.
        buffer_samples: The most that may wait to be read. By default, as many as fit in 256 MB.
    """
    names = [channels] if isinstance(channels, str) else channels
    if not isinstance(names, (list, tuple)) or not names:
        raise SettingError(f"channels must be a list of names, and is {channels!r:.60}")
    dt = math.nan if rate is None else 1 / number("rate", rate, above=0)
    layout = Waveform(np.empty((len(names), 0)), dt, tuple(names), units)  # type: ignore[arg-type]
    row_bytes = len(names) * layout.data.itemsize
    most = limits.BUFFER_BYTES // row_bytes
    source = PushedSource(layout, whole("buffer_samples", buffer_samples or limits.BACKLOG_BYTES // row_bytes, 1, most))
    source.labels = tuple(map(str, [labels] if isinstance(labels, str) else labels))
    source.settings = {"channels": list(layout.channels), "rate": rate, "units": list(layout.units)}
    return source


@block
def push_waveform(
    source: Source, waveform: Any, *, label: str | None = None, timeout_seconds: float = 10.0, last: bool = False
) -> None:
    """Adds a block: an array, channels by samples, that follows on from the last; a Waveform; or nitypes waveforms.

    A full source makes this wait for `timeout_seconds`, and then refuse the block: nothing is dropped unnoticed.
    With `last`, the source ends after this block, which may then be None.

    Args:
        label: The class of the block's samples.
    """
    pushed = cast(PushedSource, opened(source, PushedSource))
    if not (last and waveform is None):
        pushed.push(
            waveform,
            None if label is None else str(label),
            number("timeout_seconds", timeout_seconds, 0, threading.TIMEOUT_MAX),
        )
    if last:
        pushed.end()
