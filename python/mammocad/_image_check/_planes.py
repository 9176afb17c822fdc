"""The inputs of the two networks. Inverting an image negates each of them, and gain and offset cancel."""

import numpy as np

from mammocad import filters

THUMBNAIL_SHAPE = (80, 80)


def compute_layout_planes(thumbnail: np.ndarray) -> np.ndarray:
    """Return two planes: the intensity, and its local detail on a scale that shows a faint skin line."""
    values = np.sort(thumbnail, axis=None)
    low, high = values[values.size // 100], values[-1 - values.size // 100]
    intensity = ((thumbnail - (low + high) / 2) / (high - low or np.ptp(values) or 1)).clip(-0.75, 0.75)
    detail = intensity - filters.gaussian(intensity, 1.2)
    return np.stack([3 * intensity, np.arcsinh(200 * detail) / 2])


def compute_texture_planes(patch: np.ndarray) -> np.ndarray:
    """Return one plane: the detail of ``patch`` over its local amplitude."""
    patch = patch - patch.mean()
    detail = patch - filters.gaussian(patch, 5)
    magnitude = np.abs(detail)
    amplitude = filters.gaussian(magnitude, 8) + (0.2 * magnitude.mean() or 1)
    return (detail / amplitude).clip(-8, 8)[None]
