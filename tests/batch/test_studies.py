import json
import shutil

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from batches import read_files, read_rows, run_batch
from dicom_files import PATIENT_ID, make_file_bytes, make_pixels
from dicom_objects import find_items, list_meanings
from mammocad.report import Result
from mammocad.report.dicom import structured_report
from spots import Fixed
from tools import mammocad


def test_dicom_objects_are_written_only_for_mammograms(tmp_path):
    (tmp_path / "good").write_bytes(make_file_bytes())
    (tmp_path / "truncated").write_bytes(make_file_bytes()[:3000])
    (tmp_path / "scan").write_bytes(make_file_bytes(Modality="CT", StudyInstanceUID="1.9"))
    Image.fromarray(make_pixels()).save(tmp_path / "film.png")
    summary, _ = run_batch(tmp_path, tmp_path, dicom=True, spacing_mm=0.1)
    assert summary.without_dicom == [str(tmp_path / "film.png")]
    assert sorted(path.name[:4] for path in tmp_path.glob("*.pr.dcm")) == ["good", "trun"]
    (report,) = map(pydicom.dcmread, tmp_path.glob("*.sr.dcm"))
    assert report.ContentSequence[3].ConceptCodeSequence[0].CodeMeaning == "Partially Succeeded"
    written = {path: path.stat().st_ino for path in tmp_path.glob("*.dcm")}
    assert run_batch(tmp_path, tmp_path, dicom=True, spacing_mm=0.1)[0].files == 4
    assert {path: path.stat().st_ino for path in tmp_path.glob("*.dcm")} == written
    run_batch(tmp_path, tmp_path, spacing_mm=0.1, threshold=0.2)
    assert not list(tmp_path.glob("good*.dcm")) + list(tmp_path.glob("*.sr.dcm"))
    assert len(list(tmp_path.glob("mammocad-superseded/*/*.dcm"))) == 2


def test_batch_report_equals_the_report_of_its_sources(tmp_path):
    path = tmp_path / "a.dcm"
    path.write_bytes(make_file_bytes(PatientName="Müller^Zoë", SpecificCharacterSet="ISO_IR 100"))
    _, (result,) = run_batch(path, tmp_path / "out", dicom=True)
    written = pydicom.dcmread(next(tmp_path.glob("out/*.sr.dcm")))
    direct = structured_report([(path, result.report)])
    assert written.PatientName == "Müller^Zoë"
    for keyword in ("CurrentRequestedProcedureEvidenceSequence", "ContentSequence"):
        assert written[keyword].value[:2] == direct[keyword].value[:2]


def read_report(directory):
    (document,) = map(pydicom.dcmread, directory.glob("*.sr.dcm"))
    return document


def count_presented_findings(document):
    intents = (
        list_meanings(item, "Rendering Intent")[0] for item in find_items(document, "Single Image Finding")
    )
    return sum(intent.startswith("Presentation Required") for intent in intents)


def test_later_report_names_its_predecessors(tmp_path):
    uids = []
    for side, view in ("L", "CC"), ("R", "CC"), ("R", "MLO"):
        path = tmp_path / f"{side}{view}.dcm"
        path.write_bytes(make_file_bytes(ImageLaterality=side, ViewPosition=view))
        for _ in range(2):
            run_batch(path, tmp_path / "out", dicom=True)
            document = read_report(tmp_path / "out")
            predecessors = [
                series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
                for study in document.get("PredecessorDocumentsSequence", ())
                for series in study.ReferencedSeriesSequence
            ]
            assert predecessors == uids
        uids.append(document.SOPInstanceUID)
        path.unlink()
        if side == "R":
            next(tmp_path.glob("out/*.sr.dcm")).unlink()  # moved to a PACS
    assert len(set(uids)) == 3 and count_presented_findings(document) == 3
    assert len(list(tmp_path.glob("out/mammocad-superseded/*/*.sr.dcm"))) == 1


@pytest.mark.parametrize(
    "attributes",
    [
        {"SOPClassUID": uid.BreastTomosynthesisImageStorage},
        {"Modality": "US"},
        {"SeriesInstanceUID": None},
        {"ImagerPixelSpacing": None},
    ],
    ids=str,
)
def test_report_status_reflects_every_image(tmp_path, attributes):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    (tmp_path / "b.dcm").write_bytes(make_file_bytes(ImageLaterality="R", **attributes))
    run_batch(tmp_path, tmp_path / "out", dicom=True)
    (summary,) = list_meanings(read_report(tmp_path / "out"), "CAD Processing and Findings Summary")
    assert summary.startswith("Not all algorithms succeeded")


@pytest.mark.parametrize("view", ["MLO", None])
def test_raw_and_processed_copies_count_once(tmp_path, view):
    source = pydicom.Dataset()
    source.ReferencedSOPInstanceUID = "1.5"
    links = {} if view else {"SourceImageSequence": [source]}
    (tmp_path / "processed").write_bytes(make_file_bytes(ViewPosition=view, **links))
    raw = {"PresentationIntentType": "FOR PROCESSING", "PhotometricInterpretation": "MONOCHROME1"}
    pixels = (4000 * np.exp(-(make_pixels() / 1500))).astype(np.uint16)
    (tmp_path / "raw").write_bytes(make_file_bytes(pixels, ViewPosition=view, SOPInstanceUID="1.5", **raw))
    assert run_batch(tmp_path, tmp_path / "out", dicom=True, method=Fixed(0.9))[0].analysed == 2
    assert count_presented_findings(read_report(tmp_path / "out")) == 1


