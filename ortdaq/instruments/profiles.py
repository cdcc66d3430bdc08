"""Settings of the simulated rig that change with time, along straight lines between points."""

from itertools import pairwise

import numpy as np

from ortdaq.wires.arrays import Array
from ortdaq.wires.checks import number
from ortdaq.wires.errors import SettingError

LONGEST_SECONDS = 1e9
Points = list[list[float]]


def number_or_points(name: str, value: object, least: float, most: float) -> float | Points:
    """A number from `least` to `most`, or [seconds, value] points, whose values may go down to 0."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, (list, tuple)):
        return number(name, value, least, most)
    if not value or not all(isinstance(point, (list, tuple)) and len(point) == 2 for point in value):
        raise SettingError(f"{name} must be a number, or a list of [seconds, value] points, and is {value!r:.60}")
    points = [
        [number(f"a time in {name}", time, 0, LONGEST_SECONDS), number(f"a value in {name}", level, 0, most)]
        for time, level in value
    ]
    for (earlier, _), (later, _) in pairwise(points):
        if later - earlier < 1e-6:
            raise SettingError(f"the times in {name} must rise, and {later:g} follows {earlier:g}")
    return points


class Cycle:
    """A value that goes through its points again and again. All is in closed form, so day 30 is as right as day 1."""

    def __init__(self, points: Points, lag_seconds: float) -> None:
        if points[0][0] > 0:
            points = [[0.0, points[0][1]], *points]
        self._times, self._values = np.array(points if len(points) > 1 else [*points, [1.0, points[0][1]]]).T
        spans = np.diff(self._times)
        self._slopes = np.diff(self._values) / spans
        self._areas = np.append(0, np.cumsum(spans * (self._values[:-1] + self._values[1:]) / 2))
        self._lag, self._lagging = lag_seconds, np.zeros(len(self._times))
        for line, span in enumerate(spans):
            self._lagging[line + 1] = self._lagged_from_zero(np.array(line), span)

    def at(self, t: Array) -> Array:
        _, line, since = self._place(t)
        return np.asarray(self._values[line] + self._slopes[line] * since)

    def area(self, t: Array) -> Array:
        """The integral from 0 to `t`."""
        cycles, line, since = self._place(t)
        within = self._areas[line] + since * (self._values[line] + self._slopes[line] * since / 2)
        return np.asarray(cycles * self._areas[-1] + within)

    def time_of(self, area: Array) -> Array:
        """When the integral reaches `area`."""
        cycles, rest = np.divmod(area, self._areas[-1])
        line = np.searchsorted(self._areas[:-1], rest, side="right") - 1
        rest, first = rest - self._areas[line], self._values[line]
        last = np.sqrt(np.maximum(first**2 + 2 * self._slopes[line] * rest, 0))
        return np.asarray(cycles * self._times[-1] + self._times[line] + 2 * rest / np.maximum(first + last, 1e-12))

    def lagged(self, t: Array) -> Array:
        """The value through a first-order lag that starts from 0."""
        _, line, since = self._place(t)
        settled = self._lagging[-1] / -np.expm1(-self._times[-1] / self._lag)  # where a cycle begins in the long run
        left_over = np.exp(-(self._times[line] + since) / self._lag) - np.exp(-t / self._lag)
        return np.asarray(self._lagged_from_zero(line, since) + settled * left_over)

    def _place(self, t: Array) -> tuple[Array, Array, Array]:
        """The cycles completed, the line that each time is on, and the seconds along it."""
        cycles = np.floor(t / self._times[-1])
        within = t - cycles * self._times[-1]
        line = np.searchsorted(self._times[1:-1], within, side="right")
        return cycles, line, within - self._times[line]

    def _lagged_from_zero(self, line: Array, since: Array) -> Array:
        start, slope = self._lagging[line], self._slopes[line]
        gap = self._values[line] - slope * self._lag - start
        return np.asarray(start + slope * since - gap * np.expm1(-since / self._lag))
