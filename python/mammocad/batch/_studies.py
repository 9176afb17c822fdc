"""The outputs of one study, built from the stored results of its images, whichever run produced them."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mammocad._pipeline import Settings, StudyImage, StudyOutputs, analyse_study
from mammocad._support.errors import InputError
from mammocad._support.permissions import intersect_permissions
from mammocad.batch._directory import Output, OutputDirectory, make_study_name, restrict_permissions
from mammocad.io import read_header
from mammocad.report import Result
from mammocad.report._study import StudyReport

if TYPE_CHECKING:
    from pydicom import Dataset


class StoredStudy(NamedTuple):
    """A study's report and the paths of its JSON file, first page and DICOM objects."""

    report: StudyReport
    json: Path
    page: Path | None
    dicom_objects: list[Path]


def write_study(
    directory: OutputDirectory, settings: Settings, name: str, stems: Iterable[str]
) -> StoredStudy:
    """Write the outputs of the study ``name``, from ``stems`` and the images that it already has.

    The caller holds the directory's lock. Unchanged content keeps its bytes and UIDs.
    """
    previous = load_study_record(directory, name)
    results = load_results(directory, name, {*stems, *previous.get("stems", ())})
    stems = list(results)
    permissions = intersect_permissions(directory.get_path(Output.RESULT, stem) for stem in stems)
    if not settings.show_identifiers:
        directory.remove(directory.get_path(Output.IDENTIFIERS, name))
    images = [_load_image(directory, settings, stem, result) for stem, result in results.items()]
    pages = [_get_page_path(directory, name, number) for number in range(1, len(stems) + 1)]
    page_names = ["index.html", *(page.name for page in pages)]
    outputs = analyse_study(images, settings, page_names, load_identifiers(directory, name))
    image_stamps = sorted(result.stamp for result in outputs.report.results)
    # A study that only 0.1.0 has processed has no record, and its files are not outdated.
    is_changed = image_stamps != previous.get("image_stamps") and any(
        result.identity.image for result in results.values()
    )

    for page, text in zip(pages, outputs.pages, strict=False):
        directory.write(page, text, permissions)
    if settings.html or is_changed:
        surplus = (_get_page_path(directory, name, number) for number in count(len(outputs.pages) + 1))
        for page in takewhile(Path.exists, surplus):
            directory.remove(page)
    dicom_objects = _write_dicom_objects(directory, name, stems, outputs, permissions)
    for output in (Output.STRUCTURED_REPORT, Output.SECONDARY_CAPTURE, Output.PAGE):
        path = directory.get_path(output, name)
        if is_changed and output != Output.PAGE and path not in dicom_objects:
            _record_existing_report(directory, name, permissions)
            directory.supersede([path])
        restrict_permissions(path, permissions)

    record = outputs.report.to_record()
    for image, index in zip(record["images"], outputs.indices, strict=True):
        image["result"] = Output.RESULT.value.format(stems[index])
    ignored = (results[stems[index]] for index in set(range(len(stems))).difference(outputs.indices))
    record |= {
        "failed_reruns": sorted(item.error for item in ignored if item.error),
        "stems": stems,
        "image_stamps": image_stamps,
        "stamp": compute_study_stamp(directory, stems),
    }
    path = directory.get_path(Output.STUDY, name)
    directory.write(path, json.dumps(record) + "\n", permissions)
    return StoredStudy(outputs.report, path, pages[0] if outputs.pages else None, dicom_objects)


def load_study_record(directory: OutputDirectory, name: str) -> dict[str, Any]:
    """Return the study's JSON record, or an empty one if it is missing or not as it was written."""
    with suppress(ValueError):
        return json.loads(directory.read(Output.STUDY, name) or b"{}")
    return {}


def load_identifiers(directory: OutputDirectory, name: str) -> dict[str, str]:
    return json.loads(directory.read(Output.IDENTIFIERS, name) or b"{}")


