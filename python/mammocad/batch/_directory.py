"""An output directory: its file names, and writes that never destroy a result or a user's edit."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from itertools import count
from pathlib import Path

from mammocad._support.errors import InputError
from mammocad.io import atomic_write
from mammocad.io._atomic import PARTIAL_SUFFIX, make_partial_path, sync_path, tag_partial_files
from mammocad.io._outputs import (
    EDITED_DIRECTORY,
    OUTPUT_SIGNATURES,
    STATE_DIRECTORY,
    SUPERSEDED_DIRECTORY,
    is_output,
)
from mammocad.report import Result

_PARTIAL_TAG = "batch"


class Output(Enum):
    """The path of each kind of file, given an image's stem or a study's name."""

    RESULT = "{}.json"
    OVERLAY = "{}.overlay.png"
    STAGES = "{}.stages.png"
    PRESENTATION_STATE = "{}.pr.dcm"
    PAGE_JPEG = f"{STATE_DIRECTORY}/{{}}.jpg"  # lets a page be rebuilt without decoding the image
    STUDY = "studies/{}.json"
    PAGE = "{}.html"
    STRUCTURED_REPORT = "{}.sr.dcm"
    SECONDARY_CAPTURE = "{}.sc.dcm"
    REPORT_HISTORY = f"{STATE_DIRECTORY}/{{}}.history"  # survives a user's moving the reports to a PACS
    IDENTIFIERS = f"{STATE_DIRECTORY}/{{}}.identifiers"


def make_stem(location: str, variant: str = "") -> str:
    """Return an input's sanitised name and a hash of its full path and ``variant``."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", Path(location).stem)[:60].strip("-") or "image"
    key = f"{location}\0{variant}" if variant else location
    return f"{name}-{hashlib.sha256(os.fsencode(key)).hexdigest()[:12]}"


def make_study_name(stem: str, result: Result) -> str:
    """Return the name of a study's files. An image of no known study is a study by itself."""
    return f"study-{result.view.study}" if result.view.study else stem


