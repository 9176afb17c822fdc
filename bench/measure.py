"""Checks a row's results, then times its calls alternately."""

import math
import statistics
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

import mammocad
from bench.row import Call, Row

SMALL_PIXELS = 256 * 256
ROUNDS = 3
ROUND_SECONDS = 0.01
# A call this long is stable enough to be timed once.
LONG_SECONDS = 0.25
SETTLE_SECONDS, SETTLE_STEPS = 0.005, 40
# A peer this many times slower than the fastest at its first call is not timed again, if that call was long.
SKIP_FACTOR = 4


@dataclass(frozen=True)
class Timing:
    """Seconds per call of mammocad and of the fastest peer."""

    seconds: float
    peer_seconds: float
    peer: str

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


@dataclass(frozen=True)
class Result:
    function: str
    case: str
    small: bool
    yardstick: bool
    target: float | None
    floor: float
    one_thread: Timing
    all_threads: Timing

    @property
    def name(self) -> str:
        return f"{self.function} {self.case}"

    @property
    def has_peer(self) -> bool:
        return bool(self.all_threads.peer)

    @property
    def met(self) -> bool:
        """Whether it meets its specific target or, without one, the default for its size."""
        timing = self.all_threads
        if self.target is not None:
            return timing.ratio >= self.target
        if self.small:
            return timing.seconds - timing.peer_seconds <= 5e-6
        return timing.ratio >= 2 or timing.seconds <= 1.5 * self.floor


@cache
def _find_thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the pools is slow, so it is redone only after an import."""
    return ThreadpoolController()


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Give every library that is loaded this many threads."""
    before = mammocad.get_num_threads()
    mammocad.set_num_threads(count)
    for module, setter in (("cv2", "setNumThreads"), ("diplib", "SetNumberOfThreads")):
        if module in sys.modules:
            getattr(sys.modules[module], setter)(count)
    with _find_thread_pools(len(sys.modules)).limit(limits=count):
        yield
    mammocad.set_num_threads(before)


def _time_call(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    output = call()
    return time.perf_counter() - start, output


def _wait_until_idle() -> None:
    """Wait for idle worker threads to stop spinning, or they would slow the next timed call."""
    for _ in range(SETTLE_STEPS):
        start = time.process_time()
        time.sleep(SETTLE_SECONDS)
        if time.process_time() - start < SETTLE_SECONDS / 5:
            return


def time_alternately(
    calls: Mapping[str, Call], rounds: int = ROUNDS, long: float = LONG_SECONDS
) -> dict[str, float]:
    """Return each call's median time in its best round."""
    best = dict.fromkeys(calls, float("inf"))
    for round_index in range(rounds):
        for name, call in calls.items():
            if round_index and best[name] > long:
                continue
            _wait_until_idle()
            end, times = time.perf_counter() + ROUND_SECONDS, [_time_call(call)[0]]
            while time.perf_counter() < end:
                times.append(_time_call(call)[0])
            best[name] = min(best[name], statistics.median_low(times))
    return best


def measure_ratio(numerator: Call, denominator: Call, rounds: int = ROUNDS) -> float:
    times = time_alternately({"numerator": numerator, "denominator": denominator}, rounds, long=1)
    return times["numerator"] / times["denominator"]


def count_bytes(output: Any) -> int:
    if isinstance(output, dict):
        output = tuple(output.values())
    return sum(map(count_bytes, output)) if isinstance(output, tuple) else getattr(output, "nbytes", 0)


def _time_copy(row: Row, output: Any) -> float:
    """The time of a plain copy that moves as many bytes as the input and the output hold."""
    source = np.ones((row.data.nbytes + count_bytes(output)) // 2, np.uint8)
    destination = source.copy()
    return time_alternately({"copy": lambda: np.copyto(destination, source)})["copy"]


def measure(row: Row, cores: int) -> Result:
    if not row.peers:
        with limit_threads(cores):
            timing = Timing(time_alternately({"": row.call}, 2, math.inf)[""], math.nan, "")
        return Result(row.function, row.case, False, True, None, math.nan, timing, timing)

    first_times = {}
    with limit_threads(cores):
        output = row.call()
        for name, peer in row.peers.items():
            first_times[name], peer_output = _time_call(peer)
            try:
                if row.check:
                    row.check(output, peer_output)
            except AssertionError as error:
                raise AssertionError(
                    f"{row.function} {row.case}: {name} returns a different result"
                ) from error
    # A first call may include one-off costs, so a short one excludes no peer.
    limit = max(SKIP_FACTOR * min(first_times.values()), 0.02)
    peers = {name: peer for name, peer in row.peers.items() if first_times[name] <= limit}

    timings, peer_seconds = [], dict.fromkeys(peers, float("inf"))
    for count in (1, cores):
        with limit_threads(count):
            times = time_alternately({"": row.call, **peers})
        # Some peers are slowed by their own threads; they keep their better time.
        peer_seconds = {name: min(peer_seconds[name], times[name]) for name in peers}
        fastest = min(peer_seconds, key=peer_seconds.__getitem__)
        timings.append(Timing(times[""], peer_seconds[fastest], fastest))
    small = row.data.size < SMALL_PIXELS
    return Result(
        row.function, row.case, small, row.check is None, row.target, _time_copy(row, output), *timings
    )
