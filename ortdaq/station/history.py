"""What a station's log says of its settings, its weights and its standing."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from ortdaq.graph.loading import read_model
from ortdaq.log.reader import LogReader
from ortdaq.sessions.snapshot import Snapshot
from ortdaq.station import records
from ortdaq.station.model import with_weights
from ortdaq.station.reservoir import Examples
from ortdaq.station.standing import STANDING, Standing
from ortdaq.wires.errors import LogError


class History:
    """A station that only scored has the one version 0, which is its model."""

    def __init__(self, log: LogReader) -> None:
        if records.RESULTS not in log.tables:
            raise LogError(f'"{log.paths[0]}" was not written by a station; pick another folder')
        self.log = log
        self.settings: Mapping[str, Any] = json.loads(log.document("settings"))
        self.has_checkpoints = records.CHECKPOINTS in log.tables and log.length(records.CHECKPOINTS) > 0

    @cached_property
    def standings(self) -> list[Standing]:
        found = [Standing.in_json(event.text) for event in self.log.events() if event.kind == STANDING]
        return found or [Standing(version=self.versions[-1])]

    @cached_property
    def versions(self) -> list[int]:
        """The version in each row of the checkpoints. The last is the one that training would go on from."""
        if not self.has_checkpoints:
            return [0]
        return list(self.log.read(records.CHECKPOINTS, columns=["version"])["version"].tolist())

    @cached_property
    def first_model(self) -> onnx.ModelProto:
        return read_model(self.log.document("model"))

    def checkpoint(self, version: int) -> tuple[Snapshot, int]:
        """A version's state, and the sample up to which windows had been scored when it was made."""
        if version not in self.versions or not self.has_checkpoints:
            raise LogError(f"the log has no version {version}; it has those from 0 to {max(self.versions)}")
        at = self.versions.index(version)
        row = {key: rows[0] for key, rows in self.log.read(records.CHECKPOINTS, at, at + 1).items()}
        numbers = {key: value.item() for key, value in row.items() if isinstance(key, str)}
        attributes = self.log.columns(records.CHECKPOINTS)["step"].attributes
        return Snapshot.of(row, {**numbers, **attributes}), numbers["sample"]

    def model(self, version: int) -> onnx.ModelProto:
        if version == 0 and not self.has_checkpoints:
            return self.first_model
        snapshot, _ = self.checkpoint(version)
        return with_weights(self.first_model, snapshot.weights, snapshot.step)

    def standing_of(self, version: int) -> Standing | None:
        """The last under which a version scored, and of those one with a baseline if there is any."""
        found = [standing for standing in self.standings if standing.version == version]
        return max(reversed(found), key=lambda standing: standing.baseline >= 0, default=None)

    def reference(self, baseline: int) -> Examples | None:
        """None if there is no baseline. One baseline's rows may be apart, where a class was added later."""
        if baseline < 0 or records.REFERENCE not in self.log.tables:
            return None
        rows = np.flatnonzero(self.log.read(records.REFERENCE, columns=["baseline"])["baseline"] == baseline)
        first, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
        return records.read_examples(self.log, records.REFERENCE, first, stop)[rows - first]
