"""Texture in the fastest NumPy that we know, as a peer. Only the pairs of levels that occur get a bin."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mammocad import texture

Table = dict[str, np.ndarray]

# Matrices are processed a few thousand at a time, which keeps the temporaries in the cache.
CHUNK_CELLS = 2**17


class Cells:
    """The unordered pairs of levels that occur at one offset, and the number of each pixel's pair."""

    def __init__(self, image: np.ndarray, levels: int, offset: tuple[int, int]) -> None:
        first, second = shifted(image, offset)
        codes = np.minimum(first, second).astype(np.uint16) * levels + np.maximum(first, second)
        occurs = np.bincount(codes.ravel()) > 0
        self.numbers = (occurs.cumsum() - 1).astype(np.uint16).take(codes)
        self.size = int(occurs.sum())
        low, high = np.divmod(np.flatnonzero(occurs), levels)
        d, s = (high - low).astype(float), low + high + 2.0
        self.levels, self.diagonal = levels, d == 0
        self.terms = {
            "sum_average": s,
            "s2": s**2,
            "s3": s**3,
            "s4": s**4,
            "difference_average": d,
            "contrast": d**2,
            "inverse_difference": 1 / (1 + d),
            "normalised_inverse_difference": 1 / (1 + d / levels),
            "inverse_difference_moment": 1 / (1 + d**2),
            "normalised_inverse_difference_moment": 1 / (1 + (d / levels) ** 2),
            "inverse_variance": (d > 0) / np.maximum(d, 1) ** 2,
            "diagonal": d == 0,
        }
        self.weights = np.array(list(self.terms.values()))
        eye = np.eye(2 * levels, dtype=np.float32)
        bins = eye[low + high], eye[high - low], eye[low] + eye[high]
        self.to_sum, self.to_difference, self.to_marginal = (item[:, item.any(0)] for item in bins)

    def count(self, windows: np.ndarray) -> np.ndarray:
        """A histogram for each index of the first two axes."""
        starts = self.size * np.arange(windows.shape[0] * windows.shape[1]).reshape(*windows.shape[:2], 1, 1)
        return np.bincount((windows + starts).ravel(), minlength=starts.size * self.size).reshape(
            -1, self.size
        )

    def compute_features(self, counts: np.ndarray, pairs: int, names: Sequence[str]) -> Table:
        """The features of histograms that each hold ``pairs`` pairs."""
        logs = np.arange(2 * pairs + 1) * np.log2(np.arange(2 * pairs + 1).clip(1))

        def entropy(bins: np.ndarray, total: int) -> np.ndarray:
            return (
                logs[total] - logs.take(bins.astype(np.intp, copy=False)) @ np.ones(bins.shape[1])
            ) / total

        floats = counts.astype(float)
        f = dict(zip(self.terms, self.weights @ floats.T / pairs, strict=True))
        mean = f["sum_average"]
        f["sum_variance"] = f["cluster_tendency"] = f["s2"] - mean**2
        f["joint_variance"] = (f["sum_variance"] + f["contrast"]) / 4
        covariance = (f["sum_variance"] - f["contrast"]) / 4
        f["correlation"] = np.divide(
            covariance, f["joint_variance"], out=np.ones_like(mean), where=f["contrast"] > 0
        )
        f["joint_entropy"] = entropy(counts, pairs) + 1 - f["diagonal"]
        f["angular_second_moment"] = floats**2 @ (1.0 + self.diagonal) / (2 * pairs**2)
        if f.keys() >= set(names):
            return f
        singles = counts.astype(np.float32)
        marginal = entropy(singles @ self.to_marginal, 2 * pairs)
        information = np.maximum(2 * marginal - f["joint_entropy"], 0)
        return f | {
            "joint_maximum": (singles * (np.float32(1) + self.diagonal)).max(1) / (2 * pairs),
            "joint_average": mean / 2,
            "difference_variance": f["contrast"] - f["difference_average"] ** 2,
            "difference_entropy": entropy(singles @ self.to_difference, pairs),
            "sum_entropy": entropy(singles @ self.to_sum, pairs),
            "dissimilarity": f["difference_average"],
            "autocorrelation": covariance + mean**2 / 4,
            "cluster_shade": f["s3"] - mean * (3 * f["s2"] - 2 * mean**2),
            "cluster_prominence": f["s4"] - mean * (4 * f["s3"] - mean * (6 * f["s2"] - 3 * mean**2)),
            "information_correlation_1": -information / np.maximum(marginal, 1e-9),
            "information_correlation_2": np.sqrt(1 - np.exp(-2 * information)),
        }


