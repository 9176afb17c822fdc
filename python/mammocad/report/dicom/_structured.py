"""The Mammography CAD SR document. Template numbers are those of DICOM PS3.16."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pydicom import Dataset, uid

from mammocad._support.errors import InputError
from mammocad.findings import KINDS, Report
from mammocad.io._silence import suppress_parser_output
from mammocad.io._source import Source
from mammocad.report._result import Identity, Result
from mammocad.report._study import StudyReport, select_distinct
from mammocad.report.dicom._content import (
    CONTAINS,
    CONTEXT,
    INFERRED,
    MODIFIER,
    PROPERTY,
    SIDES,
    build_algorithm_items,
    build_coded,
    build_container,
    build_content,
    build_library_link,
    build_number,
    build_text,
    dcm,
    describe_algorithm,
)
from mammocad.report.dicom._dataset import Code, assign_uids, build_item, create_object, finalise_object
from mammocad.report.dicom._impressions import (
    FINDING_CODES,
    Library,
    build_individual_impressions,
    build_overall_impression,
)
from mammocad.report.dicom._source import SourceReference
from mammocad.study import StudyResult

_MICROMETRE, _DEGREE = ("um", "UCUM", "micrometer"), ("deg", "UCUM", "deg")
_SUCCEEDED, _PARTIALLY_SUCCEEDED = dcm("111222", "Succeeded"), dcm("111223", "Partially Succeeded")


def structured_report(
    images: Iterable[tuple[Source, Report | None]], study: StudyResult | None = None
) -> Dataset:
    """Build one Mammography CAD SR (TID 4000) for the images of a study.

    Args:
        images: Each DICOM source, as ``mammocad.read`` takes it, with its report, or with ``None`` if its
            analysis failed.
        study: The result of ``mammocad.detect_study`` for the same images in the same order. Its
            reports take precedence. Without it, findings are not paired across views.

    Returns:
        The document.

    Raises:
        InputError: A source is not DICOM, lacks a UID or differs in shape from its report, or the images do
            not belong to exactly one study.
    """
    references, results = [], []
    for source, report in images:
        references.append(reference := SourceReference.read(source, report))
        result = Result(
            "", report, None if report else "", reference.view, error_code="" if report else "failed"
        )
        content = result.to_json() if report else ""  # stands in for the pixels, which are not decoded here
        identity = Identity.from_uids(reference.view, reference.instance_uid, reference.source_uids)
        results.append(replace(result, identity=replace(identity, pixels=content)))
    if (count := len({reference.view.study for reference in references})) != 1:
        raise InputError(f"images must belong to exactly one study of one patient, not {count}")
    if study:
        count = len(study.reports) + sum(image.index is not None for image in study.excluded)
        if count != len(results):
            raise InputError(f"study has {count} images, but images has {len(results)}")
        for index, report in zip(study.image_indices, study.reports, strict=True):
            results[index] = replace(results[index], report=report, error=None, error_code="")
        return build_structured_report(StudyReport(results, study), references)
    indices = select_distinct(results)
    combined = StudyReport.combine([results[index] for index in indices])
    return build_structured_report(combined, [references[index] for index in indices])


@suppress_parser_output()
def build_structured_report(study: StudyReport, references: Sequence[SourceReference | None]) -> Dataset:
    """Build the document. An image whose reference is ``None`` is omitted, and the status says so."""
    sources = {index: reference for index, reference in enumerate(references) if reference}
    attributes = next(iter(sources.values())).study_attributes
    document = create_object(uid.MammographyCADSRStorage, "SR", attributes)
    document.CompletionFlag, document.VerificationFlag = "COMPLETE", "UNVERIFIED"
    document.ReferencedPerformedProcedureStepSequence, document.PerformedProcedureCodeSequence = [], []
    document.CurrentRequestedProcedureEvidenceSequence = _build_hierarchical_references(
        document, [(source.series_uid, source.class_uid, source.instance_uid) for source in sources.values()]
    )
    document.ContentTemplateSequence = [build_item(MappingResource="DCMR", TemplateIdentifier="4000")]
    entries = [_build_library_entry(source, study.results[index].report) for index, source in sources.items()]
    document.update(_build_root(study, {index: row for row, index in enumerate(sources)}, entries))
    del document.RelationshipType
    return finalise_object(document, "Content")


def link_predecessors(document: Dataset, predecessors: Sequence[Sequence[str]]) -> None:
    """Name the documents that ``document`` replaces, each by series and instance UID, and renew its UIDs."""
    if predecessors:
        instances = [(series, document.SOPClassUID, instance) for series, instance in predecessors]
        document.PredecessorDocumentsSequence = _build_hierarchical_references(document, instances)
        document.InstanceNumber = len(instances) + 1
        assign_uids(document, " ".join([document.SOPInstanceUID, *(uids[1] for uids in predecessors)]))


def _build_hierarchical_references(document: Dataset, instances: Sequence[Sequence[str]]) -> list[Dataset]:
    """Group ``(series UID, class UID, instance UID)`` triples by series, under the document's study."""
    series: dict[str, list[Dataset]] = {}
    for series_uid, class_uid, instance_uid in dict.fromkeys(map(tuple, instances)):
        item = build_item(ReferencedSOPClassUID=class_uid, ReferencedSOPInstanceUID=instance_uid)
        series.setdefault(series_uid, []).append(item)
    items = [build_item(SeriesInstanceUID=key, ReferencedSOPSequence=value) for key, value in series.items()]
    return [build_item(StudyInstanceUID=document.StudyInstanceUID, ReferencedSeriesSequence=items)]


