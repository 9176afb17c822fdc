from collections.abc import Iterator

import cv2
import numpy as np

from bench import inputs
from bench.row import Row
from mammocad import masks, regions
from mammocad._support import _segmentation


def threshold(case: str, image: np.ndarray, scale: float) -> Row:
    rows, cols = (round(side * scale) for side in image.shape)
    real, rule = np.result_type(image, np.float32), cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    level = float(image.mean())

    def check(actual: np.ndarray, expected: np.ndarray) -> None:
        assert (actual != expected).mean() < 1e-3  # values within rounding of the level

    peers = {
        "OpenCV": lambda: cv2.resize(image.astype(real, copy=False), (cols, rows), interpolation=rule) > level
    }
    call = lambda: masks.threshold(image, (rows, cols), level)
    return Row("masks.threshold", f"{case}, x{scale}", image, call, peers, check)


def keep_main_component(case: str, image: np.ndarray) -> Row:
    logits = (image - np.median(image)).astype(np.float32)

    def opencv() -> np.ndarray:
        _, labels, statistics, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
        component = labels == 1 + int(statistics[1:, cv2.CC_STAT_AREA].argmax())
        padded = cv2.copyMakeBorder(component.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
        size = np.abs(logits) + 1e-3
        return np.negative(size, out=size, where=cv2.floodFill(padded, None, (0, 0), 2)[1][1:-1, 1:-1] == 2)

    return Row(
        "_segmentation.keep_main_component",
        case,
        logits,
        lambda: _segmentation.keep_main_component(logits)[0],
        {"OpenCV": opencv},
    )


def bounds(case: str, mask: np.ndarray) -> Row:
    def opencv() -> tuple[slice, slice]:
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return slice(top, top + height), slice(left, left + width)

    return Row("masks.bounds", case, mask, lambda: masks.bounds(mask), {"OpenCV": opencv})


def relabel(case: str, mask: np.ndarray) -> Row:
    labels, count = regions.label(mask)
    table = np.arange(count + 1, dtype=np.int32) // 2
    return Row(
        "masks.relabel",
        case,
        labels,
        lambda: masks.relabel(labels, table),
        {"NumPy": lambda: table.take(labels)},
    )


def rows() -> Iterator[Row]:
    for case, image in inputs.generate_all():
        for scale in (0.25, 1.5):
            yield threshold(case, image, scale)
        if image.dtype.kind == "u":  # Masks of the other dtypes would repeat these.
            mask = image > np.median(image)
            yield bounds(case, mask.repeat(2, axis=1)[:, ::2] if "strided" in case else mask)
            yield relabel(case, mask)
            yield keep_main_component(case, image)
