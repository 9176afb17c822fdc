"""Finds the breast, the pectoral muscle, the nipple and the dense tissue."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mammocad import masks
from mammocad._support._cached import cached_property
from mammocad.anatomy._segmentation import Segmentation
from mammocad.mammogram import Mammogram, check_type
from mammocad.model import Model
from mammocad.study import DensityCategory, classify_density

__all__ = ["Anatomy", "segment"]


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The anatomy of one image, as ``segment`` returns it. Each value is computed on first use.

    Attributes:
        shape: The shape of the masks.
    """

    shape: tuple[int, int]
    _segmentation: Segmentation
    _padding: np.ndarray | None

    @cached_property
    def breast(self) -> np.ndarray:
        """The mask of the breast with its muscle."""
        return self._render_mask(self._segmentation.breast)

    @cached_property
    def pectoral(self) -> np.ndarray:
        """The mask of the pectoral muscle; empty if the view shows none."""
        return self._render_mask(self._segmentation.muscle)

    @cached_property
    def dense(self) -> np.ndarray:
        """The mask of the fibroglandular tissue."""
        return self._render_mask(self._segmentation.dense) & (self.breast > self.pectoral)

    @property
    def cropped(self) -> bool:
        """Whether the image is too small to be a full mammogram."""
        return self._segmentation.cropped

    @property
    def nipple(self) -> tuple[float, float] | None:
        """The ``(row, col)`` of the nipple's base; ``None`` for a cropped region or without a breast."""
        if self._segmentation.nipple is None:
            return None
        row, col = (self._segmentation.nipple * self.shape - 0.5).tolist()
        return row, col

    @property
    def density_percent(self) -> float | None:
        """The dense percentage of the breast without its muscle; ``None`` for a cropped region."""
        return self._segmentation.density_percent

    @property
    def density_category(self) -> DensityCategory | None:
        """The BI-RADS category of ``density_percent``, ``"A"`` to ``"D"``, or ``None``."""
        return classify_density(self.density_percent)

    def at(self, shape: Sequence[int]) -> "Anatomy":
        """Return the anatomy of the image resized to ``shape``. Its masks cost only their own size."""
        return Anatomy((shape[0], shape[1]), self._segmentation, self._padding)

    def _render_mask(self, logits: np.ndarray) -> np.ndarray:
        mask = masks.threshold(logits, self.shape, 0)
        if self._padding is not None:
            same_shape = self._padding.shape == self.shape
            mask &= ~(self._padding if same_shape else masks.threshold(self._padding, self.shape, 0))
        return mask


def segment(image: Mammogram, model: Model | None = None) -> Anatomy:
    """Find the breast and the muscle, excluding air, labels, tape, white edges and padding.

    The largest connected component of breast is retained, with its holes filled. A cropped region that
    shows no air is all breast, and so is an image in which no breast is recognised.

    Args:
        image: A full mammogram, or a region of one.
        model: An anatomy model to use instead of the shipped one.

    Returns:
        The masks at the image's shape, the nipple and the density.

    Raises:
        InputError: ``image`` is not a Mammogram, or ``model`` lacks the anatomy networks.

    Examples:
        >>> from mammocad import phantom
        >>> result = segment(phantom.simulate().image)
        >>> bool(result.pectoral[50, 50]), bool(result.breast[600, 300]), bool(result.breast[600, -1])
        (True, True, False)
    """
    check_type(image)
    return Anatomy(image.shape, Segmentation(image, model or Model.shipped("anatomy")), image.padding)
