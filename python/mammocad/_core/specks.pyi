import numpy as np

MAX_SIDE: int

def peaks(image: np.ndarray, minimum: float, margin: int, cells: np.ndarray, /) -> np.ndarray: ...
def patches(
    image: np.ndarray,
    positions: np.ndarray,
    scales: np.ndarray,
    side: int,
    flip_rows: bool,
    flip_cols: bool,
    /,
) -> np.ndarray: ...
def convolve(patches: np.ndarray, layers: list[tuple[np.ndarray, np.ndarray, int]], /) -> np.ndarray: ...
def group(
    positions: np.ndarray,
    weights: np.ndarray,
    spacing: tuple[float, float],
    radius: float,
    minimum: int,
    top_count: int,
    max_points: int,
    max_groups: int,
    /,
) -> tuple[np.ndarray, np.ndarray]: ...
