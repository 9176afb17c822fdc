"""The output of a format's decoder, before the pixel spacing is known."""

from dataclasses import dataclass, field

import numpy as np

from mammocad._support.errors import InputError
from mammocad.findings import Note
from mammocad.mammogram import Polarity

MAX_ANNOTATION_MM = 5.0


@dataclass
class DecodedImage:
    """The attributes are those of ``Mammogram``, and one more.

    Attributes:
        annotation_width: The width in pixels of the widest coloured annotation that covered tissue.
    """

    pixels: np.ndarray
    padding: np.ndarray | None = None
    display: np.ndarray | None = None
    notes: list[Note] = field(default_factory=list)
    quarter_turns: int | None = None
    polarity: Polarity | None = None
    annotation_width: int = 0

    def check_annotation(self, spacing_mm: tuple[float, float]) -> None:
        """Reject an image whose annotation is wide enough to hide a mass."""
        if (width_mm := self.annotation_width * max(spacing_mm)) > MAX_ANNOTATION_MM:
            raise InputError(
                f"a coloured annotation {width_mm:.0f} mm wide hides tissue; export the image without it",
                "coloured_annotation",
            )
