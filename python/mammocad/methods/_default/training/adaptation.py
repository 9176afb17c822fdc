"""Adapts the shipped model to a user's data: by fine-tuning, or by calibration alone."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from mammocad._support.errors import InputError
from mammocad.datasets import Case
from mammocad.methods._default.training.partition import describe_cases, divide_cases
from mammocad.methods._default.training.tuning import (
    Observation,
    compute_metrics,
    fit_calibration,
    observe_image,
)
from mammocad.methods._protocol import TrainingContext
from mammocad.model import Model

_TRAINING_PACKAGES = ("torch", "pnnx", "onnxscript")

_logger = logging.getLogger(__name__)


def adapt_model(model: Model, cases: Sequence[Case], context: TrainingContext) -> Model:
    """Return the adapted model, with its validation metrics before and after in ``meta["validation"]``.

    Fine-tuning fits the networks to the training patients, and the probabilities and thresholds to the
    validation patients. Calibration alone fits those to the training patients.
    """
    if not context.calibrate_only and (
        missing := [name for name in _TRAINING_PACKAGES if not find_spec(name)]
    ):
        raise InputError(
            f"fine-tuning default needs {', '.join(missing)}: pip install 'mammocad[train]'; "
            "or refit only its thresholds and probabilities with --calibrate-only",
            "missing_extra",
        )

    def observe_cases(model: Model, cases: Sequence[Case]) -> list[Observation]:
        return [
            observation for _, observation in context.map_images(partial(observe_image, model=model), cases)
        ]

    training, validation, _ = divide_cases(cases, None, context.seed)
    if seen_count := sum(map(model.training.includes, validation)):
        _logger.warning(
            "The shipped model has seen %d validation images: its metrics are optimistic", seen_count
        )
    observations = observe_cases(model, validation)
    metrics = {"before": compute_metrics(model, observations)}
    _log_metrics("before", metrics["before"])
    if context.calibrate_only:
        model = fit_calibration(model, observe_cases(model, training))
    else:
        from mammocad.methods._default.training.recipe import fine_tune_networks

        model = replace(model, arrays={**model.arrays, **fine_tune_networks(model, training, context)})
        observations = observe_cases(model, validation)
        model = fit_calibration(model, observations)
    metrics["after"] = compute_metrics(model, observations)
    _log_metrics("after", metrics["after"])
    cases = [*training, *validation]
    data = f"{describe_cases(cases)}, starting from the shipped model"
    return replace(model, meta={"validation": metrics}).trained_on(cases, data=data, seed=context.seed)


def _log_metrics(moment: str, metrics: dict[str, float]) -> None:
    _logger.info(
        "Validation %s:%s", moment, "".join(f"\n  {name}: {value:.3g}" for name, value in metrics.items())
    )
