"""What an analysis returns. Positions are ``(row, col)`` in the pixels of the file as stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mammocad._support import _validate
from mammocad._support.errors import InputError

__all__ = ["KINDS", "Box", "Finding", "Kind", "Note", "Report", "Threshold"]

Kind = Literal["calcifications", "mass"]
KINDS: tuple[Kind, ...] = ("calcifications", "mass")

Box = tuple[float, float, float, float]
"""``(top, left, height, width)`` in pixels."""

Threshold = float | Mapping[Kind, float] | None
"""The minimum score, overall or by kind. ``None``, or a missing kind, is the model's operating point."""


@dataclass(frozen=True)
class Note:
    """A remark on an image that does not prevent its analysis.

    Attributes:
        code: A stable lower_snake_case identifier.
        message: The explanation for users.
    """

    code: str
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One detected lesion.

    Attributes:
        kind: ``"calcifications"`` (a cluster) or ``"mass"``.
        row: The centre's row; pixel centres are at integers.
        col: The centre's column.
        radius_mm: Half the size.
        score: Suspicion in 0..1, comparable between images.
        malignancy: A probability, or ``None`` where no model was trained for this kind.
        outline: The ``(n, 2)`` vertices of a closed polygon.
        specks: The ``(n, 2)`` positions of a cluster's microcalcifications.
        features: The measurements behind the score.
        spacing_mm: The image's pixel spacing, which ``detect`` fills in.
    """

    kind: Kind
    row: float
    col: float
    radius_mm: float
    score: float
    malignancy: float | None = None
    outline: np.ndarray | None = None
    specks: np.ndarray | None = None
    features: dict[str, float] = field(default_factory=dict)
    spacing_mm: tuple[float, float] | None = None

    @property
    def box(self) -> Box:
        """``(top, left, height, width)`` around the outline or, without one, the circle of ``radius_mm``.

        It is at least one pixel high and wide, and may extend past the image.

        Raises:
            InputError: The finding has neither an outline nor ``spacing_mm``.

        Examples:
            >>> Finding("mass", 10, 20, 2.5, 0.9, spacing_mm=(1, 0.2)).box
            (8.0, 8.0, 5.0, 25.0)
        """
        if self.outline is not None and len(self.outline):
            low, high = np.min(self.outline, 0), np.max(self.outline, 0)
            centre, size = (low + high) / 2, high - low
        elif self.spacing_mm is None:
            raise InputError("a finding without an outline needs spacing_mm to convert radius_mm to pixels")
        else:
            centre, size = np.array([self.row, self.col]), np.divide(2 * self.radius_mm, self.spacing_mm)
        size = np.maximum(size, 1.0)
        top, left, height, width = np.append(centre - (size - 1) / 2, size).tolist()
        return top, left, height, width

    def to_mask(self, shape: tuple[int, int]) -> np.ndarray:
        """Rasterise the outline or, without one, the circle of ``radius_mm``.

        Args:
            shape: ``(rows, cols)`` of the analysed image.

        Returns:
            A bool array: true where a pixel's centre is inside, and at the pixel nearest ``(row, col)``
            if no other is.

        Raises:
            InputError: ``shape`` is not two positive integers, or ``box`` is undefined.
        """
        sides = _validate.pair(shape, "shape", "a (rows, cols) pair")
        mask = np.zeros([_validate.integer(side, "each side of shape", 1) for side in sides], bool)
        corner, size = np.reshape(self.box, (2, 2))
        start, stop = (np.ceil(edge).clip(0, mask.shape).astype(int) for edge in (corner - 1, corner + size))
        rows, cols = np.ogrid[start[0] : stop[0], start[1] : stop[1]]
        window = mask[start[0] : stop[0], start[1] : stop[1]]
        if self.outline is not None and len(self.outline):
            # The even-odd rule: each edge toggles the pixels to its right.
            for (row_a, col_a), (row_b, col_b) in zip(self.outline, np.roll(self.outline, 1, 0), strict=True):
                crossed = (row_a <= rows[:, 0]) != (row_b <= rows[:, 0])
                window[crossed] ^= cols >= col_a + (rows[crossed] - row_a) * (col_b - col_a) / (row_b - row_a)
        else:
            window |= np.hypot((rows - self.row) / size[0], (cols - self.col) / size[1]) <= 0.5
        if not window.any():
            window |= (rows == round(self.row)) & (cols == round(self.col))
        return mask

    def __repr__(self) -> str:
        malignancy = "" if self.malignancy is None else f", malignancy {self.malignancy:.2f}"
        geometry = f"row {self.row:.0f}, col {self.col:.0f}, {2 * self.radius_mm:.1f} mm"
        return f"<Finding {self.kind}: {geometry}, score {self.score:.2f}{malignancy}>"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of analysing one image.

    Attributes:
        findings: The findings at or above the thresholds, by descending score.
        score: Suspicion of the image, in 0..1.
        method: The method's name.
        options: The method's options.
        model: The model's fingerprint.
        thresholds: The minimum score retained, for each kind that was analysed.
        not_analysed: The reason, for each kind that was not.
        shape: The stored image's ``(rows, cols)``.
        spacing_mm: Its pixel spacing.
        spacing_source: Where the spacing came from.
        density_percent: The dense fraction of the breast, if the method measures it.
        notes: Corrections made to the image, and conditions outside those under which accuracy was measured.
        not_analysed_codes: The code of each reason in ``not_analysed``: ``"kind_not_supported"`` by the
            method, ``"kind_not_trained"`` in the model, or ``"spacing_too_coarse"``.
    """

    findings: tuple[Finding, ...]
    score: float
    method: str
    options: dict[str, Any]
    model: str | None
    thresholds: dict[Kind, float]
    not_analysed: dict[Kind, str]
    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    spacing_source: str
    density_percent: float | None = None
    notes: tuple[Note, ...] = ()
    not_analysed_codes: dict[Kind, str] = field(default_factory=dict)

    @property
    def spacing_text(self) -> str:
        """The pixel size for display, such as ``"0.07 mm pixels"``."""
        return " x ".join(dict.fromkeys(f"{mm:.3g}" for mm in self.spacing_mm)) + " mm pixels"

    def __repr__(self) -> str:
        kinds = [finding.kind for finding in self.findings]
        parts = [
            f"{kind} not analysed" if kind in self.not_analysed else f"{kinds.count(kind)} {kind}"
            for kind in KINDS
        ]
        notes = f"; notes: {', '.join(note.code for note in self.notes)}" if self.notes else ""
        return f"<Report {self.method}: {', '.join(parts)}, score {self.score:.2f}{notes}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"not_analysed_codes": {}} | state)  # a pickle of version 0.1 lacks it
