"""The stages of a method, as the panels of one figure."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from mammocad import filters
from mammocad.drawing._marks import load_font
from mammocad.drawing._overlay import overlay
from mammocad.drawing._renderer import Renderer, compute_range, stretch
from mammocad.findings import Finding
from mammocad.mammogram import Mammogram

_PANEL_SIDE = 720
_LABEL_COLOURS = np.frombuffer(bytes.fromhex("e69f00 56b4e9 009e73 f0e442 0072b2 d55e00 cc79a7"), np.uint8)


def stage_sheet(
    image: Mammogram | Renderer, findings: Sequence[Finding], stages: Mapping[str, np.ndarray]
) -> Image.Image:
    """Draw the input, each stage of a method and the result as lettered panels.

    Args:
        image: As for ``overlay``.
        findings: As for ``overlay``.
        stages: The arrays that ``mammocad.detect`` returned in ``stages``. A bool array is a mask, an int32
            or int64 array holds labels, and any other is stretched over its range.

    Returns:
        An RGB image.
    """
    renderer = Renderer.wrap(image)
    result = overlay(renderer, findings, _PANEL_SIDE)
    shape, (rows, cols) = (result.height, result.width), renderer.image.shape
    panels = [("Input", Image.fromarray(renderer.render(shape)))]
    for title, stage in stages.items():
        if math.isclose(stage.shape[0] / stage.shape[1], rows / cols, rel_tol=0.02):
            panel = _render_stage(stage, shape)
            panel[~renderer.compute_visible_mask(shape)] = 0
        else:  # a region keeps its aspect ratio
            scale = min(shape[0] / stage.shape[0], shape[1] / stage.shape[1])
            height, width = (max(1, round(scale * side)) for side in stage.shape[:2])
            panel = _render_stage(stage, (height, width))
        panels.append((title, Image.fromarray(panel)))
    panels.append(("Findings", result))
    column_count = math.ceil(len(panels) / math.ceil(len(panels) / 5))
    width, height = max(shape[1], 440) + 12, shape[0] + 48
    size = column_count * width + 12, math.ceil(len(panels) / column_count) * height + 12
    sheet = Image.new("RGB", size, "#1c2026")
    for index, (title, rendering) in enumerate(panels):
        left, top = 12 + index % column_count * width, 12 + index // column_count * height
        sheet.paste(rendering, (left, top))
        caption = f"({chr(ord('a') + index % 26)}) {title}"
        ImageDraw.Draw(sheet).text((left, top + shape[0] + 8), caption, "white", load_font(20))
    return sheet


def _render_stage(stage: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if stage.ndim == 3:
        planes = [filters.resize(plane, shape) for plane in np.moveaxis(stage, 2, 0)]
        return np.rint(np.dstack(planes)).astype(np.uint8)
    if stage.dtype.kind == "b" or (stage.dtype.kind in "iu" and stage.itemsize > 2):
        for axis in (0, 1):  # maximum pooling keeps an object of one pixel visible
            starts = np.arange(shape[axis]) * stage.shape[axis] // shape[axis]
            stage = np.maximum.reduceat(stage, starts, axis)
        if stage.dtype.kind == "b":
            return stage * np.uint8(255)
        colours = _LABEL_COLOURS.reshape(-1, 3)
        return colours[(stage - 1) % len(colours)] * (stage > 0)[..., None]
    values = stage.astype(np.float32)
    is_finite = np.isfinite(values)
    values[~is_finite] = values[is_finite].min() if is_finite.any() else 0
    values = filters.resize(values, shape)
    return stretch(values, *compute_range(values))
