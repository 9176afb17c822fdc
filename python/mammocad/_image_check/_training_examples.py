"""Training examples for the image check: altered copies of mammograms, with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mammocad import filters
from mammocad._image_check._classifier import LayoutLogits
from mammocad._image_check._planes import THUMBNAIL_SHAPE, compute_layout_planes, compute_texture_planes
from mammocad._image_check._training_synthetic import (
    SIDE,
    draw_non_breast,
    draw_shape,
    draw_smooth_noise,
    draw_text,
)
from mammocad.mammogram import Mammogram

PATCH_SIDE = 56

_UNKNOWN = float("nan")
_COARSE_MM = 1.0
_MAX_PATCH_PIXEL_MM = 0.9


@dataclass(frozen=True, eq=False)
class Source:
    """A training image.

    Attributes:
        image: The image as read.
        coarse: Its breast's bounding box and surroundings in 0..1, on pixels of ``_COARSE_MM``.
        breast_box: ``(left, top, right, bottom)`` in ``coarse``.
        is_oblique: Whether it is an MLO view, which has a recognisable top.
        is_simulated: Whether it is from ``mammocad.phantom``, whose breasts have no fixed size.
    """

    image: Mammogram
    coarse: np.ndarray
    breast_box: np.ndarray
    is_oblique: bool
    is_simulated: bool

    @staticmethod
    def from_image(image: Mammogram, is_oblique: bool, is_simulated: bool = False) -> "Source":
        shape = np.ceil(np.multiply(image.shape, image.spacing_mm) / _COARSE_MM).astype(int)
        coarse = filters.resize(image.pixels, shape.tolist())
        coarse = (coarse - coarse.min()) / np.ptp(coarse)
        tissue = coarse > 0.08
        rows, cols = (np.flatnonzero(count > 0.2 * count.max()) for count in (tissue.sum(1), tissue.sum(0)))
        box = np.array([cols[0], rows[0], cols[-1] + 1, rows[-1] + 1], float)
        return Source(image, coarse, box, is_oblique, is_simulated)


def _frame_breast(source: Source, rng: np.random.Generator, tight: bool = False) -> np.ndarray:
    """Return the breast as framed, cropped, or on a larger detector, with its chest wall on the left."""
    rows, cols = source.coarse.shape
    left, top, right, bottom = source.breast_box
    mirrored = (
        source.coarse[:, int(left) : int(left) + 15].mean() < source.coarse[:, : int(right)][:, -15:].mean()
    )
    box = source.breast_box.copy() if tight or rng.random() < 0.35 else np.array([0.0, 0, cols, rows])
    if rng.random() < 0.6:
        box += rng.uniform(-0.05, 0.08, 4) * (right - left, bottom - top, left - right, top - bottom)
    if not tight and rng.random() < 0.3:
        box[1::2] += rng.uniform(0, 0.12, 2) * (-rows, rows)
        extra_width = max(rng.uniform(0.6, 1) * (box[3] - box[1]) - (box[2] - box[0]), 0)
        box[0::2] += extra_width * (np.array([0, 1]) - rng.choice([mirrored, mirrored, mirrored, 0.5]))
    steps, shear = (box[2:] - box[:2]) / SIDE, rng.normal(0, 0.05) * (rng.random() < 0.5)
    matrix = steps[0], shear, box[0] - shear * SIDE / 2, -shear, steps[1], box[1] + shear * SIDE / 2
    framed = Image.fromarray(source.coarse).transform(
        (SIDE, SIDE), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    )
    return np.array(framed)[:, :: -1 if mirrored else 1]


def _crop_tissue(source: Source, shape_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a window of ``shape_mm``, or as much of it as the image has, centred on a point of tissue."""
    points = rng.random((30, 2))
    is_tissue = source.coarse[*(points * source.coarse.shape).astype(int).T] > 0.12
    shape = np.clip(np.rint(shape_mm / source.image.spacing_mm), 4, source.image.shape).astype(int)
    start = np.clip(
        points[is_tissue.argmax()] * source.image.shape - shape / 2, 0, source.image.shape - shape
    )
    (top, left), (height, width) = start.astype(int), shape
    return source.image.pixels[top : top + height, left : left + width]


