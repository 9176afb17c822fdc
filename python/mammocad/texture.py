"""Grey-level co-occurrence matrices (GLCMs), their features, and first-order statistics.

GLCMs are computed on images already quantized to ``0..levels-1``, at ``(row, col)`` offsets. A pair counts
only if both its pixels are in the mask. Features have IBSI's definitions; `features` gives the formulas.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _images, _labels, _validate
from mammocad._support.errors import InputError

__all__ = [
    "FEATURES",
    "FOUR_DIRECTIONS",
    "HARALICK",
    "IBSI",
    "STATISTICS",
    "feature_maps",
    "features",
    "glcm",
    "quantize",
    "region_features",
    "tile_features",
    "tile_statistics",
]

Offsets = Iterable[Sequence[int]]

FOUR_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))

IBSI = (
    "joint_maximum",
    "joint_average",
    "joint_variance",
    "joint_entropy",
    "difference_average",
    "difference_variance",
    "difference_entropy",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "angular_second_moment",
    "contrast",
    "dissimilarity",
    "inverse_difference",
    "normalised_inverse_difference",
    "inverse_difference_moment",
    "normalised_inverse_difference_moment",
    "inverse_variance",
    "correlation",
    "autocorrelation",
    "cluster_tendency",
    "cluster_shade",
    "cluster_prominence",
    "information_correlation_1",
    "information_correlation_2",
)
FEATURES = (*IBSI, "maximal_correlation_coefficient")
HARALICK = (
    "angular_second_moment",
    "contrast",
    "correlation",
    "joint_variance",
    "inverse_difference_moment",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "joint_entropy",
    "difference_variance",
    "difference_entropy",
    "information_correlation_1",
    "information_correlation_2",
    "maximal_correlation_coefficient",
)
STATISTICS = ("mean", "median", "mode", "std", "skewness", "kurtosis")

MAX_QUANTIZED_LEVELS = 2**16
MAX_GLCM_CELLS = 2**28

_FEATURE_INDICES = {name: number for number, name in enumerate(FEATURES)}
_STATISTIC_INDICES = {name: number for number, name in enumerate(STATISTICS)}
_FOUR_DIRECTIONS_FLAT = [step for offset in FOUR_DIRECTIONS for step in offset]


def quantize(
    image: ArrayLike,
    levels: int | None = None,
    *,
    bin_width: float | None = None,
    range: tuple[float, float] | None = None,
    mask: ArrayLike | None = None,
) -> np.ndarray:
    """Compute the levels ``floor(levels · (x - low) / (high - low))``, or ``floor((x - low) / bin_width)``.

    Args:
        image: A 2-D array of any real dtype, or a ``(count, rows, cols)`` stack.
        levels: The number of bins. Provide either this or ``bin_width``.
        bin_width: The width of a bin.
        range: ``(low, high)``. Values are clipped to it, and ``high`` is in the last bin. The default is the
            range of each image's pixels in ``mask``.
        mask: The pixels to include; the others become 0. For a stack, one mask or one per image.

    Returns:
        The levels: uint8 for up to 256 bins, otherwise uint16.

    Raises:
        InputError: ``image`` is not finite, ``mask`` is empty, or an argument is invalid.

    Examples:
        >>> quantize(np.uint8([[10, 20, 30, 50]]), 4).tolist()
        [[0, 1, 2, 3]]
        >>> quantize(np.uint8([[10, 20, 30, 50]]), bin_width=25, range=(0, 255)).tolist()
        [[0, 0, 1, 2]]
    """
    if _images.is_stack(image):
        return _map_masked(partial(quantize, levels=levels, bin_width=bin_width, range=range), image, mask)
    image = _images.to_image(image)
    mask = _validate.optional_mask(mask, image)
    if (levels is None) == (bin_width is None):
        raise InputError("exactly one of levels and bin_width must be provided")
    integral = image.dtype.kind != "f"
    if range is None or not integral:  # This also rejects NaN.
        low, high, integral = _core.texture.value_range(image, mask)
    if range is not None:
        low, high = _validate.pair(range, "range", "(low, high)")
        low = _validate.number(low, "range[0]")
        high = _validate.number(high, "range[1]", above=low)
    if bin_width is None:
        levels = _validate.integer(levels, "levels", 1, MAX_QUANTIZED_LEVELS)
        return _core.texture.quantize(image, mask, low, high, levels, high - low or 1, levels - 1, integral)
    bin_width = _validate.number(bin_width, "bin_width", above=0)
    max_level = (high - low) / bin_width
    if max_level >= MAX_QUANTIZED_LEVELS:
        raise InputError(
            f"bin_width {bin_width:g} gives more than {MAX_QUANTIZED_LEVELS} levels; use a wider one"
        )
    return _core.texture.quantize(image, mask, low, high, 1, bin_width, int(max_level), integral)


def glcm(
    image: ArrayLike,
    levels: int,
    *,
    offsets: Offsets = FOUR_DIRECTIONS,
    mask: ArrayLike | None = None,
    symmetric: bool = True,
) -> np.ndarray:
    """Count how often level ``j`` occurs at ``offsets[k]`` from level ``i``.

    Args:
        image: A 2-D array of integers from 0 to ``levels - 1``, or a ``(count, rows, cols)`` stack.
        levels: The number of grey levels, at most 4096.
        offsets: The ``(row, col)`` offsets between the pixels of a pair.
        mask: The pixels to include. For a stack, one mask or one per image.
        symmetric: Whether to count each pair in both orders.

    Returns:
        uint32 ``counts[k, i, j]``, or ``counts[image, k, i, j]`` for a stack.

    Raises:
        InputError: A level is out of range, no offset has a pair, or an argument is invalid.

    Examples:
        >>> glcm([[0, 0, 1]], 2, offsets=[(0, 1)]).tolist()
        [[[2, 1], [1, 0]]]
    """
    if _images.is_stack(image):
        offsets = list(offsets) if np.iterable(offsets) else offsets
        return _map_masked(partial(glcm, levels=levels, offsets=offsets, symmetric=symmetric), image, mask)
    image, mask, levels, steps = _check_pair_arguments(image, mask, levels, offsets)
    if len(steps) // 2 * levels**2 > MAX_GLCM_CELLS:
        raise InputError(
            f"{len(steps) // 2} matrices of {levels} levels exceed 1 GiB; use fewer offsets or levels"
        )
    return _core.texture.glcm(image, mask, levels, steps, bool(symmetric))


def features(glcm: ArrayLike, features: Iterable[str] = FEATURES) -> dict[str, np.ndarray]:
    """Compute the features of each matrix.

    ``p`` is a matrix over its sum, ``E`` the mean under ``p`` and ``H`` the entropy in bits. Levels ``i`` and
    ``j`` count from 1 to ``L``; ``d = |i - j|`` and ``s = i + j``.

    - ``joint_maximum = max p``; ``angular_second_moment = Σ p²``; ``joint_entropy = H(i, j)``
    - ``joint_average = E i``; ``joint_variance = Var i``; ``autocorrelation = E ij``
    - ``difference_average = dissimilarity = E d``; ``difference_variance = Var d``;
      ``difference_entropy = H(d)``; ``contrast = E d²``
    - ``sum_average = E s``; ``sum_variance = cluster_tendency = Var s``; ``sum_entropy = H(s)``;
      ``cluster_shade = E (s - E s)³``; ``cluster_prominence = E (s - E s)⁴``
    - ``inverse_difference = E 1/(1 + d)``; ``inverse_difference_moment = E 1/(1 + d²)``; their
      ``normalised_`` forms take ``d/L`` for ``d``; ``inverse_variance = Σ p/d²`` over ``d > 0``
    - ``correlation = Cov(i, j) / √(Var i · Var j)``, or 1 if either is constant
    - With ``I = H(i) + H(j) - H(i, j)``: ``information_correlation_1 = -I / max(H(i), H(j))``, or 0 if both
      are constant; ``information_correlation_2 = √(1 - exp(-2I))``
    - ``maximal_correlation_coefficient``: the second singular value of ``p(i, j) / √(p(i) p(j))``, or 1 if
      either is constant

    Args:
        glcm: Counts or probabilities, of shape ``(..., levels, levels)``.
        features: The names to compute, from `FEATURES`.

    Returns:
        ``{name: array}``, with a value for each matrix.

    Raises:
        InputError: A matrix is empty or has a negative or non-finite entry, or a feature is unknown.

    Examples:
        >>> features([[2, 1], [1, 0]], ["contrast", "joint_entropy"])
        {'contrast': np.float64(0.5), 'joint_entropy': np.float64(1.5)}
    """
    counts = _validate.numbers(glcm, "glcm")
    names, indices = _validate.select_names(features, _FEATURE_INDICES, "feature")
    if counts.ndim < 2 or counts.shape[-1] != counts.shape[-2]:
        raise InputError(f"glcm must have shape (..., levels, levels), not {counts.shape}")
    levels = _validate.integer(counts.shape[-1], "levels", 1, _core.texture.MAX_LEVELS)
    matrices = counts.reshape(-1, levels, levels)
    values = _core.texture.features(matrices if matrices.flags.aligned else matrices.copy(), indices)
    return dict(zip(names, values.reshape(len(names), *counts.shape[:-2]), strict=True))


def tile_features(
    image: ArrayLike,
    levels: int,
    tile: int = 8,
    *,
    features: Iterable[str] = IBSI,
    offsets: Offsets = FOUR_DIRECTIONS,
    mask: ArrayLike | None = None,
) -> dict[str, np.ndarray]:
    """Compute the features of each ``tile`` x ``tile`` square.

    A value is the mean of the feature over the symmetric GLCMs of the offsets that have a pair within the
    tile, or NaN if none has.

    Args:
        image: A 2-D array of integers from 0 to ``levels - 1``.
        levels: The number of grey levels, at most 4096.
        tile: The side of a tile. Tiles at the right and bottom edges may be smaller.
        features: The names to compute, from `FEATURES`.
        offsets: The ``(row, col)`` offsets between the pixels of a pair.
        mask: The pixels to include. The default is all.

    Returns:
        ``{name: array}``, with a value for each tile.

    Raises:
        InputError: A level is out of range, no tile has a pair, or an argument is invalid.

    Examples:
        >>> tile_features([[0, 3, 1, 1], [0, 3, 1, 1]], 4, 2, offsets=[(0, 1)])["contrast"].tolist()
        [[9.0, 0.0]]
    """
    names, indices = _validate.select_names(features, _FEATURE_INDICES, "feature")
    tile = _validate.integer(tile, "tile", 1)
    values = _core.texture.tile_features(*_check_pair_arguments(image, mask, levels, offsets), tile, indices)
    return dict(zip(names, values, strict=True))


def region_features(
    image: ArrayLike,
    levels: int,
    labels: ArrayLike,
    *,
    features: Iterable[str] = IBSI,
    offsets: Offsets = FOUR_DIRECTIONS,
) -> dict[str, np.ndarray]:
    """Compute the features of each region, averaged over the offsets as in `tile_features`.

    Args:
        image: A 2-D array of integers from 0 to ``levels - 1``.
        levels: The number of grey levels, at most 4096.
        labels: Non-negative integers, with the shape of ``image``.
        features: The names to compute, from `FEATURES`.
        offsets: The ``(row, col)`` offsets between the pixels of a pair.

    Returns:
        ``{name: array}``, with a value for each label present, in ascending order like `regions.measure`.

    Raises:
        InputError: A level is out of range, or an argument is invalid.

    Examples:
        >>> region_features([[0, 3, 1, 1, 2]], 4, [[1, 1, 2, 2, 3]])["contrast"].tolist()
        [9.0, 0.0, nan]
    """
    names, indices = _validate.select_names(features, _FEATURE_INDICES, "feature")
    labels, max_label, _ = _labels.to_compact(labels)
    values = _core.texture.region_features(
        *_check_pair_arguments(image, None, levels, offsets), labels, max_label, indices
    )
    return dict(zip(names, values, strict=True))


def feature_maps(
    image: ArrayLike,
    levels: int,
    size: int,
    *,
    features: Iterable[str] = IBSI,
    offsets: Offsets = FOUR_DIRECTIONS,
    mask: ArrayLike | None = None,
) -> dict[str, np.ndarray]:
    """Compute the features of the window around each pixel, averaged over the offsets as in `tile_features`.

    Args:
        image: A 2-D array of integers from 0 to ``levels - 1``.
        levels: The number of grey levels, at most 4096.
        size: The side of the window: odd, and at most 201. The image is reflected at its edges.
        features: The names to compute, from `FEATURES`.
        offsets: The ``(row, col)`` offsets between the pixels of a pair.
        mask: The pixels to include. The default is all.

    Returns:
        ``{name: float32 image}``. Pixels outside ``mask`` are NaN.

    Raises:
        InputError: A level is out of range, an offset does not fit in the window, or an argument is invalid.

    Examples:
        >>> feature_maps([[0, 0, 0, 2]], 3, 3, offsets=[(0, 1)])["contrast"].tolist()
        [[0.0, 0.0, 2.0, 2.0]]
    """
    names, indices = _validate.select_names(features, _FEATURE_INDICES, "feature")
    size = _validate.window(size, _core.texture.MAX_WINDOW)
    values = _core.texture.feature_maps(*_check_pair_arguments(image, mask, levels, offsets), size, indices)
    return dict(zip(names, values, strict=True))


def tile_statistics(
    image: ArrayLike, tile: int = 8, *, statistics: Iterable[str] = STATISTICS, mask: ArrayLike | None = None
) -> dict[str, np.ndarray]:
    """Compute first-order statistics for the tiles of `tile_features`.

    They are the ``mean``, the ``median``, the ``mode`` (on a tie, the lowest), the population ``std``, the
    ``skewness`` and the excess ``kurtosis`` (both 0 for equal values).

    Args:
        image: A 2-D array of any real dtype.
        tile: The side of a tile. Tiles at the right and bottom edges may be smaller.
        statistics: The names to compute.
        mask: The pixels to include. The default is all.

    Returns:
        ``{name: array}``. A tile is NaN if it has no pixel in ``mask``, or a non-finite one.

    Raises:
        InputError: An argument is invalid.

    Examples:
        >>> result = tile_statistics(np.uint8([[1, 1], [3, 7]]), 2)
        >>> result["mean"].item(), result["median"].item(), result["mode"].item()
        (3.0, 2.0, 1.0)
    """
    names, indices = _validate.select_names(statistics, _STATISTIC_INDICES, "statistic")
    image = _images.to_image(image)
    tile = _validate.integer(tile, "tile", 1, _core.texture.MAX_STATISTICS_TILE)
    values = _core.texture.tile_statistics(image, _validate.optional_mask(mask, image), tile, indices)
    return dict(zip(names, values, strict=True))


def _map_masked(function: Callable[..., np.ndarray], images: ArrayLike, mask: ArrayLike | None) -> np.ndarray:
    """Call ``function`` on each image of a stack, with one mask for all or one for each."""
    stack = _images.to_stack(images)
    masks: Iterable[ArrayLike | None] = [mask] * len(stack)
    if mask is not None and _images.is_stack(mask):
        masks = _validate.numbers(mask, "mask")
        if masks.shape != stack.shape:
            raise InputError(f"mask has shape {masks.shape}, but image has {stack.shape}")
    return np.stack([function(image, mask=one) for image, one in zip(stack, masks, strict=True)])


def _check_pair_arguments(
    image: ArrayLike, mask: ArrayLike | None, levels: int, offsets: Offsets
) -> tuple[np.ndarray, np.ndarray | None, int, list[int]]:
    """Return the image, mask, levels and offsets in the core's format."""
    levels = _validate.integer(levels, "levels", 1, _core.texture.MAX_LEVELS)
    image = _validate.numbers(image, "image")
    if image.dtype.kind not in "biu":
        raise InputError(
            f"image must contain integer levels, not {image.dtype}; make them with texture.quantize"
        )
    # Invalid values stay out of range, so that the core rejects those inside the mask.
    if image.dtype == np.int16:
        image = image.view(np.uint16)
    elif image.dtype.char not in "?BH":
        image = np.clip(image.astype(np.int64, copy=False), -1, levels).astype(np.uint16)
    image = _validate.image(image, dtypes=_validate.IMAGE_OR_BOOL_DTYPES)
    return image, _validate.optional_mask(mask, image), levels, _flatten_offsets(offsets)


def _flatten_offsets(offsets: Offsets) -> list[int]:
    if offsets is FOUR_DIRECTIONS:
        return _FOUR_DIRECTIONS_FLAT
    if not np.iterable(offsets):
        raise InputError(f"offsets must be a list of (row, col), not {offsets!r}")
    pairs = (_validate.pair(offset, "each of the offsets", "(row, col)") for offset in offsets)
    return [_validate.integer(step, "an offset", -(2**30), 2**30) for pair in pairs for step in pair]
