"""Watches the room on a station's disk."""

from pathlib import Path

from ortdaq.log import disk
from ortdaq.log.disk import MEGABYTE, STRUCTURE_BYTES
from ortdaq.station.parts import Parts
from ortdaq.wires.errors import LogError


class Space:
    """The reserve is room for a backlog and for other programs. What closing needs is held back on top of it."""

    def __init__(self, folder: Path, parts: Parts) -> None:
        self._folder, self._reserve = folder, parts.settings.log.reserve_megabytes * MEGABYTE
        arrays = next((snapshot.arrays() for snapshot in parts.checkpoints.values()), {})
        self._checkpoint = sum(array.nbytes for array in arrays.values())
        self._model = len(parts.model)
        # Between two looks may come a new file with its three versions and a fourth, and then the last and the model.
        self._closing = 5 * self._checkpoint + 2 * self._model + 4 * STRUCTURE_BYTES

    def is_low(self, unwritten: int) -> bool:
        return disk.free_bytes(self._folder) - unwritten < self._closing + self._reserve

    def takes_samples(self, unwritten: int) -> bool:
        return disk.free_bytes(self._folder) - unwritten >= self._closing

    def takes_checkpoint(self, unwritten: int) -> bool:
        return disk.free_bytes(self._folder) - unwritten >= self._checkpoint + self._model + 2 * STRUCTURE_BYTES

    def error(self, outcome: str, remedy: str) -> LogError:
        return LogError(
            f'the disk of "{self._folder}" is nearly full, so {outcome}: {disk.free_bytes(self._folder) / MEGABYTE:.0f}'
            f" MB are free, log.reserve_megabytes is {self._reserve / MEGABYTE:g}, and closing the run takes up to "
            f"{self._closing / MEGABYTE:.0f} MB more; free some space{remedy}"
        )
