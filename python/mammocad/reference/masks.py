"""The mask functions in plain NumPy."""

import numpy as np

from mammocad.reference.filters import resize
from mammocad.reference.regions import fill_holes, largest


def threshold(image: np.ndarray, shape: tuple[int, int], level: float) -> np.ndarray:
    return resize(image, shape) > level


def keep_main_component(logits: np.ndarray) -> tuple[np.ndarray, int]:
    inside = fill_holes(largest(logits > 0))
    return np.where(inside, 1, -1) * (np.abs(logits) + 1e-3), int(inside.sum())


def bounds(mask: np.ndarray) -> tuple[slice, ...]:
    present = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    return tuple(slice(indices[0], indices[-1] + 1) if indices.size else slice(0, 0) for indices in present)


def relabel(labels: np.ndarray, table: np.ndarray) -> np.ndarray:
    return table.take(labels)
