"""The measurements that study analysis needs from an image's pixels, in a form that JSON can hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mammocad import anatomy, filters
from mammocad._image_check import check_image
from mammocad._support.errors import InputError
from mammocad.findings import Finding
from mammocad.mammogram import Mammogram

_GRID_MM = 1.5
_MAP_SHAPE = (8, 12)  # cells along the depth and the offset
_DEFAULT_MUSCLE_SLOPE = 0.3  # the tangent of the muscle's angle to the vertical, for an MLO that shows none


@dataclass(frozen=True)
class ViewSummary:
    """The geometry, density and coarse tissue pattern of one image.

    Breast coordinates are in millimetres from the nipple: the depth towards the chest wall, perpendicular
    to the muscle in MLO, and the offset towards the top of the upright image.

    Attributes:
        tissue_area_mm2: The area of the breast without its muscle.
        density_percent: As in ``Anatomy``.
        nipple: Its ``(row, col)`` in the image as stored. Without it, the attributes below are empty.
        axes: The 2 x 2 matrix that maps a ``(row, col)`` step to a step in depth and offset.
        is_oriented: Whether the file states that a positive offset is lateral (CC) or superior (MLO).
        extent_mm: The tissue's largest depth and largest absolute offset.
        tissue_map: The mean intensity in ``_MAP_SHAPE`` cells that span that extent, in standard deviations
            of the tissue's intensity.
        contrasts: The ``(row, col, contrast)`` of each candidate: its excess intensity in the same unit.
    """

    tissue_area_mm2: float
    density_percent: float | None
    nipple: tuple[float, ...] | None = None
    axes: tuple[tuple[float, ...], ...] = ()
    is_oriented: bool = False
    extent_mm: tuple[float, ...] = ()
    tissue_map: tuple[tuple[float, ...], ...] = ()
    contrasts: tuple[tuple[float, ...], ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, which ``json.dumps`` accepts."""
        return dict(vars(self))

    @staticmethod
    def from_dict(record: Mapping[str, Any]) -> "ViewSummary":
        """The inverse of ``to_dict``, also after a round trip through JSON."""
        return ViewSummary(**{name: _convert_lists(value) for name, value in record.items()})

    def locate_finding(self, finding: Finding) -> np.ndarray:
        """Return a finding's depth and offset."""
        return np.array(self.axes) @ (np.array([finding.row, finding.col]) - self.nipple)

    def get_contrast(self, finding: Finding) -> float:
        """Return the contrast recorded nearest to a finding."""
        return min(
            self.contrasts, key=lambda entry: np.hypot(entry[0] - finding.row, entry[1] - finding.col)
        )[2]

    def sample_tissue(self, relative_position: np.ndarray) -> float:
        """Interpolate ``tissue_map`` at a depth and offset that are fractions of ``extent_mm``."""
        depth, offset = _compute_map_position(relative_position) - 0.5
        profile = [np.interp(offset, np.arange(len(row)), row) for row in self.tissue_map]
        return float(np.interp(depth, np.arange(len(profile)), profile))


def summarize_view(image: Mammogram, findings: Iterable[Finding]) -> ViewSummary:
    """Measure ``image`` and its candidate ``findings``, both in the coordinates of the file as stored."""
    try:
        checked = check_image(image)
    except InputError:  # a custom method may accept an image that shows no recognisable breast
        return ViewSummary(0, None)
    upright = checked.image
    shape = np.maximum(np.rint(np.multiply(upright.shape, upright.spacing_mm) / _GRID_MM), 1).astype(int)
    grid = anatomy.segment(upright).at(shape.tolist())
    tissue = grid.breast > grid.pectoral
    pixels_per_cell = np.divide(upright.shape, shape)
    cell_mm = pixels_per_cell * upright.spacing_mm
    area_mm2 = round(float(tissue.sum() * cell_mm.prod()))
    if grid.nipple is None or not tissue.any():
        return ViewSummary(area_mm2, grid.density_percent)

    upright_axes = _find_axes(grid, tissue, cell_mm, is_oblique=image.view == "MLO")
    nipple = checked.to_stored_points((np.array([grid.nipple]) + 0.5) * pixels_per_cell - 0.5)[0]
    origin, *unit_steps = checked.to_upright_points(np.array([(0.0, 0), (1, 0), (0, 1)]))
    axes = upright_axes @ ((np.array(unit_steps) - origin) * upright.spacing_mm).T

    positions = (np.argwhere(tissue) - grid.nipple) * cell_mm @ upright_axes.T
    values = filters.resize(upright.pixels, grid.shape)[tissue]
    values = (values - values.mean()) / (values.std() or 1)
    extent_mm = np.maximum(np.percentile(np.abs(positions), 98, axis=0), _GRID_MM)
    contrasts = []
    for finding in findings:
        distances = np.hypot(*(positions - axes @ ((finding.row, finding.col) - nipple)).T)
        contrasts.append((finding.row, finding.col, _measure_contrast(values, distances, finding.radius_mm)))
    return ViewSummary(
        area_mm2,
        grid.density_percent,
        _convert_lists(nipple.round(2).tolist()),
        _convert_lists(axes.round(6).tolist()),
        upright.quarter_turns is not None,
        _convert_lists(extent_mm.round(1).tolist()),
        _convert_lists(_average_cells(values, positions / extent_mm).round(2).tolist()),
        _convert_lists(np.round(contrasts, 2).tolist()),
    )


def _find_axes(
    grid: anatomy.Anatomy, tissue: np.ndarray, cell_mm: np.ndarray, is_oblique: bool
) -> np.ndarray:
    """Return the unit vectors of depth and offset, as rows, in the upright image."""
    assert grid.nipple is not None
    posterior = 1 if np.nonzero(tissue)[1].mean() > grid.nipple[1] else -1
    slope = _DEFAULT_MUSCLE_SLOPE * is_oblique
    widths = np.trim_zeros(grid.pectoral.sum(1)) * cell_mm[1]
    if is_oblique and len(widths) > 10:
        slope = float(np.clip(-np.polyfit(np.arange(len(widths)) * cell_mm[0], widths, 1)[0], 0, 1))
    return np.array([(-slope, posterior), (-1, -slope * posterior)]) / np.hypot(1, slope)


def _measure_contrast(values: np.ndarray, distances: np.ndarray, radius_mm: float) -> float:
    radius_mm = max(radius_mm, 2 * _GRID_MM)
    inside, ring = distances < 0.8 * radius_mm, (distances > 1.2 * radius_mm) & (distances < 2 * radius_mm)
    return float(values[inside].mean() - values[ring].mean()) if inside.any() and ring.any() else 0.0


def _compute_map_position(relative_positions: np.ndarray) -> np.ndarray:
    return (relative_positions * (1, 0.5) + (0, 0.5)) * _MAP_SHAPE


def _average_cells(values: np.ndarray, relative_positions: np.ndarray) -> np.ndarray:
    cells = _compute_map_position(relative_positions).astype(int)
    indices, size = np.ravel_multi_index(tuple(cells.T), _MAP_SHAPE, mode="clip"), int(np.prod(_MAP_SHAPE))
    sums, counts = np.bincount(indices, values, size), np.bincount(indices, minlength=size)
    return (sums / np.maximum(counts, 1)).reshape(_MAP_SHAPE)


def _convert_lists(value: Any) -> Any:
    return tuple(map(_convert_lists, value)) if isinstance(value, list) else value
