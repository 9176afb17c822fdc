"""The default method's calcification findings."""

import io

import numpy as np
import pytest
from PIL import Image

import mammocad
from mammocad import Mammogram, filters, phantom
from mammocad.anatomy import segment
from mammocad.methods._default import strips
from mammocad.methods._default.microcalcifications import compute_weights
from mammocad.methods._steps.grouping import Clusters


def detect_clusters(image):
    return [finding for finding in mammocad.detect(image).findings if finding.kind == "calcifications"]


def get_position_mm(finding, image):
    return (np.array([finding.row, finding.col]) + 0.5) * image.spacing_mm


def compress_as_jpeg(pixels):
    stream = io.BytesIO()
    Image.fromarray((pixels // 16).astype(np.uint8)).save(stream, "JPEG", quality=90)
    return np.array(Image.open(stream))


@pytest.fixture(scope="module")
def normal():
    return phantom.simulate(shape=(800, 600), clusters=0, masses=0).image


@pytest.fixture(scope="module")
def abnormal(normal):
    return phantom.add_cluster(normal, (500, 200), 600, radius_mm=3)


@pytest.fixture(scope="module")
def expected(abnormal):
    (finding,) = detect_clusters(abnormal[0])
    return finding


def test_normal_breast_and_its_burnt_in_label_have_no_cluster(normal):
    assert not detect_clusters(normal)


def test_cluster_is_found_once_with_its_microcalcifications_and_outline(abnormal, expected):
    assert np.hypot(expected.row - 500, expected.col - 200) < 8
    assert 2 < expected.radius_mm < 6
    distances = np.linalg.norm(expected.specks[:, None] - abnormal[1].specks, axis=2)
    assert np.mean(distances.min(0) < 1.5) > 0.7
    assert np.mean(distances.min(1) < 1.5) > 0.7
    assert (expected.outline.min(0) < expected.specks.min(0)).all()
    assert (expected.outline.max(0) > expected.specks.max(0)).all()


@pytest.mark.parametrize("count", [1, 2])
def test_two_microcalcifications_are_no_cluster_however_bright(normal, count):
    assert not detect_clusters(phantom.add_cluster(normal, (500, 200), 2000, count=count, radius_mm=3)[0])


@pytest.mark.parametrize(
    "convert",
    [
        lambda p: (p // 16).astype(np.uint8),
        lambda p: p * 3 + 50000,
        lambda p: p.astype(np.int16) - 3000,
        lambda p: p * 1e-9,
        compress_as_jpeg,
    ],
)
def test_cluster_survives_gain_offset_bit_depth_and_jpeg(abnormal, expected, convert):
    (actual,) = detect_clusters(Mammogram(convert(abnormal[0].pixels), 0.2))
    assert actual.score == pytest.approx(expected.score, abs=0.03)
    assert (actual.row, actual.col) == pytest.approx((expected.row, expected.col), abs=3)


@pytest.mark.parametrize("spacing_mm", [(0.05, 0.05), (0.1, 0.1), (0.16, 0.16), (0.2, 0.1)])
def test_cluster_survives_resampling(abnormal, expected, spacing_mm):
    shape = np.rint(np.divide((160, 120), spacing_mm)).astype(int)
    resampled = Mammogram(filters.resize(abnormal[0].pixels, shape), spacing_mm)
    (actual,) = detect_clusters(resampled)
    assert actual.score == pytest.approx(expected.score, abs=0.08)
    assert get_position_mm(actual, resampled) == pytest.approx(get_position_mm(expected, abnormal[0]), abs=1)


def test_large_cluster_and_distant_cluster_are_one_finding_each(normal):
    image = phantom.add_cluster(normal, (500, 180), 700, count=60, radius_mm=11)[0]
    image = phantom.add_cluster(image, (330, 180), 700, radius_mm=3)[0]
    small, large = sorted(detect_clusters(image), key=lambda finding: finding.row)
    assert np.hypot(large.row - 500, large.col - 180) < 15
    assert 9 < large.radius_mm < 14
    assert small.radius_mm < 6


def test_cluster_is_found_in_a_cropped_region(abnormal):
    (finding,) = detect_clusters(Mammogram(abnormal[0].pixels[440:568, 100:260], 0.2))
    assert np.hypot(finding.row - 60, finding.col - 100) < 8


def test_fine_pixels_show_microcalcifications_that_coarse_pixels_lose():
    image = phantom.simulate(shape=(1600, 1200), spacing_mm=0.1, clusters=0, masses=0).image
    assert not detect_clusters(image)
    rng, pixels = np.random.default_rng(0), image.pixels.astype(np.float32)
    y, x = np.ogrid[-6:6:0.1, -6:6:0.1]
    for dy, dx in rng.uniform(-3, 3, (8, 2)):
        pixels[940:1060, 340:460] += 1800 * phantom._render_microcalcification(y - dy, x - dx, 0.2, 0.05, rng)
    (finding,) = detect_clusters(Mammogram(pixels, 0.1))
    assert np.hypot(finding.row - 1000, finding.col - 400) < 30
    assert not detect_clusters(Mammogram(filters.resize(pixels, (800, 600)), 0.2))


@pytest.mark.parametrize("seed", range(3))
def test_simulated_cluster_is_the_only_one_found(seed):
    simulated = phantom.simulate(seed, shape=(900, 700))
    (finding,), lesion = detect_clusters(simulated.image), simulated.lesions[-1]
    assert np.hypot(finding.row - lesion.row, finding.col - lesion.col) < 25


@pytest.mark.parametrize(
    ("name", "row", "col", "radius"),
    [("mdb209", 520, 647, 87), ("mdb249", 515, 544, 48), ("mdb249", 384, 575, 64)],
)
def test_real_cluster_is_found(data, name, row, col, radius):
    findings = detect_clusters(mammocad.read(data / "mini-mias" / f"{name}.png", spacing_mm=0.2))
    assert any(np.hypot(finding.row - row, finding.col - col) < radius for finding in findings)


@pytest.mark.parametrize("spacing_mm", [(0.05, 0.05), (0.1, 0.1), (0.2, 0.1)])
def test_a_spot_of_one_pixel_keeps_its_height_through_resampling(normal, spacing_mm):
    spot = np.zeros(normal.shape, np.float32)
    spot[500, 200] = 1
    image = Mammogram(
        filters.resize(spot, np.rint(np.divide((160, 120), spacing_mm)).astype(int)), spacing_mm
    )
    (strip,) = strips.resample_breast(image, segment(normal), 0.2)
    assert strip.intensity.max() < 0.76
    assert 0.8 < strips._sharpen(strip).intensity.max() < 1.05


def test_pixels_that_were_not_resampled_are_not_sharpened(normal):
    (strip,) = strips.resample_breast(normal, segment(normal), 0.2)
    assert strips._sharpen(strip) is strip


def test_a_chain_of_linking_spots_joins_clusters():
    cols = np.array([0, 1, 2, 9, 16, 23, 24, 25, 32, 39, 40, 41])
    positions = np.column_stack([np.full(12, 7), 2 * cols])
    weights = np.array([1.0, 1, 1, 1, 1, 3, 3, 3, 1, 2, 2, 2])
    clusters = Clusters(positions, weights, (1, 0.5), radius_mm=2)
    clusters.join(cols != 32, 8)
    assert clusters.sizes.tolist() == [6, 3]
    assert clusters.evidence.tolist() == [9, 6]
    assert clusters.centres == pytest.approx(np.array([(7, 36.5), (7, 80)]))
    assert clusters.radius_mm == pytest.approx([18.75, 1.5])


def test_weights_are_capped_and_two_peaks_on_one_spot_count_once():
    positions_mm = np.array([(0, 0), (0, 0.4), (2, 0), (0, 2)])
    assert compute_weights(positions_mm, np.array([50.0, 40, 9, -3])).tolist() == [5, 0, 5, 0]


def test_spots_scattered_over_the_breast_count_less():
    scattered = 10.0 * np.argwhere(np.ones((10, 10)))
    logits = np.full(100, 2.0)
    assert compute_weights(scattered, logits)[0] < compute_weights(scattered[:3], logits[:3])[0] - 2


@pytest.mark.parametrize("spacing_mm", [0.05, 0.07, 0.1])
def test_an_enlarged_image_is_not_searched_for_fine_spots(normal, spacing_mm):
    region = normal.pixels[400:600, 100:300]
    image = Mammogram(filters.resize(region, [round(40 / spacing_mm)] * 2), spacing_mm)
    (strip,) = strips.resample_breast(image, segment(image), 0.1)
    assert not strips._has_fine_detail(strip)


def test_strips_find_what_one_view_finds(abnormal, expected, monkeypatch):
    image = abnormal[0]
    monkeypatch.setattr(strips, "_STRIP_CELL_COUNT", 150)
    assert len(list(strips.resample_breast(image, segment(image), 0.2))) > 20
    (actual,) = detect_clusters(image)
    assert actual.score == pytest.approx(expected.score, abs=0.02)
    assert (actual.row, actual.col) == pytest.approx((expected.row, expected.col), abs=3)
