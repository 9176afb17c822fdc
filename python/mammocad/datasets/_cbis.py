"""CBIS-DDSM (Lee et al. 2017): the case description tables, and DICOM files in any directories below them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mammocad._support.errors import InputError
from mammocad.datasets._cases import Case, Dataset, LesionKind, Unlocated
from mammocad.datasets._keywords import KIND_KEYWORDS, PATHOLOGY_KEYWORDS, SIDE_KEYWORDS, parse_birads
from mammocad.datasets._shapes import LazyLesions, MaskFile, read_masks
from mammocad.datasets._tables import Row, parse_rows, read_table
from mammocad.io import read_header

SPACING_MM = 0.046
"""The files state none. The films were scanned at 0.042 to 0.05 mm."""

_COLUMNS = ("patient_id", "left_or_right_breast", "image_view", "abnormality_type", "image_file_path")

_Series = dict[str, dict[Path, tuple[int, int]]]
"""The files of each series UID, with their sizes."""


@dataclass(frozen=True)
class _Abnormality:
    patient: str
    side: str | None
    view: str
    kind: LesionKind
    malignant: bool | None
    density: str | None
    test: bool
    image_series: str
    mask_series: tuple[str, ...]
    birads: int | None


def load(tables: Sequence[Path], files: Iterable[Path]) -> Dataset:
    """Load the tables, and find their files by series UID, since their paths seldom match a download."""
    by_image = defaultdict(list)
    rows = [row for table in tables for row in parse_rows(table, read_table(table, _COLUMNS), _parse_row)]
    for row in dict.fromkeys(rows):
        # An image with both kinds of lesion is listed twice, under two series.
        by_image[f"{row.patient}_{row.side}_{row.view}".upper()].append(row)

    notes = [f"the files state no pixel spacing, so {SPACING_MM} mm is assumed"]
    series = _index_series(files, notes)
    cases = [_build_case(name, rows, series, notes) for name, rows in sorted(by_image.items())]
    return Dataset("CBIS-DDSM", cases, notes)


def _parse_row(row: Row) -> _Abnormality:
    def get_series_uid(column: str) -> str:
        parts = row.get_required(column).replace("\\", "/").split("/")
        if len(parts) < 3:
            raise InputError(f"{column} is not of the form subject/study/series/file")
        return parts[-2]

    for column in _COLUMNS:
        row.get_required(column)
    density = row.get_text("breast_density")[:1]
    return _Abnormality(
        row.get_text("patient_id").upper(),
        row.get_choice("left_or_right_breast", SIDE_KEYWORDS),
        row.get_text("image_view"),
        row.get_choice("abnormality_type", KIND_KEYWORDS) or "other",
        row.get_choice("pathology", PATHOLOGY_KEYWORDS),
        density if density in ("1", "2", "3", "4") else None,
        "-test_" in row.get_text("image_file_path").lower(),
        get_series_uid("image_file_path"),
        (
            get_series_uid("roi_mask_file_path"),
            get_series_uid("cropped_image_file_path"),
        ),  # the two are often swapped
        parse_birads(row.get_text("assessment")),
    )


def _index_series(files: Iterable[Path], notes: list[str]) -> _Series:
    series: _Series = defaultdict(dict)
    for path in files:
        try:
            header = read_header(path)
            if header is None or not all(name in header for name in ("SeriesInstanceUID", "Rows", "Columns")):
                raise InputError(f"{path}: it is not a DICOM image")
        except InputError as error:
            notes.append(str(error))
        else:
            series[str(header.SeriesInstanceUID)][path] = header.Rows, header.Columns
    return series


def _build_case(name: str, rows: list[_Abnormality], series: _Series, notes: list[str]) -> Case:
    path, shape = next((file for row in rows for file in series[row.image_series].items()), (None, None))
    masks, unlocated = [], []
    for row in rows:
        # Only its size tells a mask from the crop beside it.
        matches = [file for uid in row.mask_series for file, size in series[uid].items() if size == shape]
        if matches:
            masks.append(MaskFile(row.kind, matches[0], row.malignant))
        else:
            unlocated.append(Unlocated(row.kind, row.malignant))
    if path and unlocated:
        notes.append(f"{name}: a lesion has no position, as its mask is missing or not the image's size")
    return Case(
        name,
        f"cbis-ddsm:{rows[0].patient}",
        LazyLesions(partial(read_masks, masks)) if masks else (),
        tuple(unlocated),
        path,
        (SPACING_MM, SPACING_MM),
        rows[0].density,
        rows[0].side,
        "test" if any(row.test for row in rows) else "train",
        view=rows[0].view.upper(),
        birads=max((row.birads for row in rows if row.birads is not None), default=None),
    )
