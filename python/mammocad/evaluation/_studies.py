"""The metrics of study analysis, with each patient's images taken as one study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mammocad._study import ViewResult, combine_views
from mammocad.evaluation._matching import CaseResult
from mammocad.findings import KINDS, Finding, Kind
from mammocad.scoring import Bootstrap, Estimate, Froc, MatchCounts
from mammocad.study import DENSITY_CATEGORIES, StudyResult

_FALSE_POSITIVE_RATE = 0.25


def build_view_result(result: CaseResult) -> ViewResult:
    """Return a case's input to ``combine_views``, at threshold 0 so that every candidate is rescored."""
    case, report = result.case, result.report
    report = replace(report, thresholds=dict.fromkeys(report.thresholds, 0.0))
    return ViewResult(case.name, case.side and case.side[0].upper(), case.view, report, (), result.summary)


def group_by_patient(results: Sequence[CaseResult]) -> list[list[int]]:
    """Return the indices of each patient's results that have a side and a summary."""
    patients = defaultdict(list)
    for index, result in enumerate(results):
        if result.summary and result.case.side:
            patients[result.case.patient].append(index)
    return list(patients.values())


class StudyMetrics:
    """Computes the estimates whose names begin with ``study/`` and ``density/``."""

    def __init__(self, results: Sequence[CaseResult], bootstrap: Bootstrap) -> None:
        self._results, self._bootstrap = results, bootstrap
        self._studies: list[tuple[list[int], StudyResult]] = [
            (indices, combine_views([build_view_result(results[index]) for index in indices]))
            for indices in group_by_patient(results)
        ]
        self._breasts = [
            ([index for index in indices if str(results[index].case.side)[0].upper() == side], breast)
            for indices, study in self._studies
            for side, breast in study.breasts.items()
        ]
        self._lesion_of = {
            finding: lesion
            for _, study in self._studies
            for lesion in study.lesions
            for finding in lesion.findings.values()
        }

    def __iter__(self) -> Iterator[tuple[str, Estimate]]:
        if not self._studies:
            return
        yield from self._estimate_auc(
            "breast", [(each, breast.cancer_score) for each, breast in self._breasts]
        )
        yield from self._estimate_auc(
            "study", [(each, study.cancer_score or 0) for each, study in self._studies]
        )
        for kind in KINDS:
            yield from self._estimate_sensitivity(kind)
            yield f"study/{kind}/paired", self._estimate_pairing(kind)
        yield from self._estimate_density()

    def _estimate_auc(
        self, unit: str, groups: Sequence[tuple[list[int], float]]
    ) -> Iterator[tuple[str, Estimate]]:
        """Rank the groups of images with a malignant lesion against those known to have none."""
        rows = []
        for indices, score in groups:
            pathologies = {
                lesion.malignant for index in indices for lesion in self._results[index].case.ground_truth
            }
            if True in pathologies or None not in pathologies:
                rows.append((indices[0], True in pathologies, score))
        if len({row[1] for row in rows}) == 2:
            yield f"study/{unit}/auc", self._bootstrap.auc(*map(np.array, zip(*rows, strict=True)))

    def _estimate_sensitivity(self, kind: Kind) -> Iterator[tuple[str, Estimate]]:
        """Score each finding as its lesion, and compare with the same findings' own scores."""
        if not all(kind in result.match_counts for result in self._results):
            return
        single = [result.match_counts[kind] for result in self._results]
        totals = [len(counts.lesion_scores) for counts in single]
        if not any(totals):
            return
        estimates = []
        for froc in Froc(single), Froc([self._count_rescored(result, kind) for result in self._results]):
            rates = np.array([_FALSE_POSITIVE_RATE])
            samples = np.array([froc.sensitivities(rates, weights)[0] for weights in self._bootstrap.weights])
            estimates.append(self._bootstrap.share_of(samples, totals))
        yield f"study/{kind}/sensitivity_at_{_FALSE_POSITIVE_RATE}", estimates[1]
        yield f"study/{kind}/gain_at_{_FALSE_POSITIVE_RATE}", estimates[1] - estimates[0]

    def _count_rescored(self, result: CaseResult, kind: Kind) -> MatchCounts:
        findings, counts = result.report.findings, result.match_counts[kind]
        scores = np.array([self._lesion_of.get(finding, finding).score for finding in findings])
        hits = result.hits[:, np.array([lesion.kind == kind for lesion in result.case.lesions], bool)]
        is_false = np.array([finding.kind == kind for finding in findings], bool) & ~result.on_any_lesion
        return MatchCounts(
            np.where(hits, scores[:, None], -np.inf).max(axis=0, initial=-np.inf),
            None if counts.false_scores is None else scores[is_false],
            counts.normal,
        )

    def _estimate_pairing(self, kind: Kind) -> Estimate:
        """Of the breasts whose only such lesion is detected in CC and MLO, the fraction that pair it."""
        paired, totals = np.zeros((2, len(self._results)))
        for indices, _ in self._breasts:
            results = [self._results[index] for index in indices]
            if sorted(str(result.case.view) for result in results) == ["CC", "MLO"]:
                hits = [list_hits(result, kind) for result in results]
                if all(
                    any(map(result.is_retained, each)) for result, each in zip(results, hits, strict=True)
                ):
                    first, second = ({self._lesion_of[finding] for finding in each} for each in hits)
                    paired[indices[0]], totals[indices[0]] = bool(first & second), 1
        return self._bootstrap.share(paired, totals)

    def _estimate_density(self) -> Iterator[tuple[str, Estimate]]:
        breasts, images, gaps = [], [], []
        for indices, breast in self._breasts:
            percents = {}
            for index in indices:
                result = self._results[index]
                if result.summary and result.summary.density_percent is not None:
                    percents[result.case.view] = result.summary.density_percent
                    if (expected := result.case.density_index) is not None:
                        images.append((index, expected, result.summary.density_percent))
            if {"CC", "MLO"} <= percents.keys():
                gaps.append((indices[0], abs(percents["CC"] - percents["MLO"])))
            expected = self._results[indices[0]].case.density_index
            if expected is not None and breast.density_category:
                breasts.append((indices[0], expected, DENSITY_CATEGORIES.index(breast.density_category)))
        for name, rows, compute in (
            ("kappa", breasts, _compute_quadratic_kappa),
            ("rank_correlation", images, _compute_rank_correlation),
            ("view_gap", gaps, _compute_median),
        ):
            if rows:
                image_indices, *columns = map(np.array, zip(*rows, strict=True))
                samples = [
                    compute(*(column.repeat(counts) for column in columns)) if counts.any() else np.nan
                    for counts in self._bootstrap.weights[:, image_indices].astype(int)
                ]
                totals = np.bincount(image_indices, minlength=len(self._results))
                yield f"density/{name}", self._bootstrap.percentile(np.array(samples), totals)


def list_hits(result: CaseResult, kind: Kind) -> list[Finding]:
    """Return the findings that hit the case's only lesion of ``kind``; none if it has several."""
    columns = [index for index, lesion in enumerate(result.case.lesions) if lesion.kind == kind]
    if len(columns) != 1:
        return []
    return [result.report.findings[index] for index in np.flatnonzero(result.hits[:, columns[0]])]


def _compute_quadratic_kappa(expected: np.ndarray, actual: np.ndarray) -> float:
    chance = expected.var() + actual.var() + (expected.mean() - actual.mean()) ** 2
    return 1 - np.mean((expected - actual) ** 2) / chance if chance else np.nan


def _compute_median(*columns: np.ndarray) -> float:
    return float(np.median(columns[0]))


def _compute_rank_correlation(*columns: np.ndarray) -> float:
    ranks = [
        np.searchsorted(np.sort(each), each, "left") + np.searchsorted(np.sort(each), each, "right")
        for each in columns
    ]
    return np.corrcoef(np.array(ranks))[0, 1] if all(map(np.ptp, ranks)) else np.nan
