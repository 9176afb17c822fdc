"""The side, view, view modifiers and orientation that a DICOM header states."""

import re
from typing import NamedTuple

from pydicom import Dataset

from mammocad.io._dicom.header import get_items, get_text, get_values
from mammocad.io.view import VIEW_CODES

DESCRIPTION_KEYWORDS = "SeriesDescription", "AcquisitionDeviceProcessingDescription", "ProtocolName"

# By note code: the codes of context group 4015 in SNOMED CT and SNOMED RT, and words in descriptions.
_MODIFIERS = {
    "implant_displaced": ("399209000 R-102D5", "IMPLANT DISPLACED|EKLUND"),
    "magnification_view": ("399163009 R-102D6", r"MAG|MAGNIF\w+"),
    "spot_compression": ("399055006 R-102D7", "SPOT"),
    "special_view": (
        "399011000 R-102D1 442580003 R-40AB2 399161006 R-102D2 399110001 R-102C2 "
        "414493004 R-102CA 399197002 R-102D3 399226006 R-102D4 415670009 R-102C9",
        "AXILLARY|CLEAVAGE|TANGENTIAL|ROLLED",
    ),
}
# An ACR label, such as RMLO, LMCC (magnified), RSCC (spot) or LCCID (implant displaced).
_LABEL = re.compile(
    rf"\b(?:(LEFT|RIGHT|L|R) ?)?(SM|MS|M|S)??({'|'.join(VIEW_CODES)})(?: ?(ID|RL|RM|RS|RI))?(?: (L|R))?\b"
)


class Projection(NamedTuple):
    """``modifiers`` holds note codes."""

    laterality: str | None
    view: str | None
    modifiers: frozenset[str]


def get_words(header: Dataset, *keywords: str) -> str:
    """Return the upper-case words of the attributes, separated by single spaces."""
    return " ".join(re.findall(r"[^\W_]+", " ".join(get_text(header, keyword)[:256] for keyword in keywords)))


def parse_projection(header: Dataset) -> Projection:
    """Parse the coded attributes, and the descriptions for whatever those omit."""
    items = get_items(header, "ViewCodeSequence")
    codes = {get_text(item, "CodeValue") for item in items}
    view = next((name for name, (*values, _) in VIEW_CODES.items() if codes & {name, *values}), None)
    side = (get_text(header, "ImageLaterality") or get_text(header, "Laterality"))[:1]

    modifiers = set()
    for keyword in ("ViewPosition", *DESCRIPTION_KEYWORDS, "PatientOrientation"):  # the last for CBIS-DDSM
        labels = set(_LABEL.findall(get_words(header, keyword)))
        if len(labels) != 1:  # several labels describe the study, not this image
            continue
        label_side, prefix, label_view, suffix, trailing_side = labels.pop()
        if label_view == (view := view or label_view):
            side = side or (label_side or trailing_side)[:1]
            names = {"M": "magnification_view", "S": "spot_compression", "ID": "implant_displaced"}
            modifiers |= {names.get(part, "special_view") for part in (*prefix, suffix) if part}

    modifier_items = [
        item for parent in (header, *items) for item in get_items(parent, "ViewModifierCodeSequence")
    ]
    modifier_codes = {get_text(item, "CodeValue") for item in modifier_items}
    texts = [get_words(header, "ViewPosition", "PaddleDescription", *DESCRIPTION_KEYWORDS)]
    texts += [get_words(item, "CodeMeaning") for item in modifier_items]
    for name, (values, pattern) in _MODIFIERS.items():
        if modifier_codes & {*values.split()} or re.search(rf"\b({pattern})\b", " ".join(texts)):
            modifiers.add(name)
    return Projection(side if side in ("L", "R") else None, view, frozenset(modifiers))


def parse_directions(header: Dataset) -> tuple[str, str]:
    """Return the patient directions of increasing column and row index, or two empty strings."""
    directions = [str(value).strip().upper() for value in get_values(header, "PatientOrientation")]
    if len(directions) == 2 and all(re.fullmatch("[APLRHF]{1,3}", value) for value in directions):
        return directions[0], directions[1]
    return "", ""


def parse_quarter_turns(header: Dataset, laterality: str | None) -> int | None:
    """Return ``Mammogram.quarter_turns`` from Patient Orientation."""
    horizontal, vertical = parse_directions(header)
    is_sideways = vertical.startswith(("A", "P"))
    if is_sideways == horizontal.startswith(("A", "P")):
        return None
    along_chest_wall = horizontal if is_sideways else vertical
    if "H" in along_chest_wall or "F" in along_chest_wall:
        points_up = "H" in along_chest_wall
    elif laterality:
        points_up = laterality in along_chest_wall
    else:  # the lateral side is unknown, and either will do for detection
        return 1 if is_sideways else None
    return (1 if points_up else 3) if is_sideways else (2 if points_up else 0)
