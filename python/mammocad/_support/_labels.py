"""Conversion of label images for `regions` and `texture`."""

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _validate
from mammocad._support.errors import InputError

_INT32 = frozenset({np.dtype(np.int32)})
_NEGATIVE_MESSAGE = "labels must not be negative; 0 is the background"


def to_int32(value: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
    """Return int32 labels and None or, if they had to be renumbered to fit, their original values."""
    array = _validate.numbers(value, "labels")
    if array.dtype.kind not in "biu":
        raise InputError(f"labels must be integers or bool, not {array.dtype}; regions.label makes them")
    labels = _validate.image(array.astype(np.int32, copy=False), "labels", _INT32)
    if labels is array or np.can_cast(array.dtype, np.int32):
        return labels, None
    if array.min() < 0:
        raise InputError(_NEGATIVE_MESSAGE)
    return (labels, None) if array.max() < 2**31 else _renumber_labels(array)


def to_compact(value: ArrayLike) -> tuple[np.ndarray, int, np.ndarray | None]:
    """Return ``(labels, max_label, original labels or None)``.

    The core keeps a table entry per label number, so sparse labels are renumbered too.
    """
    labels, original_labels = to_int32(value)
    max_label = _core.regions.highest_label(labels)
    if max_label < 0:
        raise InputError(_NEGATIVE_MESSAGE)
    if max_label > labels.size:
        labels, original_labels = _renumber_labels(labels.astype(np.int64))
        max_label = len(original_labels) - 1
    return labels, max_label, original_labels


def _renumber_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    original_labels = np.union1d(labels, labels.dtype.type(0))
    return np.searchsorted(original_labels, labels).astype(np.int32, order="C"), original_labels
