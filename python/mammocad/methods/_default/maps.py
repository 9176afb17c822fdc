"""The layout of the context network's output maps, and the decoding of their peaks."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CELL_MM = 3.2
"""The stride of the maps."""

LOGIT, MALIGNANCY, LOG_SIZE = 0, 1, 2
OFFSET = slice(3, 5)
MAPS_PER_KIND = 5
"""Each kind has the logit of a lesion, its malignancy logit, its log size, and the offset to its centre."""

CALCIFICATIONS, MASS, CANCER = slice(0, 5), slice(5, 10), 10
"""The cancer heatmap is an auxiliary target of training."""

SIZE_UNIT_MM, OFFSET_UNIT_MM = 16, 8

LARGE_SCALE = 2

_MIN_LARGE_MM = 35
_LARGE_PENALTY = 0.0
_MAX_CANDIDATE_COUNT = 8
_MIN_LOGIT = -7.0
_MIN_DISTANCE_MM = 8


@dataclass(frozen=True, eq=False)
class Candidate:
    """A peak of one kind's maps. ``centre`` is ``(row, col)`` in millimetres from the maps' corner."""

    centre: np.ndarray
    size_mm: float
    logit: float


def find_peaks(maps: np.ndarray, is_searched: np.ndarray, scale: int = 1) -> list[Candidate]:
    """Return the strongest local maxima among the searched cells, of maps that are shrunk ``scale`` times."""
    logits = np.where(is_searched[::scale, ::scale], maps[LOGIT], -np.inf)
    maxima = sliding_window_view(np.pad(logits, 1, "edge"), (3, 3)).max((2, 3))
    cells = np.argwhere((logits == maxima) & (logits > _MIN_LOGIT))
    cells = cells[np.argsort(-logits[*cells.T], kind="stable")[: 3 * _MAX_CANDIDATE_COUNT]]
    peaks = (_decode_peak(maps, row, col) for row, col in cells.tolist())
    return [Candidate(peak.centre * scale, peak.size_mm * scale, peak.logit) for peak in peaks]


def find_candidates(maps: np.ndarray, large_maps: np.ndarray, is_searched: np.ndarray) -> list[Candidate]:
    """Return the strongest peaks at both scales, without those that lie on a stronger one."""
    large = [
        replace(peak, logit=peak.logit - _LARGE_PENALTY)
        for peak in find_peaks(large_maps, is_searched, LARGE_SCALE)
        if peak.size_mm > _MIN_LARGE_MM
    ]
    candidates: list[Candidate] = []
    for peak in sorted(find_peaks(maps, is_searched) + large, key=lambda peak: -peak.logit):
        if all(
            math.dist(peak.centre, other.centre)
            > max(_MIN_DISTANCE_MM, 0.6 * peak.size_mm, 0.6 * other.size_mm)
            for other in candidates
        ):
            candidates.append(peak)
            if len(candidates) == _MAX_CANDIDATE_COUNT:
                break
    return candidates


def average_over_lesion(plane: np.ndarray, centre: np.ndarray, sides_mm: np.ndarray | float) -> float:
    """Return the mean of one map under a Gaussian that spans a lesion, as the training loss weighs it."""
    positions = (np.moveaxis(np.indices(plane.shape), 0, -1) + 0.5) * CELL_MM
    exponents = 4 * (((positions - centre) / np.maximum(sides_mm / 2, 4)) ** 2).sum(-1)
    return float(np.average(plane, weights=np.exp(exponents.min() - exponents)))


def _decode_peak(maps: np.ndarray, row: int, col: int) -> Candidate:
    """The cell and its neighbours vote by their odds, so nothing jumps when a peak moves to the next cell."""
    top, left = max(row - 1, 0), max(col - 1, 0)
    window = maps[:, top : row + 2, left : col + 2].astype(float)
    votes = np.exp(2 * (window[LOGIT] - window[LOGIT].max()))
    votes /= votes.sum()
    positions = (np.indices(votes.shape) + np.reshape((top, left), (2, 1, 1)) + 0.5) * CELL_MM
    centre = ((positions + OFFSET_UNIT_MM * window[OFFSET].clip(-1.5, 1.5)) * votes).sum((1, 2))
    log_size = np.clip((window[LOG_SIZE] * votes).sum(), -2, 2)
    return Candidate(centre, SIZE_UNIT_MM * math.exp(log_size), float(maps[LOGIT, row, col]))
