"""What all parts of a station's report need to know of its run."""

import json
import math
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from ortdaq.graph import protos
from ortdaq.log.reader import LogReader
from ortdaq.report.clock import Clock
from ortdaq.report.events import Events
from ortdaq.station.job import Job
from ortdaq.station.records import SOURCE
from ortdaq.station.settings import StationSettings, station_settings
from ortdaq.station.sorter import Sorter
from ortdaq.wires.errors import LogError

EVENTS_AT_EACH_END = 15


class Run:
    """`settings` has those of each file. `plain` has none of the user's, and so names no file, device or function."""

    def __init__(self, log: LogReader) -> None:
        try:
            self.settings: list[dict[str, Any]] = [json.loads(part.document("settings")) for part in log.parts]
            job = Job.in_metadata(protos.metadata_of(onnx.load_model_from_string(log.document("model"))))
        except (DecodeError, ValueError) as error:
            raise LogError(f'the settings or the model in "{log.paths[0]}" are damaged ({error}); use a copy') from None
        if job is None:
            raise LogError(f'the model in "{log.paths[-1]}" is not a station\'s; check the path')
        self.log, self.job, self.layout = log, job, log.sources[SOURCE]
        self.plain: StationSettings = station_settings({"task": job.task, "learning": {"seconds": math.inf}})
        self.sorter = Sorter(job, self.plain, self.layout)
        self.clock, self.events = Clock(log), Events(log, EVENTS_AT_EACH_END)
        self.gives_verdicts = any(map(_gives_verdicts, self.settings))


def _gives_verdicts(settings: dict[str, Any]) -> bool:
    alarm = settings.get("alarm", {})
    limits_score = alarm.get("limit") is not None or alarm.get("false_alarms_per_day") is not None
    return bool(limits_score or alarm.get("classes") or settings.get("limits"))
