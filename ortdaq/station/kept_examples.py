"""Windows that are logged so that a run which lacks its raw data can fill its buffers again when it is resumed."""

from collections import Counter

import numpy as np

from ortdaq.log.reader import LogReader
from ortdaq.log.tables import Column, ColumnKey
from ortdaq.station.parts import Parts
from ortdaq.station.records import EXAMPLES, Rows, example_columns, example_rows, read_examples
from ortdaq.station.reservoir import Examples, Reservoir
from ortdaq.station.results import HELD_OUT, ROLES, TRAINING
from ortdaq.wires.arrays import Array


class KeptExamples:
    """An even sample of each role and class, in a table that only appends: a row replaces the last one in its slot.

    With k slots, the n-th window is logged with a chance of k / n, so the table grows as the logarithm of the run.
    """

    def __init__(self, parts: Parts) -> None:
        self._job, log = parts.job, parts.settings.log
        self._standing = parts.standing
        self._buffers: dict[int, Reservoir] = {}
        if parts.learner:
            self._buffers = {TRAINING: parts.learner.reservoir, HELD_OUT: parts.learner.held_out}
        self.slots = log.example_windows if self._buffers and log.raw != "all" else 0
        self._random = np.random.default_rng([parts.settings.seed, 2, parts.next_sample])
        self._seen: Counter[tuple[int, int]] = Counter()

    def columns(self) -> dict[ColumnKey, Column]:
        return {
            **dict.fromkeys(["number", "slot"], Column(np.int64)),
            "role": Column(np.uint8, attributes={"names": list(ROLES)}),
            **example_columns(self._job),
        }

    def choose(self, examples: Examples, roles: Array) -> Rows:
        """The rows to log. There are no columns, if there are none."""
        chosen = []
        for row, role in enumerate(roles.tolist() if self.slots else ()):
            if (buffer := self._buffers.get(role)) is not None:
                kind = role, int(buffer.group_of(examples.labels[row]))
                number, slots = self._seen[kind], min(self.slots, buffer.share)
                self._seen[kind] += 1
                if (slot := number if number < slots else self._random.integers(number + 1)) < slots:
                    chosen.append((row, number, slot))
        if not chosen:
            return {}
        rows, numbers, places = np.array(chosen).T
        return {"number": numbers, "slot": places, "role": roles[rows], **example_rows(examples[rows])}

    def start_afresh(self) -> None:
        """For a new baseline, whose windows would else be logged only as rarely as the latest of the old."""
        self._seen.clear()

    def refill(self, log: LogReader) -> None:
        """Adds the logged windows to the buffers, but for those that the raw data has given already."""
        if EXAMPLES not in log.tables or not self._buffers:
            return
        index = log.read(EXAMPLES, columns=["sample", "number", "slot", "role", "label"])
        for role, buffer in self._buffers.items():
            latest, groups = {}, buffer.group_of(index["label"]).tolist()
            for row in np.flatnonzero(index["role"] == role).tolist():
                latest[groups[row], int(index["slot"][row])] = row
                self._seen[role, groups[row]] = int(index["number"][row]) + 1
            held, seen = set(buffer.everything().sample.tolist()), buffer.seen.copy()
            for row in sorted(latest.values()):
                if index["sample"][row] not in held and not self._standing.has_forgotten(index["sample"][row]):
                    buffer.add(read_examples(log, EXAMPLES, row, row + 1))
            buffer.seen = seen  # the results have given the count of all the run's windows
