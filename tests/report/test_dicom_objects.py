from dataclasses import replace

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageColor

import mammocad
from dicom_files import NAME, make_dataset, make_lut, make_pixels
from dicom_objects import (
    find_items,
    list_dsrdump_errors,
    list_iod_errors,
    list_meanings,
    list_template_errors,
    run_tool,
)
from mammocad import batch, phantom
from mammocad.drawing import COLOURS
from mammocad.drawing._renderer import Renderer
from mammocad.report.dicom import presentation_state, save, structured_report
from spots import Spots

INVALID_VALUES = {"PatientBirthDate": "00000000", "PatientSex": "female", "PatientName": "Müller^Zoë"}
DISPLAYS = {
    "window and table": {
        "WindowCenter": 9,
        "WindowWidth": 9,
        "VOILUTSequence": make_lut(range(0, 4096, 8), 1700),
    },
    "monochrome1": {"PhotometricInterpretation": "MONOCHROME1", "WindowCenter": 2000, "WindowWidth": 600},
    "sigmoid": {"WindowCenter": [2000, 9], "WindowWidth": [300, 9], "VOILUTFunction": "SIGMOID"},
    "rescaled": {"RescaleSlope": 2, "RescaleIntercept": -100, "WindowCenter": 3900, "WindowWidth": 900},
}
pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR")


def analyse(spots=((10, 20),), **attributes):
    image = make_dataset(make_pixels(spots=spots), **attributes)
    return image, mammocad.detect(mammocad.read(image), Spots)


STUDIES = {
    "All algorithms succeeded; with findings": lambda: [analyse((), ImageLaterality="R"), analyse()],
    "All algorithms succeeded; without findings": lambda: [analyse(())],
    "Not all algorithms succeeded; with findings": lambda: [
        analyse(**INVALID_VALUES),
        (make_dataset(), None),
    ],
    "Not all algorithms succeeded; without findings": lambda: [analyse((), ImagerPixelSpacing=[0.5, 0.5])],
    "No algorithms succeeded; without findings": lambda: [(make_dataset(), None)],
}


@pytest.mark.parametrize("summary", STUDIES)
def test_report_distinguishes_no_findings_from_failure_and_is_valid(summary, tmp_path):
    document = structured_report(STUDIES[summary]())
    assert list_meanings(document, "CAD Processing and Findings Summary") == [summary]
    status = {"All": "Succeeded", "Not": "Partially Succeeded", "No": "Failed"}[summary.split()[0]]
    assert list_meanings(document, "Summary of Detections") == [status]
    document.save_as(tmp_path / "sr.dcm")
    assert list_iod_errors(tmp_path / "sr.dcm") == []
    assert list_dsrdump_errors(tmp_path / "sr.dcm") == []


def test_report_of_a_failure_follows_the_template(tmp_path):
    save(structured_report([(make_dataset(), None)]), tmp_path / "sr.dcm")
    assert list_template_errors(tmp_path / "sr.dcm") == []


def test_finding_refers_to_its_image():
    normal, marked = analyse((), ImageLaterality="R"), analyse(**INVALID_VALUES)
    document = structured_report([normal, marked, marked])
    _, mass = find_items(document, "Single Image Finding")
    (centre,) = find_items(mass, "Center")
    assert centre.GraphicData == [20.5, 10.5]
    target = document
    for position in centre.ContentSequence[0].ReferencedContentItemIdentifier[1:]:
        target = target.ContentSequence[position - 1]
    assert target.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == marked[0].SOPInstanceUID
    assert list_meanings(target, "Image Laterality") == ["Left breast"]
    assert next(find_items(mass, "Diameter")).MeasuredValueSequence[0].NumericValue == 2
    assert (document.PatientName, document.StudyInstanceUID) == (NAME, normal[0].StudyInstanceUID)


def test_uid_depends_on_the_result():
    image, report = analyse()
    other = mammocad.detect(mammocad.read(image), Spots, threshold=0.8)
    first, again, changed = (structured_report([(image, each)]) for each in (report, report, other))
    assert first.SOPInstanceUID == again.SOPInstanceUID != changed.SOPInstanceUID


