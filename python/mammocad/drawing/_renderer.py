"""Converts an image's pixels to display intensities, and blanks what lies outside the breast."""

import math

import numpy as np

from mammocad import anatomy, filters, masks, morphology
from mammocad._image_check import CheckedImage, check_image
from mammocad._image_check._rotation import rotate_image
from mammocad._support._cached import cached_property
from mammocad._support.errors import InputError
from mammocad.mammogram import Mammogram

_MASK_SPACING_MM = 1.0
_SKIN_MARGIN_MM = 3  # covers the mask's error at the skin line and the nipple

Window = tuple[slice, slice]


class Renderer:
    """Renders an image as a positive, oriented as stored. Reuse it to segment the breast only once."""

    def __init__(self, image: Mammogram) -> None:
        try:
            self.checked = check_image(image)
        except InputError:  # such as a custom method's input, which need not be a mammogram
            turns = image.quarter_turns or 0
            self.checked = CheckedImage(rotate_image(image, turns), turns)
        self.image = self.checked.to_stored_image()

    @staticmethod
    def wrap(image: "Mammogram | Renderer") -> "Renderer":
        return image if isinstance(image, Renderer) else Renderer(image)

    def render(self, shape: tuple[int, int], window: Window | None = None) -> np.ndarray:
        """Return the image, or its ``window``, as uint8 of ``shape``. Burnt-in text is blanked."""
        if window is None:
            visible = self.compute_visible_mask(shape)
        else:
            visible = masks.threshold(self.compute_visible_mask(self.image.shape)[window], shape, 0.5)
        intensities = self.apply_display(shape, window)
        intensities *= visible
        return intensities

    def apply_display(self, shape: tuple[int, int], window: Window | None = None) -> np.ndarray:
        """Return uint8 intensities under the file's display window, or else stretched over their range."""
        pixels = self.image.pixels[window] if window else self.image.pixels
        if shape != pixels.shape:
            pixels = filters.resize(pixels, shape)
        if self.image.display is None:
            return stretch(pixels, *compute_range(self.image.pixels))
        indices = pixels if pixels.dtype.kind == "u" else (pixels + 0.5).astype(np.uint16)
        intensities = np.empty(shape, np.uint8)
        for top in range(0, len(indices), 32):  # NumPy widens indices to 8 bytes; a strip stays in cache
            self.image.display.take(indices[top : top + 32], mode="clip", out=intensities[top : top + 32])
        return intensities

    def compute_visible_mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the breast and a margin around it, as a mask of ``shape``."""
        return masks.threshold(self._coarse_mask, shape, 0.5)

    @cached_property
    def _coarse_mask(self) -> np.ndarray:
        upright = self.checked.image
        shape = [math.ceil(mm / _MASK_SPACING_MM) for mm in np.multiply(upright.shape, upright.spacing_mm)]
        breast = self.checked.to_stored_array(anatomy.segment(upright).at(shape).breast)
        return morphology.dilate(breast, morphology.disk(round(_SKIN_MARGIN_MM / _MASK_SPACING_MM)))


def fit_shape(shape: tuple[int, ...], spacing_mm: tuple[float, float], max_side: int) -> tuple[int, int]:
    """Return a shape with square pixels, no finer than ``spacing_mm`` and at most ``max_side`` a side.

    >>> fit_shape((800, 800), (0.3, 0.15), 1000)
    (1000, 500)
    """
    height, width = shape[0] * spacing_mm[0], shape[1] * spacing_mm[1]
    mm = max(min(spacing_mm), max(height, width) / max_side)
    return max(1, round(height / mm)), max(1, round(width / mm))


def compute_range(values: np.ndarray) -> tuple[float, float]:
    """Return the range without outliers, with headroom for microcalcifications in the densest tissue."""
    step = max(1, math.isqrt(values.size) // 200)
    sample = np.sort(values[::step, ::step], axis=None)
    low, high = float(sample[len(sample) // 1000]), float(sample[-1 - len(sample) // 2000])
    maximum = float(values.max())
    return (low, min(maximum, high + 0.25 * (high - low))) if low < high else (float(values.min()), maximum)


def stretch(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map ``low``..``high`` linearly to uint8."""
    scaled = np.subtract(values, low, dtype=np.float32)
    scaled *= 255.99 / (high - low or 1)
    return scaled.clip(0, 255, out=scaled).astype(np.uint8)
