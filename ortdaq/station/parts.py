"""Makes and checks all that a station needs, before any file is written."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from ortdaq.graph import protos
from ortdaq.log.reader import LogReader
from ortdaq.log.tables import Column, ColumnKey
from ortdaq.sessions.snapshot import Snapshot, take_snapshot
from ortdaq.station import records
from ortdaq.station.alarms import check_alarm
from ortdaq.station.history import History
from ortdaq.station.job import Job, class_index
from ortdaq.station.judge import Judge
from ortdaq.station.learner import Learner
from ortdaq.station.model import StationModel, earlier_model, station_model
from ortdaq.station.reservoir import Examples, target_shape
from ortdaq.station.results import CALIBRATION, HELD_OUT, TRAINING
from ortdaq.station.scorer import Scorer
from ortdaq.station.settings import StationSettings
from ortdaq.station.sorter import Sorter
from ortdaq.station.standing import Standing
from ortdaq.station.timeline import Labels
from ortdaq.wires import limits
from ortdaq.wires.errors import OrtdaqWarning, SettingError
from ortdaq.wires.waveform import Waveform

_DEFAULT_BUFFER_WINDOWS, _DEFAULT_BUFFER_BYTES = 4096, 2**27
_FEWEST_TO_CALIBRATE = 20
_ROWS_AT_ONCE = 2**20


@dataclass
class Parts:
    """A station that only scores has no learner.

    `origin` is the index of the run's first sample, once there is one, and `shift` that of the source's sample 0.
    `side_places` has for each side source the end of what is logged, its next index, and its shift.
    """

    settings: StationSettings
    layout: Waveform
    job: Job
    labels: tuple[str, ...]
    model: bytes
    sorter: Sorter
    judge: Judge
    scorer: Scorer
    standing: Standing
    tables: dict[str, dict[ColumnKey, Column]]
    calibration_windows: int
    learner: Learner | None = None
    baseline_scorer: Scorer | None = None
    checkpoints: dict[int, Snapshot] = field(default_factory=dict)
    calibration_scores: Sequence[float] = ()
    resumed: bool = False
    newest_version: int = 0
    next_sample: int = 0
    origin: int | None = None
    shift: int = 0
    side_places: dict[str, tuple[int, int, int]] = field(default_factory=dict)

    @property
    def holds_to_baseline(self) -> bool:
        return self.settings.keeps_learning and self.settings.alarm.limits_score


def new_parts(settings: StationSettings, layout: Waveform, from_source: tuple[str, ...]) -> Parts:
    labels = _labels_met(settings, from_source)
    model = station_model(settings, layout, labels)
    standing = Standing() if settings.train else Standing.in_metadata(protos.metadata_of(model.proto))
    return _parts(model, settings, layout, labels, standing, None)


def resumed_parts(settings: StationSettings, layout: Waveform, from_source: tuple[str, ...], history: History) -> Parts:
    """The log's model, standing and last checkpoint, with the buffers filled again from its raw samples."""
    log, logged = history.log, history.settings
    name = f'the run in "{log.paths[0].parent}"'
    if logged["train"] != settings.train:
        raise SettingError(f"{name} cannot be resumed with another value of train; start a new run from its model.onnx")
    model = earlier_model(history.first_model, settings, layout, name)
    began_with = logged["model"] or model.proto.graph.name  # a starter's graph is named after it
    if settings.model and Path(settings.model).name.casefold() != Path(began_with).name.casefold():
        raise SettingError(f'{name} goes on with its own model, "{began_with}"; start a new run for "{settings.model}"')
    settings = settings.model_copy(update={"model": began_with})
    known = log.columns(records.RESULTS)["label"].attributes["names"]
    labels = tuple(dict.fromkeys([*known, *_labels_met(settings, from_source)]))
    standing, last = history.standings[-1], history.versions[-1]
    snapshot = history.checkpoint(last)[0] if history.has_checkpoints else None
    parts = _parts(model, settings, layout, labels, standing, snapshot)
    if parts.learner:
        earlier = {n: history.checkpoint(n)[0] for n in (standing.baseline, standing.version) if n not in (-1, last)}
        parts.checkpoints = earlier | {last: parts.checkpoints[0]}
        if standing.version != last:
            parts.scorer = Scorer(history.model(standing.version), parts.job, parts.settings)
        if standing.baseline >= 0 and parts.holds_to_baseline:
            parts.baseline_scorer = Scorer(history.model(standing.baseline), parts.job, parts.settings)
        parts.learner.guard.hold_to(parts.scorer, history.reference(standing.baseline), standing.best)
        parts.learner.accepts_by_itself &= standing.trusted_to is None
        _refill(parts, parts.learner, log)
        is_baseline_due = standing.trusted_to is not None or math.isfinite(parts.sorter.learning_samples)
        parts.learner.settled = standing.baseline >= 0 or not is_baseline_due  # a crash may have cut the final steps
    if parts.calibration_windows and standing.limit is None:
        rows = log.read(records.RESULTS, columns=["role", "standing", "score"])
        parts.calibration_scores = rows["score"][
            (rows["role"] == CALIBRATION) & (rows["standing"] == standing.number)
        ].tolist()
    return replace(parts, resumed=True, newest_version=max(history.versions))


