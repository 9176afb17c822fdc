"""DDSM (Heath et al.): each case is an ``.ics`` file, four ``.LJPEG`` images and their overlays."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mammocad._support.errors import InputError
from mammocad.datasets._cases import Case, Dataset, Lesion, LesionKind
from mammocad.datasets._files import read_text
from mammocad.datasets._shapes import LazyLesions, fill_polygon
from mammocad.io._source import annotate_errors, check_file_size
from mammocad.mammogram import Mammogram, check_size, check_spacing

__all__ = ["optical_density"]

_CALIBRATIONS: dict[tuple[str, str], Callable[[np.ndarray], np.ndarray]] = {
    ("A", "DBA"): lambda grey: (np.log10(np.maximum(grey, 1)) - 4.80662) / -1.07553,
    ("A", "HOWTEK"): lambda grey: 3.789 - 0.00094568 * grey,
    ("B", "LUMISYS"): lambda grey: (grey - 4096.99) / -1009.01,
    ("C", "LUMISYS"): lambda grey: (grey - 4096.99) / -1009.01,
    ("D", "HOWTEK"): lambda grey: 3.96604095 - 0.00099055808 * grey,
}
_MIN_DENSITY, _MAX_DENSITY = 0.05, 3.0  # beyond these optical densities a scanner records only noise
_VIEW = re.compile(
    r"((LEFT|RIGHT)_(?:CC|MLO)) LINES (\d{1,6}) PIXELS_PER_LINE (\d{1,6}) BITS_PER_PIXEL (\d\d?) "
    r"RESOLUTION (\d{1,4}(?:\.\d+)?) (NON_)?OVERLAY"
)
_KINDS: dict[str, LesionKind] = {"MASS": "mass", "CALCIFICATION": "calcifications", "OTHER": "other"}
_PATHOLOGIES = {"MALIGNANT": True, "BENIGN": False, "BENIGN_WITHOUT_CALLBACK": False, "UNPROVEN": None}
_STEPS = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])
_MAX_OVERLAY_BYTES = 2 << 20


def optical_density(grey: ArrayLike, site: str, scanner: str) -> np.ndarray:
    """Convert grey levels to the optical density of the film.

    Args:
        grey: The scanner's grey levels.
        site: The first letter of the case name.
        scanner: The name of the scanner, such as ``"HOWTEK"``.

    Raises:
        InputError: DDSM has no calibration for ``scanner`` at ``site``.

    Examples:
        >>> optical_density([0, 4000], "A", "HOWTEK").round(3)
        array([3.789, 0.006])
    """
    if (site, scanner) not in _CALIBRATIONS:
        raise InputError(f"DDSM has no calibration for a {scanner} scanner at site {site}")
    return _CALIBRATIONS[site, scanner](np.asarray(grey, float))


def load(descriptions: Sequence[Path]) -> Dataset:
    """Load the cases of these ``.ics`` files."""
    cases: dict[str, Case] = {}
    notes = []
    for description in descriptions:
        for case in _read_cases(description):
            if cases.setdefault(case.name, case) is not case:
                notes.append(f"{case.name}: left out the second copy, in {description.parent}")
    return Dataset("DDSM", list(cases.values()), notes)


@dataclass(frozen=True)
class _Film:
    path: Path
    shape: tuple[int, int]
    bits: int
    spacing_mm: tuple[float, float]
    site: str
    scanner: str

    def read(self) -> Mammogram:
        """Pixels that fall linearly with optical density, so that the four scanners agree."""
        from mammocad.io._ljpeg import decode_ljpeg

        with annotate_errors(self.path):
            check_file_size(self.path.stat().st_size)
            grey = decode_ljpeg(self.path.read_bytes(), self.shape)
            if int(grey.max()) >> self.bits:
                raise InputError(
                    f"it decodes to values beyond the {self.bits} bits that its .ics file states",
                    "encoding_mismatch",
                )
            density = optical_density(np.arange(1 << self.bits), self.site, self.scanner)
            levels = np.interp(density, (_MIN_DENSITY, _MAX_DENSITY), (65535, 0)).round().astype(np.uint16)
            return Mammogram(levels[grey], self.spacing_mm, spacing_source=".ics file", name=str(self.path))


def _read_cases(description: Path) -> Iterator[Case]:
    text = " ".join(read_text(description, 1 << 20).upper().split())
    name = re.search(r"FILENAME (([A-D])[-_](\d+)[-_]\d+)", text)
    scanner = re.search(r"DIGITIZER (\w+)", text)
    views = list(_VIEW.finditer(text))
    if not name or not scanner or not views or len(views) != len(re.findall(r"(?:LEFT|RIGHT)_", text)):
        raise InputError(f"{description}: its filename, DIGITIZER or one of its views is missing or damaged")
    density = re.search(r"DENSITY ([1-4])\b", text)
    files = {path.name.upper(): path for path in description.parent.iterdir()}

    def resolve_sibling(file_name: str) -> Path:
        return files.get(file_name, description.parent / file_name)

    for view in views:
        stem = f"{name[1].replace('-', '_')}.{view[1]}"
        shape, bits = (int(view[3]), int(view[4])), int(view[5])
        with annotate_errors(description):
            if not (min(shape) > 0 and 8 <= bits <= 16):
                raise InputError(f"{view[1]} has an impossible size or bit depth")
            check_size(shape)
            spacing = check_spacing(float(view[6]) / 1000, "RESOLUTION", shape)
        film = _Film(resolve_sibling(f"{stem}.LJPEG"), shape, bits, spacing, name[2], scanner[1])
        marked = not view[7] or f"{stem}.OVERLAY" in files
        yield Case(
            stem,
            f"ddsm:{name[2]}_{name[3]}",
            LazyLesions(partial(read_overlay, resolve_sibling(f"{stem}.OVERLAY"), shape)) if marked else (),
            path=film.path,
            spacing_mm=spacing,
            density=density[1] if density else None,
            side=view[2].lower(),
            view=view[1].partition("_")[2],
            reader=film.read,
        )


def read_overlay(path: Path, shape: tuple[int, int]) -> list[Lesion]:
    """The lesions of an ``.OVERLAY`` file. An abnormality of two types is two lesions; cores are ignored."""
    text = " ".join(read_text(path, _MAX_OVERLAY_BYTES).upper().split())
    heading, *blocks = re.split(r"\bABNORMALITY \d+", text)
    total = re.search(r"TOTAL_ABNORMALITIES (\d\d?)\b", heading)
    if not total or not blocks or int(total[1]) > len(blocks) or len(blocks) > 99:
        raise InputError(f"{path}: it does not hold the abnormalities that its first line should count")
    lesions = []
    for number, block in enumerate(blocks, 1):
        kinds = dict.fromkeys(re.findall(r"LESION_TYPE (\w+)", block))
        pathology = re.search(r"PATHOLOGY (\w+)", block)
        if not kinds or kinds.keys() - _KINDS or not pathology or pathology[1] not in _PATHOLOGIES:
            raise InputError(f"{path}: abnormality {number} has no known LESION_TYPE or PATHOLOGY")
        chain = re.search(r"BOUNDARY (-?\d{1,6}) (-?\d{1,6}) ([0-7 ]+)#", block)
        if not chain or len(codes := chain[3].replace(" ", "")) < 2 or len(codes) != len(chain[3].split()):
            raise InputError(f"{path}: abnormality {number} needs a BOUNDARY of codes 0 to 7 that ends in #")
        steps = _STEPS[np.frombuffer(codes.encode(), np.uint8) - ord("0")]
        outline = np.vstack([(int(chain[2]), int(chain[1])), steps]).cumsum(axis=0)
        low, high = outline.min(axis=0).clip(0), np.minimum(outline.max(axis=0) + 1, shape)
        if (low >= high).any():
            raise InputError(f"{path}: abnormality {number} lies wholly outside the image")
        box = float(low[0]), float(low[1]), float(high[0] - low[0]), float(high[1] - low[1])
        inside = fill_polygon(outline, box)
        lesions += [Lesion(_KINDS[kind], box, _PATHOLOGIES[pathology[1]], shape=inside) for kind in kinds]
    return lesions
