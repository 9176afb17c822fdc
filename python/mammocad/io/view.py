"""The study, side and view of an image, and its display orientation."""

import hashlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mammocad.io._reading import read_header
from mammocad.io._source import Source, annotate_errors
from mammocad.mammogram import Mammogram

if TYPE_CHECKING:
    from pydicom import Dataset

__all__ = ["View", "read_view"]

# Context group 4014, as SNOMED CT, the older SNOMED RT, and the code meaning.
VIEW_CODES = {
    "CC": ("399162004", "R-10242", "cranio-caudal"),
    "MLO": ("399368009", "R-10226", "medio-lateral oblique"),
    "ML": ("399260004", "R-10224", "medio-lateral"),
    "LM": ("399352003", "R-10228", "latero-medial"),
    "LMO": ("399099002", "R-10230", "latero-medial oblique"),
    "FB": ("399196006", "R-10244", "caudo-cranial"),
    "SIO": ("399188001", "R-102D0", "superolateral to inferomedial oblique"),
    "XCCL": ("399192008", "R-1024A", "cranio-caudal exaggerated laterally"),
    "XCCM": ("399101009", "R-1024B", "cranio-caudal exaggerated medially"),
}


@dataclass(frozen=True)
class View:
    """What a header states about an image, without patient identifiers. Unknown values are empty.

    Attributes:
        study: A one-way hash that the images of one study share.
        laterality: ``"L"`` or ``"R"``.
        position: ``"CC"``, ``"MLO"`` and so on.
        flip_rows: Whether to flip the image vertically, to display the head or the lateral side at the top.
        flip_cols: Whether to flip it horizontally, to display the chest wall of a right breast at the right.
        transpose: Whether to swap rows and columns before flipping, for an image stored on its side.
    """

    study: str = ""
    laterality: str = ""
    position: str = ""
    flip_rows: bool = False
    flip_cols: bool = False
    transpose: bool = False

    @property
    def label(self) -> str:
        """The side and view, such as ``"R MLO"``."""
        return f"{self.laterality} {self.position}".strip()


def read_view(source: Source, image: Mammogram | None = None) -> View:
    """Read the view from the header of a source.

    Args:
        source: As for ``mammocad.read``.
        image: The source's image, in which to locate the chest wall if the header does not state it.

    Returns:
        The view, which is empty for a format other than DICOM.

    Raises:
        InputError: The file cannot be opened, or its header is damaged.
    """
    header = read_header(source)
    if header is None:
        return View()
    with annotate_errors(source):
        return parse_view(header, image)


def parse_view(header: "Dataset", image: Mammogram | None = None) -> View:
    """Return ``read_view``'s result for a parsed header."""
    from mammocad.io._dicom import projection
    from mammocad.io._dicom.header import get_text

    study = get_text(header, "StudyInstanceUID")
    if study:  # some anonymisers give every patient the same UID
        patient = get_text(header, "PatientID") or get_text(header, "PatientName")
        study = hashlib.sha256(f"{study} {patient}".encode(errors="replace")).hexdigest()[:12]
    side, position, _ = projection.parse_projection(header)
    view = View(study, side or "", position or "")
    if not side:
        return view

    horizontal = projection.parse_directions(header)[0][:1]
    if horizontal in ("A", "P"):
        is_wall_on_right = horizontal == "P"
    elif image is not None:
        profile = image.pixels[::16].mean(axis=0)
        is_wall_on_right = bool(profile[len(profile) // 2 :].mean() > profile.mean())
    else:
        return view
    is_upside_down = projection.parse_quarter_turns(header, side) == 2
    return replace(view, flip_rows=is_upside_down, flip_cols=is_wall_on_right != (side == "R"))
