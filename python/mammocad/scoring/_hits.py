"""The rules by which a mark hits a lesion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.datasets import Lesion
from mammocad.datasets._shapes import fill_polygon
from mammocad.findings import Finding
from mammocad.scoring._metrics import ratio

MIN_RADIUS_MM = 5.0
_GRID = (np.arange(200) + 0.5) / 200


def within(lesion: Lesion, rows: ArrayLike, cols: ArrayLike, spacing_mm: tuple[float, float]) -> np.ndarray:
    """Return which points lie in a lesion's circle (radius at least 5 mm) or box (sides at least 10 mm).

    Args:
        lesion: The ground truth.
        rows: The row of each point.
        cols: The column of each point.
        spacing_mm: The pixel spacing, as ``(row, col)``.

    Examples:
        >>> within(Lesion.circle("mass", 100, 100, 4), [100, 100], [125, 126], (0.2, 0.2))
        array([ True, False])
    """
    vertical = np.abs(np.subtract(rows, lesion.row)) / max(lesion.box[2] / 2, MIN_RADIUS_MM / spacing_mm[0])
    horizontal = np.abs(np.subtract(cols, lesion.col)) / max(lesion.box[3] / 2, MIN_RADIUS_MM / spacing_mm[1])
    return (np.hypot(vertical, horizontal) if lesion.round else np.maximum(vertical, horizontal)) <= 1 + 1e-9


def box_iou(lesion: Lesion, marks: Sequence[Finding], spacing_mm: tuple[float, float]) -> np.ndarray:
    """Intersection over union of the lesion's box with each mark's: its outline's, else its circle's."""
    corners = np.array([_get_bounds(mark, spacing_mm) for mark in marks]).reshape(-1, 2, 2)
    low = np.subtract(lesion.box[:2], 0.5)
    high = low + lesion.box[2:]
    intersection = (np.minimum(corners[:, 1], high) - np.maximum(corners[:, 0], low)).clip(0).prod(axis=1)
    return intersection / ((corners[:, 1] - corners[:, 0]).prod(axis=1) + (high - low).prod() - intersection)


def dice(lesion: Lesion, mark: Finding, spacing_mm: tuple[float, float]) -> float:
    """Return the Dice coefficient of a mark and a lesion; NaN for a mark with no area.

    The mark is its outline, else its circle. The lesion is its mask, outline, circle or box.

    Args:
        lesion: The ground truth.
        mark: The finding to score.
        spacing_mm: The pixel spacing, as ``(row, col)``.
    """
    low, high = _get_bounds(mark, spacing_mm)
    if not (high > low).all():
        return np.nan
    box = (low[0] + 0.5, low[1] + 0.5, high[0] - low[0], high[1] - low[1])
    shape = fill_polygon(mark.outline, box) if mark.outline is not None and len(mark.outline) > 2 else None
    pair = lesion, Lesion(mark.kind, box, round=True, shape=shape)
    starts = np.array([each.box[:2] for each in pair])
    ends = starts + [each.box[2:] for each in pair]
    grid = starts.min(axis=0) + _GRID[:, None] * (ends.max(axis=0) - starts.min(axis=0))
    lesion_mask, mark_mask = (_rasterise_lesion(each, grid) for each in pair)
    return float(ratio(2 * (lesion_mask & mark_mask).sum(), lesion_mask.sum() + mark_mask.sum()))


def _rasterise_lesion(lesion: Lesion, grid: np.ndarray) -> np.ndarray:
    """Return which points of ``grid`` lie inside ``lesion``."""
    vertical, horizontal = ((grid - lesion.box[:2]) / lesion.box[2:]).T
    inside = ((vertical >= 0) & (vertical < 1))[:, None] & (horizontal >= 0) & (horizontal < 1)
    if lesion.shape is not None:
        rows, cols = lesion.shape.shape
        at = (
            (vertical * rows).clip(0, rows - 1).astype(int),
            (horizontal * cols).clip(0, cols - 1).astype(int),
        )
        return inside & lesion.shape[np.ix_(*at)]
    return (vertical[:, None] - 0.5) ** 2 + (horizontal - 0.5) ** 2 <= 0.25 if lesion.round else inside


def _get_bounds(mark: Finding, spacing_mm: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    if mark.outline is not None and len(mark.outline) > 2:
        return mark.outline.min(axis=0), mark.outline.max(axis=0)
    centre, radius = np.array([mark.row, mark.col]), mark.radius_mm / np.array(spacing_mm)
    return centre - radius, centre + radius


@dataclass(frozen=True)
class HitRule:
    """The centre rule of ``within`` or, if ``iou`` is set, a minimum ``box_iou``."""

    iou: float | None = None

    @staticmethod
    def parse(text: str) -> "HitRule":
        """Parse a rule in the syntax of ``--hit``.

        Args:
            text: ``centre``, or ``iou:T`` with T above 0 and at most 1.

        Raises:
            InputError: ``text`` is neither.
        """
        name, _, value = text.strip().lower().partition(":")
        if name in ("centre", "center") and not value:
            return HitRule()
        try:
            if name == "iou":
                return HitRule(_validate.number(float(value), "iou", high=1, above=0))
        except ValueError:
            pass
        raise InputError(f"the hit rule must be centre, or iou:T with T above 0 and at most 1, not {text!r}")

    def __str__(self) -> str:
        return "centre" if self.iou is None else f"iou:{self.iou:g}"

    def hits(
        self, marks: Sequence[Finding], lesions: Sequence[Lesion], spacing_mm: tuple[float, float]
    ) -> np.ndarray:
        """Test which marks hit which lesions, by position only and not by kind.

        Args:
            marks: The findings of one image.
            lesions: Its ground truth.
            spacing_mm: The pixel spacing, as ``(row, col)``.

        Returns:
            A bool array of shape ``(marks, lesions)``.
        """
        rows, cols = [mark.row for mark in marks], [mark.col for mark in marks]
        result = np.zeros((len(marks), len(lesions)), bool)
        for index, lesion in enumerate(lesions):
            if self.iou is None:
                result[:, index] = within(lesion, rows, cols, spacing_mm)
            else:
                result[:, index] = box_iou(lesion, marks, spacing_mm) >= self.iou - 1e-9
        return result


CENTRE = HitRule()