def _labels_met(settings: StationSettings, from_source: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*settings.classes, *from_source, *(span.label for span in settings.labels)]))


def _parts(
    model: StationModel,
    settings: StationSettings,
    layout: Waveform,
    met: tuple[str, ...],
    standing: Standing,
    snapshot: Snapshot | None,
) -> Parts:
    job, settings = model.job, _with_calibrated(settings, model.job, standing)
    labels, sides = job.classes or met, list(settings.side_sources)
    for label in met:
        class_index(label, labels)
    Labels(labels, settings.labels, layout.dt, lambda *_: None)  # checks the spans
    check_alarm(job, settings, layout.dt)
    sorter = Sorter(job, settings, layout)
    judge, windows = (
        Judge(job, settings, layout, sorter.span),
        _calibration_windows(settings, sorter.hop * layout.dt, standing),
    )
    common = (settings, layout, job, labels, model.proto.SerializeToString(), sorter, judge)
    if not settings.train:
        return Parts(
            *common, Scorer(model.proto, job, settings), standing, records.tables(job, labels, sides, None), windows
        )

    learner = Learner(model, settings, _capacity(job, settings))
    if snapshot:
        learner.go_back(snapshot)
    learner.rehearse()
    first = take_snapshot(learner.session)
    tables = records.tables(job, labels, sides, first)
    return Parts(*common, learner.scorer(), standing, tables, windows, learner, checkpoints={0: first})


def rate_settings(settings: StationSettings, job: Job) -> dict[str, float]:
    """Those that a calibrated limit's rate of false alarms depends on."""
    alarm = settings.alarm
    asked = {"false_alarms_per_day": alarm.false_alarms_per_day or 0, "count": alarm.count, "of": alarm.among}
    return {"hop": settings.window.hop or job.window, **asked}


def model_to_keep(scoring: bytes, standing: Standing, settings: StationSettings, job: Job) -> bytes:
    """What `model.onnx` holds: the model that scores, with its limit and its trained range."""
    if settings.alarm.limit is not None or (settings.alarm.limits_score and standing.limit is None):
        # A limit that is still to be calibrated is named too, lest the model be used as if it needed none.
        standing = replace(standing, limit=settings.alarm.limit, limit_is_for=rate_settings(settings, job))
    model = onnx.load_from_string(scoring)
    helper.set_model_props(model, protos.metadata_of(model) | standing.metadata())
    return bytes(model.SerializeToString())


