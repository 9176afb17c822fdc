"""The method to use: two neural networks that find and rate soft-tissue lesions and calcifications."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mammocad import filters
from mammocad._support._logistic import logistic
from mammocad.findings import Box, Finding, Kind
from mammocad.mammogram import Mammogram
from mammocad.methods._default import lesions
from mammocad.methods._default.calibration import check_model, compute_cancer_logit, compute_probability
from mammocad.methods._default.maps import CALCIFICATIONS, LOGIT, MASS
from mammocad.methods._default.scans import Scan, scan_image
from mammocad.methods._detector import is_too_coarse
from mammocad.methods._options import NoOptions
from mammocad.methods._protocol import Detection, Features, Method, Stages, TrainingContext
from mammocad.methods._steps.view import MAX_CALCIFICATION_SPACING_MM, NormalisedImage
from mammocad.model import Model

if TYPE_CHECKING:
    from mammocad.datasets import Case


class Default(Method[NoOptions]):
    """Finds the breast, then the lesions in it, each with its malignancy. The image's score ranks cancer."""

    name = "default"
    options_type = NoOptions
    requires_mammogram = True
    coarsest_mm: Mapping[Kind, float] = {"calcifications": MAX_CALCIFICATION_SPACING_MM, "mass": 0.5}

    def load_default_model(self) -> Model:
        return Model.shipped(self.name)

    def train(self, cases: Sequence["Case"], options: NoOptions, context: TrainingContext) -> Model:
        from mammocad.methods._default.training.adaptation import adapt_model

        return adapt_model(self.load_default_model(), cases, context)

    def detect(
        self, image: Mammogram, model: Model, options: NoOptions, stages: Stages | None = None
    ) -> Detection:
        return self.detect_above(image, model, options, stages, {})

    def detect_above(
        self,
        image: Mammogram,
        model: Model,
        options: NoOptions,
        stages: Stages | None,
        thresholds: Mapping[Kind, float],
    ) -> Detection:
        check_model(model)
        normalised = NormalisedImage(image)
        scan = scan_image(normalised, model, self.resolves_calcifications(image))
        findings = lesions.find_lesions(scan, model, thresholds)
        score = compute_probability(model, "cancer", compute_cancer_logit(findings))
        if normalised.mirrored:
            findings = [_mirror_finding(finding, image.shape[1]) for finding in findings]
        if stages is not None:
            for title, plane in _render_stages(scan).items():
                stages[title] = plane[:, ::-1] if normalised.mirrored else plane
        return Detection(findings, score, normalised.anatomy.density_percent)

    def resolves_calcifications(self, image: Mammogram) -> bool:
        """Whether the image's pixels are fine enough for calcifications."""
        return not is_too_coarse(self, "calcifications", image.spacing_mm)

    def extract_lesion(self, image: Mammogram, box: Box, options: NoOptions) -> Features:
        normalised = NormalisedImage(image)
        return lesions.extract_surroundings(
            normalised, normalised.mirror_box(box), self.resolves_calcifications(image)
        )

    def predict_malignancy(self, features: Features, model: Model, options: NoOptions) -> float:
        check_model(model)
        return lesions.rate_surroundings(features, model)


def _mirror_finding(finding: Finding, col_count: int) -> Finding:
    def mirror_points(points: np.ndarray | None) -> np.ndarray | None:
        return None if points is None else points * (1, -1) + (0, col_count - 1)

    outline, specks = mirror_points(finding.outline), mirror_points(finding.specks)
    return replace(finding, col=col_count - 1 - finding.col, outline=outline, specks=specks)


def _render_stages(scan: Scan) -> Stages:
    logits = {
        "Soft-tissue": scan.maps[MASS][LOGIT],
        "Calcification": scan.maps[CALCIFICATIONS][LOGIT],
    }
    return {"Local contrast": scan.planes[1], "Fine detail, in units of noise": scan.planes[2]} | {
        f"{title} heatmap": filters.resize(logistic(plane) * scan.is_searched, scan.planes.shape[1:])
        for title, plane in logits.items()
    }
