"""What a station says of each window, and the figures that sum that up."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from ortdaq.analysis.soundness import DEFECTS
from ortdaq.station.job import Job
from ortdaq.wires.arrays import Array

STATES = ("scored", "untrained", "bad data")
ROLES = ("scored only", "training", "held out", "calibration")
CAUSES = (
    *DEFECTS,
    "gap",
    "no pulses",
    "no baseline",
    "long outside",
    "stale",
    "score",
    "baseline",
    "class",
    "ordinary limit",
    "conditions",
)
GAP, NO_PULSES, NO_BASELINE, LONG_OUTSIDE, STALE, SCORE, BASELINE, CLASS, ORDINARY, CONDITIONS = range(
    len(DEFECTS), len(CAUSES)
)
SCORED, UNTRAINED, BAD_DATA = range(3)
SCORED_ONLY, TRAINING, HELD_OUT, CALIBRATION = range(4)


@dataclass(frozen=True, eq=False)
class Results:
    """One row for each window. Where a window was not scored, `predicted` is -1, and `score` and `values` are NaN.

    Attributes:
        sample: The index of the window's first sample.
        time: That sample's time, in seconds from the source's start.
        version: The version of the weights that scored it.
        state: 0 if it was scored, 1 if the model is still untrained, and 2 for bad data.
        role: 0 if it was only scored, 1 if it was then offered to training, 2 if it is held out, and 3 if the limit
            was calibrated on it.
        label: Its class as an index, or -1.
        predicted: The likeliest class, or -1 in the other tasks.
        score: That class's probability; the mean squared reconstruction error; or the RMS error of the prediction.
        values: Each class's probability; each channel's score; or each target's prediction.
        actual: What was measured for each target. It has no columns in the other tasks.
        verdict: An index into `VERDICTS`: 0 error, 1 pass, 2 marginal, 3 fail, 4 outside the trained range, and
            5 undecided, which is while the station learns or if it has no limit.
        limit: The limit on the score, or NaN.
        baseline_score: The score that the baseline's weights give, while the station goes on learning; or NaN.
        conditions: The value of each operating condition.
        losses: From `process_waveform`, the loss of each training step that the call took. It is not one for each row.
    """

    sample: Array
    time: Array
    version: Array
    state: Array
    role: Array
    label: Array
    predicted: Array
    score: Array
    values: Array
    actual: Array
    verdict: Array
    limit: Array
    baseline_score: Array
    conditions: Array
    losses: Array = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.sample)

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, one.name) for part in parts]) for one in fields(cls)))


@dataclass(frozen=True, eq=False)
class Scores:
    """The part of the results that comes from the model."""

    predicted: Array
    score: Array
    values: Array
    actual: Array


def value_names(job: Job) -> tuple[str, ...]:
    return {"classify": job.classes, "anomaly": job.channels, "regress": job.targets}[job.task]


def scores_of(job: Job, outputs: Mapping[str, Array], targets: Array) -> Scores:
    count = len(targets)
    no_class, nothing = np.full(count, -1, np.int32), np.empty((count, 0), np.float32)
    if job.task == "classify":
        values = outputs["probabilities"]
        return Scores(values.argmax(1).astype(np.int32), values.max(1), values, nothing)
    if job.task == "anomaly":
        return Scores(no_class, outputs["score"], outputs["channel_scores"], nothing)
    values = outputs["prediction"]
    error = np.sqrt(np.square(values - targets, dtype=float).mean(axis=tuple(range(1, values.ndim))))
    return Scores(no_class, error.astype(np.float32), last_of(values), last_of(targets))


def last_of(targets: Array) -> Array:
    """Of a prediction for every sample of a window, the results keep the last."""
    return targets[..., -1] if targets.ndim == 3 else targets


class Tally:
    """Sums up scored windows in bounded memory."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._count = 0
        self._total = np.zeros(len(job.targets) or 1)
        self._highest = -math.inf
        self._unseen = set(range(len(job.classes)))

    def add(self, scores: Scores, labels: Array, chosen: Array | bool = True) -> None:
        judged = chosen & np.isfinite(scores.score) & ((labels >= 0) | (self._job.task != "classify"))
        self._count += int(judged.sum())
        if self._unseen:
            self._unseen.difference_update(labels[judged].tolist())
        self._highest = max(self._highest, float(scores.score[judged].max(initial=-math.inf)))
        if self._job.task == "regress":
            self._total += np.square(np.subtract(scores.values[judged], scores.actual[judged], dtype=float)).sum(0)
        else:
            each = scores.predicted == labels if self._job.task == "classify" else scores.score
            self._total += each[judged].sum(dtype=float)

    def figures(self) -> dict[str, float]:
        if not self._count:
            return {}
        means = (self._total / self._count).tolist()
        if self._job.task == "regress":
            found = {f"RMS error of {name}": mean**0.5 for name, mean in zip(self._job.targets, means, strict=True)}
        elif self._job.task == "anomaly":
            found = {"mean score": means[0], "highest score": self._highest}
        else:
            found = {"accuracy": means[0]} | ({"classes left out": len(self._unseen)} if self._unseen else {})
        return {"windows": self._count, **found}
