"""Findings and studies as CSV tables."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mammocad.io import atomic_write, escape_csv_cell
from mammocad.report._result import Result
from mammocad.report._study import SIDE_NAMES

FINDING_COLUMNS = (
    *("file", "status", "kind", "row", "col", "radius_mm", "score", "malignancy", "specks"),
    *("image_score", "density_percent", "view", "study", "method", "note", "codes"),
)
STUDY_COLUMNS = (
    *("study", "status", "cancer_score", "right_cancer_score", "left_cancer_score"),
    *("density_category", "right_density_category", "left_density_category", "density_percent"),
    *("lesion_count", "image_count", "note", "codes", "first_file", "json"),
)

Row = Mapping[str, Any]


def write_csv(results: Iterable[Result], path: str | os.PathLike[str]) -> None:
    """Write a table with a row for each finding, and for each image that has none or that failed.

    Args:
        results: The results, in the order of the rows.
        path: The file to write, atomically.

    Raises:
        OSError: The file cannot be written.
    """
    with atomic_write(path, "w") as file:
        file.write(format_findings_csv(results))


def format_findings_csv(results: Iterable[Result]) -> str:
    return _format_csv(FINDING_COLUMNS, (row for result in results for row in _list_finding_rows(result)))


def format_studies_csv(records: Mapping[str, Row]) -> str:
    """Return a row for each study record, by descending cancer score. The keys are the JSON files' paths."""
    rows: list[Row] = [_build_study_row(record) | {"json": name} for name, record in records.items()]
    rows.sort(key=lambda row: 1 if row["cancer_score"] is None else -row["cancer_score"])
    return _format_csv(STUDY_COLUMNS, rows)


def _list_finding_rows(result: Result) -> Iterator[Row]:
    row = {"file": result.file, "view": result.view.label, "study": result.view.study}
    row |= _join_notes([vars(note) for note in result.list_notes()])
    report = result.report
    if report is None:
        yield row | {"status": "failed"}
        return
    metrics = {
        "image_score": report.score,
        "density_percent": report.density_percent,
        "method": report.method,
    }
    if not report.findings:
        yield row | metrics | {"status": "no findings"}
    for finding in report.findings:
        count = None if finding.specks is None else len(finding.specks)
        yield row | metrics | vars(finding) | {"status": "finding", "specks": count}


def _build_study_row(record: Row) -> dict[str, Any]:
    images = record["images"]
    row = dict(record) | _join_notes([*record["notes"], *(note for item in images for note in item["notes"])])
    for side, breast in record["breasts"].items():
        row |= {f"{SIDE_NAMES[side]}_{name}": value for name, value in breast.items()}
    lesion_count = None if record["cancer_score"] is None else len(record["lesions"])
    return row | {"lesion_count": lesion_count, "image_count": len(images), "first_file": images[0]["file"]}


def _join_notes(notes: Sequence[Row]) -> dict[str, str]:
    return {
        "note": "; ".join(dict.fromkeys(note["message"] for note in notes)),
        "codes": " ".join(dict.fromkeys(note["code"] for note in notes)),
    }


def _format_csv(columns: Sequence[str], rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_format_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    return escape_csv_cell(value) if isinstance(value, str) else f"{value:.6g}"
