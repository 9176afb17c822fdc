"""The latency of ``mammocad serve``. ``python -m bench.serve`` measures it without the other budgets."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import mammocad
from bench.dicom_peers import Archive, Node, wait_until, write_study
from bench.targets import HEADER, Target
from mammocad import phantom

STUDY_COUNT = 5


def _measure_ratio(node: Node, archive: Archive, paths: list[Path], is_burst: bool) -> float:
    def is_delivered() -> bool:
        return set(node.list_states()) == {"delivered"} and not node.list_received_images()

    if not is_burst:
        result_count = len(list(node.directory.glob("*.json"))) + len(paths) - 1
        node.send(*paths[:-1])
        wait_until(lambda: len(list(node.directory.glob("*.json"))) == result_count)
    node.send(*(paths if is_burst else paths[-1:]))
    wait_until(is_delivered, interval=0.5)
    received_at = max(path.stat().st_mtime for path in node.directory.glob("mammocad-queue/retained/*/*"))
    latency = max(path.stat().st_mtime for path in archive.list_report_paths()) - received_at
    time.sleep(1)  # the node writes its index
    start = time.perf_counter()
    mammocad.detect_study(mammocad.read_study(paths))
    return latency / (time.perf_counter() - start)


def measure_latencies() -> Iterator[Target]:
    """A PACS sends a study at once. A modality sends each view when it is taken, long before the next."""
    images = [view.image for view in phantom.simulate_study(shape=(2400, 1800), spacing_mm=0.1)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Archive(Path(scratch, "archive")) as archive,
        Node(Path(scratch, "node"), "--destination", archive.destination, "--keep-images") as node,
    ):
        studies = (write_study(Path(scratch, "inputs"), number, images) for number in itertools.count(1))
        _measure_ratio(node, archive, next(studies), True)  # loads modules and models
        for case, is_burst in (("at once", True), ("view by view", False)):
            ratios = [_measure_ratio(node, archive, next(studies), is_burst) for _ in range(STUDY_COUNT)]
            description = f"serve, {case}: last image to report, over read and detect_study"
            yield Target(description, statistics.median(ratios), 1.3)


if __name__ == "__main__":
    print(HEADER, *measure_latencies(), sep="\n")
