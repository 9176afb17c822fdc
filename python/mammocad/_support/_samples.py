"""Argument checks for functions on tables of samples. The core checks the values as it reads them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mammocad._support import _validate
from mammocad._support.errors import InputError


def to_table(value: ArrayLike, name: str, *, features: int | None = None) -> np.ndarray:
    """Return a (samples, features) array; a 1-D array is one feature.

    If ``features`` is provided, the array contains queries: it must have that many columns, and may have no
    rows.
    """
    array = _validate.numbers(value, name)
    shape = array.shape
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or (features is None and not array.size):
        raise InputError(
            f"{name} must have shape (samples, features), with at least one of each, not {shape}"
        )
    if features is not None and array.shape[1] != features:
        raise InputError(f"{name} must have shape (samples, {features}), not {shape}")
    return array


def to_floats(array: np.ndarray) -> np.ndarray:
    """Convert to the core's dtype: float32 for float32, otherwise float64."""
    return array.astype(np.float32 if array.dtype.char == "f" else np.float64, copy=not array.flags.aligned)


def subtract_mean(rows: np.ndarray, name: str) -> np.ndarray:
    """Return the rows minus their mean, in float64. A constant feature becomes exactly 0."""
    rows = rows.astype(np.float64)
    if not (rows.size and np.abs(rows).max() <= 1e100):
        raise InputError(f"{name} is empty, or contains NaN, infinity or a value beyond 1e100")
    rows -= rows[0].copy()
    return rows - rows.mean(axis=0)


def broadcast_positive(
    value: ArrayLike, name: str, count: int, per: str, *, allow_zero: bool = False
) -> np.ndarray:
    """Return ``count`` positive float64 numbers, from that many or from one scalar."""
    array = _validate.numbers(value, name).astype(np.float64)
    if array.shape not in ((), (count,)):
        raise InputError(f"{name} must be one number or one per {per} ({count}), not of shape {array.shape}")
    min_value = array.min()
    if not ((min_value >= 0 if allow_zero else min_value > 0) and array.max() < np.inf):
        condition = "not negative" if allow_zero else "greater than 0"
        raise InputError(f"{name} must be finite and {condition}; its range is {min_value} to {array.max()}")
    return array if array.ndim else np.full(count, array)


def check_seed(value: Any) -> int:
    """Return a valid seed for the core's generator."""
    return _validate.integer(value, "seed", 0, 2**64 - 1)
