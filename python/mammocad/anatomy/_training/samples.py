"""Builds the segmentation network's training samples from labelled and unlabelled images."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mammocad import filters
from mammocad.anatomy._training import labels
from mammocad.mammogram import Mammogram

SAMPLE_ROWS = 192


@dataclass(frozen=True)
class Sample:
    """An image of ``SAMPLE_ROWS`` rows with its chest wall on the left, and float32 planes of its size.

    Attributes:
        pixels: Intensities in 0..1.
        targets: The fraction of each pixel that is breast and muscle, and the region that holds the nipple.
        weights: Where the breast target and the muscle target are known.
        protrusion: The nipple in profile, which augmentation can erase.
        skin_depth: The distance from the skin in millimetres.
        is_digital: Whether the image is a processed digital image rather than scanned film.
    """

    pixels: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    protrusion: np.ndarray
    skin_depth: np.ndarray
    is_digital: bool


def resample_image(image: Mammogram) -> np.ndarray:
    """Return an 8-bit image with pixels of ``labels.LABEL_SPACING_MM`` and intensities in 0..1."""
    extent_mm = np.multiply(image.shape, image.spacing_mm)
    return (
        filters.resize(image.pixels, np.rint(extent_mm / labels.LABEL_SPACING_MM).astype(int).tolist()) / 255
    )


def build_labelled_sample(pixels: np.ndarray, breast: np.ndarray, muscle: np.ndarray) -> Sample:
    """Build a sample from a film and its published masks.

    Tissue fades into air over several millimetres, and the published masks cut that slope at a different
    height in each film. The skin line is therefore moved two thirds of the way to a fixed intensity.
    """
    if _has_wall_on_right(breast):
        pixels, breast, muscle = pixels[:, ::-1], breast[:, ::-1], muscle[:, ::-1]
    air, white = np.percentile(pixels, [15, 98])
    excess = ((pixels - air) / (white - air) / 0.08 - 1) * 4
    skin = ndimage.binary_dilation(breast, iterations=6) & ndimage.binary_dilation(~breast, iterations=9)
    blended = np.where(skin, (breast + 1 + np.tanh(excess)) / 3, breast)
    return _build_sample(pixels, blended, muscle, np.ones((2, *pixels.shape)), is_digital=False)


def build_unlabelled_sample(pixels: np.ndarray, *, is_digital: bool, has_muscle: bool) -> Sample:
    """Build a sample whose labels are derived by the rules in ``labels``."""
    if not is_digital and pixels[:, [0, -1]].max() < 0.02:  # mini-MIAS pads its films on both sides
        exposed = np.flatnonzero(pixels.max(0) > 0.02)
        pixels = pixels[:, exposed[0] : exposed[-1] + 1]
    threshold = 0.01 if is_digital else np.percentile(pixels, 70) / 2 + 0.03
    if _has_wall_on_right(labels.find_largest_component(pixels > threshold)):
        pixels = pixels[:, ::-1]
    if is_digital:
        breast, known = labels.label_digital_breast(pixels), np.ones(pixels.shape, bool)
    else:
        breast, known = labels.label_film_breast(pixels)
    muscle = labels.label_muscle(pixels, breast) if has_muscle else np.zeros_like(breast)
    muscle_known = known | breast
    if muscle is None:
        row, col = np.ogrid[: pixels.shape[0], : pixels.shape[1]]
        muscle, muscle_known = np.zeros_like(breast), ~breast | (row / len(pixels) + col / 200 > 0.9)
    return _build_sample(pixels, breast, muscle, np.stack([known, muscle_known]), is_digital)


def _has_wall_on_right(breast: np.ndarray) -> bool:
    heights = np.trim_zeros(breast.sum(0))
    return bool(heights[-len(heights) // 3 :].mean() > heights[: len(heights) // 3 + 1].mean())


def _build_sample(
    pixels: np.ndarray, breast: np.ndarray, muscle: np.ndarray, weights: np.ndarray, is_digital: bool
) -> Sample:
    mask = breast > 0.5
    depth = ndimage.distance_transform_edt(np.pad(mask, ((0, 0), (0, 1))))[:, :-1] * labels.LABEL_SPACING_MM
    protrusion = labels.label_nipple(mask)
    row, col = np.ogrid[: mask.shape[0], : mask.shape[1]]
    if protrusion is None:
        # The nipple is somewhere under the skin at the front of the breast.
        protrusion = np.zeros_like(mask)
        front = np.flatnonzero(mask[len(mask) // 4 : -10].any(0))[-1]
        nipple = mask & (depth < 5) & (col > 0.88 * front - 3) & (row > len(mask) // 4)
    else:
        rows, cols = np.nonzero(protrusion & ndimage.binary_dilation(mask & ~protrusion))
        nipple = np.hypot(row - rows.mean(), col - cols.mean() + 1.5) < 3.5
    shape = SAMPLE_ROWS, round(SAMPLE_ROWS * mask.shape[1] / mask.shape[0])
    planes = np.stack(
        [
            filters.resize(plane.astype(np.float32), shape)
            for plane in (pixels, breast, muscle, nipple, *weights, protrusion, depth)
        ]
    )
    return Sample(planes[0], planes[1:4], planes[4:6], planes[6], planes[7], is_digital)
