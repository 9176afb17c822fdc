"""Grey-level and binary morphology with any flat footprint.

An image is a 2-D array of any real dtype, or a ``(count, rows, cols)`` stack of them. Results are exact and
have its dtype. The offsets ``s`` of a footprint are relative to its element at ``shape // 2``.

By default, pixels outside the image are ignored. The other values of ``mode`` are those of `filters`, and
extend the input of each erosion and each dilation, as in SciPy.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _images, _validate
from mammocad._support.errors import InputError

__all__ = ["black_tophat", "closing", "dilate", "disk", "erode", "opening", "white_tophat"]

MAX_FOOTPRINT_WIDTH = 2049

Mode = Literal["ignore"] | _images.Mode

_STEPS = {
    "erode": ["erode"],
    "dilate": ["dilate"],
    "opening": ["erode", "dilate"],
    "closing": ["dilate", "erode"],
    "white_tophat": ["erode", "dilate"],
    "black_tophat": ["dilate", "erode"],
}


def disk(radius: float) -> np.ndarray:
    """Return the footprint ``row² + col² <= radius²``.

    Args:
        radius: In pixels, from 0 to 1024.

    Returns:
        A square bool array of odd side.

    Raises:
        InputError: ``radius`` is out of range.

    Examples:
        >>> disk(1).astype(int).tolist()
        [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    """
    radius = _validate.number(radius, "radius", 0, MAX_FOOTPRINT_WIDTH // 2)
    squares = np.arange(-int(radius), int(radius) + 1) ** 2
    return squares[:, None] + squares <= radius**2


def erode(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    mode: Mode = "ignore",
    cval: float = 0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Compute ``result[p] = min over s of image[p + s]``.

    Args:
        image: An image, or a stack of images.
        footprint: A 2-D bool or 0/1 array, with sides of at most 2049.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.
        out: Receives the result. It may be ``image``.

    Returns:
        An array with the shape and dtype of ``image``.

    Raises:
        InputError: ``image`` is not finite, or an argument is invalid.

    Examples:
        >>> erode(np.uint8([[5, 5, 1, 5, 5]]), disk(1)).tolist()
        [[5, 1, 1, 1, 5]]
    """
    return _apply_operation("erode", image, footprint, mode, cval, out)


def dilate(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    mode: Mode = "ignore",
    cval: float = 0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Compute ``result[p] = max over s of image[p - s]``.

    Args:
        image: An image, or a stack of images.
        footprint: A 2-D bool or 0/1 array, with sides of at most 2049.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.
        out: Receives the result. It may be ``image``.

    Returns:
        An array with the shape and dtype of ``image``.

    Raises:
        InputError: ``image`` is not finite, or an argument is invalid.

    Examples:
        >>> dilate(np.uint8([[1, 1, 5, 1, 1]]), disk(1)).tolist()
        [[1, 5, 5, 5, 1]]
    """
    return _apply_operation("dilate", image, footprint, mode, cval, out)


def opening(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    mode: Mode = "ignore",
    cval: float = 0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Compute ``dilate(erode(image))``, which removes bright details smaller than the footprint.

    Args:
        image: An image, or a stack of images.
        footprint: A 2-D bool or 0/1 array, with sides of at most 2049.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.
        out: Receives the result. It may be ``image``.

    Returns:
        An array with the shape and dtype of ``image``.

    Raises:
        InputError: ``image`` is not finite, or an argument is invalid.

    Examples:
        >>> opening(np.uint8([[1, 9, 1, 5, 5, 5]]), disk(1)).tolist()
        [[1, 1, 1, 5, 5, 5]]
    """
    return _apply_operation("opening", image, footprint, mode, cval, out)


def closing(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    mode: Mode = "ignore",
    cval: float = 0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Compute ``erode(dilate(image))``, which fills dark details smaller than the footprint.

    Args:
        image: An image, or a stack of images.
        footprint: A 2-D bool or 0/1 array, with sides of at most 2049.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.
        out: Receives the result. It may be ``image``.

    Returns:
        An array with the shape and dtype of ``image``.

    Raises:
        InputError: ``image`` is not finite, or an argument is invalid.

    Examples:
        >>> closing(np.uint8([[9, 1, 9, 5, 5, 5]]), disk(1)).tolist()
        [[9, 9, 9, 5, 5, 5]]
    """
    return _apply_operation("closing", image, footprint, mode, cval, out)


def white_tophat(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    mode: Mode = "ignore",
    cval: float = 0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Compute ``image - opening(image)``: the small bright details.

    Args:
        image: An image, or a stack of images.
        footprint: A 2-D bool or 0/1 array, with sides of at most 2049.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.
        out: Receives the result. It may be ``image``.

    Returns:
        An array with the shape and dtype of ``image``.

    Raises:
        InputError: ``image`` is not finite, the result overflows its dtype, or an argument is invalid.

    Examples:
        >>> white_tophat(np.uint8([[1, 9, 1, 5, 5, 5]]), disk(1)).tolist()
        [[0, 8, 0, 0, 0, 0]]
    """
    return _apply_operation("white_tophat", image, footprint, mode, cval, out)


def black_tophat(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    mode: Mode = "ignore",
    cval: float = 0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Compute ``closing(image) - image``: the small dark details.

    Args:
        image: An image, or a stack of images.
        footprint: A 2-D bool or 0/1 array, with sides of at most 2049.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.
        out: Receives the result. It may be ``image``.

    Returns:
        An array with the shape and dtype of ``image``.

    Raises:
        InputError: ``image`` is not finite, the result overflows its dtype, or an argument is invalid.

    Examples:
        >>> black_tophat(np.uint8([[9, 1, 9, 5, 5, 5]]), disk(1)).tolist()
        [[0, 8, 0, 0, 0, 0]]
    """
    return _apply_operation("black_tophat", image, footprint, mode, cval, out)


def _apply_operation(
    name: str, image: ArrayLike, footprint: ArrayLike, mode: str, cval: float, out: np.ndarray | None
) -> np.ndarray:
    footprint = _validate.mask(footprint, "footprint")
    if max(footprint.shape) > MAX_FOOTPRINT_WIDTH:
        raise InputError(f"footprint has shape {footprint.shape}; the limit is {MAX_FOOTPRINT_WIDTH} a side")
    kernel = getattr(_core.morphology, name)
    if out is None and mode == "ignore" and _validate.is_core_image(image, _validate.IMAGE_OR_BOOL_DTYPES):
        return kernel(image, footprint, None)

    _images.check_mode(mode, "ignore")
    stack = _images.to_stack(image)
    if out is not None:
        if not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise InputError("out must be a writeable NumPy array")
        if out.shape != stack.shape or out.dtype.newbyteorder("=") != stack.dtype:
            raise InputError(f"out is {out.dtype} {out.shape}, but image is {stack.dtype} {stack.shape}")
    dtypes = _validate.IMAGE_OR_BOOL_DTYPES
    if mode != "ignore" or stack.dtype not in dtypes:
        result = _images.map_images(lambda one: _apply_steps(name, one, footprint, mode, cval), stack)
    elif out is not None and _validate.is_core_image(out, dtypes) and not np.may_share_memory(out, stack):
        return kernel(_validate.image(stack, dtypes=dtypes), footprint, out)
    else:
        result = _images.map_images(
            lambda one: kernel(_validate.image(one, dtypes=dtypes), footprint, None), stack
        )
    if out is None:
        return result
    out[...] = result
    return out


def _apply_steps(name: str, image: np.ndarray, footprint: np.ndarray, mode: str, cval: float) -> np.ndarray:
    """Compute an operation by its erosions and dilations, for a dtype or a mode that the core lacks."""
    center = footprint.shape[0] // 2, footprint.shape[1] // 2
    # Without its centre, a footprint may cover no pixel. The result there is the extreme of the dtype.
    may_be_empty = mode == "ignore" and not footprint[center]
    result = image
    if mode == "ignore":
        converted = _images.to_fastest_dtype(image, needs_infinity=may_be_empty)
        kernel = getattr(
            _core.morphology, {"white_tophat": "opening", "black_tophat": "closing"}.get(name, name)
        )
        filtered = kernel(_validate.image(converted), footprint, None)
        with np.errstate(invalid="ignore"):
            result = filtered.astype(image.dtype)
        if may_be_empty and image.dtype.kind != "f":
            limits = np.iinfo(image.dtype)
            result[filtered == -np.inf], result[filtered == np.inf] = limits.min, limits.max
    else:
        for step in _STEPS[name]:
            padded = _images.pad_image(result, center, mode, cval)
            result = _images.crop_image(_apply_operation(step, padded, footprint, "ignore", 0, None), center)
    if name == "white_tophat":
        return _subtract_images(image, result)
    return _subtract_images(result, image) if name == "black_tophat" else result


def _subtract_images(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        difference = upper ^ lower if upper.dtype.kind == "b" else upper - lower
    if upper.dtype.kind == "f":
        overflowed = np.isinf(difference) & np.isfinite(upper) & np.isfinite(lower)
    else:
        overflowed = (difference < 0) != (upper < lower)
    if overflowed.any():
        raise InputError(f"the top-hat has a value that {upper.dtype} cannot represent; pass float64")
    return difference
