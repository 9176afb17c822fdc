"""Input discovery in directory trees and DICOMDIRs."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mammocad._support.errors import InputError
from mammocad._support.files import walk_files
from mammocad.io._outputs import is_output
from mammocad.io._source import annotate_errors, check_file_size, get_size, open_source
from mammocad.io.view import View, parse_view
from mammocad.report._result import Identity

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True, slots=True)
class Input:
    """One input file.

    Attributes:
        path: The path as the user would write it.
        location: The absolute path, which is also valid on a cluster's workers.
        is_required: Whether the user or a DICOMDIR named it. If it contains no image, it then fails.
        error: Why it could not be listed.
        study, image: The hashes that a DICOMDIR gives it, by which a missing file counts against its study.
    """

    path: str
    location: str
    is_required: bool = True
    error: InputError | None = None
    study: str = ""
    image: str = ""

    @staticmethod
    def from_path(path: str | os.PathLike[str], is_required: bool = True, **fields: object) -> "Input":
        return Input(os.fspath(path), resolve_location(path), is_required, **fields)  # type: ignore[arg-type]


def find_inputs(paths: Iterable[str]) -> list[Input]:
    """Return every file under ``paths`` once, in a fixed order."""
    inputs: dict[object, Input] = {}
    visited: set[str] = set()
    for path in paths:
        is_directory = os.path.isdir(path)  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        for item in _list_directory(path, visited) if is_directory else _expand_file(path, is_required=True):
            key = _identify_entry(item.location)
            if key not in inputs or (item.is_required and not inputs[key].study):
                inputs[key] = item
    return list(inputs.values())


def resolve_location(path: str | os.PathLike[str]) -> str:
    """Return the absolute path. A symbolic link to a file keeps its name."""
    return str(Path(os.path.realpath(Path(path).parent), Path(path).name))


def _identify_entry(location: str) -> object:
    """Return a key that is equal for two spellings of a directory entry on a case-insensitive file system."""
    try:
        return location.lower(), os.lstat(location).st_ino
    except OSError:
        return location


def _list_directory(top: str, visited: set[str]) -> list[Input]:
    inputs = []

    def add_failure(path: str, error: OSError) -> None:
        inputs.append(Input.from_path(path, error=InputError(str(error.strerror), "unreadable_file")))

    for path in walk_files(top, visited, is_output, add_failure):
        inputs.extend(_expand_file(path, is_required=False))
    return inputs


def _expand_file(path: str, is_required: bool) -> list[Input]:
    if Path(path).name.upper() != "DICOMDIR":
        return [Input.from_path(path, is_required)]
    try:
        return _read_dicomdir(Input.from_path(path))
    except InputError as error:
        return [Input.from_path(path, error=error)]


def _read_dicomdir(dicomdir: Input) -> list[Input]:
    """Return the images that a DICOMDIR lists, present or not: a missing one must be reported."""
    from pydicom import Dataset, dcmread

    from mammocad.io._dicom import header as dicom

    inputs = []
    listings: dict[Path, dict[str, str]] = {}
    with annotate_errors(dicomdir.location), open_source(dicomdir.location) as file:
        check_file_size(get_size(file))
        header = dcmread(file)  # a valid DICOMDIR may exceed the element limit for images
        if "DirectoryRecordSequence" not in header:
            raise InputError("it is not a usable DICOMDIR; name its directory instead", "damaged_file")
        ancestors = dict(_list_record_ancestors(header))
        for record in header.DirectoryRecordSequence:
            if dicom.get_text(record, "DirectoryRecordType") != "IMAGE":
                continue
            name = Path(*dicom.get_values(record, "ReferencedFileID"))
            if name.anchor or ".." in name.parts:
                raise InputError("it lists a file outside its own directory", "damaged_file")
            view = View(parse_view(ancestors.get(record.seq_item_tell, Dataset())).study)
            image = Identity.from_uids(view, record.get("ReferencedSOPInstanceUIDInFile", name)).image
            path = _find_listed_file(Path(dicomdir.path).parent, name, listings)
            inputs.append(Input.from_path(path, study=view.study, image=image))
    return inputs


def _list_record_ancestors(header: "Dataset") -> Iterator[tuple[int, "Dataset"]]:
    """Yield each record's offset with the attributes of the patient, study and series above it."""
    from pydicom import Dataset

    records = {record.seq_item_tell: record for record in header.DirectoryRecordSequence}
    pending = [(header.get("OffsetOfTheFirstDirectoryRecordOfTheRootDirectoryEntity"), Dataset())]
    while pending:
        offset, inherited = pending.pop()
        if (record := records.pop(offset, None)) is not None:
            yield offset, inherited
            pending.append((record.get("OffsetOfTheNextDirectoryRecord"), inherited))
            merged = Dataset({element.tag: element for element in (*inherited, *record)})
            pending.append((record.get("OffsetOfReferencedLowerLevelDirectoryEntity"), merged))


def _find_listed_file(directory: Path, name: Path, listings: dict[Path, dict[str, str]]) -> Path:
    """Mounting or copying a disc can change the case of its names and append an extension or version."""
    path = directory
    for part in name.parts:
        if not (path / part).exists() and path.is_dir():
            if path not in listings:
                listings[path] = {_normalise_name(entry.name): entry.name for entry in sorted(path.iterdir())}
            part = listings[path].get(_normalise_name(part), part)
        path /= part
    return path


def _normalise_name(name: str) -> str:
    return re.sub(r"(\.(dcm|dicom|dic|ima|img)?)?(;1)?$", "", name.lower())
