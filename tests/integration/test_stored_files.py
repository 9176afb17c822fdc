"""Files that version 0.1 wrote from simulated images open with all their content. Never regenerate them."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import mammocad
from dicom_files import make_file_bytes
from mammocad import InputError, Model, batch, phantom
from mammocad.datasets import Case
from mammocad.report import Result

RELEASE = Path(__file__).with_name("release_0_1")


def is_subset(expected, actual):
    """Return whether JSON value ``actual`` equals ``expected``, apart from additional object keys."""
    if isinstance(expected, dict):
        return all(key in actual and is_subset(value, actual[key]) for key, value in expected.items())
    if isinstance(expected, list):
        return len(expected) == len(actual) and all(map(is_subset, expected, actual))
    return expected == actual


def read_rows(directory):
    with (directory / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("path", sorted(RELEASE.rglob("*.json")), ids=lambda path: path.name)
def test_result_round_trip_preserves_every_field(path):
    expected, actual = json.loads(path.read_text()), json.loads(Result.load(path).to_json())
    del expected["version"]
    assert is_subset(expected, actual)


def test_batch_extends_stored_output_directory(tmp_path):
    output_directory = shutil.copytree(RELEASE / "output", tmp_path / "output")
    pixels = phantom.simulate(2, shape=(600, 450), spacing_mm=0.4).image.pixels
    (tmp_path / "new.dcm").write_bytes(make_file_bytes(pixels, ImagerPixelSpacing=[0.4, 0.4]))
    assert not batch.run(tmp_path / "new.dcm", output_directory, dicom=True).failed

    rows = read_rows(output_directory)
    assert any(row["file"].endswith("new.dcm") for row in rows)
    for expected in read_rows(RELEASE / "output"):
        assert any(is_subset(expected, row) for row in rows)
    contents = [path.read_bytes() for path in output_directory.rglob("*") if path.is_file()]
    for pattern in ("*.json", "*.png", "*.dcm"):
        assert all(path.read_bytes() in contents for path in (RELEASE / "output").glob(pattern))
    (page,) = (RELEASE / "output").glob("study-*.html")
    assert page.name in (output_directory / "index.html").read_text("utf-8")
    assert "data:image/jpeg" in (output_directory / page.name).read_text("utf-8")


def test_model_round_trip_preserves_bytes_and_detects(tmp_path):
    model = Model.load(RELEASE / "model.npz")
    model.save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").read_bytes() == (RELEASE / "model.npz").read_bytes()
    image = phantom.simulate(1, shape=(450, 340), spacing_mm=0.4, clusters=0).image
    report = mammocad.detect(image, "wavelet-kmeans", model)
    assert (report.model, report.options["level"]) == ("5f4a75c645b192ef", 2)
    assert report.thresholds == pytest.approx({"mass": 0.369268}, abs=1e-6)
    assert report.findings


def test_evaluate_rejects_training_patients_of_stored_model():
    image = phantom.simulate(9, shape=(450, 340), spacing_mm=0.4).image
    cases = [Case(str(patient), f"own:{patient}", reader=lambda: image) for patient in (5, 6)]
    with pytest.raises(InputError, match="trained on 1 of the 2 patients"):
        mammocad.evaluate("wavelet-kmeans", cases, model=RELEASE / "model.npz")
