"""Prepares samples for the core's clustering functions, and maps their results back."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _samples, _validate
from mammocad._support.errors import InputError


def _is_narrow(table: np.ndarray) -> bool:
    return table.dtype.kind in "biu" and table.itemsize <= 2 and table.itemsize * table.shape[1] <= 8


def _to_native(table: np.ndarray) -> np.ndarray:
    return table.astype(table.dtype.newbyteorder("="), copy=not table.flags.aligned)


def hash_rows(table: np.ndarray, max_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return `distinct_rows` for at most ``max_count`` distinct narrow integer rows, otherwise None."""
    distinct = _core.cluster.distinct_rows(_to_native(table), max_count) if _is_narrow(table) else None
    return distinct and (
        distinct[0].astype(table.dtype).reshape(-1, table.shape[1]),
        distinct[1],
        distinct[2],
    )


class _Problem(NamedTuple):
    """The arguments that all of the core's clustering functions begin with."""

    rows: np.ndarray
    weights: np.ndarray | None
    k: int
    init: np.ndarray | None
    max_iter: int
    tol: float
    seed: int


class WeightedSamples:
    """The rows and weights that the core clusters, with the mapping back to the caller's samples."""

    def __init__(self, X: ArrayLike, sample_weight: ArrayLike | None) -> None:
        rows = _samples.to_table(X, "X")
        self.weights: np.ndarray | None = None
        # Applied in order, these columns of indices map the clustered rows to the caller's.
        self.index_maps: list[np.ndarray] = []
        if sample_weight is not None:
            self.weights = _samples.broadcast_positive(
                sample_weight, "sample_weight", len(rows), "sample", allow_zero=True
            )
            if not self.weights.any():
                raise InputError("sample_weight is zero for every sample")
        if rows.shape[1] == 1 and _is_narrow(rows) and len(rows) >= 256**rows.itemsize:
            rows = self._reduce_to_levels(_to_native(rows))
        # Hashing saves time only if it removes most rows.
        elif len(rows) >= 1024 and (distinct := hash_rows(rows, len(rows) // 8)):
            rows, counts, inverse = distinct
            self.weights = (
                counts.astype(float) if self.weights is None else np.bincount(inverse, self.weights)
            )
            self.index_maps = [inverse[:, None]]
        self.rows = _samples.to_floats(rows)

    def _reduce_to_levels(self, column: np.ndarray) -> np.ndarray:
        """Return the grey levels that occur, weighted by the histogram."""
        bits = column.view(f"u{column.itemsize}")
        counts = _core.cluster.histogram(bits)
        present = np.flatnonzero(counts)
        weights = counts if self.weights is None else np.bincount(bits[:, 0], self.weights)
        self.weights = weights[present].astype(float)
        ranks = np.zeros(present[-1] + 1, np.uint16)
        ranks[present] = np.arange(len(present))
        self.index_maps = [ranks[:, None], bits]
        return present.astype(bits.dtype).view(column.dtype)[:, None]

    def expand_to_samples(self, values: np.ndarray) -> np.ndarray:
        """Map the last axis of ``values`` from clustered rows to samples."""
        for index_map in self.index_maps:
            values = _core.cluster.look_up(np.atleast_2d(values), index_map).reshape(*values.shape[:-1], -1)
        return values

    def count_distinct(self, max_count: int) -> int:
        """Count the distinct rows of positive weight, up to ``max_count``."""
        return _core.cluster.count_distinct(self.rows, self.weights, max_count)

    def check_fuzzifier(self, m: float, k: int) -> float:
        """Check ``m``, and convert the rows to float64 if a weight of k⁻ᵐ would underflow in float32."""
        log_k = math.log(_validate.integer(k, "k", 1) + 1)
        m = _validate.number(m, "m", high=500 // log_k, above=1)
        if m * log_k > 40:
            self.rows = self.rows.astype(np.float64, copy=False)
        return m

    def make_problem(self, k: int, init: ArrayLike | None, max_iter: int, tol: float, seed: int) -> _Problem:
        """Check the parameters."""
        k, max_iter = _validate.integer(k, "k", 1, 2**24), _validate.integer(max_iter, "max_iter", 0)
        if (init is None or max_iter) and (distinct := self.count_distinct(k)) < k:
            if not np.isfinite(self.rows).all():
                raise InputError("X contains NaN or infinity; drop or replace such values")
            noun = "sample" if distinct == 1 else "samples"
            weighted = "" if self.weights is None or self.weights.all() else " of weight above 0"
            raise InputError(
                f"X has only {distinct} distinct {noun}{weighted}, too few for {k} clusters; lower k"
            )
        if isinstance(init, str):
            raise InputError(f"init must be an array of centres, or None for k-means++, not {init!r}")
        if init is not None:
            init = _samples.to_table(init, "init").astype(np.float64, order="C")
            if init.shape != (k, self.rows.shape[1]):
                raise InputError(f"init must have shape {(k, self.rows.shape[1])}, not {init.shape}")
        tol, seed = _validate.number(tol, "tol", 0), _samples.check_seed(seed)
        return _Problem(self.rows, self.weights, k, init, max_iter, tol, seed)
