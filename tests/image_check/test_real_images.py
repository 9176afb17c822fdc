"""The image check on real images; the films are of patients on which it was not trained."""

from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image, ImageDraw

import mammocad
from mammocad import InputError, Mammogram, datasets
from mammocad._image_check import check_image

MASS_ROW, MASS_COL, MASS_RADIUS = 709, 338, 56


@pytest.fixture(scope="module")
def film(data):
    return mammocad.io.read_pixels(data / "mini-mias" / "mdb028.png")


@contextmanager
def allow_uncertain_polarity():
    try:
        yield
    except InputError as error:
        assert error.code == "uncertain_polarity"


def detect_mass(pixels, col_offset=0, polarity=None):
    report = mammocad.detect(Mammogram(pixels, 0.2, polarity=polarity))
    best = report.findings[0]
    assert np.hypot(best.row - MASS_ROW, best.col + col_offset - MASS_COL) < MASS_RADIUS
    return report


@pytest.mark.parametrize(
    "name", ["mini-mias", "cbis-ddsm-masses", "cmmd", "cdd-cesm", "cmmd-calcification-crops"]
)
def test_ordinary_images_are_unchanged_and_their_negatives_are_inverted_or_rejected(data, name):
    cases = list(datasets.load(data / name))
    for case in cases[:: len(cases) // 8]:
        image = case.read()
        assert check_image(image).image.pixels is image.pixels, case.name
        if "crops" not in name:
            with allow_uncertain_polarity():
                corrected = check_image(Mammogram(255 - image.pixels, image.spacing_mm)).image
                np.testing.assert_array_equal(corrected.pixels, image.pixels)


@pytest.mark.parametrize("name", ["film-jpeg-12bit-no-spacing.dcm", "ge-presentation-jpeg-lossless.dcm"])
def test_real_dicom_is_unchanged(data, name):
    image = mammocad.read(data / "dicom" / name, 0.05, override=False)
    assert check_image(image).image.pixels is image.pixels


def test_negative_cropped_to_the_breast_gives_the_mass(film):
    report = detect_mass(255 - film[:, 188:790], 188, "stated")
    assert [note.code for note in report.notes] == ["polarity_corrected"]
    with allow_uncertain_polarity():  # without a header, it may be raw intensity
        detect_mass(255 - film[:, 188:790], 188)


def test_negative_region_is_inverted(film):
    region = film[580:836, 210:466]
    np.testing.assert_array_equal(check_image(Mammogram(255 - region, 0.2)).image.pixels, region)


def test_raw_intensity_gives_the_mass_or_is_rejected(film):
    raw = np.linspace(14000, 12000, 836) * np.exp(film[:, 188:] / -64)
    with allow_uncertain_polarity():
        report = detect_mass(np.rint(raw).astype(np.uint16), 188)
        assert [note.code for note in report.notes] == ["raw_intensity_corrected"]


def test_bright_label_does_not_hide_the_mass(film):
    pixels = film.astype(np.uint16) << 4
    pixels[20:120, 700:1000] = 65535
    assert [note.code for note in detect_mass(pixels).notes] == ["bright_label_clipped"]


def test_text_across_the_skin_line_adds_no_finding(film):
    annotated = Image.fromarray(film)
    ImageDraw.Draw(annotated).text(
        (560, 290), "R MLO  ID: TEST-1\n28 kVp  63.5 mAs\n01.01.2000", 255, font_size=13
    )
    assert len(detect_mass(np.asarray(annotated)).findings) == len(detect_mass(film).findings)


@pytest.mark.parametrize("spacing_mm", [0.05, 0.8])
def test_entire_breast_of_impossible_size_is_rejected(film, spacing_mm):
    with pytest.raises(InputError, match="spacing") as raised:
        check_image(Mammogram(film, spacing_mm))
    assert raised.value.code == "implausible_spacing"


def test_breasts_back_to_back_are_rejected(film):
    with pytest.raises(InputError, match="more than one breast"):
        check_image(Mammogram(np.hstack([film[:, 836:176:-1], film[:, 177:837]]), 0.2))


@pytest.mark.parametrize("name", ["D2-0281_MLO_L", "D2-0126_MLO_R"])
def test_breasts_with_one_outline_are_rejected(data, name):
    (image,) = (case.read() for case in datasets.load(data / "cmmd") if name in case.name)
    for directions in ((-1, 1), (1, -1)):
        pixels = np.hstack([image.pixels[:, ::direction] for direction in directions])
        with pytest.raises(InputError, match="more than one breast"):
            check_image(Mammogram(pixels, image.spacing_mm))


@pytest.mark.parametrize("name", ["mdb040", "mdb088"])
@pytest.mark.parametrize(("air", "dtype"), [(14000, np.uint16), (255, np.uint8)])
def test_raw_intensity_that_resembles_a_negative_is_rejected(data, name, air, dtype):
    image = mammocad.io.read_pixels(data / "mini-mias" / f"{name}.png")
    with pytest.raises(InputError) as raised:
        check_image(Mammogram(np.rint(air * np.exp(image * (-4 / 255))).astype(dtype), 0.2))
    assert raised.value.code == "uncertain_polarity"


@pytest.mark.parametrize(
    ("name", "file_name"),
    [("cbis-ddsm-masses", "01798_LEFT_CC"), ("cbis-ddsm-calcifications", "01678_RIGHT_MLO")],
)
def test_ordinary_image_whose_halves_resemble_breasts_is_unchanged(data, name, file_name):
    (image,) = (case.read() for case in datasets.load(data / name) if file_name in case.name)
    assert check_image(image).image.pixels is image.pixels


@pytest.mark.parametrize("padding", [((0, 0), (188, 188)), ((0, 0), (0, 376)), ((150, 150), (300, 300))])
def test_negative_in_black_padding_is_rejected(film, padding):
    with pytest.raises(InputError) as raised:
        check_image(Mammogram(np.pad(255 - film[:, 188:836], padding), 0.2))
    assert raised.value.code == "uncertain_polarity"


def test_breasts_one_above_the_other_are_rejected(film):
    with pytest.raises(InputError, match="more than one breast"):
        check_image(Mammogram(np.vstack([film[:, 177:837]] * 2), 0.2))


def test_mask_and_wrapped_grey_levels_are_rejected(film):
    pixels = film * np.uint16(16) + np.random.default_rng(0).integers(0, 16, film.shape, np.uint16)
    for invalid in (np.uint8(255) * (film > 30), pixels.astype(np.uint8), pixels.byteswap()):
        with pytest.raises(InputError) as raised:
            check_image(Mammogram(invalid, 0.2))
        assert raised.value.code == "invalid_pixels"
