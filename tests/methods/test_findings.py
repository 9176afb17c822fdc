import pickle

import numpy as np
import pytest

import mammocad
from mammocad import Finding, InputError, Mammogram, phantom
from mammocad.report import Result

IMAGE = Mammogram(np.arange(60 * 80, dtype=np.uint16).reshape(60, 80), (0.5, 0.25))
# An L whose edges run between pixel centres.
OUTLINE = np.array([(2, 3), (2, 5), (6, 5), (6, 9), (8, 9), (8, 3)]) - 0.5


def mark_both_kinds(image):
    return [Finding("mass", 20, 30, 2.25, 0.4, 0.25), Finding("calcifications", 40, 50, 1, 0.6)]


def test_box_and_mask_follow_the_outline():
    finding, expected = Finding("mass", 5, 5, 1, 0.5, outline=OUTLINE), np.zeros((10, 12), bool)
    expected[2:8, 3:5] = expected[6:8, 3:9] = True
    assert finding.box == (2, 3, 6, 6)
    np.testing.assert_array_equal(finding.to_mask((10, 12)), expected)
    np.testing.assert_array_equal(finding.to_mask((7, 6)), expected[:7, :6])


def test_box_and_mask_without_outline_use_the_spacing_of_each_axis():
    finding = mammocad.detect(IMAGE, mark_both_kinds).findings[1]
    rows, cols = np.indices(IMAGE.shape)
    assert finding.box == (16, 21.5, 9, 18)
    expected = np.hypot((rows - 20) * 0.5, (cols - 30) * 0.25) < 2.2501
    np.testing.assert_array_equal(finding.to_mask(IMAGE.shape), expected)


def test_mask_of_a_point_is_one_pixel_and_mask_outside_the_image_is_empty():
    point = Finding("mass", 3.4, 0.4, 0, 1, spacing_mm=(1, 1))
    assert np.argwhere(point.to_mask((9, 9))).tolist() == [[3, 0]]
    assert not Finding("mass", -20, 40, 2, 1, spacing_mm=(1, 1)).to_mask((9, 9)).any()


def test_box_without_outline_or_spacing_names_the_spacing():
    with pytest.raises(InputError, match="spacing_mm"):
        Finding("mass", 3, 3, 1, 1).to_mask((9, 9))


def test_box_survives_json():
    report = mammocad.detect(IMAGE, mark_both_kinds)
    restored = Result.from_json(Result("a.png", report).to_json()).report
    assert [finding.box for finding in restored.findings] == [finding.box for finding in report.findings]


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [({"mass": 0.5}, ["calcifications"]), ({"calcifications": 0.7}, ["mass"]), (0.7, [])],
)
def test_threshold_applies_by_kind(threshold, expected):
    report = mammocad.detect(IMAGE, mark_both_kinds, threshold=threshold)
    assert [finding.kind for finding in report.findings] == expected


def test_kind_missing_from_threshold_keeps_the_operating_point():
    detector = mammocad.methods.prepare()
    assert detector.thresholds((0.1, 0.1), {"mass": 0.01}) == detector.model.thresholds | {"mass": 0.01}


@pytest.mark.parametrize(("threshold", "cause"), [({"masses": 0.5}, "'masses'"), ({"mass": 2}, "'mass'")])
def test_invalid_threshold_is_named(threshold, cause):
    with pytest.raises(InputError, match=cause):
        mammocad.detect(IMAGE, mark_both_kinds, threshold=threshold)


def test_kinds_that_are_not_analysed_have_codes():
    image = phantom.simulate(shape=(400, 300), spacing_mm=0.5).image
    assert mammocad.detect(image).not_analysed_codes == {"calcifications": "spacing_too_coarse"}
    assert mammocad.detect(image, "wavelet-kmeans").not_analysed_codes == {
        "calcifications": "kind_not_supported"
    }
    with pytest.raises(InputError) as raised:
        mammocad.detect(image, "tophat-pfcm")
    assert raised.value.code == "spacing_too_coarse"


def test_reprs_are_one_line():
    report = mammocad.detect(IMAGE, mark_both_kinds)
    assert repr(report) == "<Report mark_both_kinds: 1 calcifications, 1 mass, score 0.60>"
    assert repr(report.findings[1]) == "<Finding mass: row 20, col 30, 4.5 mm, score 0.40, malignancy 0.25>"


def test_report_pickled_without_codes_loads():
    report = mammocad.detect(IMAGE, mark_both_kinds)
    del vars(report)["not_analysed_codes"]
    assert pickle.loads(pickle.dumps(report)).not_analysed_codes == {}
