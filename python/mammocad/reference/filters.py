"""The window filters in plain NumPy, in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def extend(image: np.ndarray, margins: tuple[int, int], mode: str, cval: float) -> np.ndarray:
    """The image with ``margins`` more rows and columns on each side, by a border mode."""
    if mode == "constant":
        return np.pad(image, [(margin, margin) for margin in margins], constant_values=cval)
    for axis, (length, margin) in enumerate(zip(image.shape, margins, strict=True)):
        forward, indices = np.arange(length), np.arange(-margin, length + margin)
        backward = {"reflect": forward[::-1], "mirror": forward[-2:0:-1]}.get(mode, forward[:0])
        period = np.concatenate([forward, backward])
        image = image.take(period.take(indices, mode="clip" if mode == "nearest" else "wrap"), axis)
    return image


def _view_windows(image: np.ndarray, rows: int, cols: int, mode: str, cval: float) -> np.ndarray:
    return sliding_window_view(extend(image.astype(float), (rows // 2, cols // 2), mode, cval), (rows, cols))


def median(image: np.ndarray, size: int, *, mode: str = "reflect", cval: float = 0) -> np.ndarray:
    return np.median(_view_windows(image, size, size, mode, cval), axis=(2, 3))


def gaussian(
    image: np.ndarray, sigma: float | tuple[float, float], *, mode: str = "reflect", cval: float = 0
) -> np.ndarray:
    for axis_sigma in np.broadcast_to(sigma, 2):
        radius = int(4 * axis_sigma + 0.5)
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / axis_sigma) ** 2) if radius else np.ones(1)
        image = (_view_windows(image, weights.size, 1, mode, cval)[..., 0] @ weights / weights.sum()).T
    return image


def local_mean_std(
    image: np.ndarray, size: int, *, mode: str = "reflect", cval: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    windows = _view_windows(image, size, size, mode, cval)
    return windows.mean(axis=(2, 3)), windows.std(axis=(2, 3))


def wiener(
    image: np.ndarray, size: int, noise: float | None = None, *, mode: str = "reflect", cval: float = 0
) -> np.ndarray:
    mean, std = local_mean_std(image, size, mode=mode, cval=cval)
    variance = std**2
    noise = variance.mean() if noise is None else noise
    gain = np.divide(variance - noise, variance, out=np.zeros_like(variance), where=variance > noise)
    return mean + gain * (image - mean)


def wiener_deconvolve(image: np.ndarray, psf: np.ndarray, noise: float) -> np.ndarray:
    rows, cols = image.shape
    period = np.pad(image.astype(float), [(0, rows), (0, cols)], "symmetric")
    kernel = np.zeros(period.shape)
    for (row, col), weight in np.ndenumerate(psf):
        kernel[row % (2 * rows), col % (2 * cols)] += weight
    blur = np.fft.fft2(np.roll(kernel, -(np.array(psf.shape) // 2), axis=(0, 1)))
    return np.fft.ifft2(np.fft.fft2(period) * blur.conj() / (abs(blur) ** 2 + noise)).real[:rows, :cols]


def resize(image: np.ndarray, shape: tuple[int, int], *, interpolation: str = "linear") -> np.ndarray:
    if interpolation == "nearest":
        rows, cols = (
            np.arange(1, 2 * new, 2) * old // (2 * new) for old, new in zip(image.shape, shape, strict=True)
        )
        return image[np.ix_(rows, cols)]

    def weights(old: int, new: int) -> np.ndarray:
        if new > old:
            centres = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
            return (1 - abs(centres[:, None] - np.arange(old))).clip(0)
        edges = np.linspace(0, old, new + 1)
        return np.diff((edges[:, None] - np.arange(old)).clip(0, 1), axis=0) * new / old

    return weights(image.shape[0], shape[0]) @ image @ weights(image.shape[1], shape[1]).T
