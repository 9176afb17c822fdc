"""A method together with its model and options, and the rules that apply to every method."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from mammocad._image_check import check_for_method
from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.findings import KINDS, Box, Kind, Note, Report, Threshold
from mammocad.mammogram import Mammogram, check_type
from mammocad.methods._options import as_dict
from mammocad.methods._protocol import Features, Method, Stages
from mammocad.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """The result of ``mammocad.methods.prepare``. It is immutable, so threads may share one."""

    method: Method[Any]
    model: Model
    options: Any

    @property
    def fingerprint(self) -> str | None:
        """The model's fingerprint, or ``None`` for a method that needs no model."""
        return self.model.fingerprint if self.model.arrays or self.model.meta else None

    def not_analysed(self, spacing_mm: tuple[float, float]) -> dict[Kind, str]:
        """Return the reason for each kind that cannot be analysed at ``spacing_mm``."""
        return {kind: reason.message for kind, reason in self._list_exclusions(spacing_mm).items()}

    def not_analysed_codes(self, spacing_mm: tuple[float, float]) -> dict[Kind, str]:
        """Return the code of each reason in ``not_analysed``."""
        return {kind: reason.code for kind, reason in self._list_exclusions(spacing_mm).items()}

    def thresholds(self, spacing_mm: tuple[float, float], threshold: Threshold = None) -> dict[Kind, float]:
        """Return the minimum score for each kind that is analysed at ``spacing_mm``.

        Raises:
            InputError: ``threshold`` has a value outside 0..1, or a key that is not a kind.
        """
        overrides, excluded = parse_threshold(threshold), self._list_exclusions(spacing_mm)
        return {
            kind: overrides.get(kind, float(self.model.thresholds.get(kind, 0)))
            for kind in KINDS
            if kind not in excluded
        }

    def detect(self, image: Mammogram, threshold: Threshold = None, stages: Stages | None = None) -> Report:
        """Analyse one image. ``mammocad.detect`` describes the arguments, result and errors."""
        check_type(image)
        thresholds = self.thresholds(image.spacing_mm, threshold)
        reasons, codes = self.not_analysed(image.spacing_mm), self.not_analysed_codes(image.spacing_mm)
        if not thresholds:
            causes = "; ".join(f"{kind}: {reason}" for kind, reason in reasons.items())
            code = "spacing_too_coarse" if "spacing_too_coarse" in codes.values() else "invalid_model"
            raise InputError(f"{image.name}: nothing can be analysed ({causes})", code)
        checked = check_for_method(image, self.method.requires_mammogram)
        candidates = self.method.detect_above(checked.image, self.model, self.options, stages, thresholds)
        if stages and checked.quarter_turns:
            stages.update({title: checked.to_stored_array(stage) for title, stage in stages.items()})
        detection = candidates.select_kinds(thresholds)
        retained = [
            checked.to_stored_finding(finding)
            for finding in detection.findings
            if finding.score >= thresholds[finding.kind]
        ]
        return Report(
            findings=tuple(replace(finding, spacing_mm=image.spacing_mm) for finding in retained),
            score=float(detection.score or 0),
            method=self.method.name,
            options=as_dict(self.options),
            model=self.fingerprint,
            thresholds=thresholds,
            not_analysed=reasons,
            shape=image.shape,
            spacing_mm=image.spacing_mm,
            spacing_source=image.spacing_source,
            density_percent=detection.density_percent,
            notes=checked.image.notes,
            not_analysed_codes=codes,
        )

    def malignancy(self, image: Mammogram, box: Box, kind: Kind | None = None) -> float | None:
        """Classify one lesion. ``mammocad.malignancy`` describes the arguments, result and errors."""
        checked = check_for_method(image, self.method.requires_mammogram)
        box = checked.to_upright_box(_validate_box(box, image.shape))
        if kind not in (None, *KINDS):
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        if not any(
            self.can_predict_malignancy(each, image.spacing_mm) for each in ([kind] if kind else KINDS)
        ):
            return None
        return self.predict_malignancy(self.method.extract_lesion(checked.image, box, self.options), kind)

    def predict_malignancy(self, features: Features, kind: str | None) -> float | None:
        """Return a lesion's malignancy from its ``features``, without those of a kind other than ``kind``."""
        relevant = {
            name: value for name, value in features.items() if name not in KINDS or kind in (name, None)
        }
        probability = self.method.predict_malignancy(relevant, self.model, self.options)
        return (
            None if probability is None else _validate.number(float(probability), "a malignancy", 0, 1 + 1e-6)
        )

    def can_predict_malignancy(self, kind: Kind, spacing_mm: tuple[float, float]) -> bool:
        """Return whether malignancy can be predicted for a lesion of ``kind`` at ``spacing_mm``."""
        return kind in self.method.malignancy_kinds and kind not in self._list_exclusions(spacing_mm)

    def __repr__(self) -> str:
        return f"<Detector {self.method.name}: model {self.fingerprint}>"

    def _list_exclusions(self, spacing_mm: tuple[float, float]) -> dict[Kind, Note]:
        reasons: dict[Kind, Note] = {}
        for kind in KINDS:
            if kind not in self.method.coarsest_mm:
                reasons[kind] = Note("kind_not_supported", f"{self.method.name} does not look for this kind")
            elif self.model.thresholds and kind not in self.model.thresholds:
                reasons[kind] = Note("kind_not_trained", "the model was not trained for this kind")
            elif is_too_coarse(self.method, kind, spacing_mm):
                limit_mm = self.method.coarsest_mm[kind]
                message = f"pixels of {max(spacing_mm):.3g} mm are too coarse; the limit is {limit_mm:g} mm"
                reasons[kind] = Note("spacing_too_coarse", message)
        return reasons


def is_too_coarse(method: Method[Any], kind: Kind, spacing_mm: tuple[float, float]) -> bool:
    """Return whether ``spacing_mm`` exceeds the method's maximum for ``kind``, rounding errors aside."""
    return max(spacing_mm) > method.coarsest_mm[kind] * (1 + 1e-6)


def parse_threshold(threshold: Threshold) -> dict[Kind, float]:
    """Validate ``threshold``, and return its value for each kind that it sets."""
    if threshold is None:
        return {}
    if not isinstance(threshold, Mapping):
        return dict.fromkeys(KINDS, _validate.number(threshold, "threshold", 0, 1))
    for kind in threshold:
        if kind not in KINDS:
            raise InputError(f"each key of threshold must be one of {', '.join(KINDS)}, not {kind!r}")
    return {kind: _validate.number(value, f"threshold[{kind!r}]", 0, 1) for kind, value in threshold.items()}


def _validate_box(box: Any, shape: tuple[int, int]) -> Box:
    """Return ``box`` as four floats; its centre must be inside an image of ``shape``."""
    try:
        top, left, height, width = (_validate.number(value, "each of the box's values") for value in box)
    except (TypeError, ValueError):
        raise InputError(f"a box is four numbers, (top, left, height, width), not {box!r}") from None
    if min(height, width) <= 0:
        raise InputError(f"the box's height and width must be greater than 0, not {height:g} and {width:g}")
    if not (0 <= top + height / 2 <= shape[0] and 0 <= left + width / 2 <= shape[1]):
        raise InputError(
            f"the box (top {top:g}, left {left:g}, height {height:g}, width {width:g}) "
            f"has its centre outside the image's {shape[0]} rows and {shape[1]} columns"
        )
    if max(height, width) > 2 * max(shape):
        raise InputError(f"the box of {height:g} by {width:g} pixels is far larger than the image")
    return top, left, height, width
