"""A station's settings, declared once for the station file, for `open_station` and for the reference page."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar, get_args, get_origin

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field

from ortdaq.analysis.ordinary_limits import MEASURES, OrdinaryLimit
from ortdaq.analysis.soundness import defects
from ortdaq.analysis.steps import checked_steps
from ortdaq.instruments.source import Source, layout_of
from ortdaq.wires import limits
from ortdaq.wires.arrays import Array
from ortdaq.wires.checks import called_with, choice
from ortdaq.wires.clusters import DEVICES, CudaParameters, Parameters, SessionParameters, TrainingParameters
from ortdaq.wires.errors import SettingError, suggestion
from ortdaq.wires.waveform import Waveform

TASKS = dict(enumerate(["classify", "anomaly", "regress"]))
PREDICTIONS = dict(enumerate(["last", "mean", "window"]))
ALIGNMENTS = dict(enumerate(["hold", "interpolate"]))
RAW_TYPES = dict(enumerate(["source", "float32"]))
RAW_DATA = dict(enumerate(["all", "snapshots", "none"]))
_PLAINER_RULES = {
    "model_type": "should be a table",
    "tuple_type": "should be a list",
    "string_too_short": "should not be empty",
}


def _one_of(name: str, items: Mapping[int, str]) -> BeforeValidator:
    return BeforeValidator(lambda value: None if value is None else choice(name, value, items))


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _names(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, (list, tuple)) and len(set(map(str, names))) < len(names):
        raise ValueError("Input should name each only once")
    if isinstance(names, (list, tuple)) and "" in map(str, names):
        raise ValueError("Input should hold no empty name")
    return names


def _cluster(value: Any) -> Any:
    """The Parameters cluster from a table with the tables of the other three inside it."""
    if not isinstance(value, Mapping):
        return Parameters() if value is None else value
    fields = dict(value)
    for name, kind in [("session", SessionParameters), ("cuda", CudaParameters), ("training", TrainingParameters)]:
        if isinstance(fields.get(name), Mapping):
            fields[name] = called_with(f"parameters.{name}", kind, fields[name])
    return called_with("parameters", Parameters, fields)


Whole = Annotated[int, BeforeValidator(_no_flag)]
Number = Annotated[float, BeforeValidator(_no_flag)]
Finite = Annotated[Number, Field(allow_inf_nan=False)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class WindowSettings(Table):
    size: Whole | None = Field(
        None, ge=1, le=limits.WINDOW_SAMPLES, description="Samples in a window. By default the model's, or else 2048."
    )
    hop: Whole | None = Field(
        None, ge=1, le=2**40, description="Samples from one window's start to the next. By default `size`."
    )
    revolutions: Whole | None = Field(
        None, ge=1, le=2**16, description="Resample each window's last so many turns of the shaft by angle."
    )
    samples_per_revolution: Whole = Field(256, ge=2, le=2**16, description="The samples in each of those turns.")


class LabelSpan(Table):
    start: Number = Field(ge=0, allow_inf_nan=False, description="Seconds from the run's first sample.")
    stop: Number = Field(gt=0, description="Where the span ends. It may be `inf`.")
    label: str = Field(min_length=1, description="The class of the samples in between.")


class LimitSettings(Table):
    channel: str = Field(description="The channel that an ordinary limit is on.")
    measure: Annotated[str, _one_of("limits.measure", MEASURES)] = Field(
        "rms", description='"rms", "mean", "peak", "crest_factor" or "kurtosis", of the raw samples.'
    )
    band: tuple[Finite, Finite] | None = Field(
        None, description="Take the RMS only from this frequency to that, in Hz."
    )
    low: Finite | None = Field(None, description="The lowest value that passes.")
    high: Finite | None = Field(None, description="The highest value that passes.")

    def as_limit(self) -> OrdinaryLimit:
        return OrdinaryLimit(**dict(self))


class CheckSettings(Table):
    may_be_flat: Names = Field((), description="Channels that can rightly stay at one value.")
    may_be_clipped: Names = Field((), description="Channels that can rightly dwell at their highest or lowest value.")
    ranges: dict[str, tuple[Number, Number]] = Field(
        {}, description="Input ranges by channel, such as `{ force = [-5, 5] }`. A sample at either end is clipped."
    )

    def defects(self, data: Array, channels: Sequence[str], pulses: Sequence[str] = ()) -> Array:
        """Each channel's index into DEFECTS. The channels in `pulses` may be both flat and clipped."""
        masks = ([name in (*named, *pulses) for name in channels] for named in (self.may_be_flat, self.may_be_clipped))
        ranges = np.array([self.ranges.get(name, (-np.inf, np.inf)) for name in channels]).reshape(-1, 2)
        return defects(data, next(masks), next(masks), ranges)


