"""Which weights score, and what their results are held to."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ortdaq.analysis.drift import traits, usual_range
from ortdaq.station.job import Job
from ortdaq.station.reservoir import Reservoir
from ortdaq.wires.arrays import Array
from ortdaq.wires.errors import ModelError

STANDING = "standing"  # the kind of event
_IN_MODEL = "ortdaq.standing"
_TRAVELLING = ("typical", "limit", "limit_is_for", "covered", "usual")
_CELLS_IN_A_TOLERANCE = 4
_DRIFT_WINDOWS, _DRIFT_VALUES = 256, 2**20


@dataclass(frozen=True)
class Standing:
    """It is logged whenever it changes, and each result has the `number` of the one that it was judged under.

    Attributes:
        version: The version that scores.
        baseline: The version that was accepted, or -1 while the data is trusted.
        trusted_from: The sample at which a new baseline was asked for.
        trusted_to: The sample at which its trust ends.
        has_failed: Whether trust ended with nothing to make a baseline from.
        forgotten: Stretches of samples that are not to be learnt from again.
        best: The lowest error on the reference set since the baseline.
        typical: The baseline's score on normal data.
        limit: The calibrated limit on the score.
        limit_is_for: The settings that its rate of false alarms holds for.
        covered: Operating conditions that were trained on.
        usual: The range of the inputs' traits in training, by which drift is told.
    """

    number: int = 0
    version: int = 0
    baseline: int = -1
    trusted_from: int = 0
    trusted_to: int | None = None
    has_failed: bool = False
    forgotten: list[list[int]] = field(default_factory=list)
    best: float | None = None
    typical: float | None = None
    limit: float | None = None
    limit_is_for: dict[str, float] = field(default_factory=dict)
    covered: list[list[float]] = field(default_factory=list)
    usual: list[Any] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def in_json(cls, text: str) -> "Standing":
        given = json.loads(text)
        return cls(**{one.name: given[one.name] for one in fields(cls) if one.name in given})

    def metadata(self) -> dict[str, str]:
        """What travels in `model.onnx`, for a station that only scores."""
        return {_IN_MODEL: json.dumps({name: getattr(self, name) for name in _TRAVELLING})}

    @classmethod
    def in_metadata(cls, metadata: Mapping[str, str]) -> "Standing":
        try:
            return cls.in_json(json.dumps({**json.loads(metadata.get(_IN_MODEL, "{}")), "baseline": 0}))
        except (TypeError, ValueError):
            raise ModelError(f"the model's metadata is damaged at {_IN_MODEL}; copy the model again") from None

    def has_forgotten(self, samples: Array) -> Array:
        spans = np.reshape(self.forgotten, (-1, 2))
        at = np.expand_dims(samples, -1)
        return np.asarray(((at >= spans[:, 0]) & (at < spans[:, 1])).any(-1))

    def is_outside(self, job: Job, conditions: Array) -> Array:
        """Where no window was trained on that is within each condition's tolerance. Holes and new pairings count."""
        if not self.covered:
            return np.zeros(len(conditions), bool)
        apart = abs(conditions[:, None] - np.array(self.covered)) / list(job.conditions.values())
        return np.asarray((apart.max(-1) > 1).all(-1))


def experience(job: Job, trained_on: Reservoir) -> dict[str, Any]:
    """A standing's `covered` and `usual`, from the windows in the training buffer."""
    if not len(trained_on):
        return {"covered": [], "usual": []}
    most = min(_DRIFT_WINDOWS, max(32, _DRIFT_VALUES // int(np.prod(job.input_shape))))
    found = np.concatenate([traits(some.inputs) for some in trained_on.in_batches(8, most)])
    return {"covered": thinned(job, trained_on.conditions), "usual": usual_range(found).tolist()}


def thinned(job: Job, conditions: ArrayLike) -> list[list[float]]:
    """Of the points in each small cell, the first."""
    if not job.conditions:
        return []
    points = np.reshape(conditions, (-1, len(job.conditions))).astype(float)
    cells = np.floor(points / list(job.conditions.values()) * _CELLS_IN_A_TOLERANCE)
    return list(points[np.unique(cells, axis=0, return_index=True)[1]].tolist())
