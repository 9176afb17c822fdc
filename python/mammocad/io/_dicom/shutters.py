"""The pixels outside a display shutter (PS3.3, C.7.6.11) or a collimator (PS3.3, C.8.7.3)."""

import numpy as np
from pydicom import Dataset

from mammocad._support.errors import InputError
from mammocad.io._dicom.header import get_numbers, get_values

_SIDES = ("UpperHorizontal", "LowerHorizontal"), ("LeftVertical", "RightVertical")
_MAX_VERTEX_COUNT = 1000


def build_outside_mask(header: Dataset, device: str, shape: tuple[int, int]) -> np.ndarray | None:
    """Return the mask of the pixels that ``device``, ``"Shutter"`` or ``"Collimator"``, covers.

    The result is ``None`` if it covers none. A shape that is invalid or covers every pixel is ignored.
    """
    builders = {"RECTANGULAR": _mask_rectangle, "CIRCULAR": _mask_circle, "POLYGONAL": _mask_polygon}
    names = {str(value).strip().upper() for value in get_values(header, f"{device}Shape")}
    result = None
    for name in names & builders.keys():
        try:
            outside = builders[name](header, device, shape)
        except InputError:
            continue
        if outside is not None and outside.any() and not outside.all():
            result = outside if result is None else result | outside
    return None if result is None or result.all() else result


def _mask_rectangle(header: Dataset, device: str, shape: tuple[int, int]) -> np.ndarray | None:
    outside = []
    for sides, size in zip(_SIDES, shape, strict=True):
        edges = sorted(edge for side in sides for edge in get_numbers(header, f"{device}{side}Edge"))
        if len(edges) != 2 or edges[0] == edges[1]:
            return None
        first, last = edges
        if device == "Collimator":  # its edges are the first obscured pixels, unless they bound the image
            first, last = first + (first > 1), last - (last < size)
        positions = np.arange(1, size + 1)
        outside.append((positions < first) | (positions > last))
    return outside[0][:, None] | outside[1] if outside[0].any() or outside[1].any() else None


def _mask_circle(header: Dataset, device: str, shape: tuple[int, int]) -> np.ndarray | None:
    centre = get_numbers(header, f"CenterOfCircular{device}")
    radius = get_numbers(header, f"RadiusOfCircular{device}")
    if len(centre) != 2 or len(radius) != 1 or radius[0] <= 0:
        return None
    rows, cols = (np.arange(1, size + 1) - position for size, position in zip(shape, centre, strict=True))
    spacing = get_numbers(header, "ImagerPixelSpacing") or get_numbers(header, "PixelSpacing")
    if len(spacing) == 2 and min(spacing) > 0:  # the radius is in columns
        rows *= spacing[0] / spacing[1]
    return cols**2 > (radius[0] ** 2 - rows**2)[:, None]


def _mask_polygon(header: Dataset, device: str, shape: tuple[int, int]) -> np.ndarray | None:
    from PIL import Image, ImageDraw

    coordinates = get_numbers(header, f"VerticesOfThePolygonal{device}")
    if len(coordinates) % 2 or not 3 <= len(coordinates) // 2 <= _MAX_VERTEX_COUNT:
        return None
    points = np.reshape(coordinates, (-1, 2))[:, ::-1].clip(-1e5, 1e5) - 1
    if not np.ptp(points, axis=0).all():
        return None
    canvas = Image.new("L", shape[::-1], 1)
    ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=0)
    return np.asarray(canvas).astype(bool)
