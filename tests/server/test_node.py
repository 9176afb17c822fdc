"""The node between DCMTK's storescu and storescp."""

import json
import re
import resource
import signal
from dataclasses import replace

from bench.dicom_peers import Archive, Node, find_free_port, summarise_outputs, wait_until, write_study
from pydicom import dcmread, uid

from mammocad import batch
from server_methods import BUG_SPACING_MM, CRASH_SPACING_MM, OPTIONS, OUT_OF_MEMORY_SPACING_MM
from tools import mammocad


def list_evidence(report):
    (study,) = report.CurrentRequestedProcedureEvidenceSequence
    items = (item for series in study.ReferencedSeriesSequence for item in series.ReferencedSOPSequence)
    return {item.ReferencedSOPInstanceUID for item in items}


def get_summary(report):
    """Return the meaning of the CAD Processing and Findings Summary."""
    items = (item for item in report.ContentSequence if item.ConceptNameCodeSequence[0].CodeValue == "111017")
    return next(items).ConceptCodeSequence[0].CodeMeaning


def test_node_delivers_same_results_as_detect(views, archive, tmp_path):
    paths = write_study(tmp_path / "inputs", 1, views)
    with Node(tmp_path / "node", "--destination", archive.destination, "--secondary-capture") as node:
        assert node.send(*paths)
        wait_until(lambda: node.list_states() == ["delivered"] and not node.list_received_images())
        results = sorted(archive.directory.iterdir())
        assert sorted(dcmread(path).Modality for path in results) == ["MG", "PR", "PR", "PR", "PR", "SR"]
        assert node.send("-R", *results, *paths)  # its own results, and repeated images
        assert node.list_states() == ["delivered"] and not node.list_received_images()
        node.process.send_signal(signal.SIGTERM)
        assert node.process.wait(30) == 0

    batch.run(paths, tmp_path / "detect", dicom=True)
    (report,), (expected_path,) = archive.read_reports(1), tmp_path.glob("detect/*.sr.dcm")
    assert report.ContentSequence == dcmread(expected_path).ContentSequence
    assert summarise_outputs(node.directory) == summarise_outputs(tmp_path / "detect") != {}
    (page,) = node.directory.glob("study-*.html")
    assert page.name in (node.directory / "index.html").read_text()
    assert [
        path for path in (node.directory, *node.directory.rglob("*")) if path.stat().st_mode & 0o077
    ] == []
    log = node.log_path.read_text()
    assert len(log.splitlines()) == 3 and f"{page.stem}: images 4" in log
    assert not re.search(r"simulated|2\.25\.", log, re.IGNORECASE)


def test_late_view_gives_report_that_names_its_predecessor(views, archive, tmp_path):
    paths = write_study(tmp_path / "inputs", 1, views)
    with Node(
        tmp_path / "node", "--destination", archive.destination, "--study-timeout", 1, *OPTIONS
    ) as node:
        assert node.send(*paths[:3])
        wait_until(lambda: node.list_states() == ["delivered"] and not node.list_received_images())
        assert node.send(paths[3])
        wait_until(lambda: node.list_states() == ["delivered"])
    first, second = archive.read_reports(1)
    assert len(list_evidence(first)) == 3
    assert list_evidence(second) == {dcmread(path).SOPInstanceUID for path in paths}
    (series,) = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID


