"""Times each method on a 1024 x 1024 image, stage by stage, with the fraction of the time that is spent in
compiled kernels.

A stage is a function that the method's ``detect``, ``extract`` or ``predict`` calls. Compiled kernels are
mammocad's core, ncnn, PyWavelets and NumPy's FFT; the rest of NumPy counts as Python. A profiler slows
Python and not the kernels, so the stages' Python times are scaled to add up to a run without it.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from time import perf_counter
from types import FrameType
from typing import Any

import numpy as np

from bench import inputs
from bench.measure import limit_threads
from bench.tables import format_duration
from mammocad import methods

RUNS = 15
ENTRY_POINTS = ("detect", "detect_above", "extract", "predict")
NATIVE_MODULES = ("mammocad._core", "ncnn")
# These functions of PyWavelets and NumPy call Cython or a ufunc, which a profiler does not see.
NATIVE_CALLERS = ("dwtn", "idwtn", "_raw_fft")
OTHER = "(other)"


class StageProfiler:
    """A profiler that adds up each stage's seconds in Python and in compiled kernels."""

    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._stack = [(OTHER, False)]
        self._since = perf_counter()

    def __call__(self, frame: FrameType, event: str, callee: Any) -> None:
        stage, compiled = self._stack[-1]
        self.seconds[stage][compiled] += perf_counter() - self._since
        if event == "call":
            code = frame.f_code
            if stage == OTHER and _is_stage(frame):
                name = code.co_qualname.removesuffix(".__init__").split("<locals>.")[-1]
                stage = f"{Path(code.co_filename).stem}.{name}"
            self._stack.append((stage, code.co_name in NATIVE_CALLERS))
        elif event == "c_call":
            self._stack.append((stage, (callee.__module__ or "").startswith(NATIVE_MODULES)))
        elif len(self._stack) > 1:
            self._stack.pop()
        self._since = perf_counter()


def _is_stage(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    return frame.f_globals["__name__"].startswith("mammocad") and name not in ENTRY_POINTS and name[0] != "<"


def profile(method: str) -> dict[str, np.ndarray]:
    """Each stage's median seconds in Python and in compiled kernels."""
    detector, image = methods.prepare(method), inputs.make_mammogram()
    profilers, unprofiled = [], []
    with limit_threads(1):  # The profiler sees only this thread.
        detector.detect(image)
        for _ in range(RUNS):
            start = perf_counter()
            detector.detect(image)
            unprofiled.append(perf_counter() - start)
            profilers.append(StageProfiler())
            sys.setprofile(profilers[-1])
            detector.detect(image)
            sys.setprofile(None)
    stages = {
        stage: np.median([profiler.seconds[stage] for profiler in profilers], axis=0)
        for stage in profilers[0].seconds
    }
    python, compiled = np.sum(list(stages.values()), axis=0)
    scale = np.clip((np.median(unprofiled) - compiled) / python, 0, 1)
    return {stage: seconds * (scale, 1) for stage, seconds in stages.items()}


def format_stage(name: str, seconds: np.ndarray) -> str:
    return f"{name:52} {format_duration(seconds.sum()):>10} {seconds[1] / seconds.sum():9.0%}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.stages", description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(methods.METHODS))
    print(f"{'':52} {'time':>10} {'compiled':>9}")
    for method in parser.parse_args().methods:
        stages = profile(method)
        total = np.sum(list(stages.values()), axis=0)
        rest = stages.pop(OTHER)
        print(format_stage(method, total))
        for stage, seconds in stages.items():
            if seconds.sum() >= total.sum() / 100:
                print(format_stage(f"  {stage}", seconds))
            else:
                rest += seconds
        print(format_stage(f"  {OTHER}", rest))


if __name__ == "__main__":
    main()
