"""``combine_views`` on constructed results, with 1 mm pixels and the nipple at (100, 150)."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from mammocad import Finding, Note, Report
from mammocad._study import ViewResult, ViewSummary, combine_views, split_candidates
from mammocad.study import classify_density

THRESHOLDS = {"mass": 0.3, "calcifications": 0.3}


def make_finding(depth=50, offset=0, score=0.8, kind="mass", radius_mm=8, malignancy=0.7):
    return Finding(kind, 100 - offset, 150 - depth, radius_mm, score, malignancy)


def make_view(label, *findings, notes=(), thresholds=THRESHOLDS, tissue=0.0, **summary_fields):
    side, view = (None if word == "?" else word for word in label.split())
    score = max((finding.score * finding.malignancy for finding in findings), default=0.01)
    notes = tuple(Note(code, "") for code in notes)
    report = Report(findings, score, "stub", {}, None, {}, {}, (200, 160), (1, 1), "given", notes=notes)
    summary = ViewSummary(
        tissue_area_mm2=10_000,
        density_percent=40,
        nipple=(100, 150),
        axes=((0, -1), (-1, 0)),
        is_oriented=True,
        extent_mm=(150, 90),
        tissue_map=((tissue,) * 12,) * 8,
        contrasts=tuple((finding.row, finding.col, 1) for finding in findings),
    )
    name = " ".join([label, *(note.code for note in notes)])
    return ViewResult(
        name, side, view, *split_candidates(report, thresholds), replace(summary, **summary_fields)
    )


def make_failure(code):
    return ViewResult("bad.dcm", "L", "CC", None, error=Note(code, "cause"))


def describe_lesions(lesions):
    return [(each.number, each.score, each.cancer_score, each.quadrant, each.findings) for each in lesions]


def test_findings_at_equal_nipple_distances_become_one_lesion():
    near, far = (make_finding(depth) for depth in (30, 100))
    other_near, other_far = make_finding(32, score=0.6), make_finding(97, radius_mm=9)
    result = combine_views([make_view("L CC", near, far), make_view("L MLO", other_far, other_near)])
    first, second = result.breasts["L"].lesions
    assert first.findings == {"CC": far, "MLO": other_far}
    assert second.findings == {"CC": near, "MLO": other_near}
    assert (first.number, first.size_mm, first.nipple_distance_mm) == (1, 18, 98.5)
    assert first.image_indices == {"CC": 0, "MLO": 1}
    assert first.cancer_score == pytest.approx(first.score * 0.7)


@pytest.mark.parametrize(
    ("label", "finding"),
    [("L MLO", make_finding(130)), ("L MLO", make_finding(kind="calcifications")), ("R MLO", make_finding())],
)
def test_findings_of_another_depth_kind_or_breast_are_not_paired(label, finding):
    result = combine_views([make_view("L CC", make_finding()), make_view(label, finding)])
    assert [len(lesion.findings) for lesion in result.lesions] == [1, 1]
    assert [lesion.quadrant for lesion in result.lesions] == [None, None]


def test_second_view_raises_a_confirmed_score_and_lowers_an_unconfirmed_one():
    first = make_view("L CC", make_finding(score=0.6))
    confirmed = combine_views([first, make_view("L MLO", make_finding(score=0.6))])
    unconfirmed = combine_views([first, make_view("L MLO")])
    assert confirmed.lesions[0].score > combine_views([first]).lesions[0].score == 0.6
    assert unconfirmed.lesions[0].score < 0.6


def test_candidate_below_the_threshold_joins_a_lesion():
    views = [make_view("L CC", make_finding()), make_view("L MLO", make_finding(score=0.25))]
    result = combine_views(views)
    assert result.lesions[0].findings["MLO"] is views[1].below_threshold[0]
    assert result.reports[1].findings == ()


@pytest.mark.parametrize(("scores", "depth"), [((0.9, 0.05), 50), ((0.35, 0.25), 50), ((0.9, 0.2), 65)])
def test_weak_candidate_is_not_paired_at_a_low_probability(scores, depth):
    views = [
        make_view("L CC", make_finding(score=scores[0]), thresholds={"mass": 0}),
        make_view("L MLO", make_finding(depth, score=scores[1]), thresholds={"mass": 0}),
    ]
    assert [len(lesion.findings) for lesion in combine_views(views).lesions] == [1, 1]


def test_similar_tissue_in_the_other_breast_lowers_the_score():
    view = make_view("L CC", make_finding(), tissue=1.5)
    symmetric, asymmetric = (combine_views([view, make_view("R CC", tissue=level)]) for level in (1.5, -1))
    assert symmetric.lesions[0].score < asymmetric.lesions[0].score


@pytest.mark.parametrize(
    ("lateral", "superior", "expected"),
    [
        (20, 20, "upper outer"),
        (-25, 10, "upper inner"),
        (25, -10, "lower outer"),
        (-20, -20, "lower inner"),
        (3, -3, "central"),
    ],
)
def test_quadrant_accounts_for_the_oblique_angle(lateral, superior, expected):
    oblique = make_view("L MLO", make_finding(offset=(lateral + superior) / np.sqrt(2)))
    views = [make_view("L CC", make_finding(offset=lateral), is_oriented=known) for known in (True, False)]
    assert [combine_views([view, oblique]).lesions[0].quadrant for view in views] == [expected, None]


@pytest.mark.parametrize(("sign", "expected"), [(1, "upper outer"), (-1, "lower inner")])
def test_quadrant_follows_mlo_where_it_depends_on_the_oblique_angle(sign, expected):
    """The offsets are those of the mass in CDD-CESM's patient P266."""
    views = [
        make_view("R CC", make_finding(120, 62 * sign)),
        make_view("R MLO", make_finding(117, 36 * sign)),
    ]
    assert combine_views(views).lesions[0].quadrant == expected


