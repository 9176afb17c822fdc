from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import mammocad
from dicom_files import encode_dataset, make_dataset
from mammocad import InputError, Mammogram, Study, detect_study, phantom, read_study


@pytest.fixture(scope="module")
def phantoms():
    return phantom.simulate_study(shape=(480, 360), spacing_mm=0.5, masses=2)


@pytest.fixture(scope="module")
def detect_ground_truth(phantoms):
    lesions = {each.image.name: [replace(lesion, score=0.8) for lesion in each.lesions] for each in phantoms}
    return lambda image: lesions[image.name]


def test_simulated_lesions_are_paired_and_located(phantoms, detect_ground_truth):
    result = detect_study(Study(each.image for each in phantoms), detect_ground_truth)
    actual = {(each.laterality, each.kind, each.quadrant, *each.findings) for each in result.lesions}
    assert actual == {
        ("L", "mass", "upper outer", "CC", "MLO"),
        ("L", "mass", "upper inner", "CC", "MLO"),
        ("R", "calcifications", "lower inner", "CC", "MLO"),
    }
    for lesion in result.lesions:
        views = [(phantoms[lesion.image_indices[name]], finding) for name, finding in lesion.findings.items()]
        distances = [0.5 * np.hypot(*np.subtract((each.row, each.col), view.nipple)) for view, each in views]
        assert lesion.nipple_distance_mm == pytest.approx(np.mean(distances), abs=5)


def test_rotated_images_give_the_same_quadrant(phantoms):
    def rotate_image(view):
        return replace(view.image, pixels=np.rot90(view.image.pixels), quarter_turns=3)

    def detect_rotated(image):
        lesion = next(view.lesions[0] for view in phantoms if view.image.name == image.name)
        return [replace(lesion, row=359 - lesion.col, col=lesion.row, outline=None)]

    (lesion,) = detect_study(Study(map(rotate_image, phantoms[1::2])), detect_rotated).lesions
    assert lesion.quadrant == "upper outer"


def test_default_method_pairs_the_simulated_mass():
    images = [each.image for each in phantom.simulate_study(clusters=0)]
    result = detect_study(Study(images))
    assert (result.lesions[0].laterality, result.lesions[0].quadrant) == ("L", "upper outer")
    assert result.breasts["L"].cancer_score > result.breasts["R"].cancer_score
    expected = mammocad.detect(images[result.image_indices[0]])
    assert [each.score for each in result.reports[0].findings] == [each.score for each in expected.findings]


def test_rejected_image_is_excluded_and_the_study_is_incomplete(phantoms, detect_ground_truth):
    blank = Mammogram(np.zeros((300, 300), np.uint8), 0.5, laterality="L", view="CC")
    result = detect_study(Study([blank, phantoms[3].image]), detect_ground_truth)
    assert [(image.index, image.code) for image in result.excluded] == [(0, "blank_image")]
    assert (result.is_complete, result.image_indices) == (False, (1,))


def test_invalid_arguments_raise(phantoms):
    image = phantoms[0].image
    for call, cause in [
        (lambda: detect_study([image]), "study must be a Study"),
        (lambda: detect_study(Study([image]), threshold=2), "threshold"),
        (lambda: Study([]), "empty"),
        (lambda: Study(image), "list of Mammograms"),
        (lambda: Study(["a.dcm"]), "Mammogram"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_read_study_accepts_a_directory_paths_and_datasets(tmp_path):
    datasets = [
        make_dataset(ImageLaterality=side, ViewPosition=view) for side, view in (("L", "CC"), ("R", "MLO"))
    ]
    paths = [tmp_path / "a.dcm", tmp_path / "series" / "b"]
    paths[1].parent.mkdir()
    for path, each in zip(paths, datasets, strict=True):
        path.write_bytes(encode_dataset(each))
    (tmp_path / "notes.txt").write_text("not an image")
    for sources in (tmp_path, str(tmp_path), paths, iter(datasets)):
        study = read_study(sources)
        assert [(image.laterality, image.view) for image in study.images] == [("L", "CC"), ("R", "MLO")]
        assert study.excluded == ()
    assert len(read_study(datasets[0]).images) == len(read_study(paths[0]).images) == 1


def test_read_study_skips_batch_outputs_in_a_directory(tmp_path):
    (tmp_path / "a.dcm").write_bytes(encode_dataset(make_dataset()))
    (tmp_path / ".mammocad-views").mkdir()
    for name in ("a-0123456789ab.overlay.png", ".mammocad-views/a-0123456789ab.jpg", "scan.png"):
        Image.linear_gradient("L").convert("RGB").save(tmp_path / name)
    study = read_study(tmp_path)
    assert len(study.images) == 1
    assert [image.name for image in study.excluded] == [str(tmp_path / "scan.png")]


def test_read_study_lists_unreadable_files(tmp_path):
    other = make_dataset(Modality="CT", SOPClassUID="1.2.840.10008.5.1.4.1.1.2", StudyInstanceUID="1.2.9")
    study = read_study(
        [make_dataset(), encode_dataset(make_dataset())[:-900], tmp_path / "missing.dcm", other]
    )
    assert [image.failed for image in study.excluded] == [True, True, False]


@pytest.mark.parametrize("attributes", [{"StudyInstanceUID": "1.2.9"}, {"PatientID": "another"}])
def test_read_study_rejects_mixed_studies(attributes):
    with pytest.raises(InputError) as error:
        read_study([make_dataset(), make_dataset(**attributes)])
    assert error.value.code == "multiple_studies"


def test_read_study_rejects_no_images_and_too_many(tmp_path):
    for sources, expected in ((tmp_path, "empty_study"), ([make_dataset()] * 101, "limit_exceeded")):
        with pytest.raises(InputError) as error:
            read_study(sources)
        assert error.value.code == expected
