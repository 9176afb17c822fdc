"""Hard, fuzzy and possibilistic clustering.

``X`` has shape (samples, features), or (samples,) for one feature: pass an image as ``image.ravel()``.
float32 is clustered in float32, and everything else in float64; centres are float64. Integers of 8 or 16 bits
are first reduced to their distinct rows (for grey levels, the histogram), which gives the same clusters for a
fraction of the work.

Without ``init``, the initial centres are drawn by greedy k-means++, independently of the order of the rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _samples, _validate
from mammocad._support._clustering import WeightedSamples, hash_rows
from mammocad._support.errors import InputError

__all__ = [
    "AdaptiveClusters",
    "Clusters",
    "FuzzyClusters",
    "PossibilisticClusters",
    "adaptive_kmeans",
    "distinct_rows",
    "fcm",
    "kmeans",
    "pfcm",
]


@dataclass(eq=False)
class Clusters:
    """The result of `kmeans`.

    Attributes:
        centers: The centres, (k, features).
        labels: The index of each sample's nearest centre.
        inertia: The weighted sum of squared distances to the nearest centres.
        iterations: The number of centre updates.
    """

    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    iterations: int


@dataclass(eq=False)
class AdaptiveClusters(Clusters):
    """The result of `adaptive_kmeans`: `Clusters` with two more attributes.

    Attributes:
        k: The selected number of clusters.
        validity: The Ray-Turi validity of each k that was tried.
    """

    k: int
    validity: dict[int, float]


@dataclass(eq=False)
class FuzzyClusters:
    """The result of `fcm`.

    Attributes:
        centers: The centres, (k, features).
        labels: The index of each sample's nearest centre.
        membership: The memberships, (samples, k). Each row sums to 1.
        objective: The final value of the objective function.
        iterations: The number of centre updates.
    """

    centers: np.ndarray
    labels: np.ndarray
    membership: np.ndarray
    objective: float
    iterations: int


@dataclass(eq=False)
class PossibilisticClusters(FuzzyClusters):
    """The result of `pfcm`: `FuzzyClusters` with two more attributes.

    Attributes:
        typicality: The typicalities, (samples, k).
        gamma: The scale γ of each cluster.
    """

    typicality: np.ndarray
    gamma: np.ndarray


def distinct_rows(X: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the distinct rows of ``X``.

    Rows of up to eight 8-bit or four 16-bit integers are hashed in one pass; others are sorted by NumPy.

    Args:
        X: The samples.

    Returns:
        ``(rows, counts, inverse)``, with ``rows`` in ascending order and ``rows[inverse] == X``.

    Raises:
        InputError: ``X`` is empty or is not a 1-D or 2-D array of numbers.

    Examples:
        >>> rows, counts, inverse = distinct_rows(np.array([[5, 1], [0, 2], [5, 1]], np.uint8))
        >>> rows.tolist(), counts.tolist(), inverse.tolist()
        ([[0, 2], [5, 1]], [1, 2], [1, 0, 1])
    """
    X = _validate.numbers(X, "X")
    table = _samples.to_table(X, "X")
    distinct = hash_rows(table, len(table))
    if distinct is None:
        rows, inverse, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
        return rows, counts, inverse.ravel()
    return distinct[0].reshape(-1, *X.shape[1:]), distinct[1], distinct[2]