class StreamCheckSettings(CheckSettings):
    drift: bool = Field(True, description="Warn when the inputs move away from what was trained on.")
    silent_seconds: Number = Field(
        10.0, gt=0, description="A continuous live source with no samples so long is an error."
    )


class SideSettings(Table):
    source: Any = Field(description="A table like `[source]`. In Python, also an open source or a waveform.")
    stale_seconds: Number = Field(gt=0, le=1e6, description="A window with no newer reading than this is an error.")
    align: Annotated[str, _one_of("align", ALIGNMENTS)] = Field(
        "hold", description='"hold" the last reading, or "interpolate", for which windows wait for the next one.'
    )

    @property
    def layout(self) -> Waveform:
        return layout_of(self.source)


class TachometerSettings(Table):
    channel: str = Field(description='The channel of pulses, or a counter\'s. Each window then has a "speed" in rpm.')
    pulses_per_revolution: Finite = Field(1, gt=0, description="Of a pulse train.")
    threshold: Finite | None = Field(None, description="The level that the pulses cross. By default midway.")


class AlarmSettings(Table):
    false_alarms_per_day: Finite | None = Field(
        None, gt=0, description="Calibrate the score's limit, so that normal data raises so many alarms."
    )
    calibration_seconds: Number | None = Field(
        None, gt=0, le=1e9, description="The normal time after learning that it is calibrated on. By default as long."
    )
    limit: Finite | None = Field(None, description="A fixed limit on the score, in place of a calibrated one.")
    classes: Names = Field((), description="The classes that count as over the limit, in a classify station.")
    count: Whole = Field(1, ge=1, le=256, description="An alarm begins when so many windows are over a limit...")
    of: Whole | None = Field(None, ge=1, le=256, description="...among so many in a row. By default `count`.")
    call: Any = Field(None, description='A function, or "file.py:name", that gets each alarm\'s event.')
    line: str | None = Field(None, description='An NI-DAQmx digital line to drive, such as "Dev1/port0/line0".')
    line_level: bool = Field(True, description="The line's level during an alarm, and once the station has closed.")

    @property
    def among(self) -> int:
        return self.of or self.count

    @property
    def limits_score(self) -> bool:
        return self.limit is not None or self.false_alarms_per_day is not None


class LearningSettings(Table):
    seconds: Number | None = Field(
        None, gt=0, description="The first so many seconds are trusted, and give the baseline. With `inf`, all is."
    )
    continuous: bool = Field(False, description="Go on learning after `seconds`, with each version checked first.")
    batch_size: Whole = Field(32, ge=1, le=2**16, description="Windows in a training step.")
    steps_per_window: Number = Field(1.0, ge=0, le=10_000, description="Training steps for each new training window.")
    final_steps: Whole = Field(200, ge=0, description="Steps when learning ends, in which the rate falls to zero.")
    version_steps: Whole = Field(
        100, ge=1, description="Steps after which a checkpoint is logged and its weights take over the scoring."
    )
    buffer_windows: Whole | None = Field(
        None, ge=1, description="Windows kept to train on. By default 4096, or as many as fit in 128 MB."
    )
    warm_up_windows: Whole = Field(32, ge=1, description="Windows gathered to fix the scaling, before the first step.")
    hold_out: Number = Field(0.2, ge=0, lt=1, description="The share of the time that is never trained on.")
    hold_out_windows: Whole = Field(2, ge=1, le=2**32, description="A held-out stretch's length, in window sizes.")
    reference_windows: Whole = Field(256, ge=1, le=2**24, description="The most windows in the reference set.")
    tolerance: Finite = Field(0.0, ge=0, description="The share by which a version's error may be above the best.")
    baseline_allowance: Finite = Field(
        1.0, ge=1, description="How far the baseline's own score may rise, in multiples of the way to the limit."
    )


