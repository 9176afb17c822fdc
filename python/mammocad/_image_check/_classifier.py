"""Runs the two networks of the image check: one judges a thumbnail, the other the texture of a region."""

from typing import NamedTuple

import numpy as np

from mammocad import filters
from mammocad._image_check._planes import THUMBNAIL_SHAPE, compute_layout_planes, compute_texture_planes
from mammocad._inference.network import Network
from mammocad.mammogram import Mammogram
from mammocad.model import Model

MODEL_NAME = "image-check"

_TEXTURE_PIXELS_MM = (0.1, 0.2, 0.4, 0.8)
_MIN_TEXTURE_SIDE, _MAX_TEXTURE_SIDE = 32, 224


class LayoutLogits(NamedTuple):
    """The outputs of the layout network.

    Attributes:
        no_breast: The image shows something else.
        multiple: It shows more than one breast or view.
        large_field: It shows a breast, or at least 100 mm of one.
        complete: It shows a breast from top to bottom.
        simulated: That breast is from ``mammocad.phantom``, and so may have any size.
        negative: Denser tissue is darker.
        raw: The negative is linear detector intensity.
        transposed: The chest wall is at the top or bottom.
        upside_down: It is an MLO view with the axilla at the bottom.
    """

    no_breast: float
    multiple: float
    large_field: float
    complete: float
    simulated: float
    negative: float
    raw: float
    transposed: float
    upside_down: float


def predict_layout(image: Mammogram, model: Model) -> LayoutLogits:
    """Return the mean logits for ``image`` and its mirror image."""
    thumbnail = filters.resize(image.pixels, THUMBNAIL_SHAPE)
    planes, network = compute_layout_planes(thumbnail), Network.load(model.arrays, "layout")
    return LayoutLogits(*((network(planes) + network(planes[..., ::-1])) / 2).ravel().tolist())


def predict_texture_polarity(image: Mammogram, model: Model) -> float:
    """Return the evidence that a region is a negative: the sum of its centre's logits at each pixel size."""
    network = Network.load(model.arrays, "texture")
    logits: list[float] = []
    extent_mm = np.multiply(image.shape, image.spacing_mm)
    for pixel_mm in sorted({max(mm, *image.spacing_mm) for mm in _TEXTURE_PIXELS_MM}):
        shape = np.minimum(np.ceil(extent_mm / pixel_mm), _MAX_TEXTURE_SIDE)
        if logits and shape.min() < _MIN_TEXTURE_SIDE:
            break
        top, left = ((extent_mm - shape * pixel_mm).clip(0) / 2 / image.spacing_mm).astype(int)
        window = image.pixels[top : image.shape[0] - top, left : image.shape[1] - left]
        planes = compute_texture_planes(filters.resize(window, shape.clip(8).astype(int).tolist()))
        logits.append(float((network(planes) - network(-planes)).mean()) / 2)
    return sum(logits)
