"""Training steps that methods share: labelling, small networks, and the operating point.

Networks are fitted by scikit-learn, which is imported only then, and run here from plain arrays.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mammocad._support._logistic import logistic
from mammocad._support.errors import InputError
from mammocad.findings import Kind
from mammocad.methods._detector import is_too_coarse
from mammocad.methods._protocol import Example, Options
from mammocad.methods._steps.tables import Table, to_matrix
from mammocad.methods._trainable import TrainableMethod
from mammocad.model import Model
from mammocad.scoring import Froc, count_matches, within

Arrays = dict[str, np.ndarray]

TRAINING_ONLY = {"training": True}
"""The metadata of an option that is built into the model."""

FALSE_POSITIVES_PER_IMAGE = 1.0
# From one start, the brightest cluster of many images is random.
KMEANS_STARTS = 10
# Standardised values are clipped here, so that one outlier cannot decide a score.
_MAX_DEVIATIONS = 5
_EPOCHS_BETWEEN_CHECKS = 100


def find_lesion_indices(example: Example, positions: np.ndarray, kind: Kind) -> np.ndarray:
    """The index of the lesion of this kind that each position in the file hits, or -1."""
    hit = np.full(len(positions), -1)
    for index, lesion in enumerate(example.case.lesions):
        if lesion.kind == kind:
            hit[within(lesion, positions[:, 0], positions[:, 1], example.spacing_mm)] = index
    return hit


def select_usable(method: TrainableMethod[Any], examples: Sequence[Example]) -> dict[Kind, list[Example]]:
    """Return, for each kind with located lesions, the examples that are fine enough and fully located."""
    by_kind = {}
    for kind in method.coarsest_mm:
        subset = [
            e for e in examples if not e.case.unlocated and not is_too_coarse(method, kind, e.spacing_mm)
        ]
        if any(lesion.kind == kind for e in subset for lesion in e.case.lesions):
            by_kind[kind] = subset
    if not by_kind:
        needs = " or ".join(f"{kind} at pixels up to {mm:g} mm" for kind, mm in method.coarsest_mm.items())
        raise InputError(
            f"{method.name} cannot be trained on these images: it needs located lesions ({needs})"
        )
    return by_kind


def check_features(chosen: Sequence[str], known: Sequence[str]) -> None:
    """Raise InputError if ``chosen`` is empty, has a duplicate, or has a name outside ``known``."""
    if not chosen or len(set(chosen) & set(known)) < len(chosen):
        raise InputError(f"features must be distinct names among {', '.join(known)}, not {chosen!r}")


def sample_indices(random: np.random.Generator, chosen: np.ndarray, max_count: int) -> np.ndarray:
    """Return the indices of at most ``max_count`` true elements, sampled at random."""
    return random.permutation(np.flatnonzero(chosen))[:max_count]


def fit_scaler(name: str, samples: np.ndarray) -> Arrays:
    """The arrays for ``standardise``."""
    spread = samples.std(axis=0, dtype=float)
    return {f"{name}.mean": samples.mean(axis=0, dtype=float), f"{name}.scale": np.where(spread, spread, 1)}


def standardise(name: str, arrays: Table, samples: np.ndarray) -> np.ndarray:
    """``(sample - mean) / standard deviation``, with those of the training samples."""
    scaled = (samples - arrays[f"{name}.mean"]) / arrays[f"{name}.scale"]
    return scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)


def predict_probability(name: str, arrays: Table, samples: np.ndarray) -> np.ndarray:
    """The output of the sigmoid network that ``fit_mlp`` or ``fit_scorer`` stored under this name."""
    values, layer = standardise(name, arrays, samples), 0
    while f"{name}.weights{layer}" in arrays:
        values = values @ arrays[f"{name}.weights{layer}"] + arrays[f"{name}.bias{layer}"]
        values, layer = logistic(values), layer + 1
    return values[:, 0]


def score_candidates(kind: Kind, model: Model, table: Table) -> np.ndarray:
    """The scores that the model's ``fit_scorer`` arrays give these candidates."""
    return predict_probability(kind, model.arrays, to_matrix(table))


def fit_mlp(
    name: str,
    samples: np.ndarray,
    labels: np.ndarray,
    *,
    hidden: int,
    learning_rate: float,
    epochs: int,
    goal: float,
    seed: int,
) -> Arrays:
    """Back-propagation through one sigmoid layer, for ``epochs`` or down to a squared error of ``goal``."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    arrays = fit_scaler(name, samples)
    scaled = standardise(name, arrays, samples).astype(np.float32)
    network = MLPClassifier(
        (hidden,),
        activation="logistic",
        solver="sgd",
        batch_size=len(samples),
        shuffle=False,
        learning_rate_init=learning_rate,
        n_iter_no_change=epochs,
        warm_start=True,
        random_state=seed % 2**32,
    )
    for done in range(0, epochs, _EPOCHS_BETWEEN_CHECKS):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.set_params(max_iter=min(_EPOCHS_BETWEEN_CHECKS, epochs - done)).fit(scaled, labels)
        if np.mean((network.predict_proba(scaled)[:, 1] - labels) ** 2) <= goal:
            break
    return arrays | _name_layers(name, network.coefs_, network.intercepts_)


def fit_scorer(
    kind: Kind, examples: Sequence[Example], candidates: Sequence[tuple[np.ndarray, Table]]
) -> Arrays:
    """Logistic regression that tells the candidates that hit a lesion from the rest, both weighted alike.

    ``candidates`` holds each example's positions and measurements. The arrays are named after the kind.
    """
    from sklearn.linear_model import LogisticRegression

    samples = np.concatenate([to_matrix(table) for _, table in candidates])
    hits = np.concatenate(
        [
            find_lesion_indices(e, positions, kind) >= 0
            for e, (positions, _) in zip(examples, candidates, strict=True)
        ]
    )
    require_hits(hits, kind)
    arrays = fit_scaler(kind, samples)
    if hits.all():  # as on a few clean regions of interest: all that can be learned is Laplace's rule
        return arrays | _name_layers(kind, [np.zeros((samples.shape[1], 1))], [np.log([len(hits) + 1])])
    fitted = LogisticRegression(C=0.1, class_weight="balanced").fit(standardise(kind, arrays, samples), hits)
    return arrays | _name_layers(kind, [fitted.coef_.T], [fitted.intercept_])


def require_hits(hits: ArrayLike, kind: Kind) -> None:
    """Raise InputError unless a candidate lies on a lesion."""
    if not np.any(hits):
        raise InputError(
            f"no candidate lies on a lesion ({kind}); train on more images, and check the lesions' positions"
        )


def fit_thresholds(
    method: TrainableMethod[Options],
    model: Model,
    examples: Mapping[Kind, Sequence[Example]],
    options: Options,
) -> Model:
    """Return ``model`` with, for each kind, the threshold for one false positive per training image."""
    thresholds = {}
    for kind, subset in examples.items():
        match_counts = [
            count_matches(e.case, method.predict(e.features, model, options).findings, e.spacing_mm, kind)
            for e in [e for e in subset if e.case.normal] or subset
        ]
        thresholds[kind] = Froc(match_counts).threshold_at(FALSE_POSITIVES_PER_IMAGE)
    return replace(model, thresholds=thresholds)


def _name_layers(name: str, weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> Arrays:
    return {
        f"{name}.{part}{layer}": array
        for part, arrays in (("weights", weights), ("bias", biases))
        for layer, array in enumerate(arrays)
    }
