"""Soak run of ``mammocad serve``: ``python -m bench.soak``. Linux only.

Four senders send at once, and repeat only what was not acknowledged. Meanwhile the node is killed with
SIGKILL and the destination is stopped. Every study must end with the report that ``mammocad detect`` writes.
"""

import argparse
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from pydicom import dcmread

from bench.dicom_peers import Archive, Node, summarise_outputs, wait_until, write_study
from mammocad import batch, phantom

SENDER_COUNT, PHANTOM_COUNT = 4, 5
MAX_MEMORY_MB, MAX_GROWTH_MB = 700, 30
DETECTOR_MM = 240, 180


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.soak", description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--outage", type=float, default=60, metavar="SECONDS")
    parser.add_argument("--spacing", type=float, default=0.1, metavar="MM", help="of the 240 x 180 mm images")
    parser.add_argument("--method", default="default")
    return parser.parse_args()


def measure_memory_mb(pid: int, field: str = "VmRSS") -> float:
    """Return the sum of a field of ``/proc/PID/status`` over a process and its descendants."""
    total = 0.0
    with suppress(OSError, IndexError):
        total += int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                total += sum(measure_memory_mb(int(child), field) for child in children.read_text().split())
    return total


def send_studies(node: Node, studies: list[list[Path]], max_backlog: int) -> None:
    """Send each image on its own association. Pausing for a backlog lets the kills interrupt transfers."""
    for paths in studies:
        wait_until(lambda: node.list_states().count("waiting") < max_backlog, 600, 0.5)
        for path in paths:
            wait_until(lambda: node.send(path), 600, 0.5)  # noqa: B023


def run_soak(directory: Path, arguments: argparse.Namespace) -> dict[str, bool]:
    shape = round(DETECTOR_MM[0] / arguments.spacing), round(DETECTOR_MM[1] / arguments.spacing)
    studies: list[list[Path]] = [[] for _ in range(arguments.studies)]
    for seed in range(min(PHANTOM_COUNT, len(studies))):
        views = phantom.simulate_study(seed, shape=shape, spacing_mm=arguments.spacing)
        for index in range(seed, len(studies), PHANTOM_COUNT):
            studies[index] = write_study(directory / "inputs", index + 1, [view.image for view in views])

    archive = Archive(directory / "archive")
    node = Node(directory / "node", "--destination", archive.destination, "--method", arguments.method)
    # The kills are in the first half, so that one process runs long enough to show a leak.
    kill_counts = [len(studies) * (index + 1) / (2 * arguments.kills) for index in range(arguments.kills)]
    outage_count, restart_at, peak_mb, samples = len(studies) / 4, None, 0.0, []
    with archive, node, ThreadPoolExecutor(SENDER_COUNT) as pool:
        partitions = (studies[index::SENDER_COUNT] for index in range(SENDER_COUNT))
        senders = [pool.submit(send_studies, node, partition, 2 * SENDER_COUNT) for partition in partitions]
        deadline = time.monotonic() + 600 + 30 * len(studies)
        while (states := node.list_states()).count("delivered") < len(studies) and "failed" not in states:
            if time.monotonic() > deadline:
                break
            peak_mb = max(peak_mb, measure_memory_mb(node.process.pid, "VmHWM"))
            reported_count = len(states) - states.count("waiting")
            if kill_counts and reported_count >= kill_counts[0]:
                print(f"{reported_count} studies reported: killing the node", flush=True)
                kill_counts.pop(0)
                node.kill()
                node.start()
            elif not kill_counts:
                samples.append(measure_memory_mb(node.process.pid))
            if arguments.outage and restart_at is None and reported_count >= outage_count:
                print(f"{reported_count} studies reported: stopping the destination", flush=True)
                archive.stop()
                restart_at = time.monotonic() + arguments.outage
            elif restart_at and time.monotonic() > restart_at:
                archive.start()
                restart_at = 0
            time.sleep(0.5)
        for sender in senders:
            sender.result()
        wait_until(lambda: not node.list_received_images())

    batch.run(directory / "inputs", directory / "detect", method=arguments.method, html=False, dicom=True)
    actual, expected = (
        {report.StudyInstanceUID: report.ContentSequence for report in map(dcmread, paths)}
        for paths in (archive.list_report_paths(), directory.glob("detect/*.sr.dcm"))
    )
    equal_count = sum(actual.get(study) == content for study, content in expected.items())
    report_count, state_count = len(archive.list_report_paths()), len(list(archive.directory.glob("PS*")))
    third = max(len(samples) // 3, 1)
    early_mb, late_mb = statistics.median(samples[-2 * third :][:third]), statistics.median(samples[-third:])
    return {
        f"{report_count} reports delivered": report_count == len(studies),
        f"{state_count} presentation states delivered": state_count == 4 * len(studies),
        f"{equal_count} reports equal to those of detect": equal_count == len(studies),
        "study JSON equal to that of detect": summarise_outputs(node.directory)
        == summarise_outputs(directory / "detect"),
        f"peak memory of all processes {peak_mb:.0f} MB": peak_mb < MAX_MEMORY_MB,
        f"median memory {early_mb:.0f} MB, later {late_mb:.0f} MB": late_mb - early_mb < MAX_GROWTH_MB,
    }


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as directory:
        checks = run_soak(Path(directory), arguments)
    for description, is_met in checks.items():
        print(f"{'ok  ' if is_met else 'MISS'} {description}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
