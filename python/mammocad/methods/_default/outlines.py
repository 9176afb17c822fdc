"""Outlines a lesion whose centre and rough size are known. Points are in the tissue's millimetres."""

import numpy as np

from mammocad import filters
from mammocad.methods._default.channels import PIXEL_MM

_RAY_COUNT = 48
_ROI_SIDE = 64  # in pixels; the ROI is twice as wide as the mass
_RADII = np.geomspace(0.5, 1.5, 25)  # in units of the expected radius
_ANGLES = np.linspace(0, 2 * np.pi, _RAY_COUNT, endpoint=False)
_DIRECTIONS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=1)
_SAMPLES = (_ROI_SIDE / 2 + _ROI_SIDE / 4 * _DIRECTIONS.T[..., None] * _RADII).astype(int)
_SIZE_PENALTY = 5 * np.log(_RADII / 0.92) ** 2  # the sizes were learned from boxes, which are a little loose
_CURVATURE_PENALTY = 0.2 * np.subtract.outer(*[np.arange(len(_RADII))] * 2) ** 2
_CLUSTER_MARGIN_MM = 1.0


def trace_mass(planes: np.ndarray, centre: np.ndarray, size_mm: float) -> np.ndarray:
    """Return the vertices of a mass's outline.

    Dynamic programming picks one radius on each of 48 rays: the path along which the intensity falls most
    steeply outwards, less penalties for curvature and for deviating from the expected size.
    """
    intensity, contrast = _crop_roi(planes[:2], centre, size_mm)
    profiles = filters.gaussian(filters.resize(intensity + contrast / 2, (_ROI_SIDE, _ROI_SIDE)), 1.2)[
        *_SAMPLES
    ]
    fall = -np.gradient(filters.gaussian(profiles, (0, 1)), _RADII, axis=1)
    cost = _SIZE_PENALTY - (fall / (fall.std() or 1)).clip(-3, 3)
    # A quarter of a circle before the start and after the end lets the path close on itself.
    lead = _RAY_COUNT // 4
    total, choices = np.zeros(len(_RADII)), []
    for ray in range(-lead, _RAY_COUNT + lead):
        options = total + _CURVATURE_PENALTY
        choices.append(options.argmin(axis=1))
        total = options.min(axis=1) + cost[ray % _RAY_COUNT]
    path = [total.argmin()]
    for choice in choices[:0:-1]:
        path.append(choice[path[-1]])
    radii = _RADII[path[::-1][lead:-lead]]
    radii = (np.roll(radii, 1) + 2 * radii + np.roll(radii, -1)) / 4
    return centre + _DIRECTIONS * radii[:, None] * size_mm / 2


def trace_cluster(positions: np.ndarray) -> np.ndarray:
    """Return the vertices of a convex outline around a cluster's microcalcifications."""
    return positions[(positions @ _DIRECTIONS.T).argmax(0)] + _CLUSTER_MARGIN_MM * _DIRECTIONS


def _crop_roi(planes: np.ndarray, centre: np.ndarray, radius_mm: float) -> np.ndarray:
    """Return the square around a point, with the planes' edges replicated."""
    pixel_mm = 2 * PIXEL_MM
    side = round(2 * radius_mm / pixel_mm)
    start = np.rint(centre / pixel_mm - side / 2).astype(int)
    rows, cols = (start[:, None] + np.arange(side)).clip(0, np.subtract(planes.shape[1:], 1)[:, None])
    return planes[:, rows[:, None], cols]
