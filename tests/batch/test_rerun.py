import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from PIL import Image

from batches import hash_files, read_files, read_rows, run_batch, write_export
from dicom_files import make_file_bytes, make_pixels
from mammocad.io import atomic_write
from spots import Fixed, Spots
from tools import mammocad, start


def test_run_reprocesses_stale_results(tmp_path):
    path, output = tmp_path / "a.dcm", tmp_path / "out"
    path.write_bytes(make_file_bytes())
    settings = {}
    model = replace(Spots().load_default_model(), arrays={"weights": np.ones(2)})
    for change in (
        {},
        {"threshold": 0.1},
        {"threshold": {"mass": 0.1}},
        {"options": {"radius_mm": 2}},
        {"model": model},
        {"spacing_mm": 0.2},
        {"explain": True},
    ):
        settings |= change
        assert [run_batch(path, output, **settings)[0].reused for _ in range(2)] == [0, 1], change

    before = path.stat()
    path.write_bytes(path.read_bytes()[: -2 * 96 * 80] + make_pixels(spots=[(20, 30)]).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_batch(path, output, **settings)[1][0].report.findings[0].col == 30
    assert len(list(output.glob("*.json"))) == 1
    assert len(list(output.glob("mammocad-superseded/*/*.json"))) == 6


def test_custom_method_is_reused_only_if_its_cache_key_is_equal(tmp_path):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    methods = Fixed(0.5), Fixed(0.5), Fixed(0.6), lambda image: [], lambda image: []
    assert [run_batch(tmp_path, tmp_path, method=method)[0].reused for method in methods] == [0, 1, 0, 0, 0]


@pytest.mark.parametrize("cause", ["deleted", "empty", "truncated", "text", "method"])
def test_failed_rerun_keeps_the_earlier_success(tmp_path, cause):
    path, output, content = tmp_path / "a.dcm", tmp_path / "out", make_file_bytes()
    path.write_bytes(content)
    run_batch(path, output, dicom=True)
    before = {item: item.read_bytes() for item in output.glob("*-*.*")}
    path.write_bytes({"empty": b"", "truncated": content[:3000], "text": b"a note"}.get(cause, content))
    if cause == "deleted":
        path.unlink()
    summary, _ = run_batch(path, output, dicom=True, method=(lambda _: 1 / 0) if cause == "method" else Spots)
    assert summary.failed == 1
    assert {item: item.read_bytes() for item in before} == before
    assert len(list(output.glob("*.dcm"))) == 2
    assert {row["status"] for row in read_rows(output / "findings.csv")} == {"finding", "failed"}

    path.write_bytes(content)
    assert run_batch(path, output, dicom=True)[0].reused == 1
    assert {row["status"] for row in read_rows(output / "findings.csv")} == {"finding"}
    assert len(list(output.glob("studies/*"))) == 1


def test_rerun_without_spacing_keeps_the_earlier_success(tmp_path):
    Image.fromarray(make_pixels()).save(tmp_path / "a.png")
    run_batch(tmp_path / "a.png", tmp_path / "out", spacing_mm=0.1)
    assert run_batch(tmp_path / "a.png", tmp_path / "out")[0].failed == 1
    assert {row["status"] for row in read_rows(tmp_path / "out/findings.csv")} == {"finding", "failed"}
    assert len(list(tmp_path.glob("out/*.overlay.png"))) == 1


@pytest.mark.parametrize("name", ["a.dcm", "a.png"])
def test_each_image_at_one_path_has_a_separate_result(tmp_path, name):
    path, reused_counts = tmp_path / name, []
    for row in (10, 20, 30, 20, 10):
        pixels = make_pixels(spots=[(row, 20)])
        if name == "a.png":
            Image.fromarray(pixels).save(path)
        else:
            path.write_bytes(
                make_file_bytes(pixels, PatientID=str(row), SOPInstanceUID="1.2", SeriesInstanceUID="1.3")
            )
        reused_counts.append(run_batch(path, tmp_path / "out", spacing_mm=0.1)[0].reused)
    rows = read_rows(tmp_path / "out/findings.csv")
    assert sorted(row["row"] for row in rows if row["kind"] == "mass") == ["10", "20", "30"]
    assert reused_counts == [0, 0, 0, 1, 1]


OUTPUTS = [
    *("a-*.json", "*.overlay.png", "*.pr.dcm", "*.sr.dcm", "*.sc.dcm", "study-*.html", "studies/*.json"),
    *("index.html", "findings.csv", "studies.csv"),
]


@pytest.mark.parametrize("pattern", [*OUTPUTS, ".mammocad-views/*.jpg"])
def test_emptied_output_is_rebuilt(tmp_path, pattern):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    run_batch(tmp_path / "a.dcm", tmp_path / "out", secondary_capture=True)
    (path,) = (tmp_path / "out").glob(pattern)
    size = len(path.read_bytes())
    path.write_bytes(b"")
    summary, _ = run_batch(tmp_path / "a.dcm", tmp_path / "out", secondary_capture=True)
    assert (summary.failed, summary.edited, path.stat().st_size) == (0, [], size)


@pytest.mark.parametrize("threshold", [None, 0.1])
def test_edited_outputs_are_moved_aside(tmp_path, threshold):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    output = tmp_path / "out"
    run_batch(tmp_path / "a.dcm", output, secondary_capture=True)
    paths = [next(output.glob(pattern)) for pattern in OUTPUTS]
    edits = [b"my comment\n" + path.read_bytes() for path in paths]
    for path, content in zip(paths, edits, strict=True):
        path.write_bytes(content)
    summary, _ = run_batch(tmp_path / "a.dcm", output, secondary_capture=True, threshold=threshold)
    assert set(edits) <= set(read_files(output).values())
    assert not any(path.read_bytes().startswith(b"my comment") for path in paths)
    assert str(output / "mammocad-edited/1/findings.csv") in summary.edited


def test_study_uses_the_latest_analysis_of_a_moved_file(tmp_path):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    run_batch(tmp_path / "a.dcm", tmp_path / "out", method=Fixed(0.2))
    run_batch((tmp_path / "a.dcm").rename(tmp_path / "b.dcm"), tmp_path / "out", method=Fixed(0.7))
    (row,) = read_rows(tmp_path / "out/studies.csv")
    assert (row["image_count"], row["first_file"]) == ("1", str(tmp_path / "b.dcm"))


def test_rerun_with_fewer_outputs_keeps_the_others(tmp_path, monkeypatch):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    run_batch(tmp_path / "a.dcm", tmp_path / "out", secondary_capture=True, explain=True)
    paths = set(read_files(tmp_path / "out"))
    monkeypatch.chdir(tmp_path)
    assert run_batch("a.dcm", "out", html=False)[0].reused == 1
    assert set(read_files(tmp_path / "out")) == paths


def test_damaged_result_of_an_earlier_run_fails_its_study(tmp_path):
    for view in ("CC", "MLO"):
        (tmp_path / view).write_bytes(make_file_bytes(ViewPosition=view))
    run_batch(tmp_path, tmp_path / "out")
    next(tmp_path.glob("out/CC-*.json")).write_bytes(b"")
    run_batch(tmp_path / "MLO", tmp_path / "out")
    assert read_rows(tmp_path / "out/studies.csv")[0]["status"] == "partly failed"


def test_runs_accumulate_after_earlier_inputs_are_deleted(tmp_path):
    files = sorted(path for path in write_export(tmp_path / "in", 9).rglob("*") if path.is_file())
    run_batch(files, tmp_path / "whole", dicom=True)
    run_batch([*files[:4], tmp_path / "mistyped"], tmp_path / "parts", dicom=True)
    for path in files[:4]:
        path.unlink()
    run_batch(files[4:8], tmp_path / "parts", dicom=True)
    summary, _ = run_batch(files[8], tmp_path / "parts", dicom=True)
    assert summary.page.name.startswith("study-")

    def describe_outputs(directory):  # DICOM objects differ in their creation times and predecessors
        contents = {
            path.name: pydicom.dcmread(path).get("ContentSequence") for path in directory.glob("*.dcm")
        }
        return {
            name: value for name, value in hash_files(directory).items() if ".mammocad" not in name
        } | contents

    assert describe_outputs(tmp_path / "parts") == describe_outputs(tmp_path / "whole")


def test_page_is_updated_after_a_run_without_pages(tmp_path):
    for name, study in zip("abc", ("1.1", "1.1", "1.2"), strict=True):
        (tmp_path / name).write_bytes(make_file_bytes(StudyInstanceUID=study))
    page = run_batch(tmp_path / "a", tmp_path / "out", threshold=0.1)[0].page
    run_batch(tmp_path / "b", tmp_path / "out", html=False)
    run_batch(tmp_path / "c", tmp_path / "out")
    text = page.read_text()
    assert (text.count("<figure"), text.count("No image was"), text.count('value="0.1" data-kind')) == (
        2,
        1,
        2,
    )


def test_concurrent_runs_share_a_directory(tmp_path):
    files = sorted(path for path in write_export(tmp_path / "in", 9).rglob("*") if path.is_file())
    run_batch(files, tmp_path / "whole")
    run_batch(files, tmp_path / "shared", threshold=0.3)
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(lambda path: run_batch(path, tmp_path / "shared"), files))
    assert hash_files(tmp_path / "shared") == hash_files(tmp_path / "whole")


