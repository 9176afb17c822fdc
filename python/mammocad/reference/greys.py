"""The grey-level functions in plain NumPy, in float64."""

from collections.abc import Iterable

import numpy as np


def ranked(image: np.ndarray, ranks: Iterable[int], *, mask: np.ndarray | None = None) -> list[float]:
    return np.sort(image if mask is None else image[mask], axis=None)[list(ranks)].tolist()


def rescale(image: np.ndarray, gain: float, offset: float) -> np.ndarray:
    return np.maximum(gain * image.astype(float) + offset, 0)


def compute_tone_planes(image: np.ndarray, low: float, high: float) -> np.ndarray:
    intensity = ((image.astype(float) - low) / (high - low or 1)).clip(0, 1.5)
    slope = np.hypot(
        *(
            np.gradient(intensity, axis=axis) if intensity.shape[axis] > 1 else 0 * intensity
            for axis in (0, 1)
        )
    )
    return np.stack(
        [3 * intensity - 1, 0.7 * np.log(intensity + 0.02) + 1.3, 0.8 * np.log(slope + 0.001) + 4]
    )