def kmeans(
    X: ArrayLike,
    k: int,
    *,
    init: ArrayLike | None = None,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-3,
    seed: int = 0,
    sample_weight: ArrayLike | None = None,
) -> Clusters:
    """Run Lloyd's k-means, which minimises the inertia ``Σ w |x − c(x)|²``; c(x) is the centre nearest to x.

    The centre of an empty cluster moves to the sample that is farthest from every centre.

    Args:
        X: The samples.
        k: The number of clusters.
        init: The initial centres, (k, features).
        n_init: The number of random initialisations. The run with the lowest inertia is returned.
        max_iter: The maximum number of centre updates. With 0, the samples are only assigned to ``init``.
        tol: Stop when no centre moves by more than this fraction of the clusters' root-mean-square radius.
        seed: The seed of k-means++.
        sample_weight: A sample of weight w counts as w copies.

    Returns:
        The centres and labels.

    Raises:
        InputError: ``X`` is not finite or has fewer than ``k`` distinct samples, or an argument is invalid.

    Examples:
        >>> result = kmeans([0, 1, 2, 10, 12], 2, init=[0, 5])
        >>> result.centers.tolist(), result.labels.tolist(), result.inertia
        ([[1.0], [11.0]], [0, 0, 0, 1, 1], 4.0)
    """
    data = WeightedSamples(X, sample_weight)
    n_init = _validate.integer(n_init, "n_init", 1)
    fit = Clusters(*_core.cluster.kmeans(*data.make_problem(k, init, max_iter, tol, seed), n_init))
    fit.labels = data.expand_to_samples(fit.labels)
    return fit


