"""Finds a record's serial number, variant and label: in its properties, in its name, or in a table."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ortdaq.line.settings import DataSetSettings
from ortdaq.recordings.lines import batches
from ortdaq.wires.errors import FileError, SettingError, listing, suggestion

FIELDS = ("serial", "variant", "label")
_USUAL_NAMES = {
    "serial": ("serial", "serialnumber", "serialno", "sn", "dutid", "uutserialnumber"),
    "variant": ("variant", "productvariant", "partnumber", "product"),
    "label": ("label", "condition", "result"),
    "file": ("file", "filename", "path", "record"),
}
Facts = dict[str, str]


def same_serial(serial: str) -> str:
    """What two spellings of a serial number share. Excel drops leading zeros, and people vary the case."""
    return (serial.lstrip("0") or "0") if serial.isdecimal() else serial.casefold()


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _key_for(field: str, keys: Iterable[str], settings: DataSetSettings) -> str | None:
    by_bare = {_bare(key): key for key in keys}
    named = getattr(settings, field, None)
    return next((by_bare[name] for name in ([_bare(named)] if named else _USUAL_NAMES[field]) if name in by_bare), None)


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def from_properties(properties: Mapping[str, Any], settings: DataSetSettings) -> Facts:
    """The file's own properties come before those of its groups and channels."""
    facts: Facts = {}
    for place in [*properties.get("channel_properties", {}).values(), properties]:
        keys = {field: _key_for(field, place, settings) for field in FIELDS}
        facts |= {field: _text(place[key]) for field, key in keys.items() if key and _text(place[key])}
    return facts


def name_pattern(pattern: str) -> re.Pattern[str]:
    """It matches the end of a path, in any letter case, with or without the file's extension."""
    parts = re.split(r"(\{\w*\}|\*)", pattern.replace("\\", "/"))
    for index, part in enumerate(parts):
        if index % 2 == 0:
            parts[index] = re.escape(part)
        elif part == "*":
            parts[index] = "[^/]*?"
        elif part[1:-1] not in FIELDS:
            raise SettingError(f"data_set.pattern cannot hold {part}; {suggestion(part[1:-1], FIELDS)}")
        else:
            group = f"(?P<{part[1:-1]}>[^/]+?)"
            parts[index] = f"(?P={part[1:-1]})" if group in parts[:index] else group
    return re.compile(rf"(?:^|/){''.join(parts)}(?:\.[a-z]+)?$", re.IGNORECASE)


class UnitTable:
    """A CSV table whose rows are found by a record's file name or, with no such column, by its serial number.

    Attributes:
        unused: The rows that no record has asked for yet, by their keys as they were written.
    """

    def __init__(self, path: Path, settings: DataSetSettings) -> None:
        head, *rows = _cells(path, settings)
        columns = {field: head.index(key) for field in _USUAL_NAMES if (key := _key_for(field, head, settings))}
        self._key = "file" if "file" in columns else "serial"
        self._rows: dict[str, Facts] = {}
        self.unused: dict[str, str] = {}
        for row in rows:
            facts = {field: row[at] for field, at in columns.items() if at < len(row) and row[at]}
            if not (written := facts.pop(self._key, "")):
                continue
            key = written.replace("\\", "/").casefold() if self._key == "file" else same_serial(written)
            if self._rows.setdefault(key, facts) != facts:
                raise FileError(f'the table "{path}" has rows for "{written}" that disagree; keep one')
            self.unused[key] = written

    def facts(self, path: Path, serial: str) -> Facts:
        """A file may be named with any number of its folders, and without its extension."""
        whole = PurePosixPath(path.absolute().as_posix().casefold())
        keys = [same_serial(serial or path.stem)]
        if self._key == "file":
            names = [str(name).split("/") for name in (whole, whole.with_suffix(""))]
            keys = ["/".join(parts[first:]) for first in range(len(names[0])) for parts in names]
        key = next((key for key in keys if key in self._rows), None)
        if key is None:
            return {}
        self.unused.pop(key, None)
        return self._rows[key] | ({"serial": serial or path.stem} if self._key == "serial" else {})


def _cells(path: Path, settings: DataSetSettings) -> list[list[str]]:
    """The rows from the heading on. What stands above that, such as a title or Excel's "sep=;", is skipped."""
    lines = [line for batch in batches(path) for line in batch.lines if line.strip()]
    for index, line in enumerate(lines[:50]):
        for separator in ",;\t|":
            try:
                head = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
                found = [field for field in _USUAL_NAMES if _key_for(field, head, settings)]
                if len(found) > 1 and {"file", "serial"} & set(found):
                    rows = csv.reader(lines[index:], delimiter=separator, skipinitialspace=True)
                    return [[cell.strip() for cell in row] for row in rows]
            except csv.Error as error:
                raise FileError(f'the table "{path}" cannot be read ({error}); save it as CSV') from None
    raise FileError(
        f'the table "{path}" must be a CSV file with a column "file" or "serial", and another of {listing(FIELDS)}; '
        "data_set.serial, data_set.variant and data_set.label name columns with other headings"
    )