def make_study(left="L", right="R"):
    return [
        make_view(f"{left} CC", make_finding(40, 10), make_finding(90, score=0.5), density_percent=60),
        make_view(f"{left} MLO", make_finding(42, 20, 0.7), density_percent=54, tissue=0.5),
        make_view(f"{right} CC", make_finding(70, kind="calcifications", malignancy=0.2)),
        make_view(f"{right} MLO"),
        make_view(f"{left} CC", make_finding(20), tissue_area_mm2=9000),
    ]


def test_result_is_independent_of_image_order():
    views = make_study()
    expected = combine_views(views)
    for permutation in itertools.permutations(views):
        actual = combine_views(permutation)
        assert (actual.cancer_score, actual.density_percent) == (
            expected.cancer_score,
            expected.density_percent,
        )
        assert describe_lesions(actual.lesions) == describe_lesions(expected.lesions)
        assert actual.reports == tuple(permutation[index].report for index in actual.image_indices)
        assert actual.reports == expected.reports


def test_swapping_the_sides_swaps_the_breasts():
    views = make_study()
    swapped = combine_views(
        [replace(view, laterality={"L": "R", "R": "L"}[view.laterality]) for view in views]
    )
    for expected, actual in zip(
        combine_views(views).breasts.values(), reversed(swapped.breasts.values()), strict=True
    ):
        assert (actual.cancer_score, actual.density_category) == (
            expected.cancer_score,
            expected.density_category,
        )
        assert describe_lesions(actual.lesions) == describe_lesions(expected.lesions)


def test_study_score_is_the_higher_breast_score_and_density_is_averaged():
    result = combine_views(make_study())
    assert result.cancer_score == result.breasts["L"].cancer_score > result.breasts["R"].cancer_score
    assert [breast.density_category for breast in result.breasts.values()] == ["C", "B"]
    assert (result.density_percent, result.density_category) == (48.5, "B")
    assert (result.is_complete, result.missing_views) == (True, ())


def test_breast_score_moves_away_from_the_other_breast():
    view = make_view("L CC", make_finding())
    alone, symmetric, asymmetric = (
        combine_views([view, *others]).breasts["L"].cancer_score
        for others in ([], [make_view("R CC", make_finding())], [make_view("R CC")])
    )
    assert view.report.score == alone == symmetric < asymmetric


