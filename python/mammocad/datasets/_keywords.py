"""The recognised headings and categories of tables, in the form that ``normalise_keyword`` returns."""

import re

from mammocad.datasets._cases import LesionKind
from mammocad.datasets._tables import normalise_keyword

ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "path", "image_path"), "image"),
    **dict.fromkeys(("patient_id", "patientid"), "patient"),
    "column": "col",
    **dict.fromkeys(("mask_file", "mask_path"), "mask"),
    "spacing": "spacing_mm",
    "laterality": "side",
    "view_position": "view",
    "bi_rads": "birads",
}
KIND_KEYWORDS: dict[str, LesionKind] = {
    **dict.fromkeys(("mass", "masses"), "mass"),
    **dict.fromkeys(
        ("calcifications", "calcification", "calc", "microcalcifications", "microcalcification"),
        "calcifications",
    ),
    **dict.fromkeys(("distortion", "architectural_distortion"), "distortion"),
    "asymmetry": "asymmetry",
    "other": "other",
}
PATHOLOGY_KEYWORDS = {
    **dict.fromkeys(("malignant", "m"), True),
    **dict.fromkeys(("benign", "b", "benign_without_callback"), False),
    **dict.fromkeys(("unknown", "unproven", "normal")),
}
SIDE_KEYWORDS = {"left": "left", "l": "left", "right": "right", "r": "right"}
ROLE_KEYWORDS = {
    "test": "test",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("tune", "validation", "val", "valid"), "validation"),
}
_ROMAN_NUMERALS = ("0", "i", "ii", "iii", "iv", "v", "vi")


def parse_birads(text: str) -> int | None:
    """Return the category in a text such as ``4``, ``4.0``, ``4b`` or ``BI-RADS IV``, or ``None``."""
    match = re.fullmatch(r"(?:bi_?rads_?)?([0-6]|i{1,3}|iv|vi?)_?[0a-c]?", normalise_keyword(text))
    if match is None:
        return None
    return int(match[1]) if match[1].isdecimal() else _ROMAN_NUMERALS.index(match[1])
