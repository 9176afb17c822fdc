"""Lesions annotated with a mask or an outline, which are loaded lazily."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mammocad import regions
from mammocad._support._cached import cached_property
from mammocad._support.errors import InputError
from mammocad.datasets._cases import Lesion, LesionKind
from mammocad.findings import Box
from mammocad.io import read_pixels

_SHAPE_PIXELS = 128
_MAX_VERTICES = 1024
_MIN_COMPONENT_FRACTION = 0.02  # of the largest component; smaller ones are drawing errors


@dataclass(frozen=True)
class MaskFile:
    """A lesion annotated as the bright pixels of a mask of its image's size.

    ``require_connected`` rejects several large components, whose bounding box would include healthy tissue.
    """

    kind: LesionKind
    path: Path
    malignant: bool | None
    require_connected: bool = False

    def read(self) -> Lesion:
        """Load the lesion, with a downsampled copy of its mask."""
        pixels = read_pixels(self.path)
        low, high = float(pixels.min()), float(pixels.max())
        if low == high:
            raise InputError(f"{self.path}: the mask is blank")
        mask = pixels >= (low + high) / 2  # halfway, because JPEG leaves ripples in the background
        rows, cols = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        inside = mask[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
        if self.require_connected and (parts := _count_large_components(inside)) > 1:
            raise InputError(
                f"{self.path}: it has {parts} connected components; give each lesion a mask and a row"
            )
        box = float(rows[0]), float(cols[0]), float(inside.shape[0]), float(inside.shape[1])
        shape = inside[np.ix_(*map(_sample_indices, inside.shape))]
        return Lesion(self.kind, box, self.malignant, shape=shape, mask_shape=mask.shape)


def read_masks(parts: Iterable[Lesion | MaskFile]) -> list[Lesion]:
    """Return the lesions, loading each mask file."""
    return [part.read() if isinstance(part, MaskFile) else part for part in parts]


@dataclass(frozen=True, eq=False)
class LazyLesions(Sequence[Lesion]):
    """Lesions that are read from their files on first use, so that a large data set opens at once."""

    read: Callable[[], Sequence[Lesion]] = field(repr=False)

    @cached_property
    def _lesions(self) -> Sequence[Lesion]:
        return self.read()

    def __len__(self) -> int:
        return len(self._lesions)

    def __getitem__(self, index: Any) -> Any:
        return self._lesions[index]


def fill_polygon(outline: np.ndarray, box: Box) -> np.ndarray:
    """Return a small mask that spans ``box`` and is true inside a polygon of ``(row, col)`` vertices."""
    from PIL import Image, ImageDraw

    outline = outline[:: math.ceil(len(outline) / _MAX_VERTICES)]
    vertices = ((outline + 0.5 - box[:2]) / box[2:] * _SHAPE_PIXELS).clip(-1e4, 1e4)
    canvas = Image.new("1", (_SHAPE_PIXELS, _SHAPE_PIXELS))
    ImageDraw.Draw(canvas).polygon(vertices[:, ::-1].ravel().tolist(), fill=1)
    return np.array(canvas, dtype=np.uint8) != 0


def _count_large_components(mask: np.ndarray) -> int:
    areas = np.bincount(regions.label(mask)[0].ravel())[1:]
    return int(np.count_nonzero(areas >= _MIN_COMPONENT_FRACTION * areas.max()))


def _sample_indices(length: int) -> np.ndarray:
    count = math.ceil(length / math.ceil(length / _SHAPE_PIXELS))
    return ((np.arange(count) + 0.5) * length / count).astype(int)
