"""The size of a learner's buffers, and how they are filled again when a run is resumed."""

import math
from functools import partial

import numpy as np

from ortdaq.log.reader import LogReader
from ortdaq.station import records
from ortdaq.station.job import Job
from ortdaq.station.learner import Learner
from ortdaq.station.reservoir import Examples, target_shape
from ortdaq.station.results import HELD_OUT, TRAINING
from ortdaq.station.settings import StationSettings
from ortdaq.station.sorter import Sorter
from ortdaq.station.standing import Standing
from ortdaq.wires import limits
from ortdaq.wires.errors import SettingError

_DEFAULT_BUFFER_WINDOWS = 4096
_DEFAULT_BUFFER_BYTES = 100 * 2**20  # the held-out windows and the reference set take up to 41 MB more
_ROWS_AT_ONCE = 2**20


def buffer_capacity(job: Job, settings: StationSettings) -> int:
    learning = settings.learning
    each = 4 * (math.prod(job.input_shape) + math.prod(target_shape(job)))
    fitting = min(_DEFAULT_BUFFER_WINDOWS, _DEFAULT_BUFFER_BYTES // each)
    capacity = learning.buffer_windows or max(fitting, len(job.classes), learning.batch_size)
    if max(capacity, learning.batch_size) * each > limits.BUFFER_BYTES:
        raise SettingError(
            f"{max(capacity, learning.batch_size)} windows of {each} bytes are over the limit of "
            f"{limits.BUFFER_BYTES >> 30} GB; lower learning.buffer_windows, learning.batch_size or window.size"
        )
    if capacity < len(job.classes):
        raise SettingError(f"learning.buffer_windows must be at least the number of classes, {len(job.classes)}")
    return capacity


def refill_buffers(learner: Learner, log: LogReader, sorter: Sorter, standing: Standing, seed: int) -> None:
    """Without this, a resumed run that meets only one class would forget the others."""
    random = np.random.default_rng([seed, log.length(records.RESULTS)])
    for role, reservoir in [(TRAINING, learner.reservoir), (HELD_OUT, learner.held_out)]:
        seen = np.zeros_like(reservoir.seen)
        kept = np.empty((0, 4))  # a random key, row, first sample and label; each class keeps its lowest keys
        for start in range(0, log.length(records.RESULTS), _ROWS_AT_ONCE):
            rows = log.read(records.RESULTS, start, start + _ROWS_AT_ONCE, ["sample", "role", "label"])
            at = np.flatnonzero((rows["role"] == role) & ~standing.has_forgotten(rows["sample"]))
            seen += np.bincount(reservoir.group_of(rows["label"][at]), minlength=len(seen))
            found = np.column_stack([random.random(len(at)), start + at, rows["sample"][at], rows["label"][at]])
            kept = np.concatenate([kept, found])
            kept = kept[np.argsort(kept[:, 0])]
            groups = reservoir.group_of(kept[:, 3])
            kept = np.concatenate([kept[groups == group][: reservoir.share] for group in range(len(seen))])
        for row, first, label in sorted(kept[:, 1:].astype(np.int64).tolist()):
            if (example := sorter.cut_again(partial(log.read_samples, records.SOURCE), first, label)) is not None:
                reservoir.add(_with_side_values(example, log, row))
        reservoir.seen = seen


def _with_side_values(example: Examples, log: LogReader, row: int) -> Examples:
    """What came from side sources is taken from the window's result."""
    for column, values in [("conditions", example.conditions), ("actual", example.targets)]:
        if np.isnan(values).any():
            values[:] = log.read(records.RESULTS, row, row + 1, [column])[column]
    return example
