"""Thresholding, bounding boxes and relabelling."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _images, _validate
from mammocad._support.errors import InputError

__all__ = ["bounds", "relabel", "threshold"]

_LABEL_DTYPES = frozenset(map(np.dtype, ("int32", "int64")))
_TABLE_DTYPES = frozenset(map(np.dtype, ("bool", "uint8", "int32")))


def threshold(image: ArrayLike, shape: Sequence[int], level: float) -> np.ndarray:
    """Compute ``filters.resize(image, shape) > level``, without storing the resized image.

    Args:
        image: A 2-D array of any real dtype. A bool image counts as 0 and 1.
        shape: The ``(rows, cols)`` of the result.
        level: The threshold.

    Returns:
        A bool mask.

    Raises:
        InputError: ``image`` is not finite, or an argument is invalid.

    Examples:
        >>> threshold([[False, True]], (1, 6), 0.5).astype(int).tolist()
        [[0, 0, 0, 1, 1, 1]]
    """
    pixels = (
        image if _validate.is_core_image(image, _validate.IMAGE_OR_BOOL_DTYPES) else _images.to_image(image)
    )
    return _core.masks.threshold(pixels, *_validate.resized_shape(shape), _validate.number(level, "level"))


def bounds(mask: ArrayLike) -> tuple[slice, slice]:
    """Find the bounding box of a mask.

    Args:
        mask: A 2-D bool or 0/1 array.

    Returns:
        The slices of its rows and columns. Both are empty if the mask is.

    Raises:
        InputError: ``mask`` is not a 2-D bool or 0/1 array.

    Examples:
        >>> bounds([[0, 0, 0], [0, 1, 1]])
        (slice(1, 2, None), slice(1, 3, None))
    """
    top, bottom, left, right = _core.masks.bounds(_validate.mask(mask))
    return slice(top, bottom), slice(left, right)


def relabel(labels: ArrayLike, table: ArrayLike) -> np.ndarray:
    """Compute ``table[labels]``.

    Args:
        labels: A 2-D array of integers.
        table: A 1-D array with an entry for each label. bool, uint8 and int32 are the fastest.

    Returns:
        An array with the shape of ``labels`` and the dtype of ``table``.

    Raises:
        InputError: A label is negative or past the end of ``table``, or an argument is invalid.

    Examples:
        >>> relabel([[0, 1, 2, 2]], np.int32([0, 0, 1])).tolist()
        [[0, 0, 1, 1]]
    """
    table = _validate.numbers(table, "table")
    if table.ndim != 1 or not table.size:
        raise InputError(
            f"table must be a 1-D array with an entry for each label, not of shape {table.shape}"
        )
    labels = _validate.numbers(labels, "labels")
    if labels.dtype not in _LABEL_DTYPES:
        if labels.dtype.kind == "f":
            raise InputError(f"labels must be integers or bool, not {labels.dtype}")
        labels = labels.astype(np.int32 if labels.itemsize < 4 else np.int64)
    labels = _validate.image(labels, "labels", _LABEL_DTYPES)
    if table.dtype in _TABLE_DTYPES:
        return _core.masks.relabel(labels, _validate.image(table[None], "table", _TABLE_DTYPES))
    return table.take(_core.masks.relabel(labels, np.arange(len(table), dtype=np.int32)[None]))
