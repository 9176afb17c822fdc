"""Argument checks shared by the array functions. Each is fast for an argument that needs no conversion."""

import math
import operator
from collections.abc import Iterable
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support.errors import InputError

IMAGE_DTYPES = frozenset(map(np.dtype, ("uint8", "uint16", "int16", "float32", "float64")))
_BOOL_DTYPES = frozenset({np.dtype(bool)})
IMAGE_OR_BOOL_DTYPES = IMAGE_DTYPES | _BOOL_DTYPES
MAX_RESIZED_SIDE = 2**15


def numbers(value: ArrayLike, name: str) -> np.ndarray:
    """Return an array of real numbers, without changing a numeric dtype."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    # The first test avoids importing numpy.ma for lists.
    if hasattr(value, "mask") and np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries; drop or fill them first")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must contain real numbers, not {array.dtype}")
    return array


def is_core_image(value: Any, dtypes: frozenset[np.dtype] = IMAGE_DTYPES) -> TypeGuard[np.ndarray]:
    """Return whether ``value`` is a C-contiguous 2-D array that needs no conversion."""
    return (
        type(value) is np.ndarray
        and value.dtype in dtypes
        and value.flags.carray
        and value.ndim == 2
        and value.size > 0
    )


def image(value: ArrayLike, name: str = "image", dtypes: frozenset[np.dtype] = IMAGE_DTYPES) -> np.ndarray:
    """Return a 2-D array as the core reads it: native byte order, aligned, each row contiguous."""
    if is_core_image(value, dtypes):
        return value
    array = numbers(value, name)
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} must be a 2-D array with at least one pixel, not of shape {array.shape}")
    if array.dtype not in dtypes:
        native = array.dtype.newbyteorder("=")
        if native not in dtypes:
            allowed = ", ".join(sorted(map(str, dtypes)))
            raise InputError(f"{name} has dtype {array.dtype}; convert it with astype to one of {allowed}")
        return array.astype(native, order="C")
    if array.strides[1] != array.itemsize or not array.flags.aligned:
        return _core.contiguous(array)
    return array


def mask(value: ArrayLike, name: str = "mask", shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Return a 2-D bool array, from a bool or 0/1 one."""
    if is_core_image(value, _BOOL_DTYPES) and (shape is None or value.shape == shape):
        return value
    array = numbers(value, name)
    if array.ndim != 2:
        raise InputError(f"{name} must be a 2-D array, not of shape {array.shape}")
    if array.dtype.kind != "b":
        if not ((array == 0) | (array == 1)).all():
            raise InputError(
                f"{name} must be bool or contain only 0 and 1; for other values pass {name} != 0"
            )
        array = array != 0
    if shape is not None and array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but the image has {shape}")
    return image(array, name, IMAGE_OR_BOOL_DTYPES)


def optional_mask(value: ArrayLike | None, image: np.ndarray) -> np.ndarray | None:
    """Return ``None``, or a bool array of the image's shape."""
    return None if value is None else mask(value, shape=image.shape)


def integer(value: Any, name: str, low: int, high: int = 2**31 - 1) -> int:
    """Return an integer in ``low..high``."""
    try:
        result = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be an integer, not {value!r}") from None
    if not low <= result <= high:
        raise InputError(f"{name} must be between {low} and {high}, not {result}")
    return result


def window(size: Any, max_size: int) -> int:
    """Return the odd side of a square window."""
    side = integer(size, "size", 1, max_size)
    if side % 2 == 0:
        raise InputError(f"size must be odd, so that the window has a centre; use {side - 1} or {side + 1}")
    return side


def number(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, *, above: float = -math.inf
) -> float:
    """Return a finite number in ``low..high`` that is also greater than ``above``."""
    if type(value) is float and low < value < high and value > above:
        return value
    try:
        finite = math.isfinite(value)
    except (TypeError, OverflowError):
        finite = False
    if not finite:
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if value <= above:
        raise InputError(f"{name} must be greater than {above:g}, not {value:g}")
    if value < low:
        raise InputError(f"{name} must be at least {low:g}, not {value:g}")
    if value > high:
        raise InputError(f"{name} must be at most {high:g}, not {value:g}")
    return float(value)


def pair(value: Any, name: str, form: str) -> tuple[Any, Any]:
    """Unpack two items; ``form`` describes them in the error message."""
    try:
        first, second = value
    except (TypeError, ValueError):
        raise InputError(f"{name} must be {form}, not {value!r}") from None
    return first, second


def resized_shape(shape: Any) -> tuple[int, int]:
    """Return the ``(rows, cols)`` of a resized image."""
    rows, cols = pair(shape, "shape", "a (rows, cols) pair")
    return integer(rows, "shape[0]", 1, MAX_RESIZED_SIDE), integer(cols, "shape[1]", 1, MAX_RESIZED_SIDE)


def choice(value: Any, name: str, first: str | int, second: str | int) -> bool:
    """Return whether ``value`` is ``second`` rather than ``first``."""
    if value is first or value is second:
        return value is second
    if getattr(value, "ndim", 0) or value not in (first, second):
        raise InputError(f"{name} must be {first!r} or {second!r}, not {value!r}")
    return bool(value == second)


def select_names(names: Iterable[str], known: dict[str, int], kind: str) -> tuple[tuple[str, ...], bytes]:
    """Return the distinct ``names``, at least one, and the core's index for each."""
    try:
        names = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
        numbers = bytes(map(known.__getitem__, names))
    except KeyError as error:
        raise InputError(f"there is no {kind} {error}; choose from {', '.join(known)}") from None
    except TypeError:
        raise InputError(f"{kind}s must be a list of names, not {names!r}") from None
    if not names:
        raise InputError(f"{kind}s must name at least one of {', '.join(known)}")
    return names, numbers
