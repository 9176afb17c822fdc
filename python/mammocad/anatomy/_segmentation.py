"""Runs the segmentation network, and makes its outputs consistent with each other."""

import numpy as np

from mammocad import filters, greys, masks
from mammocad._inference.network import Network
from mammocad._support._cached import cached_property
from mammocad._support._segmentation import compute_tone_planes, keep_main_component
from mammocad.anatomy._density import DensityInput, predict_density, run_mirrored
from mammocad.mammogram import Mammogram
from mammocad.model import Model

INPUT_SIDE = 128
"""The longer side of the segmentation network's input, in pixels."""

_STRIDE = 16
_MIN_FULL_IMAGE_MM = 120  # the smallest films and detectors are 180 x 230 mm
_MIN_MUSCLE_FRACTION = 0.01  # of the breast's area
_MIN_AIR_STEP_RATIO = 150  # the step from air to tissue, over the texture of the air
_MAX_FRAME_ROWS = 4
_NIPPLE_RADIUS = 5  # pixels around the most probable position, over which positions are averaged


class Segmentation:
    """Logits at the network's resolution, each positive in its tissue alone and computed on first use."""

    def __init__(self, image: Mammogram, model: Model) -> None:
        extent_mm = [count * mm for count, mm in zip(image.shape, image.spacing_mm, strict=True)]
        shape = [max(round(side / max(extent_mm) * INPUT_SIDE / _STRIDE), 1) * _STRIDE for side in extent_mm]
        # The density network reads the breast at twice the resolution.
        self._pixels = filters.resize(image.pixels, [2 * side for side in shape])
        if image.padding is not None:
            self._pixels[masks.threshold(image.padding, self._pixels.shape, 0.5)] = self._pixels.min()
        pixels = filters.resize(self._pixels, shape)
        network = Network.load(model.arrays, "segmentation")
        self._model, self._outputs = model, run_mirrored(network, build_input_planes(pixels))
        self.cropped = max(extent_mm) < _MIN_FULL_IMAGE_MM
        if not self.cropped:
            _exclude_white_frame(self._outputs[0], pixels)
        self.breast, self._area = keep_main_component(self._outputs[0])
        self._is_full_breast = bool(self._area) and not self.cropped
        if not self._area or (self.cropped and not _contains_air(pixels, self.breast > 0)):
            self.breast, self._area = np.abs(self.breast), pixels.size

    @cached_property
    def muscle(self) -> np.ndarray:
        muscle, area = keep_main_component(np.minimum(self._outputs[1], self.breast))
        return -np.abs(muscle) if self.cropped or area < _MIN_MUSCLE_FRACTION * self._area else muscle

    @cached_property
    def nipple(self) -> np.ndarray | None:
        """``(row, col)`` as fractions of the image's height and width."""
        if not self._is_full_breast:
            return None
        logits = self._outputs[2] + np.minimum(filters.gaussian(self.breast, 1) + 6, 0) * 10
        probability = np.exp(logits - logits.max())
        positions = np.indices(logits.shape).reshape(2, -1).T
        peak = positions[np.argmax(filters.gaussian(probability, 2))]
        weights = probability.ravel() * (np.hypot(*(positions - peak).T) <= _NIPPLE_RADIUS)
        return (weights @ positions / weights.sum() + 0.5) / logits.shape

    @cached_property
    def density_input(self) -> DensityInput:
        tissue = filters.resize(np.minimum(self.breast, -self.muscle), self._pixels.shape)
        return DensityInput(self._pixels, tissue)

    @cached_property
    def _density(self) -> tuple[np.ndarray, float | None]:
        return predict_density(self.density_input, self._model)

    @property
    def dense(self) -> np.ndarray:
        return self._density[0]

    @property
    def density_percent(self) -> float | None:
        return None if self.cropped else self._density[1]


def build_input_planes(pixels: np.ndarray) -> np.ndarray:
    """Return intensity, its logarithm and the logarithm of its slope, all independent of gain and offset.

    The logarithms emphasise the skin line, which on film is barely brighter than air.
    """
    return compute_tone_planes(pixels, *greys.ranked(pixels, [pixels.size // 100, -1 - pixels.size // 50]))


def _exclude_white_frame(breast_logits: np.ndarray, pixels: np.ndarray) -> None:
    """Make ``breast_logits`` negative in edge rows that are brighter than most tissue from side to side."""
    tissue = pixels[breast_logits > 0]
    if tissue.size:
        (level,) = greys.ranked(tissue[None], [3 * tissue.size // 4])
        rows = np.r_[:_MAX_FRAME_ROWS, -_MAX_FRAME_ROWS:0]
        breast_logits[rows[(pixels[rows] > level).mean(1) > 0.9]] = -10


def _contains_air(pixels: np.ndarray, inside: np.ndarray) -> bool:
    """Return whether a region's outside is air and not dark fat: sizeable, smooth and not all around it."""
    if inside.mean() > 0.98 or inside.sum() == inside[1:-1, 1:-1].sum():
        return False
    texture = np.median(np.abs(pixels - filters.gaussian(pixels, 2))[~inside])
    return bool(np.median(pixels[inside]) - np.median(pixels[~inside]) > _MIN_AIR_STEP_RATIO * texture)
