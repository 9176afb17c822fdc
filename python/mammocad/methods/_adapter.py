"""Adapts a plain function, or any object with ``detect(image)``."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.findings import KINDS, Box, Finding, Kind, Report
from mammocad.mammogram import Mammogram
from mammocad.methods._cache_key import hash_implementation
from mammocad.methods._options import NoOptions
from mammocad.methods._protocol import Detection, Features, Method, Stages
from mammocad.model import Model


class CallableAdapter(Method[NoOptions]):
    """Wraps something that takes a Mammogram and returns findings, or dicts of their fields.

    An object may also have a ``name``, the ``kinds`` that it looks for, and ``malignancy(image, box)``.
    """

    options_type = NoOptions

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self._detect = getattr(inner, "detect", inner)
        if not callable(self._detect):
            raise InputError(f"a method is a name, a function or an object with detect(image), not {inner!r}")
        self.name = str(getattr(inner, "name", getattr(inner, "__name__", type(inner).__name__)))
        self.requires_mammogram = bool(getattr(inner, "requires_mammogram", False))
        self.coarsest_mm = {_validate_kind(kind): math.inf for kind in getattr(inner, "kinds", KINDS)}

    def detect(
        self, image: Mammogram, model: Model, options: NoOptions, stages: Stages | None = None
    ) -> Detection:
        result = self._detect(image)
        is_report = isinstance(result, Detection | Report)
        try:
            candidates = iter(result.findings if is_report else result)
        except TypeError:
            raise InputError(f"{self.name} must return a list of findings, not {result!r}") from None
        findings = [self._validate_finding(finding) for finding in candidates]
        check_inside(findings, image.shape, self.name)
        return Detection(findings, result.score if is_report else None)

    def extract_lesion(self, image: Mammogram, box: Box, options: NoOptions) -> Features:
        value = self._inner.malignancy(image, box) if hasattr(self._inner, "malignancy") else None
        return {} if value is None else {"malignancy": np.array(_validate.number(value, "malignancy", 0, 1))}

    def predict_malignancy(self, features: Features, model: Model, options: NoOptions) -> float | None:
        return float(features["malignancy"]) if features else None

    def compute_cache_key(self) -> bytes:
        return hash_implementation(self._inner)

    def _validate_finding(self, finding: Any) -> Finding:
        try:
            finding = Finding(**{"radius_mm": 0.0, **finding}) if isinstance(finding, Mapping) else finding
            if not isinstance(finding, Finding):
                raise TypeError(f"{finding!r} is neither a Finding nor a dict of its fields")
            if finding.kind not in self.coarsest_mm:
                raise TypeError(f"kind must be {' or '.join(self.coarsest_mm)}, not {finding.kind!r}")
            malignancy, outline = finding.malignancy, finding.outline
            return replace(
                finding,
                row=_validate.number(finding.row, "row"),
                col=_validate.number(finding.col, "col"),
                radius_mm=_validate.number(finding.radius_mm, "radius_mm", 0),
                score=_validate.number(finding.score, "score", 0, 1),
                malignancy=None if malignancy is None else _validate.number(malignancy, "malignancy", 0, 1),
                outline=None if outline is None else np.asarray(outline, float).reshape(-1, 2),
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name} returned an unusable finding: {error}") from error


def check_inside(candidates: Iterable[Finding], shape: tuple[int, int], origin: str) -> None:
    """Reject findings outside the image, which indicate swapped axes or another scale."""
    for finding in candidates:
        if not (-1 <= finding.row <= shape[0] and -1 <= finding.col <= shape[1]):
            raise InputError(
                f"{origin}: a mark at row {finding.row:g}, column {finding.col:g} "
                f"is outside its {shape[0]} rows and {shape[1]} columns"
            )


def _validate_kind(kind: Any) -> Kind:
    if kind not in KINDS:
        raise InputError(f"a method's kinds must be among {', '.join(KINDS)}, not {kind!r}")
    return kind
