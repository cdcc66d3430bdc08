"""All readings of the side sources, placed along the run by the windows that took them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ortdaq.analysis.streaming import is_reading
from ortdaq.log.part import Part
from ortdaq.log.segments import source_path
from ortdaq.report.decimation import Envelope, centres
from ortdaq.report.reading import PIECE_VALUES, attribute
from ortdaq.report.run import Run
from ortdaq.report.survey import Survey
from ortdaq.wires.arrays import Array


class SideChannel(NamedTuple):
    name: str
    unit: str
    envelope: Envelope
    column: int


def side_readings(run: Run, survey: Survey) -> Iterator[SideChannel]:
    for side, source in enumerate(attribute(run.log.parts[-1], "side_samples")):
        layout, newest = run.log.sources[source], survey.side_samples.high[:, side]
        places, newest = centres(run.clock.length)[~np.isnan(newest)], newest[~np.isnan(newest)]
        envelope = Envelope(run.clock.length, len(layout.channels))
        for part in run.log.parts:
            for indices, values in _readings(part, source):
                at = np.searchsorted(newest, indices)
                envelope.add(places[at[at < len(places)]], values[at < len(places)])
        for column, (name, unit) in enumerate(zip(layout.channels, layout.units, strict=True)):
            yield SideChannel(name, unit, envelope, column)


def _readings(part: Part, source: str) -> Iterator[tuple[Array, Array]]:
    """Each reading's index in its stream, and its values."""
    path = source_path(source)
    if length := part.length(f"{path}/samples"):
        first_rows, first_samples = part.whole_table(f"{path}/segments", ["row", "first_sample"])
        size = PIECE_VALUES // len(part.sources[source].channels)
        for first in range(0, length, size):
            values = part.rows(f"{path}/samples", first, min(first + size, length)).astype(float)
            rows = first + np.arange(len(values))
            segment = np.searchsorted(first_rows, rows, "right") - 1
            yield rows - first_rows[segment] + first_samples[segment], np.where(is_reading(values), values, np.nan)
