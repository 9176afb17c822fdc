"""Clustering in plain NumPy. With the same ``init`` these follow the core step by step."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def distinct_rows(X: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows in ascending order, how often each occurs, and which one each sample is."""
    rows, inverse, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    return rows, counts, inverse.ravel()


def kmeans(
    X: ArrayLike,
    k: int,
    *,
    init: ArrayLike | None = None,
    max_iter: int = 300,
    tol: float = 1e-3,
    seed: int = 0,
    sample_weight: ArrayLike | None = None,
) -> SimpleNamespace:
    """Lloyd's algorithm. The centre of an empty cluster moves to the sample farthest from every centre."""
    X, weight = _to_samples(X, sample_weight)
    centers = _seed_centers(X, weight, k, seed) if init is None else np.array(init, float).reshape(k, -1)
    for _ in range(max_iter):
        distances = _squared_distances(X, centers)
        coefficients = weight[:, None] * np.eye(k)[distances.argmin(axis=1)]
        previous, centers = centers, _weighted_means(X, coefficients, centers)
        for empty in np.flatnonzero(coefficients.sum(axis=0) == 0):
            centers[empty] = X[(_squared_distances(X, centers).min(axis=1) * (weight > 0)).argmax()]
        if _has_converged(previous, centers, (coefficients * distances).sum() / coefficients.sum(), tol):
            break
    distances = _squared_distances(X, centers)
    inertia = weight @ distances.min(axis=1)
    return SimpleNamespace(centers=centers, labels=distances.argmin(axis=1), inertia=inertia)


def adaptive_kmeans(X: ArrayLike, ks: Iterable[int] = range(4, 8), **settings: Any) -> SimpleNamespace:
    """The k-means result with the lowest Ray-Turi validity."""
    total = _to_samples(X, settings.get("sample_weight"))[1].sum()
    fits = {k: kmeans(X, k, **settings) for k in ks}
    validity = {
        k: fit.inertia / total / _squared_distances(fit.centers, fit.centers)[np.triu_indices(k, 1)].min()
        for k, fit in fits.items()
    }
    best = min(validity, key=validity.__getitem__)
    return SimpleNamespace(**vars(fits[best]), k=best, validity=validity)


def fcm(
    X: ArrayLike,
    k: int,
    *,
    m: float = 2,
    init: ArrayLike | None = None,
    max_iter: int = 300,
    tol: float = 1e-6,
    seed: int = 0,
    sample_weight: ArrayLike | None = None,
) -> SimpleNamespace:
    """Fuzzy c-means, which is PFCM without its typicalities."""
    return pfcm(
        X,
        k,
        a=1,
        b=0,
        m=m,
        gamma=0,
        init=init,
        max_iter=max_iter,
        tol=tol,
        seed=seed,
        sample_weight=sample_weight,
    )


def pfcm(
    X: ArrayLike,
    k: int,
    *,
    a: float = 1,
    b: float = 2,
    m: float = 2,
    eta: float = 2,
    gamma: ArrayLike | None = None,
    init: ArrayLike | None = None,
    max_iter: int = 300,
    tol: float = 1e-6,
    seed: int = 0,
    sample_weight: ArrayLike | None = None,
) -> SimpleNamespace:
    """Possibilistic fuzzy c-means. Without ``gamma``, it takes that and its first centres from FCM."""
    X, weight = _to_samples(X, sample_weight)
    if init is None:
        init = kmeans(X, k, max_iter=1, seed=seed, sample_weight=weight).centers
    centers = np.array(init, float).reshape(k, -1)
    if gamma is None:
        start = fcm(X, k, m=m, init=centers, max_iter=max_iter, tol=tol, sample_weight=weight)
        centers, coefficients = start.centers, weight[:, None] * start.membership**m
        gamma = (coefficients * _squared_distances(X, centers)).sum(axis=0) / coefficients.sum(axis=0)
    gamma = np.broadcast_to(gamma, k)

    converged = False
    for step in range(max_iter + 1):
        distances = _squared_distances(X, centers)
        nearest = distances.min(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            similarity = np.where(distances == nearest, 1, nearest / distances) ** (1 / (m - 1))
            typicality = 1 / (1 + np.where(b * distances == 0, 0, b * distances / gamma) ** (1 / (eta - 1)))
        membership = similarity / similarity.sum(axis=1, keepdims=True)
        coefficients = weight[:, None] * (a * membership**m + b * typicality**eta)
        if converged or step == max_iter:
            break
        previous, centers = centers, _weighted_means(X, coefficients, centers)
        spread = weight @ (a * membership**m * distances).sum(axis=1)
        converged = _has_converged(previous, centers, spread / coefficients.sum(), tol)

    return SimpleNamespace(
        centers=centers,
        labels=distances.argmin(axis=1),
        membership=membership,
        typicality=typicality,
        gamma=gamma,
        objective=(coefficients * distances).sum() + weight @ (1 - typicality) ** eta @ gamma,
    )


def _to_samples(X: ArrayLike, sample_weight: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    X = np.asarray(X, float)
    weight = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    return X.reshape(len(X), -1), weight


def _squared_distances(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return ((X[:, None] - centers) ** 2).sum(axis=2)


def _seed_centers(X: np.ndarray, weight: np.ndarray, k: int, seed: int) -> np.ndarray:
    """k-means++: each centre is a sample, drawn in proportion to its squared distance from those before."""
    random = np.random.default_rng(seed)
    selected, mass = [], weight
    for _ in range(k):
        selected.append(random.choice(len(X), p=mass / mass.sum()))
        mass = weight * _squared_distances(X, X[selected]).min(axis=1)
    return X[selected]


def _weighted_means(X: np.ndarray, coefficients: np.ndarray, centers: np.ndarray) -> np.ndarray:
    total = coefficients.sum(axis=0)[:, None]
    return np.divide(coefficients.T @ X, total, out=centers.copy(), where=total > 0)


def _has_converged(previous: np.ndarray, centers: np.ndarray, squared_radius: float, tol: float) -> bool:
    """Whether no centre moved by more than ``tol`` times the clusters' root-mean-square radius."""
    return ((centers - previous) ** 2).sum(axis=1).max() <= tol**2 * squared_radius
