"""Order statistics and rescaling of an image's intensities.

An image is a 2-D array of any real dtype. NaN and infinity are rejected.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _images, _validate
from mammocad._support.errors import InputError

__all__ = ["ranked", "rescale"]


def ranked(image: ArrayLike, ranks: Iterable[int], *, mask: ArrayLike | None = None) -> list[float]:
    """Compute ``sorted(image[mask])[rank]`` for each rank, without sorting.

    Args:
        image: A 2-D array.
        ranks: Indices in ascending order of intensity; negative ones count from the end. Each takes one pass
            over the image.
        mask: The pixels to include. The default is all.

    Returns:
        One value per rank.

    Raises:
        InputError: ``image`` is not finite, or a rank is out of range.

    Examples:
        >>> ranked(np.uint8([[30, 10, 20, 99]]), [0, -1], mask=[[1, 1, 1, 0]])
        [10.0, 30.0]
    """
    image = _images.to_image(image)
    if not np.iterable(ranks):
        raise InputError(f"ranks must be a list of integers, not {ranks!r}")
    ranks = [_validate.integer(rank, "each of ranks", -image.size, image.size - 1) for rank in ranks]
    return _core.greys.ranked(image, _validate.optional_mask(mask, image), ranks)


def rescale(image: ArrayLike, gain: float, offset: float) -> np.ndarray:
    """Compute ``max(gain · image + offset, 0)``.

    Args:
        image: A 2-D array.
        gain: The factor.
        offset: The constant term.

    Returns:
        A float32 image. A float64 input is rounded only after the arithmetic.

    Raises:
        InputError: ``image`` is not finite, or the result overflows float32.

    Examples:
        >>> rescale(np.uint8([[0, 10, 20]]), 2, -5).tolist()
        [[0.0, 15.0, 35.0]]
    """
    return _core.greys.rescale(
        _images.to_image(image), _validate.number(gain, "gain"), _validate.number(offset, "offset")
    )
