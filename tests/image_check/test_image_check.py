from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import mammocad
from mammocad import Finding, InputError, Mammogram, phantom
from mammocad._image_check import check_image
from mammocad.datasets import Case, Lesion
from mammocad.methods import Detection, TrainableMethod
from mammocad.methods._options import NoOptions

SIMULATED = phantom.simulate(3, shape=(600, 450), spacing_mm=(0.4, 0.38))
IMAGE = SIMULATED.image
PIXELS = IMAGE.pixels
ROWS, COLS = np.indices((600, 450))


def get_codes(image):
    return [note.code for note in check_image(image).image.notes]


def get_rejection_code(image):
    with pytest.raises(InputError) as raised:
        check_image(image)
    return raised.value.code


def draw_text_page():
    page = Image.new("L", (450, 600))
    ImageDraw.Draw(page).text((20, 20), "Exposure 1  28 kVp  60 mAs  1.2 mGy\n" * 20, 255, font_size=22)
    return np.asarray(page)


@pytest.mark.parametrize("view", ["CC", "MLO"])
@pytest.mark.parametrize("spacing_mm", [0.05, 0.2, 0.5, 1, 2])
def test_phantom_of_any_size_is_unchanged(view, spacing_mm):
    image = phantom.simulate(int(20 * spacing_mm), shape=(300, 225), spacing_mm=spacing_mm, view=view).image
    assert check_image(image).image.pixels is image.pixels


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32])
def test_negative_is_inverted_exactly(dtype):
    negative = (4095 - PIXELS).astype(dtype)
    corrected = check_image(replace(IMAGE, pixels=negative)).image
    assert np.ptp(corrected.pixels.astype(float) - PIXELS) == 0
    assert [note.code for note in corrected.notes] == ["polarity_corrected"]
    np.testing.assert_array_equal(negative, 4095 - PIXELS)


def test_padding_of_a_negative_stays_dark():
    padding = COLS > 440
    corrected = check_image(replace(IMAGE, pixels=(4095 - PIXELS) * ~padding, padding=padding)).image
    assert corrected.pixels[padding].max() == corrected.pixels.min()
    assert np.ptp((corrected.pixels.astype(int) - PIXELS)[~padding]) == 0


def test_raw_intensity_is_converted_to_attenuation():
    raw = np.rint(14000 * np.exp(PIXELS / -700)).astype(np.uint16)
    corrected = check_image(replace(IMAGE, pixels=raw)).image
    assert np.corrcoef(corrected.pixels.ravel(), PIXELS.ravel())[0, 1] > 0.999
    assert [note.code for note in corrected.notes] == ["raw_intensity_corrected"]


def test_raw_intensity_with_few_levels_is_rejected():
    raw = np.rint(255 * np.exp(PIXELS / -700)).astype(np.uint8)
    assert get_rejection_code(replace(IMAGE, pixels=raw)) == "uncertain_polarity"


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("f4", 1e-25, 0), ("f4", 1e30, 0), ("f8", 1e-200, 0), ("f8", 1, 1e12)]
)
def test_extreme_float_scale_gives_the_same_findings(dtype, gain, offset):
    expected = mammocad.detect(IMAGE).findings[0]
    actual = mammocad.detect(replace(IMAGE, pixels=(PIXELS * gain + offset).astype(dtype))).findings[0]
    assert (actual.row, actual.col) == pytest.approx((expected.row, expected.col), abs=0.5)
    assert actual.score == pytest.approx(expected.score, abs=0.02)


@pytest.mark.parametrize("label", [np.s_[10:60, 300:440], np.s_[11:14, 401:404], np.s_[:, 400:]])
@pytest.mark.parametrize("value", [16383, 65535])
def test_bright_label_is_clipped_and_tissue_is_unchanged(label, value):
    pixels = PIXELS.copy()
    pixels[label] = value
    corrected = check_image(replace(IMAGE, pixels=pixels)).image
    assert corrected.pixels.max() <= PIXELS.max()
    np.testing.assert_array_equal(corrected.pixels[SIMULATED.breast], PIXELS[SIMULATED.breast])


def test_tissue_far_above_noisy_air_is_not_a_label():
    noise = np.random.default_rng(0).integers(0, 100, PIXELS.shape)
    pixels = np.pad(np.where(SIMULATED.breast, 2000 + PIXELS, 0), ((0, 0), (0, 450))) + np.tile(noise, 2)
    assert "bright_label_clipped" not in get_codes(replace(IMAGE, pixels=pixels.astype(np.uint16)))


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotated_image_gives_the_upright_result_in_stored_coordinates(turns, is_stated):
    spacing_mm = IMAGE.spacing_mm[:: -1 if turns % 2 else 1]
    stored = Mammogram(np.rot90(PIXELS, turns), spacing_mm, quarter_turns=4 - turns if is_stated else None)
    expected, actual = mammocad.detect(IMAGE), mammocad.detect(stored)
    assert (actual.shape, actual.spacing_mm) == (stored.shape, spacing_mm)
    assert (actual.score, actual.density_percent) == (expected.score, expected.density_percent)
    assert [note.code for note in actual.notes] == ["rotation_corrected"]
    mask = actual.findings[0].to_mask(stored.shape)
    np.testing.assert_array_equal(mask, np.rot90(expected.findings[0].to_mask(IMAGE.shape), turns))
    assert mask[round(actual.findings[0].row), round(actual.findings[0].col)]
    malignancy = mammocad.malignancy(IMAGE, expected.findings[0].box)
    assert mammocad.malignancy(stored, actual.findings[0].box) == pytest.approx(malignancy)


