"""Microcalcification candidates: peak detection and grouping.

Positions are ``(n, 2)`` arrays of ``(row, col)``. An image is a 2-D array of any real dtype.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _images, _validate
from mammocad._support._patches import MAX_SIDE, check_positions

__all__ = ["Groups", "group", "peaks"]

_EVERYWHERE = np.ones((1, 1), bool)


class Groups(NamedTuple):
    """The result of `group`. Groups are in descending order of evidence.

    Attributes:
        owners: The index of each point's group, or -1.
        centres: The weighted mean position of each group.
        reach: The radius of each group: the distance from its centre to its farthest point.
        evidence: The sum of each group's ``best`` largest weights.
    """

    owners: np.ndarray
    centres: np.ndarray
    reach: np.ndarray
    evidence: np.ndarray


def peaks(image: ArrayLike, least: float, *, margin: int = 1, mask: ArrayLike | None = None) -> np.ndarray:
    """Find the pixels above ``least`` that none of their eight neighbours exceeds.

    Args:
        image: A 2-D array.
        least: The threshold, which a peak must exceed.
        margin: The number of pixels to exclude along each edge, at least 1.
        mask: The area to search. It is resized to the image, so it may have a lower resolution.

    Returns:
        The positions, by descending intensity and then in raster order.

    Raises:
        InputError: ``image`` is not finite, or an argument is invalid.

    Examples:
        >>> peaks(np.uint8([[0, 0, 0, 0, 0], [0, 5, 1, 7, 0], [0, 0, 0, 0, 0]]), 2).tolist()
        [[1, 3], [1, 1]]
    """
    return _core.specks.peaks(
        _images.to_image(image),
        _validate.number(least, "least"),
        _validate.integer(margin, "margin", 1, MAX_SIDE),
        _EVERYWHERE if mask is None else _validate.mask(mask),
    )


def group(
    positions: ArrayLike,
    weights: ArrayLike,
    radius: float,
    *,
    spacing: tuple[float, float] = (1, 1),
    least: int = 3,
    best: int = 6,
    most_specks: int = 600,
    most_groups: int = 20,
) -> Groups:
    """Group points by non-maximum suppression of the disks around them.

    A disk's evidence is the sum of its ``best`` largest weights. The disk with the most evidence becomes a
    group, the disks that overlap it are dropped, and this repeats.

    Args:
        positions: The points.
        weights: One per point. Points without a positive weight are ignored.
        radius: The radius of a disk, in the unit of ``spacing``.
        spacing: The ``(row, col)`` factors that convert positions to distances.
        least: The minimum number of points in a group.
        best: The number of weights that count as evidence.
        most_specks: The maximum number of points to use; the heaviest are retained.
        most_groups: The maximum number of groups.

    Returns:
        The groups.

    Raises:
        InputError: ``positions`` or ``weights`` is not finite, or an argument is invalid.

    Examples:
        >>> groups = group([(0, 0), (0, 2), (0, 4), (90, 90)], [1, 2, 1, 9], 5)
        >>> groups.owners.tolist(), groups.centres.tolist(), groups.evidence.tolist()
        ([0, 0, 0, -1], [[0.0, 2.0]], [4.0])
    """
    row_spacing, col_spacing = _validate.pair(spacing, "spacing", "a (row, col) pair")
    owners, table = _core.specks.group(
        *check_positions(positions, weights, "weights"),
        (
            _validate.number(row_spacing, "spacing", above=0),
            _validate.number(col_spacing, "spacing", above=0),
        ),
        _validate.number(radius, "radius", above=0),
        _validate.integer(least, "least", 1),
        _validate.integer(best, "best", 1),
        _validate.integer(most_specks, "most_specks", 1),
        _validate.integer(most_groups, "most_groups", 1),
    )
    return Groups(owners, table[:, :2], table[:, 2], table[:, 3])
