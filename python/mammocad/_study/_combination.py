"""Builds a study's result from its images' results, without pixels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from mammocad._study import _pairing
from mammocad._study._views import STANDARD_VIEWS, ViewResult, Views, select_views
from mammocad._support._logistic import logistic
from mammocad.findings import Finding
from mammocad.study import BreastResult, ExcludedImage, Lesion, StudyResult, classify_density

_CENTRAL_RADIUS_MM = 10
_CONTRALATERAL_WEIGHT, _MAX_SHIFT = 0.4, 1.0  # of a breast's logit


def combine_views(views: Sequence[ViewResult], excluded: Iterable[ExcludedImage] = ()) -> StudyResult:
    """Choose among ``views``, pair their findings, and score each lesion, each breast and the study.

    Args:
        views: Every image of one study, in any order. The result's indices refer to this sequence.
        excluded: Further images to list in the result.
    """
    indices, rejected = select_views(views)
    selected = {index: views[index] for index in indices}
    groups: dict[str | int, dict[int, ViewResult]] = {}
    for index, view in selected.items():
        groups.setdefault(view.laterality or index, {})[index] = view

    scores: dict[str | int, float] = {}
    lesions: list[Lesion] = []
    for key, group in groups.items():
        contralateral = groups.get("R" if key == "L" else "L", {}) if key in ("L", "R") else {}
        candidates = [_build_lesion(*each, group) for each in _pairing.group_findings(group, contralateral)]
        scores[key] = _score_breast(group, contralateral)
        lesions += [lesion for lesion in candidates if lesion.score >= _get_threshold(lesion, group)]
    lesions.sort(key=lambda lesion: (-lesion.cancer_score, -lesion.score, -lesion.size_mm))
    lesions = [replace(lesion, number=number) for number, lesion in enumerate(lesions, 1)]

    breasts: dict[str, BreastResult] = {}
    for side in ("L", "R"):
        if side in groups:
            percent = _average_density(groups[side])
            side_lesions = tuple(lesion for lesion in lesions if lesion.laterality == side)
            breasts[side] = BreastResult(scores[side], classify_density(percent), percent, side_lesions)
    percent = _average_density(selected)
    present = {(view.laterality, view.view) for view in selected.values() if view.is_standard}
    return StudyResult(
        cancer_score=max(scores.values(), default=None),
        density_category=classify_density(percent),
        density_percent=percent,
        breasts=breasts,
        lesions=tuple(lesions),
        reports=tuple(view.report for view in selected.values() if view.report),
        image_indices=tuple(indices),
        excluded=tuple(sorted((*rejected, *excluded), key=lambda image: (image.name, image.code))),
        missing_views=tuple(
            f"{side} {name}" for side in "LR" for name in STANDARD_VIEWS if (side, name) not in present
        ),
    )


def _build_lesion(members: Mapping[int, Finding], terms: _pairing.Terms, views: Views) -> Lesion:
    findings = list(members.values())
    score = max(finding.score for finding in findings)
    if logit_shift := _pairing.compute_weighted_sum(terms, _pairing.LESION_WEIGHTS):
        score = float(logistic(np.array(_pairing.compute_logit(score) + logit_shift)))
    predictions = [finding.malignancy for finding in findings if finding.malignancy is not None]
    malignancy = fmean(predictions) if predictions else None
    summaries = {index: summary for index in members if (summary := views[index].summary) and summary.nipple}
    positions = [summary.locate_finding(members[index]) for index, summary in summaries.items()]
    is_oriented = len(summaries) == 2 and all(summary.is_oriented for summary in summaries.values())
    names = {index: views[index].view or "unknown" for index in members}
    return Lesion(
        number=0,
        kind=findings[0].kind,
        laterality=views[next(iter(members))].laterality,
        score=score,
        malignancy=malignancy,
        cancer_score=score * (1 if malignancy is None else malignancy),
        size_mm=2 * max(finding.radius_mm for finding in findings),
        nipple_distance_mm=fmean(math.hypot(*position) for position in positions) if positions else None,
        quadrant=_find_quadrant(positions[0][1], positions[1][1]) if is_oriented else None,
        findings={names[index]: finding for index, finding in members.items()},
        image_indices={name: index for index, name in names.items()},
    )


def _find_quadrant(craniocaudal_offset: float, oblique_offset: float) -> str:
    """The MLO view is taken as 45° from the vertical, so its offset mixes the lateral and the superior."""
    lateral, superior = craniocaudal_offset, math.sqrt(2) * oblique_offset - craniocaudal_offset
    if math.hypot(lateral, superior) < _CENTRAL_RADIUS_MM:
        return "central"
    # The real angle is up to 60°. The side of the nipple that MLO shows stands unless that angle reverses it.
    is_upper = oblique_offset > math.cos(math.radians(60)) * craniocaudal_offset
    return f"{'upper' if is_upper else 'lower'} {'outer' if lateral > 0 else 'inner'}"


def _get_threshold(lesion: Lesion, views: Views) -> float:
    reports = (views[index].report for index in lesion.image_indices.values())
    return min(report.thresholds[lesion.kind] for report in reports if report)


def _score_breast(views: Views, contralateral: Views) -> float:
    """Average the images' scores, and move the result away from that of the other breast.

    Part of an image's score is due to the patient's tissue and the scanner, which both breasts share.
    """
    score, other = (
        fmean([view.report.score for view in each.values() if view.report])
        for each in (views, contralateral or views)
    )
    if score == other:
        return score
    logit = _pairing.compute_logit(score)
    shift = np.clip(_CONTRALATERAL_WEIGHT * (logit - _pairing.compute_logit(other)), -_MAX_SHIFT, _MAX_SHIFT)
    return float(logistic(logit + shift))


def _average_density(views: Views) -> float | None:
    summaries = [view.summary for view in views.values() if view.is_standard or view.view is None]
    values = [
        summary.density_percent for summary in summaries if summary and summary.density_percent is not None
    ]
    return fmean(values) if values else None
