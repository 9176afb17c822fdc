"""Resamples the breast for the search for microcalcifications, in strips that bound the memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mammocad import filters, masks, morphology
from mammocad.anatomy import Anatomy
from mammocad.mammogram import Mammogram
from mammocad.methods._steps.grid import disk

CELL_SIDE = 8
"""The pixels per side of a cell of ``Strip.is_searched``."""

COARSE_MM, FINE_MM = 0.2, 0.1
MAX_FINE_SPACING_MM = 0.125  # nearer to 0.2 mm, a second search only doubles the false positives

_FINE_PENALTY = 1.0  # noise has four times as many chances to pass for a microcalcification
_RESAMPLING_SIGMA, _SHARPENING = 0.5, 1.5  # of an unsharp mask
_STRIP_CELL_COUNT = 32_000  # two million pixels
_OVERLAP_CELLS = 4  # for the noise's median filter, and for a patch
_MIN_DETAIL_SIDE = 19


@dataclass(frozen=True)
class Strip:
    """The bounding box of the breast, or of a part of a large one, resampled.

    Attributes:
        intensity: Its float32 pixels.
        is_searched: True in the cells that are clear of the skin and of the image's edge.
        corner, scale: Its first pixel's corner, and the size of its pixels, in the image's pixels.
        penalty: What is subtracted from the logits of its candidates.
    """

    intensity: np.ndarray
    is_searched: np.ndarray
    corner: np.ndarray
    scale: np.ndarray
    penalty: float = 0

    def to_image(self, peaks: np.ndarray) -> np.ndarray:
        """Convert the indices of its pixels to positions in the image."""
        return self.corner + (peaks + 0.5) * self.scale


def cut_strips(image: Mammogram, anatomy: Anatomy) -> Iterator[Strip]:
    """Yield the breast at 0.2 mm and, if it has finer detail, again at 0.1 mm.

    There smaller microcalcifications look as larger ones do at 0.2 mm, so one network serves both.
    """
    yield from map(_sharpen, resample_breast(image, anatomy, COARSE_MM))
    if max(image.spacing_mm) <= MAX_FINE_SPACING_MM:
        for strip in filter(_has_fine_detail, resample_breast(image, anatomy, FINE_MM)):
            yield replace(strip, penalty=_FINE_PENALTY)


def resample_breast(image: Mammogram, anatomy: Anatomy, pixel_mm: float) -> Iterator[Strip]:
    """Yield the breast at ``pixel_mm``. Pixels that are nearly that size, or coarser, are unchanged."""
    shape, spacing = np.array(image.shape), np.array(image.spacing_mm)
    zoom = np.where(spacing < 0.9 * pixel_mm, spacing / pixel_mm, 1)
    breast = anatomy.at(np.maximum(np.rint(shape * zoom / CELL_SIDE), 1).astype(int).tolist()).breast
    is_searched = morphology.erode(breast, disk(1))
    if not is_searched.any():
        is_searched = np.ones_like(breast)
    rows = np.flatnonzero(is_searched.any(1))
    count = -(-len(rows) * np.count_nonzero(is_searched.any(0)) // _STRIP_CELL_COUNT)
    for strip_rows in np.array_split(rows, min(int(count), len(rows))):
        cells = np.zeros_like(is_searched)
        cells[strip_rows] = is_searched[strip_rows]
        vertical, horizontal = masks.bounds(cells)
        first = np.maximum(np.array([vertical.start, horizontal.start]) - _OVERLAP_CELLS, 0)
        last = np.minimum(np.array([vertical.stop, horizontal.stop]) + _OVERLAP_CELLS, cells.shape)
        start, stop = first * shape // cells.shape, -(-last * shape // cells.shape)
        size = np.maximum(np.rint((stop - start) * zoom), 1).astype(int)
        intensity = filters.resize(image.pixels[*map(slice, start, stop)], tuple(size))
        yield Strip(intensity, cells[*map(slice, first, last)], start - 0.5, (stop - start) / size)


def _sharpen(strip: Strip) -> Strip:
    """Undo the blur along each axis that was resampled: it flattens spots of one or two pixels."""
    is_resampled = strip.scale > 1
    if not is_resampled.any():
        return strip
    intensity = filters.gaussian(strip.intensity, tuple(_RESAMPLING_SIGMA * is_resampled))
    intensity -= strip.intensity
    intensity *= -_SHARPENING
    intensity += strip.intensity
    return replace(strip, intensity=intensity)


def _has_fine_detail(strip: Strip) -> bool:
    """Whether the pixels hold more than an enlargement of coarser ones would.

    The measure is the chequered part of each 2 x 2 block, in the middle of the tissue, against the same at
    half the resolution: 2 for white noise, 0.7 to 1.5 on fine images, and about 0.45 after interpolation.
    """
    middle = (np.argwhere(strip.is_searched).mean(0) + 0.5) / strip.is_searched.shape * strip.intensity.shape
    start, stop = np.maximum(np.floor(middle) - 128, 0).astype(int), np.ceil(middle).astype(int) + 128
    fine = strip.intensity[*map(slice, start, stop)]
    if min(fine.shape) < _MIN_DETAIL_SIDE:
        return False
    coarse = filters.resize(fine, (len(fine) // 2, fine.shape[1] // 2))
    fine_size, coarse_size = (np.abs(np.diff(np.diff(plane, axis=0))).mean() for plane in (fine, coarse))
    return bool(fine_size > 0.65 * coarse_size)