def load_results(directory: OutputDirectory, name: str, stems: Iterable[str]) -> dict[str, Result]:
    """Return the results of the study ``name`` among ``stems``, by file. A damaged one is a failure."""
    results = {}
    for stem in stems:
        path = directory.get_path(Output.RESULT, stem)
        if result := directory.load_result(stem):
            if make_study_name(stem, result) == name:
                results[stem] = result
        elif path.exists():
            message = f"{path.name}: the result file is damaged; analyse its image again"
            results[stem] = Result(path.name, error=message, error_code="invalid_result")
    return dict(sorted(results.items(), key=lambda item: (item[1].file, item[0])))


def compute_study_stamp(directory: OutputDirectory, stems: Iterable[str]) -> str:
    """Hash the result files from which a study's outputs are built."""
    digest = hashlib.sha256()
    for stem in sorted(stems):
        with suppress(OSError):
            digest.update(directory.get_path(Output.RESULT, stem).read_bytes())
    return digest.hexdigest()[:32]


def _get_page_path(directory: OutputDirectory, name: str, number: int) -> Path:
    return directory.get_path(Output.PAGE, name if number == 1 else f"{name}-{number}")


def _load_image(directory: OutputDirectory, settings: Settings, stem: str, result: Result) -> StudyImage:
    reference = None
    if settings.dicom and (state := directory.read(Output.PRESENTATION_STATE, stem)):
        from mammocad.report.dicom._source import SourceReference

        with suppress(InputError):
            reference = SourceReference.read_presentation_state(state, result.view)
    needs_jpeg = settings.html or settings.secondary_capture
    jpeg = directory.read(Output.PAGE_JPEG, stem) if needs_jpeg else None
    return StudyImage(result, jpeg, reference, directory.get_path(Output.RESULT, stem).stat().st_mtime)


def _write_dicom_objects(
    directory: OutputDirectory, name: str, stems: Sequence[str], outputs: StudyOutputs, permissions: int
) -> list[Path]:
    if outputs.structured_report is None:
        return []
    from mammocad.report.dicom._dataset import encode

    _link_history(directory, name, outputs.structured_report, permissions)
    objects = {(Output.STRUCTURED_REPORT, name): outputs.structured_report}
    objects |= {
        (Output.PRESENTATION_STATE, stems[i]): state for i, state in outputs.presentation_states.items()
    }
    if outputs.secondary_capture:
        objects[Output.SECONDARY_CAPTURE, name] = outputs.secondary_capture
    for key, dataset in objects.items():
        stored_uids, path = _read_uids(directory, *key), directory.get_path(*key)
        if dataset.SOPInstanceUID not in stored_uids:
            if stored_uids and key[0] == Output.STRUCTURED_REPORT:
                directory.supersede([path])
            directory.write(path, encode(dataset), permissions)
    return [directory.get_path(*key) for key in objects]


def _link_history(directory: OutputDirectory, name: str, document: "Dataset", permissions: int) -> None:
    """Make ``document`` the last report in the study's history, with the others as its predecessors."""
    from mammocad.report.dicom._structured import link_predecessors

    history = _record_existing_report(directory, name, permissions)
    content_key = document.SOPInstanceUID
    if history and history[-1]["content"] == content_key:
        history.pop()
    link_predecessors(document, [entry["uids"] for entry in history])
    history.append({"content": content_key, "uids": [document.SeriesInstanceUID, document.SOPInstanceUID]})
    directory.write(directory.get_path(Output.REPORT_HISTORY, name), json.dumps(history), permissions)


def _record_existing_report(directory: OutputDirectory, name: str, permissions: int) -> list[dict[str, Any]]:
    """Return the study's report history. If there is none, it starts with the report in the directory."""
    if content := directory.read(Output.REPORT_HISTORY, name):
        return json.loads(content)
    if not (uids := _read_uids(directory, Output.STRUCTURED_REPORT, name)):
        return []
    history = [{"content": uids[1], "uids": uids}]
    directory.write(directory.get_path(Output.REPORT_HISTORY, name), json.dumps(history), permissions)
    return history


def _read_uids(directory: OutputDirectory, output: Output, name: str) -> list[str]:
    """Return the series and instance UID of an intact DICOM object, or nothing."""
    with suppress(InputError, AttributeError):
        if (content := directory.read(output, name)) and (header := read_header(content)):
            return [header.SeriesInstanceUID, header.SOPInstanceUID]
    return []
