"""The logistic function, and logistic regression."""

import numpy as np
from numpy.typing import ArrayLike


def logistic(logits: ArrayLike) -> np.ndarray:
    """``1 / (1 + exp(-x))``, without overflow."""
    return 0.5 + 0.5 * np.tanh(np.divide(logits, 2))


def fit_logistic(evidence: ArrayLike, labels: ArrayLike, weights: ArrayLike) -> np.ndarray:
    """Return the slopes and the intercept of a weighted regression, with a unit L2 penalty on the slopes."""
    design = np.column_stack([evidence, np.ones(np.shape(labels))])
    penalty = np.diag([1.0] * (design.shape[1] - 1) + [1e-6])
    coefficients = np.zeros(design.shape[1])
    for _ in range(50):  # Newton's method
        predicted = logistic(design @ coefficients)
        gradient = design.T @ ((predicted - labels) * weights) + penalty @ coefficients
        coefficients -= np.linalg.solve(
            design.T * (predicted * (1 - predicted) * weights) @ design + penalty, gradient
        )
    return coefficients
