"""Scores held-out windows again with the run's last weights, which are the ones that `model.onnx` holds.

The log has each window's score by the weights of its time, and those are often far from the last.
"""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from ortdaq.report.events import entries
from ortdaq.report.reading import Piece
from ortdaq.report.run import Run
from ortdaq.report.survey import Survey
from ortdaq.report.tallies import Kind, Tally
from ortdaq.station.history import History
from ortdaq.station.records import SOURCE
from ortdaq.station.reservoir import Examples
from ortdaq.station.results import HELD_OUT
from ortdaq.station.scorer import Scorer
from ortdaq.station.standing import STANDING, Standing
from ortdaq.wires.errors import DeviceError, ModelError, OrtdaqWarning

_BATCH = 8


def last_standing(run: Run) -> Standing:
    last = max((entry for entry in entries(run.log) if entry.kind == STANDING), default=None)
    return Standing.in_json(last.part.text(last.offset, last.length).decode()) if last else Standing()


def scored_again(run: Run, survey: Survey) -> Tally | None:
    """Snapshots are no fair sample, so unless all raw data was kept this takes the baseline's reference set."""
    standing, total = last_standing(run), survey.roles[HELD_OUT].sum()
    if not (standing.version and total):
        return None
    history, meaning = History(run.log), f"never trained on, and scored for this report by version {standing.version}"
    windows: Iterable[Examples]
    if all(settings["log"]["raw"] == "all" for settings in run.settings):
        windows = _cut_again(run, survey.held_out.rows, standing)
        meaning += f"; a random sample of the {total:,}" * int(len(survey.held_out.rows["sample"]) < total)
        meaning += "; some served to choose that version" * (0 <= standing.baseline != standing.version)
    else:
        reference = history.reference(standing.baseline)
        windows = [reference[first : first + _BATCH] for first in range(0, len(reference), _BATCH)] if reference else []
        meaning += "; they are the reference set, on which new versions are checked"
    tally = Tally(run.job, Kind("Held out, last weights", "held-out windows, by the last weights", meaning))
    try:
        scorer = Scorer(history.model(standing.version), run.job, run.plain)
        with scorer.session:
            for some in windows:
                tally.add({**vars(scorer.score(some)[1]), "label": some.labels})
    except (DeviceError, ModelError) as error:
        warnings.warn(f"the report has no figures for the last weights: {error}", OrtdaqWarning, stacklevel=2)
        return None
    return tally


def _cut_again(run: Run, rows: Piece, standing: Standing) -> Iterator[Examples]:
    read = partial(run.log.read_samples, SOURCE)
    for row in np.flatnonzero(~standing.has_forgotten(rows["sample"])):
        if (window := run.sorter.cut_again(read, int(rows["sample"][row]), rows["label"][row])) is not None:
            for column, values in ("conditions", window.conditions), ("actual", window.targets):
                if np.isnan(values).any() and values.ndim == 2:  # what came from side sources is in the result
                    values[:] = rows[column][row]
            yield window
