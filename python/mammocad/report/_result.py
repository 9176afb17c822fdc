"""The result for one file, and its JSON form."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mammocad._support.errors import InputError
from mammocad.findings import Finding, Note, Report
from mammocad.io import atomic_write
from mammocad.io.view import View

if TYPE_CHECKING:
    from pydicom import Dataset

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Identity:
    """One-way hashes that tell images apart without identifying the patient. Unknown ones are empty.

    Attributes:
        image: Of the study and SOP Instance UID, or of the content of a file that has none.
        pixels: Of the decoded pixels.
        sources: The ``image`` hashes of the images from which this one was derived.
    """

    image: str = ""
    pixels: str = ""
    sources: tuple[str, ...] = ()

    @staticmethod
    def from_uids(view: View, instance_uid: str, source_uids: Iterable[str] = ()) -> "Identity":
        """Return the identity of a DICOM image, without ``pixels``."""
        keys = (f"{view.study} {uid}".encode(errors="replace") for uid in (instance_uid, *source_uids))
        image, *sources = (hashlib.sha256(key).hexdigest()[:16] for key in keys)
        return Identity(image, sources=tuple(sources))


def list_source_uids(header: "Dataset") -> tuple[str, ...]:
    """Return the SOP Instance UIDs of the images from which an image was derived."""
    from mammocad.io._dicom.header import get_items

    items = get_items(header, "SourceImageSequence")
    return tuple(str(item.get("ReferencedSOPInstanceUID")) for item in items)


@dataclass(frozen=True, eq=False)
class Result:
    """A file with either its report or an error.

    Attributes:
        file: The file's name.
        report: The analysis, if it succeeded.
        error: The error message, if it failed.
        view: The study, breast and projection.
        below_threshold: The best candidates that the report omits, for a page's threshold slider.
        stamp: The cache key: a hash of the input, settings, code and weights.
        error_code: The ``code`` of the error.
        identity: Hashes that identify the image.
        view_summary: The measurements with which the views of a study are combined, without their pixels.

    Raises:
        InputError: Both or neither of ``report`` and ``error`` are provided.

    Examples:
        >>> print(Result("a.dcm", error="a.dcm: the file is empty").to_json())
        {"file": "a.dcm", "error": "a.dcm: the file is empty", "format": "mammocad-result", "version": 1}
    """

    file: str
    report: Report | None = None
    error: str | None = None
    view: View = field(default_factory=View)
    below_threshold: tuple[Finding, ...] = ()
    stamp: str = ""
    error_code: str = ""
    identity: Identity = field(default_factory=Identity)
    view_summary: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if (self.report is None) == (self.error is None):
            raise InputError(f"the result for {self.file} needs exactly one of report and error")

    def list_notes(self) -> list[Note]:
        """Return the error, or else the kinds that were not analysed and the report's notes."""
        if self.report is None:
            return [Note(self.error_code or "invalid_input", self.error or "")]
        notes = [
            Note(self.report.not_analysed_codes.get(kind, "not_analysed"), f"{kind} not analysed: {reason}")
            for kind, reason in self.report.not_analysed.items()
        ]
        return [*notes, *self.report.notes]

    def to_json(self) -> str:
        """Return one line of strict JSON. A failure has no ``findings``, so it cannot pass for a normal."""
        record = {"file": self.file} | (vars(self.report) if self.report else {"error": self.error})
        for name in ("error_code", "below_threshold", "view", "identity", "view_summary", "stamp"):
            if (value := getattr(self, name)) and value not in (View(), Identity()):
                record[name] = value
        return json.dumps(to_json_value(record) | {"format": "mammocad-result", "version": FORMAT_VERSION})

    @staticmethod
    def from_json(text: str | bytes) -> "Result":
        """Parse the output of ``to_json``.

        Raises:
            InputError: ``text`` is not a result, or has another format version.
        """
        try:
            record = json.loads(text)
            if record["format"] != "mammocad-result":
                raise ValueError(f"field 'format' is {record['format']!r}")
            if record["version"] != FORMAT_VERSION:
                raise ValueError(
                    f"it has version {record['version']}, not {FORMAT_VERSION}; upgrade mammocad"
                )
            return Result(
                record["file"],
                None if "error" in record else _parse_report(record),
                record.get("error"),
                View(**record.get("view", {})),
                tuple(_parse_finding(item, record) for item in record.get("below_threshold", ())),
                record.get("stamp", ""),
                record.get("error_code", ""),
                Identity(**_freeze_lists(record.get("identity", {}))),
                record.get("view_summary"),
            )
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            cause = f"field {error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"invalid result JSON: {cause}", "invalid_result") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON to ``path`` atomically."""
        with atomic_write(path, "w") as file:
            file.write(self.to_json() + "\n")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Result":
        """Read a file that ``save`` or ``mammocad detect`` wrote.

        Raises:
            InputError: ``path`` cannot be read, or is not a result.
        """
        try:
            return Result.from_json(Path(path).read_bytes())
        except (InputError, OSError) as error:
            raise InputError(f"{path}: {getattr(error, 'strerror', error)}", "invalid_result") from None


def to_json_value(value: Any) -> Any:
    """Convert ``value`` to JSON's types. JSON has no NaN, so an undefined measurement becomes null."""
    if isinstance(value, np.ndarray) and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): to_json_value(item) for name, item in value.items()}
    if isinstance(value, Finding):  # the report states the spacing once
        return {name: to_json_value(item) for name, item in vars(value).items() if name != "spacing_mm"}
    return to_json_value(vars(value)) if is_dataclass(value) else str(value)


def _parse_report(record: dict[str, Any]) -> Report:
    if "not_analysed_codes" not in record:  # written by 0.1.0, which had only these three messages
        codes = {"too coarse": "spacing_too_coarse", "not trained": "kind_not_trained"}
        record["not_analysed_codes"] = {
            kind: next((code for text, code in codes.items() if text in reason), "kind_not_supported")
            for kind, reason in record["not_analysed"].items()
        }
    record["notes"] = [Note(**note) for note in record.get("notes", ())]
    values = {field.name: record[field.name] for field in fields(Report)}
    values["findings"] = [_parse_finding(item, record) for item in values["findings"]]
    values["options"] = _freeze_lists(values["options"])
    return Report(**_freeze_lists(values))


def _freeze_lists(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _parse_finding(record: dict[str, Any], report_record: dict[str, Any]) -> Finding:
    values: dict[str, Any] = record | {"spacing_mm": tuple(report_record["spacing_mm"])}
    values["features"] = {name: math.nan if v is None else v for name, v in record["features"].items()}
    for name in ("outline", "specks"):
        values[name] = None if record[name] is None else np.array(record[name]).reshape(-1, 2)
    return Finding(**values)
