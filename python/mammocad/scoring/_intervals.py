"""95% intervals by resampling patients, since the images and lesions of one patient are not independent.

Resampling is too narrow on few patients: 15 of 15 can only give 15 of 15. So an interval is the
percentile interval, widened to cover a score interval, whose width does not vanish at the ends.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from mammocad.scoring import _metrics
from mammocad.scoring._metrics import Confusion, ratio

_TAIL = 0.025
_Z = 1.959964
_AUCS = np.linspace(0, 1, 10_001)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A metric with its 95% interval and the counts behind it. Undefined values are NaN.

    Attributes:
        samples: The metric on the data, then on each resample.
        patients: The number of patients that contribute.
    """

    value: float
    low: float
    high: float
    counts: Mapping[str, int]
    samples: np.ndarray = field(repr=False)
    patients: int = field(repr=False)

    def widened(self, low: float, high: float) -> "Estimate":
        """Return a copy whose interval also covers ``low`` to ``high``."""
        return replace(self, low=float(np.fmin(self.low, low)), high=float(np.fmax(self.high, high)))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference. Both must come from one ``Bootstrap``.

        Its score interval is Newcombe's: the two intervals' half-widths, added as correlated errors are.
        """
        patients = min(self.patients, other.patients)
        difference = _compute_percentile_interval(self.samples - other.samples, patients, {})
        both = np.isfinite(difference.samples)
        first, second = self.samples[both], other.samples[both]
        correlation = (
            np.corrcoef(first, second)[0, 1] if _has_variance(first) and _has_variance(second) else 0
        )
        correlation *= max(0, 1 - 2 / patients)  # agreeing on a few patients is no proof of always agreeing

        def combine_errors(a: float, b: float) -> float:
            return float(np.sqrt(max(0, a * a + b * b - 2 * correlation * a * b)))

        return difference.widened(
            difference.value - combine_errors(self.value - self.low, other.high - other.value),
            difference.value + combine_errors(self.high - self.value, other.value - other.low),
        )


class Bootstrap:
    """Resamples of the patients, with replacement. Its methods take one number for each image.

    Attributes:
        weights: How many times each image counts, of shape ``(1 + resamples, images)``. The first row is the
            data as they are.

    Examples:
        >>> sensitivity = Bootstrap([str(patient) for patient in range(15)]).share([1] * 14 + [0], [1] * 15)
        >>> round(sensitivity.low, 1), sensitivity.high
        (0.7, 1.0)
    """

    def __init__(self, patients: Sequence[str], resamples: int = 1000, seed: int = 0) -> None:
        distinct, self._patient = np.unique(np.array(patients), return_inverse=True)
        count = len(distinct)
        draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), resamples)
        self.weights = np.vstack([np.ones(count), draws])[:, self._patient]

    def percentile(self, samples: np.ndarray, totals: ArrayLike) -> Estimate:
        """The plain interval of a metric's ``samples``. ``totals`` counts what each image adds to it."""
        totals = np.asarray(totals, float)
        return _compute_percentile_interval(
            samples, len(np.unique(self._patient[totals > 0])), {"of": round(totals.sum())}
        )

    def share(self, counts: ArrayLike, totals: ArrayLike) -> Estimate:
        """Estimate a proportion, such as sensitivity.

        Args:
            counts: The numerator of each image.
            totals: The denominator of each image.
        """
        return self.share_of(self._resample_ratio(counts, totals), totals)

    def share_of(self, samples: np.ndarray, totals: ArrayLike) -> Estimate:
        """Estimate a proportion that is already resampled. Its score interval is Wilson's.

        Args:
            samples: The proportion under each row of ``weights``.
            totals: The denominator of each image.
        """
        estimate = _add_counts(self.percentile(samples, totals))
        value = estimate.value
        return estimate.widened(
            *_compute_wilson_interval(value, _compute_effective_size(estimate, value * (1 - value)))
        )

    def rate(self, counts: ArrayLike, totals: ArrayLike) -> Estimate:
        """Estimate an unbounded rate, such as false positives per image. Its score interval is Poisson's.

        Args:
            counts: The numerator of each image.
            totals: The denominator of each image.
        """
        estimate = _add_counts(self.percentile(self._resample_ratio(counts, totals), totals))
        correction = ratio(_Z**2, _compute_effective_size(estimate, estimate.value))
        middle, half_width = (
            estimate.value + correction / 2,
            np.sqrt(correction * (estimate.value + correction / 4)),
        )
        return estimate.widened(max(0, middle - half_width), middle + half_width)

    def mean(self, sums: ArrayLike, totals: ArrayLike) -> Estimate:
        """Estimate the mean of values in 0..1, allowing for one patient with the maximum variance.

        Args:
            sums: The sum of each image's values.
            totals: The number of values of each image.
        """
        estimate = self.percentile(self._resample_ratio(sums, totals), totals)
        widest = estimate.value * (1 - estimate.value)
        if not widest > 0:
            return estimate.widened(*_compute_wilson_interval(estimate.value, estimate.patients))
        size = 1 / (np.nanvar(estimate.samples) / widest + 1 / estimate.patients**2)
        return estimate.widened(*_compute_wilson_interval(estimate.value, size))

    def auc(self, images: np.ndarray, truth: np.ndarray, scores: np.ndarray) -> Estimate:
        """Estimate the AUC. Its score interval is Newcombe's, from Hanley and McNeil's variance.

        Args:
            images: The image index of each sample.
            truth: Whether each sample is positive.
            scores: The score of each sample.
        """
        positives, negatives = int(truth.sum()), int((~truth).sum())
        samples = _metrics.auc(truth, scores, self.weights[:, images])
        counts = {"positives": positives, "negatives": negatives}
        estimate = _compute_percentile_interval(samples, len(np.unique(self._patient[images])), counts)
        shape = (1 - _AUCS) / (2 - _AUCS) + _AUCS / (1 + _AUCS)
        variance = _AUCS * (1 - _AUCS) * (1 + (len(truth) / 2 - 1) * shape) / (positives * negatives)
        plausible = _AUCS[(_AUCS - estimate.value) ** 2 <= _Z**2 * variance + 1e-12]
        return estimate.widened(plausible[0], plausible[-1])

    def confusion(self, images: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Estimate]:
        """Estimate each of ``Confusion.figures``, with the confusion matrix among its counts.

        Args:
            images: The image index of each sample.
            truth: Whether each sample is positive.
            predicted: Whether each sample is predicted positive.
        """
        by_image = np.zeros((4, len(self._patient)))
        np.add.at(by_image, (np.where(truth, 1 - predicted, 2 + predicted), images), 1)
        each = Confusion(*by_image)
        estimates = {name: self.share(*fraction) for name, fraction in each.fractions().items()}
        resampled = Confusion(*(by_image @ self.weights.T)).figures()
        tp, fn, tn, fp = map(round, by_image.sum(axis=1))

        # F1 rises with one proportion, and kappa with another, so they borrow those intervals.
        accuracy, overlap = estimates["accuracy"], self.share(each.tp, each.tp + each.fn + each.fp)
        chance = ((tp + fp) * (tp + fn) + (tn + fp) * (tn + fn)) / len(truth) ** 2
        limits = {
            "f1": [2 * end / (1 + end) for end in (overlap.low, overlap.high)],
            "kappa": [max(-1, (end - chance) / (1 - chance)) for end in (accuracy.low, accuracy.high)],
        }
        for name, (low, high) in limits.items():
            estimates[name] = _compute_percentile_interval(resampled[name], accuracy.patients, {}).widened(
                low, high
            )
        cells = {"tp": tp, "fn": fn, "tn": tn, "fp": fp}
        return {name: replace(e, counts={**e.counts, **cells}) for name, e in estimates.items()}

    def _resample_ratio(self, counts: ArrayLike, totals: ArrayLike) -> np.ndarray:
        return ratio(self.weights @ np.asarray(counts, float), self.weights @ np.asarray(totals, float))


