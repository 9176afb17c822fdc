"""Morphology in plain NumPy."""

import numpy as np

from mammocad.reference.filters import extend


def _reduce_shifted(
    image: np.ndarray, offsets: np.ndarray, maximum: bool, mode: str, cval: float
) -> np.ndarray:
    if image.dtype.kind == "b":
        lowest, highest = 0.0, 1.0
    elif image.dtype.kind == "f":
        lowest, highest = -np.inf, np.inf
    else:
        lowest, highest = np.iinfo(image.dtype).min, np.iinfo(image.dtype).max
    margin = np.abs(offsets).max()
    if mode == "ignore":
        mode, cval = "constant", image.dtype.type(lowest if maximum else highest)
    padded = extend(image, (margin, margin), mode, cval)
    rows, cols = image.shape
    shifted = [padded[r : r + rows, c : c + cols] for r, c in offsets + margin]
    return np.max(shifted, axis=0) if maximum else np.min(shifted, axis=0)


def _list_offsets(footprint: np.ndarray) -> np.ndarray:
    return np.argwhere(footprint) - np.array(footprint.shape) // 2


def _subtract_images(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    return upper ^ lower if upper.dtype.kind == "b" else upper - lower


def erode(image: np.ndarray, footprint: np.ndarray, *, mode: str = "ignore", cval: float = 0) -> np.ndarray:
    return _reduce_shifted(image, _list_offsets(footprint), maximum=False, mode=mode, cval=cval)


def dilate(image: np.ndarray, footprint: np.ndarray, *, mode: str = "ignore", cval: float = 0) -> np.ndarray:
    return _reduce_shifted(image, -_list_offsets(footprint), maximum=True, mode=mode, cval=cval)


def opening(image: np.ndarray, footprint: np.ndarray, *, mode: str = "ignore", cval: float = 0) -> np.ndarray:
    return dilate(erode(image, footprint, mode=mode, cval=cval), footprint, mode=mode, cval=cval)


def closing(image: np.ndarray, footprint: np.ndarray, *, mode: str = "ignore", cval: float = 0) -> np.ndarray:
    return erode(dilate(image, footprint, mode=mode, cval=cval), footprint, mode=mode, cval=cval)


def white_tophat(
    image: np.ndarray, footprint: np.ndarray, *, mode: str = "ignore", cval: float = 0
) -> np.ndarray:
    return _subtract_images(image, opening(image, footprint, mode=mode, cval=cval))


def black_tophat(
    image: np.ndarray, footprint: np.ndarray, *, mode: str = "ignore", cval: float = 0
) -> np.ndarray:
    return _subtract_images(closing(image, footprint, mode=mode, cval=cval), image)
