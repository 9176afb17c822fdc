from collections.abc import Iterator

import cv2
import diplib
import numpy as np

from bench import inputs
from bench.row import Row
from mammocad import morphology

OPENCV = {
    "erode": cv2.MORPH_ERODE,
    "dilate": cv2.MORPH_DILATE,
    "opening": cv2.MORPH_OPEN,
    "closing": cv2.MORPH_CLOSE,
    "white_tophat": cv2.MORPH_TOPHAT,
    "black_tophat": cv2.MORPH_BLACKHAT,
}


def row(
    name: str, case: str, image: np.ndarray, width: int, target: float | None = None, box: bool = False
) -> Row:
    footprint = np.ones((width, width), bool) if box else morphology.disk(width // 2)
    kernel, function = footprint.astype(np.uint8), getattr(morphology, name)
    peers = {"OpenCV": lambda: cv2.morphologyEx(image, OPENCV[name], kernel)}
    if name == "erode" and width > 7:
        # DIPlib's cost grows with the width alone, so it can win on large footprints.
        shape = diplib.SE(width, "rectangular") if box else diplib.SE(diplib.Image(footprint))
        peers["DIPlib"] = lambda: np.asarray(diplib.Erosion(image, shape))
    case = f"{case}, {'box' if box else 'disk'} {width}"
    return Row(f"morphology.{name}", case, image, lambda: function(image, footprint), peers, target=target)


def rows() -> Iterator[Row]:
    for case, image in inputs.generate_headline():
        for width in (3, 5, 7):
            yield row("white_tophat", case, image, width, target=2)
        for width, target in ((15, 3), (31, 8), (51, 8)):
            yield row("erode", case, image, width, target)
    for case, image in inputs.generate_other():
        yield row("white_tophat", case, image, 5)
        yield row("erode", case, image, 15)
    for case, image in inputs.generate_all():
        yield row("erode", case, image, 3, box=True)
        yield row("erode", case, image, 31, box=True)
        for name, width in (("dilate", 7), ("opening", 5), ("closing", 15), ("black_tophat", 7)):
            yield row(name, case, image, width)
