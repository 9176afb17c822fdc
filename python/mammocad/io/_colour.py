"""Conversion of colour samples to one grey channel, and removal of coloured annotation."""

import numpy as np

from mammocad import morphology
from mammocad._support.errors import InputError
from mammocad.findings import Note
from mammocad.io._decoded import DecodedImage

_MIN_CHROMA = 0.06  # of the maximum sample
_MAX_COLOURED_FRACTION = 0.03
_MIN_TISSUE_LEVEL = 0.15  # of the range of grey levels
_FRINGE_RADIUS = 2  # anti-aliasing and chroma subsampling alter the pixels next to a coloured line
_ANNOTATION_NOTE = Note(
    "coloured_annotation", "coloured annotation was removed; the pixels under it are interpolated"
)


def convert_to_grey(samples: np.ndarray) -> DecodedImage:
    """Convert grey, grey and alpha, RGB or RGBA samples. Coloured pixels are interpolated from grey ones."""
    if samples.ndim == 2 or samples.shape[2] < 3:
        return DecodedImage(samples if samples.ndim == 2 else np.ascontiguousarray(samples[..., 0]))
    red, green, blue = (samples[..., channel] for channel in range(3))
    pixels, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    with np.errstate(all="ignore"):  # NaN and infinity are rejected later
        is_coloured = brightest - pixels > _MIN_CHROMA * float(brightest.max())
    if not is_coloured.any():
        return DecodedImage(pixels)
    if is_coloured.mean() > _MAX_COLOURED_FRACTION:
        raise InputError("it is a colour image, such as a photograph; a mammogram is grey", "colour_image")

    mask = morphology.dilate(is_coloured.view(np.uint8), morphology.disk(_FRINGE_RADIUS)) > 0
    rows, cols = np.nonzero(mask)
    column_order = np.lexsort((rows, cols))
    horizontal = _interpolate_runs(pixels, rows, cols)
    vertical = np.empty_like(horizontal)
    vertical[:, column_order] = _interpolate_runs(pixels.T, cols[column_order], rows[column_order])
    weighted_sum, weight = horizontal[:2] + vertical[:2]
    pixels[rows, cols] = weighted_sum / np.maximum(weight, 1e-9) + (0 if pixels.dtype.kind == "f" else 0.5)

    low, high = float(pixels.min()), float(pixels.max())
    is_on_tissue = pixels[rows, cols] > low + _MIN_TISSUE_LEVEL * (high - low)
    widths = np.minimum(horizontal[2], vertical[2]) - 2 * _FRINGE_RADIUS
    widths = np.sort(widths[is_on_tissue])[::-1]
    # A filled area of width w has about w * w pixels of that width; the corner of a frame has only a few.
    annotation_width = int(np.minimum(widths, np.sqrt(2 * np.arange(len(widths)))).max(initial=0))
    return DecodedImage(pixels, notes=[_ANNOTATION_NOTE], annotation_width=annotation_width)


def _interpolate_runs(pixels: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Interpolate masked pixels, given in row-major order, between the ends of their horizontal runs.

    Returns:
        Three rows: the sum of the two end pixels weighted by inverse distance, the sum of the weights, and
        the length of the run.
    """
    is_start = (np.diff(rows, prepend=-1) != 0) | (np.diff(cols, prepend=-1) != 1)
    run_index = np.cumsum(is_start) - 1
    lengths = np.bincount(run_index)[run_index]
    before = cols[is_start][run_index] - 1
    result = np.zeros((3, len(rows)))
    for end in (before, before + lengths + 1):
        weight = ((end >= 0) & (end < pixels.shape[1])) / np.abs(end - cols)
        result[0] += weight * pixels[rows, end.clip(0, pixels.shape[1] - 1)]
        result[1] += weight
    result[2] = lengths
    return result
