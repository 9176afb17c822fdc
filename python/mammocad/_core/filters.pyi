import numpy as np

MAX_SIZE: int
MAX_SIGMA: float

def median(image: np.ndarray, size: int, /) -> np.ndarray: ...
def gaussian(image: np.ndarray, row_sigma: float, col_sigma: float, /) -> np.ndarray: ...
def local_mean_std(image: np.ndarray, size: int, /) -> tuple[np.ndarray, np.ndarray]: ...
def wiener(image: np.ndarray, size: int, noise: float | None, /) -> np.ndarray: ...
def restore_spectrum(
    spectrum: np.ndarray,
    cols: int,
    blur: np.ndarray,
    noise: float,
    wiped_out: float,
    first_row: int,
    first_col: int,
    /,
) -> np.ndarray: ...
def resize(image: np.ndarray, rows: int, cols: int, /) -> np.ndarray: ...
