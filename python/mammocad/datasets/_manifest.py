"""CSV manifests: one row per lesion, and one row with no kind per normal image."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mammocad._support.errors import InputError
from mammocad.datasets import _mias
from mammocad.datasets._cases import Case, Dataset, Lesion, Unlocated
from mammocad.datasets._keywords import (
    ALIASES,
    KIND_KEYWORDS,
    PATHOLOGY_KEYWORDS,
    ROLE_KEYWORDS,
    SIDE_KEYWORDS,
    parse_birads,
)
from mammocad.datasets._shapes import LazyLesions, MaskFile, read_masks
from mammocad.datasets._tables import Row, normalise_id, normalise_keyword, parse_rows, read_table
from mammocad.mammogram import check_spacing

_SOURCE_ALIASES = {"mias": "mini-mias", "minimias": "mini-mias", "cbis": "cbis-ddsm", "cbisddsm": "cbis-ddsm"}
_BOX = ("top", "left", "height", "width")
_CIRCLE = ("row", "col", "radius")
_FOREIGN_POSITION_COLUMN = re.compile(
    r"(.+_)?([xy]_?([012]|min|max)?|c[xy]|b?box|roi|coord\w*|cent(re|er|roid)|contour|outline|polygon)(_.+)?"
)
_VIEWS_TABLE = "views.csv"
_VIEWS_COLUMNS = ("side", "view", "density", "birads")


class _Entry(NamedTuple):
    """One row. The rows of one image must agree on every field from ``patient`` on."""

    name: str
    path: Path
    lesion: Lesion | MaskFile | Unlocated | None
    view: str | None
    birads: int | None
    patient: str
    spacing_mm: tuple[float, float] | None
    density: str | None
    side: str | None
    split: str | None


def load(table: Path) -> Dataset:
    """Load a manifest. Its paths are relative to its directory."""
    rows = read_table(table, ("image", "patient", "kind"), ALIASES)
    notes: list[str] = []
    rows = _join_views_table(rows, table.with_name(_VIEWS_TABLE), notes)
    notes += [
        f"line {row.line}: birads {value!r} is not a category from 0 to 6 and is ignored"
        for row in rows
        if (value := row.get_text("birads")) and parse_birads(value) is None
    ]
    by_file = defaultdict(list)
    for entry in parse_rows(table, rows, lambda row: _parse_row(row, table.parent)):
        by_file[entry.path.resolve()].append(entry)
    if not by_file:
        raise InputError(f"{table}: the table has no rows")
    cases = _assign_public_ids([_build_case(table, entries) for entries in by_file.values()])
    notes += [f"{case.name}: a lesion has no box, circle or mask" for case in cases if case.unlocated]
    return Dataset(table.resolve().parent.name, cases, notes)


def _join_views_table(rows: list[Row], path: Path, notes: list[str]) -> list[Row]:
    """Fill the blank per-image cells of ``rows`` from the table at ``path``, if it exists."""
    if not path.is_file():
        return rows
    try:
        views = {
            row.get_text("image").replace("\\", "/"): row for row in read_table(path, ("image",), ALIASES)
        }
    except InputError as error:
        notes.append(f"ignored {error}")
        return rows

    def join_row(row: Row) -> Row:
        view = views.get(row.get_text("image").replace("\\", "/"), row)
        cells = {column: row.get_text(column) or view.get_text(column) for column in _VIEWS_COLUMNS}
        return replace(row, cells={**row.cells, **cells})

    return [join_row(row) for row in rows]


def _parse_row(row: Row, directory: Path) -> _Entry:
    name = row.get_required("image").replace("\\", "/")
    return _Entry(
        name,
        _resolve_file(directory, name),
        _parse_lesion(row, directory),
        row.get_text("view").upper() or None,
        parse_birads(row.get_text("birads")),
        _parse_patient(row),
        _parse_spacing(row),
        row.get_text("density").casefold().removesuffix(".0") or None,
        row.get_choice("side", SIDE_KEYWORDS) or _infer_side(name),
        row.get_choice("split", ROLE_KEYWORDS),
    )


def _resolve_file(directory: Path, name: str) -> Path:
    path = directory / name.replace("\\", "/")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise InputError(f"there is no file {name}")
    return path


def _parse_patient(row: Row) -> str:
    source = normalise_keyword(row.get_text("source")).replace("_", "-")
    return f"{_SOURCE_ALIASES.get(source, source) or 'own'}:{normalise_id(row.get_required('patient'))}"


def _infer_public_id(case: Case) -> str | None:
    """Return the public patient id that the file name implies, unless another source is stated."""
    if case.source in ("own", "mini-mias") and (patient := _mias.get_patient_id(case.name)):
        return patient
    stated = case.patient.partition(":")[2]
    number = re.fullmatch(r"(?:P_)?(\d{1,5})", stated)
    if number and case.source in ("own", "cbis-ddsm"):
        digits = number[1].zfill(5)
        prefix = "" if stated.startswith("P_") else "P_"  # five digits alone may be anyone's
        if case.source != "own" or re.search(rf"{prefix}{digits}_(LEFT|RIGHT)_(CC|MLO)", case.name, re.I):
            return f"cbis-ddsm:P_{digits}"
    return None


def _assign_public_ids(cases: list[Case]) -> list[Case]:
    """Merge the patients that either the manifest or a public data set identifies as one."""
    public = {case: _infer_public_id(case) for case in cases}
    groups = {name: {name} for case in cases for name in (case.patient, public[case]) if name}
    for case, known in public.items():
        if known and known not in groups[case.patient]:
            joined = groups[case.patient] | groups[known]
            groups.update(dict.fromkeys(joined, joined))
    recognised = set(public.values())
    return [
        replace(
            case,
            patient=min(filter(recognised.__contains__, groups[case.patient]), default=case.patient),
            listed_as=case.patient,
            public_id=public[case],
        )
        for case in cases
    ]


def _infer_side(name: str) -> str | None:
    sides = {"left", "right"}.intersection(normalise_keyword(Path(name).stem).split("_"))
    return sides.pop() if len(sides) == 1 else None


def _parse_spacing(row: Row) -> tuple[float, float] | None:
    spacing = row.get_numbers("spacing_row_mm", "spacing_col_mm") or row.get_numbers("spacing_mm")
    return check_spacing((spacing[0], spacing[-1])) if spacing else None


def _parse_lesion(row: Row, directory: Path) -> Lesion | MaskFile | Unlocated | None:
    kind = row.get_choice("kind", {**KIND_KEYWORDS, "normal": None})
    malignant = row.get_choice("pathology", PATHOLOGY_KEYWORDS)
    mask, box = row.get_text("mask"), row.get_numbers(*_BOX)
    circle = None if box else row.get_numbers(*_CIRCLE)
    if kind is None:
        if mask or box or circle or malignant is not None:
            raise InputError("a lesion is described but its kind is blank, which means a normal image")
        return None
    if mask:
        return MaskFile(
            kind, _resolve_file(directory, mask), malignant, require_connected=kind != "calcifications"
        )
    if box:
        top, left, height, width = box
        if min(height, width) <= 0:
            raise InputError("height and width must be greater than 0")
        return Lesion(kind, (top, left, height, width), malignant)
    if circle:
        if circle[2] <= 0:
            raise InputError("radius must be greater than 0")
        return Lesion.circle(kind, circle[0], circle[1], circle[2], malignant)
    foreign = sorted(
        name for name in row.columns if _FOREIGN_POSITION_COLUMN.fullmatch(name) and row.get_text(name)
    )
    if foreign and not {"mask", "top", "row"} & row.columns:
        raise InputError(
            f"the position in {', '.join(foreign)} cannot be used: a located lesion needs the columns "
            "top, left, height, width; or row, col, radius; or mask"
        )
    return Unlocated(kind, malignant)


def _build_case(table: Path, entries: list[_Entry]) -> Case:
    name = entries[0].name
    shared: dict[str, Any] = {}
    for attribute in _Entry._fields[5:]:
        values = {getattr(entry, attribute) for entry in entries} - {None}
        if len(values) > 1:
            raise InputError(f"{table}: the rows of {name} disagree on its {attribute}")
        shared[attribute] = next(iter(values), None)
    annotations = dict.fromkeys(entry.lesion for entry in entries)  # a repeated row is one lesion
    if None in annotations and len(annotations) > 1:
        raise InputError(f"{table}: {name} has both a lesion and a row with no kind, which means normal")
    located = [part for part in annotations if isinstance(part, Lesion | MaskFile)]
    has_masks = any(isinstance(part, MaskFile) for part in located)
    return Case(
        name,
        lesions=LazyLesions(partial(read_masks, located)) if has_masks else tuple(read_masks(located)),
        unlocated=tuple(part for part in annotations if isinstance(part, Unlocated)),
        path=entries[0].path,
        view=next((entry.view for entry in entries if entry.view), None),
        birads=max((entry.birads for entry in entries if entry.birads is not None), default=None),
        **shared,
    )
