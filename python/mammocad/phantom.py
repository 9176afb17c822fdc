"""Simulated mammograms with their ground truth, and simulated lesions to add to any image."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from mammocad import filters
from mammocad._support import _validate
from mammocad._support._logistic import logistic
from mammocad._support.errors import InputError
from mammocad.findings import Finding
from mammocad.mammogram import Mammogram, Spacing, check_size, check_spacing

__all__ = ["Phantom", "add_cluster", "add_mass", "simulate", "simulate_study"]

Position = tuple[float, float]

_WHITE = 4095
_TISSUE_MM = 0.4  # tissue is drawn at this size and enlarged; only noise and lesions are finer
_MAX_PARTS = 1000
_SITES = ((0.46, 0.36), (0.68, 0.27), (0.64, 0.50), (0.55, 0.17), (0.78, 0.36), (0.33, 0.31))
# The depth, lateral and superior position from the nipple, as fractions of the breast's length.
_STUDY_SITES = {
    "L": ((0.42, 0.16, 0.14), (0.7, -0.2, 0.1), (0.2, -0.08, -0.08)),
    "R": ((0.5, -0.16, -0.14), (0.72, 0.2, 0.05), (0.24, 0.1, 0.06)),
}
_NIPPLE_ROWS, _NIPPLE_COLS = {"MLO": 0.63, "CC": 0.55}, (0.66, 0.73)


@dataclass(frozen=True, eq=False)
class Phantom:
    """A simulated mammogram with its ground truth.

    Attributes:
        image: The mammogram.
        lesions: As a perfect detector would report them.
        breast: The mask of the breast with its muscle.
        pectoral: The mask of the muscle.
        nipple: The ``(row, col)`` of the nipple's base.
    """

    image: Mammogram
    lesions: tuple[Finding, ...]
    breast: np.ndarray
    pectoral: np.ndarray
    nipple: Position


def simulate(
    seed: int = 0,
    *,
    shape: tuple[int, int] = (1200, 900),
    spacing_mm: Spacing = 0.2,
    clusters: int = 1,
    masses: int = 1,
    density: float = 0.4,
    view: Literal["MLO", "CC"] = "MLO",
) -> Phantom:
    """Draw a 12-bit mammogram with its chest wall on the left and "SIMULATED" burnt in.

    The breast fills the frame whatever its size; tissue and lesions have their size in millimetres.

    Args:
        seed: Equal seeds give equal images, and the same tissue with or without lesions.
        shape: The image's ``(rows, cols)``.
        spacing_mm: The pixel spacing.
        clusters: The number of clusters.
        masses: The number of masses. There are at most six lesions in total.
        density: From 0, fatty, to 1, dense.
        view: A ``"CC"`` view shows no muscle.

    Returns:
        The image and its ground truth.

    Raises:
        InputError: An argument is out of range.

    Examples:
        >>> [lesion.kind for lesion in simulate(shape=(300, 225), spacing_mm=0.8).lesions]
        ['mass', 'calcifications']
    """
    spacing = _check_arguments(shape, spacing_mm, clusters, masses, density)
    if view not in ("MLO", "CC"):
        raise InputError(f"view must be 'MLO' or 'CC', not {view!r}")
    rng = _create_generator(seed)
    result = _draw_view(shape, spacing, density, view, rng.uniform(*_NIPPLE_COLS), rng)
    for index, site in enumerate(_SITES[: masses + clusters]):
        centre = (np.array(site) + rng.uniform(-0.02, 0.02, 2)) * shape
        result = _add_lesion(result, index < masses, centre, rng)
    return result


def simulate_study(
    seed: int = 0,
    *,
    shape: tuple[int, int] = (1200, 900),
    spacing_mm: Spacing = 0.2,
    clusters: int = 1,
    masses: int = 1,
    density: float = 0.4,
) -> tuple[Phantom, ...]:
    """Draw the four standard views of one patient, with each lesion projected into both views of its breast.

    Masses are in the left breast and clusters in the right. The first mass is in the upper outer quadrant,
    and the first cluster in the lower inner one.

    Args:
        seed: Equal seeds give equal images.
        shape: The ``(rows, cols)`` of each image.
        spacing_mm: The pixel spacing.
        clusters: The number of clusters, at most three.
        masses: The number of masses, at most three.
        density: From 0, fatty, to 1, dense.

    Returns:
        R CC, L CC, R MLO and L MLO, with their side, view and orientation set. The right breast's chest wall
        is on the right. The two views of a breast list its lesions in the same order.

    Raises:
        InputError: An argument is out of range.

    Examples:
        >>> views = simulate_study(shape=(300, 225), spacing_mm=0.8)
        >>> [(view.image.laterality, view.image.view, view.lesions[0].kind) for view in views[2:]]
        [('R', 'MLO', 'calcifications'), ('L', 'MLO', 'mass')]
    """
    spacing = _check_arguments(shape, spacing_mm, clusters, masses, density)
    if max(clusters, masses) > len(_STUDY_SITES["L"]):
        raise InputError(f"clusters and masses must each be at most 3, not {clusters} and {masses}")
    rng = _create_generator(seed)
    nipple_col = rng.uniform(*_NIPPLE_COLS)
    length_mm = min(shape[0] * spacing[0] / 2, shape[1] * spacing[1] * nipple_col)
    results = []
    for view, side in ("CC", "R"), ("CC", "L"), ("MLO", "R"), ("MLO", "L"):
        result = _draw_view(shape, spacing, density, view, nipple_col, rng, mirrored=side == "R")
        for depth, lateral, superior in _STUDY_SITES[side][: masses if side == "L" else clusters]:
            # MLO is 45° from the vertical, and its depth is perpendicular to the muscle.
            offset, tilt = (lateral, 0) if view == "CC" else ((lateral + superior) / np.sqrt(2), 0.35)
            step = (-depth - 1j * offset) * np.exp(1j * tilt) * length_mm
            centre = result.nipple + np.array([step.imag, step.real * (-1 if side == "R" else 1)]) / spacing
            result = _add_lesion(result, side == "L", centre, rng)
        image = replace(
            result.image, name=f"simulated {side} {view}", laterality=side, view=view, quarter_turns=0
        )
        results.append(replace(result, image=image))
    return tuple(results)


def _check_arguments(
    shape: tuple[int, int], spacing_mm: Spacing, clusters: int, masses: int, density: float
) -> tuple[float, float]:
    """Validate the arguments that both simulators take, and return the ``(row, col)`` spacing."""
    if np.shape(shape) != (2,):
        raise InputError(f"shape must be (rows, cols), not {shape!r}")
    check_size(tuple(_validate.integer(side, "each side", 1) for side in shape))
    if _validate.integer(clusters, "clusters", 0) + _validate.integer(masses, "masses", 0) > len(_SITES):
        raise InputError(f"a phantom holds 0 to {len(_SITES)} lesions, not {clusters=} and {masses=}")
    _validate.number(density, "density", 0, 1)
    return check_spacing(spacing_mm, shape=shape)


def _draw_view(
    shape: tuple[int, int],
    spacing: tuple[float, float],
    density: float,
    view: str,
    nipple_col: float,
    rng: np.random.Generator,
    mirrored: bool = False,
) -> Phantom:
    """Draw a breast without lesions. ``nipple_col`` is a fraction of the width, from the chest wall."""
    planes = _draw_breast(np.multiply(shape, spacing), density, view, nipple_col, rng)
    pixels, depth, muscle = (filters.resize(plane[:, :: -1 if mirrored else 1], shape) for plane in planes)
    noise = filters.gaussian(rng.standard_normal(shape, np.float32), 0.45)
    pixels += noise * (0.0016 / np.sqrt(spacing[0] * spacing[1])) * np.minimum(0.15 + 3 * pixels, 1)
    _draw_label(pixels, 1 if mirrored else 14)
    image = Mammogram(np.rint(_WHITE * pixels.clip(0, 1)).astype(np.uint16), spacing, name="simulated")
    nipple = (
        _NIPPLE_ROWS[view] * (shape[0] - 1),
        (1 - nipple_col if mirrored else nipple_col) * (shape[1] - 1),
    )
    return Phantom(image, (), depth > 0, (depth > 0) & (muscle > 0), nipple)


def _add_lesion(phantom: Phantom, is_mass: bool, centre: np.ndarray, rng: np.random.Generator) -> Phantom:
    add, contrast = (add_mass, 0.22) if is_mass else (add_cluster, 0.2)
    image, lesion = add(phantom.image, tuple(centre), contrast * _WHITE, seed=int(rng.integers(2**32)))
    np.minimum(image.pixels, _WHITE, out=image.pixels)
    return replace(phantom, image=image, lesions=(*phantom.lesions, lesion))


def add_cluster(
    image: Mammogram,
    centre: Position,
    contrast: float,
    *,
    count: int = 12,
    radius_mm: float = 5,
    seed: int = 0,
) -> tuple[Mammogram, Finding]:
    """Add a cluster of microcalcifications, each 0.3 to 0.65 mm wide.

    Args:
        image: Any image; it is not modified.
        centre: The cluster's ``(row, col)``.
        contrast: The grey levels that half a millimetre of calcium adds, before the detector's blur.
        count: The number of microcalcifications.
        radius_mm: The cluster's radius.
        seed: Equal seeds give equal clusters.

    Returns:
        A copy of the image with the cluster, and the cluster's ground truth.

    Raises:
        InputError: An argument is out of range, or ``centre`` is outside the image.
    """
    _check_lesion(contrast, radius_mm)
    rng, count = _create_generator(seed), _validate.integer(count, "count", 1, _MAX_PARTS)
    window, y, x = _get_window(image, centre, radius_mm + 2)
    # A jittered sunflower spiral fills the disk without overlaps.
    angles = 2.4 * np.arange(count) + rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.3, count)
    radii = radius_mm * np.sqrt((np.arange(count) + rng.random(count)) / count)
    offsets = np.stack([radii * np.sin(angles), radii * np.cos(angles)], 1)
    blur_mm = np.sqrt(0.06**2 + np.prod(image.spacing_mm) / 12)
    calcium = sum(
        _render_microcalcification(y - dy, x - dx, rng.uniform(0.3, 0.65), blur_mm, rng) for dy, dx in offsets
    )
    positions = centre + offsets / image.spacing_mm
    positions = positions[((positions > -0.5) & (positions + 0.5 < image.shape)).all(axis=1)]
    lesion = Finding("calcifications", float(centre[0]), float(centre[1]), radius_mm, 1.0, specks=positions)
    return _add_intensities(image, window, 2 * contrast * calcium), lesion


def add_mass(
    image: Mammogram,
    centre: Position,
    contrast: float,
    *,
    radius_mm: float = 9,
    spicules: int = 24,
    seed: int = 0,
) -> tuple[Mammogram, Finding]:
    """Add a lobulated mass.

    Args:
        image: Any image; it is not modified.
        centre: The mass's ``(row, col)``.
        contrast: The grey levels added at its centre.
        radius_mm: Its mean radius.
        spicules: The number of radiating lines.
        seed: Equal seeds give equal masses.

    Returns:
        A copy of the image with the mass, and the mass's ground truth.

    Raises:
        InputError: An argument is out of range, or ``centre`` is outside the image.
    """
    _check_lesion(contrast, radius_mm)
    rng, spicules = _create_generator(seed), _validate.integer(spicules, "spicules", 0, _MAX_PARTS)
    window, y, x = _get_window(image, centre, 2.6 * radius_mm)
    angles = np.linspace(-np.pi, np.pi, 64, endpoint=False)
    lobes = sum(rng.normal(0, 0.13 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 10))
    edge_mm = radius_mm * (1 + lobes)
    angle = np.arctan2(y, x)
    radius = np.hypot(y, x) / np.interp(angle, angles, edge_mm, period=2 * np.pi)
    thickness = (1 - 0.4 * np.minimum(radius, 1) ** 2) * _smooth_step((1 - radius) / 0.16)
    for direction, length, bend in rng.uniform((-np.pi, 1.4, -0.15), (np.pi, 2.3, 0.15), (spicules, 3)):
        offset_mm = 2 * np.sin((angle - direction - bend * radius) / 2) * radius * radius_mm
        taper = (1 - radius / length).clip(0) * _smooth_step((radius - 0.8) / 0.2)
        thickness += 0.45 * taper * np.exp(-((offset_mm / 0.45) ** 2))
    outline = centre + np.stack([edge_mm * np.sin(angles), edge_mm * np.cos(angles)], 1) / image.spacing_mm
    lesion = Finding("mass", float(centre[0]), float(centre[1]), radius_mm, 1.0, outline=outline)
    return _add_intensities(image, window, contrast * thickness), lesion


def _render_microcalcification(
    y: np.ndarray, x: np.ndarray, size_mm: float, blur_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the thickness in mm of one blurred calcification, at offsets ``y``, ``x`` from its centre.

    It is one to three ellipsoids with the volume of a ball ``size_mm`` wide. Each is drawn as the Gaussian
    with the same volume and second moments, to which a Gaussian blur only adds its variance.
    """
    fractions = rng.dirichlet(np.full(rng.choice([1, 1, 2, 3]), 3.0))
    centres = rng.normal(0, 0.3 * size_mm, (len(fractions), 2))
    thickness = np.zeros(np.broadcast_shapes(y.shape, x.shape))
    for fraction, (dy, dx) in zip(fractions, centres - fractions @ centres, strict=True):
        width, stretch, angle = (
            size_mm * np.cbrt(fraction),
            np.exp(abs(rng.normal(0, 0.4))),
            rng.uniform(0, np.pi),
        )
        long, short = (np.sqrt(width**2 / 20 * factor + blur_mm**2) for factor in (stretch**2, 1 / stretch))
        major = ((y - dy) * np.cos(angle) + (x - dx) * np.sin(angle)) / long
        minor = ((x - dx) * np.cos(angle) - (y - dy) * np.sin(angle)) / short
        thickness += width**3 / (12 * long * short) * np.exp(-(major**2 + minor**2) / 2)
    return thickness


