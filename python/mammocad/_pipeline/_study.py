"""From the results of a study's images to its reports, without their pixels or files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from mammocad._pipeline._settings import Settings
from mammocad.report._result import Identity, Result
from mammocad.report._study import StudyReport, select_distinct

if TYPE_CHECKING:
    from pydicom import Dataset

    from mammocad.report.dicom._source import SourceReference


@dataclass(frozen=True)
class StudyImage:
    """What is stored of one image."""

    result: Result
    page_jpeg: bytes | None = None
    reference: "SourceReference | None" = None
    analysis_time: float = 0


@dataclass
class StudyOutputs:
    """A study's reports.

    Attributes:
        indices: The input index of each of the report's results. Copies of an image are omitted.
        presentation_states: By input index.
    """

    report: StudyReport
    indices: list[int]
    pages: list[str] = field(default_factory=list)
    structured_report: "Dataset | None" = None
    secondary_capture: "Dataset | None" = None
    presentation_states: dict[int, "Dataset"] = field(default_factory=dict)


def analyse_study(
    images: Sequence[StudyImage],
    settings: Settings,
    page_names: Sequence[str],
    identifiers: Mapping[str, str],
) -> StudyOutputs:
    """Combine the views and build the outputs that ``settings`` requests.

    Args:
        images: Every image of the study, analysed or failed.
        settings: Selects the outputs.
        page_names: The file names of the index and then of the study's pages, for links.
        identifiers: What the pages show of the patient.
    """
    results = [_restore_identity(image) for image in images]
    indices = select_distinct(results, {image.result.stamp: image.analysis_time for image in images})
    report = StudyReport.combine([results[index] for index in indices])
    outputs = StudyOutputs(report, indices)
    jpegs = [images[index].page_jpeg for index in indices]
    references = [images[index].reference for index in indices]
    if settings.html and report.analysis.reports:
        from mammocad.report.html._study_page import render_study_pages

        outputs.pages = render_study_pages(report, jpegs, page_names, identifiers)
    if any(references):
        from mammocad.report.dicom import _capture, _presentation, _structured

        outputs.structured_report = _structured.build_structured_report(report, references)
        outputs.presentation_states = {
            indices[index]: _presentation.build_presentation_state(
                reference, result, report.list_marks(index)
            )
            for index, (result, reference) in enumerate(zip(report.results, references, strict=True))
            if reference
        }
        if settings.secondary_capture:
            outputs.secondary_capture = _capture.build_secondary_capture(report, references, jpegs)
    return outputs


def _restore_identity(image: StudyImage) -> Result:
    """Give a result of 0.1.0, which has no identity, that of its reference."""
    if image.result.identity.image or not image.reference:
        return image.result
    identity = Identity.from_uids(image.result.view, image.reference.instance_uid)
    return replace(image.result, identity=identity)
