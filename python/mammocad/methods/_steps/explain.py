"""Renderings of a method's stages."""

from collections.abc import Mapping, Sequence

import numpy as np

from mammocad import morphology
from mammocad.methods._protocol import Stages
from mammocad.methods._steps.grid import Grid, disk
from mammocad.methods._steps.view import grey_levels


def add_stages(stages: Stages, grid: Grid, renderings: Mapping[str, np.ndarray]) -> None:
    """Add renderings on ``grid`` to ``stages``, each padded to its position in the full image."""
    to_edge = np.where(grid.step > 0, grid.origin + 0.5, grid.file_shape - 0.5 - grid.origin)
    before = np.rint(to_edge / np.abs(grid.step) - 0.5 + 1e-6).astype(int)
    full = np.rint(grid.file_shape / np.abs(grid.step)).astype(int)
    for title, rendering in renderings.items():
        margins = [*zip(before, (full - before - rendering.shape[:2]).clip(0), strict=True), (0, 0)]
        framed = np.pad(rendering, margins[: rendering.ndim], constant_values=rendering.min())
        stages[title] = framed if grid.step[1] > 0 else framed[:, ::-1]


def add_band_stages(stages: Stages, grid: Grid, title: str, bands: Sequence[np.ndarray]) -> None:
    """Add the magnitude of each of a wavelet level's four bands as a stage."""
    for number, band in enumerate(map(np.abs, bands), 1):
        add_stages(
            stages, grid, {f"{title}, {number}": np.minimum(band / (np.percentile(band, 99.5) or 1), 1)}
        )


def draw_outline(intensity: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return an RGB rendering of ``intensity`` with the boundary of ``mask`` drawn on it."""
    rendering = np.repeat(grey_levels(intensity)[..., None], 3, axis=2).astype(np.uint8)
    rendering[mask & ~morphology.erode(mask, disk(1))] = (255, 64, 32)
    return rendering