def _combine_breasts(sources: Sequence[Source], rng: np.random.Generator) -> np.ndarray:
    """Return two views side by side, or four in two rows."""

    def draw_row() -> np.ndarray:
        index, directions = rng.integers(len(sources)), rng.choice([-1, 1], 2, p=[0.5, 0.5])
        if rng.random() < 0.5:
            directions = np.array([-1, 1])  # back to back
        indices, tight = (index, rng.choice([index, rng.integers(len(sources))])), rng.random() < 0.3
        views = [
            _frame_breast(sources[int(i)], rng, tight)[:, ::d]
            for i, d in zip(indices, directions, strict=True)
        ]
        return np.hstack([views[0], np.zeros((SIDE, rng.choice([0, 2, 6, 20])), np.float32), views[1]])

    rows = [filters.resize(draw_row(), (SIDE, SIDE)) for _ in range(rng.choice([1, 1, 1, 1, 2]))]
    return filters.resize(np.vstack(rows), (SIDE, SIDE))


def _add_devices(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sometimes add an implant, or the arms of a spot-compression paddle."""
    if rng.random() < 0.06:
        profile = (image > 0.1).mean(0)
        wall, depth = np.argmax(profile > 0.5 * profile.max()) * 2 / SIDE - 1, (profile > 0.2).mean() * 2
        radii = rng.uniform((0.3, 0.4), (0.55, 0.75)) * (1, depth + 0.01)
        implant = draw_shape(np.array([rng.normal(0, 0.1), wall + 0.1 * depth]), radii, rng.normal(0, 0.2))
        image = np.minimum(image + implant * (image > 0.03) * rng.uniform(0.5, 3), 1)
    if rng.random() < 0.03:
        half_width, length = rng.uniform(0.3, 0.7), rng.uniform(0.3, 1.8)
        outer, inner = (
            draw_shape(np.array([0, -1]), np.array([half_width, length]) + margin, 0, 8) > 0
            for margin in (rng.uniform(0.04, 0.2), 0)
        )
        image = np.minimum(image + (outer & ~inner) * np.float32(rng.uniform(0.2, 1)), 1)
    return image


def _alter_tone(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply another display curve and another window."""
    image = image.clip(0, 1) ** float(np.exp(rng.normal(0, 0.25)))
    if rng.random() < 0.2:
        image = ((image - rng.uniform(0, 0.2) * image.mean()) * rng.uniform(1, 1.5)).clip(0, 1)
    return image


def _add_artefacts(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add labels, text, scanner edges, uneven exposure and noise."""
    if rng.random() < 0.25:
        image = np.maximum(image, draw_text(int(rng.integers(1, 5)), 14, rng))
    if rng.random() < 0.2:
        (top, left), (height, width) = rng.integers(0, SIDE - 8, 2), rng.integers(4, (22, 50))
        label = image[top : top + height, left : left + width]
        label[label < 0.1] = rng.uniform(0.6, 1.3)
    if rng.random() < 0.2:
        level = rng.choice([0, 1, 1, rng.random()])
        for turns in rng.permutation(4)[: rng.integers(1, 5)]:
            np.rot90(image, turns)[: rng.integers(1, rng.choice([5, 5, 12, 28]))] = level
    if rng.random() < 0.3:
        image = image + rng.uniform(0, 0.04) * draw_smooth_noise(3, rng)
    if rng.random() < 0.5:
        image = image + rng.standard_normal(image.shape, np.float32) * float(10 ** rng.uniform(-3.3, -1.7))
    return image


def draw_layout_example(
    views: Sequence[Source], crops: Sequence[Source], rng: np.random.Generator
) -> tuple[np.ndarray, LayoutLogits]:
    """Return the planes and targets of an upright example; ``transform_example`` varies both."""
    source, choice = views[int(rng.integers(len(views)))], rng.random()
    targets = LayoutLogits(*[_UNKNOWN] * len(LayoutLogits._fields))._replace(
        no_breast=0, multiple=0, negative=0
    )
    if choice < 0.45:
        image = _add_devices(_frame_breast(source, rng).copy(), rng)
        if rng.random() < 0.12:  # some vendors' processing puts air far below any tissue
            image = (image + (image * 30 - 0.5).clip(0, 1) * (step := rng.uniform(0.3, 4))) / (1 + step)
        else:
            targets = targets._replace(raw=0)
        targets = targets._replace(
            large_field=1,
            complete=1,
            simulated=source.is_simulated,
            transposed=0,
            upside_down=source.is_oblique,
        )
    elif choice < 0.65:
        source = crops[int(rng.integers(len(crops)))] if rng.random() < 0.3 else source
        size_mm = np.exp(rng.uniform(np.log(15), np.log(170)) + rng.normal(0, 0.2, 2))
        image = filters.resize(_crop_tissue(source, size_mm, rng), (SIDE, SIDE))
        image = (image - image.min()) / (np.ptp(image) or 1)
        is_partial = size_mm[0] < 0.55 * (source.breast_box[3] - source.breast_box[1]) or size_mm[0] < 60
        size_mm = np.minimum(size_mm, source.coarse.shape)
        large_field = 1 if size_mm.min() > 100 else 0 if size_mm.max() < 50 else _UNKNOWN
        targets = targets._replace(large_field=large_field, complete=0 if is_partial else _UNKNOWN)
    elif choice < 0.74:
        image, targets = _combine_breasts(views, rng), targets._replace(multiple=1, complete=_UNKNOWN)
    else:
        tissue = filters.resize(_crop_tissue(source, rng.uniform(20, 90, 2), rng), (SIDE, SIDE))
        image = draw_non_breast((tissue - tissue.mean()) / (tissue.std() or 1), rng)
        targets = targets._replace(
            no_breast=1, multiple=_UNKNOWN, negative=_UNKNOWN, large_field=0, complete=0
        )
    if not 0.45 <= choice < 0.65 or rng.random() < 0.2:
        image = _add_artefacts(_alter_tone(image, rng), rng)
    if targets.raw == 0 and rng.random() < 0.25:
        # Negated, so that the inversion in transform_example gives raw intensity.
        heel = np.linspace(1, rng.uniform(0.8, 1), SIDE, dtype=np.float32)
        image, targets = -heel * np.exp(-rng.uniform(3, 6) * image), targets._replace(raw=1)
    return compute_layout_planes(filters.resize(image, THUMBNAIL_SHAPE)), targets


def transform_example(
    example: tuple[np.ndarray, LayoutLogits], rng: np.random.Generator
) -> tuple[np.ndarray, LayoutLogits]:
    """Return a randomly mirrored, flipped, transposed and inverted copy of an example."""
    planes, targets = example
    mirror, flip, transpose, invert = rng.random(4) < (0.5, 0.4, 0.25, 0.9 if targets.raw == 1 else 0.35)
    planes = planes[:, :: -1 if flip else 1, :: -1 if mirror else 1] * np.float16(-1 if invert else 1)
    return planes.swapaxes(1, 2) if transpose else planes, targets._replace(
        negative=targets.negative + invert,
        raw=targets.raw if invert else _UNKNOWN,
        transposed=targets.transposed + transpose,
        upside_down=_UNKNOWN if transpose else targets.upside_down * flip,
    )


def draw_texture_example(source: Source, rng: np.random.Generator) -> np.ndarray:
    """Return the plane of a positive patch of tissue, at a random pixel size."""
    finest_mm = max(*source.image.spacing_mm, 0.1)
    coarsest_mm = np.clip(min(source.coarse.shape) * _COARSE_MM / PATCH_SIDE, finest_mm, _MAX_PATCH_PIXEL_MM)
    pixel_mm = finest_mm * (coarsest_mm / finest_mm) ** (rng.random() ** 1.5)
    window = _crop_tissue(source, np.full(2, PATCH_SIDE * pixel_mm), rng)
    patch = filters.resize(window, (PATCH_SIDE, PATCH_SIDE))
    if rng.random() < 0.3:
        patch += rng.standard_normal(patch.shape, np.float32) * rng.uniform(0, 3)
    return compute_texture_planes(patch)
