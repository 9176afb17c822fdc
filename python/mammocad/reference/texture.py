"""Texture in plain NumPy: the definitions that `mammocad.texture` is tested against."""

from collections.abc import Sequence

import numpy as np

from mammocad.reference.regions import moments

Offsets = Sequence[tuple[int, int]]
Table = dict[str, np.ndarray]

FOUR_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))


def _default_mask(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return np.ones(image.shape, bool) if mask is None else mask


def _to_table(rows: list[dict[str, float]], shape: tuple[int, ...]) -> Table:
    return {name: np.array([row[name] for row in rows], float).reshape(shape) for name in rows[0]}


def quantize(
    image: np.ndarray,
    levels: int | None = None,
    *,
    bin_width: float | None = None,
    range: tuple[float, float] | None = None,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """Bin numbers from 0, for a fixed number of bins or a fixed bin width."""
    values, mask = image.astype(float), _default_mask(image, mask)
    low, high = range or (values[mask].min(), values[mask].max())
    above = np.clip(np.where(mask, values, low), low, high) - low
    if levels is None:
        return np.floor(above / bin_width).astype(int)
    return np.minimum(np.floor(above * levels / (high - low or 1)), levels - 1).astype(int)


def glcm(
    image: np.ndarray,
    levels: int,
    *,
    offsets: Offsets = FOUR_DIRECTIONS,
    mask: np.ndarray | None = None,
    symmetric: bool = True,
) -> np.ndarray:
    """``counts[k, i, j]``: how often level ``j`` lies at ``offsets[k]`` from level ``i``."""
    mask = _default_mask(image, mask)
    counts = np.zeros((len(offsets), levels, levels), np.uint32)
    for matrix, offset in zip(counts, offsets, strict=True):
        first = np.argwhere(mask)
        first = first[((first + offset >= 0) & (first + offset < image.shape)).all(1)]
        first = first[mask[*(first + offset).T]]
        np.add.at(matrix, (image[*first.T], image[*(first + offset).T]), 1)
    return counts + counts.transpose(0, 2, 1) if symmetric else counts


def _compute_entropy(p: np.ndarray) -> float:
    return -(p[p > 0] * np.log2(p[p > 0])).sum() if np.count_nonzero(p) > 1 else 0.0


def _compute_features(counts: np.ndarray) -> dict[str, float]:
    levels = len(counts)
    p = counts / counts.sum()
    i, j = np.indices(p.shape) + 1
    difference, total = abs(i - j), i + j
    px, py = p.sum(1), p.sum(0)

    def mean(values: np.ndarray) -> float:
        return (p * values).sum()

    di, dj = i - mean(i), j - mean(j)
    flat = min(np.count_nonzero(px), np.count_nonzero(py)) == 1
    hx, hy, hxy = _compute_entropy(px), _compute_entropy(py), _compute_entropy(p)
    information = max(hx + hy - hxy, 0)
    # The squares of these singular values are the eigenvalues of Haralick's matrix Q.
    scaled = p[px > 0][:, py > 0] / np.sqrt(np.outer(px[px > 0], py[py > 0]))
    return {
        "joint_maximum": p.max(),
        "joint_average": mean(i),
        "joint_variance": mean(di**2),
        "joint_entropy": hxy,
        "difference_average": mean(difference),
        "difference_variance": mean((difference - mean(difference)) ** 2),
        "difference_entropy": _compute_entropy(np.bincount(difference.ravel(), p.ravel())),
        "sum_average": mean(total),
        "sum_variance": mean((di + dj) ** 2),
        "sum_entropy": _compute_entropy(np.bincount(total.ravel(), p.ravel())),
        "angular_second_moment": mean(p),
        "contrast": mean(difference**2),
        "dissimilarity": mean(difference),
        "inverse_difference": mean(1 / (1 + difference)),
        "normalised_inverse_difference": mean(1 / (1 + difference / levels)),
        "inverse_difference_moment": mean(1 / (1 + difference**2)),
        "normalised_inverse_difference_moment": mean(1 / (1 + (difference / levels) ** 2)),
        "inverse_variance": mean((difference > 0) / np.maximum(difference, 1) ** 2),
        "correlation": 1 if flat else mean(di * dj) / np.sqrt(mean(di**2) * mean(dj**2)),
        "autocorrelation": mean(i * j),
        "cluster_tendency": mean((di + dj) ** 2),
        "cluster_shade": mean((di + dj) ** 3),
        "cluster_prominence": mean((di + dj) ** 4),
        "information_correlation_1": -information / (max(hx, hy) or 1),
        "information_correlation_2": np.sqrt(1 - np.exp(-2 * information)),
        "maximal_correlation_coefficient": 1 if flat else np.linalg.svd(scaled, compute_uv=False)[1],
    }


def features(glcm: np.ndarray) -> Table:
    """Every feature of each matrix."""
    return _to_table(
        [_compute_features(matrix) for matrix in glcm.reshape(-1, *glcm.shape[-2:])], glcm.shape[:-2]
    )


def _average_features(image: np.ndarray, levels: int, offsets: Offsets, mask: np.ndarray) -> dict[str, float]:
    """The mean of each feature over the offsets that have a pair; NaN if none has."""
    counts = glcm(image, levels, offsets=offsets, mask=mask)
    if not counts.any():
        return dict.fromkeys(_compute_features(np.ones((1, 1))), np.nan)
    return {name: values.mean() for name, values in features(counts[counts.any((1, 2))]).items()}


def _list_tiles(shape: tuple[int, ...], tile: int) -> tuple[list[tuple[slice, slice]], tuple[int, int]]:
    tops, lefts = range(0, shape[0], tile), range(0, shape[1], tile)
    return [np.s_[r : r + tile, c : c + tile] for r in tops for c in lefts], (len(tops), len(lefts))


def tile_features(
    image: np.ndarray,
    levels: int,
    tile: int = 8,
    *,
    offsets: Offsets = FOUR_DIRECTIONS,
    mask: np.ndarray | None = None,
) -> Table:
    """Every feature of each tile."""
    mask = _default_mask(image, mask)
    tiles, shape = _list_tiles(image.shape, tile)
    return _to_table([_average_features(image[part], levels, offsets, mask[part]) for part in tiles], shape)


def region_features(
    image: np.ndarray, levels: int, labels: np.ndarray, *, offsets: Offsets = FOUR_DIRECTIONS
) -> Table:
    """Every feature of each label present, in ascending order."""
    present = np.unique(labels[labels > 0])
    return _to_table(
        [_average_features(image, levels, offsets, labels == number) for number in present], present.shape
    )


def feature_maps(
    image: np.ndarray,
    levels: int,
    size: int,
    *,
    offsets: Offsets = FOUR_DIRECTIONS,
    mask: np.ndarray | None = None,
) -> Table:
    """Every feature of the window around each pixel of the mask, with the edge mirrored."""
    mask = _default_mask(image, mask)
    padded, inside = (np.pad(array, size // 2, "symmetric") for array in (image, mask))
    rows = []
    for row, col in np.ndindex(image.shape):
        window = np.s_[row : row + size, col : col + size]
        rows.append(_average_features(padded[window], levels, offsets, inside[window] & mask[row, col]))
    return _to_table(rows, image.shape)


def _compute_statistics(values: np.ndarray) -> dict[str, float]:
    if not values.size or not np.isfinite(values).all():
        return dict.fromkeys(_compute_statistics(np.zeros(1)), np.nan)
    distinct, counts = np.unique(values, return_counts=True)
    result = moments(values)
    result["std"] = np.sqrt(result.pop("variance"))
    return result | {"median": float(np.median(values.astype(float))), "mode": distinct[counts.argmax()]}


def tile_statistics(image: np.ndarray, tile: int = 8, *, mask: np.ndarray | None = None) -> Table:
    """Mean, median, mode, standard deviation, skewness and excess kurtosis of each tile."""
    mask = _default_mask(image, mask)
    tiles, shape = _list_tiles(image.shape, tile)
    return _to_table([_compute_statistics(image[part][mask[part]]) for part in tiles], shape)
