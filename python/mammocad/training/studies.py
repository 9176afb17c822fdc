"""Fits the weights of study analysis: ``python -m mammocad.training.studies --help``."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from mammocad import datasets, methods
from mammocad._study import _pairing, summarize_view
from mammocad._study._views import Views, select_views
from mammocad._support._logistic import logistic
from mammocad._support.parallel import ordered_map
from mammocad.evaluation._matching import CaseResult, Matcher
from mammocad.evaluation._studies import build_view_result, group_by_patient, list_hits
from mammocad.scoring import HitRule, Split

_RIDGE = 1.0

Example = tuple[_pairing.Terms, float, bool]
"""The terms, the logit that is added to their weighted sum, and the label."""


def fit_weights(examples: Sequence[Example], names: Sequence[str]) -> dict[str, float]:
    """Fit a ridge logistic regression by Newton's method."""
    terms = np.array([[example[0][name] for name in names] for example in examples], float)
    offsets, labels = np.array([example[1:] for example in examples], float).T
    penalty = np.diag([0 if name == "bias" else _RIDGE for name in names])
    weights = np.zeros(len(names))
    for _ in range(60):
        predicted = logistic(terms @ weights + offsets)
        hessian = terms.T * (predicted * (1 - predicted)) @ terms + penalty
        weights -= 0.5 * np.linalg.solve(hessian, terms.T @ (predicted - labels) + penalty @ weights)
    return dict(zip(names, weights.round(3).tolist(), strict=True))


def list_pair_examples(results: Sequence[CaseResult]) -> Iterator[Example]:
    """Label candidate pairs by whether both hit the breast's lesion. Breasts with several are skipped."""
    for views, _ in _list_breasts(results):
        indices = _pairing.find_pairable_views(views)
        if len(indices) == 2 and all(len(results[index].case.ground_truth) <= 1 for index in views):
            first, second = indices["CC"], indices["MLO"]
            for craniocaudal, oblique, terms in _pairing.list_candidate_pairs(views[first], views[second]):
                hits = [*list_hits(results[first], oblique.kind), *list_hits(results[second], oblique.kind)]
                yield terms, 0, craniocaudal in hits and oblique in hits


def list_lesion_examples(results: Sequence[CaseResult]) -> Iterator[Example]:
    """Label each finding by whether it hits a lesion of its kind. One on another kind is skipped."""
    for views, contralateral in _list_breasts(results):
        for members, terms in _pairing.group_findings(views, contralateral):
            logit = _pairing.compute_logit(max(finding.score for finding in members.values()))
            for index, finding in members.items():
                result = results[index]
                row = result.report.findings.index(finding)
                is_hit = bool(result.hits[row].any())
                if is_hit or not (result.on_any_lesion[row] or result.case.unlocated):
                    yield {**terms, "bias": 1, "logit": logit}, logit, is_hit


def _list_breasts(results: Sequence[CaseResult]) -> Iterator[tuple[Views, Views]]:
    for indices in group_by_patient(results):
        views = [build_view_result(results[index]) for index in indices]
        left, right = (
            {indices[each]: views[each] for each in select_views(views)[0] if views[each].laterality == side}
            for side in "LR"
        )
        yield from ((left, right), (right, left))


@click.command()
@click.argument("data", type=Path)
@click.option("--splits", type=Path, default="splits", show_default=True)
def main(data: Path, splits: Path) -> None:
    """Print weights for mammocad/_study/_pairing.py, fitted to `default` on the validation patients.

    DATA holds cbis-ddsm-masses and cdd-cesm.
    """
    films = datasets.load(data / "cbis-ddsm-masses")
    validation = Split.load(splits / "cbis-ddsm.csv", films).tuning
    cases = [case for case in films if case.patient in validation]
    for name in ("lesions.csv", "inferred-lesions.csv"):
        cases += [case for case in datasets.load(data / "cdd-cesm" / name) if case.split == "validation"]
    detector, matcher = methods.prepare(), Matcher(HitRule.parse("centre"))

    def analyse_case(case: datasets.Case) -> CaseResult:
        image = replace(case.read(), view=case.view)
        report = detector.detect(image, 0)
        return replace(matcher.match_findings(case, report), summary=summarize_view(image, report.findings))

    results = list(ordered_map(analyse_case, cases))
    # The lesions' terms depend on the pairs, so the second fit uses the result of the first.
    _pairing.PAIR_WEIGHTS = fit_weights(list(list_pair_examples(results)), list(_pairing.PAIR_WEIGHTS))
    print("PAIR_WEIGHTS =", _pairing.PAIR_WEIGHTS)
    # "bias" and "logit" absorb the detector's miscalibration on these patients, and are then discarded.
    weights = fit_weights(list(list_lesion_examples(results)), [*_pairing.LESION_WEIGHTS, "bias", "logit"])
    print("LESION_WEIGHTS =", {name: weights[name] for name in _pairing.LESION_WEIGHTS})


if __name__ == "__main__":
    main()
