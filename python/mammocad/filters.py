"""Window filters and resizing.

An image is a 2-D array of any real dtype, or a ``(count, rows, cols)`` stack of them. NaN and infinity are
rejected. The median and nearest-neighbour resizing keep the dtype. The other functions return
``np.result_type(image, np.float32)``: float32 for float32 and for dtypes of up to 16 bits, otherwise float64.

``mode`` extends the image beyond its edges, as in ``scipy.ndimage``: ``"reflect"`` (``b a | a b c``, the
fastest), ``"mirror"`` (``c b | a b c``), ``"nearest"``, ``"wrap"``, or ``"constant"`` for ``cval``.

Sums and variances are accumulated in the result's dtype. In float32, scale an image whose contrast is below
1e-18 or whose values exceed 1e18.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _deconvolution, _images, _validate
from mammocad._support._images import Mode
from mammocad._support.errors import InputError

__all__ = ["gaussian", "local_mean_std", "median", "resize", "wiener", "wiener_deconvolve"]

MAX_SIZE = _core.filters.MAX_SIZE
MAX_SIGMA = _core.filters.MAX_SIGMA


def median(image: ArrayLike, size: int, *, mode: Mode = "reflect", cval: float = 0) -> np.ndarray:
    """Compute the median of each ``size`` x ``size`` window.

    Args:
        image: An image, or a stack of images.
        size: The side of the window: odd, and at most 1023.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.

    Returns:
        An array with the shape and dtype of ``image``.

    Raises:
        InputError: ``image`` is not finite, or an argument is invalid.

    Examples:
        >>> median(np.uint16([[1, 2, 900, 4, 5]]), 3).tolist()
        [[1, 2, 4, 5, 5]]
    """
    size = _validate.window(size, MAX_SIZE)
    if mode == "reflect" and _validate.is_core_image(image):
        return _core.filters.median(image, size)

    def filter_image(pixels: np.ndarray) -> np.ndarray:
        converted = _validate.image(_images.to_fastest_dtype(pixels), dtypes=_validate.IMAGE_OR_BOOL_DTYPES)
        return _core.filters.median(converted, size).astype(pixels.dtype, copy=False)

    return _images.map_images(
        lambda one: _filter_padded(filter_image, one, (size // 2, size // 2), mode, cval),
        _images.to_stack(image),
    )


def gaussian(
    image: ArrayLike, sigma: float | Sequence[float], *, mode: Mode = "reflect", cval: float = 0
) -> np.ndarray:
    """Compute the mean weighted by ``exp(-d² / 2σ²)``, truncated at 4σ.

    Args:
        image: An image, or a stack of images.
        sigma: In pixels, from 0 to 1000: one number, or ``(row, col)``.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.

    Returns:
        A float array with the shape of ``image``.

    Raises:
        InputError: ``image`` is not finite, or an argument is invalid.

    Examples:
        >>> gaussian(np.uint8([[0, 0, 100, 0, 0]]), 0.5).round().tolist()
        [[0.0, 11.0, 79.0, 11.0, 0.0]]
    """
    sigmas = (sigma, sigma) if isinstance(sigma, int | float) or not np.iterable(sigma) else sigma
    row_sigma, col_sigma = _validate.pair(sigmas, "sigma", "a number or a (row, col) pair")
    row_sigma = _validate.number(row_sigma, "sigma", 0, MAX_SIGMA)
    col_sigma = _validate.number(col_sigma, "sigma", 0, MAX_SIGMA)
    if mode == "reflect" and _validate.is_core_image(image):
        return _core.filters.gaussian(image, row_sigma, col_sigma)
    return _images.map_images(
        lambda one: _blur_padded(one, row_sigma, col_sigma, mode, cval), _to_numeric_stack(image, mode, cval)
    )


def local_mean_std(
    image: ArrayLike, size: int, *, mode: Mode = "reflect", cval: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each window's ``mean = Σx / n`` and ``std = sqrt(Σ(x - mean)² / n)``.

    Args:
        image: An image, or a stack of images.
        size: The side of the window: odd, and at most 1023.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.

    Returns:
        ``(mean, std)``, float arrays with the shape of ``image``. A constant window has a std of exactly 0.

    Raises:
        InputError: ``image`` is not finite or is too large to square, or an argument is invalid.

    Examples:
        >>> mean, std = local_mean_std(np.uint16([[60000, 60000, 60003]]), 3)
        >>> mean.tolist(), (std**2).round(3).tolist()
        ([[60000.0, 60001.0, 60002.0]], [[0.0, 2.0, 2.0]])
    """
    size = _validate.window(size, MAX_SIZE)
    if mode == "reflect" and _validate.is_core_image(image):
        return _core.filters.local_mean_std(image, size)

    def filter_image(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _core.filters.local_mean_std(_validate.image(pixels), size)

    return _images.map_images(
        lambda one: _filter_padded(filter_image, one, (size // 2, size // 2), mode, cval),
        _to_numeric_stack(image, mode, cval),
    )


def wiener(
    image: ArrayLike, size: int, noise: float | None = None, *, mode: Mode = "reflect", cval: float = 0
) -> np.ndarray:
    """Apply the local Wiener filter, ``mean + max(1 - noise / variance, 0) * (image - mean)``.

    Args:
        image: An image, or a stack of images.
        size: The side of the window: odd, and at most 1023.
        noise: The noise variance. The default is the mean variance of each image's windows.
        mode: The border mode.
        cval: The value outside the image for ``mode="constant"``.

    Returns:
        A float array with the shape of ``image``.

    Raises:
        InputError: ``image`` is not finite or is too large to square, or an argument is invalid.

    Examples:
        >>> wiener(np.uint8([[10, 10, 13, 10, 10]]), 3, noise=1).tolist()
        [[10.0, 10.5, 12.0, 10.5, 10.0]]
    """
    noise = None if noise is None else _validate.number(noise, "noise", 0)
    size = _validate.window(size, MAX_SIZE)
    if mode == "reflect" and _validate.is_core_image(image):
        return _core.filters.wiener(image, size, noise)

    def filter_image(pixels: np.ndarray) -> np.ndarray:
        variance = noise
        if noise is None and mode != "reflect":  # The core's estimate would include the padding's windows.
            variance = float(
                np.square(local_mean_std(pixels, size, mode=mode, cval=cval)[1]).mean(dtype=float)
            )
        return _filter_padded(
            lambda padded: _core.filters.wiener(_validate.image(padded), size, variance),
            pixels,
            (size // 2, size // 2),
            mode,
            cval,
        )

    return _images.map_images(filter_image, _to_numeric_stack(image, mode, cval))


def wiener_deconvolve(image: ArrayLike, psf: ArrayLike, noise: float) -> np.ndarray:
    """Undo a blur: multiply the image's spectrum by ``conj(H) / (|H|² + noise)``, where H is that of ``psf``.

    The image is reflected at its edges, which prevents ringing. Frequencies at which H is 0 stay 0, even
    without noise. A ``psf`` that is symmetric about its centre row and column is about three times as fast.

    Args:
        image: An image, or a stack of images.
        psf: The blur's kernel, centred on its element at ``shape // 2``. It is not normalised, so it should
            sum to 1.
        noise: The ratio of noise power to signal power.

    Returns:
        A float array with the shape of ``image``.

    Raises:
        InputError: ``image`` or ``psf`` is not finite, ``psf`` is all zero, or an argument is invalid.

    Examples:
        >>> blurred = np.uint8([[0, 10, 80, 10, 0]])
        >>> wiener_deconvolve(blurred, [[0.1, 0.8, 0.1]], 0).round().astype(int).tolist()
        [[0, 0, 100, 0, 0]]
    """
    stack = _images.to_core_dtype(_images.to_stack(image))
    real = np.float64 if stack.dtype == np.float64 else np.float32
    kernel = _validate.image(_validate.numbers(psf, "psf").astype(real), "psf")
    noise = _validate.number(noise, "noise", 0, 1e30)
    weight = float(np.abs(kernel).sum())
    if not 0 < weight < np.inf or (stack.dtype.kind == "f" and not np.isfinite(stack).all()):
        raise InputError("image and psf must not contain NaN or infinity, and psf must not be all zero")
    rounding_error = 8 * float(np.finfo(real).eps) * weight
    return _images.map_images(lambda one: _deconvolution.restore(one, kernel, noise, rounding_error), stack)


def resize(
    image: ArrayLike, shape: Sequence[int], *, interpolation: Literal["linear", "nearest"] = "linear"
) -> np.ndarray:
    """Resample to ``shape``. Output pixel ``i`` of ``n`` is at ``(i + 0.5) * m / n - 0.5`` of ``m``.

    Args:
        image: An image, or a stack of images.
        shape: The ``(rows, cols)`` of each result, at most 32768 a side.
        interpolation: ``"linear"`` interpolates along an axis that grows, and takes area means along one that
            shrinks. ``"nearest"`` copies the pixel that contains each centre; use it for labels and masks.

    Returns:
        A float array, or with ``"nearest"`` an array with the dtype of ``image``.

    Raises:
        InputError: ``image`` is not finite (``"nearest"`` copies any value), or an argument is invalid.

    Examples:
        >>> resize(np.uint8([[0, 10, 20, 50]]), (1, 2)).tolist()
        [[5.0, 35.0]]
        >>> resize(np.int32([[7, 90000]]), (1, 4), interpolation="nearest").tolist()
        [[7, 7, 90000, 90000]]
    """
    rows, cols = _validate.resized_shape(shape)
    is_nearest = _validate.choice(interpolation, "interpolation", "linear", "nearest")
    kernel = _core.filters.resize_nearest if is_nearest else _core.filters.resize
    if _validate.is_core_image(image):
        return kernel(image, rows, cols)
    stack = _images.to_stack(image)
    pixels = stack if is_nearest and stack.itemsize <= 8 else _images.to_core_dtype(stack)
    dtypes = frozenset([pixels.dtype])
    result = _images.map_images(lambda one: kernel(_validate.image(one, dtypes=dtypes), rows, cols), pixels)
    return result.astype(stack.dtype, copy=False) if is_nearest else result


def _to_numeric_stack(image: ArrayLike, mode: str, cval: float) -> np.ndarray:
    """Convert ``image`` to a dtype of the core that also represents ``cval``, if that is used."""
    stack = _images.to_core_dtype(_images.to_stack(image))
    if mode == "constant" and stack.dtype.kind != "f" and _validate.number(cval, "cval") != 0:
        return stack.astype(np.float32)
    return stack


def _filter_padded(
    function: Callable[[np.ndarray], Any], image: np.ndarray, margins: tuple[int, int], mode: str, cval: float
) -> Any:
    """Apply a filter of the core, which reflects at the edges and reads up to ``margins``, in any mode."""
    _images.check_mode(mode)
    if mode == "reflect":
        return function(image)
    result = function(_images.pad_image(image, margins, mode, cval))
    if isinstance(result, tuple):
        return tuple(_images.crop_image(part, margins) for part in result)
    return _images.crop_image(result, margins)


def _blur_padded(image: np.ndarray, row_sigma: float, col_sigma: float, mode: str, cval: float) -> np.ndarray:
    margins = int(4 * row_sigma + 0.5), int(4 * col_sigma + 0.5)
    # Padding one axis at a time avoids corners that would be larger than the image.
    if mode != "reflect" and margins[0] * margins[1] > image.size // 4:
        return _blur_padded(_blur_padded(image, row_sigma, 0, mode, cval), 0, col_sigma, mode, cval)
    return _filter_padded(
        lambda padded: _core.filters.gaussian(_validate.image(padded), row_sigma, col_sigma),
        image,
        margins,
        mode,
        cval,
    )
