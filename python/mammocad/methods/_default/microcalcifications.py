"""Finds small bright spots, scores each with the patch networks, and groups them into clusters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mammocad import filters, greys, specks
from mammocad._support._patches import Layer, convolve_patches, extract_patches
from mammocad.anatomy import Anatomy
from mammocad.mammogram import Mammogram
from mammocad.methods._default.strips import CELL_SIDE, Strip, cut_strips
from mammocad.methods._steps.grouping import MAX_CALCIFICATIONS, Clusters
from mammocad.methods._steps.tables import select_top
from mammocad.model import Model

SIMULATED, REAL = "patch.simulated", "patch.real"
"""The two patch networks. The first knows single spots; the second was trained further on whole clusters."""

MIN_PLAUSIBLE_LOGIT = -7.0
"""The second network sees only the candidates to which the first gives more."""

PATCH_SIDE = 19
STRIDES = (2, 1, 1, 1, 1)
"""Of each patch network's layers."""

MIN_LOGIT, MAX_LOGIT = -2.0, 3.0
"""A microcalcification's weight grows between these."""

MIN_DISTANCE_MM, CLUSTER_RADIUS_MM, EVIDENCE_COUNT = 0.7, 5.0, 8

_REAL_WEIGHT = 0.6
_MIN_HEIGHT = 3.2  # in units of noise
_MIN_PIXELS_PER_CANDIDATE = 100  # bounds the work on any image
_CLEAR_LOGIT = 1.0  # above it a spot is seldom noise
_TINY = float(np.finfo(np.float32).tiny)


class Spots(NamedTuple):
    """The ``(n, 2)`` positions of bright spots, and the logit that each is a microcalcification."""

    positions: np.ndarray
    logits: np.ndarray


def get_layers(model: Model, name: str) -> list[Layer]:
    """Return the patch network ``SIMULATED`` or ``REAL`` of a model."""
    return [
        Layer(model.arrays[f"{name}.{index}.weights"], model.arrays[f"{name}.{index}.bias"], stride)
        for index, stride in enumerate(STRIDES)
    ]


def equalize_noise(strip: Strip) -> tuple[np.ndarray, np.ndarray]:
    """Return a difference of Gaussians in units of its local noise, and that noise.

    The noise is the band's mean magnitude in each cell, then the median of 7 x 7 cells, which calcifications
    barely move. It is at least half that of typical tissue, so that one level in a saturated area is no peak.
    """
    band, wide = filters.gaussian(strip.intensity, 0.6), filters.gaussian(strip.intensity, 1.5)
    band -= wide
    magnitude = filters.resize(np.abs(band, out=wide), strip.is_searched.shape)
    noise = filters.median(magnitude, 7)
    count = int(np.count_nonzero(strip.is_searched))
    typical = sum(greys.ranked(noise, [(count - 1) // 2, count // 2], mask=strip.is_searched)) / 2
    # The last two terms serve a drawing, which has no noise.
    floor = max(typical / 2, float(magnitude.max(where=strip.is_searched, initial=0)) / 200, _TINY)
    noise = filters.resize(np.maximum(noise, floor), band.shape)
    band /= noise
    return band, noise


def extract_strip_candidates(strip: Strip) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the equalised band's peaks, and their patches in units of noise."""
    band, noise = equalize_noise(strip)
    # Low peaks would not survive the strip's penalty.
    peaks = specks.peaks(
        band, _MIN_HEIGHT + 0.7 * strip.penalty, margin=PATCH_SIDE // 2, mask=strip.is_searched
    )
    peaks = peaks[: np.count_nonzero(strip.is_searched) * CELL_SIDE**2 // _MIN_PIXELS_PER_CANDIDATE + 1]
    return peaks, extract_patches(strip.intensity, peaks, 10 * noise[*peaks.T], PATCH_SIDE)


def extract_candidates(
    image: Mammogram, anatomy: Anatomy
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the positions in the image, the patches and the penalties of each strip's candidates."""
    for strip in cut_strips(image, anatomy):
        peaks, patches = extract_strip_candidates(strip)
        yield strip.to_image(peaks), patches, np.full(len(peaks), strip.penalty)


def score_patches(patches: np.ndarray, penalties: np.ndarray, model: Model) -> np.ndarray:
    """Return a weighted mean of both patch networks' logits over four flips, less the penalties."""
    simulated, real = get_layers(model, SIMULATED), get_layers(model, REAL)

    def predict_logits(patches: np.ndarray) -> np.ndarray:
        first, second = (convolve_patches(patches, layers).ravel() for layers in (simulated, real))
        return first + _REAL_WEIGHT * (second - first)

    logits = convolve_patches(patches, simulated).ravel().astype(float)
    is_plausible = logits - penalties > MIN_PLAUSIBLE_LOGIT
    logits[is_plausible] = predict_logits(patches[is_plausible])
    # Flips hardly ever lift a candidate from further down, so only these pay for them.
    is_plausible = logits - penalties > MIN_LOGIT - 1.5
    for axes in (1, 2, (1, 2)):
        logits[is_plausible] += predict_logits(np.flip(patches[is_plausible], axes))
    logits[is_plausible] /= 4
    return logits - penalties


def find_spots(image: Mammogram, anatomy: Anatomy, model: Model) -> Spots:
    """Return the candidates that may be microcalcifications, with their positions in the image."""
    parts = [
        (positions, score_patches(patches, penalties, model))
        for positions, patches, penalties in extract_candidates(image, anatomy)
    ]
    positions, logits = map(np.concatenate, zip(*parts, strict=True))
    return Spots(positions[logits > MIN_LOGIT], logits[logits > MIN_LOGIT])


def compute_weights(positions_mm: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return what each spot adds to a cluster: its logit between two bounds, so that none makes one alone.

    Of two peaks on one calcification, only the stronger counts. Where clear spots lie scattered all over the
    breast, as dust and benign calcifications do, some meet by chance, and so every spot counts less.
    """
    (order,) = (logits > MIN_LOGIT).nonzero()
    order = order[select_top(logits[order], MAX_CALCIFICATIONS)]
    rows, cols = positions_mm[order].T
    squared_mm = (rows[:, None] - rows) ** 2 + (cols[:, None] - cols) ** 2
    is_distinct = ~np.tril(squared_mm < MIN_DISTANCE_MM**2, -1).any(1)
    is_clear = is_distinct & (logits[order] > _CLEAR_LOGIT)
    isolated_count = np.count_nonzero((squared_mm[is_clear][:, is_clear] < 3**2).sum(1) == 1)
    discounted = logits[order] - 1.5 * np.log((isolated_count + 15) / 22)
    weights = np.zeros(len(logits))
    weights[order] = is_distinct * (discounted.clip(MIN_LOGIT, MAX_LOGIT) - MIN_LOGIT)
    return weights


def group_clusters(spots: Spots) -> Clusters:
    """Group three or more spots within 5 mm of one of them, and merge clusters that clear spots connect."""
    weights = compute_weights(*spots)
    clusters = Clusters(spots.positions, weights, (1, 1), radius_mm=CLUSTER_RADIUS_MM, best=EVIDENCE_COUNT)
    clusters.join(weights > _CLEAR_LOGIT - MIN_LOGIT, CLUSTER_RADIUS_MM)
    return clusters