def _build_root(study: StudyReport, library: Library, entries: Sequence[Dataset]) -> Dataset:
    succeeded, failed = _build_detections(study, library)
    unread_count = sum(image.index is None for image in study.analysis.excluded)
    omitted_count = len(study.results) - len(library) + unread_count
    remarks = [f"Images of the study that this report omits: {omitted_count}"] if omitted_count else []
    impressions = list(build_individual_impressions(study, library))
    if not succeeded:
        summary, status = dcm("111245", "No algorithms succeeded; without findings"), dcm("111224", "Failed")
    else:
        is_partial = bool(failed or omitted_count)
        meaning = f"{'Not all' if is_partial else 'All'} algorithms succeeded; "
        meaning += "with findings" if impressions else "without findings"
        summary = dcm(str(111241 + 2 * is_partial + bool(impressions)), meaning)
        status = _PARTIALLY_SUCCEEDED if failed else _SUCCEEDED
    groups = {dcm("111063", "Successful Detections"): succeeded, dcm("111025", "Failed Detections"): failed}
    detections = [build_container(INFERRED, name, items) for name, items in groups.items() if items]
    language = dcm("121049", "Language of Content Item and Descendants")
    findings = [*build_overall_impression(study, remarks), *impressions]
    children = [
        build_coded(MODIFIER, language, ("en", "RFC5646", "English")),
        build_container(CONTAINS, dcm("111028", "Image Library"), entries),
        build_coded(CONTAINS, dcm("111017", "CAD Processing and Findings Summary"), summary, findings),
        build_coded(CONTAINS, dcm("111064", "Summary of Detections"), status, detections),
        _build_analyses_summary(study, library, bool(failed)),
    ]
    return build_container("", dcm("111036", "Mammography CAD Report"), children)


