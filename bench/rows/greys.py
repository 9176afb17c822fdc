from collections.abc import Iterator

import cv2
import numpy as np

from bench import inputs
from bench.row import Row, check_close
from mammocad import greys
from mammocad._support import _segmentation


def ranked(case: str, image: np.ndarray) -> Row:
    mask = np.tri(*image.shape, dtype=np.bool)
    rank = int(mask.sum()) // 2

    def numpy() -> list[float]:
        values = image[mask]
        values.partition(rank)
        return [values[rank]]

    call = lambda: greys.ranked(image, [rank], mask=mask)
    return Row("greys.ranked", f"{case}, masked median", image, call, {"NumPy": numpy})


def rescale(case: str, image: np.ndarray) -> Row:
    def opencv() -> np.ndarray:
        scaled = cv2.addWeighted(image, 0.7, image, 0, -20, dtype=cv2.CV_32F)
        return cv2.threshold(scaled, 0, 0, cv2.THRESH_TOZERO, dst=scaled)[1]

    call = lambda: greys.rescale(image, 0.7, -20)
    return Row("greys.rescale", case, image, call, {"OpenCV": opencv}, check_close(atol=1e-3))


def compute_tone_planes(case: str, image: np.ndarray) -> Row:
    high = float(image.max())

    def opencv() -> np.ndarray:
        planes = np.empty((3, *image.shape), np.float32)
        intensity = np.divide(image, high, out=planes[0], dtype=np.float32).clip(0, 1.5, out=planes[0])
        slope = cv2.magnitude(*(cv2.Sobel(intensity, -1, x, 1 - x, ksize=1, scale=0.5) for x in (0, 1)))
        for plane, values, floor, gain, offset in ((1, intensity, 0.02, 0.7, 1.3), (2, slope, 0.001, 0.8, 4)):
            logs = np.log(np.add(values, floor, out=planes[plane]), out=planes[plane])
            cv2.addWeighted(logs, gain, logs, 0, offset, dst=logs)
        cv2.addWeighted(intensity, 3, intensity, 0, -1, dst=intensity)
        return planes

    # OpenCV mirrors the edge instead of taking a one-sided difference.
    check = lambda call, expected: check_close(atol=1e-3)(call[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1])
    call = lambda: _segmentation.compute_tone_planes(image, 0, high)
    return Row("_segmentation.compute_tone_planes", case, image, call, {"OpenCV": opencv}, check)


def rows() -> Iterator[Row]:
    for case, image in inputs.generate_all():
        yield from (row(case, image) for row in (ranked, rescale, compute_tone_planes))
