from typing import Any

import numpy as np

def probabilities(
    samples: np.ndarray, classes: np.ndarray, priors: np.ndarray, queries: np.ndarray, sigmas: np.ndarray, /
) -> np.ndarray: ...
def loss(
    samples: np.ndarray, classes: np.ndarray, priors: np.ndarray, groups: np.ndarray, sigmas: np.ndarray, /
) -> float: ...
def objective(
    samples: np.ndarray,
    classes: np.ndarray,
    priors: np.ndarray,
    groups: np.ndarray,
    per_feature: bool,
    min_sigma: float,
    /,
) -> Any: ...
