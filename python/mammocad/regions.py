"""Growing, labelling and measuring regions.

Positions are ``(row, col)``. With ``connectivity=8`` pixels that share a corner are neighbours; with 4, only
those that share a side. In a label image 0 is the background.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _images, _labels, _validate
from mammocad._support.errors import InputError

__all__ = [
    "INTENSITY_MEASURES",
    "MEASURES",
    "SHAPE_MEASURES",
    "fill_holes",
    "grow",
    "label",
    "largest",
    "measure",
    "outlines",
    "partition",
]

SHAPE_MEASURES = ("label", "area", "top", "left", "height", "width", "row", "col", "perimeter", "compactness")
INTENSITY_MEASURES = ("mean", "variance", "skewness", "kurtosis", "min", "max")
MEASURES = SHAPE_MEASURES + INTENSITY_MEASURES

_MEASURE_INDICES = {name: number for number, name in enumerate(MEASURES)}

Comparison = Literal["seed", "mean"]


def grow(
    image: ArrayLike,
    seed: Sequence[float],
    tolerance: float,
    *,
    compare: Comparison = "seed",
    connectivity: int = 8,
) -> np.ndarray:
    """Grow a region from ``seed`` over the connected pixels with ``|value - reference| <= tolerance``.

    With ``compare="mean"`` the order matters: it is breadth first, with each pixel's neighbours in raster
    order. NaN pixels are never added.

    Args:
        image: A 2-D array of any real dtype.
        seed: A ``(row, col)`` position, which is rounded to the nearest pixel.
        tolerance: The maximum absolute difference from the reference.
        compare: The reference: the value at the ``"seed"``, or the current ``"mean"`` of the region.
        connectivity: 4 or 8.

    Returns:
        A bool mask.

    Raises:
        InputError: ``seed`` is outside the image or on a pixel that is not finite, or an argument is invalid.

    Examples:
        >>> grow(np.uint8([[10, 12, 13, 30, 10]]), (0, 0), 2).astype(int).tolist()
        [[1, 1, 0, 0, 0]]
        >>> grow(np.uint8([[10, 12, 13, 30, 10]]), (0, 0), 2, compare="mean").astype(int).tolist()
        [[1, 1, 1, 0, 0]]
    """
    image = _images.to_image(image)
    row, col = _validate.pair(seed, "seed", "(row, col)")
    rows, cols = image.shape
    if not (type(row) is type(col) is int and 0 <= row < rows and 0 <= col < cols):
        row, col = (
            _round_to_pixel(row, "the seed's row", rows),
            _round_to_pixel(col, "the seed's column", cols),
        )
    tolerance = _validate.number(tolerance, "tolerance", 0.0)
    to_mean = _validate.choice(compare, "compare", "seed", "mean")
    diagonal = _validate.choice(connectivity, "connectivity", 4, 8)
    return _core.regions.grow(image, row, col, tolerance, to_mean, diagonal)


def partition(
    image: ArrayLike,
    tolerance: float,
    *,
    compare: Comparison = "seed",
    connectivity: int = 8,
    mask: ArrayLike | None = None,
    seeds: Literal["raster", "brightest"] = "raster",
) -> tuple[np.ndarray, int]:
    """Assign every pixel of ``mask`` to a region.

    Each unassigned pixel seeds a new region, which grows as in `grow` over the unassigned pixels.

    Args:
        image: A 2-D array of any real dtype.
        tolerance: The maximum absolute difference from the reference.
        compare: The reference: the value at the ``"seed"``, or the current ``"mean"`` of the region.
        connectivity: 4 or 8.
        mask: The pixels to assign. The default is all.
        seeds: The order of the seeds: ``"raster"``, or ``"brightest"`` for descending intensity.

    Returns:
        The int32 labels, and their count.

    Raises:
        InputError: ``image`` is not finite inside ``mask``, or an argument is invalid.

    Examples:
        >>> partition(np.uint8([[10, 12, 14, 30, 10]]), 2)[0].tolist()
        [[1, 1, 2, 3, 4]]
        >>> partition(np.uint8([[10, 12, 14, 30, 10]]), 2, seeds="brightest")[0].tolist()
        [[3, 2, 2, 1, 4]]
    """
    image = _images.to_image(image)
    tolerance = _validate.number(tolerance, "tolerance", 0.0)
    to_mean = _validate.choice(compare, "compare", "seed", "mean")
    diagonal = _validate.choice(connectivity, "connectivity", 4, 8)
    mask = _validate.optional_mask(mask, image)
    brightest = _validate.choice(seeds, "seeds", "raster", "brightest")
    return _core.regions.partition(image, tolerance, to_mean, diagonal, mask, brightest)


def label(mask: ArrayLike, *, connectivity: int = 8) -> tuple[np.ndarray, int]:
    """Label the connected components of a mask from 1, in the raster order of their first pixels.

    Args:
        mask: A 2-D array, whose non-zero pixels are the foreground.
        connectivity: 4 or 8.

    Returns:
        The int32 labels, and their count.

    Raises:
        InputError: ``mask`` contains NaN, or an argument is invalid.

    Examples:
        >>> labels, count = label([[1, 0, 1], [0, 1, 1]], connectivity=4)
        >>> labels.tolist(), count
        ([[1, 0, 2], [0, 2, 2]], 2)
    """
    return _core.regions.label(_to_foreground(mask), _validate.choice(connectivity, "connectivity", 4, 8))


def largest(mask: ArrayLike, *, connectivity: int = 8) -> np.ndarray:
    """Select the largest connected component; on a tie, the first.

    Args:
        mask: A 2-D array, whose non-zero pixels are the foreground.
        connectivity: 4 or 8.

    Returns:
        A bool mask.

    Raises:
        InputError: ``mask`` contains NaN, or an argument is invalid.

    Examples:
        >>> largest([[1, 0, 1, 1]]).astype(int).tolist()
        [[0, 0, 1, 1]]
    """
    return _core.regions.largest(_to_foreground(mask), _validate.choice(connectivity, "connectivity", 4, 8))


def fill_holes(mask: ArrayLike) -> np.ndarray:
    """Fill the background that is not 4-connected to the edge of the image.

    Args:
        mask: A 2-D array, whose non-zero pixels are the foreground.

    Returns:
        A bool mask.

    Raises:
        InputError: ``mask`` contains NaN or is not 2-D.

    Examples:
        >>> fill_holes([[0, 1, 0], [1, 0, 1], [0, 1, 0]]).astype(int).tolist()
        [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    """
    return _core.regions.fill_holes(_to_foreground(mask))


def measure(
    labels: ArrayLike, image: ArrayLike | None = None, *, measures: Iterable[str] | None = None
) -> dict[str, np.ndarray]:
    """Measure each region. Lengths are in pixels.

    - ``label``, ``area``; the box ``top``, ``left``, ``height``, ``width``; the centroid ``row``, ``col``.
    - ``perimeter``: Crofton's estimate, ``π/8 · (straight + diagonal / √2)``, from the crossings of the
      region's edge along rows and columns and along diagonals. ``compactness = perimeter² / (4π area)``.
    - With an ``image``: ``mean``, population ``variance``, ``skewness``, excess ``kurtosis`` (both 0 for
      equal values), ``min`` and ``max``. They are NaN for a region that contains NaN or infinity.

    Args:
        labels: A 2-D array of non-negative integers.
        image: The intensities, with the shape of ``labels``.
        measures: The names to compute. The default is all that apply.

    Returns:
        ``{name: array}``, with an entry for each label present, in ascending order.

    Raises:
        InputError: A label is negative, a measure is unknown or needs ``image``, or the shapes differ.

    Examples:
        >>> result = measure(np.int32([[1, 1, 0, 5]]), np.uint8([[2, 4, 6, 8]]))
        >>> result["label"].tolist(), result["area"].tolist(), result["mean"].tolist()
        ([1, 5], [2, 1], [3.0, 8.0])
    """
    labels, max_label, originals = _labels.to_compact(labels)
    if measures is None:
        measures = SHAPE_MEASURES if image is None else MEASURES
    names, indices = _validate.select_names(measures, _MEASURE_INDICES, "measure")
    if image is None and max(indices) >= len(SHAPE_MEASURES):
        raise InputError(f"the measure {MEASURES[max(indices)]!r} needs an image")
    image = labels if image is None else _images.to_image(image)
    if image.shape != labels.shape:
        raise InputError(f"labels has shape {labels.shape}, but the image has {image.shape}")
    result = dict(zip(names, _core.regions.measure(labels, max_label, image, indices), strict=True))
    if originals is not None and "label" in result:
        result["label"] = originals[1:]
    return result


def outlines(labels: ArrayLike) -> list[np.ndarray]:
    """Trace the outer boundary of each region.

    An outline runs clockwise through the region's boundary pixels, from its first in raster order. If a label
    has several connected components, only the first is traced.

    Args:
        labels: A 2-D array of non-negative integers.

    Returns:
        An ``(n, 2)`` array of positions for each label present, in ascending order.

    Raises:
        InputError: ``labels`` is not a 2-D array of non-negative integers.

    Examples:
        >>> outlines([[1, 1, 0], [0, 1, 2]])[0].tolist()
        [[0, 0], [0, 1], [1, 1]]
    """
    return _core.regions.outlines(_labels.to_int32(labels)[0])


def _round_to_pixel(position: float, name: str, length: int) -> int:
    return min(int(_validate.number(position, name, -0.5, length - 0.5) + 0.5), length - 1)


def _to_foreground(mask: ArrayLike) -> np.ndarray:
    mask = _validate.numbers(mask, "mask")
    if mask.dtype.kind == "f" and np.isnan(mask).any():
        raise InputError(
            "mask contains NaN, which is neither inside nor outside; pass a comparison, like mask > 0"
        )
    return _validate.image(
        mask if mask.dtype.char in "?B" else mask != 0, "mask", _validate.IMAGE_OR_BOOL_DTYPES
    )
