"""Converted dtypes, border modes, stacks and nearest-neighbour resizing."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage

from bench import inputs
from bench.row import Call, Row, check_close
from mammocad import filters, morphology, regions

DISK = morphology.disk(3)


def make_dtype_rows(image: np.ndarray, labels: np.ndarray) -> Iterator[Row]:
    for data, note in ((labels, "labels"), (image.astype(np.int64), "")):
        case = inputs.describe(data, note)
        peers: dict[str, Call] = {
            "SciPy": lambda: ndimage.grey_dilation(data, footprint=DISK, mode="nearest")
        }
        yield Row("morphology.dilate", f"{case}, disk 7", data, lambda: morphology.dilate(data, DISK), peers)
        peers = {"SciPy": lambda: ndimage.median_filter(data, 3)}
        yield Row("filters.median", f"{case}, 3", data, lambda: filters.median(data, 3), peers)


def make_mode_rows(image: np.ndarray, mode: filters.Mode) -> Iterator[Row]:
    case = f"{inputs.describe(image)}, {mode}"
    peers: dict[str, Call] = {"SciPy": lambda: ndimage.median_filter(image, 5, mode=mode)}
    yield Row("filters.median", f"{case}, 5", image, lambda: filters.median(image, 5, mode=mode), peers)
    peers = {"SciPy": lambda: ndimage.gaussian_filter(image, 2, output=np.float32, mode=mode)}
    call = lambda: filters.gaussian(image, 2, mode=mode)
    yield Row("filters.gaussian", f"{case}, sigma 2", image, call, peers, check_close(1e-5, 1e-3))
    peers = {"SciPy": lambda: ndimage.grey_opening(image, footprint=DISK, mode=mode)}
    call = lambda: morphology.opening(image, DISK, mode=mode)
    yield Row("morphology.opening", f"{case}, disk 7", image, call, peers)


def make_stack_rows(stack: np.ndarray) -> Iterator[Row]:
    case = f"{len(stack)} of {inputs.describe(stack[0])}"
    peers: dict[str, Call] = {"SciPy": lambda: ndimage.median_filter(stack, (1, 3, 3))}
    yield Row("filters.median", f"{case}, 3", stack, lambda: filters.median(stack, 3), peers)
    peers = {"SciPy": lambda: ndimage.grey_erosion(stack, footprint=DISK[None], mode="nearest")}
    yield Row("morphology.erode", f"{case}, disk 7", stack, lambda: morphology.erode(stack, DISK), peers)


def make_nearest_row(image: np.ndarray, scale: float) -> Row:
    rows, cols = (round(side * scale) for side in image.shape)
    peers = {"OpenCV": lambda: cv2.resize(image, (cols, rows), interpolation=cv2.INTER_NEAREST_EXACT)}
    call = lambda: filters.resize(image, (rows, cols), interpolation="nearest")
    return Row("filters.resize", f"{inputs.describe(image)}, x{scale} nearest", image, call, peers)


def rows() -> Iterator[Row]:
    image = inputs.tissue(inputs.STANDARD, "uint16")
    labels, _ = regions.partition(image, 1)
    yield from make_dtype_rows(image, labels)
    for mode in ("mirror", "constant"):
        yield from make_mode_rows(image, mode)
    yield from make_stack_rows(image.reshape(16, 64, 16, 64).swapaxes(1, 2).reshape(-1, 64, 64))
    for data in (image.astype(np.uint8), labels):
        yield from (make_nearest_row(data, scale) for scale in (0.3, 0.5, 2, 3))
