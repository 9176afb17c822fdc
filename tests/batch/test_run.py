import os
import stat
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.fileset import FileSet

from batches import encode_with_pixel, read_files, read_rows, run_batch, write_export
from dicom_files import PATIENT_ID, make_dataset, make_file_bytes, make_pixels
from mammocad import InputError
from spots import FAULT


def test_run_stores_one_result_per_image_and_continues_after_failures(tmp_path):
    directory = write_export(tmp_path / "in", 10)
    (directory / "notes.txt").write_text("not an image")
    (directory / "junk.dcm").write_text("not an image")
    (directory / "._IM1.dcm").write_text("a resource fork")
    (directory / "circle").symlink_to(directory)
    summary, results = run_batch(
        [directory, directory / "0/000/IM1", directory / "missing"], directory / "out", threads=3
    )
    assert (summary.analysed, summary.failed, summary.reused) == (6, 5, 0)
    assert summary.skipped == [str(directory / "notes.txt"), str(directory / "0/009/1-1.dcm")]
    assert [r.report.findings[0].row for r in results if r.report] == [3, 4, 5, 7, 9, 11]
    for result, cause in zip(
        (r for r in results if r.error),
        ["not a DICOM", "truncated", "CT", "ZeroDivisionError", "No such"],
        strict=True,
    ):
        assert result.error.startswith(f"{result.file}: ") and cause in result.error
    assert [len(list((directory / "out").glob(f"*.{kind}"))) for kind in ("json", "png")] == [11, 6]
    for name, content in read_files(directory / "out").items():
        assert not any(secret in content for secret in (b"Secretname", PATIENT_ID.encode(), b"1.2.3.4711")), (
            name
        )

    again, _ = run_batch(directory, directory / "out")  # the outputs in the tree are not inputs
    assert (again.analysed, again.reused, again.skipped) == (6, 6, summary.skipped)


def test_run_continues_after_an_invalid_path(tmp_path):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    summary, _ = run_batch([tmp_path / ("long" * 100), tmp_path / "a.dcm"], tmp_path / "out")
    assert (summary.analysed, summary.failed) == (1, 1)


def test_unexpected_exception_is_logged_as_a_bug(tmp_path, caplog):
    (tmp_path / "a.dcm").write_bytes(encode_with_pixel(FAULT))
    _, (result,) = run_batch(tmp_path / "a.dcm", tmp_path / "out")
    assert result.error_code == "internal_error" and "damaged" not in result.error
    assert "Traceback" in caplog.text and "a fault in the method" in caplog.text
    assert read_rows(tmp_path / "out/findings.csv")[0]["codes"] == "internal_error"
    assert "internal_error" in (tmp_path / "out/index.html").read_text()


def write_disc(directory):
    file_set = FileSet()
    attributes = {"StudyDate": "20200101", "StudyTime": "1200", "StudyID": "1", "SeriesNumber": 1}
    for number, view in enumerate(["CC", "MLO", "CC"], 1):
        file_set.add(make_dataset(InstanceNumber=number, ViewPosition=view, **attributes))
    file_set.write(directory)
    return [Path(instance.path) for instance in file_set]


def test_file_missing_from_a_dicomdir_fails_its_study(tmp_path):
    write_disc(tmp_path / "disc")[0].unlink()
    for path in ("disc", "disc/DICOMDIR"):
        summary, _ = run_batch(tmp_path / path, tmp_path / "out", dicom=True)
        assert (summary.analysed, summary.failed, summary.skipped) == (2, 1, [])
    assert [row["status"] for row in read_rows(tmp_path / "out/studies.csv")] == ["partly failed"]
    (document,) = map(pydicom.dcmread, tmp_path.glob("out/*.sr.dcm"))
    assert document.ContentSequence[2].ConceptCodeSequence[0].CodeMeaning.startswith("Not all")


def test_dicomdir_finds_files_whose_names_were_changed_by_copying(tmp_path):
    paths = write_disc(tmp_path / "disc")
    for path, name in zip(paths, ["{}.dcm", "{}.;1", "{}.DCM"], strict=True):
        path.rename(path.with_name(name.format(path.name.lower())))
    paths[0].parent.rename(paths[0].parent.with_name(paths[0].parent.name.lower()))
    summary, _ = run_batch(tmp_path / "disc", None)
    assert (summary.analysed, summary.failed) == (3, 0)


