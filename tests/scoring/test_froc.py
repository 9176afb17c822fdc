from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammocad import Finding, InputError
from mammocad.datasets import Case, Lesion, Unlocated
from mammocad.scoring import Froc, HitRule, MatchCounts, count_matches, dice, within

MM = (0.2, 0.2)


def mark(row, col, score=1.0, kind="mass", radius_mm=4, outline=None):
    return Finding(kind, row, col, radius_mm, score, outline=outline)


def image(lesions=(), false=(), normal=False):
    return MatchCounts(np.array(lesions, float), np.array(false, float), normal)


def test_within_circle_has_minimum_radius():
    big, small = Lesion.circle("mass", 100, 100, 50), Lesion.circle("mass", 100, 100, 2)
    assert within(big, [130, 131, 150], [140, 140, 100], MM).tolist() == [True, False, True]
    assert within(small, [115, 116], [120, 120], MM).tolist() == [True, False]


def test_within_box_has_minimum_side_per_axis():
    lesion = Lesion("mass", (98, 50, 5, 101))  # centred on (100, 100)
    rows, cols = [110, 111, 100, 100, 110], [100, 100, 150, 151, 150]
    assert within(lesion, rows, cols, (0.5, 0.2)).tolist() == [True, False, True, False, True]


def test_iou_compares_boxes():
    lesion = Lesion("mass", (0.5, 0.5, 40, 40))
    marks = [mark(20, 20), mark(20, 40), mark(20, 20, outline=np.array([[0, 0], [0, 40], [10, 20]]))]
    for threshold, expected in {0.25: [1, 1, 1], 1 / 3: [1, 1, 0], 0.34: [1, 0, 0], 1: [1, 0, 0]}.items():
        assert HitRule(threshold).hits(marks, [lesion], MM)[:, 0].tolist() == expected


@pytest.mark.parametrize("text", ["iou", "iou:0", "iou:30", "iou:nan", "centre:1", "box"])
def test_hit_rule_rejects_invalid_text(text):
    with pytest.raises(InputError, match="centre, or iou:T"):
        HitRule.parse(text)


def test_dice_matches_known_areas():
    circle, box = Lesion.circle("mass", 50, 50, 20), Lesion("mass", (30.5, 30.5, 40, 40))
    half = np.array([[30, 30], [30, 70], [70, 30]])
    assert dice(circle, mark(50, 50), MM) == 1
    assert dice(circle, mark(50, 50, radius_mm=2), MM) == pytest.approx(2 / 5, abs=0.01)
    assert dice(box, mark(50, 50), MM) == pytest.approx(2 * np.pi / (4 + np.pi), abs=0.01)
    assert dice(box, mark(50, 50, outline=half), MM) == pytest.approx(2 / 3, abs=0.01)
    assert dice(circle, mark(500, 50), MM) == 0
    assert np.isnan(dice(circle, mark(50, 50, radius_mm=0), MM))


def test_count_matches_counts_lesion_once_by_kind():
    lesions = [
        Lesion.circle(kind, row, 100, 30) for kind, row in [("mass", 100), ("mass", 300), ("distortion", 500)]
    ]
    marks = [
        mark(100, 100, 0.6),
        mark(110, 100, 0.9),
        mark(300, 100, 0.8, "calcifications"),
        mark(500, 100, 0.7),
        mark(700, 100, 0.3),
    ]
    case = Case("a", "own:1", lesions)
    results = {
        kind: count_matches(case, marks, MM, kind) for kind in ("mass", "distortion", "calcifications")
    }
    assert {kind: (t.lesion_scores.tolist(), t.false_scores.tolist()) for kind, t in results.items()} == {
        "mass": ([0.9, -np.inf], [0.3]),
        "distortion": ([0.7], [0.3]),
        "calcifications": ([], []),  # its mark lies on a lesion of another kind
    }


def test_count_matches_omits_false_positives_with_unlocated_lesion():
    unsure = count_matches(Case("a", "own:1", unlocated=[Unlocated("mass")]), [mark(1, 1)], MM, "mass")
    curve = Froc([unsure, image([0.5], [0.2])])
    assert (curve.lesions, curve.images, curve.false_marks[-1]) == (1, 1, 1)


def test_froc_counts_false_positives_on_normal_images():
    curve = Froc(
        [
            image([0.9, 0.5], [0.99, 0.98]),
            image([0.7, -np.inf]),
            image(false=[0.8, 0.5], normal=True),
            image(false=[0.5, 0.1], normal=True),
        ]
    )
    assert curve.thresholds.tolist() == [np.inf, 0.9, 0.8, 0.7, 0.5, 0.1]
    assert [values.tolist() for values in curve.curve()] == [
        [0, 0, 0.5, 0.5, 1.5, 2],
        [0, 0.25, 0.25, 0.5, 0.75, 0.75],
    ]
    # The lesion at 0.5 ties with two false positives, so it is missed at one per image.
    assert [curve.sensitivity_at(rate) for rate in (0, 0.5, 1, 1.5, 9)] == [0.25, 0.5, 0.5, 0.75, 0.75]
    assert [curve.threshold_at(rate) for rate in (0, 1, 1.5, 2)] == pytest.approx([0.85, 0.6, 0.3, 0])


def test_froc_counts_unmatched_marks_without_normal_images():
    curve = Froc([image([0.9], [0.99, 0.98]), image([0.7], [0.1])])
    assert [curve.sensitivity_at(rate) for rate in (0.5, 1)] == [0, 1]


def test_froc_treats_equal_scores_together():
    curve = Froc([image([0.5], [0.5, 0.5])] * 3)
    assert [curve.sensitivity_at(rate) for rate in (1.99, 2)] == [0, 1]


def test_froc_is_nan_without_lesions_or_images():
    assert np.isnan(Froc([]).sensitivity_at(1))
    assert np.isnan(Froc([image(false=[0.5], normal=True)]).sensitivity_at(1))


SCORES = st.lists(st.sampled_from([0.1, 0.3, 0.5, 0.7, 0.9]), max_size=4)


@given(st.lists(st.tuples(SCORES, SCORES, st.integers(0, 3)), min_size=1, max_size=6), st.integers(0, 12))
def test_weighted_sensitivity_matches_exhaustive_search(images, quarters):
    repeated = [([*hits, -np.inf], false) for hits, false, times in images for _ in range(times)]
    curve = Froc([image([*hits, -np.inf], false) for hits, false, _ in images])
    [actual] = curve.sensitivities(np.array([quarters / 4]), np.array([times for *_, times in images], float))
    if not repeated:
        assert np.isnan(actual)
        return
    lesions = [score for hits, _ in repeated for score in hits]
    false = [score for _, scores in repeated for score in scores]
    allowed = [
        t
        for t in (0, 0.2, 0.4, 0.6, 0.8, 1)
        if sum(s >= t for s in false) <= Fraction(quarters, 4) * len(repeated)
    ]
    assert actual == sum(score >= min(allowed) for score in lesions) / len(lesions)


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=6), st.sampled_from([0, 0.5, 1, 2]))
def test_threshold_at_reproduces_operating_point(images, rate):
    tallies = [image([*hits, -np.inf], false) for hits, false in images]
    curve = Froc(tallies)
    detected, false = np.sum([each.count(curve.threshold_at(rate)) for each in tallies], axis=0)
    assert false <= rate * len(images)
    assert detected / curve.lesions == curve.sensitivity_at(rate)
