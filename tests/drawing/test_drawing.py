from itertools import combinations

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageColor, ImageDraw

from dicom_files import make_file_bytes, make_pixels
from mammocad import Finding, Mammogram, drawing, phantom, read
from mammocad.drawing._marks import compute_mark_radius_mm
from mammocad.drawing._overlay import encode_page_jpeg
from mammocad.findings import KINDS


def measure_extent(drawn, kind):
    """Return the last row and the first and last column of a kind's mark; its label is above it."""
    rows, cols = np.nonzero((np.asarray(drawn) == ImageColor.getrgb(drawing.COLOURS[kind])).all(axis=2))
    return rows.max(), cols.min(), cols.max()


@pytest.mark.parametrize("kind", ["mass", "calcifications"])
@pytest.mark.parametrize(
    ("spacing", "longest", "scale"), [((0.2, 0.2), 600, (1, 1)), ((0.2, 0.1), 300, (0.5, 0.25))]
)
def test_mark_surrounds_its_finding(kind, spacing, longest, scale):
    image, finding = Mammogram(make_pixels((600, 600)), spacing), Finding(kind, 300, 280, 12, 0.9)
    drawn = drawing.overlay(image, [finding], longest)
    radius = compute_mark_radius_mm(finding) / 0.2 * scale[0]
    row, col = 300 * scale[0], 280 * scale[1]
    assert drawn.size == (600 * scale[1], 600 * scale[0])
    assert measure_extent(drawn, kind) == pytest.approx((row + radius, col - radius, col + radius), abs=1.5)


@pytest.mark.parametrize("centre", [(300, 300), (8, 300), (300, 5)], ids=["middle", "top", "side"])
def test_labels_of_coincident_marks_stay_apart_and_inside(centre, monkeypatch):
    boxes = []

    def record(context, position, label, _, font, anchor, **style):
        boxes.append(context.textbbox(position, label, font, anchor, stroke_width=style["stroke_width"]))

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    findings = [Finding(kind, *centre, 4 + n / 60, 0.88) for n, kind in enumerate(KINDS * 110)]
    drawing.overlay(Mammogram(make_pixels((600, 600)), 0.2), findings)
    assert 3 <= len(boxes) < len(findings)
    assert np.min(boxes) >= 0 and np.max(boxes) <= 600
    for first, second in combinations(boxes, 2):
        assert (np.maximum(first[:2], second[:2]) >= np.minimum(first[2:], second[2:])).any()


def test_rendering_applies_the_window():
    pixels = make_pixels()
    pixels[50:60, 10:20] = 2000
    for centre, intensity in ((2000, 128), (1900, 192), (2100, 64)):
        image = read(make_file_bytes(pixels, WindowCenter=centre, WindowWidth=401))
        assert drawing.overlay(image, []).getpixel((15, 55)) == (intensity,) * 3
        assert drawing.overlay(image, [], longest=48).getpixel((7, 27)) == (intensity,) * 3
        assert drawing.crop(image, (52, 12, 6, 6)).getpixel((100, 100)) == (intensity,) * 3


@pytest.mark.parametrize("convert", [np.uint16, np.float64, lambda pixels: pixels.astype(np.int16) - 3000])
def test_rendering_without_a_window_uses_the_range(convert):
    rendering = np.asarray(drawing.overlay(Mammogram(convert(make_pixels()), 0.1), []))
    assert (rendering.min(), rendering.max()) == (0, 255)


def test_crop_is_clipped_and_shows_the_ground_truth():
    drawn = drawing.crop(Mammogram(make_pixels(), 0.1), (-20, 60, 60, 60), size=200, truth=[(10, 65, 10, 10)])
    assert drawn.size == (100, 200)
    assert measure_extent(drawn, "truth") == (100, 25, 75)


def test_stage_sheet_keeps_single_pixels_and_accepts_any_stage(tmp_path):
    image = Mammogram(make_pixels((2000, 1500), spots=()) // 16, 0.1)
    labels = np.zeros(image.shape, np.int32)
    labels[1001, 701] = 3
    stages = {
        "Labels": labels,
        "Mask": labels[::7, ::7] > 0,
        "Undefined": np.full((9, 7), np.nan),
        "Colour": np.full((20, 20, 3), (9, 8, 250), np.uint8),
    }
    drawing.save(drawing.stage_sheet(image, [], stages), tmp_path / "stages.png")
    with Image.open(tmp_path / "stages.png") as sheet:
        counts = {colour: count for count, colour in sheet.getcolors(1 << 20)}
    assert counts[0, 158, 115] == 1
    assert counts[9, 8, 250] == 540 * 540  # a square stays square


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_renderings_blank_burnt_in_text_and_keep_the_breast(quarter_turns):
    simulated = phantom.simulate(shape=(600, 450), spacing_mm=0.4)
    pixels = simulated.image.pixels.copy()
    pixels[560:580, 330:440:2] = 4095
    pixels, breast = (np.rot90(array, quarter_turns) for array in (pixels, simulated.breast))
    image, is_text = Mammogram(pixels, 0.4), (pixels > 2000) & ~breast
    sheet = np.asarray(drawing.stage_sheet(image, [], {"Copy": image.pixels}).convert("L"))
    rows, cols = image.shape
    for rendering in (
        np.asarray(drawing.overlay(image, []).convert("L")),
        np.asarray(drawing.crop(image, (0, 0, rows, cols), size=600).convert("L")),
        imagecodecs.jpeg8_decode(encode_page_jpeg(image)),
        sheet[12:, 12:][:rows, :cols],
        sheet[12:, cols + 24 :][:rows, :cols],
    ):
        assert rendering[is_text].max() == 0
        assert (rendering[breast & (pixels > 400)] > 0).mean() > 0.999
