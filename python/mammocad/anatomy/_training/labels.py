"""Derives training labels from pixels by fixed rules. What a rule cannot decide is left unlabelled.

Images have square pixels of ``LABEL_SPACING_MM``, intensities in 0..1, and the chest wall on the left.
"""

import numpy as np
from scipy import ndimage

LABEL_SPACING_MM = 0.8

_MIN_MUSCLE_EDGE_SCORE = 0.5
_NIPPLE_OPENING_RADIUS = 17  # pixels; a nipple is narrower than this disk, and a breast is wider


def find_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return the largest connected component of ``mask``."""
    labels, _ = ndimage.label(mask)
    return labels == np.argmax(np.bincount(labels.ravel(), minlength=2)[1:]) + 1


def label_digital_breast(pixels: np.ndarray) -> np.ndarray:
    """Return the breast mask of a digital image, whose air is 0."""
    padded = np.pad(pixels > 0.01, 6, mode="edge")
    breast = find_largest_component(ndimage.binary_closing(padded, iterations=5)[6:-6, 6:-6])
    # Fat can be as dark as air, so regions enclosed by the breast and the image's edges are filled.
    enclosed = np.pad(breast, ((1, 1), (1, 0)), constant_values=True)
    return ndimage.binary_fill_holes(np.pad(enclosed, ((0, 0), (0, 1))))[1:-1, 1:-1]


def label_film_breast(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a film's breast mask, and where that mask is certain: not at the skin or the film's edges."""
    floor = np.percentile(pixels[pixels > 0], 1)
    breast = find_largest_component(ndimage.binary_opening(pixels > floor + 0.05, iterations=5))
    air = ~ndimage.binary_dilation(breast, iterations=11) | (pixels == 0)
    interior = np.pad(np.ones(np.subtract(pixels.shape, (16, 6)), bool), ((8, 8), (3, 3)))
    tissue = ndimage.binary_opening(breast & (pixels > floor + 0.1), iterations=13) & interior
    return breast & ~air, air | tissue


def label_muscle(pixels: np.ndarray, breast: np.ndarray) -> np.ndarray | None:
    """Return the region left of the best parabolic edge from the top to the chest wall, if it is distinct."""
    rows, cols = pixels.shape
    row_slope, col_slope = np.gradient(ndimage.gaussian_filter(np.log(pixels + 0.1), 1.5))
    interior = ndimage.binary_erosion(breast, iterations=6, border_value=1)
    top_cols, end_rows, bulges = (
        axis.reshape(-1, 1).astype(np.float32)
        for axis in np.meshgrid(
            np.arange(12, min(cols, 130), 3), np.arange(70, 0.85 * rows, 5), np.arange(-0.4, 1.3, 0.2)
        )
    )
    fraction = np.linspace(0.05, 0.97, 24, dtype=np.float32)
    curve_cols = top_cols * (1 - fraction) * (1 + bulges * fraction)
    index = (end_rows * fraction).astype(int) * cols + np.rint(curve_cols).astype(int).clip(0, cols - 1)
    incline = top_cols * (bulges * (1 - 2 * fraction) - 1) / end_rows
    vertical, horizontal = (row_slope * interior).take(index), (col_slope * interior).take(index)
    drop = (incline * vertical - horizontal) / np.hypot(1, incline)
    # The cube of the cosine between the gradient and the curve's normal; weak gradients count for less.
    cosine = drop / np.sqrt(vertical**2 + horizontal**2 + 0.006**2)
    scores = (cosine * cosine**2).mean(1)
    best = np.argmax(scores * np.sqrt(end_rows[:, 0]))
    if scores[best] < _MIN_MUSCLE_EDGE_SCORE:
        return None
    fraction = np.arange(rows)[:, None] / end_rows[best]
    edge = top_cols[best] * (1 - fraction) * (1 + bulges[best] * fraction)
    return breast & (np.arange(cols) < edge) & (fraction < 1)


def label_nipple(breast: np.ndarray) -> np.ndarray | None:
    """Return the mask of a nipple in profile: the only distinct protrusion on the front of the breast."""
    radius = _NIPPLE_OPENING_RADIUS
    padded = np.pad(np.pad(breast, ((0, 0), (0, 2))), ((radius, radius), (2 * radius, 0)), mode="edge")
    core = ndimage.distance_transform_edt(padded) > radius
    height = (ndimage.distance_transform_edt(~core) - radius)[radius:-radius, 2 * radius : -2] * breast
    widths = breast.sum(1)
    height[:, : int(0.6 * widths[len(widths) // 4 :].max())] = 0
    height[: len(widths) // 5] = height[-6:] = 0
    labels, count = ndimage.label(height > 1)
    if not count:
        return None
    peaks = np.array(ndimage.maximum(height, labels, np.arange(1, count + 1)))
    nipple = labels == np.argmax(peaks) + 1
    distinct = 1.6 < peaks.max() < 20 and np.count_nonzero(peaks > 0.7 * peaks.max()) == 1
    return nipple if distinct and 5 < nipple.sum() < 350 else None
