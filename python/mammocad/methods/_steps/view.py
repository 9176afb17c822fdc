"""Normalises the orientation, intensity scale and pixel spacing of an image."""

import math
from dataclasses import dataclass

import numpy as np

from mammocad import anatomy, filters, greys, masks, morphology, texture
from mammocad._support.errors import InputError
from mammocad.findings import Box
from mammocad.mammogram import Mammogram
from mammocad.methods._steps.grid import Grid, disk

WORKING_SPACING_MM = 0.2
MAX_CALCIFICATION_SPACING_MM, MAX_MASS_SPACING_MM = 0.22, 1.0
MIN_SIDE_MM = 5.0
# The skin line and the edge of the film imitate lesions, so this much of the breast is left out.
SKIN_MARGIN_MM = 3.0

# Where the 1st and 99th percentiles of the tissue lie on a typical 8-bit film: full image, 50 mm ROI.
_FULL_IMAGE_RANGE, _ROI_RANGE = (10, 210), (110, 210)
# The mean distance of a noisy film's intensities, on that scale, from their blur of one pixel.
_MAX_NOISE = 1.5
_SAMPLES_PER_SIDE = 128
_EDGE_GRID_MM = 1.0
_SKIN_MARGIN = round(SKIN_MARGIN_MM / _EDGE_GRID_MM)


@dataclass(frozen=True)
class View:
    """The breast's bounding box at a working pixel size.

    Attributes:
        intensity: float32 levels on the scale of an 8-bit film, from 0; the brightest may pass 255.
        breast: The breast with its muscle, less ``SKIN_MARGIN_MM`` at its edge.
    """

    intensity: np.ndarray
    breast: np.ndarray
    grid: Grid
    _anatomy: anatomy.Anatomy
    _crop: tuple[slice, slice]

    @property
    def muscle(self) -> np.ndarray:
        return self._anatomy.pectoral[self._crop]

    @property
    def dense(self) -> np.ndarray:
        return self._anatomy.dense[self._crop]

    @property
    def tissue(self) -> np.ndarray:
        """The breast without the muscle."""
        return self.breast > self.muscle

    def rasterise_box(self, box: Box) -> np.ndarray:
        """The pixels that a box in the file touches."""
        axes = []
        for axis, count in enumerate(self.intensity.shape):
            step, start, size = self.grid.step[axis], box[axis], box[axis + 2]
            offset = self.grid.origin[axis] + step * np.arange(count) - (start + (size - 1) / 2)
            axes.append(np.abs(offset) < (size + abs(step)) / 2)
        return np.outer(*axes)