def shifted(image: np.ndarray, offset: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second pixel of each pair, for an offset that does not point up."""
    row_step, col_step = offset
    rows, cols = image.shape
    left = max(-col_step, 0)
    width = cols - abs(col_step)
    return image[: rows - row_step, left : left + width], image[
        row_step:, left + col_step : left + col_step + width
    ]


def window_features(image: np.ndarray, levels: int, size: int, step: int, names: Sequence[str]) -> Table:
    """Features of the windows inside the image that start every ``step`` pixels."""
    totals = np.zeros([len(names), *(np.subtract(image.shape, size) // step + 1)])
    for row_step, col_step in texture.FOUR_DIRECTIONS:
        cells = Cells(image, levels, (row_step, col_step))
        windows = sliding_window_view(cells.numbers, (size - row_step, size - abs(col_step)))[::step, ::step]
        chunk = max(1, CHUNK_CELLS // (windows.shape[1] * max(cells.size, size**2)))
        for top in range(0, len(windows), chunk):
            result = cells.compute_features(
                cells.count(windows[top : top + chunk]), windows[0, 0].size, names
            )
            for total, name in zip(totals, names, strict=True):
                total[top : top + chunk] += result[name].reshape(-1, windows.shape[1])
    return dict(zip(names, totals / 4, strict=True))


def contrast_map(image: np.ndarray, size: int) -> Table:
    """Contrast needs no histogram: it is a box filter of squared differences."""
    padded = cv2.copyMakeBorder(image, *[size // 2] * 4, cv2.BORDER_REFLECT)
    total: np.ndarray = np.zeros(image.shape, np.float32)
    for row_step, col_step in texture.FOUR_DIRECTIONS:
        differences = cv2.absdiff(*shifted(padded, (row_step, col_step)))
        means = cv2.sqrBoxFilter(
            differences, cv2.CV_32F, (size - abs(col_step), size - row_step), anchor=(0, 0)
        )
        cv2.scaleAdd(means[: image.shape[0], : image.shape[1]], 0.25, total, total)
    return {"contrast": total}


def region_features(image: np.ndarray, levels: int, labels: np.ndarray) -> Table:
    """Contrast and angular second moment of each region, which must have a pair in every direction."""
    count = labels.max()
    totals = np.zeros((2, count))
    low, high = np.divmod(np.arange(levels**2), levels)
    for offset in texture.FOUR_DIRECTIONS:
        first_labels, second_labels = shifted(labels, offset)
        paired = (first_labels == second_labels) & (first_labels > 0)
        first, second = (item[paired] for item in shifted(image, offset))
        codes = ((first_labels[paired] - 1) * levels + np.minimum(first, second)) * levels + np.maximum(
            first, second
        )
        counts = np.bincount(codes, minlength=count * levels**2).reshape(count, -1).astype(float)
        pairs = counts.sum(1)
        totals += counts @ (high - low) ** 2 / pairs, counts**2 @ (1 + (low == high)) / (2 * pairs**2)
    return dict(zip(("contrast", "angular_second_moment"), totals / 4, strict=True))


def tile_statistics(image: np.ndarray, tile: int) -> Table:
    rows, cols = np.floor_divide(image.shape, tile)
    tiles = image.reshape(rows, tile, cols, tile).swapaxes(1, 2).reshape(rows * cols, -1)
    area, index = tile**2, np.arange(tile**2, dtype=np.int16)
    result = np.empty((6, len(tiles)))
    for start in range(0, len(tiles), CHUNK_CELLS // area):
        part = slice(start, start + CHUNK_CELLS // area)
        ordered = np.sort(tiles[part].astype(np.result_type(image, np.float32)))
        runs = index - np.maximum.accumulate(index * (ordered != np.roll(ordered, 1, 1)), 1)
        mean = ordered.mean(1)
        centred = ordered - mean[:, None]
        squares = centred * centred
        variance = squares.mean(1)
        safe = np.where(variance > 0, variance, 1)
        result[:, part] = (
            mean,
            (ordered[:, (area - 1) // 2] + ordered[:, area // 2]) / 2,
            ordered[np.arange(len(ordered)), runs.argmax(1)],
            np.sqrt(variance),
            np.vecdot(squares, centred) / area / safe**1.5,
            np.vecdot(squares, squares) / area / safe**2 - 3 * (variance > 0),
        )
    return dict(zip(texture.STATISTICS, result.reshape(6, rows, cols), strict=True))
