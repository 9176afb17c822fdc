"""FROC: sensitivity against false positives per image, as the threshold decreases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mammocad.datasets import Case, LesionKind
from mammocad.datasets._cases import MARKED_AS
from mammocad.findings import Finding
from mammocad.scoring._hits import CENTRE, HitRule
from mammocad.scoring._metrics import ratio

_EPSILON = 1e-9  # 0.29 * 100 is just under 29


@dataclass(frozen=True, eq=False)
class MatchCounts:
    """The scores of the true and false positives on one image, for one kind of lesion.

    Attributes:
        lesion_scores: For each lesion the best score of a mark that hits it, or ``-inf``.
        false_scores: The scores of the marks that hit nothing; ``None`` if that cannot be known,
            because the image has a lesion with no position.
        normal: Whether the image has no lesion of any kind.
    """

    lesion_scores: np.ndarray
    false_scores: np.ndarray | None
    normal: bool

    def count(self, threshold: float) -> tuple[int, int]:
        """Return the numbers of detected lesions and of false positives at ``threshold``."""
        false = 0 if self.false_scores is None else np.count_nonzero(self.false_scores >= threshold)
        return int(np.count_nonzero(self.lesion_scores >= threshold)), int(false)


def count_matches(
    case: Case,
    findings: Iterable[Finding],
    spacing_mm: tuple[float, float],
    kind: LesionKind,
    rule: HitRule = CENTRE,
) -> MatchCounts:
    """Match the findings on one image to its lesions.

    Args:
        case: The ground truth.
        findings: The candidates. One that lies on a lesion of any kind is not a false positive.
        spacing_mm: The image's pixel spacing.
        kind: The kind of lesion to score.
        rule: The hit rule.

    Returns:
        The input of ``Froc`` for this image.
    """
    marks = [finding for finding in findings if finding.kind == MARKED_AS[kind]]
    scores = np.array([mark.score for mark in marks], float)
    hits = rule.hits(marks, case.lesions, spacing_mm)
    best_scores = np.where(hits, scores[:, None], -np.inf).max(axis=0, initial=-np.inf)
    return MatchCounts(
        best_scores[np.array([lesion.kind == kind for lesion in case.lesions], bool)],
        None if case.unlocated else scores[~hits.any(axis=1)],
        case.normal,
    )


class Froc:
    """The FROC curve of a sequence of ``MatchCounts``.

    False positives are counted on the normal images if there are any, and otherwise are the marks that hit
    nothing. Marks with equal scores enter together, and nothing is interpolated.

    Attributes:
        thresholds: Infinity, then each distinct score in descending order.
        found, false_marks: How many score at least each threshold.
        lesions, images: Their denominators.
        counted: 1 for each image on which false positives are counted, else 0.
        on_normals: Whether false positives are counted on normal images.

    Examples:
        >>> curve = Froc([MatchCounts(np.array([0.9, 0.4]), np.array([0.6]), normal=False)])
        >>> curve.sensitivity_at(0.5), curve.sensitivity_at(1), curve.threshold_at(0.5)
        (0.5, 1.0, 0.75)
    """

    def __init__(self, match_counts: Sequence[MatchCounts]) -> None:
        self.on_normals = any(image.normal for image in match_counts)
        counted = [image.false_scores if image.normal == self.on_normals else None for image in match_counts]
        self.counted = np.array([scores is not None for scores in counted], float)
        self._lesion_scores, self._lesion_images = _pool_scores(
            [image.lesion_scores for image in match_counts]
        )
        self._false_scores, self._false_images = _pool_scores(counted)

        scores = np.unique(np.concatenate([self._lesion_scores, self._false_scores, [np.inf]]))
        self.thresholds = scores[scores > -np.inf][::-1]
        self.lesions, self.images = len(self._lesion_scores), int(self.counted.sum())
        self.found = np.searchsorted(-self._lesion_scores, -self.thresholds, side="right")
        self.false_marks = np.searchsorted(-self._false_scores, -self.thresholds, side="right")

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """False positives per image and sensitivity at each threshold; NaN where there is no denominator."""
        return ratio(self.false_marks, self.images), ratio(self.found, self.lesions)

    def sensitivity_at(self, false_per_image: float) -> float:
        """Return the highest sensitivity with at most ``false_per_image`` false positives per image."""
        return float(self.sensitivities(np.array([false_per_image]), np.ones_like(self.counted))[0])

    def sensitivities(self, rates: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Compute ``sensitivity_at`` each rate, with weighted images.

        Args:
            rates: The false positives per image.
            weights: How many times each image counts, as in a bootstrap resample.
        """
        images = weights @ self.counted
        detected = np.concatenate([[0], weights[self._lesion_images].cumsum()])
        if not images or not detected[-1]:
            return np.full(len(rates), np.nan)
        first_excess = np.searchsorted(
            weights[self._false_images].cumsum(), rates * images + _EPSILON, "right"
        )
        cutoff = np.append(self._false_scores, -np.inf)[first_excess]
        return detected[np.searchsorted(-self._lesion_scores, -cutoff)] / detected[-1]

    def threshold_at(self, false_per_image: float) -> float:
        """Return the threshold halfway between the last score within this rate and the first beyond it.

        Args:
            false_per_image: The maximum rate of false positives per image.
        """
        index = int(np.searchsorted(self.false_marks, false_per_image * self.images + _EPSILON, "right")) - 1
        if index + 1 == len(self.thresholds):
            return 0.0
        return float(min(self.thresholds[index], 1) + self.thresholds[index + 1]) / 2


def _pool_scores(per_image: Sequence[np.ndarray | None]) -> tuple[np.ndarray, np.ndarray]:
    """Return all scores in descending order, and the image index of each."""
    parts = [np.empty(0) if scores is None else scores for scores in per_image]
    scores = np.concatenate([np.empty(0), *parts])
    order = np.argsort(-scores, kind="stable")
    return scores[order], np.repeat(np.arange(len(parts)), np.array([*map(len, parts)], int))[order]