def test_report_rejects_unreferable_images():
    report = analyse()[1]
    for images, cause in (
        ([analyse(), analyse(PatientID="another")], "one study"),
        ([], "one study"),
        ([(make_dataset(SeriesInstanceUID=None), report)], "SeriesInstanceUID"),
        ([(make_dataset(make_pixels((50, 50))), report)], "another image"),
        ([(b"P5 1 1 255 x", report)], "not DICOM"),
    ):
        with pytest.raises(mammocad.InputError, match=cause):
            structured_report(images)


@pytest.mark.parametrize("display", DISPLAYS)
def test_viewer_renders_the_state_as_mammocad_renders_the_image(display, tmp_path):
    image, report = analyse(**DISPLAYS[display], **INVALID_VALUES)
    image.SpecificCharacterSet = "ISO_IR 100"
    image.save_as(tmp_path / "image.dcm", enforce_file_format=True)
    save(presentation_state(tmp_path / "image.dcm", report), tmp_path / "state.dcm")
    assert list_iod_errors(tmp_path / "state.dcm") == []
    assert pydicom.dcmread(tmp_path / "state.dcm").PatientName == INVALID_VALUES["PatientName"]
    assert "Test passed" in run_tool("dcmpschk", tmp_path / "state.dcm")
    if display != "sigmoid":  # which this viewer draws as linear
        run_tool("dcmp2pgm", "-p", "state.dcm", "image.dcm", "shown.pgm", cwd=tmp_path)
        with Image.open(tmp_path / "shown.pgm") as shown:
            assert (
                np.abs(np.array(shown, int) - Renderer(mammocad.read(image)).apply_display((96, 80))).max()
                <= 2
            )


def test_state_contains_the_marks_or_the_failure(tmp_path):
    rgb = make_dataset(np.dstack([(make_pixels() >> 4).astype(np.uint8)] * 3))
    marked = analyse(ImagerPixelSpacing=[0.2, 0.25])
    for (image, report), status in (
        (marked, "2 findings"),
        (analyse((), ImageLaterality=None), "no findings"),
        (analyse((), ImagerPixelSpacing=[0.5, 0.5]), "no findings; calcifications not analysed"),
        ((rgb, None), "analysis FAILED"),
        ((make_dataset(make_pixels()[:1]), None), "analysis FAILED"),
        ((make_dataset(make_pixels()[:, :1]), None), "analysis FAILED"),
    ):
        state = presentation_state(image, report)
        assert state.GraphicAnnotationSequence[0].TextObjectSequence[0].UnformattedTextValue.endswith(status)
        save(state, tmp_path / "state.dcm")
        assert list_iod_errors(tmp_path / "state.dcm") == []
    ring, square = presentation_state(*marked).GraphicAnnotationSequence[0].GraphicObjectSequence
    assert square.GraphicData == [4.5, 20.5, 36.5, 20.5, 36.5, 60.5, 4.5, 60.5, 4.5, 20.5]
    assert min(ring.GraphicData) == 0  # clipped at the top edge


def test_objects_of_real_sources_are_valid(data, tmp_path):
    for name, spacing in (("ge-presentation-jpeg-lossless", None), ("film-jpeg-12bit-no-spacing", 0.05)):
        path = data / "dicom" / f"{name}.dcm"
        mark = {"kind": "mass", "row": 1800, "col": 1000, "score": 0.9}
        report = mammocad.detect(mammocad.read(path, spacing), lambda image, mark=mark: [mark])
        for document in (structured_report([(path, report)]), presentation_state(path, report)):
            save(document, tmp_path / "document.dcm")
            assert list_iod_errors(tmp_path / "document.dcm") == []


def test_probability_of_cancer_does_not_assume_that_the_lesion_is_real():
    image, report = analyse()

    def list_probabilities(method):
        document = structured_report([(image, replace(report, method=method))])
        return [
            item.MeasuredValueSequence[0].NumericValue
            for item in find_items(document, "Probability of cancer")
        ]

    assert list_probabilities("spots") == []
    assert list_probabilities("default") == pytest.approx([100 * report.findings[0].score * 0.25], rel=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        {"ImageLaterality": "R"},
        {"SeriesInstanceUID": "1.7"},
        {"PatientOrientation": ["A", "R"]},
        {"PatientName": "B"},
    ],
    ids=str,
)
def test_uid_depends_on_the_source_header(change):
    image, report = analyse()
    before = structured_report([(image, report)]), presentation_state(image, report)
    image.update(change)
    after = structured_report([(image, report)]), presentation_state(image, report)
    assert len({document.SOPInstanceUID for document in (*before, *after)}) == 4


