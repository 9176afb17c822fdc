"""Opening any kind of source, and adding its name to errors."""

import io
import os
import stat
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

from mammocad._support.errors import InputError
from mammocad.io._silence import suppress_parser_output

if TYPE_CHECKING:
    from pydicom import Dataset

Source: TypeAlias = (
    "str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Dataset | LoadedFile"
)

MAX_FILE_BYTES = 500_000_000
SPACING_HINT = "give the pixel size with spacing_mm= or --spacing"
_PARSER_PACKAGES = frozenset({"pydicom", "imagecodecs", "PIL"})


class NotAnImage(InputError):
    """The file is valid but is not an image, such as a DICOMDIR, a report or a text file."""

    def __init__(self, message: str = "", code: str = "not_an_image") -> None:
        super().__init__(message, code)


class DamagedFile(InputError):
    """The file is truncated or corrupt."""

    def __init__(self, message: str = "", code: str = "damaged_file") -> None:
        super().__init__(message, code)


@dataclass(frozen=True, eq=False)
class LoadedFile:
    """A file in memory, from ``load_file``. Every reading function accepts it as a source.

    Attributes:
        name: The path that it was loaded from.
        content: Its bytes; only the first ones if its format, size or header rules out reading it.
        status: The status of the file that was opened.
    """

    name: str
    content: bytes = field(repr=False)
    status: os.stat_result = field(repr=False)


def get_source_name(source: Source) -> str:
    """Return the name of ``source`` for messages."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None) or getattr(source, "filename", None)
    return name if isinstance(name, str) else f"<{type(source).__name__}>"


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"it holds more than the limit of {MAX_FILE_BYTES:,} bytes", "limit_exceeded")


@contextmanager
def open_source(source: Source) -> Iterator[BinaryIO]:
    """Open ``source`` as a seekable file. A caller's file is read from its position, and left open."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if "\0" in str(path):
            raise InputError("the path contains a null character", "invalid_source")
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would block
            cause = "it is a directory, not a file" if path.is_dir() else "it is not a regular file"
            raise InputError(cause, "invalid_source")
        with path.open("rb") as file:
            yield file
    elif isinstance(source, LoadedFile):
        yield io.BytesIO(source.content)
    elif isinstance(source, bytes | bytearray | memoryview):
        yield io.BytesIO(source)
    elif isinstance(source, io.TextIOBase):
        raise InputError('it was opened as text; open it with mode "rb"', "invalid_source")
    elif isinstance(source, io.IOBase) and (source.closed or not source.readable()):
        raise InputError("the file is closed, or is not open for reading", "invalid_source")
    elif hasattr(source, "read"):
        copy = io.BytesIO()
        while chunk := source.read(1 << 20):
            copy.write(chunk)
            check_file_size(copy.tell())
        copy.seek(0)
        yield copy
    else:
        raise InputError(
            "source must be a path, bytes, an open file or a pydicom Dataset; for an array use Mammogram",
            "invalid_source",
        )


def get_size(file: BinaryIO) -> int:
    """Return the size of ``file`` in bytes, and rewind it."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size


@contextmanager
def annotate_errors(source: Source) -> Iterator[None]:
    """Raise input, system and parser errors as an ``InputError`` that starts with the name of ``source``.

    Any other exception is a bug, and propagates unchanged.
    """
    name = get_source_name(source)
    try:
        with suppress_parser_output():
            yield
    except InputError as error:
        raise type(error)(f"{name}: {error}", error.code) from None
    except ImportError:
        raise
    except MemoryError:
        raise InputError(f"{name}: there is not enough memory to read it", "out_of_memory") from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            code = "file_not_found" if isinstance(error, FileNotFoundError) else "unreadable_file"
            raise InputError(f"{name}: {error.strerror}", code) from None
        if not _is_parser_error(error):
            raise
        # A parser's message quotes the bytes that it failed on, which may be a patient's name.
        cause = f"the file is damaged or truncated ({type(error).__name__}); copy or export it again"
        raise DamagedFile(f"{name}: {cause}") from None


def _is_parser_error(error: Exception) -> bool:
    """Return whether ``error`` left a parser, not mammocad's own code.

    The type does not tell, since the parsers raise built-in exceptions, and neither does the call site,
    since pydicom parses an element when it is first accessed.
    """
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        # A Cython frame has no globals, and a qualified name.
        package = frame.f_globals.get("__name__", frame.f_code.co_name).partition(".")[0]
        if package == "mammocad" or package in _PARSER_PACKAGES:
            return package != "mammocad"
    return False
