"""Patch extraction and a small convolutional network over many patches.

ncnn has no batches, and is twice as slow over thousands of small patches.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _images, _validate
from mammocad._support.errors import InputError

MAX_SIDE = _core.specks.MAX_SIDE


class Layer(NamedTuple):
    """A convolution without padding: ``weights`` (outputs, inputs, size, size), ``bias`` (outputs,)."""

    weights: np.ndarray
    bias: np.ndarray
    stride: int = 1


def extract_patches(
    image: ArrayLike,
    positions: ArrayLike,
    scales: ArrayLike,
    size: int,
    *,
    flip: tuple[bool, bool] = (False, False),
) -> np.ndarray:
    """``d / (|d| / 4 + scale)``, where d is the ``size`` x ``size`` square around a position less its mean.

    The result is float32, ``(n, size, size)``. ``flip`` reverses the order of the rows, and of the columns.

    Examples:
        >>> extract_patches(np.uint8([[0, 0, 0], [0, 9, 0], [0, 0, 0]]), [(1, 1)], [2], 3)[0, 1, 1].item()
        2.0
    """
    centres, scales = check_positions(positions, scales, "scales")
    with np.errstate(invalid="ignore"):
        pixels = centres.astype(np.int32, copy=False)
    if pixels is not centres and (pixels != centres).any():
        raise InputError("positions must be whole pixels of the image")
    return _core.specks.patches(
        _images.to_image(image),
        pixels,
        scales,
        _validate.window(size, MAX_SIDE),
        *map(bool, _validate.pair(flip, "flip", "a (rows, cols) pair")),
    )


def convolve_patches(patches: ArrayLike, layers: Iterable[Layer]) -> np.ndarray:
    """Pass ``(n, side, side)`` patches through the layers, with ``max(x, 0)`` between each and the next.

    A layer gives ``bias + Σ weights · window``, as PyTorch's ``Conv2d`` does. The result is float32, of shape
    ``(n, outputs, side, side)`` with the side that the layers leave. A side may be 1023 at most, and a
    layer may give 2**20 values for a patch, its outputs counted in whole eights.

    Examples:
        >>> convolve_patches([[[1, 2], [3, 4]]], [Layer(np.ones((1, 1, 2, 2)), np.array([0.5]))]).tolist()
        [[[[10.5]]]]
    """
    try:
        triples = [Layer(*layer) for layer in layers]
    except TypeError:
        raise InputError("layers must be a list of Layer(weights, bias, stride)") from None
    checked = [
        (
            _validate.numbers(weights, "weights"),
            _validate.numbers(bias, "bias"),
            _validate.integer(stride, "stride", 1),
        )
        for weights, bias, stride in triples
    ]
    return _core.specks.convolve(_validate.numbers(patches, "patches"), checked)


def check_positions(positions: ArrayLike, values: ArrayLike, name: str) -> tuple[np.ndarray, np.ndarray]:
    positions, values = _validate.numbers(positions, "positions"), _validate.numbers(values, name)
    if positions.shape == (0,):  # an empty list
        positions = positions.reshape(0, 2)
    if values.ndim != 1 or positions.shape != (len(values), 2):
        raise InputError(
            f"positions must have shape (n, 2) and {name} (n,), not {positions.shape} and {values.shape}"
        )
    return positions, values
