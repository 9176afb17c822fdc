"""Metrics of binary classification.

Each takes optional ``weights``: how many times each sample counts. Weights with leading axes give an array of
results, which is how a bootstrap is done at once. A metric with no denominator is NaN.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

CALIBRATION_BINS = 10


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """``numerator / denominator``, where ``0 / 0`` is NaN without a warning."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(numerator, denominator)


@dataclass(frozen=True)
class Confusion:
    """Counts of true positives, false negatives, true negatives and false positives.

    Examples:
        >>> figures = Confusion(tp=3, fn=1, tn=4, fp=2).figures()
        >>> float(figures["sensitivity"]), float(figures["kappa"])
        (0.75, 0.4)
    """

    tp: Any
    fn: Any
    tn: Any
    fp: Any

    @staticmethod
    def of(truth: ArrayLike, predicted: ArrayLike, weights: np.ndarray | None = None) -> "Confusion":
        """Count predictions against the ground truth.

        Args:
            truth: Whether each sample is positive.
            predicted: Whether each sample is predicted positive.
            weights: The weight of each sample, with one row per resample if 2-D. The default is 1.
        """
        truth, predicted = np.asarray(truth, bool), np.asarray(predicted, bool)
        cells = truth & predicted, truth & ~predicted, ~truth & ~predicted, ~truth & predicted
        return Confusion(*(_get_weights(weights, truth) @ cell for cell in cells))

    def fractions(self) -> dict[str, tuple[Any, Any]]:
        """The numerator and denominator of each metric that is a fraction of the samples."""
        tp, fn, tn, fp = self.tp, self.fn, self.tn, self.fp
        return {
            "accuracy": (tp + tn, tp + fn + tn + fp),
            "sensitivity": (tp, tp + fn),
            "specificity": (tn, tn + fp),
            "ppv": (tp, tp + fp),
            "npv": (tn, tn + fn),
        }

    def figures(self) -> dict[str, np.ndarray]:
        """The ``fractions``; ``f1``, 2 TP / (2 TP + FP + FN); and Cohen's ``kappa``,

        2 (TP TN − FN FP) / ((TP + FP)(FP + TN) + (TP + FN)(FN + TN)).
        """
        tp, fn, tn, fp = self.tp, self.fn, self.tn, self.fp
        return {
            **{name: ratio(*fraction) for name, fraction in self.fractions().items()},
            "f1": ratio(2 * tp, 2 * tp + fp + fn),
            "kappa": ratio(2 * (tp * tn - fn * fp), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
        }


def roc(
    truth: ArrayLike, scores: ArrayLike, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the ROC curve.

    Args:
        truth: Whether each sample is positive.
        scores: The score of each sample.
        weights: The weight of each sample, with one row per resample if 2-D. The default is 1.

    Returns:
        The false and true positive rates: (0, 0), then a point for each distinct score in descending order.
    """
    truth, scores = np.asarray(truth, bool), np.asarray(scores, float)
    order = np.argsort(-scores, kind="stable")
    ends = np.unique(np.searchsorted(-scores[order], -scores, side="right"))
    ranked = _get_weights(weights, truth)[..., order]

    def compute_rate(members: np.ndarray) -> np.ndarray:
        passed = np.insert((ranked * members).cumsum(axis=-1)[..., ends - 1], 0, 0, axis=-1)
        return ratio(passed, passed[..., -1:])

    return compute_rate(~truth[order]), compute_rate(truth[order])


def auc(truth: ArrayLike, scores: ArrayLike, weights: np.ndarray | None = None) -> np.ndarray:
    """Compute the probability that a positive outscores a negative, a tie counting half.

    Args:
        truth: Whether each sample is positive.
        scores: The score of each sample.
        weights: The weight of each sample, with one row per resample if 2-D. The default is 1.

    Returns:
        The area under the ROC curve; NaN if a class is absent.

    Examples:
        >>> float(auc([True, True, False, False], [0.9, 0.5, 0.5, 0.1]))
        0.875
    """
    false_rate, true_rate = roc(truth, scores, weights)
    return np.asarray(np.trapezoid(true_rate, false_rate, axis=-1))


def calibration(
    truth: ArrayLike, probabilities: ArrayLike, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each tenth of 0..1: how many probabilities fall in it, their sum, and how many came true."""
    truth, probabilities = np.asarray(truth, bool), np.asarray(probabilities, float)
    bins = np.minimum((probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    members, weights = np.eye(CALIBRATION_BINS)[bins], _get_weights(weights, truth)
    return (
        weights @ members,
        weights @ (members * probabilities[:, None]),
        weights @ (members * truth[:, None]),
    )


def calibration_error(
    truth: ArrayLike, probabilities: ArrayLike, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the mean gap between predicted probability and observed fraction, over ten equal bins.

    Args:
        truth: Whether each sample is positive.
        probabilities: The predicted probability of each sample.
        weights: The weight of each sample, with one row per resample if 2-D. The default is 1.

    Examples:
        >>> float(calibration_error([True, False, False, False], [0.75, 0.75, 0.25, 0.25]))
        0.25
    """
    counts, expected, observed = calibration(truth, probabilities, weights)
    return ratio(np.abs(expected - observed).sum(axis=-1), counts.sum(axis=-1))


def _get_weights(weights: np.ndarray | None, truth: np.ndarray) -> np.ndarray:
    return np.ones(len(truth)) if weights is None else weights
