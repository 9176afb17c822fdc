import numpy as np
import pytest

import mammocad
from mammocad import InputError, Mammogram, datasets, filters, phantom
from mammocad.anatomy import segment
from mammocad.anatomy._training.data import load_labelled_films
from mammocad.model import Model
from mammocad.training.anatomy import score_films

SPACING_MM = 0.4


def compute_dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.fixture(scope="module")
def expected():
    return phantom.simulate(shape=(600, 450), spacing_mm=SPACING_MM)


@pytest.fixture(scope="module")
def actual(expected):
    return segment(expected.image)


def test_segment_matches_a_simulated_breast(expected, actual):
    assert compute_dice(actual.breast, expected.breast) > 0.96
    assert compute_dice(actual.pectoral, expected.pectoral) > 0.92
    assert not (actual.pectoral & ~actual.breast).any()
    assert not (actual.dense & (actual.pectoral | ~actual.breast)).any()


def test_nipple_is_located_at_any_shape(expected, actual):
    assert actual.nipple == pytest.approx(expected.nipple, abs=5 / SPACING_MM)
    assert actual.at((300, 900)).nipple == pytest.approx(np.multiply(actual.nipple, (0.5, 2)), abs=0.6)


def test_craniocaudal_view_has_no_muscle():
    assert not segment(
        phantom.simulate(shape=(600, 450), spacing_mm=SPACING_MM, view="CC").image
    ).pectoral.any()


def test_density_rises_with_the_simulated_density():
    images = (phantom.simulate(shape=(300, 225), spacing_mm=0.8, density=d).image for d in (0, 0.4, 0.9))
    fatty, mixed, dense = (segment(image).density_percent for image in images)
    assert 0 <= fatty < mixed - 5 < dense - 10 < 90


def test_dense_mask_has_the_area_of_density_percent(actual):
    fraction = actual.dense.sum() / (actual.breast > actual.pectoral).sum()
    assert 100 * fraction == pytest.approx(actual.density_percent, abs=2)


def test_mirrored_image_has_mirrored_masks(expected, actual):
    mirrored = segment(Mammogram(expected.image.pixels[:, ::-1], SPACING_MM))
    assert np.count_nonzero(mirrored.breast[:, ::-1] != actual.breast) <= 2
    assert np.count_nonzero(mirrored.pectoral[:, ::-1] != actual.pectoral) <= 2
    assert mirrored.nipple == pytest.approx((actual.nipple[0], 449 - actual.nipple[1]), abs=0.01)
    assert mirrored.density_percent == pytest.approx(actual.density_percent, abs=0.01)


@pytest.mark.parametrize(
    "convert",
    [
        lambda p: (p // 16).astype(np.uint8),
        lambda p: p * 15 + 1000,
        lambda p: p.astype(np.int16) - 3000,
        lambda p: p * 1e-9,
    ],
)
def test_segment_is_invariant_to_gain_offset_and_bit_depth(expected, actual, convert):
    other = segment(Mammogram(convert(expected.image.pixels), SPACING_MM))
    assert compute_dice(other.breast, actual.breast) > 0.995
    assert compute_dice(other.pectoral, actual.pectoral) > 0.99
    assert other.density_percent == pytest.approx(actual.density_percent, abs=1)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_segment_finds_a_rotated_breast(expected, turns):
    rotated = segment(Mammogram(np.rot90(expected.image.pixels, turns), SPACING_MM))
    assert compute_dice(np.rot90(rotated.breast, -turns), expected.breast) > 0.95


def test_anisotropic_pixels_match_masks_at_that_shape(expected, actual):
    squeezed = segment(
        Mammogram(filters.resize(expected.image.pixels, (300, 450)), (2 * SPACING_MM, SPACING_MM))
    )
    assert compute_dice(squeezed.breast, actual.at((300, 450)).breast) > 0.995
    assert compute_dice(squeezed.at((600, 450)).pectoral, actual.pectoral) > 0.99


@pytest.mark.parametrize("padding_value", [0, 65535])
def test_labels_white_edges_and_padding_are_excluded(expected, padding_value):
    pixels = np.pad(expected.image.pixels, ((0, 0), (70, 0)), constant_values=padding_value)
    pixels[:, -25:] = pixels[-12:, 70:] = pixels[60:120, 380:420] = 4095
    padding = np.zeros(pixels.shape, bool)
    padding[:, :70] = True
    actual = segment(Mammogram(pixels, SPACING_MM, padding=padding))
    assert compute_dice(actual.breast[:, 70:], expected.breast) > 0.96
    assert not actual.breast[padding | (pixels == 4095)].any()
    assert not actual.breast[:60, 380:].any()  # the burnt-in lettering
    assert not actual.at((60, 52)).breast[:, :7].any()


@pytest.mark.parametrize("corner", [(200, 60), (300, 100), (380, 40), (40, 0)])
def test_region_of_tissue_is_all_breast(expected, corner):
    region = segment(Mammogram(expected.image.pixels[corner[0] :, corner[1] :][:128, :128], SPACING_MM))
    assert region.breast.all()
    assert not region.pectoral.any()
    assert region.density_percent is region.density_category is region.nipple is None


def test_region_across_the_skin_excludes_its_air(expected):
    window = np.s_[180:308, 190:318]
    assert (
        compute_dice(
            segment(Mammogram(expected.image.pixels[window], SPACING_MM)).breast, expected.breast[window]
        )
        > 0.9
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (64, 64)])
def test_noise_and_tiny_images_are_all_breast(shape):
    assert segment(Mammogram(np.random.default_rng(0).normal(size=shape), 0.2)).breast.all()


def test_segment_rejects_an_array():
    with pytest.raises(InputError, match="Mammogram"):
        segment(np.eye(9))


def test_masks_match_the_labels_of_held_out_films(data):
    directory, model = data / "ddsm-anatomy", Model.shipped("anatomy")
    assert not any(model.training.includes(case) for case in load_labelled_films(directory)[1])
    scores = score_films(directory, model)
    assert scores["breast Dice"].mean() > 0.97
    assert scores["muscle Dice"].mean() > 0.93
    assert np.corrcoef(scores["density"], scores["labelled density"])[0, 1] > 0.7


def test_label_and_white_frame_of_a_real_film_are_excluded(data):
    actual = segment(mammocad.read(data / "dicom/film-jpeg-12bit-no-spacing.dcm", spacing_mm=0.05))
    assert actual.breast[1800, 1000]
    assert actual.pectoral[600, 300]
    assert not actual.breast[:, 2200:].any()
    assert not actual.breast[4630:].any()


@pytest.mark.parametrize(("name", "step"), [("cmmd", 6), ("cdd-cesm", 3)])
def test_masks_and_density_hold_on_digital_images(data, name, step):
    cases = [case for case in datasets.load(data / name) if case.split == "validation" and case.density][
        ::step
    ]
    results = []
    for case in cases:
        image = case.read()
        results.append(result := segment(image))
        assert compute_dice(result.breast, filters.gaussian(image.pixels, 4) > 3) > 0.9
        assert all(result.breast[round(lesion.row), round(lesion.col)] for lesion in case.lesions)
    has_muscle = np.array([result.pectoral.any() for result in results])
    assert np.mean(has_muscle == [case.view == "MLO" for case in cases]) > 0.8
    percents, categories = [each.density_percent for each in results], [case.density_index for case in cases]
    assert np.corrcoef(percents, categories)[0, 1] > 0.55
