"""Conversion of decoded samples to a dtype that the kernels accept."""

import numpy as np

from mammocad._support.errors import InputError


def compute_unsigned_offset(min_value: int) -> int:
    """Return the smallest power of two that makes ``min_value`` non-negative, or 0 if it already is.

    >>> [compute_unsigned_offset(min_value) for min_value in (5, -1024, -2040, -32768)]
    [0, 1024, 2048, 32768]
    """
    return 0 if min_value >= 0 else 1 << (-min_value - 1).bit_length()


def normalise_dtype(pixels: np.ndarray) -> np.ndarray:
    """Convert ``pixels`` to uint8 or uint16 if their range allows, and otherwise to float32."""
    if pixels.dtype.kind == "b":
        return pixels.astype(np.uint8)
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if pixels.dtype.kind in "iu":
        offset = compute_unsigned_offset(int(pixels.min()))
        if int(pixels.max()) + offset < 1 << 16 and offset < 1 << 16:
            return pixels.astype(np.uint16) + np.uint16(offset)  # both steps wrap, and the wraps cancel
    elif pixels.dtype.kind != "f":
        raise InputError(f"its pixels are {pixels.dtype}, not grey levels", "unsupported_format")
    with np.errstate(over="ignore"):  # infinity is rejected later
        return pixels.astype(np.float32, copy=False)


def count_wraparounds(samples: np.ndarray, bit_count: int) -> int:
    """Count the neighbouring samples that differ by nearly ``2 ** bit_count``, as an overflow causes."""
    values = samples.astype(np.int32)
    steps = (np.abs(np.diff(values, axis=axis)) for axis in (0, 1))
    return sum(int(np.count_nonzero(step > 0.9 * (1 << bit_count))) for step in steps)
