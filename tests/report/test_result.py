import csv
import json
from dataclasses import asdict

import pytest
from numpy.testing import assert_equal

import mammocad
from dicom_files import make_file_bytes, make_pixels
from mammocad.io.view import View
from mammocad.report import Result, write_csv
from spots import Spots


def detect_spots(spots=((10, 20),), spacing_mm=None):
    return mammocad.detect(mammocad.read(make_file_bytes(make_pixels(spots=spots)), spacing_mm), Spots)


def test_result_round_trips_through_json(tmp_path):
    report = detect_spots()
    for result in (
        Result(
            "a\udcff.dcm",
            report,
            view=View("f00", "R", "CC", True),
            below_threshold=report.findings,
            stamp="1",
        ),
        Result("b.dcm", detect_spots(spots=(), spacing_mm=0.5)),
        Result("c.dcm", error="c.dcm: it is truncated", error_code="damaged_file"),
    ):
        result.save(tmp_path / "result.json")
        record = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
        assert ("findings" in record) != ("error" in record)
        assert_equal(asdict(Result.load(tmp_path / "result.json")), asdict(result))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version 2"),
        ('"findings"', '"lost"', "field 'findings' is missing"),
        ("}", "", "invalid result JSON"),
    ],
)
def test_from_json_rejects_another_version_and_damage(old, new, cause):
    with pytest.raises(mammocad.InputError, match=cause):
        Result.from_json(Result("a", detect_spots()).to_json().replace(old, new))


def test_csv_distinguishes_findings_no_findings_and_failure(tmp_path):
    results = [
        Result("=1+1.png", detect_spots()),
        Result('a,"b"\n.png', detect_spots(spots=(), spacing_mm=0.5)),
        Result("@c.png", error="@c.png: it is truncated"),
    ]
    write_csv(results, tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(newline="") as file:
        mass, cluster, normal, failed = csv.DictReader(file)
    assert [mass[name] for name in ("file", "status", "kind", "row", "col", "malignancy")] == [
        *("'=1+1.png", "finding", "mass", "10", "20", "0.25")
    ]
    assert (cluster["specks"], cluster["malignancy"]) == ("4", "")
    assert (normal["file"], normal["status"]) == ('a,"b"\n.png', "no findings")
    assert "calcifications not analysed" in normal["note"] and "spacing_too_coarse" in normal["codes"]
    assert (failed["status"], failed["note"]) == ("failed", "'@c.png: it is truncated")
