"""Runs a method on one case and matches its report to the ground truth."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mammocad._study import ViewSummary, summarize_view
from mammocad._support.errors import InputError
from mammocad.datasets import Case, LesionKind
from mammocad.datasets._cases import MARKED_AS
from mammocad.findings import KINDS, Finding, Kind, Report
from mammocad.mammogram import Mammogram
from mammocad.methods import Detection, Detector
from mammocad.methods._trainable import CaseFeatures
from mammocad.scoring import HitRule, MatchCounts, count_matches, dice


@dataclass(frozen=True, eq=False)
class CaseResult:
    """One method's report on one case, matched to the ground truth.

    Attributes:
        report: Every candidate, without outlines. Its thresholds are the operating point.
        hits: Whether each finding hits each lesion.
        match_counts: The matches for each kind of lesion that was analysed.
        overlaps: For each lesion, Dice with the best finding that hits it; NaN if it was not detected.
        malignancies: The predicted malignancy of each lesion of known pathology, by its index in the case.
        seconds: The duration of the detection, or ``None`` if it is unknown.
        on_any_lesion: Whether each finding hits a lesion of any kind.
        summary: The input to study analysis, if the case has a view and a detector was run on its pixels.
    """

    case: Case
    report: Report
    hits: np.ndarray
    match_counts: Mapping[LesionKind, MatchCounts]
    overlaps: np.ndarray
    malignancies: Mapping[int, float | None]
    seconds: float | None
    on_any_lesion: np.ndarray
    summary: ViewSummary | None = None

    @property
    def is_marked(self) -> bool:
        """Whether any finding is retained at the operating point."""
        return any(map(self.is_retained, self.report.findings))

    def is_retained(self, finding: Finding) -> bool:
        """Return whether ``finding`` reaches the operating point."""
        return finding.score >= self.report.thresholds[finding.kind]

    def list_misses(self) -> list[tuple[int, Finding | None]]:
        """Return the index of each analysed lesion that was missed, with the best candidate on it, if any."""
        best = [self.report.findings[column.argmax()] if column.any() else None for column in self.hits.T]
        return [
            (index, finding)
            for index, finding in enumerate(best)
            if self.case.lesions[index].kind in self.match_counts
            and not (finding and self.is_retained(finding))
        ]


@dataclass(frozen=True)
class Matcher:
    """Produces case results under one hit rule. ``threshold`` overrides each model's operating point."""

    rule: HitRule
    threshold: float | None = None

    def predict_case(self, detector: Detector, case: Case, image: Mammogram) -> CaseResult:
        """Run ``detector`` on ``image``, and predict the malignancy of each lesion in ``case``."""
        if not (thresholds := detector.thresholds(image.spacing_mm)):
            return self.match_findings(case, build_report(Detection(()), {}, image.shape, image.spacing_mm))
        start = time.perf_counter()
        report = detector.detect(image, threshold=0)
        seconds = time.perf_counter() - start
        malignancies = {
            index: detector.malignancy(image, case.lesions[index].box, kind)
            for index, kind in _list_classifiable_lesions(detector, case, image.spacing_mm)
        }
        result = self.match_findings(case, replace(report, thresholds=thresholds), malignancies, seconds)
        if not (view := case.view or image.view):
            return result
        summary = summarize_view(replace(image, view=view), report.findings)
        return replace(result, summary=summary)

    def predict_from_features(self, detector: Detector, pair: tuple[Case, CaseFeatures]) -> CaseResult:
        """As ``predict_case``, for a ``TrainableMethod`` whose features are already extracted."""
        case, measured = pair
        method: Any = detector.method
        geometry = measured.shape, measured.spacing_mm
        thresholds = detector.thresholds(measured.spacing_mm)
        if not thresholds or measured.features is None:
            return self.match_findings(case, build_report(Detection(()), {}, *geometry))
        start = time.perf_counter()
        candidates = method.predict(measured.features, detector.model, detector.options)
        detection = measured.to_stored_detection(candidates.select_kinds(thresholds))
        seconds = measured.seconds + time.perf_counter() - start
        malignancies = {
            index: detector.predict_malignancy(measured.lesion_features[index], kind)
            for index, kind in _list_classifiable_lesions(detector, case, measured.spacing_mm)
        }
        return self.match_findings(
            case, build_report(detection, thresholds, *geometry), malignancies, seconds
        )

    def match_findings(
        self,
        case: Case,
        report: Report,
        malignancies: Mapping[int, float | None] | None = None,
        seconds: float | None = None,
    ) -> CaseResult:
        """Match the findings of ``report``, sorted by descending score, to the lesions of ``case``."""
        findings, spacing_mm, rule = report.findings, report.spacing_mm, self.rule
        thresholds = {
            k: v if self.threshold is None else self.threshold for k, v in report.thresholds.items()
        }
        if rule.iou and findings and not any(each.radius_mm or each.outline is not None for each in findings):
            raise InputError(f"the marks have no radius_mm or outline, so the hit rule {rule} can match none")
        hits = rule.hits(findings, case.lesions, spacing_mm)
        on_any_lesion = hits.any(axis=1)
        overlaps = np.full(len(case.lesions), np.nan)
        for index, lesion in enumerate(case.lesions):
            hits[:, index] &= np.array([each.kind == MARKED_AS[lesion.kind] for each in findings], bool)
            if hits[:, index].any():
                best = findings[int(hits[:, index].argmax())]
                if best.score >= thresholds[best.kind]:
                    overlaps[index] = dice(lesion, best, spacing_mm)
        kinds = [kind for kind, finding_kind in MARKED_AS.items() if finding_kind in thresholds]
        compact = tuple(Finding(f.kind, f.row, f.col, f.radius_mm, f.score, f.malignancy) for f in findings)
        return CaseResult(
            case,
            replace(report, findings=compact, thresholds=thresholds),
            hits,
            {kind: count_matches(case, findings, spacing_mm, kind, rule) for kind in kinds},
            overlaps,
            malignancies or {},
            seconds,
            np.asarray(on_any_lesion),
        )


def build_report(
    detection: Detection,
    thresholds: Mapping[Kind, float],
    shape: tuple[int, int],
    spacing_mm: tuple[float, float],
) -> Report:
    """Return a report of candidates that did not come from ``Detector.detect``; it has no provenance."""
    findings, score = tuple(detection.findings), detection.score or 0
    return Report(findings, score, "", {}, None, dict(thresholds), {}, shape, spacing_mm, "")


def _list_classifiable_lesions(
    detector: Detector, case: Case, spacing_mm: tuple[float, float]
) -> Sequence[tuple[int, Kind]]:
    """Return the index and kind of each lesion of known pathology whose malignancy can be predicted."""
    return [
        (index, kind)
        for index, lesion in enumerate(case.lesions)
        for kind in KINDS
        if lesion.kind == kind
        and lesion.malignant is not None
        and detector.can_predict_malignancy(kind, spacing_mm)
    ]