class NormalisedImage:
    """An image mirrored so that its brighter half is on the left, with its anatomy and intensity range.

    An image and its mirror image normalise identically, so every later step treats them alike.
    """

    def __init__(self, image: Mammogram) -> None:
        self.extent_mm = image.shape[0] * image.spacing_mm[0], image.shape[1] * image.spacing_mm[1]
        if min(self.extent_mm) < MIN_SIDE_MM:
            raise InputError(
                f"{image.name}: a region {min(self.extent_mm):.2g} mm across is too small; "
                f"give at least {MIN_SIDE_MM:g} mm, or check the spacing"
            )
        stride = max(min(image.shape) // _SAMPLES_PER_SIDE, 1)
        self.mirrored = _sum_left_half(image.pixels[:, ::-1], stride) > _sum_left_half(image.pixels, stride)
        self.image = _mirror_image(image) if self.mirrored else image
        self.anatomy = anatomy.segment(self.image)

        inner = morphology.erode(
            self.anatomy.at(self._compute_shape(_EDGE_GRID_MM)).breast, disk(_SKIN_MARGIN)
        )
        if not self.anatomy.cropped:  # a region's sides are not edges
            inner[:_SKIN_MARGIN] = inner[-_SKIN_MARGIN:] = False
            inner[:, :_SKIN_MARGIN] = inner[:, -_SKIN_MARGIN:] = False
        self._inner_breast = inner

        sample = self.image.pixels[stride // 2 :: stride, stride // 2 :: stride]
        breast = self.anatomy.at(sample.shape).breast
        count = int(np.count_nonzero(breast))
        if not count or not np.count_nonzero(inner):
            raise InputError(
                f"{image.name}: too little breast tissue was found; check the image and its spacing"
            )
        low, high = greys.ranked(sample, [count // 100, -1 - count // 100], mask=breast)
        black, white = _ROI_RANGE if count == breast.size else _FULL_IMAGE_RANGE
        self.gain = (white - black) / (high - low or float(np.ptp(self.image.pixels.astype(float))))
        if self.anatomy.cropped:
            # Uniform tissue has a narrow range, and stretching it would make noise resemble lesions.
            self.gain /= max(self.gain * self._estimate_noise() / _MAX_NOISE, 1)
        self.offset = (black + white - (low + high) * self.gain) / 2

    def mirror_box(self, box: Box) -> Box:
        """A box of the file, in the pixels of ``image``."""
        top, left, height, width = box
        return (top, self.image.shape[1] - left - width, height, width) if self.mirrored else box

    def view(self, pixel_mm: float, *, multiple: int = 1) -> View:
        """Resample to square pixels, and crop to the breast with sides that are a ``multiple``."""
        shape = self._compute_shape(pixel_mm, multiple)
        breast = self._resample_breast(shape)
        margin = math.ceil(SKIN_MARGIN_MM / pixel_mm)
        rows, cols = (
            _expand_span(*pair, margin, multiple) for pair in zip(masks.bounds(breast), shape, strict=True)
        )
        pixels = self.image.pixels if shape == self.image.shape else filters.resize(self.image.pixels, shape)
        # A digital image's air lies far below 0, and filters would ring at such a step.
        intensity = greys.rescale(pixels[rows, cols], self.gain, self.offset)

        height, width = self.image.shape
        vertical, horizontal = height / shape[0], width / shape[1]
        top, left = vertical * (rows.start + 0.5) - 0.5, horizontal * (cols.start + 0.5) - 0.5
        if self.mirrored:
            left, horizontal = width - 1 - left, -horizontal
        grid = Grid(*np.array([(top, left), (vertical, horizontal), self.image.spacing_mm, (height, width)]))
        return View(intensity, breast[rows, cols], grid, self.anatomy.at(shape), (rows, cols))

    def _estimate_noise(self) -> float:
        shape = self._compute_shape(WORKING_SPACING_MM)
        intensity = filters.resize(self.image.pixels, shape)
        return float(np.abs(intensity - filters.gaussian(intensity, 1))[self._resample_breast(shape)].mean())

    def _resample_breast(self, shape: tuple[int, int]) -> np.ndarray:
        return masks.threshold(self._inner_breast, shape, 0.5)

    def _compute_shape(self, pixel_mm: float, minimum: int = 1) -> tuple[int, int]:
        rows, cols = (max(round(side / pixel_mm), minimum) for side in self.extent_mm)
        return rows, cols


def grey_levels(intensity: np.ndarray, levels: int = 256) -> np.ndarray:
    """Quantise a view's intensities to integers below ``levels``."""
    return texture.quantize(intensity, levels, range=(0, 256))


def downsample_mask(mask: np.ndarray, side: int) -> np.ndarray:
    """Which blocks of this side lie wholly in a mask whose own sides are multiples of it."""
    return masks.threshold(mask, (mask.shape[0] // side, mask.shape[1] // side), 0.999)


def _sum_left_half(pixels: np.ndarray, stride: int) -> float:
    return float(pixels[::stride, : pixels.shape[1] // 2 : stride].astype(float).sum())


def _mirror_image(image: Mammogram) -> Mammogram:
    padding = None if image.padding is None else image.padding[:, ::-1]
    return Mammogram(image.pixels[:, ::-1], image.spacing_mm, name=image.name, padding=padding)


def _expand_span(span: slice, count: int, margin: int, multiple: int) -> slice:
    """Add a margin to ``span`` and round its length to a ``multiple``. An empty span is the full axis."""
    start, stop = max(span.start - margin, 0), min((span.stop or count) + margin, count)
    length = min(-((start - stop) // multiple), count // multiple) * multiple
    start = min(start, count - length)
    return slice(start, start + length)
