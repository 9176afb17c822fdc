from collections.abc import Iterator
from typing import Any

import cv2
import faiss
import numpy as np
import sklearn.cluster
from scipy.cluster.vq import kmeans2, vq

from bench import inputs
from bench.row import Call, Row, check_close
from bench.samples import describe, mixture, tophats
from mammocad import cluster, estimators

ITERATIONS = 10
SETTINGS: dict[str, Any] = {"max_iter": ITERATIONS, "tol": 0}
# Samples, features and clusters. The first has the targets.
SHAPES = [
    (1_000_000, 3, 4),
    (1_000_000, 3, 8),
    (1024, 3, 4),
    (65_536, 1, 5),
    (65_537, 7, 2),
    (100_000, 32, 16),
]


def faiss_kmeans(X: np.ndarray, init: np.ndarray) -> np.ndarray:
    model = faiss.Kmeans(X.shape[1], len(init), niter=ITERATIONS, max_points_per_centroid=len(X))
    model.train(X, init_centroids=init)
    model.assign(X)
    return model.centroids


def kmeans_peers(X: np.ndarray, init: np.ndarray) -> dict[str, Call]:
    """OpenCV and faiss take only float32."""
    k = len(init)
    peers = {
        "scikit-learn": lambda: sklearn.cluster.KMeans(k, init=init, **SETTINGS).fit(X).cluster_centers_,
        "SciPy": lambda: kmeans2(X, init.copy(), ITERATIONS, minit="matrix", check_finite=False)[0],
    }
    if X.dtype == np.float32:
        labels, stop = (
            vq(X, init)[0][:, None],
            (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, ITERATIONS, 0),
        )
        peers["OpenCV"] = lambda: cv2.kmeans(X, k, labels.copy(), stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
        peers["faiss"] = lambda: faiss_kmeans(X, init)
    return peers


def numpy_cmeans(X: np.ndarray, centers: np.ndarray, m: float, gamma: np.ndarray | None = None) -> np.ndarray:
    """FCM, or PFCM with a = 1 and b = η = 2, by matrix products on blocks that fit the cache."""
    columns = np.vstack([X.T, np.ones(len(X), X.dtype), np.einsum("ij,ij->i", X, X)])
    columns = np.ascontiguousarray(columns)
    membership, typicalities = np.empty((2, len(centers), len(X)), X.dtype)
    for last in [False] * ITERATIONS + [True]:
        expansion = np.c_[-2 * centers, (centers**2).sum(axis=1), np.ones(len(centers))].astype(X.dtype)
        sums = np.zeros((len(centers), X.shape[1] + 1))
        for start in range(0, len(X), 8192):
            block = columns[:, start : start + 8192]
            distances = expansion @ block
            np.maximum(distances, 1e-6, out=distances)
            weights = distances ** (-1 if m == 2 else -1 / (m - 1))
            weights *= 1 / weights.sum(axis=0)
            if last:
                membership[:, start : start + 8192] = weights
            weights **= m
            if gamma is not None:
                distances += gamma[:, None] / 2
                typicality = np.divide(gamma[:, None] / 2**0.5, distances, out=distances)
                if last:
                    np.multiply(typicality, 0.5**0.5, out=typicalities[:, start : start + 8192])
                weights += np.square(typicality, out=typicality)
            if not last:
                sums += weights @ block[:-1].T
        centers = centers if last else sums[:, :-1] / sums[:, -1:]
    return centers


def make_initialised_rows(X: np.ndarray, k: int, targets: bool) -> Iterator[Row]:
    init, gamma = X[:k] + X.dtype.type(0.01), np.full(k, X.shape[1], X.dtype)
    case, check = f"{describe(X)}, k={k}", check_close(atol=0.03 if X.dtype == np.float32 else 1e-4)
    peers = kmeans_peers(X, init)

    def row(name: str, call: Call, peers: dict[str, Call], target: float = 0, note: str = "") -> Row:
        return Row(name, case + note, X, call, peers, check, target if targets and target else None)

    yield row("cluster.kmeans", lambda: cluster.kmeans(X, k, init=init, **SETTINGS).centers, peers, 5)
    yield row(
        "estimators.KMeans",
        lambda: estimators.KMeans(k, init=init, **SETTINGS).fit(X).cluster_centers_,
        {"scikit-learn": peers["scikit-learn"]},
    )
    fcm: dict[str, Call] = {"NumPy": lambda: numpy_cmeans(X, init, 2)}
    yield row("cluster.fcm", lambda: cluster.fcm(X, k, init=init, **SETTINGS).centers, fcm, 10)
    yield row(
        "estimators.FuzzyCMeans",
        lambda: estimators.FuzzyCMeans(k, init=init, **SETTINGS).fit(X).cluster_centers_,
        fcm,
    )
    fcm = {"NumPy": lambda: numpy_cmeans(X, init, 1.7)}
    yield row(
        "cluster.fcm", lambda: cluster.fcm(X, k, m=1.7, init=init, **SETTINGS).centers, fcm, note=", m=1.7"
    )
    pfcm: dict[str, Call] = {"NumPy": lambda: numpy_cmeans(X, init, 2, gamma)}
    yield row(
        "cluster.pfcm", lambda: cluster.pfcm(X, k, gamma=gamma, init=init, **SETTINGS).centers, pfcm, 10
    )
    yield row(
        "estimators.PFCM",
        lambda: estimators.PFCM(k, gamma=gamma, init=init, **SETTINGS).fit(X).cluster_centers_,
        pfcm,
    )


def check_inertia(actual: float, expected: float) -> None:
    """Random initialisations differ, and so do the local minima that they reach."""
    assert actual <= 1.25 * expected


def seeded_peers(X: np.ndarray, k: int) -> dict[str, Call]:
    def opencv() -> float:
        cv2.setRNGSeed(0)
        stop = cv2.TERM_CRITERIA_MAX_ITER, ITERATIONS, 0
        return cv2.kmeans(X.astype(np.float32, copy=False), k, None, stop, 1, cv2.KMEANS_PP_CENTERS)[0]

    return {
        "OpenCV": opencv,
        "scikit-learn": lambda: sklearn.cluster.KMeans(k, random_state=0, **SETTINGS).fit(X).inertia_,
    }


def numpy_adaptive_kmeans(levels: np.ndarray) -> float:
    """Clusters the histogram from evenly spaced centres, and labels the pixels by a lookup table."""
    counts = np.bincount(levels)
    intensity = np.arange(len(counts))
    weight, moment = (np.r_[0, values.cumsum()] for values in (counts, counts * intensity))
    fits = []
    for k in range(4, 8):
        centers = np.linspace(intensity[counts > 0][0], intensity[-1], 2 * k + 1)[1::2]
        for _ in range(300):
            edges = np.r_[0, (centers[1:] + centers[:-1]) // 2 + 1, len(intensity)].astype(int)
            sizes = np.diff(weight[edges])
            previous, centers = (
                centers,
                np.divide(np.diff(moment[edges]), sizes, centers.copy(), where=sizes > 0),
            )
            if (centers == previous).all():
                break
        table = np.arange(k, dtype=np.int32).repeat(np.diff(edges))
        fits.append(
            (counts @ (intensity - centers[table]) ** 2 / len(levels) / np.diff(centers).min() ** 2, table)
        )
    validity, table = min(fits, key=lambda fit: fit[0])
    table.take(levels)
    return validity


def numpy_distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts one key per row in a table if that is small enough, and sorts the keys otherwise."""
    ranges = [int(column.max()) + 1 for column in X.T]
    keys = np.ravel_multi_index(tuple(X.T), ranges)
    if np.prod(ranges) > 8 * len(X):
        result, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    else:
        table = np.bincount(keys)
        result = np.flatnonzero(table)
        counts, table[result] = table[result], np.arange(len(result))
        inverse = table.take(keys)
    return np.transpose(np.unravel_index(result, ranges)), counts, inverse


def rows() -> Iterator[Row]:
    for count, features, k in SHAPES:
        for dtype in ("float32", "float64"):
            yield from make_initialised_rows(mixture(count, features, k, dtype)[0], k, count == 1_000_000)
    for X, k in (
        (mixture(1024, 3, 4, "float32")[0], 4),
        (mixture(1_000_000, 3, 8, "float32")[0], 8),
        (tophats(inputs.STANDARD, "uint8"), 3),
    ):
        case = f"{describe(X)}, k={k}, k-means++"
        yield Row(
            "cluster.kmeans",
            case,
            X,
            lambda: cluster.kmeans(X, k, **SETTINGS).inertia,
            seeded_peers(X, k),
            check_inertia,
        )
    for shape, dtype in (
        ((32, 32), "uint8"),
        ((256, 256), "uint8"),
        (inputs.STANDARD, "uint8"),
        (inputs.LARGE, "uint16"),
    ):
        X, levels = tophats(shape, dtype), inputs.tissue(shape, dtype).ravel()
        yield Row(
            "cluster.distinct_rows",
            describe(X, "top-hats"),
            X,
            lambda: cluster.distinct_rows(X),
            {"NumPy": lambda: numpy_distinct_rows(X)},
        )
        # A baseline only: from other starts the validities, and so the chosen k, may differ.
        peers = {"NumPy": lambda: numpy_adaptive_kmeans(levels)}
        yield Row(
            "cluster.adaptive_kmeans",
            describe(levels),
            levels,
            lambda: cluster.adaptive_kmeans(levels).labels,
            peers,
            None,
        )