def _build_library_entry(source: SourceReference, report: Report | None) -> Dataset:
    """TID 4020."""
    acquisition, context = source.acquisition, []
    if source.view.laterality:
        context.append(build_coded(CONTEXT, dcm("111027", "Image Laterality"), SIDES[source.view.laterality]))
    if acquisition.view_code:
        name = dcm("111032", "Image View Modifier")
        modifiers = [build_coded(MODIFIER, name, code) for code in acquisition.view_modifiers]
        context.append(build_coded(CONTEXT, dcm("111031", "Image View"), acquisition.view_code, modifiers))
    row_direction, column_direction = acquisition.orientation or ("", "")
    texts = (
        (dcm("111044", "Patient Orientation Row"), row_direction, "TEXT"),
        (dcm("111043", "Patient Orientation Column"), column_direction, "TEXT"),
        (dcm("111060", "Study Date"), source.study_attributes["StudyDate"], "DATE"),
        (dcm("111061", "Study Time"), source.study_attributes["StudyTime"], "TIME"),
        (dcm("111018", "Content Date"), acquisition.content_date, "DATE"),
        (dcm("111019", "Content Time"), acquisition.content_time, "TIME"),
    )
    numbers = (
        (
            dcm("111026", "Horizontal Pixel Spacing"),
            1000 * report.spacing_mm[1] if report else None,
            _MICROMETRE,
        ),
        (
            dcm("111066", "Vertical Pixel Spacing"),
            1000 * report.spacing_mm[0] if report else None,
            _MICROMETRE,
        ),
        (dcm("112011", "Positioner Primary Angle"), acquisition.primary_angle, _DEGREE),
        (dcm("112012", "Positioner Secondary Angle"), acquisition.secondary_angle, _DEGREE),
    )
    context += [build_text(CONTEXT, name, text, value_type) for name, text, value_type in texts if text]
    context += [
        build_number(CONTEXT, name, value, unit) for name, value, unit in numbers if value is not None
    ]
    return build_content(
        CONTAINS, "IMAGE", None, context, ReferencedSOPSequence=[source.build_instance_item()]
    )


def _build_detections(study: StudyReport, library: Library) -> tuple[list[Dataset], list[Dataset]]:
    """TID 4017 for each kind and model, as (succeeded, failed). Too coarse a spacing is a failure."""
    reports = [result.report for result in study.results if result.report]
    succeeded: list[Dataset] = []
    failed: list[Dataset] = []
    for kind in KINDS:
        is_attempted = (
            kind in report.thresholds or report.not_analysed_codes.get(kind) == "spacing_too_coarse"
            for report in reports
        )
        groups: dict[tuple[bool, str], tuple[Report | None, list[Dataset]]] = {}
        for index, row in library.items() if not reports or any(is_attempted) else ():
            report = study.results[index].report
            example = report or next(iter(reports), None)
            key = bool(report and kind in report.thresholds), str(describe_algorithm(example))
            groups.setdefault(key, (example, []))[1].append(build_library_link(PROPERTY, row))
        for (is_successful, _), (example, links) in groups.items():
            children = [*build_algorithm_items(example), *links]
            item = build_coded(CONTAINS, dcm("111022", "Detection Performed"), FINDING_CODES[kind], children)
            (succeeded if is_successful else failed).append(item)
    return succeeded, failed


def _build_analyses_summary(study: StudyReport, library: Library, has_failures: bool) -> Dataset:
    """TID 4016 and 4018. The overall impression counts as failed if any detection failed."""
    analysis, name = study.analysis, dcm("111065", "Summary of Analyses")
    rows = [library[index] for index in analysis.image_indices if index in library]
    if not rows:
        return build_coded(CONTAINS, name, dcm("111225", "Not Attempted"))
    succeeded, failed = [dcm("111233", "Individual Impression / Recommendation Analysis")], list[Code]()
    (failed if has_failures else succeeded).append(
        dcm("111234", "Overall Impression / Recommendation Analysis")
    )
    if analysis.density_percent is not None:
        succeeded.append(("133890006", "SCT", "Breast composition analysis"))
    if any(len(lesion.findings) > 1 for lesion in analysis.lesions):
        succeeded.append(("133884007", "SCT", "Spatial collocation analysis"))
    links = [build_library_link(PROPERTY, row) for row in rows]
    children = [*build_algorithm_items(analysis.reports[0]), *links]
    groups = {dcm("111062", "Successful Analyses"): succeeded, dcm("111024", "Failed Analyses"): failed}
    containers = [
        build_container(
            INFERRED,
            group,
            [build_coded(CONTAINS, dcm("111004", "Analysis Performed"), code, children) for code in codes],
        )
        for group, codes in groups.items()
        if codes
    ]
    return build_coded(CONTAINS, name, _PARTIALLY_SUCCEEDED if failed else _SUCCEEDED, containers)
