"""What the context network sees of an image: the breast and a margin, with gain and offset removed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mammocad import filters, masks, morphology
from mammocad.anatomy import Anatomy
from mammocad.findings import Box
from mammocad.mammogram import Mammogram
from mammocad.methods._default.channels import PIXEL_MM
from mammocad.methods._default.maps import CELL_MM, LARGE_SCALE

BLOCK_MM = 0.8
"""The pixel size of ``Tissue.mask``."""

_MARGIN_BLOCKS = 5  # the breast mask's edge is not exact
_SKIN_BLOCKS = 3
_CELL_BLOCKS = round(CELL_MM / BLOCK_MM)
_MIN_INTENSITY, _MAX_INTENSITY = (
    -0.15,
    1.5,
)  # a digital image's air and metal lie far outside the tissue's range


@dataclass(frozen=True, eq=False)
class Tissue:
    """One breast in a frame of whole cells. A point is ``(row, col)`` in millimetres from the frame's corner.

    Attributes:
        pixels: The image's pixels within the bounding box of the mask.
        low, high: The pixel values that become the intensities 0 and 1.
        mask: The breast and its margin, on blocks of ``BLOCK_MM``.
        padding: The blocks of the frame before and after ``pixels``, on each axis.
        origin, step: The corner's position in the image, and the image's pixels per millimetre.
    """

    pixels: np.ndarray
    low: float
    high: float
    mask: np.ndarray
    padding: np.ndarray
    origin: np.ndarray
    step: np.ndarray

    def to_image(self, points: ArrayLike) -> np.ndarray:
        """Convert points to the image's pixels."""
        return self.origin + self.step * points

    def from_image(self, points: np.ndarray) -> np.ndarray:
        """Convert positions in the image's pixels to points."""
        return (points - self.origin) / self.step

    def clip_to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Move points that lie in the frame's padding to the nearest pixel centre."""
        return points.clip(
            CELL_MM + 0.5 / self.step, CELL_MM + np.subtract(self.pixels.shape, 0.5) / self.step
        )

    def locate_box(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre and the sides of one of the image's boxes, in millimetres."""
        corner, sides = np.reshape(box, (2, 2))
        return self.from_image(corner + (sides - 1) / 2), sides / self.step

    def compute_intensity(self, scale: int = 1) -> np.ndarray:
        """Return the frame's float32 intensity, on pixels of ``scale`` times ``PIXEL_MM``."""
        factor = round(BLOCK_MM / PIXEL_MM / scale)
        intensity = filters.resize(self.pixels, ((self.mask.shape - self.padding.sum(1)) * factor).tolist())
        intensity -= self.low
        intensity /= self.high - self.low
        return np.pad(
            intensity.clip(_MIN_INTENSITY, _MAX_INTENSITY, out=intensity), self.padding * factor, "edge"
        )


def extract_tissue(image: Mammogram, anatomy: Anatomy, include: Box | None = None) -> Tissue:
    """Crop an image to its breast.

    Args:
        image, anatomy: A mammogram or a region of one, and its masks.
        include: A box to retain even if it is outside the breast mask.
    """
    shape = np.maximum(np.rint(np.multiply(image.shape, image.spacing_mm) / BLOCK_MM), 1).astype(int)
    block_pixels = image.shape / shape
    breast = anatomy.at(shape.tolist()).breast
    if not breast.any():
        breast = ~breast
    mask = breast.copy()
    if include is not None:
        corner, sides = np.reshape(include, (2, 2)) / block_pixels
        mask[*map(slice, np.floor(corner).clip(0).astype(int), np.ceil(corner + sides).astype(int))] = True
    mask = morphology.dilate(mask, morphology.disk(_MARGIN_BLOCKS))
    rows, cols = masks.bounds(mask)
    mask, breast = mask[rows, cols], breast[rows, cols]
    start, stop = np.rint([(rows.start, cols.start), (rows.stop, cols.stop)] * block_pixels).astype(int)
    pixels = np.ascontiguousarray(image.pixels[*map(slice, start, stop)])
    if image.padding is not None and (is_filler := image.padding[*map(slice, start, stop)]).any():
        pixels = np.where(is_filler, pixels.min(where=~is_filler, initial=pixels.max()), pixels)

    interior = morphology.erode(breast, morphology.disk(_SKIN_BLOCKS))
    if (
        anatomy.cropped and breast.all()
    ):  # a region's range is too narrow to leave room for its calcifications
        low, high = pixels.min(), pixels.max()
    else:
        blocks = filters.resize(pixels, mask.shape)
        low, high = np.percentile(blocks[interior if interior.any() else breast], [1, 99.5])
    low, high = float(low), float(high)
    if high <= low:
        high = low + (float(pixels.max()) - float(pixels.min()) or 1)
    padding = np.array(
        [(_CELL_BLOCKS, _CELL_BLOCKS + -side % (LARGE_SCALE * _CELL_BLOCKS)) for side in mask.shape]
    )
    step = (stop - start) / mask.shape / BLOCK_MM
    return Tissue(pixels, low, high, np.pad(mask, padding), padding, start - 0.5 - CELL_MM * step, step)
