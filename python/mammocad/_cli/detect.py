"""``mammocad detect``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import mammocad
from mammocad._cli import common
from mammocad._cli._results import print_result, print_study
from mammocad._support.errors import format_names

if TYPE_CHECKING:
    from mammocad.batch import Summary
    from mammocad.report import Result, StudyReport

DEFAULT_OUTPUT = Path("mammocad-results")


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@common.make_output_option(None, DEFAULT_OUTPUT)
@common.method
@common.model
@common.spacing
@click.option("--override-spacing", is_flag=True, help="Prefer --spacing to DICOM headers.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines; write files only with -o.")
@common.threshold
@common.settings
@common.threads
@click.option("--explain", is_flag=True, help="Draw each stage of the method.")
@click.option("--html/--no-html", default=True, help="Write a page for each study, and an index.")
@common.show_identifiers
@click.option("--dicom", is_flag=True, help="Write a CAD SR and presentation states. They name the patient.")
@click.option("--secondary-capture", is_flag=True, help="As --dicom, and a DICOM image of the marked study.")
@common.scheduler
def detect(
    paths: tuple[str, ...],
    output: Path | None,
    method: str,
    spacing: tuple[float, float] | None,
    as_json: bool,
    settings: list[str] | None,
    threads: int | None,
    **arguments: Any,
) -> None:
    """Find calcification clusters and masses, and score each study.

    Each PATH is an image, a directory or a DICOMDIR. Run it again to resume.
    """
    from mammocad import batch

    needs_files = any(arguments[name] for name in ("explain", "dicom", "secondary_capture"))
    if output is None and (needs_files or not as_json):
        output = DEFAULT_OUTPUT
    mammocad.set_num_threads(threads)
    with common.show_progress("Analysing") as update_progress:

        def report_result(result: "Result", summary: "Summary") -> None:
            if as_json:
                print(result.to_json(), flush=True)
            else:
                print_result(result)
            update_progress(summary.done, summary.files)

        summary = batch.run(
            paths,
            output,
            method=common.enable_local_method(method),
            options=settings,
            spacing_mm=spacing,
            on_result=report_result,
            on_study=_warn_of_duplicate_uids if as_json else print_study,
            **arguments,
        )
        update_progress(summary.files, summary.files)
    _print_summary(summary, output)
    sys.exit(1 if summary.failed else 0)


def _warn_of_duplicate_uids(study: "StudyReport") -> None:
    """The JSON lines are printed before the study is known, so they cannot contain this note."""
    for note in study.list_notes():
        if note.code == "duplicate_uid":
            common.print_message(f"study {study.results[0].view.study}: {note.message}")


def _print_summary(summary: "Summary", output: Path | None) -> None:
    for files, message in (
        (summary.skipped, "Skipped files that contain no image"),
        (summary.own_spacing, "Used the header's spacing, as --override-spacing is not set"),
        (summary.without_dicom, "No DICOM objects for sources that are not DICOM or lack UIDs"),
        (summary.edited, "Outputs that were edited or damaged have been moved to"),
    ):
        if files:
            common.print_message(f"{message}: {format_names(files, max_count=5)}")
    reused = f" ({summary.reused} already up to date)" if summary.reused else ""
    common.print_message(f"{summary.analysed} analysed{reused}, {summary.failed} failed.")
    if output:
        common.print_message(
            f"Results are in {output}" + (f"; open {output / summary.page.name}" if summary.page else "")
        )