class FixedPositionMethod(TrainableMethod):
    """Marks the position of the training lesions, in images of the training shape."""

    name, options_type, requires_mammogram = "fixed-position", NoOptions, True
    coarsest_mm = {"mass": 1}  # noqa: RUF012

    def extract(self, image, options, stages=None):
        if stages is not None:
            stages["Pixels"] = image.pixels
        return {"is_upright": np.array(np.array_equal(image.pixels, PIXELS))}

    def fit(self, examples, options, seed):
        for example in examples:
            assert (example.case.read().shape, example.spacing_mm) == (IMAGE.shape, IMAGE.spacing_mm)
        positions = [(lesion.row, lesion.col) for example in examples for lesion in example.case.lesions]
        return mammocad.Model(self.name, {"position": np.mean(positions, axis=0)}, thresholds={"mass": 0.5})

    def predict(self, features, model, options, stages=None):
        return Detection([Finding("mass", *model.arrays["position"], 4, float(features["is_upright"]))])


def test_cross_validation_analyses_rotated_images_upright():
    cases = []
    for turns in range(4):
        ((row, col),) = np.argwhere(np.rot90((ROWS == 200) & (COLS == 100), turns))
        image = Mammogram(np.rot90(PIXELS, turns), IMAGE.spacing_mm[:: -1 if turns % 2 else 1])
        lesions = [Lesion.circle("mass", row, col, 10)]
        cases.append(Case(str(turns), f"own:{turns}", lesions, reader=lambda image=image: image))
    (results,) = mammocad.evaluate(FixedPositionMethod, cases, folds=2, resamples=1).case_results.values()
    assert [result.list_misses() for result in results] == [[]] * 4


@pytest.mark.parametrize("turns", [1, 2])
def test_stages_of_a_rotated_image_are_in_the_stored_orientation(turns):
    """A stage sheet blanks burnt-in text with a mask in that orientation."""
    stored, stages = Mammogram(np.rot90(PIXELS, turns), 0.4), {}
    model = mammocad.Model(FixedPositionMethod.name, {"position": np.ones(2)})
    mammocad.detect(stored, FixedPositionMethod, model, stages=stages)
    np.testing.assert_array_equal(stages["Pixels"], stored.pixels)


def test_pixels_override_a_wrong_orientation_in_the_header():
    checked = check_image(replace(IMAGE, quarter_turns=1))
    assert (checked.quarter_turns, checked.image.quarter_turns, checked.image.notes) == (0, None, ())


@pytest.mark.parametrize(
    "pixels",
    [
        np.random.default_rng(0).integers(0, 256, (600, 450), np.uint8),
        draw_text_page(),
        (ROWS // 50 + COLS // 50) % 2 * 1.0,
        ROWS * 1.0,
        ((abs(ROWS - 300) < 130) & (COLS < 260)) + 0.1 * (np.hypot(ROWS % 70 - 35, COLS % 70 - 35) < 9),
    ],
    ids=["noise", "text", "checks", "ramp", "test object"],
)
def test_image_without_breast_is_rejected(pixels):
    assert get_rejection_code(Mammogram(pixels, 0.4)) == "no_breast"
    with pytest.raises(InputError, match="no breast"):
        mammocad.malignancy(Mammogram(pixels, 0.4), (100, 100, 40, 40))


@pytest.mark.parametrize("directions", [(-1, 1), (1, -1), (1, 1)])
def test_two_breasts_are_rejected(directions):
    pixels = np.hstack([PIXELS[:, ::direction] for direction in directions])
    assert get_rejection_code(replace(IMAGE, pixels=pixels)) == "multiple_breasts"


def test_region_and_oversized_image_have_notes():
    assert get_codes(replace(IMAGE, pixels=PIXELS[200:360, 80:240])) == ["cropped_region"]
    assert get_codes(replace(IMAGE, spacing_mm=0.7)) == ["unusual_size"]


def mark_brightest_pixel(image):
    return [Finding("mass", *np.unravel_index(image.pixels.argmax(), image.shape), 1, 0.9)]


def test_custom_method_receives_any_array_unchanged():
    received = []
    for pixels in (ROWS * 1e-20, np.rot90(PIXELS)):
        image = Mammogram(pixels, 0.4)
        assert mammocad.detect(image, lambda argument: received.append(argument) or []).notes == ()
        assert received.pop() is image


def test_custom_method_receives_the_positive_of_a_negative():
    expected = mammocad.detect(IMAGE, mark_brightest_pixel).findings[0]
    actual = mammocad.detect(replace(IMAGE, pixels=4095 - PIXELS), mark_brightest_pixel).findings[0]
    assert (actual.row, actual.col) == (expected.row, expected.col)


def test_custom_method_can_require_a_mammogram():
    class Strict:
        requires_mammogram = True
        detect = staticmethod(mark_brightest_pixel)

    with pytest.raises(InputError, match="no breast"):
        mammocad.detect(Mammogram(ROWS * 1.0, 0.4), Strict())
