import io
import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from dicom_files import make_file_bytes, make_pixels
from mammocad import Finding, Mammogram, batch, detect, phantom
from mammocad.findings import KINDS
from mammocad.io.view import View
from mammocad.report import Result, html
from spots import Spots
from tools import program

SHAPE = 400, 300
WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
MARKUP_NAME = "<script>alert(1)<img src=x onerror=alert(1)>.dcm"


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """A batch with a study whose four views are stored in different orientations, two more and a failure."""
    directory = tmp_path_factory.mktemp("pages")
    marked, faint = make_pixels(SHAPE, [(100, 120)]), make_pixels(SHAPE, [(240, 60)])
    files = {
        "1.dcm": make_file_bytes(faint, ViewPosition="MLO", PatientOrientation=["A", "H"], **WINDOW),
        "2.dcm": make_file_bytes(marked[:, ::-1], PatientOrientation=["P", "R"], **WINDOW),
        "4.dcm": make_file_bytes(
            np.rot90(faint), StudyInstanceUID="1.2", PatientOrientation=["R", "P"], **WINDOW
        ),
        "3.dcm": make_file_bytes(make_pixels(SHAPE, ()), ImageLaterality="R"),
        MARKUP_NAME: make_file_bytes(
            make_pixels(SHAPE, ())[:, ::-1], ImageLaterality="R", ViewPosition="MLO"
        ),
        "5.dcm": make_file_bytes(make_pixels(SHAPE, [(50, 60)]), StudyInstanceUID="1.3"),
        "6<b>.dcm": make_file_bytes(Modality="CT", StudyInstanceUID="1.4"),
    }
    for name, content in files.items():
        (directory / name).write_bytes(content)
    batch.run(directory, directory / "out", method=Spots)
    return directory / "out"


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def index(browser, output):
    page = browser.new_page(viewport={"width": 1400, "height": 700}, offline=True)
    problems = []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda event: problems.append(event))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url[:99]))
    page.goto((output / "index.html").as_uri())
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def study(index):
    index.locator("tr", has_text=MARKUP_NAME).get_by_role("link").click()
    index.wait_for_load_state()
    return index


def locate_view(page, label):
    return page.locator("figure", has_text=label)


def capture_intensities(locator):
    with Image.open(io.BytesIO(locator.screenshot())) as shot:
        return np.array(shot.convert("RGB")).min(axis=2)


def get_centre(locator):
    box = locator.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def test_index_lists_failures_and_then_descending_scores(index, output):
    scores = [json.loads(path.read_text())["cancer_score"] for path in output.glob("studies/*.json")]
    expected = sorted((f"{score:.2f}" for score in scores if score is not None), reverse=True)
    assert len(set(expected)) == 3
    rows = index.locator("tbody tr").all_inner_texts()
    assert [row.split()[0] for row in rows] == ["Failed", *expected]
    assert "incomplete" in rows[1] and "incomplete" not in rows[2]
    assert "6<b>.dcm: the modality is CT" in rows[0]


def test_views_hang_back_to_back(study):
    assert study.locator("figcaption").all_inner_texts() == ["R CC", "L CC", "R MLO", "L MLO"]
    assert MARKUP_NAME in study.locator(".details").inner_text()
    for label in ("R CC", "L CC", "R MLO", "L MLO"):
        middle = capture_intensities(locate_view(study, label))[200:240].mean(axis=0)
        wall, outside = (middle[-3], middle[3]) if label[0] == "R" else (middle[3], middle[-3])
        assert wall > 80 and outside < 10, label


@pytest.mark.parametrize("label", ["L CC", "L MLO"])
def test_mark_and_crop_are_on_the_lesion_of_a_mirrored_image(study, label):
    figure = locate_view(study, label)
    study.get_by_label("Threshold, mass").fill("0")
    mark = get_centre(figure.locator(".mass rect")) - [figure.bounding_box()[axis] for axis in "xy"]
    study.get_by_label("Marks").uncheck()
    assert not figure.locator(".mass rect").is_visible()
    rows, cols = np.nonzero(capture_intensities(figure)[40:-40] > 200)
    assert (cols.mean(), rows.mean() + 40) == pytest.approx(mark, abs=1.5)
    assert mark[1] < figure.bounding_box()["height"] / 2

    card = study.locator("article", has_text=label).locator(".finding.mass")
    assert "2.0 mm" in card.inner_text()
    assert capture_intensities(card.locator("svg"))[48:58, 48:58].max() > 200


def test_image_stored_on_its_side_hangs_upright(index):
    index.locator("tr", has_text="4.dcm").get_by_role("link").click()
    index.get_by_label("Threshold, mass").fill("0")
    figure = index.locator("figure")
    mark = get_centre(figure.locator(".mass rect")) - [figure.bounding_box()[axis] for axis in "xy"]
    index.get_by_label("Marks").uncheck()
    intensities = capture_intensities(figure)[40:-40]
    rows, cols = np.nonzero(intensities > 200)
    assert (cols.mean(), rows.mean() + 40) == pytest.approx(mark, abs=1.5)
    tissue_rows, tissue_cols = np.nonzero(intensities > 80)
    assert rows.mean() > tissue_rows.mean() and cols.mean() < tissue_cols.mean()
    assert tissue_cols.mean() < (tissue_cols.min() + tissue_cols.max()) / 2  # the chest wall is on the left


