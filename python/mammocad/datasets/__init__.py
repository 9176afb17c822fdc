"""Data sets with ground truth: mini-MIAS, DDSM, CBIS-DDSM, and CSV manifests."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mammocad._support.errors import InputError, format_names
from mammocad.datasets import _cbis, _manifest, _mias, ddsm
from mammocad.datasets._cases import Case, Dataset, Lesion, LesionKind, Unlocated
from mammocad.datasets._files import list_files, read_text
from mammocad.datasets._tables import normalise_keyword
from mammocad.mammogram import Spacing, check_spacing

__all__ = ["Case", "Dataset", "Lesion", "LesionKind", "Unlocated", "load"]

_MANIFEST_NAMES = ("lesions.csv", "manifest.csv")


def load(path: str | os.PathLike[str], spacing_mm: Spacing | None = None) -> Dataset:
    """Load a data set from its directory or table. The layout is detected, and no image is decoded.

    Args:
        path: The directory as it was downloaded, or a manifest, ``Info.txt``, ``.ics`` or CBIS-DDSM table.
        spacing_mm: The pixel spacing of a manifest's images, where neither row nor header gives one.

    Returns:
        The cases. A public data set may be incomplete: cases whose image is absent are ``missing``,
        and are named in the ``notes``.

    Raises:
        InputError: No data set is there, or a row is unusable.
    """
    path = Path(path)
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
        raise InputError(f"{path}: there is no such file or directory")
    dataset = _load_directory(path) if path.is_dir() else _load_table(path)
    spacing = None if spacing_mm is None else check_spacing(spacing_mm)
    cases = [replace(case, fallback_spacing_mm=spacing) for case in dataset]
    if spacing and not any(case.spacing_mm in (None, spacing) for case in cases):
        raise InputError(f"{path}: the data set states every image's spacing; give no other")
    missing = [f"{case.name}: the image file is missing" for case in cases if case.missing]
    return Dataset(dataset.name, cases, [*dataset.notes, *missing])


def _load_table(table: Path) -> Dataset:
    if table.suffix.lower() == ".ics":
        return ddsm.load([table])
    layout = _detect_layout(table)
    if layout == "CBIS-DDSM":
        return _cbis.load([table], _filter_by_suffix(list_files(table.parent), ".dcm"))
    if layout == "mini-MIAS" or table.name.lower() == "info.txt":
        return _mias.load(table)
    return _manifest.load(table)


def _load_directory(directory: Path) -> Dataset:
    for name in _MANIFEST_NAMES:
        if (directory / name).is_file():
            return _load_table(directory / name)
    files = list_files(directory)
    tables = defaultdict(list)
    for path in files:
        if path.suffix.lower() in (".csv", ".tsv") or path.stem.lower().endswith(("readme", "info")):
            tables[_detect_layout(path)].append(path)
    tables["DDSM"] = _filter_by_suffix(files, ".ics")

    candidates = [name for name in ("mini-MIAS", "DDSM", "CBIS-DDSM") if tables[name]]
    candidates += [str(path.relative_to(directory)) for path in tables["manifest"]]
    if len(candidates) > 1:
        raise InputError(f"{directory}: it holds several data sets ({format_names(candidates)}); pass one")
    if tables["DDSM"]:
        return ddsm.load(tables["DDSM"])
    if tables["CBIS-DDSM"]:
        return _cbis.load(tables["CBIS-DDSM"], _filter_by_suffix(files, ".dcm"))
    if tables["mini-MIAS"]:
        return _mias.load(min(tables["mini-MIAS"], key=lambda path: path.name.lower() != "info.txt"))
    if tables["manifest"]:
        return _manifest.load(tables["manifest"][0])
    raise InputError(
        f"{directory}: found no data set. It needs a UTF-8 manifest such as lesions.csv (image, patient, "
        "kind, ...), mini-MIAS's Info.txt, DDSM's .ics files or CBIS-DDSM's case description tables"
    )


def _detect_layout(table: Path) -> str | None:
    """Return the layout of ``table``, from the keywords near its start."""
    words = f"_{normalise_keyword(read_text(table)[:16_384])}_"
    if "_roi_mask_file_path_" in words:
        return "CBIS-DDSM"
    if table.suffix.lower() in (".csv", ".tsv") and re.search("_patient(id)?_", words) and "_kind_" in words:
        return "manifest"
    return "mini-MIAS" if re.search(r"_refnum_|_mdb\d{3}_([a-z]+_)?[fgd]_", words) else None


def _filter_by_suffix(files: Iterable[Path], suffix: str) -> list[Path]:
    return [path for path in files if path.suffix.lower() == suffix]