def _draw_breast(
    extent_mm: np.ndarray, density: float, view: str, nipple_col: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return intensities in 0..1, and the depths below the skin and below the muscle's edge."""
    rows, cols = np.maximum(np.rint(extent_mm / _TISSUE_MM), 8).astype(int)
    y = np.linspace(0, 1, rows, dtype=np.float32)[:, None]
    x = np.linspace(0, 1, cols, dtype=np.float32)
    nipple_row = _NIPPLE_ROWS[view]
    if view == "MLO":
        depth = 1 - np.hypot(
            (x - 0.16) / (nipple_col - 0.16), (y - nipple_row) / np.where(y < nipple_row, 0.40, 0.29)
        )
        axilla = (0.36 + 0.1 * y - x) / 0.55 - 4 * (y - 0.6).clip(0)
        depth = np.logaddexp(12 * depth, 12 * axilla) / 12
        muscle = rng.uniform(0.26, 0.3) - 0.3 * y - 0.4 * y**2 - x
    else:
        depth = 1 - np.hypot((x + 0.05) / (nipple_col + 0.05), (y - nipple_row) / 0.41)
        muscle = np.full_like(depth, -1)
    depth = np.maximum(
        depth, 0.06 - 1.6 * np.hypot(x - nipple_col + 0.012, 1.3 * (y - nipple_row))
    )  # the nipple
    thickness = np.sqrt(1 - (1 - (depth / 0.4).clip(0, 1)) ** 2)

    # Tissue is drawn in polar coordinates about a point beyond the nipple, so that it streams towards it.
    dy, dx = (y - nipple_row) * extent_mm[0], (nipple_col + 0.22 - x) * extent_mm[1]
    stream = np.stack([np.arctan2(dy, dx) * 80, np.hypot(dy, dx) * 0.5])
    cartesian = np.stack(np.broadcast_arrays(dy, dx))
    stream += [0.6 * _sample_noise(cartesian, 7, rng), 0.6 * _sample_noise(cartesian, 7, rng)]
    texture = sum(size**0.55 * _sample_noise(stream, size, rng) for size in (0.7, 1.4, 3, 6)) / 3.5
    texture += sum(0.3 * size**0.55 * _sample_noise(cartesian, size, rng) for size in (1, 2.5))
    fibres = sum(np.exp(-((_sample_noise(stream, size, rng) / 0.2) ** 2)) for size in (3, 4, 6, 9))
    cone = 1 - np.hypot((x - 0.56 * nipple_col) / 0.3, (y - nipple_row + 0.02) / 0.25)
    gland = _smooth_step(1.4 * cone + 0.3 * texture + 1.5 * density - 1) * _smooth_step((depth - 0.12) / 0.1)
    tissue = 0.34 + 0.012 * texture + gland * (0.1 + 0.14 * density + 0.022 * texture)
    tissue += (0.012 + 0.018 * gland) * fibres * _smooth_step(0.6 + 0.5 * _sample_noise(cartesian, 6, rng))
    tissue += _smooth_step(muscle / 0.008) * (0.15 + 0.6 * muscle.clip(0))
    return 0.02 + tissue * thickness + 0.04 * _smooth_step(depth / 0.006), depth, muscle


def _sample_noise(position_mm: np.ndarray, size_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Sample smooth noise of unit variance and feature size ``size_mm`` at ``(2, ...)`` positions."""
    y, x = (position_mm - position_mm.min(axis=(1, 2), keepdims=True)) * np.float32(3 / size_mm)
    top, left = y.astype(np.int32), x.astype(np.int32)
    table = filters.gaussian(rng.standard_normal((top.max() + 2, left.max() + 2), np.float32), 1.5)
    y, x, corner = y % 1, x % 1, top * table.shape[1] + left
    upper, lower = (
        table.take(at) * (1 - x) + table.take(at + 1) * x for at in (corner, corner + table.shape[1])
    )
    return (upper + y * (lower - upper)) / table.std()


def _smooth_step(x: np.ndarray) -> np.ndarray:
    return logistic(2 * x)


def _draw_label(pixels: np.ndarray, left: int) -> None:
    """Draw "SIMULATED" near the top, from ``left`` twentieths of the width."""
    stencil = Image.new("L", (240, 48))
    ImageDraw.Draw(stencil).text((4, 0), "SIMULATED", fill=255, font_size=40)
    rows, cols = pixels.shape
    corner = pixels[rows // 25 : rows // 25 + rows // 26, cols * left // 20 : cols * (left + 5) // 20]
    if corner.size:
        corner += filters.resize(np.asarray(stencil), corner.shape) * (0.8 / 255)


def _create_generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(_validate.integer(seed, "seed", 0, 2**64))


def _check_lesion(contrast: float, radius_mm: float) -> None:
    _validate.number(contrast, "contrast")
    _validate.number(radius_mm, "radius_mm", above=0)


def _get_window(
    image: Mammogram, centre: Position, radius_mm: float
) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray]:
    """Return the pixels within ``radius_mm`` of ``centre``, and their offsets from it in millimetres."""
    if np.shape(centre) != (2,):
        raise InputError(f"centre must be (row, col), not {centre!r}")
    spans, offsets = [], []
    for coordinate, count, mm in zip(centre, image.shape, image.spacing_mm, strict=True):
        if not 0 <= _validate.number(coordinate, "centre") < count:
            raise InputError(f"centre {tuple(centre)} is outside the image, whose shape is {image.shape}")
        first, last = (
            max(int(coordinate - radius_mm / mm), 0),
            min(int(coordinate + radius_mm / mm) + 1, count),
        )
        spans.append(slice(first, last))
        offsets.append((np.arange(first, last) - coordinate) * mm)
    return tuple(spans), offsets[0][:, None], offsets[1][None]


def _add_intensities(image: Mammogram, window: tuple[slice, ...], addend: np.ndarray | float) -> Mammogram:
    pixels = image.pixels.copy()
    total = pixels[window] + addend
    if pixels.dtype.kind != "f":
        total = np.rint(total).clip(np.iinfo(pixels.dtype).min, np.iinfo(pixels.dtype).max)
    pixels[window] = total
    return replace(image, pixels=pixels)