def test_state_uid_depends_on_the_window():
    image, report = analyse(WindowCenter=100, WindowWidth=200)
    first_uid = presentation_state(image, report).SOPInstanceUID
    image.WindowCenter = 140
    assert presentation_state(image, report).SOPInstanceUID != first_uid


def test_report_takes_the_result_of_detect_study():
    images = [make_dataset(), make_dataset(ImageLaterality="R")]
    study = mammocad.detect_study(mammocad.Study([mammocad.read(image) for image in images]), Spots)
    document = structured_report([(image, None) for image in images], study)
    assert list_meanings(document, "Summary of Detections") == ["Succeeded"]
    (certainty,) = find_items(document, "Certainty of impression")
    assert certainty.MeasuredValueSequence[0].NumericValue == pytest.approx(
        100 * study.cancer_score, rel=1e-5
    )
    with pytest.raises(mammocad.InputError, match="study has 2 images"):
        structured_report([(images[0], None)], study)


def build_code(value, meaning, **attributes):
    code = pydicom.Dataset()
    code.update({"CodeValue": value, "CodingSchemeDesignator": "SCT", "CodeMeaning": meaning} | attributes)
    return code


def test_objects_of_a_study_are_complete_and_valid(tmp_path):
    views = phantom.simulate_study()
    lesions = {view.image.pixels.tobytes(): view.lesions for view in views}
    modifiers = [build_code("399197002", "Rolled Lateral")]
    extra = {
        "ViewCodeSequence": [build_code("399162004", "cranio-caudal", ViewModifierCodeSequence=modifiers)],
        "PatientOrientation": ["A", "R"],
        "PositionerPrimaryAngle": 0,
        "BreastImplantPresent": "YES",
    }
    times = {"StudyDate": "20000101", "StudyTime": "1200", "ContentDate": "20000102", "ContentTime": "1300"}
    images = [
        make_dataset(
            image.pixels,
            ImageLaterality=image.laterality,
            ViewPosition=image.view,
            ImagerPixelSpacing=[0.2, 0.2],
        )
        for image in (view.image for view in views)
    ]
    images += [
        make_dataset(**extra, **times),
        make_dataset(ImagerPixelSpacing=None),
        make_dataset(Modality="US"),
    ]
    (tmp_path / "in").mkdir()
    for number, image in enumerate(images):
        image.save_as(tmp_path / f"in/{number}.dcm", enforce_file_format=True)

    def report_ground_truth(image):
        findings = lesions.get(image.pixels.tobytes(), ())
        return [replace(finding, score=0.9, malignancy=0.5) for finding in findings]

    report_ground_truth.name = "default"
    for paths in (tmp_path / "in/4.dcm", tmp_path / "in"):
        batch.run(paths, tmp_path, method=report_ground_truth, threshold=0.5, secondary_capture=True)
    for path in tmp_path.glob("*.dcm"):
        assert list_iod_errors(path) == []
    (path,) = tmp_path.glob("*.sr.dcm")
    assert list_dsrdump_errors(path) == list_template_errors(path) == []

    document = pydicom.dcmread(path)
    assert "PredecessorDocumentsSequence" in document
    features = list(find_items(document, "Composite Feature"))
    assert [len(list(find_items(feature, "Single Image Finding"))) for feature in features] == [2, 2]
    assert [list_meanings(item, "Laterality") for item in find_items(document, "Breast tissue density")] == [
        ["Left breast"],
        ["Right breast"],
    ]
    assert len(list(find_items(document, "Certainty of impression"))) == 1
    entry = document.ContentSequence[1].ContentSequence[4]
    assert list_meanings(entry, "Image View Modifier") == ["Rolled Lateral"]
    values = [item.get("TextValue") or item.get("Date") or item.get("Time") for item in entry.ContentSequence]
    assert values[2:8] == ["A", "R", *times.values()]
    assert len(list(find_items(entry, "Positioner Primary Angle"))) == 1

    pixels = pydicom.dcmread(next(tmp_path.glob("*.sc.dcm"))).pixel_array
    is_ring = (pixels == ImageColor.getrgb(COLOURS["mass"])).all(axis=2)
    has_ring = [bool(panel.any()) for panel in np.hsplit(is_ring, 4)]
    assert has_ring == [bool(view.lesions) and view.lesions[0].kind == "mass" for view in views]
