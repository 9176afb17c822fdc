"""The outputs that cover a whole directory. Results are loaded one study at a time."""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from mammocad._pipeline import Settings
from mammocad._support.permissions import intersect_permissions
from mammocad.batch._directory import Output, OutputDirectory, make_stem, make_study_name
from mammocad.batch._inputs import resolve_location
from mammocad.batch._job import FAILED_VARIANT, remove_result
from mammocad.batch._studies import (
    StoredStudy,
    compute_study_stamp,
    load_identifiers,
    load_results,
    load_study_record,
    write_study,
)
from mammocad.io._outputs import is_output
from mammocad.report import Result
from mammocad.report._study import flag_duplicate_uids
from mammocad.report._table import format_findings_csv, format_studies_csv


def write_index(
    directory: OutputDirectory,
    settings: Settings,
    current_stems: Collection[str] = (),
    skipped: Sequence[str] = (),
    permissions: int = 0o666,
    on_study: Callable[[StoredStudy], object] = lambda study: None,
    pending_names: Collection[str] = (),
) -> None:
    """Write each study that is current or outdated, then the tables and the index page.

    The caller holds the directory's lock.

    Args:
        directory: The output directory.
        settings: Selects the outputs.
        current_stems: The images of this run. ``on_study`` is called for each of their studies.
        skipped: The files that contain no image, for the index page.
        permissions: The mode that ``skipped`` requires.
        on_study: Receives a study once it is written.
        pending_names: Studies whose images are still arriving. They are listed only if already written.
    """
    studies = _group_by_study(directory, current_stems)
    records = {}
    for name, stems in list(studies.items()):
        if name in pending_names:
            if not load_study_record(directory, name):
                del studies[name]
                continue
        elif any(stem in current_stems for stem in stems):
            on_study(write_study(directory, settings, name, stems))
        elif _is_outdated(directory, settings, name, stems):
            write_study(directory, settings, name, stems)
        record = load_study_record(directory, name)
        records[name] = record | {"lesions": [{"kind": lesion["kind"]} for lesion in record["lesions"]]}

    permissions &= intersect_permissions(directory.get_path(Output.STUDY, name) for name in studies)
    results = (
        result
        for name, stems in studies.items()
        for result in flag_duplicate_uids(list(load_results(directory, name, stems).values()))
    )
    directory.write(directory.path / "findings.csv", format_findings_csv(results), permissions)
    by_path = {Output.STUDY.value.format(name): record for name, record in records.items()}
    directory.write(directory.path / "studies.csv", format_studies_csv(by_path), permissions)
    if settings.html or (directory.path / "index.html").exists():
        from mammocad.report.html._index_page import render_index_page

        for name, record in records.items():
            page = directory.get_path(Output.PAGE, name)
            record["link"] = page.name if page.exists() else None
            record["identifiers"] = load_identifiers(directory, name)
        text = render_index_page(list(records.values()), skipped, settings.show_identifiers)
        directory.write(directory.path / "index.html", text, permissions)
    for path in directory.path.glob(Output.STUDY.value.format("*")):
        if (
            is_output(path)
            and path.stem not in studies
            and load_study_record(directory, path.stem).get("status") == "failed"
        ):
            directory.remove(path)  # its image has since been analysed, or its path was mistyped
    directory.remove_partial_files()


def _group_by_study(directory: OutputDirectory, current_stems: Collection[str]) -> dict[str, list[str]]:
    """Return the stems of each study, sorted by file. Failures of mistyped or deleted paths are removed."""
    entries = []
    for stem in directory.list_stems():
        result = directory.load_result(stem)
        if result and stem not in current_stems and _is_obsolete_failure(stem, result):
            remove_result(directory, stem)
        else:
            entries.append((result.file, make_study_name(stem, result), stem) if result else ("", stem, stem))
    studies: dict[str, list[str]] = {}
    for _, name, stem in sorted(entries):
        studies.setdefault(name, []).append(stem)
    return studies


def _is_obsolete_failure(stem: str, result: Result) -> bool:
    if not result.error or result.view.study or os.path.lexists(result.file):
        return False
    location = resolve_location(result.file)  # a relative path means another file in another directory
    return stem in (make_stem(location), make_stem(location, FAILED_VARIANT))


def _is_outdated(directory: OutputDirectory, settings: Settings, name: str, stems: Sequence[str]) -> bool:
    """A run that was killed, or that wrote no pages, may have left a study's outputs incomplete."""
    record, page = load_study_record(directory, name), directory.get_path(Output.PAGE, name)
    return (
        record.get("stamp") != compute_study_stamp(directory, {*stems, *record.get("stems", ())})
        or (settings.html and record["status"] != "failed" and _is_empty(page))
        or (not settings.show_identifiers and directory.get_path(Output.IDENTIFIERS, name).exists())
    )


def _is_empty(path: Path) -> bool:
    return not (path.exists() and path.stat().st_size)
