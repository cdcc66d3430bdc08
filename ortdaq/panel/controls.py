"""The panel's controls. Each use is in the log, and on the disk, before it is answered."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from ortdaq.station.blocks import stop_station
from ortdaq.station.core import Core
from ortdaq.station.job import class_index
from ortdaq.station.learner import Learner, Progress
from ortdaq.station.station import Station, core_of
from ortdaq.station.steering import roll_back, set_training
from ortdaq.wires.checks import flag, number, whole
from ortdaq.wires.errors import OrtdaqError, SettingError, WireError

CONTROLS = ("training", "label", "learning_rate", "checkpoint", "roll_back", "stop")
_HIGHEST_RATE = 10
_LEARNER_SECONDS = 2.0  # how long an answer waits for the learner


def hindrances(core: Core, is_closed: bool) -> dict[str, str]:
    """Why each control that cannot be used now cannot."""
    if is_closed:
        return dict.fromkeys(CONTROLS, "the station is closed")
    found: dict[str, str] = {}
    if not core.learner:
        found |= dict.fromkeys(["training", "learning_rate", "checkpoint", "roll_back"], "this station only scores")
    if not core.parts.labels:
        found["label"] = "this station has no classes"
    if core.runner is None:
        found["stop"] = "there is no run to stop; a script that feeds the station must stop by itself"
    return found


class Use:
    """One use of a control, from the address `user`. Each method checks its value, logs, acts, and gives the answer."""

    def __init__(self, station: Station, user: str) -> None:
        self._station, self._core, self._user = station, core_of(station), user

    def of(self, control: str, value: object) -> str:
        if hindrance := hindrances(self._core, self._station.closed).get(control):
            raise WireError(hindrance)
        methods: dict[str, Callable[[object], str]] = {name: getattr(self, f"_{name}") for name in CONTROLS}
        return methods[control](value)

    def _do(self, text: str, act: Callable[[], None] = lambda: None) -> None:
        with self._core.lock:
            core_of(self._station).note("panel", f"{text}, from {self._user}")
            act()
            self._core.sync()

    def _training(self, value: object) -> str:
        training = flag("training", value)
        self._do("continue training" if training else "pause training", lambda: set_training(self._station, training))
        return "Training goes on." if training else "Training is paused. Scoring and logging go on."

    def _label(self, value: object) -> str:
        """It takes a class's name, or None."""
        index = class_index(value, self._station.classes)
        text = f'set the label to "{self._station.classes[index]}"' if index >= 0 else "leave the label to the source"
        self._do(text, lambda: setattr(self._core, "label", index))
        return "The label holds from the next block on."

    def _learning_rate(self, value: object) -> str:
        """As an order, it waits for any final steps to end, which put back the rate that they began with."""
        rate = number("the learning rate", value, most=_HIGHEST_RATE, above=0)

        def order(learner: Learner) -> None:
            learner.session.learning_rate = rate

        self._do(f"set the learning rate to {rate:.12g}", lambda: self._core.teach(order))
        return f"The learning rate will be {rate:.12g}."

    def _checkpoint(self, _: object) -> str:
        done, made = threading.Event(), list[Progress]()

        def order(learner: Learner) -> Iterator[Progress]:
            made.extend(learner.save())
            yield from made
            done.set()

        self._do("save a checkpoint", lambda: self._core.teach(order))
        if not done.wait(_LEARNER_SECONDS):
            return "A checkpoint will be saved when training gets to it."
        return "Saved as a new version." if made else "Nothing has been learnt since the last checkpoint."

    def _roll_back(self, value: object) -> str:
        version, newest = whole("the version", value), self._core.versions.newest
        if version > newest:
            raise SettingError(f"there is no version {version}; the newest is {newest}")
        self._do(f"roll back to version {version}")
        try:
            roll_back(self._station, version)
        except OrtdaqError as error:
            with suppress(OrtdaqError):  # the log itself may be what failed
                self._do(f"could not roll back: {error}")
            raise
        is_older = self._core.parts.settings.alarm.limits_score and version < self._core.status.baseline
        return f"Version {version} is scoring again." + " The limit is for a later one, and may not suit it." * is_older

    def _stop(self, _: object) -> str:
        """It acts first, so that it works even if the log fails. The lock keeps the station from closing meanwhile."""
        with self._core.lock:
            stop_station(self._station)
            self._core.note("panel", f"stop the run, from {self._user}")
            self._core.sync()
        return "The run is stopping."
