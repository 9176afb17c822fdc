from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.row import Call, Row, check_close
from bench.samples import describe, mixture
from bench.swarms import pyswarms_search
from mammocad import classify, estimators

SWARM: dict[str, Any] = {"particles": 20, "iterations": 10}


def exponents(queries: np.ndarray, train: np.ndarray, sigma: float) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of -d² / 2σ², each from one matrix product, and small enough to stay in the cache."""
    ones = np.ones((max(len(queries), len(train)), 1), train.dtype)
    left = np.hstack([queries, ones[: len(queries)], (queries**2).sum(axis=1, keepdims=True)])
    right = np.hstack([-2 * train, (train**2).sum(axis=1, keepdims=True), ones[: len(train)]])
    right = np.ascontiguousarray(right.T * (-0.5 / sigma**2))
    step = max(16, 2**17 // len(train))
    for start in range(0, len(queries), step):
        yield slice(start, start + step), left[start : start + step] @ right


def encode_one_hot(labels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.eye(labels.max() + 1, dtype=dtype)[labels]


def numpy_pnn(train: np.ndarray, labels: np.ndarray, queries: np.ndarray, sigma: float) -> np.ndarray:
    """It does not guard against underflow, which would cost it two more passes."""
    means = encode_one_hot(labels, train.dtype)
    means /= means.sum(axis=0)
    densities = np.vstack([np.exp(block, out=block) @ means for _, block in exponents(queries, train, sigma)])
    return densities / densities.sum(axis=1, keepdims=True)


def compute_loss(sums: np.ndarray, one_hot: np.ndarray, labels: np.ndarray) -> float:
    counts = one_hot.sum(axis=0)
    densities = sums / (counts - one_hot) + 1e-37
    losses = np.log(densities.sum(axis=1) / densities[np.arange(len(labels)), labels])
    return (losses @ one_hot / counts).mean()


def numpy_loss(train: np.ndarray, labels: np.ndarray, sigma: float) -> float:
    one_hot, sums = encode_one_hot(labels, train.dtype), []
    for rows, block in exponents(train, train, sigma):
        np.fill_diagonal(block[:, rows], -np.inf)
        sums.append(np.exp(block, out=block) @ one_hot)
    return compute_loss(np.vstack(sums), one_hot, labels)


def pyswarms_tuning(train: np.ndarray, labels: np.ndarray) -> Call:
    """In float32, on distances that are computed once and outside the timing."""
    X = train.astype(np.float32)
    unit = np.vstack([block for _, block in exponents(X, X, 1)])
    np.fill_diagonal(unit, -np.inf)
    unit -= unit.max(axis=1, keepdims=True)
    one_hot, kernels = encode_one_hot(labels, X.dtype), np.empty_like(unit)

    def loss(log_sigma: float) -> float:
        np.multiply(unit, np.float32(np.exp(-2 * log_sigma)), out=kernels)
        return compute_loss(np.exp(kernels, out=kernels) @ one_hot, one_hot, labels)

    return pyswarms_search(lambda x: np.array([loss(s) for s in x[:, 0]]), np.log([[0.1, 10]]), **SWARM)


def rows() -> Iterator[Row]:
    for dtype in ("float32", "float64"):
        for count, query_count, features in (
            (20_000, 20_000, 8),
            (128, 8, 8),
            (20_000, 1, 8),
            (1001, 65_536, 3),
            (3000, 3000, 32),
        ):
            both, all_labels = mixture(count + query_count, features, 3, dtype)
            X, labels, queries = both[:count], all_labels[:count], both[count:]
            case, check = f"{describe(X)}, {query_count} queries", check_close(atol=1e-4)
            peers: dict[str, Call] = {"NumPy": lambda: numpy_pnn(X, labels, queries, 1.0)}
            target = 2 if query_count == 20_000 else None
            yield Row(
                "classify.pnn_proba",
                case,
                both,
                lambda: classify.pnn_proba(X, labels, queries, 1),
                peers,
                check,
                target,
            )
            if query_count == 65_536:
                model = estimators.PNNClassifier()
                yield Row(
                    "estimators.PNNClassifier",
                    case,
                    both,
                    lambda: model.fit(X, labels).predict_proba(queries),
                    peers,
                    check,
                )

        for count in (128, 8192):
            X, labels = mixture(count, 8, 3, dtype)
            peers = {"NumPy": lambda: numpy_loss(X, labels, 1.0)}
            yield Row(
                "classify.pnn_loss",
                describe(X),
                X,
                lambda: classify.pnn_loss(X, labels, 1),
                peers,
                check_close(1e-4),
            )

        X, labels = mixture(1000, 8, 3, dtype)
        yield Row(
            "classify.tune_pnn",
            describe(X),
            X,
            lambda: classify.tune_pnn(X, labels, bounds=(0.1, 10), **SWARM).loss,
            {"pyswarms": pyswarms_tuning(X, labels)},
            check_close(1e-3),
            target=10,
        )

    X, labels = mixture(1000, 8, 3, "float32")
    yield Row(
        "classify.tune_pnn",
        describe(X, "a σ per feature"),
        X,
        lambda: classify.tune_pnn(X, labels, per_feature=True, bounds=(0.5, 10), **SWARM).loss,
        {
            "pyswarms": pyswarms_search(
                lambda x: np.array([numpy_loss(X / s, labels, 1.0) for s in np.exp(x, dtype="f4")]),
                np.log([[0.5, 10]] * 8),
                **SWARM,
            )
        },
        check_close(0.1),
    )
