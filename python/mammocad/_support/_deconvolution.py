"""The Fourier transforms of `filters.wiener_deconvolve`.

They cover a quarter of the mirrored image's period, its even rows and columns; ``deconvolve.hpp`` says why
that is enough. Each is scaled ("ortho" or "forward"), because NumPy does an unscaled one in float64 whatever
the dtype, at a quarter of the speed.
"""

import numpy as np

from mammocad import _core

# The core sums this many rows of a blur faster than NumPy transforms its columns.
_MAX_SUMMED_ROWS = 100
# The parities of a row and a column; also, whether the rows and the columns are flipped.
_QUARTERS = (0, 0), (0, 1), (1, 0), (1, 1)


def restore(image: np.ndarray, psf: np.ndarray, noise: float, rounding: float) -> np.ndarray:
    """Deconvolve ``image``. The result has the dtype of ``psf``, whose spectrum is known to within
    ``rounding``.
    """
    rows, cols = image.shape
    samples = np.empty(image.shape, psf.dtype)
    for row, col in _QUARTERS:
        pixels = image[row::2, col::2]
        _crop_flipped(samples, row, col, pixels.shape)[...] = pixels
    spectrum = np.fft.rfft(samples, norm="ortho")
    np.fft.fft(spectrum, axis=0, norm="ortho", out=spectrum)

    blur = _transform_rows(psf, 2 * cols)
    if len(blur) > min(_MAX_SUMMED_ROWS, 2 * rows - 1):
        blur = np.ascontiguousarray(_transform_rows(blur.T, 2 * rows).T)
    cutoff = rounding if noise < rounding else 0
    top, left = psf.shape[0] // 2, psf.shape[1] // 2

    # Where a flip leaves the blur as it is, one quarter of the restored period is the flip of another.
    flips = [flip for flip in _QUARTERS if _is_symmetric(psf, *flip)]
    result = np.empty_like(samples)
    for row, col in {
        min((row ^ flip_rows, col ^ flip_cols) for flip_rows, flip_cols in flips) for row, col in _QUARTERS
    }:
        quarter = _core.filters.restore_spectrum(spectrum, cols, blur, noise, cutoff, row - top, col - left)
        np.fft.ifft(quarter, axis=0, norm="ortho", out=quarter)
        np.fft.irfft(quarter, cols, norm="ortho", out=samples)
        for flip_rows, flip_cols in flips:
            pixels = result[row ^ flip_rows :: 2, col ^ flip_cols :: 2]
            pixels[...] = _crop_flipped(samples, flip_rows, flip_cols, pixels.shape)
    return result


def _crop_flipped(array: np.ndarray, flip_rows: int, flip_cols: int, shape: tuple[int, ...]) -> np.ndarray:
    """Flip ``array`` and return its top left corner of ``shape``."""
    return array[:: 1 - 2 * flip_rows, :: 1 - 2 * flip_cols][: shape[0], : shape[1]]


def _is_symmetric(psf: np.ndarray, flip_rows: int, flip_cols: int) -> bool:
    """An even side is never symmetric, as its centre is not in the middle."""
    centred = psf.shape[0] % 2 >= flip_rows and psf.shape[1] % 2 >= flip_cols
    return centred and _crop_flipped(psf, flip_rows, flip_cols, psf.shape).tobytes() == psf.tobytes()


def _transform_rows(kernel: np.ndarray, period: int) -> np.ndarray:
    """Return the transform of each row. A row longer than ``period`` wraps around."""
    if kernel.shape[1] > period:
        kernel = np.pad(kernel, [(0, 0), (0, -kernel.shape[1] % period)])
        kernel = kernel.reshape(len(kernel), -1, period).sum(axis=1)
    return np.fft.fft(kernel * period, period, norm="forward")