class LogSettings(Table):
    sync_seconds: Number = Field(1.0, ge=0, le=3600, description="How often the log is committed and synced to disk.")
    reserve_megabytes: Number = Field(256, ge=0, le=1e9, description="The run stops when its disk has only this free.")
    roll_megabytes: Number | None = Field(None, gt=0, le=1e9, description="Start the next file at this size.")
    roll_seconds: Number | None = Field(
        None, ge=1e-3, le=1e9, description="Start the next file after each so many seconds of the stream."
    )
    raw: Annotated[str, _one_of("log.raw", RAW_DATA)] = Field(
        "all", description='The [raw data to keep](long-runs.md#raw-data): "all", "snapshots" or "none".'
    )
    raw_type: Annotated[str, _one_of("log.raw_type", RAW_TYPES)] = Field(
        "source", description='With "float32", float64 samples are [rounded](long-runs.md#raw-data) to half the size.'
    )
    snapshot_seconds: Number = Field(
        1.0, ge=0, le=1e9, description="A snapshot's length. With 0, only alarms have any."
    )
    snapshot_every_seconds: Number = Field(60.0, ge=1e-6, le=1e9, description="From one snapshot's start to the next.")
    alarm_before_seconds: Number = Field(
        5.0, ge=0, le=1e9, description="With snapshots, the time kept before an alarm."
    )
    alarm_after_seconds: Number = Field(5.0, ge=0, le=1e9, description="With snapshots, the time kept after an alarm.")
    ring_megabytes: Number = Field(256, gt=0, le=2**16, description="The most memory for the time before an alarm.")
    example_windows: Whole = Field(
        256,
        ge=0,
        le=2**24,
        description="Without all raw data, the windows of each class that are logged to resume from.",
    )
    trend_seconds: Number = Field(1.0, ge=1e-6, le=1e9, description="The interval of each channel's trend.")


class StationSettings(Table):
    task: Annotated[str | None, _one_of("task", TASKS)] = Field(
        None, description='"classify", "anomaly" or "regress". A model that a station wrote knows its own.'
    )
    model: Annotated[str | None, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)] = Field(
        None,
        description='A starter ("dense", "cnn" or "autoencoder") or an ONNX file. By default a starter that suits.',
    )
    train: bool = Field(True, description="With `false` the station only scores, with a model trained earlier.")
    scaling: bool | None = Field(
        None, description="Scale each channel to a mean of 0 and a spread of 1. By default, only for a starter."
    )
    channels: Names = Field((), description="The model's input channels. By default all that are not targets.")
    classes: Names = Field((), description="The class names. By default the labels of the source and of `labels`.")
    targets: Names = Field((), description="The channels that a regress station predicts.")
    predict: Annotated[str | None, _one_of("predict", PREDICTIONS)] = Field(
        None, description='Of each target: its "last" sample in the window (the default), its "mean", or the "window".'
    )
    seed: Whole = Field(0, ge=0, lt=2**63, description="Seeds the starter's weights and the choice of batches.")
    device: Annotated[str, _one_of("device", DEVICES)] = Field("cpu", description='"cpu", "cuda", "webgpu" or "auto".')
    window: Annotated[WindowSettings, BeforeValidator(lambda v: {"size": v} if isinstance(v, (int, float)) else v)] = (
        WindowSettings()
    )
    signal: Annotated[tuple[dict[str, Any], ...], BeforeValidator(checked_steps)] = Field(
        (), description="[Signal steps](signals.md#in-a-station), applied alike in training and in scoring."
    )
    conditions: dict[str, Annotated[Finite, Field(gt=0)]] = Field(
        {}, description="Operating conditions, each with how far it may be from training: `{ speed = 50 }`."
    )
    tachometer: TachometerSettings | None = None
    side_sources: dict[str, SideSettings] = {}
    alarm: AlarmSettings = AlarmSettings()
    limits: tuple[LimitSettings, ...] = ()
    checks: StreamCheckSettings = StreamCheckSettings()
    labels: tuple[LabelSpan, ...] = ()
    learning: LearningSettings = LearningSettings()
    log: LogSettings = LogSettings()
    parameters: Annotated[pydantic.InstanceOf[Parameters], BeforeValidator(_cluster)] = Parameters()

    @property
    def gives_verdicts(self) -> bool:
        return bool(self.alarm.limits_score or self.alarm.classes or self.limits)

    @property
    def keeps_learning(self) -> bool:
        """Whether it learns once it has a baseline."""
        return self.train and (self.learning.continuous or self.learning.seconds is None)

    def as_json(self, **more: Any) -> str:
        return json.dumps(_plain({**dict(self), **more}), ensure_ascii=False, indent=1, allow_nan=False)


