"""Mamdani inference in plain NumPy, on the arrays of a ``fuzzy.RuleBase``."""

import numpy as np
from numpy.typing import ArrayLike


def membership(fuzzy_set: ArrayLike, x: np.ndarray) -> np.ndarray:
    """1 from ``low`` to ``high``, falling off as a Gaussian or a line of width ``left`` and ``right``."""
    low, high, left, right, gaussian = np.asarray(fuzzy_set, float)
    with np.errstate(all="ignore"):
        z = np.maximum(np.where(x < low, (low - x) / left, 0), np.where(x > high, (x - high) / right, 0))
        return np.exp(-z * z / 2) if gaussian else np.maximum(1 - z, 0)


def strengths(conditions: np.ndarray, conclusions: np.ndarray, X: ArrayLike) -> np.ndarray:
    """A rule fires as its weakest condition; an output is as strong as its strongest weighted rule."""
    columns = np.asarray(X, float).T
    firing = np.array([np.min(list(map(membership, rule, columns)), axis=0) for rule in conditions])
    return (firing[:, :, None] * conclusions[:, None, :]).max(axis=0)


def centroid(output_sets: np.ndarray, strengths: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The centroid, over ``points``, of the union of the output sets, each clipped at its strength."""
    shapes = np.array([membership(output, points) for output in output_sets])
    union = np.minimum(strengths[:, :, None], shapes).max(axis=1)
    with np.errstate(invalid="ignore"):
        return union @ points / union.sum(axis=1)
