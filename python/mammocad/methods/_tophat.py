"""``tophat-pfcm`` and ``tophat-kmeans``: Quintanilla-Domínguez et al. (2011).

top-hats → clustering of pixels → window features → MLP → (added) calcification clusters, scored
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from mammocad import cluster, filters, masks, morphology, regions, texture
from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.findings import Kind
from mammocad.mammogram import Mammogram
from mammocad.methods._protocol import Detection, Example, Features, Stages
from mammocad.methods._steps import explain, learning
from mammocad.methods._steps.grid import disk
from mammocad.methods._steps.grouping import MAX_CALCIFICATIONS, Clusters
from mammocad.methods._steps.learning import TRAINING_ONLY, Arrays
from mammocad.methods._steps.noise import equalise_noise, estimate_noise
from mammocad.methods._steps.tables import Table, get_centroids, select_top
from mammocad.methods._steps.view import (
    MAX_CALCIFICATION_SPACING_MM,
    WORKING_SPACING_MM,
    NormalisedImage,
    View,
)
from mammocad.methods._trainable import TrainableMethod
from mammocad.model import Model

KIND: Kind = "calcifications"
# Half a grey level keeps every level of an 8-bit film apart, and finer images' distinct rows few.
_TOPHAT_STEP = 0.5
_NORMAL_SAMPLE_COUNT = 300
_MAX_OUTLIER_FRACTION = 0.1  # of the pixels: the brighter of two clusters is then calcification
_MAX_DUST_FRACTION = 0.001  # of the pixels: the brightest cluster may then be dust alone
# Noise reaches the first contrast. The second caps the weight, since a brighter object may be dust.
_CONTRASTS = (1.4, 5)


@dataclass(frozen=True)
class TophatOptions:
    """What the two methods share.

    Attributes:
        disks_mm: The widths of the top-hats' disks.
        windows_mm: The widths of the windows whose mean and standard deviation the MLP sees.
        normal_ratio: Normal pixels in the MLP's training set for each calcification pixel.
        hidden, learning_rate, epochs, goal: The MLP's size and training; ``goal`` is a mean squared error.
    """

    disks_mm: tuple[float, ...] = (0.6, 1.0, 1.4)
    windows_mm: tuple[float, ...] = field(default=(0.6, 1.0, 1.4), metadata=TRAINING_ONLY)
    normal_ratio: int = field(default=10, metadata=TRAINING_ONLY)
    hidden: int = field(default=12, metadata=TRAINING_ONLY)
    learning_rate: float = field(default=1.0, metadata=TRAINING_ONLY)
    epochs: int = field(default=2000, metadata=TRAINING_ONLY)
    goal: float = field(default=0.001, metadata=TRAINING_ONLY)

    def __post_init__(self) -> None:
        for name in ("disks_mm", "windows_mm"):
            if not 1 <= len(getattr(self, name)) <= 8:
                raise InputError(f"{name} must hold one to eight widths")
            for width in getattr(self, name):
                _validate.number(width, name, 0.5, 5)
        _validate.integer(self.normal_ratio, "normal_ratio", 1, 100)
        _validate.integer(self.hidden, "hidden", 1, 1000)
        _validate.number(self.learning_rate, "learning_rate", high=10, above=0)
        _validate.integer(self.epochs, "epochs", 1, 100_000)
        _validate.number(self.goal, "goal", 0)


@dataclass(frozen=True)
class PfcmOptions(TophatOptions):
    """A pixel whose typicalities are all below ``alpha`` is atypical. The others go to PFCM."""

    alpha: float = 0.03
    a: float = 1.0
    b: float = 2.0
    m: float = 2.0
    eta: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate.number(self.alpha, "alpha", high=1, above=0)
        for name, above in (("a", 0), ("b", 0), ("m", 1), ("eta", 1)):
            _validate.number(getattr(self, name), name, above=above)


@dataclass(frozen=True)
class KmeansOptions(TophatOptions):
    """The brightest of ``k`` clusters is calcification."""

    hidden: int = field(default=15, metadata=TRAINING_ONLY)
    k: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate.integer(self.k, "k", 2, 32)


Options = TypeVar("Options", bound=TophatOptions)


class Tophat(TrainableMethod[Options]):
    """The paper's pipeline, but for its choice of clustering."""

    coarsest_mm = {KIND: MAX_CALCIFICATION_SPACING_MM}  # noqa: RUF012
    malignancy_kinds = ()
    requires_mammogram = True

    @abstractmethod
    def cluster_rows(self, rows: np.ndarray, counts: np.ndarray, options: Options) -> tuple[np.ndarray, int]:
        """The class, from 1, of each distinct row of top-hat values; and which class is calcification."""

    def extract(self, image: Mammogram, options: Options, stages: Stages | None = None) -> Features:
        view = NormalisedImage(image).view(WORKING_SPACING_MM)
        tophats = compute_tophats(view.intensity, options)
        classes, marked = self.segment_pixels(tophats, view.breast, options)
        windows = compute_window_features(view.intensity, options)
        if stages is not None:
            renderings = {"Region of interest": view.intensity * view.breast}
            for width, tophat in zip(options.disks_mm, tophats, strict=True):
                renderings[f"Top-hat, disk of {width:g} mm"] = tophat.clip(0, 20) * view.breast
            renderings |= {
                "Classes of pixels": classes * view.breast.astype(np.int32),
                "Marked pixels": marked,
            }
            explain.add_stages(
                stages,
                view.grid,
                renderings | {"Window mean": windows[-2], "Window deviation": windows[-1].clip(0, 15)},
            )
        return measure_calcifications(view, marked, tophats, windows)

    def segment_pixels(
        self, tophats: Sequence[np.ndarray], breast: np.ndarray, options: Options
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's class, and the mask of calcification pixels.

        Clustering the distinct rows with their counts gives the result of clustering every pixel.
        """
        levels = np.array(
            [texture.quantize(t, 256, range=(0, 256 * _TOPHAT_STEP), mask=breast) for t in tophats]
        )
        rows, counts, inverse = cluster.distinct_rows(levels.reshape(len(tophats), -1).T)
        counts[0] -= breast.size - np.count_nonzero(breast)  # pixels outside the breast are all in row 0
        if np.count_nonzero(counts) < 2:
            return np.ones(breast.shape, np.uint8), np.zeros_like(breast)
        classes, calcification = self.cluster_rows(rows.astype(np.float32), counts, options)
        rendering = masks.relabel(inverse.reshape(breast.shape), classes.astype(np.uint8))
        marked = rendering == calcification
        if classes[0] == calcification:
            marked &= breast
        return rendering, marked

    def predict(
        self, features: Features, model: Model, options: Options, stages: Stages | None = None
    ) -> Detection:
        clusters, table = _find_clusters(features, model.arrays)
        return Detection(clusters.findings(learning.score_candidates(KIND, model, table), table))

    def fit(self, examples: Sequence[Example], options: Options, seed: int) -> Model:
        examples = learning.select_usable(self, examples)[KIND]
        hits = [learning.find_lesion_indices(e, e.features["specks"], KIND) >= 0 for e in examples]
        positives = [e.features["windows"][hit] for e, hit in zip(examples, hits, strict=True)]
        normal = [e.features["normal_windows"] for e in examples]
        samples, labels = balance_samples(np.concatenate(positives), np.concatenate(normal), options, seed)
        arrays = train_mlp(samples, labels, options, seed)
        candidates = [_find_clusters(e.features, arrays) for e in examples]
        arrays |= learning.fit_scorer(KIND, examples, [(each.centres, table) for each, table in candidates])
        return learning.fit_thresholds(self, Model(self.name, arrays), {KIND: examples}, options)


class TophatPfcm(Tophat[PfcmOptions]):
    """Classes 1 and 2 are the typical pixels of the dark and the bright cluster; 3 and 4 their atypical."""

    name = "tophat-pfcm"
    options_type = PfcmOptions

    def cluster_rows(
        self, rows: np.ndarray, counts: np.ndarray, options: PfcmOptions
    ) -> tuple[np.ndarray, int]:
        strong = _find_bright_outliers(rows, counts, options.m)
        if np.count_nonzero(counts := counts * ~strong) < 2:
            return np.where(strong, 4, 1), 4
        fit = cluster.pfcm(
            rows, 2, a=options.a, b=options.b, m=options.m, eta=options.eta, sample_weight=counts, tol=1e-3
        )
        atypical = fit.typicality.max(axis=1) < options.alpha
        return np.where(strong, 4, _rank_by_brightness(fit.centers)[fit.labels] + 2 * atypical), 4


class TophatKmeans(Tophat[KmeansOptions]):
    """Classes are the clusters from dark to bright."""

    name = "tophat-kmeans"
    options_type = KmeansOptions

    def cluster_rows(
        self, rows: np.ndarray, counts: np.ndarray, options: KmeansOptions
    ) -> tuple[np.ndarray, int]:
        k = min(options.k, int(np.count_nonzero(counts)))
        fit = cluster.kmeans(rows, k, n_init=learning.KMEANS_STARTS, sample_weight=counts)
        classes = _rank_by_brightness(fit.centers)[fit.labels]
        if k > 2 and counts[classes == k].sum() < _MAX_DUST_FRACTION * counts.sum():
            classes[classes == k - 1] = k
        return classes, k


def compute_tophats(intensity: np.ndarray, options: TophatOptions) -> list[np.ndarray]:
    """The white top-hat with each disk."""
    return [morphology.white_tophat(intensity, disk(_to_radius_pixels(mm))) for mm in options.disks_mm]


def compute_window_features(intensity: np.ndarray, options: TophatOptions) -> list[np.ndarray]:
    """The mean and the standard deviation in each size of window."""
    return [
        part
        for mm in options.windows_mm
        for part in filters.local_mean_std(intensity, 2 * _to_radius_pixels(mm) + 1)
    ]


def measure_calcifications(
    view: View, marked: np.ndarray, tophats: Sequence[np.ndarray], windows: Sequence[np.ndarray]
) -> Features:
    """The connected marked pixels that stand out most, and a sample of unmarked pixels to train on.

    Clustering marks something in every image, but the contrast-to-noise ratio is comparable between images.
    """
    equalised = equalise_noise(tophats[len(tophats) // 2])
    table = regions.measure(regions.label(marked)[0], equalised, measures=["row", "col", "area", "max"])
    contrast = table["max"] / estimate_noise(equalised, view.breast)
    (best,) = (contrast > _CONTRASTS[0]).nonzero()
    best = best[select_top(contrast[best], MAX_CALCIFICATIONS)]
    positions = get_centroids(table)[best]
    step = max(math.isqrt(marked.size // _NORMAL_SAMPLE_COUNT), 1)
    normal = step * np.array((view.breast[::step, ::step] > marked[::step, ::step]).nonzero()).T
    pixels = np.concatenate([np.rint(positions).astype(int), normal]) @ (marked.shape[1], 1)
    values = np.array([window.take(pixels) for window in windows]).T
    return {
        "specks": view.grid.to_file(positions),
        "spacing_mm": view.grid.file_spacing_mm,
        "contrast": contrast[best],
        "area_mm2": table["area"][best] * WORKING_SPACING_MM**2,
        "windows": values[: len(best)],
        "normal_windows": values[len(best) :],
    }


def balance_samples(
    marked: np.ndarray, normal: np.ndarray, options: TophatOptions, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Samples and labels: every marked pixel, and ``normal_ratio`` times as many normal ones."""
    learning.require_hits(len(marked), KIND)
    normal = np.random.default_rng(seed).choice(
        normal, min(options.normal_ratio * len(marked), len(normal)), replace=False
    )
    samples = np.concatenate([marked, normal])
    return samples, np.arange(len(samples)) < len(marked)


def train_mlp(samples: np.ndarray, labels: np.ndarray, options: TophatOptions, seed: int) -> Arrays:
    """The arrays of the network named ``mlp``."""
    settings = {name: getattr(options, name) for name in ("hidden", "learning_rate", "epochs", "goal")}
    return learning.fit_mlp("mlp", samples, labels, seed=seed, **settings)


def _find_clusters(features: Features, arrays: Table) -> tuple[Clusters, Table]:
    """The clusters of the candidates that the MLP accepts, and the measurements that score them."""
    accepted = learning.predict_probability("mlp", arrays, features["windows"])
    weights = np.log(features["contrast"].clip(*_CONTRASTS) / _CONTRASTS[0]) * accepted * (accepted >= 0.5)
    clusters = Clusters(features["specks"], weights, features["spacing_mm"])
    return clusters, {
        "evidence": clusters.evidence,
        "log_specks": np.log(clusters.sizes),
        "speck_weight": clusters.mean(weights),
        "log_speck_area": clusters.mean(np.log(features["area_mm2"])),
    }


def _find_bright_outliers(rows: np.ndarray, counts: np.ndarray, m: float) -> np.ndarray:
    """The rows so bright that they would form a cluster, and make it so wide that no pixel is atypical."""
    strong = np.zeros(len(rows), bool)
    while np.count_nonzero(rest := counts * ~strong) >= 2:
        fit = cluster.fcm(rows, 2, m=m, sample_weight=rest, tol=1e-3)
        bright = _rank_by_brightness(fit.centers)[fit.labels] == 2
        if not 0 < rest[bright].sum() < _MAX_OUTLIER_FRACTION * rest.sum():
            break
        strong |= bright
    return strong


def _to_radius_pixels(width_mm: float) -> int:
    return max(round((width_mm / WORKING_SPACING_MM - 1) / 2), 1)


def _rank_by_brightness(centers: np.ndarray) -> np.ndarray:
    """Each cluster's rank, from 1 for the darkest."""
    return centers.sum(axis=1).argsort().argsort() + 1
