"""The probabilistic neural network in plain NumPy."""

import numpy as np
from numpy.typing import ArrayLike


def pnn_proba(
    train: ArrayLike,
    labels: ArrayLike,
    queries: ArrayLike,
    sigma: ArrayLike,
    *,
    priors: ArrayLike | None = None,
) -> np.ndarray:
    """The posterior of each class at each query."""
    train, queries = (np.asarray(X, float).reshape(np.shape(X)[0], -1) for X in (train, queries))
    classes = np.unique(labels, return_inverse=True)[1]
    prior = _to_priors(priors, classes)
    return np.exp([_log_posterior(train, classes, query, sigma, prior) for query in queries])


def pnn_loss(
    train: ArrayLike,
    labels: ArrayLike,
    sigma: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    priors: ArrayLike | None = None,
) -> float:
    """The prior-weighted mean of -log p(true class), with p from the other groups only."""
    train = np.asarray(train, float).reshape(np.shape(train)[0], -1)
    classes = np.unique(labels, return_inverse=True)[1]
    groups = np.arange(len(train)) if groups is None else np.asarray(groups)
    prior = _to_priors(priors, classes)
    sample_weights = (prior / np.bincount(classes))[classes]
    losses, weights = [], []
    for sample, true_class, group, weight in zip(train, classes, groups, sample_weights, strict=True):
        others = groups != group
        if true_class in classes[others]:
            losses.append(-_log_posterior(train[others], classes[others], sample, sigma, prior)[true_class])
            weights.append(weight)
    return float(np.average(losses, weights=weights))


def _to_priors(priors: ArrayLike | None, classes: np.ndarray) -> np.ndarray:
    counts = np.bincount(classes)
    if priors is None:
        return np.ones(len(counts))
    return counts if isinstance(priors, str) else np.asarray(priors, float)


def _log_posterior(
    train: np.ndarray, classes: np.ndarray, query: np.ndarray, sigma: ArrayLike, prior: np.ndarray
) -> np.ndarray:
    exponents = -0.5 * (((train - query) / sigma) ** 2).sum(axis=1)
    exponents -= exponents.max()
    joint = np.full(len(prior), -np.inf)
    for c in np.unique(classes):
        joint[c] = np.logaddexp.reduce(exponents[classes == c]) + np.log(prior[c] / np.sum(classes == c))
    return joint - np.logaddexp.reduce(joint)
