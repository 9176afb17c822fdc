"""What every published method must do."""

import dataclasses
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

import mammocad
from mammocad import InputError, Mammogram, datasets, filters, methods, phantom
from mammocad.datasets import Lesion
from mammocad.scoring import within
from mammocad.training.published import METHODS

every_method = pytest.mark.parametrize("method", METHODS)
CALCIFICATION_METHODS = ("tophat-pfcm", "tophat-kmeans")


@cache
def simulated():
    return phantom.simulate(3, shape=(800, 601), density=0.15)


def detect_all(image, method, **settings):
    return mammocad.detect(image, method, threshold=0, **settings).findings


def to_array(findings):
    return np.array([(f.row, f.col, f.radius_mm, f.score) for f in findings]).reshape(-1, 4)


def is_on_lesion(lesion, finding, scale=(1, 1), shift=(0, 0)):
    vertical, horizontal = (np.array([finding.row, finding.col]) + shift) * scale - (lesion.row, lesion.col)
    return finding.kind == lesion.kind and np.hypot(vertical, horizontal) * 0.2 <= max(lesion.radius_mm, 5)


def get_lesion(method):
    kind = "calcifications" if method in CALCIFICATION_METHODS else "mass"
    return next(lesion for lesion in simulated().lesions if lesion.kind == kind)


@every_method
def test_detect_is_mirror_equivariant(method):
    image = simulated().image
    last = image.shape[1] - 1
    stages, mirrored_stages = {}, {}
    detected = detect_all(image, method, stages=stages)
    mirrored = detect_all(Mammogram(image.pixels[:, ::-1], 0.2), method, stages=mirrored_stages)
    assert detected
    np.testing.assert_allclose(
        to_array(mirrored) * (1, -1, 1, 1) + (0, last, 0, 0), to_array(detected), atol=1e-6
    )
    for actual, other in zip(detected, mirrored, strict=True):
        points = "outline" if actual.kind == "mass" else "specks"
        np.testing.assert_allclose(
            getattr(other, points) * (1, -1) + (0, last), getattr(actual, points), atol=1e-3
        )
        assert actual.features
        assert np.isfinite(list(actual.features.values())).all()
    assert len(stages) >= 3
    for title, rendering in stages.items():
        assert rendering.shape[0] / rendering.shape[1] == pytest.approx(800 / 601, rel=0.03)
        if "bands" not in title:
            np.testing.assert_array_equal(mirrored_stages[title][:, ::-1], rendering)


@every_method
def test_detect_is_invariant_to_bit_depth_and_offset(method):
    pixels = simulated().image.pixels
    best = to_array(detect_all(simulated().image, method))[0]
    for other in (pixels * 8 + 5000, (pixels - 2048.0).astype(np.int16), pixels / 4096, pixels + 1e11):
        np.testing.assert_allclose(
            to_array(detect_all(Mammogram(other, 0.2), method))[0], best, rtol=0.02, atol=0.01
        )


@pytest.mark.parametrize("method", [name for name in METHODS if name != "wavelet-pnn"])
def test_detect_finds_lesion_in_full_cropped_and_anisotropic_images(method):
    image, lesion = simulated().image, get_lesion(method)

    def best(image):
        return next(f for f in detect_all(image, method) if f.kind == lesion.kind)

    assert is_on_lesion(lesion, best(image))
    oblong = Mammogram(filters.resize(image.pixels, (1600, 751)), (0.1, 0.16))
    assert is_on_lesion(lesion, best(oblong), scale=(0.5, 0.8))
    top, left = int(lesion.row) - 110, max(int(lesion.col) - 130, 0)
    assert is_on_lesion(
        lesion, best(Mammogram(image.pixels[top : top + 256, left : left + 256], 0.2)), shift=(top, left)
    )


@every_method
def test_detect_ignores_labels_and_padding(method):
    synthetic = simulated()
    padding = np.zeros(synthetic.image.shape, bool)
    padding[:, :40] = True
    findings = detect_all(Mammogram(synthetic.image.pixels * ~padding, 0.2, padding=padding), method)
    assert findings
    assert all((synthetic.breast & ~padding)[round(f.row), round(f.col)] for f in findings)


