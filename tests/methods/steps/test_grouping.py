import numpy as np
import pytest

from mammocad.methods._steps.grouping import MARGIN_MM, Clusters

COLUMN = np.array([(0, 0), (20, 0), (40, 0)])


@pytest.mark.parametrize("count", [0, 1, 2])
def test_clusters_need_three_points(count):
    clusters = Clusters(COLUMN[:count], np.full(count, 9), (0.1, 0.1))
    assert clusters.findings(clusters.mean(np.ones(count))) == []


def test_clusters_ignore_zero_weights():
    assert not len(Clusters(COLUMN, [1, 1, 0], (0.1, 0.1)).centres)


def test_clusters_use_spacing_per_axis():
    assert not len(Clusters(COLUMN, [1, 1, 1], (0.4, 0.1)).centres)
    (finding,) = Clusters(COLUMN[:, ::-1], [1, 1, 1], (0.4, 0.1)).findings(np.array([0.7]))
    assert (finding.row, finding.col, finding.score) == (0, 20, 0.7)
    assert finding.radius_mm == pytest.approx(2 + MARGIN_MM)
    assert finding.features == {"specks": 3, "evidence": 3}


def test_findings_hold_their_cluster_points():
    positions = np.vstack([COLUMN, [(500, 0)], COLUMN + 900])
    clusters = Clusters(positions, [1, 1, 1, 9, 2, 2, 2], (0.1, 0.1))
    assert clusters.mean(np.arange(7)).tolist() == [5, 1]
    strong, weak = clusters.findings(np.array([0.9, 0.1]))
    assert (strong.specks.tolist(), weak.specks.tolist()) == ((COLUMN + 900).tolist(), COLUMN.tolist())
