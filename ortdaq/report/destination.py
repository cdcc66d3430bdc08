"""Where a report or a spreadsheet may go. A slip in the path must not cost a log, a model or a recording."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ortdaq.log.reader import LogReader
from ortdaq.wires.errors import FileError, listing
from ortdaq.wires.files import PathLike, as_path


def destination(what: str, log: LogReader, path: PathLike | None, suffixes: Sequence[str], opening: bytes) -> Path:
    """A folder, or else the log's, gets a file with the log's name. `opening` is a pattern for the start of our own."""
    name = log.paths[0].stem + suffixes[0]
    file = log.paths[0].with_name(name) if path is None else as_path(f"the path of the {what}", path)
    try:
        if file.is_dir() or (path is not None and os.fspath(path).endswith(("/", os.sep))):
            file /= name
        if file.suffix.casefold() not in suffixes:
            raise FileError(f'"{file}" is no name for a {what}; end it in one of {listing(suffixes)}, or name a folder')
        if file.exists() and not (file.is_file() and _is_replaceable(file, opening)):
            raise FileError(f'"{file}" exists and is not an earlier {what}, so it is kept; choose another name')
    except OSError as error:
        raise FileError(f'"{file}" cannot be written: {error.strerror}; choose another place') from None
    return file


def _is_replaceable(file: Path, opening: bytes) -> bool:
    with file.open("rb") as stream:
        head = stream.read(256)
    return not head or bool(re.match(opening, head))
