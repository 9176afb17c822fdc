import numpy as np

MAX_LEVELS: int
MAX_WINDOW: int
MAX_STATISTICS_TILE: int

def value_range(image: np.ndarray, mask: np.ndarray | None, /) -> tuple[float, float, bool]: ...
def quantize(
    image: np.ndarray,
    mask: np.ndarray | None,
    low: float,
    high: float,
    scale: float,
    divisor: float,
    max_level: int,
    integral: bool,
    /,
) -> np.ndarray: ...
def glcm(
    image: np.ndarray, mask: np.ndarray | None, levels: int, offsets: list[int], symmetric: bool, /
) -> np.ndarray: ...
def features(matrices: np.ndarray, features: bytes, /) -> np.ndarray: ...
def tile_features(
    image: np.ndarray, mask: np.ndarray | None, levels: int, offsets: list[int], tile: int, features: bytes, /
) -> np.ndarray: ...
def region_features(
    image: np.ndarray,
    mask: np.ndarray | None,
    levels: int,
    offsets: list[int],
    labels: np.ndarray,
    max_label: int,
    features: bytes,
    /,
) -> np.ndarray: ...
def feature_maps(
    image: np.ndarray, mask: np.ndarray | None, levels: int, offsets: list[int], size: int, features: bytes, /
) -> np.ndarray: ...
def tile_statistics(
    image: np.ndarray, mask: np.ndarray | None, tile: int, statistics: bytes, /
) -> np.ndarray: ...