@dataclass(frozen=True)
class OutputDirectory:
    """An output directory. Whatever changes it holds ``lock``.

    The checksum of every file written is recorded, which tells an intact output from an edited one.
    """

    path: Path

    def get_path(self, output: Output, name: str) -> Path:
        return self.path / output.value.format(name)

    def prepare(self, permissions: int = 0o666) -> None:
        """Create the directory, and check that it is writable and no user's file has an output's name."""
        for path in (self.path / name for name in OUTPUT_SIGNATURES):
            if path.exists() and path.stat().st_size and not (is_output(path) or self._read_checksums(path)):
                message = f"{path} is not mammocad's and would be replaced; choose another output directory"
                raise InputError(message, "output_exists")
        probe = make_partial_path(self.path)
        try:
            self.path.mkdir(permissions | permissions >> 2 & 0o111, parents=True, exist_ok=True)
            (self.path / STATE_DIRECTORY).mkdir(exist_ok=True)
            probe.write_bytes(b"\n")
        except OSError as error:
            raise OSError(error.errno, f"cannot write to {self.path}: {error.strerror}") from None
        finally:
            with suppress(OSError):
                probe.unlink()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other threads, processes and runs. It is not reentrant."""
        from filelock import FileLock

        with (
            FileLock(self.path / STATE_DIRECTORY / "lock").acquire(poll_interval=0.005),
            tag_partial_files(_PARTIAL_TAG),
        ):
            yield

    def list_stems(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob("*.json") if is_output(path))

    def list_edited_files(self) -> set[Path]:
        return set(self.path.glob(f"{EDITED_DIRECTORY}/*/*"))

    def read(self, output: Output, name: str) -> bytes | None:
        """Return a file's content, or ``None`` unless it is as it was written."""
        path = self.get_path(output, name)
        with suppress(OSError):
            content, checksums = path.read_bytes(), self._read_checksums(path)
            if content and (not checksums or _compute_checksum(content) in checksums):  # 0.1.0 recorded none
                return content
        return None

    def load_result(self, stem: str) -> Result | None:
        with suppress(InputError):
            return Result.load(self.get_path(Output.RESULT, stem))
        return None

    def write(self, path: Path, content: bytes | str, permissions: int) -> None:
        """Write a file atomically. A version that the user edited is moved aside first."""
        if isinstance(content, str):
            content = content.encode(errors="backslashreplace")  # file names need not be valid Unicode
        checksum, previous = _compute_checksum(content), self._compute_file_checksum(path)
        if previous == checksum:
            restrict_permissions(path, permissions)
        else:
            self._preserve_if_edited(path, previous)
            # Both versions count as intact until the file is replaced, in case the process is killed.
            self._write_checksums(path, [checksum, previous], permissions)
            with atomic_write(path, permissions=permissions) as file:
                file.write(content)
        if self._read_checksums(path) != [checksum]:
            self._write_checksums(path, [checksum], permissions)

    def remove(self, path: Path) -> None:
        """Delete a file, unless the user edited it."""
        self._preserve_if_edited(path, self._compute_file_checksum(path))
        path.unlink(missing_ok=True)
        self._get_checksum_path(path).unlink(missing_ok=True)

    def supersede(self, paths: Iterable[Path]) -> None:
        """Move outdated results, together, to a numbered subdirectory."""
        self._move_to_archive(
            [path for path in paths if path.exists() and path.stat().st_size], SUPERSEDED_DIRECTORY
        )

    def sync(self, names: Iterable[str]) -> None:
        """Flush the files of these stems and studies, and their checksums, to the disk."""
        paths = [self.get_path(output, name) for name in names for output in Output]
        for path in (*paths, *map(self._get_checksum_path, paths), *{path.parent for path in paths}):
            with suppress(FileNotFoundError):
                sync_path(path)

    def remove_partial_files(self) -> None:
        """Remove what killed runs and workers left. A live writer would hold the lock."""
        for directory in ("", "studies", STATE_DIRECTORY):
            for path in (self.path / directory).glob(f".{_PARTIAL_TAG}*{PARTIAL_SUFFIX}"):
                path.unlink(missing_ok=True)

    def _preserve_if_edited(self, path: Path, checksum: str) -> None:
        recorded = self._read_checksums(path)
        if checksum and checksum not in recorded and path.parent.name != STATE_DIRECTORY:
            self._move_to_archive([path], EDITED_DIRECTORY if recorded else SUPERSEDED_DIRECTORY)

    def _move_to_archive(self, paths: list[Path], archive: str) -> None:
        if not paths:
            return
        directories = (self.path / archive / str(number) for number in count(1))
        target = next(item for item in directories if not any((item / path.name).exists() for path in paths))
        target.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.rename(target / path.name)
            self._get_checksum_path(path).unlink(missing_ok=True)

    def _get_checksum_path(self, path: Path) -> Path:
        prefix = "studies." if path.parent == self.path / "studies" else ""
        return self.path / STATE_DIRECTORY / f"{prefix}{path.name}.checksum"

    def _read_checksums(self, path: Path) -> list[str]:
        with suppress(OSError):
            return re.findall("[0-9a-f]{32}", self._get_checksum_path(path).read_text("latin-1"))
        return []

    def _write_checksums(self, path: Path, checksums: list[str], permissions: int) -> None:
        with atomic_write(self._get_checksum_path(path), "w", permissions) as file:
            file.write(" ".join(filter(None, checksums)))

    @staticmethod
    def _compute_file_checksum(path: Path) -> str:
        """Return an empty string for a missing or empty file, which holds nothing to preserve."""
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return ""
        return _compute_checksum(content) if content else ""


def restrict_permissions(path: Path, permissions: int) -> None:
    with suppress(FileNotFoundError):
        if (mode := path.stat().st_mode & 0o777) & ~permissions & 0o077:
            path.chmod(mode & permissions)


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
