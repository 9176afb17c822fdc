"""Costs with a budget, not a peer: time outside kernels, start-up, two cores, growth, a busy machine."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import mammocad
from bench import growth, inputs, serve, stages
from bench.measure import limit_threads, measure_ratio
from bench.processes import make_command, make_python_call
from bench.row import Call
from bench.targets import Target
from mammocad import methods, morphology

IMAGE_COUNT = 100


def _make_detect_call(source: Path, *options: str) -> Call:
    return make_command("detect", source, "--spacing", "0.2", *options)


def _write_images(directory: Path, count: int) -> Path:
    directory.mkdir()
    for shift in range(count):
        Image.fromarray(np.roll(inputs.tissue(inputs.STANDARD, "uint8"), shift, axis=1)).save(
            directory / f"{shift}.png"
        )
    return directory


def _measure_compiled_fractions() -> Iterator[Target]:
    for method in methods.METHODS:
        python_seconds, compiled = np.sum(list(stages.profile(method).values()), axis=0)
        fraction = 100 * compiled / (python_seconds + compiled)
        yield Target(
            f"Percent of detect in compiled kernels: {method}", fraction, 80, at_least=True, form=".1f"
        )


def _measure_commands() -> Iterator[Target]:
    numpy, kernels = make_python_call("import numpy"), make_python_call("import mammocad.morphology")
    yield Target("import mammocad.morphology, over import numpy", measure_ratio(kernels, numpy, 15), 1.3)
    with tempfile.TemporaryDirectory() as scratch:
        many, few = (
            _write_images(Path(scratch, str(count)), count) for count in (IMAGE_COUNT, IMAGE_COUNT // 10)
        )
        yield Target(
            "mammocad detect on one image, over import numpy",
            measure_ratio(_make_detect_call(few / "0.png"), numpy, 7),
            6,
        )
        speedup = measure_ratio(
            _make_detect_call(many, "--threads", "1"), _make_detect_call(many, "--threads", "2")
        )
        yield Target(
            f"{IMAGE_COUNT} images: images a second on two cores, over one", speedup, 1.8, at_least=True
        )
        yield from growth.measure_directory_growth(few, many)


def _measure_busy_machine() -> Target:
    image, footprint = inputs.tissue(inputs.STANDARD, "uint8"), morphology.disk(2)

    def tophats(count: int) -> None:
        with limit_threads(count):
            for _ in range(2000):
                morphology.white_tophat(image, footprint)

    cores = mammocad.get_num_threads()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as competitor:
        try:
            slowdown = measure_ratio(lambda: tophats(cores), lambda: tophats(1))
        finally:
            competitor.kill()
    return Target("Beside a busy process: all threads, over one", slowdown, 2)


def measure_budgets() -> Iterator[Target]:
    yield from _measure_compiled_fractions()
    yield from _measure_commands()
    yield from growth.measure_array_growth()
    yield from serve.measure_latencies()
    yield _measure_busy_machine()