def _with_calibrated(settings: StationSettings, job: Job, standing: Standing) -> StationSettings:
    """A calibrated limit brings the settings that it was made for, where none are stated."""
    made_for = standing.limit_is_for
    if not made_for or settings.alarm.limit is not None:
        return settings
    if standing.limit is not None and not (
        made_for["false_alarms_per_day"] or settings.alarm.false_alarms_per_day
    ):  # it was a fixed limit
        made_for = {**made_for, "limit": standing.limit}
    stated = settings.alarm.model_fields_set | ({"of"} if "count" in settings.alarm.model_fields_set else set())
    alarm = settings.alarm.model_copy(update={k: v for k, v in made_for.items() if v and k not in {"hop", *stated}})
    window = settings.window.model_copy(update={"hop": settings.window.hop or made_for["hop"]})
    settings = settings.model_copy(update={"alarm": alarm, "window": window})
    if standing.limit is not None and "limit" not in made_for and rate_settings(settings, job) != made_for:
        then = ", ".join(f"{name} = {value:g}" for name, value in made_for.items())
        text = f"the limit was calibrated for {then}, and stays as it is; use those, or set a new baseline"
        warnings.warn(text, OrtdaqWarning, stacklevel=7)
    return settings


def _calibration_windows(settings: StationSettings, hop_seconds: float, standing: Standing) -> int:
    """0 if there is nothing to calibrate."""
    seconds = settings.alarm.calibration_seconds or (settings.learning.seconds if settings.train else None)
    if not settings.alarm.false_alarms_per_day or (seconds is None and standing.limit is not None):
        return 0
    windows = round(seconds / hop_seconds) if seconds and math.isfinite(seconds) else 0
    if not _FEWEST_TO_CALIBRATE <= windows <= limits.CALIBRATION_WINDOWS:
        raise SettingError(
            f"a limit is calibrated on {_FEWEST_TO_CALIBRATE} to {limits.CALIBRATION_WINDOWS} windows, and there "
            f"would be {windows}; set alarm.calibration_seconds to the time in which the data is known to be normal"
        )
    return windows


def _capacity(job: Job, settings: StationSettings) -> int:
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


def _refill(parts: Parts, learner: Learner, log: LogReader) -> None:
    """Without this, a resumed run that meets only one class would forget the others."""
    random = np.random.default_rng([parts.settings.seed, log.length(records.RESULTS)])
    for role, reservoir in [(TRAINING, learner.reservoir), (HELD_OUT, learner.held_out)]:
        seen = np.zeros_like(reservoir.seen)
        kept = np.empty(
            (0, 4)
        )  # a random key, the row, the first sample and the label; each class keeps its lowest keys
        for start in range(0, log.length(records.RESULTS), _ROWS_AT_ONCE):
            rows = log.read(records.RESULTS, start, start + _ROWS_AT_ONCE, ["sample", "role", "label"])
            at = np.flatnonzero((rows["role"] == role) & ~parts.standing.has_forgotten(rows["sample"]))
            seen += np.bincount(reservoir.group_of(rows["label"][at]), minlength=len(seen))
            found = np.column_stack([random.random(len(at)), start + at, rows["sample"][at], rows["label"][at]])
            kept = np.concatenate([kept, found])
            kept = kept[np.argsort(kept[:, 0])]
            groups = reservoir.group_of(kept[:, 3])
            kept = np.concatenate([kept[groups == group][: reservoir.share] for group in range(len(seen))])
        for row, first, label in sorted(kept[:, 1:].astype(np.int64).tolist()):
            if (example := parts.sorter.cut_again(partial(log.read_samples, records.SOURCE), first, label)) is not None:
                reservoir.add(_with_side_values(example, log, row))
        reservoir.seen = seen


def _with_side_values(example: Examples, log: LogReader, row: int) -> Examples:
    """What came from side sources is taken from the window's result."""
    for column, values in [("conditions", example.conditions), ("actual", example.targets)]:
        if np.isnan(values).any():
            values[:] = log.read(records.RESULTS, row, row + 1, [column])[column]
    return example