def test_spacing_overrides_headers_only_on_request(tmp_path):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    (tmp_path / "b.dcm").write_bytes(make_file_bytes(PixelSpacing=[1, 1], ImagerPixelSpacing=None))
    Image.fromarray(make_pixels()).save(tmp_path / "c.png")

    def get_spacings(paths, **settings):
        summary, results = run_batch(paths, tmp_path / "out", spacing_mm=0.2, **settings)
        return [result.report.spacing_mm[0] for result in results], summary.own_spacing

    expected = [0.1, 0.2, 0.2], [str(tmp_path / "a.dcm")]
    assert get_spacings(tmp_path) == get_spacings(sorted(tmp_path.glob("?.*"))) == expected
    assert get_spacings(tmp_path, override_spacing=True) == ([0.2] * 3, [])
    assert get_spacings(tmp_path) == expected
    assert get_spacings(tmp_path / "a.dcm") == ([0.1], [str(tmp_path / "a.dcm")])


def test_damaged_headers_raise_no_internal_error(tmp_path):
    random = np.random.default_rng(1)
    for number in range(60):
        content = make_file_bytes(
            make_pixels((24, 24), [(9, 9)]),
            SOPInstanceUID=f"1.{number}",
            SeriesInstanceUID="1.2",
            PatientOrientation=["A", "F"],
            WindowCenter=9,
            WindowWidth=9,
        )
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(132, len(content) - 24 * 24 * 2, 2)] = random.choice([0, 10, 65, 92, 255], 2)
        (tmp_path / f"{number}.dcm").write_bytes(damaged.tobytes())
    summary, results = run_batch(tmp_path, tmp_path / "out", dicom=True)
    assert "internal_error" not in [result.error_code for result in results]
    assert summary.analysed > 10 and summary.failed > 10


def test_run_rejects_unusable_paths_and_keeps_a_users_file(tmp_path):
    with pytest.raises(InputError, match="there is no DICOM"):
        run_batch(tmp_path, tmp_path / "out")
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    (tmp_path / "findings.csv").write_text("mine")
    with pytest.raises(InputError, match=r"findings\.csv is not mammocad's"):
        run_batch(tmp_path, tmp_path)
    with pytest.raises(OSError, match="cannot write"):
        run_batch(tmp_path, tmp_path / "a.dcm" / "out")
    assert sorted(map(str, read_files(tmp_path))) == ["a.dcm", "findings.csv"]
    assert (tmp_path / "findings.csv").read_text() == "mine"


def test_memory_does_not_grow_with_the_image_count(tmp_path):
    for number in range(40):
        Image.fromarray(make_pixels((200, 200))).save(tmp_path / f"{number}.tif")
    usage = []
    tracemalloc.start()
    try:
        record = lambda *_: usage.append(tracemalloc.get_traced_memory()[0])  # noqa: E731
        run_batch(tmp_path, tmp_path / "out", spacing_mm=0.1, html=False, threads=1, on_result=record)
    finally:
        tracemalloc.stop()
    assert usage[-1] - usage[9] < 2 * 200 * 200 * 2  # thirty more images cost less than two


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes")
@pytest.mark.parametrize(
    ("file_mode", "directory_mode", "expected"),
    [(0o644, 0o755, 0o644), (0o640, 0o755, 0o640), (0o600, 0o755, 0o600), (0o644, 0o700, 0o600)],
)
def test_outputs_are_no_more_readable_than_inputs(tmp_path, file_mode, directory_mode, expected):
    path = tmp_path / "in/a.dcm"
    path.parent.mkdir()
    path.write_bytes(make_file_bytes())
    previous_umask = os.umask(0o022)
    try:
        path.chmod(0o644), path.parent.chmod(0o755)
        run_batch(path, tmp_path / "rerun", secondary_capture=True)
        path.chmod(file_mode), path.parent.chmod(directory_mode)
        for name in ("new", "rerun"):
            run_batch(path, tmp_path / name, secondary_capture=True)
            outputs = [item for item in (tmp_path / name).rglob("*.*") if item.is_file()]
            assert {stat.S_IMODE(item.stat().st_mode) for item in outputs if item.suffix != ".checksum"} == {
                expected
            }
    finally:
        os.umask(previous_umask)
    assert (tmp_path / "new").stat().st_mode & 0o044 == expected & 0o044


def test_file_replaced_during_analysis_keeps_its_header(tmp_path):
    path = tmp_path / "a.dcm"
    path.write_bytes(make_file_bytes())

    def replace_file(image):
        path.write_bytes(make_file_bytes(PatientID="another", ImageLaterality="R"))
        return []

    _, (result,) = run_batch(path, tmp_path / "out", method=replace_file, dicom=True)
    assert result.view.laterality == "L"
    assert [pydicom.dcmread(item).PatientID for item in tmp_path.glob("out/*.dcm")] == [PATIENT_ID] * 2
