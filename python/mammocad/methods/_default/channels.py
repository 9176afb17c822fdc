"""The input channels of the context network.

The same functions serve detection, on NumPy arrays, and training, on batches of PyTorch tensors. The last two
axes are rows and columns. ``intensity`` is about 0 to 1 within the breast, and ``mask`` holds one weight in
0..1 for each block of ``MASK_STRIDE`` pixels.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

PIXEL_MM = 0.2
MASK_STRIDE = 8

BACKGROUND = (-2, 0, 0)
"""The channels' values outside the mask."""

_MIN_AMPLITUDE = 1e-4  # keeps the rounding errors of a flat image from being amplified


class Operations(NamedTuple):
    """``filters.gaussian``, ``filters.resize`` and ``numpy.maximum``, or their equivalents for tensors."""

    gaussian: Callable[..., Any]
    resize: Callable[..., Any]
    maximum: Callable[..., Any]


def build_channels(intensity: Any, mask: Any, operations: Operations) -> list[Any]:
    """Return standardised intensity, local contrast and fine detail, at half the resolution of ``intensity``.

    The fine detail is the maximum of each 2 x 2 block, so that microcalcifications survive the halving.
    """
    gaussian, resize, maximum = operations
    shape = [side // 2 for side in intensity.shape[-2:]]
    halved, weights = resize(intensity, shape), resize(mask, shape)
    centred = halved - compute_mean(halved, weights)
    standardised = centred / (compute_mean(centred**2, weights) ** 0.5 + _MIN_AMPLITUDE)
    contrast = halved - resize(blur_masked(resize(halved, mask.shape[-2:]), mask, 2.5, operations), shape)
    contrast = contrast / (2 * compute_mean(abs(contrast), weights) + _MIN_AMPLITUDE)
    detail = _equalize_noise(intensity - gaussian(intensity, 3.0), mask, operations)
    detail = maximum(detail[..., ::2, :], detail[..., 1::2, :])
    detail = maximum(detail[..., ::2], detail[..., 1::2])
    return [
        (standardised.clip(-3, 5) + 3) * weights / 1.5 + BACKGROUND[0],
        _compress(contrast, 4) * weights,
        _compress(detail, 6) * weights,
    ]


def compute_mean(values: Any, weights: Any) -> Any:
    """Return the weighted mean over the last two axes, which are retained with length 1."""
    return (values * weights).sum((-2, -1), keepdims=True) / (weights.sum((-2, -1), keepdims=True) + 1e-6)


def blur_masked(values: Any, mask: Any, sigma: float, operations: Operations) -> Any:
    """Return the Gaussian blur of ``values`` to which only the mask contributes."""
    return operations.gaussian(values * mask, sigma) / (operations.gaussian(mask, sigma) + 1e-4)


def _equalize_noise(detail: Any, mask: Any, operations: Operations) -> Any:
    """Divide by the local plus the global mean amplitude. The global term bounds the gain in flat areas."""
    amplitude = operations.resize(abs(detail), mask.shape[-2:])
    noise = blur_masked(amplitude, mask, 3.0, operations) + compute_mean(amplitude, mask) + _MIN_AMPLITUDE
    detail /= operations.resize(noise, detail.shape[-2:])
    return detail


def _compress(values: Any, limit: float) -> Any:
    """Return ``values / (1 + |values| / limit)``, which is linear near 0 and bounded by ``limit``."""
    denominator = abs(values)
    denominator /= limit
    denominator += 1
    return values / denominator