def test_cancer_score_is_independent_of_the_thresholds():
    findings = [make_finding(10 * index, score=0.9 - 0.1 * index) for index in range(9)]
    scores = {
        combine_views(
            [make_view(label, *findings, thresholds={"mass": level}) for label in ("L CC", "L MLO")]
        ).cancer_score
        for level in (0, 0.5, 1)
    }
    assert len(scores) == 1


@pytest.mark.parametrize(
    ("preferred", "other", "expected_code"),
    [
        (make_view("L CC"), make_view("L CC", tissue_area_mm2=9000), "repeated_view"),
        (make_view("L CC"), make_view("L CC", notes=["raw_image"], tissue_area_mm2=20_000), "raw_copy"),
        (make_view("L CC"), make_view("L CC", notes=["synthetic_2d"]), "synthetic_copy"),
        (
            make_view("L CC", notes=["implant_displaced"]),
            make_view("L CC", notes=["implant"]),
            "implant_view",
        ),
        (make_view("L CC"), make_view("L XCCL"), "special_view"),
        (make_view("L MLO"), make_view("L CC", notes=["magnification_view"]), "special_view"),
        (
            make_view("L CC", notes=["raw_image"]),
            make_view("L CC", notes=["spot_compression"]),
            "special_view",
        ),
    ],
)
def test_less_suitable_image_is_excluded_with_its_reason(preferred, other, expected_code):
    result = combine_views([other, preferred])
    assert result.reports == (preferred.report,)
    assert [(image.index, image.code) for image in result.excluded] == [(0, expected_code)]
    assert result.is_complete


@pytest.mark.parametrize(
    "views",
    [
        [make_view("L CC"), make_view("L ML")],
        [make_view("R CC"), make_view("L CC", notes=["magnification_view"])],
        [make_view("L CC"), make_view("L MLO", notes=["raw_image"])],
        [make_view("L CC", notes=["partial_view"]), make_view("L CC", notes=["partial_view"])],
        [make_view("L ?"), make_view("L ?"), make_view("? CC"), make_view("? CC")],
    ],
)
def test_image_without_a_better_alternative_is_used(views):
    assert len(combine_views(views).reports) == len(views)


def test_lesion_in_an_image_without_a_side_counts_for_the_study():
    result = combine_views([make_view("L CC"), make_view("? ?", make_finding())])
    assert [(lesion.laterality, list(lesion.findings)) for lesion in result.lesions] == [(None, ["unknown"])]
    assert result.cancer_score > result.breasts["L"].cancer_score
    assert result.missing_views == ("L MLO", "R CC", "R MLO")


def test_results_without_summaries_are_combined_unpaired():
    result = combine_views(
        [replace(make_view(label, make_finding()), summary=None) for label in ("L CC", "L MLO")]
    )
    assert [(lesion.score, lesion.nipple_distance_mm) for lesion in result.lesions] == [(0.8, None)] * 2
    assert result.density_category is None


@pytest.mark.parametrize(("code", "expected"), [("damaged_file", False), ("tomosynthesis", True)])
def test_only_a_failed_mammogram_makes_the_study_incomplete(code, expected):
    result = combine_views([make_view("R CC"), make_failure(code)])
    assert (result.is_complete, result.excluded[0].code, list(result.breasts)) == (expected, code, ["R"])


def test_study_without_an_analysed_image_has_no_score():
    result = combine_views([make_failure("tomosynthesis")])
    assert (result.cancer_score, result.density_category, result.is_complete) == (None, None, False)


def test_summary_survives_json():
    summary = make_view("L CC", make_finding()).summary
    assert ViewSummary.from_dict(json.loads(json.dumps(summary.to_dict()))) == summary


def test_density_categories_change_at_their_limits():
    assert [classify_density(percent) for percent in (0, 29.9, 30, 50, 70, 100, None)] == [*"AABCDD", None]
