"""Shutters, collimators, coloured annotation, stale windows and orientation tags."""

import io

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageOps

from dicom_files import make_dataset, make_lut, make_pixels
from mammocad import InputError, phantom, read

PIXELS = make_pixels((256, 200))
ROWS, COLS = np.indices(PIXELS.shape) + 1


def build_rectangle(device, left, right, upper, lower):
    edges = {"LeftVertical": left, "RightVertical": right, "UpperHorizontal": upper, "LowerHorizontal": lower}
    return {f"{device}Shape": "RECTANGULAR"} | {f"{device}{name}Edge": edge for name, edge in edges.items()}


@pytest.mark.parametrize(
    ("attributes", "outside"),
    [
        (build_rectangle("Shutter", 21, 200, 1, 240), (COLS < 21) | (ROWS > 240)),
        (build_rectangle("Shutter", 200, 21, 256, 1), COLS < 21),
        (build_rectangle("Collimator", 20, 201, 0, 241), (COLS < 21) | (ROWS > 240)),
        (
            {
                "ShutterShape": "CIRCULAR",
                "CenterOfCircularShutter": [130, 60],
                "RadiusOfCircularShutter": 130,
            },
            np.hypot(ROWS - 130, COLS - 60) > 130,
        ),
        (
            {"CollimatorShape": "POLYGONAL", "VerticesOfThePolygonalCollimator": [1, 1, 1, 200, 200, 1]},
            ROWS + COLS > 201,
        ),
    ],
)
def test_read_masks_pixels_outside_shutter_and_collimator(attributes, outside):
    image = read(make_dataset(np.where(outside, 4095, PIXELS).astype(np.uint16), **attributes))
    assert_array_equal(image.padding, outside)
    assert_array_equal(image.pixels, PIXELS * ~outside)
    assert image.notes == ()


def test_read_excludes_collimated_pixels_from_raw_conversion():
    intensity = np.rint(4000 * np.exp(-(PIXELS / 1500))).astype(np.uint16)
    expected = read(make_dataset(intensity, PresentationIntentType="FOR PROCESSING")).pixels[:, :169]
    intensity[:, 170:] = 5
    intensity[:, 169] = 4000  # the penumbra
    collimator = build_rectangle("Collimator", 0, 170, 0, 257)
    image = read(make_dataset(intensity, PresentationIntentType="FOR PROCESSING", **collimator))
    assert_array_equal(image.pixels, np.pad(expected, ((0, 0), (0, 31))))


@pytest.mark.parametrize(
    "attributes",
    [
        build_rectangle("Collimator", 100, 201, 0, 257),  # stale: it covers tissue and air
        build_rectangle("Collimator", 1, 200, 1, 256),
        build_rectangle("Shutter", 0, 0, 0, 0),
        build_rectangle("Shutter", 900, 950, 1, 256),
        {"ShutterShape": ["RECTANGULAR", "CIRCULAR", "POLYGONAL"]},
    ],
)
def test_read_ignores_stale_or_invalid_shapes(attributes):
    assert read(make_dataset(PIXELS, **attributes)).padding is None


def test_read_notes_shutter_that_hides_tissue():
    image = read(make_dataset(PIXELS, **build_rectangle("Shutter", 100, 200, 1, 256)))
    assert image.padding[:, :99].all() and [note.code for note in image.notes] == ["shutter"]


@pytest.mark.parametrize(
    ("attributes", "is_used"),
    [
        ({"WindowCenter": 2000, "WindowWidth": 400}, True),
        ({"WindowCenter": 2048, "WindowWidth": 4096}, True),
        ({"WindowCenter": 128, "WindowWidth": 256}, False),
        ({"WindowCenter": 3500, "WindowWidth": 500}, False),
        ({"WindowCenter": 32768, "WindowWidth": 65536}, False),
        ({"VOILUTSequence": make_lut(range(256))}, False),
    ],
)
def test_read_discards_window_that_shows_no_tissue(attributes, is_used):
    assert (read(make_dataset(PIXELS, **attributes)).display is not None) == is_used


@pytest.fixture(scope="module")
def breast():
    pixels = phantom.simulate().image.pixels.astype(float)
    return np.rint(255 * (pixels - pixels.min()) / np.ptp(pixels)).astype(np.uint8)


@pytest.mark.parametrize("colour", ["red", "yellow", "cyan"])
def test_read_interpolates_under_coloured_lines(breast, colour):
    canvas = Image.fromarray(breast).convert("RGB")
    ImageDraw.Draw(canvas).ellipse((150, 500, 290, 640), outline=colour, width=3)
    ImageDraw.Draw(canvas).rectangle((60, 400, 330, 700), outline=colour, width=2)
    is_drawn = np.ptp(canvas, axis=2) > 0
    image = read(imagecodecs.png_encode(np.asarray(canvas)), 0.2)
    errors = np.abs(image.pixels.astype(int) - breast)
    assert errors[is_drawn].mean() < 5 and np.count_nonzero(errors) < 4 * is_drawn.sum()
    assert [note.code for note in image.notes] == ["coloured_annotation"]


def test_read_rejects_coloured_area_only_on_tissue(breast):
    def read_with_patch(index):
        samples = np.dstack([breast] * 3)
        samples[index] = 255, 0, 0
        return read(imagecodecs.png_encode(samples), 0.2)

    assert read_with_patch(np.s_[:60, -60:]).pixels[:60, -60:].max() < 40
    with pytest.raises(InputError, match="12 mm wide") as caught:
        read_with_patch(np.s_[540:600, 200:260])
    assert caught.value.code == "coloured_annotation"


@pytest.mark.parametrize("file_format", ["jpeg", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_quarter_turns_follow_orientation_tag(file_format, orientation):
    pixels = np.zeros((32, 48), np.uint8)
    pixels[:8, :8] = 255
    stored, file = Image.fromarray(pixels), io.BytesIO()
    stored.getexif()[274] = orientation
    stored.save(file, file_format, exif=stored.getexif())
    image = read(file.getvalue(), 0.1)
    actual, expected = np.rot90(image.pixels, image.quarter_turns or 0), ImageOps.exif_transpose(stored)
    assert_array_equal((actual > 128).any(axis=1), np.asarray(expected).any(axis=1))
