"""Groups microcalcifications into clusters."""

import math

import numpy as np

from mammocad import specks
from mammocad.findings import Finding
from mammocad.methods._steps.tables import Table, to_records

SQUARE_CM_RADIUS_MM = math.sqrt(100 / math.pi)
EVIDENCE_COUNT, MAX_CALCIFICATIONS = 6, 600
MAX_CLUSTERS = 20
MARGIN_MM = 0.5


class Clusters:
    """The clusters that ``specks.group`` forms from points in pixel coordinates, strongest first.

    Attributes:
        sizes: The number of points in each cluster.
        centres, radius_mm: The weighted mean of each cluster's points, and a radius that holds them all.
        evidence: The sum of each cluster's ``best`` greatest weights.
    """

    def __init__(
        self,
        positions: np.ndarray,
        weights: np.ndarray,
        spacing_mm: np.ndarray | tuple[float, float],
        *,
        radius_mm: float = SQUARE_CM_RADIUS_MM,
        best: int = EVIDENCE_COUNT,
    ) -> None:
        labels, self.centres, radii, self.evidence = specks.group(
            positions,
            weights,
            radius_mm,
            spacing=(spacing_mm[0], spacing_mm[1]),
            best=best,
            most_specks=MAX_CALCIFICATIONS,
            most_groups=MAX_CLUSTERS,
        )
        self._positions, self._weights, self._spacing_mm = positions, weights, spacing_mm
        self.radius_mm = radii + MARGIN_MM
        self._labels = labels + 1
        self.sizes = np.bincount(self._labels)[1:]

    def join(self, linking: np.ndarray, gap_mm: float) -> None:
        """Merge the clusters that a chain of ``linking`` points, under ``gap_mm`` apart, connects.

        It keeps the evidence of its strongest part.
        """
        count, (links,) = len(self.sizes), linking.nonzero()
        if count < 2 or len(links) < 2:
            return
        positions_mm = self._positions * self._spacing_mm
        vertical, horizontal = positions_mm[links].T
        near = (vertical[:, None] - vertical) ** 2 + (horizontal[:, None] - horizontal) ** 2 < gap_mm**2
        # The nodes are 0 for no cluster, the clusters, and the linking points that lie in none.
        nodes = np.where(self._labels[links], self._labels[links], count + 1 + np.arange(len(links)))
        leaders = _label_components(count + 1 + len(links), *nodes[np.array(near.nonzero())])[: count + 1]
        if (leaders == np.arange(count + 1)).all():
            return
        retained, renumbered = np.unique(leaders, return_inverse=True)
        self._labels, self.evidence = renumbered[self._labels], self.evidence[retained[1:] - 1]
        self.sizes = np.bincount(self._labels)[1:]
        moments = [self.mean(self._weights * along) for along in self._positions.T]
        self.centres = (moments / self.mean(self._weights)).T
        radii = np.zeros(len(retained))
        offsets_mm = positions_mm - self.centres[self._labels - 1] * self._spacing_mm
        np.maximum.at(radii, self._labels, np.hypot(*offsets_mm.T))
        self.radius_mm = radii[1:] + MARGIN_MM

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each cluster's mean of one value per point."""
        return np.bincount(self._labels, values)[1:] / self.sizes

    def findings(
        self, scores: np.ndarray, features: Table | None = None, malignancy: np.ndarray | None = None
    ) -> list[Finding]:
        """A finding for each cluster. Every argument has one value per cluster."""
        measured = to_records({"specks": self.sizes, "evidence": self.evidence, **(features or {})})
        malignancies = [None] * len(scores) if malignancy is None else malignancy.tolist()
        by_cluster = self._positions[self._labels.argsort(kind="stable")]
        ends = np.bincount(self._labels).cumsum().tolist()
        rows = zip(self.centres.tolist(), self.radius_mm.tolist(), scores.tolist(), malignancies, strict=True)
        return [
            Finding(
                "calcifications",
                row,
                col,
                radius_mm,
                score,
                probability,
                specks=by_cluster[ends[i] : ends[i + 1]],
                features=measured[i],
            )
            for i, ((row, col), radius_mm, score, probability) in enumerate(rows)
        ]


def _label_components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of ``count`` nodes, the lowest that it is connected to. Each edge is given both ways."""
    lowest = np.arange(count)
    while (lowest[first] != lowest[second]).any():
        np.minimum.at(lowest, first, lowest[second])
        lowest = lowest[lowest]
    return lowest
