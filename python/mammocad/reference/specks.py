"""Peak detection and grouping in plain NumPy, in float64."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mammocad.reference.morphology import dilate


def peaks(image: np.ndarray, least: float, *, margin: int = 1, mask: np.ndarray | None = None) -> np.ndarray:
    positions = np.argwhere((image == dilate(image, np.ones((3, 3), bool))) & (image > least))
    positions = positions[
        ((positions >= margin) & (positions < np.subtract(image.shape, margin))).all(axis=1)
    ]
    if mask is not None:
        positions = positions[mask[*((positions + 0.5) * mask.shape / image.shape).astype(int).T]]
    return positions[np.argsort(-image[*positions.T].astype(float), kind="stable")]


def patches(
    image: np.ndarray,
    positions: np.ndarray,
    scales: np.ndarray,
    size: int,
    *,
    flip: tuple[bool, bool] = (False, False),
) -> np.ndarray:
    rows_mm, cols_mm = ((np.arange(size) - size // 2) * (-1 if flipped else 1) for flipped in flip)
    rows, cols = positions.T[..., None, None]
    cut = image[rows + rows_mm[:, None], cols + cols_mm].astype(float)
    cut -= cut.mean(axis=(1, 2), keepdims=True)
    return cut / (np.abs(cut) / 4 + scales[:, None, None])


def convolve(patches: np.ndarray, layers: Iterable[tuple[np.ndarray, np.ndarray, int]]) -> np.ndarray:
    values = patches[:, None].astype(float)
    for index, (weights, bias, stride) in enumerate(layers):
        windows = sliding_window_view(values.clip(0) if index else values, weights.shape[2:], axis=(2, 3))
        values = (
            np.einsum("niyxab,oiab->noyx", windows[:, :, ::stride, ::stride], weights) + bias[:, None, None]
        )
    return values


def group(
    positions: np.ndarray,
    weights: np.ndarray,
    radius: float,
    *,
    spacing: tuple[float, float] = (1, 1),
    least: int = 3,
    best: int = 6,
    most_specks: int = 600,
    most_groups: int = 20,
) -> tuple[np.ndarray, ...]:
    retained = np.argsort(-weights, kind="stable")[: min(most_specks, np.count_nonzero(weights > 0))]
    rows_mm, cols_mm = (positions[retained] * spacing).T
    squared = (rows_mm[:, None] - rows_mm) ** 2 + (cols_mm[:, None] - cols_mm) ** 2
    near = squared <= radius**2
    evidence = (near & (near.cumsum(axis=1) <= best)) @ weights[retained]
    free, owners = near.sum(axis=1) >= least, np.full(len(weights), -1)
    groups: list[tuple[float, ...]] = []
    while free.any() and len(groups) < most_groups:
        centre_index = (evidence * free).argmax()
        free &= squared[centre_index] > 4 * radius**2
        members = retained[near[centre_index]]
        owners[members] = len(groups)
        centre = np.average(positions[members], axis=0, weights=weights[members])
        groups.append(
            (*centre, np.hypot(*((positions[members] - centre) * spacing).T).max(), evidence[centre_index])
        )
    table = np.reshape(groups, (-1, 4))
    return owners, table[:, :2], table[:, 2], table[:, 3]
