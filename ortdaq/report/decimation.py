"""Any number of points in a fixed number of bins. Each bin keeps its lowest and highest value, so no spike is lost."""

import numpy as np

from ortdaq.wires.arrays import Array

BINS = 800
_LARGEST = float(np.finfo(np.float32).max)
_SPACINGS_IN_A_PAUSE = 3


def bins_of(places: Array, length: float, bins: int = BINS) -> Array:
    """For places from 0 to `length`."""
    return np.asarray(np.clip(places * (bins / (length or 1)), 0, bins - 1).astype(np.intp))


def centres(length: float, bins: int = BINS) -> Array:
    return (np.arange(bins) + 0.5) * (length or 1) / bins


class Envelope:
    """The range of some columns of values. NaN is left out, and infinity counts as the largest single float."""

    def __init__(self, length: float, columns: int = 1, bins: int = BINS) -> None:
        self.length = length
        self.low, self.high = np.full((2, bins, columns), np.nan)
        self._seen = np.zeros(bins, bool)

    def add(self, places: Array, values: Array) -> "Envelope":
        if len(places):
            bins = bins_of(places, self.length, len(self._seen))
            starts = np.flatnonzero(np.diff(bins, prepend=-1))
            values = values.reshape(len(places), -1)
            for join, kept in (np.fmin, self.low), (np.fmax, self.high):
                join.at(kept, bins[starts], join.reduceat(values, starts).astype(float).clip(-_LARGEST, _LARGEST))
            self._seen[bins[starts]] = True
        return self

    def has(self, column: int = 0) -> bool:
        return not np.isnan(self.high[:, column]).all()

    def outline(self, column: int = 0) -> tuple[Array, Array, Array]:
        """The places, lows and highs of the bins that have points, with NaN in each pause."""
        bins = np.flatnonzero(self._seen)
        steps = np.diff(bins)
        pauses = np.flatnonzero(steps > _SPACINGS_IN_A_PAUSE * np.median(steps)) + 1 if len(steps) else steps
        places, low, high = (
            np.insert(each[bins], pauses, np.nan)
            for each in (centres(self.length, len(self._seen)), self.low[:, column], self.high[:, column])
        )
        return places, low, high
