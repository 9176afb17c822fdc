"""Regions in plain NumPy: the definitions that `mammocad.regions` is tested against."""

from collections import deque

import numpy as np

Position = tuple[int, int]

_NEIGHBOURS = {
    4: [(-1, 0), (0, -1), (0, 1), (1, 0)],
    8: [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)],
}
_CLOCKWISE = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]


def _is_inside(mask: np.ndarray, row: int, col: int) -> bool:
    return 0 <= row < mask.shape[0] and 0 <= col < mask.shape[1] and mask[row, col]


def _flood_region(
    image: np.ndarray, free: np.ndarray, seed: Position, tolerance: float, compare: str, connectivity: int
) -> np.ndarray:
    """The region that grows breadth first from ``seed`` over the ``free`` pixels, which it clears."""
    region = np.zeros(image.shape, bool)
    region[seed], free[seed] = True, False
    queue, total, area = deque([seed]), 0.0, 1
    while queue:
        row, col = queue.popleft()
        for row_step, col_step in _NEIGHBOURS[connectivity]:
            pixel = row + row_step, col + col_step
            if not _is_inside(free, *pixel):
                continue
            difference = float(image[pixel]) - float(image[seed])
            if abs(difference - (total / area if compare == "mean" else 0)) <= tolerance:
                region[pixel], free[pixel] = True, False
                queue.append(pixel)
                total, area = total + difference, area + 1
    return region


def grow(
    image: np.ndarray, seed: Position, tolerance: float, *, compare: str = "seed", connectivity: int = 8
) -> np.ndarray:
    """The pixels reached from ``seed`` that lie within ``tolerance`` of it, or of the region's mean."""
    return _flood_region(image, np.ones(image.shape, bool), seed, tolerance, compare, connectivity)


def partition(
    image: np.ndarray,
    tolerance: float,
    *,
    compare: str = "seed",
    connectivity: int = 8,
    mask: np.ndarray | None = None,
    seeds: str = "raster",
) -> tuple[np.ndarray, int]:
    """Grows a region from each unassigned pixel."""
    free = np.ones(image.shape, bool) if mask is None else mask.astype(bool)
    order = np.argsort(-image.astype(float), None, "stable") if seeds == "brightest" else range(image.size)
    labels, count = np.zeros(image.shape, np.int32), 0
    for index in order:
        seed = divmod(int(index), image.shape[1])
        if free[seed]:
            count += 1
            labels[_flood_region(image, free, seed, tolerance, compare, connectivity)] = count
    return labels, count


def label(mask: np.ndarray, *, connectivity: int = 8) -> tuple[np.ndarray, int]:
    """Numbers the connected regions of ``mask`` in the order of their first pixels."""
    return partition(np.zeros(mask.shape), 0, connectivity=connectivity, mask=mask)


def largest(mask: np.ndarray, *, connectivity: int = 8) -> np.ndarray:
    """The largest connected region; on a tie, the first."""
    labels, _ = label(mask, connectivity=connectivity)
    return labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Everything but the background that is 4-connected to the outside."""
    return ~grow(np.pad(mask != 0, 1), (0, 0), 0, connectivity=4)[1:-1, 1:-1]


def moments(values: np.ndarray) -> dict[str, float]:
    """Mean, population variance, skewness and excess kurtosis; the last two are 0 for equal values."""
    shifted = values.astype(float) - float(values[0])
    variance, third, fourth = (((shifted - shifted.mean()) ** power).mean() for power in (2, 3, 4))
    return {
        "mean": float(values[0]) + shifted.mean(),
        "variance": variance,
        "skewness": third / variance**1.5 if variance else 0,
        "kurtosis": fourth / variance**2 - 3 if variance else 0,
    }


def _measure_shape(region: np.ndarray) -> dict[str, float]:
    rows, cols = np.nonzero(region)
    padded = np.pad(region, 1)
    crossings = ((padded != np.roll(padded, step, (0, 1))).sum() / np.hypot(*step) for step in _CLOCKWISE[:4])
    perimeter = np.pi / 8 * sum(crossings)
    return {
        "area": rows.size,
        "top": rows.min(),
        "left": cols.min(),
        "height": np.ptp(rows) + 1,
        "width": np.ptp(cols) + 1,
        "row": rows.mean(),
        "col": cols.mean(),
        "perimeter": perimeter,
        "compactness": perimeter**2 / (4 * np.pi * rows.size),
    }


def measure(labels: np.ndarray, image: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Shape and intensity measures of each label present, in ascending order."""
    table: dict[str, list[float]] = {}
    for number in np.unique(labels[labels > 0]):
        measures = {"label": number, **_measure_shape(labels == number)}
        if image is not None:
            values = image[labels == number]
            measures |= {**moments(values), "min": values.min(), "max": values.max()}
        for name, value in measures.items():
            table.setdefault(name, []).append(value)
    return {name: np.array(column) for name, column in table.items()}


def _trace_outline(region: np.ndarray) -> np.ndarray:
    """Walks clockwise, turning as far left as the region allows, until the first step would repeat."""
    row, col = np.argwhere(region)[0]
    steps: list[tuple[int, int, int]] = []
    heading = 0
    while True:
        headings = [(heading + rotation) % 8 for rotation in range(-2, 6)]
        open_headings = [
            candidate
            for candidate in headings
            if _is_inside(region, row + _CLOCKWISE[candidate][0], col + _CLOCKWISE[candidate][1])
        ]
        if not open_headings:
            return np.array([(row, col)], np.int32)
        heading = open_headings[0]
        if steps and steps[0] == (row, col, heading):
            return np.array(steps, np.int32)[:, :2]
        steps.append((row, col, heading))
        row, col = row + _CLOCKWISE[heading][0], col + _CLOCKWISE[heading][1]


def outlines(labels: np.ndarray) -> list[np.ndarray]:
    """The outer boundary pixels of each label present, clockwise from its first pixel."""
    return [_trace_outline(labels == number) for number in np.unique(labels[labels > 0])]
