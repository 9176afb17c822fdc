"""The hanging protocol: the order, orientation and extent in which a study's images are displayed."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mammocad.drawing._marks import Mark, compute_mark_radius_mm
from mammocad.findings import Finding, Report
from mammocad.io.view import View
from mammocad.report._study import StudyReport

_POSITION_ORDER = {"CC": 0, "MLO": 1}
_MARGIN_MM = 4


@dataclass(frozen=True)
class Frame:
    """An image's display coordinates: millimetres from the top left corner of the image as it hangs."""

    report: Report
    view: View

    @property
    def size(self) -> tuple[float, float]:
        """``(width, height)``."""
        height, width = np.multiply(self.report.shape, self.report.spacing_mm).round(3).tolist()
        return (height, width) if self.view.transpose else (width, height)

    def convert_points(self, points: object) -> np.ndarray:
        """Convert stored ``(row, col)`` points to ``(x, y)``."""
        stored = (np.reshape(np.asarray(points), (-1, 2)) + 0.5) * self.report.spacing_mm
        stored = stored if self.view.transpose else stored[:, ::-1]
        return np.where((self.view.flip_cols, self.view.flip_rows), self.size - stored, stored).round(2)

    def create_mark(self, finding: Finding, label: str) -> Mark:
        x, y = self.convert_points((finding.row, finding.col))[0].tolist()
        return Mark(finding, label, x, y, round(compute_mark_radius_mm(finding), 2))

    def find_tissue_box(self, jpeg: bytes) -> tuple[float, float, float, float]:
        """Return ``(x, y, width, height)`` of the part of a page's JPEG that is not blanked."""
        with Image.open(io.BytesIO(jpeg)) as rendering:
            rendering.draft("L", (rendering.width // 8 + 1, rendering.height // 8 + 1))
            box = rendering.point(lambda value: value > 8).getbbox() or (0, 0, *rendering.size)
            corners = np.reshape(box, (2, 2))[:, ::-1] / rendering.size[::-1] * self.report.shape - 0.5
        points = self.convert_points(corners)
        low, high = (
            np.maximum(points.min(0) - _MARGIN_MM, 0),
            np.minimum(points.max(0) + _MARGIN_MM, self.size),
        )
        x, y, width, height = np.concatenate([low, high - low]).round(2).tolist()
        return x, y, width, height


def arrange_pairs(study: StudyReport, indices: Sequence[int]) -> list[list[int]]:
    """Group images into a right and a left view of one projection, CC first; the rest stand alone."""
    views = [result.view for result in study.results]
    pairs: list[list[int]] = []
    for index in sorted(indices, key=lambda index: views[index].laterality != "R"):
        for pair in pairs:
            first, second = views[pair[0]], views[index]
            if (
                len(pair) == 1
                and first.laterality + second.laterality == "RL"
                and first.position == second.position
            ):
                pair.append(index)
                break
        else:
            pairs.append([index])
    return sorted(pairs, key=lambda pair: _POSITION_ORDER.get(views[pair[0]].position, len(_POSITION_ORDER)))


def select_main_images(study: StudyReport) -> list[int]:
    """Return the images that are part of the score, and one failed image for each view that they lack."""
    indices = list(study.analysis.image_indices)
    for exclusion in study.analysis.excluded:
        labels = [study.results[index].view.label for index in indices]
        if (
            exclusion.failed
            and exclusion.index is not None
            and study.results[exclusion.index].view.label not in labels
        ):
            indices.append(exclusion.index)
    return indices
