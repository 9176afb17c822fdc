"""Prints results as tables. Columns have fixed widths, so the tables of a batch line up."""

from typing import TYPE_CHECKING

from mammocad._cli import common

if TYPE_CHECKING:
    from mammocad.report import Result, StudyReport

_FINDING_ROW = "  {:>2}  {:<15}{:>6}{:>7}{:>9}{:>7}{:>12}".format
_LESION_ROW = "  {:>2}  {:<15}{:<10}{:>8}{:>14}  {}".format


def print_result(result: "Result") -> None:
    """Print one image's findings and notes, or its error on standard error."""
    report = result.report
    if report is None:
        common.print_message(f"failed: {result.error} [{result.error_code}]")
        return
    facts = [
        result.view.label,
        f"{report.spacing_text} ({report.spacing_source})",
        f"score {report.score:.2f}",
    ]
    if report.density_percent is not None:
        facts.append(f"{report.density_percent:.0f}% dense")
    header = _FINDING_ROW("#", "kind", "row", "col", "size mm", "score", "malignancy")
    lines = [
        result.file,
        "  " + ", ".join(filter(None, facts)),
        header if report.findings else "  no findings",
    ]
    for rank, finding in enumerate(report.findings, 1):
        geometry = f"{finding.row:.0f}", f"{finding.col:.0f}", f"{2 * finding.radius_mm:.1f}"
        malignancy = "-" if finding.malignancy is None else f"{finding.malignancy:.2f}"
        lines.append(_FINDING_ROW(rank, finding.kind, *geometry, f"{finding.score:.2f}", malignancy))
    _print_lines([*lines, *(f"  {note.message} [{note.code}]" for note in result.list_notes())])


def print_study(study: "StudyReport") -> None:
    """Print the score, status and lesions of a study that has several images."""
    if len(study.results) < 2:
        return
    lines = [f"study {study.results[0].view.study}", f"  {study.describe_score()}"]
    if study.analysis.lesions:
        lines.append(_LESION_ROW("#", "kind", "views", "size mm", "cancer score", "location"))
    for lesion in study.analysis.lesions:
        views = " ".join(filter(None, [lesion.laterality, "+".join(lesion.findings)]))
        distance = lesion.nipple_distance_mm
        location = [lesion.quadrant, None if distance is None else f"{distance:.0f} mm from the nipple"]
        values = f"{lesion.size_mm:.1f}", f"{lesion.cancer_score:.2f}", ", ".join(filter(None, location))
        lines.append(_LESION_ROW(lesion.number, lesion.kind, views, *values).rstrip())
    _print_lines(lines)


def _print_lines(lines: list[str]) -> None:
    print(*map(common.escape_text, lines), "", sep="\n", flush=True)