@pytest.mark.parametrize("side", ["L", "R"])
def test_different_images_with_one_uid_are_both_reported(tmp_path, side):
    (tmp_path / "a").write_bytes(make_file_bytes(make_pixels(spots=()), SOPInstanceUID="1.5"))
    (tmp_path / "b").write_bytes(make_file_bytes(ImageLaterality=side, SOPInstanceUID="1.5"))
    shutil.copy(tmp_path / "b", tmp_path / "copy of b")
    run_batch(tmp_path, tmp_path / "out", dicom=True)
    assert count_presented_findings(read_report(tmp_path / "out")) == 1
    for name in ("findings.csv", "studies.csv"):
        assert "duplicate_uid" in read_rows(tmp_path / "out" / name)[0]["codes"]


def test_studies_are_sorted_by_cancer_score_and_state_their_status(tmp_path):
    for study, row, view_count in ((1, 40, 4), (2, 10, 3), (3, 20, 4)):
        for side, view in [("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO")][:view_count]:
            pixels = make_pixels(spots=[(row, 20)] if side == "L" else ())
            content = make_file_bytes(
                pixels, StudyInstanceUID=f"1.{study}", ImageLaterality=side, ViewPosition=view
            )
            is_truncated = (study, side, view) == (3, "R", "CC")
            (tmp_path / f"{study}-{side}-{view}.dcm").write_bytes(content[:3000] if is_truncated else content)
    run_batch(tmp_path, tmp_path / "out", dicom=True)
    rows = read_rows(tmp_path / "out/studies.csv")
    assert [row["status"] for row in rows] == ["incomplete", "partly failed", "complete"]
    assert "no R MLO" in rows[0]["note"] and "R CC failed" in rows[1]["note"]
    for row in rows:
        record, name = json.loads((tmp_path / "out" / row["json"]).read_text()), f"study-{row['study']}"
        assert record["breasts"]["L"]["cancer_score"] == pytest.approx(float(row["cancer_score"]), rel=1e-5)
        assert record["is_complete"] == (row["status"] != "partly failed")
        for lesion in record["lesions"]:
            for view, index in lesion["image_indices"].items():
                result = Result.load(tmp_path / "out" / record["images"][index]["result"])
                assert result.view.label == f"L {view}"
        document = pydicom.dcmread(tmp_path / f"out/{name}.sr.dcm")
        assert row["status"] in next(find_items(document, "Impression Description")).TextValue
        assert ('id="status"' in (tmp_path / f"out/{name}.html").read_text()) == (row["status"] != "complete")


def test_notes_reach_every_output(tmp_path):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes(BreastImplantPresent="YES"))
    status, out, _ = mammocad(
        "detect", "a.dcm", "-o", "out", "--dicom", "--method", "spots:Spots", cwd=tmp_path
    )
    assert status == 0 and "[implant]" in out
    for pattern in ("*.json", "studies/*.json", "*.csv", "*.html", "*.dcm"):
        paths = list((tmp_path / "out").glob(pattern))
        assert paths and all(b"implant" in path.read_bytes() for path in paths), pattern


def test_identifiers_appear_in_pages_only_on_request(tmp_path):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes(AccessionNumber="<ACC-7>", StudyDate="20200304"))
    (tmp_path / "b.dcm").write_bytes(make_file_bytes(StudyInstanceUID="1.2"))
    output, values = tmp_path / "out", [PATIENT_ID.encode(), b"ACC-7", b"2020-03-04", b"20200304"]
    page = run_batch(tmp_path / "a.dcm", output, show_identifiers=True)[0].page
    for content in (page.read_bytes(), (output / "index.html").read_bytes()):
        assert all(value in content for value in values[:3]) and b"<ACC" not in content
    assert not any(value in path.read_bytes() for path in output.rglob("*.[jc]s*") for value in values)
    run_batch(tmp_path / "b.dcm", output)
    assert not any(value in content for content in read_files(output).values() for value in values)


def test_secondary_capture_is_never_an_input(tmp_path):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    run_batch(tmp_path / "a.dcm", tmp_path / "out", secondary_capture=True)
    next(tmp_path.glob("out/*.sc.dcm")).rename(tmp_path / "returned.dcm")
    assert run_batch(tmp_path, None)[0].skipped == [str(tmp_path / "returned.dcm")]


def test_large_study_is_split_into_linked_pages(tmp_path):
    for number in range(18):
        (tmp_path / f"{number}.dcm").write_bytes(make_file_bytes(make_pixels((40, 32), [(9, 9)], number)))
    run_batch(tmp_path, tmp_path / "out")
    second, first = sorted(tmp_path.glob("out/study-*.html"))
    assert [page.read_text().count("<figure") for page in (first, second)] == [16, 2]
    assert f'href="{second.name}"' in first.read_text()
