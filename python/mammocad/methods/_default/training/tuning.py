"""Fits the probabilities and the thresholds of trained networks on validation patients."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mammocad._support._logistic import fit_logistic
from mammocad._support.parallel import ordered_map
from mammocad.datasets import Case
from mammocad.datasets._cases import MARKED_AS
from mammocad.findings import KINDS, Finding, Kind
from mammocad.mammogram import Mammogram
from mammocad.methods._default import Default
from mammocad.methods._default.calibration import compute_cancer_logit, compute_probability
from mammocad.methods._default.lesions import (
    compute_malignancy_evidence,
    find_lesions,
    locate_spots,
)
from mammocad.methods._default.scans import Scan, scan_image
from mammocad.methods._default.training.cases import orient_case
from mammocad.model import Model
from mammocad.scoring import Froc, auc, count_matches
from mammocad.scoring._hits import CENTRE

FALSE_POSITIVE_RATE = 0.12
"""Per validation image and kind, at the thresholds. About three normal images in four then have no mark."""

UNCALIBRATED = {
    "cancer": np.array([1.0, 0]),
    "mass.score": np.array([1.0, 0]),
    "mass.malignancy": np.array([1.0, 0]),
    "calcifications.score": np.array([2.0, -4]),
    "calcifications.malignancy": np.array([1.0, 0, 0]),
}


@dataclass(frozen=True, eq=False)
class Observation:
    """The maps of one validation image. ``case`` has its lesions in the scan's orientation."""

    case: Case
    spacing_mm: tuple[float, float]
    scan: Scan
    is_region: bool

    @property
    def kinds(self) -> Sequence[Kind]:
        return ["mass"] if self.scan.spots is None else KINDS

    def find_lesions(self, model: Model) -> list[Finding]:
        return find_lesions(self.scan, model, {"mass": np.inf})


def observe_image(case: Case, image: Mammogram, model: Model) -> Observation:
    """Scan one image, and free its pixels."""
    case, normalised = orient_case(case, image)
    scan = scan_image(normalised, model, Default().resolves_calcifications(image))
    tissue = replace(scan.tissue, pixels=np.broadcast_to(0, scan.tissue.pixels.shape))
    scan = replace(scan, tissue=tissue, planes=np.empty(0))
    return Observation(case, normalised.image.spacing_mm, scan, normalised.anatomy.cropped)


def tune_model(model: Model, cases: Sequence[Case]) -> Model:
    """Return ``model`` with its probabilities and thresholds fitted to ``cases``."""
    return fit_calibration(
        model, list(ordered_map(lambda case: observe_image(case, case.read(), model), cases))
    )


def fit_calibration(model: Model, observations: Sequence[Observation]) -> Model:
    """Fit each regression and threshold that has enough samples; the others retain their values.

    Malignancy and cancer have their two classes balanced within each collection, so that they hold for a
    population in which half of the lesions are malignant, whatever the scanner.
    """
    model = replace(model, arrays={**UNCALIBRATED, **model.arrays})
    whole = [observation for observation in observations if not observation.is_region]
    thresholds = {kind: model.thresholds.get(kind, 0.5) for kind in KINDS}
    for kind in KINDS:
        curve = _build_froc(whole, model, kind)
        if curve.lesions and curve.images * FALSE_POSITIVE_RATE >= 1:
            model = _fit_regression(model, f"{kind}.score", _collect_candidates(whole, model, kind))
            thresholds[kind] = _choose_threshold(whole, model, kind)
        model = _fit_regression(model, f"{kind}.malignancy", _collect_lesions(whole, kind))
    return replace(_fit_regression(model, "cancer", _collect_images(whole, model)), thresholds=thresholds)


