"""Pairs a breast's CC and MLO findings, and rescores them. Each step is a logistic model of a few terms.

``python -m mammocad.training.studies`` fits the weights.
"""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean

import numpy as np

from mammocad._study._views import CANDIDATES_PER_KIND, ViewResult, Views
from mammocad.findings import KINDS, Finding

Terms = Mapping[str, float]

PAIR_WEIGHTS: Terms = {
    "bias": 0.644,
    "distance_gap": -0.01,
    "depth_gap": -0.098,
    "size_gap": -0.826,
    "contrast_gap": 0.037,
    "malignancy_gap": -1.343,
    "min_logit": 1.087,
    "max_logit": 0.98,
}
"""The logit that a CC and an MLO finding are one lesion."""

LESION_WEIGHTS: Terms = {"both_views": -0.377, "support": 1.825, "asymmetry": 0.889}
"""What is added to the logit of a lesion's best finding."""

_MIN_PAIR_LOGIT = -2.0  # below 0, because the logit also doubts that the two findings are real
_WEAK_SCORE = 0.3  # a candidate below this score is paired only at a logit above 0
_MAX_SCORE_LOGIT = 1.5  # certainty that both are real must not outweigh their positions
_DEPTH_SIGMA_MM = 14
_MAX_ASYMMETRY = 1.5


def compute_logit(probability: float) -> float:
    """Return the log odds, finite at 0 and 1."""
    return math.log((probability + 1e-4) / (1 - probability + 1e-4))


def compute_weighted_sum(terms: Terms, weights: Terms) -> float:
    """Return the sum of each weight times the term of its name."""
    return sum(weight * terms[name] for name, weight in weights.items())


def list_candidate_pairs(
    craniocaudal: ViewResult, oblique: ViewResult
) -> Iterator[tuple[Finding, Finding, Terms]]:
    """Yield the terms of each pair of one kind among the best candidates of two views."""
    for kind in KINDS:
        first_rows, second_rows = (
            [
                (finding, _measure_finding(finding, view))
                for finding in [each for each in view.candidates if each.kind == kind][:CANDIDATES_PER_KIND]
            ]
            for view in (craniocaudal, oblique)
        )
        for first, first_values in first_rows:
            for second, second_values in second_rows:
                terms = {
                    f"{name}_gap": abs(first_values[name] - second_values[name]) for name in first_values
                }
                low, high = sorted(
                    min(compute_logit(each.score), _MAX_SCORE_LOGIT) for each in (first, second)
                )
                yield first, second, terms | {"min_logit": low, "max_logit": high, "bias": 1}


def find_pairable_views(views: Views) -> dict[str, int]:
    """Return the index of the first standard CC and MLO image in which the nipple was located."""
    indices: dict[str, int] = {}
    for index, view in views.items():
        if view.is_standard and view.summary and view.summary.nipple:
            indices.setdefault(str(view.view), index)
    return indices


def group_findings(views: Views, contralateral: Views) -> Iterator[tuple[dict[int, Finding], Terms]]:
    """Yield each lesion of one breast, at any score: its findings by image index, and its rescoring terms."""
    pairable = find_pairable_views(views)
    mirrors = {
        pairable.get(name): contralateral[index] for name, index in find_pairable_views(contralateral).items()
    }
    groups: list[dict[int, Finding]] = []
    paired: set[Finding] = set()
    support: dict[Finding, float] = {}
    if len(pairable) == 2:
        indices = pairable["CC"], pairable["MLO"]
        candidates = list(list_candidate_pairs(*(views[index] for index in indices)))
        for first, second, terms in sorted(
            candidates, key=lambda pair: -compute_weighted_sum(pair[2], PAIR_WEIGHTS)
        ):
            agreement = math.exp(-((terms["depth_gap"] / _DEPTH_SIGMA_MM) ** 2) / 2)
            for finding, other in (first, second), (second, first):
                support[finding] = max(support.get(finding, 0), agreement * other.score)
            min_logit = 0 if min(first.score, second.score) < _WEAK_SCORE else _MIN_PAIR_LOGIT
            if compute_weighted_sum(terms, PAIR_WEIGHTS) > min_logit and paired.isdisjoint((first, second)):
                paired.update((first, second))
                groups.append(dict(zip(indices, (first, second), strict=True)))
    groups += [
        {index: each} for index, view in views.items() for each in view.candidates if each not in paired
    ]
    for members in groups:
        index, best = max(members.items(), key=lambda member: member[1].score)
        asymmetries = [
            _measure_asymmetry(each, views[key], mirrors.get(key)) for key, each in members.items()
        ]
        yield (
            members,
            {
                "both_views": len(pairable) == 2 and index in pairable.values(),
                "support": support.get(best, 0),
                "asymmetry": float(np.clip(fmean(asymmetries), -_MAX_ASYMMETRY, _MAX_ASYMMETRY)),
            },
        )


def _measure_asymmetry(finding: Finding, view: ViewResult, contralateral: ViewResult | None) -> float:
    """Return how much brighter the tissue at a mass is than at the other breast's mirrored position."""
    if not (finding.kind == "mass" and contralateral and contralateral.summary and view.summary):
        return 0.0
    position = view.summary.locate_finding(finding) / view.summary.extent_mm
    return view.summary.sample_tissue(position) - contralateral.summary.sample_tissue(position)


def _measure_finding(finding: Finding, view: ViewResult) -> dict[str, float]:
    assert view.summary is not None
    depth, offset = view.summary.locate_finding(finding)
    return {
        "distance": float(np.hypot(depth, offset)),
        "depth": float(depth),
        "size": math.log(finding.radius_mm + 1),
        "contrast": view.summary.get_contrast(finding),
        "malignancy": finding.malignancy or 0.0,
    }
