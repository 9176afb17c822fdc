"""The probabilistic neural network (Specht), and the choice of its σ.

``labels`` may be numbers or text; classes come in the order of ``np.unique(labels)``. ``priors`` is None for
equal priors, ``"frequency"`` for the class frequencies of the training set, or one positive number per class.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _samples, _validate
from mammocad._support.errors import InputError
from mammocad.optimize import particle_swarm

__all__ = ["TunedSigma", "pnn_loss", "pnn_proba", "tune_pnn"]


@dataclass(eq=False)
class TunedSigma:
    """The result of `tune_pnn`.

    Attributes:
        sigma: The best σ: a number, or one per feature.
        loss: Its `pnn_loss`.
        history: The best loss after each iteration.
    """

    sigma: Any
    loss: float
    history: np.ndarray


def pnn_proba(
    train: ArrayLike,
    labels: ArrayLike,
    queries: ArrayLike,
    sigma: ArrayLike,
    *,
    priors: ArrayLike | None = None,
) -> np.ndarray:
    """Compute the posteriors ``p(c | q) ∝ prior(c) · mean over x in c of exp(−|q − x|² / 2σ²)``.

    Kernels are summed relative to the nearest sample's, so a tiny σ or a distant query yields that sample's
    class, never 0/0.

    Args:
        train: The training samples, (samples, features).
        labels: The class of each training sample.
        queries: The samples to classify, (queries, features).
        sigma: The kernel width: one number, or one per feature.
        priors: The class priors.

    Returns:
        An array (queries, classes): float32 if ``train`` and ``queries`` are, otherwise float64.

    Raises:
        InputError: A sample is not finite, or an argument is invalid.

    Examples:
        >>> pnn_proba([0, 1, 4], ["benign", "benign", "malignant"], [2.5, 1000], sigma=1).round(3).tolist()
        [[0.362, 0.638], [0.0, 1.0]]
    """
    training = _TrainingSet(train, labels, priors)
    queries = _samples.to_floats(_samples.to_table(queries, "queries", features=training.features))
    dtype = np.promote_types(training.rows.dtype, queries.dtype)
    sigma = training.check_sigma(sigma, "sigma")
    rows = training.convert_rows(sigma, dtype)
    posteriors = _core.classify.probabilities(
        rows, training.classes, training.priors, queries.astype(rows.dtype, copy=False), sigma
    )
    return posteriors.T.astype(dtype, copy=False)


def pnn_loss(
    train: ArrayLike,
    labels: ArrayLike,
    sigma: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    priors: ArrayLike | None = None,
) -> float:
    """Compute the leave-one-group-out log loss: the mean of ``−log p(true class | x)``.

    p is estimated from the other groups only, and classes are weighted by their priors. A sample whose class
    occurs in no other group is excluded, since no σ could classify it.

    Args:
        train: The training samples, (samples, features).
        labels: The class of each training sample.
        sigma: The kernel width: one number, or one per feature.
        groups: The patient of each sample. By default each sample is a group.
        priors: The class priors.

    Returns:
        The loss.

    Raises:
        InputError: No class occurs in two groups, a sample is not finite, or an argument is invalid.

    Examples:
        >>> round(pnn_loss([0, 1, 2, 3], [0, 0, 1, 1], sigma=1), 3)
        0.296
    """
    training = _TrainingSet(train, labels, priors)
    sigma = training.check_sigma(sigma, "sigma")
    rows = training.convert_rows(sigma, training.rows.dtype)
    return _core.classify.loss(rows, training.classes, training.priors, training.encode_groups(groups), sigma)


def tune_pnn(
    train: ArrayLike,
    labels: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    priors: ArrayLike | None = None,
    per_feature: bool = False,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    start: ArrayLike | None = None,
    **swarm: Any,
) -> TunedSigma:
    """Minimise `pnn_loss` with a particle swarm over log σ, which runs entirely in the core.

    Losses are computed in float32 on standardised values, and are accurate to about five digits.

    Args:
        train: The training samples, (samples, features).
        labels: The class of each training sample.
        groups: The patient of each sample. By default each sample is a group.
        priors: The class priors.
        per_feature: Whether each feature has a separate σ. A large σ disables its feature.
        bounds: The minimum and maximum σ. The default is 0.01 to 100 standard deviations.
        start: An initial σ.
        **swarm: Passed to `optimize.particle_swarm`, with defaults ``particles=20, patience=15, tol=1e-5``.

    Returns:
        The best σ and its loss.

    Raises:
        InputError: No class occurs in two groups, a sample is not finite, or an argument is invalid.

    Examples:
        >>> tuned = tune_pnn([0, 1, 2, 3.5, 3, 4, 5, 6], [0, 0, 0, 0, 1, 1, 1, 1])
        >>> round(tuned.sigma, 1), round(tuned.loss, 2)
        (1.4, 0.45)
    """
    training = _TrainingSet(train, labels, priors)
    centred = _samples.subtract_mean(training.rows, "train")
    _require_spread(centred)
    unit = np.sqrt((centred**2).mean(axis=0 if per_feature else None, keepdims=True)).ravel()
    unit[unit == 0] = 1

    def to_swarm(sigma: ArrayLike, name: str) -> np.ndarray:
        if not per_feature and np.ndim(sigma):
            raise InputError(f"{name} must be one number, unless per_feature=True")
        return np.log(training.check_sigma(sigma, name)[: len(unit)] / unit)

    def to_sigma(x: np.ndarray) -> Any:
        sigma = np.exp(x) * unit
        return sigma if per_feature else float(sigma[0])

    if bounds is None:
        box = np.tile(np.log([0.01, 100]), (len(unit), 1))
    else:
        ends = _validate.pair(bounds, "bounds", "(min σ, max σ)")
        box = np.transpose([to_swarm(end, "each of bounds") for end in ends])
    initial = np.clip(0, *box.T) if start is None else to_swarm(start, "start")
    if callable(callback := swarm.get("callback")):
        swarm["callback"] = lambda iteration, x, loss: callback(iteration, to_sigma(x), loss)

    rows = (centred / unit).astype(np.float32)
    objective = _core.classify.objective(
        rows,
        training.classes,
        training.priors,
        training.encode_groups(groups),
        bool(per_feature),
        np.exp(box.min()),
    )
    best = particle_swarm(
        objective, box, start=initial, **{"particles": 20, "patience": 15, "tol": 1e-5, **swarm}
    )
    return TunedSigma(to_sigma(best.x), best.fun, best.history)


def _require_spread(centred: np.ndarray) -> None:
    extent = np.abs(centred).max(axis=0)
    if ((extent > 0) & (extent < 1e-100)).any():
        raise InputError("a feature of train varies by less than 1e-100; scale it up")


class _TrainingSet:
    """A checked training set, with its classes numbered from 0."""

    def __init__(self, train: ArrayLike, labels: ArrayLike, priors: ArrayLike | None) -> None:
        self.rows = _samples.to_floats(_samples.to_table(train, "train"))
        self.features = self.rows.shape[1]
        self.classes = self._encode_labels(labels, "labels")
        counts = np.bincount(self.classes)
        if priors is None:
            self.priors = np.ones(len(counts))
        elif not isinstance(priors, str):
            self.priors = _samples.broadcast_positive(priors, "priors", len(counts), "class")
        elif priors == "frequency":
            self.priors = counts.astype(np.float64)
        else:
            raise InputError(f'priors must be None, "frequency" or one number per class, not {priors!r}')

    def encode_groups(self, groups: ArrayLike | None) -> np.ndarray:
        return np.arange(len(self.rows)) if groups is None else self._encode_labels(groups, "groups")

    def check_sigma(self, value: ArrayLike, name: str) -> np.ndarray:
        return _samples.broadcast_positive(value, name, self.features, "feature")

    def convert_rows(self, sigma: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Convert the rows to ``dtype``, or to float64 if squared distances of about σ would underflow."""
        if sigma.min() > 1e-15:
            return self.rows.astype(dtype, copy=False)
        rows = self.rows.astype(np.float64, copy=False)
        _require_spread(_samples.subtract_mean(rows, "train"))
        return rows

    def _encode_labels(self, values: ArrayLike, name: str) -> np.ndarray:
        try:
            values = np.asarray(values)
        except ValueError:
            raise InputError(f"{name} must be a flat list, with one entry per sample") from None
        if values.shape != (len(self.rows),):
            raise InputError(
                f"{name} must have shape ({len(self.rows)},), one per sample, not {values.shape}"
            )
        if values.dtype.kind == "i" and 0 <= values.min() <= values.max() < len(values):
            return ((np.bincount(values) > 0).cumsum() - 1).take(values)
        try:
            names = np.unique(values)
        except TypeError:
            raise InputError(f"{name} must be all numbers or all text, with none missing") from None
        if (names != names).any():
            raise InputError(f"{name} has missing values (NaN); drop those samples")
        return names.searchsorted(values)
