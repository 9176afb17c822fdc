"""The summary table, and its lines that are derived from the rows."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.measure import Result
from bench.tables import group_by_function

HEADER = f"{'Target':76} {'measured':>8}  {'required':13} verdict"


@dataclass(frozen=True)
class Target:
    description: str
    measured: float
    limit: float
    at_least: bool = False
    form: str = ".2f"

    def __str__(self) -> str:
        met = self.measured >= self.limit if self.at_least else self.measured <= self.limit
        bound = f"{'at minimum' if self.at_least else 'at most'} {self.limit:g}"
        return f"{self.description:76} {self.measured:8{self.form}}  {bound:13} {'ok' if met else 'MISS'}"


def summarise_rows(results: Sequence[Result]) -> Iterator[Target]:
    groups = group_by_function([r for r in results if not r.yardstick]).values()
    for threads, limit in (("all_threads", 4), ("one_thread", 2.5)) if groups else ():
        means = [statistics.geometric_mean(getattr(r, threads).ratio for r in group) for group in groups]
        description = (
            f"Geometric mean over {len(means)} functions, {threads.replace('_', ' ')}: times the fastest peer"
        )
        yield Target(description, statistics.geometric_mean(means), limit, at_least=True)
    ordinary = [r for r in results if r.has_peer and not r.target]
    for description, rows in (
        ("Rows that meet a specific target", [r for r in results if r.target]),
        (
            "Other rows from 256 x 256 at 2 times the peer, or within 1.5 of a copy",
            [r for r in ordinary if not r.small],
        ),
        ("Smaller rows at most 5 µs behind the peer", [r for r in ordinary if r.small]),
    ):
        if rows:
            yield Target(description, sum(r.met for r in rows), len(rows), at_least=True, form="d")