def test_view_zooms_pans_and_resets(study):
    ring = locate_view(study, "L MLO").locator(".mass rect")
    study.get_by_label("Threshold, mass").fill("0")
    before, point = ring.bounding_box(), get_centre(ring)
    study.mouse.move(*point)
    study.mouse.wheel(0, -350)
    study.wait_for_timeout(200)
    assert ring.bounding_box()["width"] == pytest.approx(2 * before["width"], rel=0.1)
    assert get_centre(ring) == pytest.approx(point, abs=1.5)
    study.mouse.down()
    study.mouse.move(point[0] + 30, point[1] - 40)
    study.mouse.up()
    assert get_centre(ring) - point == pytest.approx([30, -40], abs=1.5)
    study.locator("article", has_text="L MLO").locator(".finding.mass").click()
    assert get_centre(ring) == pytest.approx(get_centre(locate_view(study, "L MLO")), abs=1.5)
    study.get_by_role("button", name="Reset").click()
    study.evaluate("scrollTo(0, 0)")
    study.get_by_label("Threshold, mass").fill("0")
    assert ring.bounding_box() == before


@pytest.mark.parametrize("wheel", [0, -400, 600], ids=["fitted", "zoomed in", "zoomed out"])
def test_labels_of_coincident_marks_stay_apart(index, tmp_path, wheel):
    image = Mammogram(make_pixels(SHAPE), 0.5)
    report = detect(image, lambda _: [Finding(kind, 200, 150, 6, 0.88) for kind in KINDS * 2])
    (tmp_path / "page.html").write_text(html.study_page([(Result("a", report), image)]), "utf-8")
    index.goto((tmp_path / "page.html").as_uri())
    index.mouse.move(*get_centre(index.locator("figure")))
    index.mouse.wheel(0, wheel)
    index.wait_for_timeout(200)
    labels = [(get_centre(label), label.bounding_box()) for label in index.locator(".marks text").all()]
    assert len(labels) == 4
    for (first, box), (second, _) in combinations(labels, 2):
        assert (np.abs(first - second) > (box["width"], box["height"])).any()


def test_window_and_level_change_the_intensities(study):
    def capture_tissue():
        return capture_intensities(locate_view(study, "L MLO"))[200:220, 5:25] / 255

    before = capture_tissue()
    study.get_by_label("Window").fill("0.5")
    study.get_by_label("Level").fill("0.75")
    assert np.abs(capture_tissue() - ((before - 0.75) / 0.5 + 0.5).clip(0, 1)).mean() < 0.02
    study.mouse.move(500, 300)
    study.mouse.down(button="right")
    study.mouse.move(540, 240)
    study.mouse.up(button="right")
    assert [study.get_by_label(name).input_value() for name in ("Window", "Level")] == ["0.6", "0.65"]


def test_threshold_slider_shows_and_hides_marks(study):
    def count_visible():
        return [study.locator(f"{part}.mass:visible").count() for part in ("g", "text", ".finding")]

    assert count_visible() == [1, 1, 1]
    study.get_by_label("Threshold, mass").fill("0.1")
    assert count_visible() == [2, 2, 2]
    study.get_by_label("Threshold, mass").fill("0.9")
    study.get_by_label("Threshold, calcifications").fill("0.9")
    assert count_visible() == [0, 0, 0]
    assert study.locator(".none:visible").count() == 4


def test_index_sorts_and_searches(index):
    def list_scores():
        return [row.split()[0] for row in index.locator("tbody tr:visible").all_inner_texts()]

    expected = list_scores()[1:]
    index.get_by_role("button", name="Cancer score").click()
    assert list_scores() == [*expected, "Failed"]
    index.get_by_role("button", name="Cancer score").click()
    assert list_scores() == ["Failed", *expected[::-1]]
    index.get_by_label("Search").fill("5.DCM incomplete")
    assert list_scores() == ["0.88"]


@pytest.mark.parametrize("viewport", [(1920, 1080), (1366, 768)])
def test_first_screen_shows_the_summary_and_four_linked_views(index, tmp_path, viewport):
    images = []
    for view in phantom.simulate_study():
        image = view.image
        report = detect(
            image, lambda _, view=view: [replace(item, score=0.9) for item in view.lesions], threshold=0.5
        )
        images.append((Result("a", report, view=View("1", image.laterality, image.view)), image))
    (tmp_path / "page.html").write_text(html.study_page(images), "utf-8")
    index.set_viewport_size(dict(zip(("width", "height"), viewport, strict=True)))
    index.goto((tmp_path / "page.html").as_uri())
    summary = index.locator("#summary").bounding_box()
    boxes = [figure.bounding_box() for figure in index.locator("figure").all()]
    assert len(boxes) == 4 and all(box["y"] >= summary["y"] + summary["height"] for box in boxes)
    assert all(
        box["y"] + box["height"] <= viewport[1] and box["x"] + box["width"] <= viewport[0] + 1
        for box in boxes
    )
    assert sum(box["width"] * box["height"] for box in boxes) > 0.65 * viewport[0] * viewport[1]

    card = index.locator(".lesion.mass")
    assert card.locator(".crop").count() == 2 and "mm from the nipple" in card.inner_text()
    card.hover()
    assert index.locator("g.linked polygon").count() == index.locator("g.linked").count() == 2
    card.click()
    for mark in index.locator("g.mass").all():
        figure = mark.locator("xpath=ancestor::figure")
        assert get_centre(mark.locator("rect")) == pytest.approx(get_centre(figure), abs=2)
        scale, ring = figure.locator(".scale"), mark.locator("rect")
        pixels_per_mm = scale.bounding_box()["width"] / float(scale.inner_text().split()[0])
        diameter_mm = float(ring.get_attribute("width"))
        assert ring.evaluate("e => e.getBoundingClientRect().width") == pytest.approx(
            pixels_per_mm * diameter_mm, abs=3
        )
