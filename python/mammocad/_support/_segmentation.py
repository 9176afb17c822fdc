"""The kernels before and after the anatomy network. They are private, so that the network can change."""

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _images, _validate

_LOGIT_DTYPES = frozenset({np.dtype(np.float32)})


def compute_tone_planes(image: ArrayLike, low: float, high: float) -> np.ndarray:
    """Return three float32 planes: the intensity, its logarithm, and the logarithm of its gradient.

    With ``g = (image - low) / (high - low)`` clipped to 0..1.5, they are ``3g - 1``,
    ``0.7 ln(g + 0.02) + 1.3`` and ``0.8 ln(|∇g| + 0.001) + 4``. The gradient is NumPy's.
    If ``high`` equals ``low``, the divisor is 1.

    >>> compute_tone_planes(np.uint8([[0, 100]]), 0, 100).astype(float).round(1).tolist()
    [[[-1.0, 2.0]], [[-1.4, 1.3]], [[4.0, 4.0]]]
    """
    low = _validate.number(low, "low")
    return _core.greys.tone_planes(_images.to_image(image), low, _validate.number(high, "high", low))


def keep_main_component(logits: ArrayLike) -> tuple[np.ndarray, int]:
    """Return float32 ``logits`` that are positive only in one connected component, and its area.

    That is the largest positive component, with its holes filled. Each value keeps its magnitude, plus 0.001,
    so that `masks.threshold` at 0 still interpolates the boundary between pixels.

    >>> logits, area = keep_main_component(np.float32([[3, -1, 2, 1]]))
    >>> logits.round().tolist(), area
    ([[-3.0, -1.0, 2.0, 1.0]], 2)
    """
    return _core.masks.main_piece(_validate.image(logits, "logits", _LOGIT_DTYPES))
