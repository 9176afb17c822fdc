"""Atomic file output, and escaping of CSV cells."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, Literal

PARTIAL_SUFFIX = ".mammocad-partial"

_owner = ContextVar("owner", default="")


@contextmanager
def tag_partial_files(owner: str) -> Iterator[None]:
    """Prefix this thread's partial files with ``owner``, which can then remove them if the process dies."""
    token = _owner.set(owner)
    try:
        yield
    finally:
        _owner.reset(token)


def make_partial_path(directory: Path) -> Path:
    """Return a unique hidden path in ``directory`` for a file that is being written."""
    return directory / f".{_owner.get()}{os.urandom(8).hex()}{PARTIAL_SUFFIX}"


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], mode: Literal["w", "wb"] = "wb", permissions: int = 0o666
) -> Iterator[IO[Any]]:
    """Open a file that replaces ``path`` only once it is complete. On any failure ``path`` is unchanged.

    Args:
        path: The destination. Missing directories are created.
        mode: ``"wb"``, or ``"w"`` for UTF-8 text without newline translation.
        permissions: The mode bits that the file is created with, before the umask applies.

    Raises:
        OSError: The file cannot be written. The message names ``path``.
    """
    path = Path(path)
    partial_path = make_partial_path(path.parent)
    # File names need not be valid Unicode, and they are written to tables.
    text_options: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(
            partial_path,
            mode,
            opener=lambda name, flags: os.open(name, flags, permissions),
            **(text_options if mode == "w" else {}),
        ) as file:
            yield file
        partial_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            partial_path.unlink()


def sync_path(path: Path) -> None:
    """Flush a file's content, or a directory's entries, to the disk."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a directory
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def escape_csv_cell(text: str) -> str:
    """Return ``text`` as a CSV cell that a spreadsheet does not evaluate as a formula.

    Examples:
        >>> escape_csv_cell("=1+1.png"), escape_csv_cell("left.png")
        ("'=1+1.png", 'left.png')
    """
    is_formula = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
