"""Draws every row of a run, including those below target."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.measure import Result
from bench.tables import group_by_function


def draw(results: Sequence[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    groups = group_by_function(results)
    names = sorted(
        groups, key=lambda name: statistics.geometric_mean(r.all_threads.ratio for r in groups[name])
    )
    figure = Figure(figsize=(9, 1.4 + 0.2 * len(names)), layout="constrained")
    axes = figure.subplots()
    for label, colour, marker, rows in (
        ("meets its target", "#1b6ca8", "o", [r for r in results if r.met and not r.small]),
        ("small input, at most 5 µs behind", "#9db8cc", ".", [r for r in results if r.met and r.small]),
        ("below target", "#d1495b", "x", [r for r in results if not r.met]),
    ):
        ratios, heights = [r.all_threads.ratio for r in rows], [names.index(r.function) for r in rows]
        axes.scatter(ratios, heights, s=18, alpha=0.7, label=label, color=colour, marker=marker)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="grey", linewidth=1, linestyle=":")
    axes.set(
        xscale="log",
        xlabel="times faster than the fastest peer, all cores",
        title=title,
        ylim=(-1, len(names)),
    )
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(axis="y", alpha=0.2)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)