def _plain(value: Any) -> Any:
    """Settings in JSON's types. A loss or an optimizer becomes its name and its fields."""
    if isinstance(value, (Mapping, Table)):
        return {str(key): _plain(item) for key, item in dict(value).items()}
    if isinstance(value, (Source, Waveform)):
        return _plain(getattr(value, "settings", None))
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, (Parameters, SessionParameters, CudaParameters, TrainingParameters)):
        return _plain(vars(value))
    if dataclasses.is_dataclass(value):
        return {"name": type(value).__name__, **_plain(vars(value))}
    if value is None or isinstance(value, (str, int)) or (isinstance(value, float) and abs(value) < float("inf")):
        return value
    return str(value) if isinstance(value, (float, os.PathLike)) or hasattr(value, "dtype") else type(value).__name__


Settings = TypeVar("Settings", bound=Table)


def checked_settings(table: type[Settings], given: Mapping[str, Any]) -> Settings:
    """Checks settings, and says in one message what is wrong with each."""
    try:
        return table.model_validate(given)
    except pydantic.ValidationError as error:
        raise SettingError("; ".join(dict.fromkeys(_complaint(one, table) for one in error.errors()))) from None


def station_settings(given: Mapping[str, Any]) -> StationSettings:
    return checked_settings(StationSettings, given)


def settings_by_path(table: type[Table] = StationSettings, prefix: str = "") -> dict[str, pydantic.fields.FieldInfo]:
    found: dict[str, pydantic.fields.FieldInfo] = {}
    for name, field in table.model_fields.items():
        inner: Any = next(filter(_is_table, [field.annotation, *get_args(field.annotation)]), None)
        path = prefix + name + (".NAME" if inner and get_origin(field.annotation) is dict else "")
        found |= settings_by_path(inner, f"{path}.") if inner else {path: field}
    return found


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Table)


def _complaint(problem: Any, root: type[Table]) -> str:
    path = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        known = [*settings_by_path(root), "source", *root.model_fields]
        known += [f"parameters.{field.name}" for field in dataclasses.fields(Parameters) if "parameters" in known]
        known = [other.replace(".NAME.", f".{[*path.split('.'), ''][1]}.") for other in known]
        table, _, name = path.rpartition(".")
        elsewhere = [other for other in known if other.rpartition(".")[2] == name]
        beside = [other for other in known if other.rpartition(".")[0] == table]
        if elsewhere:
            above = "" if "." in elsewhere[0] else " (in a file, it goes above the first [table])"
            return f'there is no setting "{path}"; did you mean "{elsewhere[0]}"{above}?'
        return f'there is no setting "{path}"; {suggestion(path, dict.fromkeys(beside))}'
    if problem["type"] == "missing":
        return f"{path} is missing"
    rule = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").split(", unable")[0]
    rule = _PLAINER_RULES.get(problem["type"], rule)
    return f"{path} {rule}, and is {problem['input']!r:.60}"