@every_method
@pytest.mark.parametrize("shape", [(25, 25), (26, 140), (131, 77)])
def test_detect_handles_small_and_flat_regions(method, shape):
    flat = np.full(shape, 100, np.uint8)
    flat[12, 12] = 101
    for pixels in (flat, np.random.default_rng(0).integers(90, 110, shape, np.uint8)):
        report = mammocad.detect(Mammogram(pixels, 0.2), method, threshold=0, stages={})
        assert 0 <= report.score <= 1
        assert all(0 <= f.row < shape[0] and 0 <= f.col < shape[1] for f in report.findings)


@every_method
def test_detect_rejects_tiny_region(method):
    with pytest.raises(InputError, match="too small"):
        mammocad.detect(Mammogram(np.eye(8, dtype=np.uint8), 0.2), method)


@every_method
def test_malignancy_is_none_unless_trained(method):
    image, lesion = simulated().image, get_lesion("region-pnn")
    malignancies = [f.malignancy for f in detect_all(image, method)]
    malignancies.append(mammocad.malignancy(image, (lesion.row - 50, lesion.col - 50, 100, 100), method))
    assert all(
        0 <= probability <= 1 if method == "region-pnn" else probability is None
        for probability in malignancies
    )


@every_method
def test_options_reject_negative_value(method):
    options_type = methods.get(method).options_type
    for field in dataclasses.fields(options_type):
        with pytest.raises(InputError, match=field.name):
            methods._options.build(options_type, [f"{field.name}=-1"], {})


def test_detect_rejects_changed_training_option():
    with pytest.raises(InputError, match=r"hidden.*train"):
        mammocad.detect(simulated().image, "tophat-pfcm", options={"hidden": 3})


def test_detect_does_not_import_scikit_learn():
    script = f"""
import sys, mammocad
from mammocad import phantom
image = phantom.simulate(shape=(400, 300)).image
for method in {METHODS}:
    mammocad.detect(image, method)
assert not {{"sklearn", "scipy", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@every_method
def test_detect_analyses_real_dicom_images(method, data):
    for name, spacing in (("ge-presentation-jpeg-lossless", None), ("film-jpeg-12bit-no-spacing", 0.05)):
        image = _read(data / "dicom" / f"{name}.dcm", spacing)
        findings = to_array(detect_all(image, method))
        assert len(findings)
        assert ((findings[:, :2] >= 0) & (findings[:, :2] < image.shape)).all()


_read = cache(mammocad.read)


@pytest.mark.parametrize("method", CALCIFICATION_METHODS)
@pytest.mark.parametrize(
    ("name", "circles"), [("mdb209", [(647, 503, 87)]), ("mdb249", [(544, 508, 48), (575, 639, 64)])]
)
def test_detect_marks_held_out_clusters(method, name, circles, data):
    findings = to_array(mammocad.detect(_read(data / "mini-mias" / f"{name}.png", 0.2), method).findings)
    for x, y, radius in circles:
        lesion = Lesion.circle("calcifications", 1023 - y, x, radius)
        assert within(lesion, findings[:, 0], findings[:, 1], (0.2, 0.2)).any()


@pytest.mark.parametrize("method", CALCIFICATION_METHODS)
def test_detect_finds_cluster_despite_dust(method):
    pixels, lesion = simulated().image.pixels.copy(), get_lesion(method)
    for row in range(100, 600, 70):
        pixels[row : row + 3, 60:63] += 6000
    assert any(
        is_on_lesion(lesion, detected)
        for detected in mammocad.detect(Mammogram(pixels, 0.2), method).findings
    )


@pytest.mark.parametrize("method", [*CALCIFICATION_METHODS, "region-pnn"])
def test_detect_marks_cluster_in_small_roi(method):
    lesion = get_lesion(CALCIFICATION_METHODS[0])
    region = simulated().image.pixels[int(lesion.row) - 28 :, int(lesion.col) - 28 :][:56, :56]
    assert "calcifications" in {
        detected.kind for detected in mammocad.detect(Mammogram(region, 0.2), method).findings
    }


@pytest.mark.parametrize("method", [*CALCIFICATION_METHODS, "region-pnn"])
def test_normal_rois_average_under_one_false_cluster(method, data):
    images = [
        case.read().pixels
        for case in datasets.load(data / "mini-mias")
        if case.normal and case.name < "mdb040"
    ]
    regions = [Mammogram(pixels[480:736, 384:640], 0.2) for pixels in images]
    marks = [detected.kind for region in regions for detected in mammocad.detect(region, method).findings]
    assert marks.count("calcifications") < len(regions)
