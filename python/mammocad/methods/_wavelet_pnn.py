"""``wavelet-pnn``: Pavitha and Hephzibah's classifier of full images.

threshold from the coarse band → DWT of the segment → GLCM features of two detail bands → PNN
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mammocad import classify, cluster, greys, regions, texture
from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.findings import Kind
from mammocad.mammogram import Mammogram
from mammocad.methods._protocol import Detection, Example, Features, Stages
from mammocad.methods._steps import explain, learning, masses, wavelets
from mammocad.methods._steps.learning import TRAINING_ONLY
from mammocad.methods._steps.tables import to_matrix
from mammocad.methods._steps.view import (
    MAX_MASS_SPACING_MM,
    WORKING_SPACING_MM,
    NormalisedImage,
    downsample_mask,
)
from mammocad.methods._trainable import TrainableMethod
from mammocad.model import Model

KIND: Kind = "mass"
BANDS = ("horizontal", "vertical")
TEXTURE = ("contrast", "angular_second_moment", "inverse_difference_moment", "correlation", "joint_entropy")
NAMES = tuple(f"{band}_{name}" for band in BANDS for name in TEXTURE)
# Details of this size, at level 1, and larger ones fall in the GLCM's end bins.
_DETAIL_RANGE = 8.0


@dataclass(frozen=True)
class WaveletPnnOptions:
    """The paper's parameters, and defaults for those that it omits.

    Attributes:
        segmentation: How the threshold follows from the largest coarse coefficient C: ``"log2"`` is
            ``2 ** floor(log2 C)`` and ``"ln"`` is ``2 ** ln C``. ``"mean"`` (the iterated mean) and
            ``"kmeans"`` (the brightest of ``k`` clusters) are the paper's baselines.
        wavelet, level: The wavelet's name in PyWavelets, and the depth of the bands.
        glcm_levels: The size of the co-occurrence matrices.
        sigma: The PNN's σ on standardised features; ``None`` minimises the leave-one-patient-out loss.
    """

    segmentation: Literal["log2", "ln", "mean", "kmeans"] = "log2"
    k: int = 4
    wavelet: str = field(default="haar", metadata=TRAINING_ONLY)
    level: int = field(default=1, metadata=TRAINING_ONLY)
    glcm_levels: int = field(default=16, metadata=TRAINING_ONLY)
    sigma: float | None = field(default=None, metadata=TRAINING_ONLY)

    def __post_init__(self) -> None:
        _validate.integer(self.k, "k", 2, 64)
        wavelets.check_options(self.wavelet, self.level)
        _validate.integer(self.glcm_levels, "glcm_levels", 2, 256)
        if self.sigma is not None:
            _validate.number(self.sigma, "sigma", above=0)


class WaveletPnn(TrainableMethod[WaveletPnnOptions]):
    """Scores the image as abnormal. Its one finding is the segment's largest component."""

    name = "wavelet-pnn"
    options_type = WaveletPnnOptions
    requires_mammogram = True
    coarsest_mm = {KIND: MAX_MASS_SPACING_MM}  # noqa: RUF012
    malignancy_kinds = ()

    def extract(self, image: Mammogram, options: WaveletPnnOptions, stages: Stages | None = None) -> Features:
        view = NormalisedImage(image).view(WORKING_SPACING_MM, multiple=2**options.level)
        bands = wavelets.decompose(view.intensity, options.wavelet, options.level)
        grid = view.grid.coarsen(2**options.level)
        segment = threshold_band(bands.approximation, downsample_mask(view.tissue, 2**options.level), options)
        if not segment.any():
            raise InputError(
                f"{image.name}: too little tissue for wavelets of level {options.level}; lower it"
            )
        values = measure_detail_texture(bands, segment, options)
        if stages is not None:
            explain.add_stages(stages, grid, {"Coarse band": bands.approximation, "Segment": segment})
            explain.add_band_stages(
                stages, grid, "Wavelet bands of the segment", [band * segment for band in bands]
            )
        largest = regions.largest(segment).astype(np.int32)
        return masses.locate_regions(largest, grid) | {"texture": values}

    def predict(
        self, features: Features, model: Model, options: WaveletPnnOptions, stages: Stages | None = None
    ) -> Detection:
        arrays, values = model.arrays, features["texture"]
        query = learning.standardise("pnn", arrays, values[None])
        score = classify.pnn_proba(arrays["samples"], arrays["abnormal"], query, model.meta["sigma"])[:, 1]
        return Detection(
            masses.build_findings(features, score, dict(zip(NAMES, values[:, None], strict=True))),
            float(score[0]),
        )

    def fit(self, examples: Sequence[Example], options: WaveletPnnOptions, seed: int) -> Model:
        abnormal = np.array([not e.case.normal for e in examples], np.uint8)
        if abnormal.all() or not abnormal.any():
            raise InputError(f"{self.name} needs both normal and abnormal images to train on")
        values = np.array([e.features["texture"] for e in examples])
        arrays = learning.fit_scaler("pnn", values)
        samples = learning.standardise("pnn", arrays, values)
        patients = [e.case.patient for e in examples]
        sigma = (
            options.sigma
            or classify.tune_pnn(samples, abnormal, groups=patients, bounds=(0.05, 5), seed=seed).sigma
        )
        return Model(
            self.name, arrays | {"samples": samples, "abnormal": abnormal}, {"sigma": sigma}, {KIND: 0.5}
        )


def threshold_band(coarse: np.ndarray, tissue: np.ndarray, options: WaveletPnnOptions) -> np.ndarray:
    """The tissue whose coarse coefficients pass the threshold."""
    gain = 2**options.level
    levels = texture.quantize(coarse, 256, range=(0, 256 * gain))
    minimum, largest = greys.ranked(levels, [0, -1], mask=tissue) if tissue.any() else (0, 0)
    if minimum == largest:
        return tissue
    if options.segmentation == "log2":
        cutoff = 2 ** math.floor(math.log2(largest * gain)) / gain
    elif options.segmentation == "ln":
        cutoff = 2 ** math.log(largest * gain) / gain
    else:
        present, counts, _ = cluster.distinct_rows(levels[tissue])
        # The iterated mean is 2-means started at the extremes; k-means starts evenly between them.
        k = 2 if options.segmentation == "mean" else min(options.k, len(present))
        fit = cluster.kmeans(present, k, init=np.linspace(minimum, largest, k), sample_weight=counts, tol=0)
        cutoff = np.sort(fit.centers.ravel())[-2:].mean()
    return tissue & (levels >= math.ceil(cutoff))


def measure_detail_texture(
    bands: wavelets.Bands, segment: np.ndarray, options: WaveletPnnOptions
) -> np.ndarray:
    """The features in ``NAMES``, from the pairs of coefficients inside the segment."""
    radius, labels, values = _DETAIL_RANGE * 2 ** (options.level - 1), segment.astype(np.int32), []
    for band in BANDS:
        levels = texture.quantize(getattr(bands, band), options.glcm_levels, range=(-radius, radius))
        table = masses.measure_texture(levels, options.glcm_levels, labels, TEXTURE)
        values.append(to_matrix(table, TEXTURE).ravel())
    return np.concatenate(values)
