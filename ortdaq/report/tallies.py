"""How well the model did on one kind of window, summed up in bounded memory."""

from typing import NamedTuple

import numpy as np

from ortdaq.report.reading import Piece
from ortdaq.station.job import Job
from ortdaq.wires.arrays import Array

_POINTS = 2000


class Kind(NamedTuple):
    """A kind of window: as a heading, as it follows their number, and in full."""

    name: str
    phrase: str
    meaning: str


ONLY_SCORED = Kind(
    "Only scored",
    "windows that were only scored",
    "not trained on in this run; during learning, they may overlap windows that were",
)


def rows_of(piece: Piece, chosen: Array, *columns: str) -> Piece:
    return {name: values[chosen] for name, values in piece.items() if name in columns}


class Sample:
    """At most so many of the rows that are added, chosen at random but the same each time, and in their order."""

    def __init__(self, most: int) -> None:
        self._most, self._random, self._keys = most, np.random.default_rng(0), np.empty(0)
        self.rows: Piece = {}

    def add(self, rows: Piece) -> None:
        keys = np.concatenate([self._keys, self._random.random(len(next(iter(rows.values()))))])
        kept = np.sort(np.argpartition(keys, self._most)[: self._most]) if len(keys) > self._most else slice(None)
        self._keys = keys[kept]
        self.rows = {name: np.concatenate([self.rows.get(name, new[:0]), new])[kept] for name, new in rows.items()}


class Tally:
    """Counts windows with a finite score and, to classify, a label.

    Attributes:
        kind: Which windows they are.
        matrix: Labels by predictions.
        sums, squares, largest: Of each channel's score, or of each target's residual.
        points: Some predictions, with what was measured.
    """

    def __init__(self, job: Job, kind: Kind) -> None:
        self.kind, self._task = kind, job.task
        self.windows, self.total_score, self.highest_score = 0, 0.0, -np.inf
        self.matrix = np.zeros((len(job.classes),) * 2, np.int64)
        self.sums, self.squares, self.largest = np.zeros((3, len(job.targets or job.channels)))
        self.points = Sample(_POINTS)

    def add(self, piece: Piece, chosen: Array | bool = True) -> None:
        judged = chosen & np.isfinite(piece["score"]) & ((piece["label"] >= 0) | (self._task != "classify"))
        if not judged.any():
            return
        self.windows += int(judged.sum())
        if self._task == "classify":
            cells = piece["label"][judged] * len(self.matrix) + piece["predicted"][judged]
            self.matrix += np.bincount(cells, minlength=self.matrix.size).reshape(self.matrix.shape)
            return
        scores, values = piece["score"][judged], piece["values"][judged].astype(float)
        self.total_score += float(scores.sum(dtype=float))
        self.highest_score = max(self.highest_score, float(scores.max()))
        if self._task == "regress":
            values -= piece["actual"][judged]
            self.points.add(rows_of(piece, judged, "values", "actual"))
        self.sums += values.sum(0)
        self.squares += np.square(values).sum(0)
        self.largest = np.fmax(self.largest, abs(values).max(0))

    @property
    def rms(self) -> Array:
        return np.asarray(np.sqrt(self.squares / self.windows))
