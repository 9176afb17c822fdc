"""``region-pnn``: region growing, and a probabilistic neural network tuned by a particle swarm.

region growing → eight features of each region → PNN, with σ from PSO → normal, benign or malignant

It runs once for each kind, at that kind's scale and with its own PNN.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from mammocad import classify, cluster, filters, greys, masks, morphology, regions, texture
from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.findings import Box, Finding, Kind
from mammocad.mammogram import Mammogram
from mammocad.methods._detector import is_too_coarse
from mammocad.methods._protocol import Detection, Example, Features, Stages
from mammocad.methods._steps import explain, learning, masses, wavelets
from mammocad.methods._steps.grouping import EVIDENCE_COUNT, Clusters
from mammocad.methods._steps.learning import TRAINING_ONLY, Arrays
from mammocad.methods._steps.noise import estimate_noise
from mammocad.methods._steps.tables import get_centroids, select_top, to_matrix
from mammocad.methods._steps.view import (
    MAX_CALCIFICATION_SPACING_MM,
    MAX_MASS_SPACING_MM,
    WORKING_SPACING_MM,
    NormalisedImage,
    View,
)
from mammocad.methods._trainable import TrainableMethod
from mammocad.model import Model

FEATURES = ("area", "mean", "variance", "perimeter", "compactness", "homogeneity", "contrast", "entropy")
NORMAL, BENIGN, MALIGNANT, UNKNOWN_PATHOLOGY = range(4)
SWARMS: dict[str, dict[str, Any]] = {
    "paper": {"inertia": 0.03, "cognitive": 2, "social": 2, "max_velocity": 0.2, "scouts": 0, "start": 0.5},
    "constriction": {},
}

_GLCM_LEVELS, _GLCM_STEP = 32, 4
_GLCM_NAMES = {"inverse_difference_moment": "homogeneity", "contrast": "contrast", "joint_entropy": "entropy"}
# Whatever holds a disk of this radius is background.
_CALCIFICATION_RADIUS_MM, _MASS_RADIUS_MM = 0.6, 20
_BREAST_MM2 = 15_000
_FILM_NOISE = 10  # grey levels
_STEPS_PER_LOG = 56  # 256 steps then span heights from 1 to 100 times the least
_SAMPLES_PER_CLASS = 600
_PARZEN_CLUSTERS, _PARZEN_SAMPLES, _PARZEN_SIGMA = 4, 50, 0.3


class Scale(NamedTuple):
    """How one kind of lesion is looked for.

    Attributes:
        min_intensity, min_pixels: The minimum seed height and region area.
        per_image, per_lesion: How many of the brightest regions are classified, and stand for one lesion.
    """

    pixel_mm: float
    min_intensity: float
    min_pixels: int
    per_image: int
    per_lesion: int

    def count_candidates(self, normalised: NormalisedImage) -> int:
        """How many regions to classify: fewer in a small image, whose 400th brightest is noise."""
        fraction = min(math.prod(normalised.extent_mm) / _BREAST_MM2, 1)
        return max(round(fraction * self.per_image), 4 * self.per_lesion)


SCALES: dict[Kind, Scale] = {
    "calcifications": Scale(WORKING_SPACING_MM, 5, 1, 400, 8),
    "mass": Scale(0.8, 3, 20, 15, 1),
}


@dataclass(frozen=True)
class RegionPnnOptions:
    """The paper's parameters, and defaults for those that it omits.

    Attributes:
        segmentation: ``"wavelet"`` is the paper's comparison: level-2 features, k-means, Parzen windows.
        tolerance: A pixel joins a region if it is at most this fraction fainter than the seed.
        features: Which of ``FEATURES`` the PNN sees.
        priors: Those of normal, benign and malignant, in proportion.
        sigma: The PNN's σ on standardised features; ``None`` lets the swarm choose it.
        per_feature: Choose one σ for each feature, which also selects features.
        swarm: The paper's settings, or the optimiser's defaults.
    """

    segmentation: Literal["growing", "wavelet"] = field(default="growing", metadata=TRAINING_ONLY)
    tolerance: float = 0.5
    features: tuple[str, ...] = field(default=FEATURES, metadata=TRAINING_ONLY)
    priors: tuple[float, float, float] = (1.0, 1.0, 1.0)
    sigma: float | None = field(default=None, metadata=TRAINING_ONLY)
    per_feature: bool = field(default=False, metadata=TRAINING_ONLY)
    swarm: Literal["paper", "constriction"] = field(default="paper", metadata=TRAINING_ONLY)

    def __post_init__(self) -> None:
        _validate.number(self.tolerance, "tolerance", 0.01, 0.99)
        learning.check_features(self.features, FEATURES)
        for prior in self.priors:
            _validate.number(prior, "each of priors", above=0)
        if self.sigma is not None:
            _validate.number(self.sigma, "sigma", above=0)
            if self.per_feature:
                raise InputError("per_feature lets the swarm choose each σ; leave sigma unset")


class RegionPnn(TrainableMethod[RegionPnnOptions]):
    """Finds masses as regions and calcifications as clusters of them, and classifies both."""

    name = "region-pnn"
    options_type = RegionPnnOptions
    requires_mammogram = True
    coarsest_mm = {"calcifications": MAX_CALCIFICATION_SPACING_MM, "mass": MAX_MASS_SPACING_MM}  # noqa: RUF012

    def extract(self, image: Mammogram, options: RegionPnnOptions, stages: Stages | None = None) -> Features:
        normalised, features = NormalisedImage(image), {"spacing_mm": np.array(image.spacing_mm)}
        for kind, scale in self._select_scales(image).items():
            view = normalised.view(scale.pixel_mm, multiple=4)
            tophat = remove_background(view, kind)
            labels, count = segment_regions(
                tophat, view.tissue if kind == "mass" else view.breast, scale, options
            )
            peaks = select_peaks(labels, count, tophat, scale.min_pixels, scale.count_candidates(normalised))
            features[kind], positions = measure_features(peaks, tophat, scale)
            features[f"{kind}.centres"] = view.grid.to_file(positions)
            if kind == "mass":
                features |= masses.locate_regions(peaks, view.grid)
            if stages is not None:
                renderings = {
                    "above the background": tophat * view.breast,
                    "regions": labels,
                    "candidates": explain.draw_outline(view.intensity, peaks > 0),
                }
                explain.add_stages(
                    stages, view.grid, {f"{kind.capitalize()}: {title}": p for title, p in renderings.items()}
                )
        return features

    def predict(
        self, features: Features, model: Model, options: RegionPnnOptions, stages: Stages | None = None
    ) -> Detection:
        findings: list[Finding] = []
        for kind in _list_known_kinds(features, model):
            table = dict(zip(FEATURES, features[kind].T, strict=True))
            classes = compute_posteriors(features[kind], kind, model, options)
            suspicion = 1 - classes[:, NORMAL]
            if kind == "mass":
                findings += masses.build_findings(
                    features, suspicion, table, _compute_malignancy(classes, kind, model)
                )
            else:
                clusters = Clusters(
                    features[f"{kind}.centres"], suspicion**2 * (suspicion > 0.5), features["spacing_mm"]
                )
                findings += clusters.findings(
                    clusters.evidence / EVIDENCE_COUNT,
                    {name: clusters.mean(values) for name, values in table.items()},
                    _compute_malignancy(np.array([clusters.mean(each) for each in classes.T]).T, kind, model),
                )
        return Detection(findings)

    def extract_lesion(self, image: Mammogram, box: Box, options: RegionPnnOptions) -> Features:
        normalised = NormalisedImage(image)
        features: Features = {}
        for kind, scale in self._select_scales(image).items():
            view = normalised.view(scale.pixel_mm, multiple=4)
            tophat = remove_background(view, kind)
            labels, count = segment_regions(tophat, view.rasterise_box(box), scale, options)
            heights = regions.measure(labels, tophat, measures=["max"])["max"]
            brightest = 1 + select_top(heights, scale.per_lesion)
            features[kind] = measure_features(masses.select_labels(labels, count, brightest), tophat, scale)[
                0
            ]
        return features

    def predict_malignancy(self, features: Features, model: Model, options: RegionPnnOptions) -> float | None:
        """The malignancy under the kind for which the box looks least normal."""
        by_kind = {
            kind: compute_posteriors(features[kind], kind, model, options).mean(axis=0)
            for kind in _list_known_kinds(features, model)
        }
        if not by_kind:
            return None
        kind = min(by_kind, key=lambda kind: by_kind[kind][NORMAL])
        probability = _compute_malignancy(by_kind[kind][None], kind, model)
        return None if probability is None else float(probability[0])

    def fit(self, examples: Sequence[Example], options: RegionPnnOptions, seed: int) -> Model:
        by_kind = learning.select_usable(self, examples)
        arrays: Arrays = {}
        for kind, subset in by_kind.items():
            arrays |= fit_pnn(kind, subset, options, seed)
        return learning.fit_thresholds(self, Model(self.name, arrays), by_kind, options)

    def _select_scales(self, image: Mammogram) -> dict[Kind, Scale]:
        return {
            kind: scale for kind, scale in SCALES.items() if not is_too_coarse(self, kind, image.spacing_mm)
        }


def remove_background(view: View, kind: Kind) -> np.ndarray:
    """The top-hat in grey levels; for calcifications, at typical film noise."""
    if kind == "mass":
        return morphology.white_tophat(filters.gaussian(view.intensity, 1), view.grid.disk(_MASS_RADIUS_MM))
    tophat = morphology.white_tophat(view.intensity, view.grid.disk(_CALCIFICATION_RADIUS_MM))
    tophat *= _FILM_NOISE / estimate_noise(tophat, view.breast)
    return tophat


def segment_regions(
    tophat: np.ndarray, mask: np.ndarray, scale: Scale, options: RegionPnnOptions
) -> tuple[np.ndarray, int]:
    """Labels and their count. Each region grows from the brightest pixel that is still free."""
    if options.segmentation == "wavelet":
        return regions.label(wavelet_segment(tophat, mask) & mask)
    # Equal differences of logarithms are equal fractions of the seed's height.
    minimum, logs = math.log(scale.min_intensity), greys.rescale(tophat, 1, 1e-3)
    logs = texture.quantize(
        np.log(logs, out=logs), 256, range=(minimum, minimum + 256 / _STEPS_PER_LOG), mask=mask
    )
    steps = round(-math.log(1 - options.tolerance) * _STEPS_PER_LOG)
    return regions.partition(logs, steps, mask=logs > 0, seeds="brightest")


def wavelet_segment(tophat: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The brightest k-means cluster of level-2 wavelet coefficients, refined by Parzen windows."""
    inside = masks.threshold(mask, (mask.shape[0] // 4, mask.shape[1] // 4), 0)
    rows = np.abs(np.stack(wavelets.decompose(tophat, "haar", 2), axis=-1)[inside])
    bright = np.zeros_like(inside)
    if len(rows) and len(cluster.distinct_rows(rows)[0]) >= _PARZEN_CLUSTERS:
        fit = cluster.kmeans(rows, _PARZEN_CLUSTERS)
        random = np.random.default_rng(0)
        sample = np.concatenate(
            [
                learning.sample_indices(random, fit.labels == k, _PARZEN_SAMPLES)
                for k in range(_PARZEN_CLUSTERS)
            ]
        )
        sigma = _PARZEN_SIGMA * np.sqrt(rows.var(axis=0).sum())
        refined = classify.pnn_proba(
            rows[sample], fit.labels[sample], rows, sigma, priors=np.bincount(fit.labels)
        )
        bright[inside] = refined.argmax(axis=1) == fit.centers[:, 0].argmax()
    return bright.repeat(4, axis=0).repeat(4, axis=1)


def select_peaks(
    labels: np.ndarray, count: int, tophat: np.ndarray, min_pixels: int, max_count: int
) -> np.ndarray:
    """The brightest regions that are higher than all their neighbours, rather than the slopes of others."""
    table = regions.measure(labels, tophat, measures=["area", "max"])
    around = regions.measure(labels, morphology.dilate(tophat, np.ones((3, 3), bool)), measures=["max"])
    (peaks,) = ((around["max"] <= table["max"]) & (table["area"] >= min_pixels)).nonzero()
    return masses.select_labels(labels, count, 1 + peaks[select_top(table["max"][peaks], max_count)])


def measure_features(labels: np.ndarray, tophat: np.ndarray, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """The ``FEATURES`` of each region, with lengths in millimetres, and its centre."""
    table = regions.measure(labels, tophat, measures=[*FEATURES[:5], "row", "col"])
    table |= {"area": table["area"] * scale.pixel_mm**2, "perimeter": table["perimeter"] * scale.pixel_mm}
    levels = texture.quantize(tophat, _GLCM_LEVELS, range=(0, _GLCM_LEVELS * _GLCM_STEP))
    for name, values in masses.measure_texture(levels, _GLCM_LEVELS, labels, tuple(_GLCM_NAMES)).items():
        table[_GLCM_NAMES[name]] = values
    return to_matrix(table, FEATURES).astype(np.float32), get_centroids(table)


def compute_posteriors(values: np.ndarray, kind: Kind, model: Model, options: RegionPnnOptions) -> np.ndarray:
    """Each region's probability of being normal, benign, malignant, or a lesion of unknown pathology."""
    arrays, labels = model.arrays, model.arrays[f"{kind}.classes"]
    queries = learning.standardise(kind, arrays, _transform_features(values, options)).astype(np.float32)
    known, result = np.bincount(labels).nonzero()[0], np.zeros((len(values), 4))
    result[:, known] = classify.pnn_proba(
        arrays[f"{kind}.samples"],
        labels,
        queries,
        arrays[f"{kind}.sigma"],
        priors=_get_priors(options)[known],
    )
    return result.clip(0, 1)


def fit_pnn(kind: Kind, examples: Sequence[Example], options: RegionPnnOptions, seed: int) -> Arrays:
    """A PNN's samples, their classes, and the σ that minimises the leave-one-patient-out loss."""
    values = np.concatenate([e.features[kind] for e in examples])
    classes = np.concatenate([label_regions(e, kind) for e in examples])
    patients = np.repeat([e.case.patient for e in examples], [len(e.features[kind]) for e in examples])
    learning.require_hits(classes > NORMAL, kind)

    random = np.random.default_rng(seed)
    chosen = np.concatenate(
        [learning.sample_indices(random, classes == label, _SAMPLES_PER_CLASS) for label in range(4)]
    )
    inputs, classes = _transform_features(values[chosen], options), classes[chosen]
    arrays = learning.fit_scaler(kind, inputs)
    samples = learning.standardise(kind, arrays, inputs).astype(np.float32)
    sigma = (
        options.sigma
        or classify.tune_pnn(
            samples,
            classes,
            groups=patients[chosen],
            priors=_get_priors(options)[np.unique(classes)],
            per_feature=options.per_feature,
            bounds=(0.05, 20),
            seed=seed,
            **SWARMS[options.swarm],
        ).sigma
    )
    pnn = {"samples": samples, "classes": classes.astype(np.uint8), "sigma": np.full(samples.shape[1], sigma)}
    return arrays | {f"{kind}.{name}": array for name, array in pnn.items()}


def label_regions(example: Example, kind: Kind) -> np.ndarray:
    """Each region's class. The brightest on a lesion take its pathology, and the others on it get -1."""
    hit = learning.find_lesion_indices(example, example.features[f"{kind}.centres"], kind)
    classes = np.where(hit < 0, NORMAL, -1)
    for index, lesion in enumerate(example.case.lesions):
        pathology = {False: BENIGN, True: MALIGNANT, None: UNKNOWN_PATHOLOGY}[lesion.malignant]
        classes[np.flatnonzero(hit == index)[: SCALES[kind].per_lesion]] = pathology
    return classes


def _list_known_kinds(features: Features, model: Model) -> list[Kind]:
    """The kinds that have both a PNN and regions to classify."""
    return [kind for kind in SCALES if f"{kind}.samples" in model.arrays and len(features.get(kind, ()))]


def _transform_features(values: np.ndarray, options: RegionPnnOptions) -> np.ndarray:
    """The chosen features as logarithms, since sizes and variances span orders of magnitude."""
    return np.log(values[:, [FEATURES.index(name) for name in options.features]] + 0.1)


def _get_priors(options: RegionPnnOptions) -> np.ndarray:
    return np.array([*options.priors, options.priors[BENIGN] + options.priors[MALIGNANT]])


def _compute_malignancy(classes: np.ndarray, kind: Kind, model: Model) -> np.ndarray | None:
    """The malignant fraction of each row's benign and malignant probability, if the PNN has seen both."""
    if not np.bincount(model.arrays[f"{kind}.classes"], minlength=4)[[BENIGN, MALIGNANT]].all():
        return None
    benign, malignant = (classes[:, [BENIGN, MALIGNANT]] + 1e-30).T
    return malignant / (benign + malignant)