def test_node_finishes_acknowledged_work_after_sigkill_and_outage(views, archive, tmp_path):
    first, second = (write_study(tmp_path / "inputs", number, views) for number in (1, 2))
    mistyped = f"ARCHIVE@127.0.0.1:{find_free_port()}"
    with Node(tmp_path / "node", "--keep-images", *OPTIONS, "--destination", mistyped) as node:
        assert node.send(*first)
        wait_until(lambda: "no connection" in node.log_path.read_text())
        assert node.send(*second[:3])
        node.kill()
        status, out, _ = mammocad("status", node.directory)
        assert status == 0 and f"{mistyped}: no connection" in out
        assert out.endswith("1 waiting, 1 sending, 0 failed, 0 delivered\n")

        archive.stop()
        node.command[-1] = archive.destination
        node.start()
        assert node.send(second[3])
        wait_until(lambda: node.list_states() == ["sending", "sending"])
        assert len(node.list_received_images()) == 8
        archive.start()
        wait_until(
            lambda: node.list_states() == ["delivered", "delivered"] and not node.list_received_images()
        )
    assert [len(list_evidence(report)) for number in (1, 2) for report in archive.read_reports(number)] == [
        4,
        4,
    ]
    retained = {dcmread(path).PixelData for path in node.directory.glob("mammocad-queue/retained/*/*")}
    assert retained == {dcmread(path).PixelData for path in first}


def test_failed_images_are_reported_and_do_not_stop_queue(views, archive, tmp_path):
    spacings_mm = CRASH_SPACING_MM, BUG_SPACING_MM, OUT_OF_MEMORY_SPACING_MM
    faulty = [replace(view, spacing_mm=mm) for view, mm in zip(views, spacings_mm, strict=False)]
    paths = write_study(tmp_path / "inputs", 1, faulty + views[3:])
    paths += write_study(tmp_path / "inputs", 2, views, ImagerPixelSpacing=None)
    paths += write_study(tmp_path / "inputs", 4, views, SeriesInstanceUID="")
    paths += write_study(tmp_path / "inputs", 3, views)
    with Node(tmp_path / "node", "--destination", archive.destination, *OPTIONS) as node:
        assert node.send(*paths)
        wait_until(
            lambda: node.list_states() == ["failed"] * 3 + ["delivered"] and not node.list_received_images()
        )
    summaries = [
        get_summary(report).split(";")[0] for number in (1, 2, 3) for report in archive.read_reports(number)
    ]
    assert summaries == [
        "Not all algorithms succeeded",
        "No algorithms succeeded",
        "All algorithms succeeded",
    ]
    assert len(list(node.directory.glob("mammocad-queue/set-aside/*"))) == 3
    records = map(json.loads, mammocad("status", node.directory, "--json")[1].splitlines())
    codes = [record["error_codes"] for record in records]
    assert codes == [["analysis_crashed", "internal_error", "out_of_memory"], ["unknown_spacing"], [], []]


def test_node_rejects_images_until_it_can_write_again(views, archive, tmp_path):
    paths = write_study(tmp_path / "inputs", 1, views)
    with Node(tmp_path / "node", "--destination", archive.destination, *OPTIONS) as node:
        limits = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (100_000, limits[1]))
        assert not node.send(paths[0])
        assert "rejected an object" in node.log_path.read_text()
        assert node.list_states() == [] == list(node.directory.glob("mammocad-queue/*/*"))
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, limits)
        assert node.send(*paths)
        wait_until(lambda: node.list_states() == ["delivered"])


def test_unsupported_class_does_not_block_report_or_other_destination(views, archive, tmp_path):
    profile = tmp_path / "profile.cfg"
    profile.write_text(
        "[[TransferSyntaxes]]\n[Implicit]\nTransferSyntax1 = LittleEndianImplicit\n"
        "[[PresentationContexts]]\n[Reports]\n"
        f"PresentationContext1 = {uid.MammographyCADSRStorage}\\Implicit\n"
        "[[Profiles]]\n[Reports]\nPresentationContexts = Reports\n"
    )
    with Archive(tmp_path / "limited", "-xf", profile, "Reports") as limited:
        destinations = "--destination", limited.destination, "--destination", archive.destination
        with Node(tmp_path / "node", *destinations, *OPTIONS) as node:
            assert node.send(*write_study(tmp_path / "inputs", 1, views))
            wait_until(
                lambda: not node.list_received_images() and len(list(archive.directory.iterdir())) == 5
            )
            assert len(limited.read_reports(1)) == 1 and node.list_states() == ["sending"]
    assert "does not support Grayscale Softcopy" in mammocad("status", node.directory)[1]
