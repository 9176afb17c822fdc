"""Measurements by name, with one value for each candidate."""

from collections.abc import Iterable, Mapping

import numpy as np

Table = Mapping[str, np.ndarray]


def to_matrix(table: Table, names: Iterable[str] | None = None) -> np.ndarray:
    """Stack the columns of ``table``."""
    return np.array([table[name] for name in names or table]).T


def to_records(table: Table) -> list[dict[str, float]]:
    """Return the measurements of each candidate as a dict."""
    return [dict(zip(table, row, strict=True)) for row in to_matrix(table).astype(float).tolist()]


def select_top(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return the indices of the ``max_count`` highest values in descending order; ties are stable."""
    if len(values) <= max_count:
        return (-values).argsort(kind="stable")
    (subset,) = (values >= np.partition(values, -max_count)[-max_count]).nonzero()
    return subset[(-values[subset]).argsort(kind="stable")[:max_count]]


def get_centroids(table: Table) -> np.ndarray:
    """The ``(n, 2)`` centroids in a table from ``regions.measure``."""
    return to_matrix(table, ("row", "col"))
