"""A rotated image, and the mapping between its coordinates and those of the file as stored."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from mammocad.findings import Box, Finding
from mammocad.mammogram import Mammogram


@dataclass(frozen=True, eq=False)
class CheckedImage:
    """An image as a method receives it.

    Attributes:
        image: The corrected image, with a note for each correction.
        quarter_turns: The ``k`` of the ``np.rot90`` that was applied to the stored pixels.
    """

    image: Mammogram
    quarter_turns: int = 0

    @property
    def stored_shape(self) -> tuple[int, int]:
        """``(rows, cols)`` of the file."""
        return self.image.shape[::-1] if self.quarter_turns % 2 else self.image.shape

    def to_stored_image(self) -> Mammogram:
        """Return the corrected pixels in the stored orientation."""
        return rotate_image(self.image, -self.quarter_turns)

    def to_stored_array(self, array: np.ndarray) -> np.ndarray:
        """Return a view of a mask or map of ``image`` in the stored orientation."""
        return np.rot90(array, -self.quarter_turns)

    def to_stored_points(self, points: ArrayLike) -> np.ndarray:
        """Map ``(..., 2)`` positions in ``image`` to the file."""
        return _rotate_points(points, self.image.shape, -self.quarter_turns)

    def to_upright_points(self, points: ArrayLike) -> np.ndarray:
        """Map ``(..., 2)`` positions in the file to ``image``."""
        return _rotate_points(points, self.stored_shape, self.quarter_turns)

    def to_upright_box(self, box: Box) -> Box:
        """Map a box in the file to ``image``."""
        if not self.quarter_turns:
            return box
        corners = self.to_upright_points(np.reshape(box, (2, 2)).cumsum(0) - 0.5)
        top, left, height, width = np.append(corners.min(0) + 0.5, np.ptp(corners, axis=0)).tolist()
        return top, left, height, width

    def to_stored_finding(self, finding: Finding) -> Finding:
        """Map a finding in ``image`` to the file."""
        return rotate_finding(finding, self.image.shape, -self.quarter_turns)


def rotate_image(image: Mammogram, quarter_turns: int) -> Mammogram:
    """Return ``image`` after ``np.rot90(pixels, quarter_turns)``."""
    if not quarter_turns % 4:
        return image
    return replace(
        image,
        pixels=np.ascontiguousarray(np.rot90(image.pixels, quarter_turns)),
        padding=None if image.padding is None else np.rot90(image.padding, quarter_turns),
        spacing_mm=image.spacing_mm[::-1] if quarter_turns % 2 else image.spacing_mm,
    )


def rotate_finding(finding: Finding, shape: tuple[int, int], quarter_turns: int) -> Finding:
    """Return a finding in an image of ``shape`` after ``np.rot90(pixels, quarter_turns)``."""
    if not quarter_turns % 4:
        return finding
    row, col = _rotate_points((finding.row, finding.col), shape, quarter_turns).tolist()
    outline, specks = (
        None if points is None else _rotate_points(points, shape, quarter_turns)
        for points in (finding.outline, finding.specks)
    )
    return replace(finding, row=row, col=col, outline=outline, specks=specks)


def _rotate_points(points: ArrayLike, shape: tuple[int, int], quarter_turns: int) -> np.ndarray:
    rotated = np.asarray(points, float)
    for _ in range(quarter_turns % 4):
        rotated, shape = rotated[..., ::-1] * (-1, 1) + (shape[1] - 1, 0), shape[::-1]
    return rotated