def _compute_percentile_interval(samples: np.ndarray, patients: int, counts: Mapping[str, int]) -> Estimate:
    """Over the resamples in which the metric is defined."""
    defined = samples[1:][np.isfinite(samples[1:])]
    low, high = np.quantile(defined, (_TAIL, 1 - _TAIL)) if defined.size else (np.nan, np.nan)
    value = float(samples[0])
    return Estimate(value, low, high, counts, samples, patients).widened(value, value)


def _add_counts(estimate: Estimate) -> Estimate:
    total = estimate.counts["of"]
    return replace(estimate, counts={"count": round(estimate.value * total) if total else 0, "of": total})


def _has_variance(samples: np.ndarray) -> bool:
    defined = samples[np.isfinite(samples)]
    return defined.size > 0 and np.ptp(defined) > 1e-12


def _compute_effective_size(estimate: Estimate, variance_of_one: float) -> float:
    """How many independent samples would vary as the resamples do; if they cannot tell, the patients."""
    if not variance_of_one > 0 or not _has_variance(estimate.samples):
        return estimate.patients
    return float(min(variance_of_one / np.nanvar(estimate.samples), estimate.counts["of"]))


def _compute_wilson_interval(proportion: float, size: float) -> tuple[float, float]:
    if not size:
        return np.nan, np.nan
    correction = _Z**2 / size
    middle, half_width = (
        proportion + correction / 2,
        np.sqrt(correction * (proportion * (1 - proportion) + correction / 4)),
    )
    return max(0, (middle - half_width) / (1 + correction)), min(1, (middle + half_width) / (1 + correction))
