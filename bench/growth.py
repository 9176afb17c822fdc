"""The time and memory for ten times the input.

Memory is the peak of a new process that does the job once. Its growth is divided by that of the input and the
output, so fixed costs cancel: 1 is the minimum, and 2 allows one working copy.
"""

import multiprocessing
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mammocad
from bench import inputs
from bench.measure import count_bytes, measure_ratio
from bench.processes import make_command
from bench.targets import Target
from mammocad import classify, cluster, filters, morphology, regions, texture

MEASURES_MEMORY = sys.platform == "linux"

JOBS: dict[str, Callable[[np.ndarray], Any]] = {
    "morphology.white_tophat": lambda image: morphology.white_tophat(image, morphology.disk(3)),
    "filters.median": lambda image: filters.median(image, 5),
    "regions.label": regions.label,
    "texture.glcm": lambda image: texture.glcm(image, 16),
    "cluster.kmeans": lambda rows: cluster.kmeans(rows, 4, init=rows[:4], max_iter=10, tol=0).labels,
    "classify.pnn_proba": lambda rows: classify.pnn_proba(rows, rows[:, 0] > 0.5, rows[:100], 0.1),
    "detect": lambda image: mammocad.detect(mammocad.Mammogram(image, 0.2 * inputs.STANDARD[0] / len(image))),
}


def _generate_inputs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of the ``JOBS``, an input and one of ten times the size."""
    image, samples = inputs.tissue((2048, 1664), "uint16"), np.random.default_rng(0).random((200_000, 3))
    for data in (
        image,
        image,
        image > np.median(image),
        texture.quantize(image, 16),
        samples,
        samples[:50_000],
    ):
        yield data, np.concatenate([data] * 10)
    standard = inputs.tissue(inputs.STANDARD, "uint16")
    yield (
        filters.resize(standard, (1296, 1296)).astype(np.uint16),
        filters.resize(standard, (4096, 4096)).astype(np.uint16),
    )


def _call_in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _measure_peak_bytes(job: str, file: Path) -> tuple[int, int]:
    data = np.load(file)
    output = JOBS[job](data)
    # getrusage would start from the parent's peak.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes), data.nbytes + count_bytes(output)


def _measure_directory_peak(directory: Path) -> int:
    import resource

    make_command("detect", directory, "--spacing", "0.2")()
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss


def measure_array_growth() -> Iterator[Target]:
    memory = []
    with tempfile.TemporaryDirectory() as directory:
        for (job, call), (small, large) in zip(JOBS.items(), _generate_inputs(), strict=True):
            yield Target(
                f"Ten times the input, time: {job}",
                measure_ratio(partial(call, large), partial(call, small)),
                12,
            )
            if MEASURES_MEMORY:
                measurements = []
                for data in (small, large):
                    np.save(file := Path(directory, "input.npy"), data)
                    measurements.append(_call_in_new_process(_measure_peak_bytes, job, file))
                peak, data_bytes = np.subtract(measurements[1], measurements[0])
                memory.append(
                    Target(f"Ten times the input, added memory over added data: {job}", peak / data_bytes, 2)
                )
    yield from memory


def measure_directory_growth(few: Path, many: Path) -> Iterator[Target]:
    slow, fast = (make_command("detect", directory, "--spacing", "0.2") for directory in (many, few))
    yield Target("Ten times the files, time: mammocad detect", measure_ratio(slow, fast), 12)
    if MEASURES_MEMORY:
        large, small = (_call_in_new_process(_measure_directory_peak, directory) for directory in (many, few))
        yield Target("Ten times the files, peak memory: mammocad detect", large / small, 1.25)
