"""Estimates local noise, so that microcalcification contrast is comparable between films and detectors."""

import numpy as np

from mammocad import filters, greys
from mammocad._support import _validate

_BLOCK, _BLOCKS = 8, 5
# Rounding to 8 bits leaves this much variance even where an image is saturated.
_MIN_VARIANCE = 0.25
_SAMPLE_STEP = 3
_CLUSTER_SAMPLES = 16  # about 6 mm² of microcalcifications


def equalise_noise(tophat: np.ndarray) -> np.ndarray:
    """Divide a top-hat at 0.2 mm by its root mean square in an 8 mm neighbourhood."""
    squares = filters.resize(np.square(tophat), [max(side // _BLOCK, 1) for side in tophat.shape])
    equalised = filters.resize((filters.median(squares, _BLOCKS) + _MIN_VARIANCE) ** -0.5, tophat.shape)
    equalised *= tophat
    return equalised


def estimate_noise(tophat: np.ndarray, breast: np.ndarray) -> float:
    """Return the 99th percentile of ``tophat`` in the breast, and at least 1.

    In a small ROI a cluster alone exceeds 1% of the pixels, so up to 5% are excluded there.
    """
    sample = np.s_[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    inside = _validate.mask(breast[sample])  # made contiguous once, for both uses
    if not (count := int(np.count_nonzero(inside))):
        return 1
    outlier_count = max(count // 100, min(_CLUSTER_SAMPLES, count // 20))
    return max(1, *greys.ranked(tophat[sample], [-1 - outlier_count], mask=inside))
