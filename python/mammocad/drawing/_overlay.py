"""An image, or a region of it, with its marks."""

import math
import os
from collections.abc import Iterable, Sequence

import imagecodecs
import numpy as np
from PIL import Image, ImageDraw

from mammocad.drawing._marks import COLOURS, Mark, compute_line_width, compute_mark_radius_mm, draw_marks
from mammocad.drawing._renderer import Renderer, fit_shape
from mammocad.findings import Box, Finding
from mammocad.io import atomic_write
from mammocad.mammogram import Mammogram

_MAX_PAGE_SIDE = 4800


def overlay(
    image: Mammogram | Renderer, findings: Sequence[Finding], longest: int = 1600, truth: Iterable[Box] = ()
) -> Image.Image:
    """Draw a ring around each mass and a square around each cluster, labelled with rank and score.

    Args:
        image: The mammogram. What lies outside the breast is blanked.
        findings: The findings to mark, best first.
        longest: The maximum side of the result, in pixels.
        truth: Ground truth boxes to draw, each ``(top, left, height, width)``.

    Returns:
        An RGB image with square pixels, oriented as stored.
    """
    renderer = Renderer.wrap(image)
    source = renderer.image
    intensities = renderer.render(fit_shape(source.shape, source.spacing_mm, longest))
    return _draw_marks(intensities, source, (0, 0, *source.shape), findings, truth)


def crop(
    image: Mammogram | Renderer,
    box: Box,
    findings: Sequence[Finding] = (),
    size: int = 384,
    truth: Iterable[Box] = (),
) -> Image.Image:
    """Draw a region of interest as ``overlay`` draws the full image.

    Args:
        image: As for ``overlay``.
        box: The region, ``(top, left, height, width)`` in pixels. It is clipped to the image.
        findings: As for ``overlay``.
        size: The longer side of the result, in pixels.
        truth: As for ``overlay``.

    Returns:
        An RGB image with square pixels.
    """
    renderer = Renderer.wrap(image)
    source = renderer.image
    top, left = (min(max(math.floor(box[axis]), 0), source.shape[axis] - 1) for axis in (0, 1))
    window = np.s_[
        top : max(math.ceil(box[0] + box[2]), top + 1), left : max(math.ceil(box[1] + box[3]), left + 1)
    ]
    height, width = source.pixels[window].shape
    extent_mm = np.multiply((height, width), source.spacing_mm)
    rows, cols = (max(1, round(size * side)) for side in extent_mm / extent_mm.max())
    return _draw_marks(
        renderer.render((rows, cols), window), source, (top, left, height, width), findings, truth
    )


def save(rendering: Image.Image | np.ndarray, path: str | os.PathLike[str]) -> None:
    """Write ``rendering`` to ``path`` as a PNG file, atomically.

    Raises:
        OSError: The file cannot be written.
    """
    with atomic_write(path) as file:
        file.write(encode_png(rendering))


def encode_png(rendering: Image.Image | np.ndarray) -> bytes:
    """One fixed filter takes half the time of trying them all."""
    return bytes(imagecodecs.png_encode(np.asarray(rendering), level=1, filter=imagecodecs.PNG.FILTER.UP))


def encode_page_jpeg(image: Mammogram | Renderer) -> bytes:
    """Return the unmarked image for a page, at full resolution up to ``_MAX_PAGE_SIDE``."""
    renderer = Renderer.wrap(image)
    intensities = renderer.render(fit_shape(renderer.image.shape, (1, 1), _MAX_PAGE_SIDE))
    return bytes(imagecodecs.jpeg8_encode(intensities, level=92))


def _draw_marks(
    intensities: np.ndarray, image: Mammogram, region: Box, findings: Sequence[Finding], truth: Iterable[Box]
) -> Image.Image:
    """Draw marks and ground truth boxes on ``intensities``, which show ``region`` of ``image``."""
    canvas = Image.fromarray(intensities).convert("RGB")
    y_scale, x_scale = canvas.height / region[2], canvas.width / region[3]
    for top, left, height, width in truth:
        x, y = (left - region[1]) * x_scale, (top - region[0]) * y_scale
        corners = x, y, x + width * x_scale, y + height * y_scale
        ImageDraw.Draw(canvas).rectangle(corners, outline=COLOURS["truth"], width=compute_line_width(canvas))
    marks = []
    for rank, finding in enumerate(findings, 1):
        x, y = (finding.col + 0.5 - region[1]) * x_scale, (finding.row + 0.5 - region[0]) * y_scale
        radius = compute_mark_radius_mm(finding) / image.spacing_mm[1] * x_scale
        if -radius <= x <= canvas.width + radius and -radius <= y <= canvas.height + radius:
            marks.append(Mark(finding, f"{rank}: {finding.score:.2f}", x, y, radius))
    draw_marks(canvas, marks)
    return canvas