def adaptive_kmeans(
    X: ArrayLike,
    ks: Iterable[int] = range(4, 8),
    *,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-3,
    seed: int = 0,
    sample_weight: ArrayLike | None = None,
) -> AdaptiveClusters:
    """Run k-means for each k, and select the lowest Ray-Turi validity, ``mean |x − c(x)|² / min |cᵢ − cⱼ|²``.

    Args:
        X: The samples.
        ks: The numbers of clusters to try. Those above the number of distinct samples are skipped.
        n_init: The number of random initialisations. The run with the lowest inertia is returned.
        max_iter: The maximum number of centre updates. With 0, the samples are only assigned to ``init``.
        tol: Stop when no centre moves by more than this fraction of the clusters' root-mean-square radius.
        seed: The seed of k-means++.
        sample_weight: A sample of weight w counts as w copies.

    Returns:
        The clusters of the selected k.

    Raises:
        InputError: ``X`` is not finite or has too few distinct samples for every k, or an argument is
            invalid.

    Examples:
        >>> image = np.array([[10, 11, 90, 91], [12, 92, 200, 202]], np.uint8).repeat(50, axis=0)
        >>> result = adaptive_kmeans(image.ravel(), ks=[2, 3, 4])
        >>> result.k, sorted(result.centers.ravel().tolist())
        (3, [11.0, 91.0, 201.0])
    """
    if not np.iterable(ks) or not (ks := sorted({_validate.integer(k, "each k", 2, 1000) for k in ks})):
        raise InputError("ks must list at least one number of clusters, such as range(4, 8)")
    data = WeightedSamples(X, sample_weight)
    n_init = _validate.integer(n_init, "n_init", 1)
    available = data.count_distinct(ks[-1])
    total = len(data.rows) if data.weights is None else data.weights.sum()
    validity: dict[int, float] = {}
    for k in [k for k in ks if k <= available] or ks[:1]:
        fit = Clusters(*_core.cluster.kmeans(*data.make_problem(k, None, max_iter, tol, seed), n_init))
        distance = _min_squared_distance(fit.centers)
        validity[k] = float(fit.inertia / total / distance) if distance else np.inf
        if k == min(validity, key=validity.__getitem__):
            best = fit
    labels = data.expand_to_samples(best.labels)
    return AdaptiveClusters(best.centers, labels, best.inertia, best.iterations, len(best.centers), validity)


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
) -> FuzzyClusters:
    """Run Bezdek's fuzzy c-means, which minimises ``Σ w uᵐ d²``.

    d is a sample's distance from a centre, and its membership is ``uᵢ = 1 / Σⱼ (dᵢ² / dⱼ²)^(1/(m−1))``.

    Args:
        X: The samples.
        k: The number of clusters.
        m: The fuzzifier, above 1. The nearer it is to 1, the harder the clusters.
        init: The initial centres, (k, features).
        max_iter: The maximum number of centre updates. With 0, the samples are only assigned to ``init``.
        tol: Stop when no centre moves by more than this fraction of the clusters' root-mean-square radius.
        seed: The seed of k-means++.
        sample_weight: A sample of weight w counts as w copies.

    Returns:
        The centres and memberships.

    Raises:
        InputError: ``X`` is not finite or has fewer than ``k`` distinct samples, or an argument is invalid.

    Examples:
        >>> fcm([0, 1, 4], 2, init=[0, 4], max_iter=0).membership.round(2).tolist()
        [[1.0, 0.0], [0.9, 0.1], [0.0, 1.0]]
    """
    data = WeightedSamples(X, sample_weight)
    m = data.check_fuzzifier(m, k)
    (centers, labels, objective, iterations), u, _, _ = _core.cluster.cmeans(
        *data.make_problem(k, init, max_iter, tol, seed),
        a=1,
        b=0,
        m=m,
        eta=2,
        gamma=None,
        possibilistic=False,
    )
    return FuzzyClusters(
        centers, data.expand_to_samples(labels), data.expand_to_samples(u).T, objective, iterations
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
) -> PossibilisticClusters:
    """Run possibilistic fuzzy c-means (Pal et al.), which minimises ``Σ w ((a uᵐ + b t^η) d² + γ (1 −
    t)^η)``.

    u is the membership of `fcm`. The typicality ``t = 1 / (1 + (b d² / γ)^(1/(η−1)))`` of an outlier is low
    in every cluster.

    Args:
        X: The samples.
        k: The number of clusters.
        a: The weight of the memberships.
        b: The weight of the typicalities.
        m: The fuzzifier, above 1. The nearer it is to 1, the harder the clusters.
        eta: The exponent η of the typicalities, above 1.
        gamma: One number, or one per cluster. By default FCM runs first, for up to ``max_iter`` additional
            updates, and provides the initial centres and ``γ = Σ w uᵐ d² / Σ w uᵐ``.
        init: The initial centres, (k, features).
        max_iter: The maximum number of centre updates. With 0, the samples are only assigned to ``init``.
        tol: Stop when no centre moves by more than this fraction of the clusters' root-mean-square radius.
        seed: The seed of k-means++.
        sample_weight: A sample of weight w counts as w copies.

    Returns:
        The centres, memberships and typicalities.

    Raises:
        InputError: ``X`` is not finite or has fewer than ``k`` distinct samples, or an argument is invalid.

    Examples:
        >>> result = pfcm([0, 1, 2, 10, 11, 12, 17], 2)
        >>> int(result.typicality.max(axis=1).argmin())
        6
    """
    data = WeightedSamples(X, sample_weight)
    m, eta = data.check_fuzzifier(m, k), _validate.number(eta, "eta", high=100, above=1)
    problem = data.make_problem(k, init, max_iter, tol, seed)
    a, b = _validate.number(a, "a", 0, 1e4), _validate.number(b, "b", 0, 1e4)
    if not a + b:
        raise InputError("a and b cannot both be 0")
    initial_gamma = (
        None if gamma is None else _samples.broadcast_positive(gamma, "gamma", k, "cluster", allow_zero=True)
    )
    (centers, labels, objective, iterations), u, t, scales = _core.cluster.cmeans(
        *problem, a=a, b=b, m=m, eta=eta, gamma=initial_gamma, possibilistic=True
    )
    labels, u, t = map(data.expand_to_samples, (labels, u, t))
    return PossibilisticClusters(centers, labels, u.T, objective, iterations, t.T, scales)


def _min_squared_distance(centers: np.ndarray) -> float:
    if centers.shape[1] == 1:
        return min(high - low for low, high in pairwise(sorted(centers.ravel().tolist()))) ** 2
    return min(((centers[:j] - centers[j]) ** 2).sum(axis=1).min() for j in range(1, len(centers)))
