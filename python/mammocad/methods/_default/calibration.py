"""Turns the networks' logits into probabilities, by logistic regressions that a model stores."""

from collections.abc import Sequence

import numpy as np

from mammocad._support._logistic import logistic
from mammocad._support.errors import InputError
from mammocad.findings import Finding
from mammocad.methods._default.scans import CONTEXT
from mammocad.model import Model

_MIN_PROBABILITY = 1e-4


def check_model(model: Model) -> None:
    """Reject a model of the networks that version 0.1 had."""
    if f"{CONTEXT}.graph" not in model.arrays:
        raise InputError(
            f"the model has no network {CONTEXT!r}; a 'default' model from mammocad 0.1 cannot run in this "
            "version: retrain it with python -m mammocad.training.masses, or use the shipped model",
            code="outdated_model",
        )


def compute_probability(model: Model, name: str, *evidence: float) -> float:
    """Apply the regression ``name``: ``"KIND.score"``, ``"KIND.malignancy"`` or ``"cancer"``."""
    return float(logistic(model.arrays[name] @ (*evidence, 1)))


def compute_cancer_logit(findings: Sequence[Finding]) -> float:
    """Return the logit that the most suspicious candidate is both real and malignant."""
    product = max((finding.score * (finding.malignancy or 0) for finding in findings), default=0)
    product = min(max(product, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    return float(np.log(product / (1 - product)))
