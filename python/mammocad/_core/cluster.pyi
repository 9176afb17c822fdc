import numpy as np

_Fit = tuple[np.ndarray, np.ndarray, float, int]

def kmeans(
    samples: np.ndarray,
    weights: np.ndarray | None,
    k: int,
    init: np.ndarray | None,
    max_iterations: int,
    tolerance: float,
    seed: int,
    restarts: int,
    /,
) -> _Fit: ...
def cmeans(
    samples: np.ndarray,
    weights: np.ndarray | None,
    k: int,
    init: np.ndarray | None,
    max_iterations: int,
    tolerance: float,
    seed: int,
    a: float,
    b: float,
    m: float,
    eta: float,
    gamma: np.ndarray | None,
    possibilistic: bool,
) -> tuple[_Fit, np.ndarray, np.ndarray, np.ndarray]: ...
def count_distinct(samples: np.ndarray, weights: np.ndarray | None, max_count: int, /) -> int: ...
def distinct_rows(
    rows: np.ndarray, max_count: int, /
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None: ...
def histogram(column: np.ndarray, /) -> np.ndarray: ...
def look_up(values: np.ndarray, column: np.ndarray, /) -> np.ndarray: ...
