"""Looks up methods by name, and runs any of them."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from mammocad._support.errors import InputError
from mammocad.findings import Box, Kind, Report, Threshold
from mammocad.mammogram import Mammogram
from mammocad.methods._adapter import CallableAdapter
from mammocad.methods._detector import Detector
from mammocad.methods._options import build, check_trained_with
from mammocad.methods._protocol import Method, Stages
from mammocad.model import Model

METHODS = {
    "default": "mammocad.methods._default:Default",
    "tophat-pfcm": "mammocad.methods._tophat:TophatPfcm",
    "tophat-kmeans": "mammocad.methods._tophat:TophatKmeans",
    "region-pnn": "mammocad.methods._region_pnn:RegionPnn",
    "wavelet-kmeans": "mammocad.methods.wavelet_kmeans:WaveletKmeans",
    "texture-fuzzy": "mammocad.methods.texture_fuzzy:TextureFuzzy",
    "wavelet-pnn": "mammocad.methods._wavelet_pnn:WaveletPnn",
}
"""The import path of each built-in method, which is imported on first use."""

ModelLike = Model | str | os.PathLike[str] | None


def detect(
    image: Mammogram,
    method: Any = "default",
    model: ModelLike = None,
    threshold: Threshold = None,
    options: Any = None,
    *,
    stages: Stages | None = None,
) -> Report:
    """Find the lesions in an image.

    Args:
        image: From ``mammocad.read`` or ``mammocad.Mammogram``.
        method: A built-in method's name, ``"module:name"``, a function, or an object with ``detect(image)``.
        model: A Model or its file; ``None`` is the method's shipped model.
        threshold: The minimum score, overall or by kind, as in ``{"mass": 0.5}``. ``None``, or a missing
            kind, is the model's operating point; 0 retains every candidate.
        options: The method's options dataclass, a dict, or ``NAME=VALUE`` texts.
        stages: A dict to fill with renderings of the intermediate steps.

    Raises:
        InputError: For a bad argument, or pixels too coarse for every kind that the method looks for.
    """
    return prepare(method, model, options).detect(image, threshold, stages)


def malignancy(
    image: Mammogram,
    box: Box,
    method: Any = "default",
    model: ModelLike = None,
    options: Any = None,
    *,
    kind: Kind | None = None,
) -> float | None:
    """Predict the probability that a lesion is malignant.

    Args:
        image: As for ``detect``.
        box: The lesion, as ``(top, left, height, width)`` in pixels.
        method: As for ``detect``.
        model: As for ``detect``.
        options: As for ``detect``.
        kind: The kind of lesion, or ``None`` if unknown.

    Returns:
        The probability, or ``None`` if the model predicts none for ``kind`` at this pixel spacing.

    Raises:
        InputError: An argument is invalid, or the image check rejects ``image``.
    """
    return prepare(method, model, options).malignancy(image, box, kind)


def prepare(method: Any = "default", model: ModelLike = None, options: Any = None) -> Detector:
    """Resolve and validate a method, its model and its options once, for use on many images.

    Args:
        method: As for ``detect``.
        model: As for ``detect``.
        options: As for ``detect``.

    Returns:
        A detector, which threads may share.

    Raises:
        InputError: The method is unknown, the model belongs to another method, or an option is invalid.
    """
    method = get(method)
    if model is None:
        model = method.load_default_model()
    elif not isinstance(model, Model):
        model = Model.load(model)
    if model.method != method.name:
        raise InputError(
            f"the model belongs to the method {model.method}, not {method.name}; choose that method"
        )
    options = build(method.options_type, options, model.options)
    check_trained_with(options, model.options)
    return Detector(method, model, options)


def get(method: Any) -> Method[Any]:
    """Return the ``Method`` for anything that ``detect`` accepts as ``method``."""
    if isinstance(method, str):
        return _load_built_in(method) if method in METHODS else get(_import_method(method))
    if isinstance(method, type):
        method = method()
    return method if isinstance(method, Method) else CallableAdapter(method)


@cache
def _load_built_in(name: str) -> Method[Any]:
    return get(_import_method(METHODS[name]))


def _import_method(reference: str) -> Any:
    module, _, name = reference.partition(":")
    if not name.isidentifier() or not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"there is no method {reference!r}; use {', '.join(METHODS)}, or module:name")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load the method {reference}: {error}") from error
