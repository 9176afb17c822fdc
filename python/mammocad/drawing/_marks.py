"""The colour, size and label position of a finding's mark, in a raster image or on a page."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mammocad.findings import Finding

COLOURS = {"calcifications": "#ffd23f", "mass": "#4cc9f0", "truth": "#ff5fa2"}

_MAX_LABELS = 200  # more are illegible, and layout time is quadratic
_DIRECTIONS = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1)])  # best first


def compute_mark_radius_mm(finding: Finding) -> float:
    """Return the radius of a finding's mark, which stays clear of the lesion's margin."""
    return max(1.15 * finding.radius_mm + 1.5, 4)


class Mark(NamedTuple):
    """A ring around a mass or a square around a cluster, in the units of the canvas."""

    finding: Finding
    label: str
    x: float
    y: float
    radius: float


class LabelPosition(NamedTuple):
    """A label touches ``x``, ``y``; its centre is ``dx_em`` and ``dy_em`` font sizes from that point.

    In a smaller font it therefore stays on its mark and inside the area allocated to it.
    """

    x: float
    y: float
    dx_em: float
    dy_em: float


def position_labels(
    marks: Sequence[Mark], size: tuple[float, float], font_size: float
) -> list[LabelPosition | None]:
    """Return each label's position on a canvas of ``size`` (width, height); ``None`` if it does not fit.

    Earlier marks have priority. Of the eight positions around a mark that overlap no other label, each takes
    the one that covers the smallest area of any mark.
    """
    marks, unlabelled = marks[:_MAX_LABELS], marks[_MAX_LABELS:]
    centres = np.reshape([(mark.x, mark.y) for mark in marks], (-1, 2))
    radii = np.reshape([mark.radius for mark in marks], (-1, 1))
    label_centres, half_sizes = np.zeros((2, len(marks), 2))
    positions: list[LabelPosition | None] = []
    for index, mark in enumerate(marks):
        half = np.multiply((0.53 * len(mark.label) + 0.3, 1.4), font_size / 2)
        is_diagonal = _DIRECTIONS.all(axis=1) & (mark.finding.kind == "mass")
        distances = np.where(is_diagonal, math.sqrt(0.5), 1) * mark.radius
        candidates = (centres[index] + _DIRECTIONS * (distances[:, None] + half)).clip(half, size - half)
        is_free = _compute_overlap(candidates, half, label_centres, half_sizes) == 0
        if not is_free.any():
            positions.append(None)
            continue
        covered = np.round(_compute_overlap(candidates, half, centres, radii) / half.prod(), 1)
        best = np.where(is_free, covered, np.inf).argmin()
        label_centres[index], half_sizes[index] = candidates[best], half
        offset = _DIRECTIONS[best] * half
        positions.append(LabelPosition(*(candidates[best] - offset).tolist(), *(offset / font_size).tolist()))
    return positions + [None] * len(unlabelled)


def draw_marks(canvas: Image.Image, marks: Sequence[Mark]) -> None:
    """Draw marks and their labels on an RGB image, the first mark on top."""
    context = ImageDraw.Draw(canvas)
    line_width, font_size = compute_line_width(canvas), max(14, max(canvas.size) // 64)
    for finding, _, x, y, radius in reversed(marks):
        draw = context.ellipse if finding.kind == "mass" else context.rectangle
        for margin, colour in ((1, "black"), (0, COLOURS[finding.kind])):
            outer = radius + margin
            draw((x - outer, y - outer, x + outer, y + outer), None, colour, line_width + 2 * margin)
    for mark, position in zip(marks, position_labels(marks, canvas.size, font_size), strict=True):
        if position:
            centre = position.x + position.dx_em * font_size, position.y + position.dy_em * font_size
            colour, font = COLOURS[mark.finding.kind], load_font(font_size)
            context.text(centre, mark.label, colour, font, "mm", stroke_width=2, stroke_fill="black")


def compute_line_width(canvas: Image.Image) -> int:
    return max(2, round(max(canvas.size) / 600))


@cache
def load_font(size: int) -> Any:
    return ImageFont.load_default(size)


def _compute_overlap(
    centres: np.ndarray, half_size: np.ndarray, other_centres: np.ndarray, other_half_sizes: np.ndarray
) -> np.ndarray:
    """Return the area of the other boxes that each box covers."""
    low = np.maximum((centres - half_size)[:, None], other_centres - other_half_sizes)
    high = np.minimum((centres + half_size)[:, None], other_centres + other_half_sizes)
    return (high - low).clip(0).prod(axis=2).sum(axis=1)
