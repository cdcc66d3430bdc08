"""What an alarm does: it calls the user's function, and drives an output line."""

import math
import warnings
from collections.abc import Callable

from ortdaq.instruments.daqmx.outputs import Output, open_digital_output
from ortdaq.log.events import Event
from ortdaq.station.job import Job
from ortdaq.station.settings import StationSettings
from ortdaq.wires.errors import OrtdaqWarning, SettingError
from ortdaq.wires.files import defined_in
from ortdaq.wires.reference import Reference

_TOLD = ("alarm", "blind", "error", "cleared", "outside", "drift")


class Alarms(Reference):
    """A function or a line that fails must not end the watch. Its error is passed to `failed`, and the run goes on."""

    noun = "alarm output"

    def __init__(self, settings: StationSettings) -> None:
        self._settings, self._call = settings.alarm, _function(settings.alarm.call)
        self._line: Output | None = None
        self._is_on: bool | None = None  # None until a write has succeeded
        self._is_failing = False
        self.failed: Callable[[str], None] = lambda text: None
        if self._settings.line:
            self._line = open_digital_output(self._settings.line, self._settings.line_level)

    def tell(self, event: Event) -> None:
        if self._call and event.kind in _TOLD:
            try:
                self._call(event)
            except (Exception, SystemExit) as error:
                self._fail(f"alarm.call raised {type(error).__name__}: {error}")

    def drive(self, is_on: bool) -> None:
        """A write that has failed is tried again with each call."""
        if self._line is None or is_on == self._is_on:
            return
        try:
            self._line.write(is_on == self._settings.line_level)
            self._is_on, self._is_failing = is_on, False
        except Exception as error:
            self._is_on, was_failing, self._is_failing = None, self._is_failing, True
            if not was_failing:
                self._fail(f"alarm.line was not set: {error}")

    def _fail(self, text: str) -> None:
        self.failed(text)
        warnings.warn(text, OrtdaqWarning, stacklevel=2)

    def release(self) -> None:
        if self._line:
            self._line.close()


def _function(given: object) -> Callable[[Event], object] | None:
    if isinstance(given, str) and given.rpartition(":")[0].casefold().endswith(".py"):
        given = defined_in(*given.rsplit(":", 1))
    if given is not None and not callable(given):
        raise SettingError(f'alarm.call must be a function of one argument, or "file.py:name", and is {given!r:.60}')
    return given


def check_alarm(job: Job, settings: StationSettings, dt: float) -> None:
    """Refuses settings under which an alarm that was asked for could never come."""
    alarm, learning = settings.alarm, settings.learning
    for is_wrong, message in [
        (alarm.count > alarm.among, "alarm.count cannot be more than alarm.of"),
        (alarm.limit is not None and alarm.false_alarms_per_day, "set alarm.limit or false_alarms_per_day, not both"),
        (job.classes and alarm.limits_score, "a classifier's score is no error; name the bad ones in alarm.classes"),
        (alarm.classes and not job.classes, 'alarm.classes is for the task "classify"; set alarm.false_alarms_per_day'),
        (
            (alarm.call or alarm.line) and not settings.gives_verdicts,
            "nothing can raise the alarm; set alarm.false_alarms_per_day, alarm.limit, alarm.classes or [[limits]]",
        ),
        (
            alarm.false_alarms_per_day and math.isnan(dt),
            "alarm.false_alarms_per_day needs a rate, and the source states none; set its rate",
        ),
        (
            settings.train and learning.continuous and not learning.hold_out,
            "learning.continuous checks new weights on held-out windows, so learning.hold_out cannot be 0",
        ),
        (
            settings.train and learning.continuous and job.task == "anomaly" and not alarm.limits_score,
            "learning.continuous needs alarm.false_alarms_per_day or alarm.limit, or else faults would be learnt",
        ),
    ]:
        if is_wrong:
            raise SettingError(message)