def compute_metrics(model: Model, observations: Sequence[Observation]) -> dict[str, float]:
    """Return the metrics, and their counts, that these images define."""
    metrics: dict[str, float] = {"images": len(observations)}
    for kind in KINDS:
        curve = _build_froc(observations, model, kind)
        if curve.lesions and curve.images:
            index = np.count_nonzero(curve.thresholds >= model.thresholds[kind]) - 1
            rates, sensitivities = curve.curve()
            metrics |= {
                f"{kind}: lesions": curve.lesions,
                f"{kind}: sensitivity at 0.25 false positives per image": curve.sensitivity_at(0.25),
                f"{kind}: sensitivity at 1 false positive per image": curve.sensitivity_at(1),
                f"{kind}: sensitivity at the threshold": float(sensitivities[index]),
                f"{kind}: false positives per image at the threshold": float(rates[index]),
            }
        samples = _collect_lesions(observations, kind)
        if len(set(labels := [label for _, label, _ in samples])) == 2:
            metrics[f"{kind}: malignancy AUC"] = float(
                auc(
                    labels,
                    [compute_probability(model, f"{kind}.malignancy", *values) for values, _, _ in samples],
                )
            )
    return metrics


def _choose_threshold(observations: Sequence[Observation], model: Model, kind: Kind) -> float:
    """The rate holds on the normal images of each collection that has enough, and on all images together."""
    sources = {each.case.source for each in observations}
    curves = [
        _build_froc([each for each in observations if each.case.source == source], model, kind)
        for source in sources
    ]
    curves = [curve for curve in curves if curve.on_normals and curve.images * FALSE_POSITIVE_RATE >= 1]
    return max(
        curve.threshold_at(FALSE_POSITIVE_RATE) for curve in [*curves, _build_froc(observations, model, kind)]
    )


def _build_froc(observations: Sequence[Observation], model: Model, kind: Kind) -> Froc:
    return Froc(
        [
            count_matches(each.case, each.find_lesions(model), each.spacing_mm, kind)
            for each in observations
            if kind in each.kinds
        ]
    )


_Sample = tuple[Sequence[float], bool, Hashable | None]
"""The evidence, the label, and the collection within which labels are balanced, if any."""


def _collect_candidates(observations: Sequence[Observation], model: Model, kind: Kind) -> list[_Sample]:
    """Candidates on a lesion of their kind are positive, and those on no lesion are negative."""
    samples: list[_Sample] = []
    for each in observations:
        marks = [mark for mark in each.find_lesions(model) if mark.kind == kind]
        is_same_kind = np.array([MARKED_AS[lesion.kind] == kind for lesion in each.case.lesions], bool)
        for mark, hits in zip(marks, CENTRE.hits(marks, each.case.lesions, each.spacing_mm), strict=True):
            if (is_hit := bool(hits[is_same_kind].any())) or not (hits.any() or each.case.unlocated):
                samples.append(([mark.features["detection_logit"]], is_hit, None))
    return samples


def _collect_images(observations: Sequence[Observation], model: Model) -> list[_Sample]:
    return [
        ([compute_cancer_logit(each.find_lesions(model))], any(labels), each.case.source)
        for each in observations
        if None not in (labels := [lesion.malignant for lesion in each.case.ground_truth])
    ]


def _collect_lesions(observations: Sequence[Observation], kind: Kind) -> list[_Sample]:
    return [
        (
            compute_malignancy_evidence(
                each.scan.maps, locate_spots(each.scan), kind, *each.scan.tissue.locate_box(lesion.box)
            ),
            lesion.malignant,
            each.case.source,
        )
        for each in observations
        for lesion in each.case.lesions
        if kind in each.kinds and MARKED_AS[lesion.kind] == kind and lesion.malignant is not None
    ]


def _fit_regression(model: Model, name: str, samples: Sequence[_Sample]) -> Model:
    """A collection with one class alone cannot be balanced, and counts only if no other can."""
    counts = Counter((label, collection) for _, label, collection in samples)
    balanced = [sample for sample in samples if counts[not sample[1], sample[2]]]
    if not balanced and len({label for _, label, _ in samples}) < 2:
        return model
    evidence, labels, collections = zip(*(balanced or samples), strict=True)
    weights = [
        1
        if collection is None
        else (counts[True, collection] + counts[False, collection]) / 2 / counts[label, collection]
        for label, collection in zip(labels, collections, strict=True)
    ]
    coefficients = fit_logistic(evidence, labels, weights)
    if coefficients[:-1].sum() <= 0:  # too few samples; the networks' ranking must not be reversed
        return model
    return replace(model, arrays={**model.arrays, name: coefficients})
