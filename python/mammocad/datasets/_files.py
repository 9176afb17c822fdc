"""Lists the files of a data set, and reads its text files."""

import stat
from pathlib import Path

from mammocad._support.errors import InputError
from mammocad._support.files import walk_files

MAX_TABLE_BYTES = 256 << 20


def read_text(path: Path, limit: int = MAX_TABLE_BYTES) -> str:
    """Return the text of a UTF-8 file. Invalid bytes become escape sequences."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path}: it is not a file")
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the file is larger than the limit of {limit >> 20} MB")
        return path.read_text(encoding="utf-8-sig", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def list_files(directory: Path) -> list[Path]:
    """Return every file under ``directory`` in sorted order, except hidden ones."""
    return [Path(path) for path in walk_files(directory, skip=lambda path: Path(path).name.startswith("."))]
