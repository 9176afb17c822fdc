"""mini-MIAS (Suckling et al. 1994): ``mdb001.pgm`` to ``mdb322.pgm`` and an annotation table."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from mammocad._support.errors import InputError
from mammocad.datasets._cases import Case, Dataset, Lesion, LesionKind, Unlocated
from mammocad.datasets._files import list_files, read_text
from mammocad.datasets._tables import Row, parse_rows, read_table

_SIZE = 1024
_SPACING_MM = (0.2, 0.2)
_SUFFIXES = (".pgm", ".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")  # the best copy first
_COLUMNS = ("image", "tissue", "class", "severity", "x", "y", "radius")
_TISSUES = {"f": "fatty", "g": "glandular", "d": "dense"}
_CLASSES: dict[str, LesionKind | None] = {
    "norm": None,
    "calc": "calcifications",
    "circ": "mass",
    "spic": "mass",
    "misc": "mass",
    "arch": "distortion",
    "asym": "asymmetry",
}
_NAME = re.compile(r"mdb[0-9]{3}(\.\w+)?", re.IGNORECASE)
_POSITION_OUTSIDE_BREAST = ("mdb212", "mdb214")


def get_patient_id(image_name: str) -> str | None:
    """Return the patient of a mini-MIAS file name: images 2n - 1 and 2n belong to patient n."""
    match = re.fullmatch(r"mdb(\d{3})([lr][smlx])?", Path(image_name).stem.lower())
    return f"mini-mias:{(int(match[1]) + 1) // 2:03}" if match else None


def load(table: Path) -> Dataset:
    """Load from ``Info.txt``, or from a README that holds the table. Images may be in subdirectories."""
    lesions_by_image: dict[str, list[Lesion | Unlocated]] = defaultdict(list)
    tissues = {}
    for name, tissue, lesion in dict.fromkeys(parse_rows(table, _read_rows(table), _parse_row)):
        lesions_by_image[name] += [lesion] if lesion else []
        tissues[name] = tissue
    if not lesions_by_image:
        raise InputError(f"{table}: found no row like 'mdb001 G CIRC B 535 425 197' in it as UTF-8 text")

    images = [
        path
        for path in list_files(table.parent)
        if path.suffix.lower() in _SUFFIXES and get_patient_id(path.name)
    ]
    images.sort(key=lambda path: (_SUFFIXES.index(path.suffix.lower()), len(path.parts), path), reverse=True)
    files = {path.stem.lower(): path for path in images}
    cases = [
        Case(
            name,
            get_patient_id(name) or name,
            tuple(lesion for lesion in lesions if isinstance(lesion, Lesion)),
            tuple(lesion for lesion in lesions if isinstance(lesion, Unlocated)),
            files.get(name, table.with_name(f"{name}.pgm")),
            _SPACING_MM,
            tissues[name],
            view="MLO",
        )
        for name, lesions in sorted(lesions_by_image.items())
    ]
    notes = [f"{case.name}: a lesion has no usable position" for case in cases if case.unlocated]
    notes += [
        f"{name}: left out, as it has no row in {table.name}"
        for name in sorted(files.keys() - lesions_by_image)
    ]
    return Dataset("mini-MIAS", cases, notes)


def _read_rows(table: Path) -> list[Row]:
    """Return the lines that hold annotations, without headings and prose."""
    with suppress(InputError):  # a spreadsheet's copy has headings, which may be in any order
        return read_table(table, _COLUMNS, {"refnum": "image", "bg": "tissue"})
    rows = []
    for number, line in enumerate(read_text(table, 1 << 20).splitlines(), 1):
        words = re.findall(r"[^\s,;|\"']+", line)
        if words and words[0].isdecimal():
            del words[0]  # a row number
        # Either half of a row is enough, so that a typing error is reported; a README's notes have neither.
        tissue, kind = (*words[1:3], "", "")[:2]
        named = (
            bool(words)
            and _NAME.fullmatch(words[0])
            and (len(tissue) <= 1 or {tissue.lower(), kind.lower()} & {*_CLASSES})
        )
        if named or (tissue.lower() in _TISSUES and kind.lower() in _CLASSES):
            rows.append(Row(number, dict(zip((*_COLUMNS, "extra"), words, strict=False))))
    return rows


def _parse_row(row: Row) -> tuple[str, str | None, Lesion | Unlocated | None]:
    if not _NAME.fullmatch(row.get_text("image")):
        raise InputError(f"{row.get_text('image')!r} is not a name like mdb001")
    name = row.get_text("image")[:6].lower()
    tissue = row.get_choice("tissue", _TISSUES)
    row.get_required("class")
    if (kind := row.get_choice("class", _CLASSES)) is None:
        return name, tissue, None
    malignant = row.get_choice("severity", {"b": False, "m": True})
    if "note" in row.get_text("x").lower() or (position := row.get_numbers("x", "y", "radius")) is None:
        return name, tissue, Unlocated(kind, malignant)
    x, y, radius = position
    if (
        not (0 <= x <= _SIZE and 0 <= y <= _SIZE and 0 < radius <= _SIZE)
        or row.get_text("extra")[:1].isdecimal()
    ):
        raise InputError(f"x, y and radius must be three numbers of pixels within {_SIZE}")
    if name in _POSITION_OUTSIDE_BREAST:
        return name, tissue, Unlocated(kind, malignant)
    return name, tissue, Lesion.circle(kind, _SIZE - 1 - y, x, radius, malignant)  # y counts from the bottom
