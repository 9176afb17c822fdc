"""The whole default method, and its masses, through the public calls."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import mammocad
from mammocad import Mammogram, filters, phantom
from mammocad.model import Model

ROUNDING = 1e-3


@pytest.fixture(scope="module")
def simulated():
    return phantom.simulate(shape=(900, 700))


@pytest.fixture(scope="module")
def mass(simulated):
    return next(lesion for lesion in simulated.lesions if lesion.kind == "mass")


@pytest.fixture(scope="module")
def expected(simulated):
    return detect_best_mass(simulated.image)


@pytest.fixture(scope="module")
def normal():
    return phantom.simulate(
        shape=(660, 500), spacing_mm=0.3, clusters=0, masses=0, density=0.2, view="CC"
    ).image


def detect_best_mass(image, threshold=None):
    return next(
        finding for finding in mammocad.detect(image, threshold=threshold).findings if finding.kind == "mass"
    )


def compute_box(finding):
    corner = finding.outline.min(axis=0)
    return (*corner + 0.5, *np.ptp(finding.outline, axis=0))


def test_detect_marks_each_simulated_lesion_and_nothing_else(simulated):
    report = mammocad.detect(simulated.image)
    assert sorted(finding.kind for finding in report.findings) == ["calcifications", "mass"]
    for lesion in simulated.lesions:
        finding = next(finding for finding in report.findings if finding.kind == lesion.kind)
        assert np.hypot(finding.row - lesion.row, finding.col - lesion.col) * 0.2 < 3
        assert 0 < finding.malignancy < 1
    assert 0 < report.density_percent < 100
    assert not report.not_analysed


@pytest.mark.parametrize(
    ("radius_mm", "contrast"), [(2.5, 900), (5, 1000), (10, 1200), (20, 1800), (30, 2400)]
)
def test_detect_measures_size_and_outline_from_5_to_60_mm(normal, radius_mm, contrast):
    image, lesion = phantom.add_mass(normal, (330, 190), contrast, radius_mm=radius_mm, spicules=0)
    # The default threshold, which is set on digital normals, lies above the score of a 5 mm mass.
    finding = detect_best_mass(image, 0.3 if radius_mm < 3 else None)
    assert np.hypot(finding.row - lesion.row, finding.col - lesion.col) * 0.3 < max(2, radius_mm / 4)
    assert finding.radius_mm == pytest.approx(radius_mm, rel=0.2, abs=1.2)
    np.testing.assert_allclose(compute_box(finding), compute_box(lesion), atol=max(3, radius_mm / 2) / 0.3)


def test_spicules_raise_malignancy(normal):
    smooth, spiculated = (
        mammocad.malignancy(phantom.add_mass(normal, (330, 190), 450, spicules=n)[0], (297, 157, 66, 66))
        for n in (0, 40)
    )
    assert 0 < smooth < spiculated < 1


def test_finding_malignancy_agrees_with_that_of_its_box(simulated, mass, expected):
    assert mammocad.malignancy(simulated.image, compute_box(mass)) == pytest.approx(
        expected.malignancy, abs=0.15
    )


def test_a_threshold_only_drops_findings(simulated):
    everything = mammocad.detect(simulated.image, threshold=0)
    assert all(f.outline is not None and f.malignancy for f in everything.findings)
    for threshold in (*(f.score for f in everything.findings if f.kind == "mass"), 1):
        report = mammocad.detect(simulated.image, threshold=threshold)
        assert report.score == everything.score
        assert [(f.score, f.radius_mm, f.malignancy) for f in report.findings] == [
            (f.score, f.radius_mm, f.malignancy) for f in everything.findings if f.score >= threshold
        ]


def test_a_mirror_image_gives_exactly_mirrored_results(simulated, mass):
    image, stages, mirrored_stages = simulated.image, {}, {}
    mirror, last = Mammogram(image.pixels[:, ::-1], 0.2), image.shape[1] - 1
    findings = mammocad.detect(image, threshold=0, stages=stages).findings
    mirrored = mammocad.detect(mirror, threshold=0, stages=mirrored_stages).findings
    for one, other in zip(findings, mirrored, strict=True):
        assert (one.score, one.malignancy, one.row, last - one.col) == (
            other.score,
            other.malignancy,
            other.row,
            other.col,
        )
        for points, others in ((one.outline, other.outline), (one.specks, other.specks)):
            if points is not None:
                np.testing.assert_allclose(points * (1, -1) + (0, last), others)
    assert len(stages) >= 3
    for title, plane in stages.items():
        np.testing.assert_array_equal(plane[:, ::-1], mirrored_stages[title])
    top, left, height, width = np.rint(compute_box(mass))
    assert mammocad.malignancy(image, (top, left, height, width)) == mammocad.malignancy(
        mirror, (top, last + 1 - left - width, height, width)
    )


@pytest.mark.parametrize(
    ("convert", "tolerance"),
    [
        (lambda pixels: pixels * np.uint16(16), ROUNDING),
        (lambda pixels: pixels + np.uint16(30_000), ROUNDING),
        (lambda pixels: pixels / 4095 - 0.5, ROUNDING),
        (lambda pixels: (pixels >> 4).astype(np.uint8), 0.03),
    ],
    ids=["gain", "offset", "float", "8 bits"],
)
def test_gain_offset_and_bit_depth_do_not_matter(simulated, expected, convert, tolerance):
    finding = detect_best_mass(Mammogram(convert(simulated.image.pixels), 0.2))
    assert (finding.score, finding.malignancy) == pytest.approx(
        (expected.score, expected.malignancy), abs=tolerance
    )
    assert (finding.row, finding.col) == pytest.approx((expected.row, expected.col), abs=1)


@pytest.mark.parametrize("spacing_mm", [(0.05, 0.05), (0.1, 0.1), (0.3, 0.16), (0.5, 0.5)])
def test_the_mark_survives_resampling(simulated, expected, spacing_mm):
    shape = np.rint(np.multiply(simulated.image.shape, 0.2) / spacing_mm).astype(int)
    finding = detect_best_mass(Mammogram(filters.resize(simulated.image.pixels, tuple(shape)), spacing_mm))
    position_mm = np.multiply((finding.row, finding.col), spacing_mm)
    np.testing.assert_allclose(position_mm, (expected.row * 0.2, expected.col * 0.2), atol=1)
    assert finding.radius_mm == pytest.approx(expected.radius_mm, rel=0.1)
    assert finding.score == pytest.approx(expected.score, abs=0.1)


def test_coarse_pixels_are_analysed_for_masses_alone(normal):
    report = mammocad.detect(normal)
    assert list(report.thresholds) == ["mass"]
    assert "too coarse" in report.not_analysed["calcifications"]
    assert {finding.kind for finding in mammocad.detect(normal, threshold=0).findings} == {"mass"}
    assert not report.findings


def test_a_label_beside_the_breast_changes_nothing(simulated, expected):
    pixels = simulated.image.pixels.copy()
    pixels[-90:-30, -90:-30] = pixels.max()
    findings = mammocad.detect(Mammogram(pixels, 0.2), threshold=0).findings
    assert all(finding.row < 800 or finding.col < 600 for finding in findings)
    assert detect_best_mass(Mammogram(pixels, 0.2)).score == pytest.approx(expected.score, abs=0.03)


def test_detect_finds_the_mass_in_a_cropped_region(simulated, mass):
    top, left = round(mass.row) - 128, round(mass.col) - 128
    finding = detect_best_mass(Mammogram(simulated.image.pixels[top : top + 256, left : left + 256], 0.2))
    assert (finding.row, finding.col) == pytest.approx((128, 128), abs=15)


@pytest.mark.parametrize("shape", [(25, 25), (60, 140), (141, 139)])
def test_small_noise_gets_no_mark_and_any_box_a_probability(shape):
    """Larger noise is rejected by the image check."""
    image = Mammogram(np.random.default_rng(0).integers(100, 120, shape, np.uint8), 0.2)
    assert not mammocad.detect(image).findings
    for box in ((0, 0, 1e-3, 1e-3), (-4, -4, 8, 8), (0, 0, *shape), (shape[0] - 2, shape[1] - 2, 4, 4)):
        assert 0 < mammocad.malignancy(image, box) < 1


def test_a_region_too_small_to_analyse_is_rejected():
    with pytest.raises(mammocad.InputError, match="too small"):
        mammocad.detect(Mammogram(np.eye(8), 0.2))


def test_detect_rejects_a_model_with_the_networks_of_version_0_1(simulated):
    outdated = Model("default", {"evened_finder.graph": np.zeros(1)}, thresholds={"mass": 0.4})
    for call in (mammocad.detect, partial(mammocad.malignancy, box=(0, 0, 9, 9))):
        with pytest.raises(mammocad.InputError, match="retrain") as error:
            call(simulated.image, model=outdated)
        assert error.value.code == "outdated_model"


@pytest.mark.parametrize("index", [0, 1])
def test_malignancy_without_kind_rates_the_lesion_as_what_it_is(simulated, index):
    lesion = simulated.lesions[index]
    side = 2 * lesion.radius_mm / 0.2
    box = (lesion.row - side / 2, lesion.col - side / 2, side, side)
    by_kind = {
        kind: mammocad.malignancy(simulated.image, box, kind=kind) for kind in ("mass", "calcifications")
    }
    assert len(set(by_kind.values())) == 2
    assert mammocad.malignancy(simulated.image, box) == by_kind[lesion.kind]


def test_concurrent_detections_are_identical(simulated, expected):
    with ThreadPoolExecutor(3) as pool:
        results = {(f.score, f.row, f.malignancy) for f in pool.map(detect_best_mass, [simulated.image] * 3)}
    assert results == {(expected.score, expected.row, expected.malignancy)}


def test_saved_model_detects_with_its_own_thresholds(simulated, tmp_path):
    shipped = mammocad.methods.prepare().model
    replace(shipped, thresholds={**shipped.thresholds, "mass": 1.0}).save(tmp_path / "own.npz")
    report = mammocad.detect(simulated.image, model=tmp_path / "own.npz")
    assert [finding.kind for finding in report.findings] == ["calcifications"]


def test_detection_imports_no_training_library():
    code = (
        "import sys, mammocad, numpy; mammocad.detect(mammocad.Mammogram(numpy.eye(200), 0.2));"
        "assert not {'torch', 'sklearn', 'scipy', 'cv2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_model_records_the_patients_of_all_its_parts(data):
    cases = [*mammocad.datasets.load(data / "mini-mias"), *mammocad.datasets.load(data / "cbis-ddsm-masses")]
    default, *parts = (Model.shipped(name).training for name in ("default", "image-check", "anatomy"))
    seen = [case for case in cases if any(part.includes(case) for part in parts)]
    assert seen
    assert all(map(default.includes, seen))


def test_detect_marks_the_mass_in_the_12_bit_film(data):
    finding = detect_best_mass(mammocad.read(data / "dicom/film-jpeg-12bit-no-spacing.dcm", spacing_mm=0.05))
    assert np.hypot(finding.row - 1800, finding.col - 1000) * 0.05 < finding.radius_mm
