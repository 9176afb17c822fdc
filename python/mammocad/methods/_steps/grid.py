"""Maps positions in a resampled array back to the file, and millimetres to its elements."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mammocad import morphology


class Grid(NamedTuple):
    """Where an array lies in the file: its element ``(i, j)`` is at ``origin + step * (i, j)``.

    Each field is a ``(row, col)`` pair, so ``np.array(grid)`` stores one and ``Grid(*array)`` restores it.
    """

    origin: np.ndarray
    step: np.ndarray
    file_spacing_mm: np.ndarray
    file_shape: np.ndarray

    @property
    def pixel_mm(self) -> float:
        """The side of a square with the area of one element."""
        return math.sqrt(abs(math.prod((self.step * self.file_spacing_mm).tolist())))

    def to_file(self, positions: ArrayLike) -> np.ndarray:
        return self.origin + self.step * np.asarray(positions)

    def coarsen(self, factor: int) -> "Grid":
        """The grid of blocks of ``factor`` by ``factor`` elements."""
        return Grid(self.to_file((factor - 1) / 2), self.step * factor, self.file_spacing_mm, self.file_shape)

    def disk(self, radius_mm: float) -> np.ndarray:
        return disk(max(round(radius_mm / self.pixel_mm), 1))


@cache
def disk(radius: int) -> np.ndarray:
    """``morphology.disk``, made once and therefore read-only."""
    footprint = morphology.disk(radius)
    footprint.flags.writeable = False
    return footprint
