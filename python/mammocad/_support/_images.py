"""Adapts images of any real dtype, border mode or count to the few forms that the core is compiled for."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mammocad._support import _validate
from mammocad._support.errors import InputError

Mode = Literal["reflect", "mirror", "nearest", "wrap", "constant"]

# SciPy's name for each border mode, and NumPy's.
PAD_MODES: dict[str, Any] = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
_MAX_CHANNELS = 4
_MAX_EXACT_INTEGER = 2**53
_WIDER_DTYPES = {"?": np.uint8, "b": np.int16, "e": np.float32}
# From the fastest to the slowest, with the range of integers that each represents exactly.
_INTEGER_RANGES = (np.uint8, 0, 255), (np.uint16, 0, 65535), (np.int16, -32768, 32767)
_FLOAT_RANGES = ((np.float32, -(2**24), 2**24),)


def is_stack(value: Any) -> bool:
    """Return whether ``value`` is a 3-D array, or a list of 2-D arrays."""
    if isinstance(value, list | tuple):
        return bool(value) and getattr(value[0], "ndim", 0) == 2
    return getattr(value, "ndim", 0) == 3


def to_stack(value: ArrayLike) -> np.ndarray:
    """Return a non-empty image or (count, rows, cols) stack, in native byte order."""
    array = _validate.numbers(value, "image")
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            "image must be a 2-D array or a (count, rows, cols) stack with at least one pixel, "
            f"not of shape {array.shape}"
        )
    if array.ndim == 3 and array.shape[2] <= _MAX_CHANNELS:
        raise InputError(
            f"image has shape {array.shape}, whose last axis looks like colour channels; "
            "pass one 2-D channel, or a stack with the channels first: np.moveaxis(image, -1, 0)"
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def to_core_dtype(array: np.ndarray) -> np.ndarray:
    """Convert ``array`` exactly to a dtype of the core, which is chosen by its own dtype alone."""
    if array.dtype.newbyteorder("=") in _validate.IMAGE_DTYPES:
        return array
    if array.dtype.char in _WIDER_DTYPES:
        return array.astype(_WIDER_DTYPES[array.dtype.char])
    with np.errstate(over="ignore"):
        converted = array.astype(np.float64)
    if array.dtype.kind == "f":
        if not np.array_equal(converted, array, equal_nan=True):
            raise InputError(
                f"image has {array.dtype} values that float64 would round; convert it with astype"
            )
    elif array.itemsize == 8 and array.size and max(-int(array.min()), int(array.max())) > _MAX_EXACT_INTEGER:
        raise InputError(
            "image contains integers beyond 2**53, which float64 would round; subtract an offset"
        )
    return converted


def to_fastest_dtype(array: np.ndarray, *, needs_infinity: bool = False) -> np.ndarray:
    """Convert ``array`` exactly to the fastest dtype of the core, for kernels that only compare pixels."""
    if array.dtype in _validate.IMAGE_OR_BOOL_DTYPES:
        return array
    if array.dtype.kind in "iu":
        low, high = int(array.min()), int(array.max())
        for dtype, min_value, max_value in (() if needs_infinity else _INTEGER_RANGES) + _FLOAT_RANGES:
            if min_value <= low and high <= max_value:
                return array.astype(dtype)
    return to_core_dtype(array)


def to_image(value: ArrayLike) -> np.ndarray:
    """Return one 2-D image of any real dtype as the core reads it."""
    if _validate.is_core_image(value):
        return value
    return _validate.image(to_core_dtype(_validate.numbers(value, "image")))


def map_images(function: Callable[[np.ndarray], Any], stack: np.ndarray) -> Any:
    """Call ``function``, which returns an array or a tuple of arrays, on an image or each of a stack."""
    if stack.ndim == 2:
        return function(stack)
    results = [function(image) for image in stack]
    if isinstance(results[0], tuple):
        return tuple(np.stack(parts) for parts in zip(*results, strict=True))
    return np.stack(results)


def check_mode(mode: Any, *extra_modes: str) -> None:
    """Raise unless ``mode`` is a border mode, or one of ``extra_modes``."""
    if not isinstance(mode, str) or (mode not in PAD_MODES and mode not in extra_modes):
        raise InputError(f"mode must be one of {', '.join([*extra_modes, *PAD_MODES])}, not {mode!r}")


def pad_image(image: np.ndarray, margins: tuple[int, int], mode: str, cval: float) -> np.ndarray:
    """Extend ``image`` by ``margins`` rows and columns on each side."""
    widths = [(margin, margin) for margin in margins]
    if mode != "constant":
        return np.pad(image, widths, PAD_MODES[mode])
    number = _validate.number(cval, "cval")
    with np.errstate(all="ignore"):
        value = np.array(cval).astype(image.dtype)
    if not (np.isfinite(value) if image.dtype.kind == "f" else value.item() == cval):
        raise InputError(f"cval must be a value of the image's dtype {image.dtype}, not {number:g}")
    return np.pad(image, widths, constant_values=value)


def crop_image(image: np.ndarray, margins: tuple[int, int]) -> np.ndarray:
    """Remove the margins that `pad_image` added."""
    (rows, cols), (top, left) = image.shape, margins
    return np.ascontiguousarray(image[top : rows - top, left : cols - left])