def test_killed_run_resumes_to_the_same_outputs(tmp_path):
    directory = write_export(tmp_path / "in", 200)
    summary, results = run_batch(directory, tmp_path / "whole")
    assert (summary.analysed, summary.failed, len(summary.skipped)) == (120, 60, 20)
    command = (
        "detect",
        directory,
        "-o",
        tmp_path / "killed",
        "--method",
        "spots:Spots",
        "--json",
        "--threads",
        2,
    )
    for lines in (40, 110):
        with start(*command) as process:
            for _ in range(lines):
                assert process.stdout.readline(), (process.wait(), process.stderr.read())
            process.kill()
        assert process.returncode != 0
        assert not (tmp_path / "killed/index.html").exists()
    status, out, err = mammocad(*command)
    assert status == 1
    assert 70 <= int(err.partition(" already")[0].rpartition("(")[2]) < 120
    assert out.splitlines() == [result.to_json() for result in results]
    assert hash_files(tmp_path / "killed") == hash_files(tmp_path / "whole")


def test_partial_file_of_another_writer_is_retained(tmp_path):
    (tmp_path / "a.dcm").write_bytes(make_file_bytes())
    with ExitStack() as writers:

        def open_file(*_):
            writers.enter_context(atomic_write(tmp_path / "out/other.txt")).write(b"whole")

        run_batch(tmp_path / "a.dcm", tmp_path / "out", on_result=open_file)
    assert (tmp_path / "out/other.txt").read_bytes() == b"whole"
