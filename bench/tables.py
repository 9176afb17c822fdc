"""Prints, saves and compares results."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bench.measure import Result, Timing

REGRESSION_FACTOR = 1.25
HEADER = f"{'':66} {'mammocad':>9} {'peer':>9} {'copy':>9} {'1 thread':>8} {'all':>7}  target"


def format_duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def format_row(result: Result) -> str:
    timing = result.all_threads
    if not result.has_peer:
        return f"{result.name:66} {format_duration(timing.seconds):>9}"
    times = " ".join(f"{format_duration(t):>9}" for t in (timing.seconds, timing.peer_seconds, result.floor))
    target = f"{result.target:g}" if result.target else ""
    verdict = "ok" if result.met else "MISS"
    ratios = f"{result.one_thread.ratio:7.1f}x {timing.ratio:6.1f}x"
    return f"{result.name:66} {times} {ratios} {target:>3} {verdict:4} {timing.peer}"


def group_by_function(results: Sequence[Result]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[result.function].append(result)
    return groups


def save(results: Sequence[Result], path: Path) -> None:
    path.write_text(json.dumps([dataclasses.asdict(r) for r in results]), encoding="utf-8")


def load(path: Path) -> list[Result]:
    return [
        Result(**row | {key: Timing(*row[key].values()) for key in ("one_thread", "all_threads")})
        for row in json.loads(path.read_text(encoding="utf-8"))
    ]


def find_regressions(results: Sequence[Result], saved: Sequence[Result]) -> list[str]:
    """The rows that slowed in seconds, and against their peer if any: a busy machine slows the peer too."""
    before = {r.name: r.all_threads for r in saved}
    return [
        f"{r.name}: {format_duration(old.seconds)} before, {format_duration(r.all_threads.seconds)} now"
        for r in results
        if (old := before.get(r.name))
        and r.all_threads.seconds > REGRESSION_FACTOR * old.seconds
        and (not r.has_peer or r.all_threads.ratio < old.ratio / REGRESSION_FACTOR)
    ]
