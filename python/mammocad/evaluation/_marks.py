"""Another program's marks, from a CSV file."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mammocad._support.errors import InputError
from mammocad.datasets import Case
from mammocad.datasets._cases import MARKED_AS
from mammocad.datasets._keywords import ALIASES, KIND_KEYWORDS
from mammocad.datasets._lookup import CaseLookup
from mammocad.datasets._tables import Row, parse_rows, read_table
from mammocad.evaluation._matching import build_report
from mammocad.findings import KINDS, Finding, Kind, Report
from mammocad.methods import Detection
from mammocad.methods._adapter import check_inside

_ALIASES = {**ALIASES, "confidence": "score", "probability": "score"}


@dataclass(frozen=True, eq=False)
class Marks:
    """One program's marks by case name. An image that it does not list is one on which it found nothing."""

    name: str
    path: Path
    by_case: Mapping[str, Sequence[Finding]]
    thresholds: Mapping[Kind, float]

    @property
    def empty_score(self) -> float:
        """The score of an image with no mark: below all marks, and finite so that views can be averaged."""
        return math.nextafter(min(self.thresholds.values()), -math.inf)

    def make_report(self, case: Case, shape: tuple[int, int], spacing_mm: tuple[float, float]) -> Report:
        """The marks on one image, as if a method had just made them."""
        marks = sorted(self.by_case.get(case.name, ()), key=lambda mark: -mark.score)
        check_inside(marks, shape, f"{self.path}, {case.name}")
        detection = Detection(marks, marks[0].score if marks else self.empty_score)
        return build_report(detection, self.thresholds, shape, spacing_mm)


def read_marks(path: Path, cases: Sequence[Case]) -> list[Marks]:
    """Read ``image, kind, row, col, score`` and optionally ``radius_mm``, for each ``method`` if named.

    Scores may be on any scale on which higher is more suspicious. Every mark counts at the operating point.
    """
    lookup = CaseLookup(cases)

    def parse(row: Row) -> tuple[str, str, Finding | None]:
        if (case := lookup.find(row.get_required("image"))) is None:
            raise InputError(f"the data set has no image {row.get_text('image')}")
        if row.get_text("status").lower() == "failed":
            raise InputError(f"the program failed on {case.name}, which is not the same as finding nothing")
        program = row.get_text("method") or path.stem
        if not any(map(row.get_text, ("row", "col", "score"))):
            return program, case.name, None
        row.get_required("kind")
        kind = MARKED_AS[row.get_choice("kind", KIND_KEYWORDS) or "mass"]
        (radius,) = row.get_numbers("radius_mm") or (0.0,)
        if radius < 0:
            raise InputError("radius_mm is negative")
        return (
            program,
            case.name,
            Finding(kind, row.get_number("row"), row.get_number("col"), radius, row.get_number("score")),
        )

    rows = read_table(path, ("image", "kind", "row", "col", "score"), _ALIASES)
    programs: dict[str, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for program, name, mark in parse_rows(path, rows, parse):
        programs[program][name] += [mark] if mark else []
    return [_build_marks(name, path, by_case) for name, by_case in (programs or {path.stem: {}}).items()]


def _build_marks(name: str, path: Path, by_case: Mapping[str, Sequence[Finding]]) -> Marks:
    all_marks = [mark for marks in by_case.values() for mark in marks]
    kinds = {mark.kind for mark in all_marks} or KINDS
    minimum = min([0.0, *(mark.score for mark in all_marks)])
    return Marks(name, path, by_case, {kind: minimum for kind in KINDS if kind in kinds})
