"""The findings and impressions of a Mammography CAD SR. Template numbers are those of DICOM PS3.16."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydicom import Dataset

from mammocad.findings import Finding, Kind, Report
from mammocad.report._study import SIDE_NAMES, StudyReport, describe_lesion
from mammocad.report.dicom._content import (
    CONTAINS,
    INFERRED,
    MODIFIER,
    PERCENT,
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
)
from mammocad.report.dicom._dataset import Code, build_ring, convert_points
from mammocad.study import Lesion

FINDING_CODES: dict[Kind, Code] = {
    "calcifications": ("129769006", "SCT", "Calcification Cluster"),
    "mass": ("129793001", "SCT", "Mammography breast density"),
}
_COMPOSITE_CODES = FINDING_CODES | {"mass": ("129788004", "SCT", "Mammographic breast mass")}
_REQUIRED = dcm("111150", "Presentation Required: Rendering device is expected to present")
_HIDDEN = dcm("111152", "Not for Presentation: Rendering device expected not to present")
_MAX_VERTICES = 256

Library = Mapping[int, int]
"""The index in the image library of each result that has an entry."""


def build_overall_impression(study: StudyReport, remarks: Sequence[str]) -> list[Dataset]:
    """TID 4002: the study's score, status, density and notes."""
    analysis = study.analysis
    lines = [f"Study: {study.describe_score()}", *remarks]
    densities = []
    for side, breast in analysis.breasts.items():
        category = breast.density_category or "unknown"
        lines.append(
            f"{SIDE_NAMES[side].title()} breast: cancer score {breast.cancer_score:.2f}, density {category}"
        )
        if breast.density_percent is not None:
            children = [
                build_coded(MODIFIER, ("272741003", "SCT", "Laterality"), SIDES[side]),
                build_text(INFERRED, dcm("112034", "Calculation Description"), f"BI-RADS density {category}"),
            ]
            name = dcm("112191", "Breast tissue density")
            densities.append(build_number(PROPERTY, name, breast.density_percent, PERCENT, children))
    lines += map(describe_lesion, analysis.lesions)
    for result in study.results:
        notes = result.list_notes() if result.report else ()  # an error message contains the file's path
        lines += [f"{result.view.label or 'Image'} [{note.code}]: {note.message}" for note in notes]
    items = [build_text(PROPERTY, dcm("111033", "Impression Description"), "\r\n".join(lines))]
    if analysis.cancer_score is not None:
        name = dcm("111013", "Certainty of impression")
        items.append(build_number(PROPERTY, name, 100 * analysis.cancer_score, PERCENT))
    return [*items, *build_algorithm_items(next(iter(analysis.reports), None)), *densities]


def build_individual_impressions(study: StudyReport, library: Library) -> Iterator[Dataset]:
    """TID 4003 for each lesion, then for each finding that belongs to none."""
    reports = {index: report for index in library if (report := study.results[index].report)}
    for lesion in study.analysis.lesions:
        views = {view: index for view, index in lesion.image_indices.items() if index in reports}
        is_composite = len(views) > 1
        findings = [
            _build_finding(
                lesion.findings[view],
                reports[index],
                library[index],
                lesion.findings[view] if is_composite else lesion,
                INFERRED if is_composite else CONTAINS,
            )
            for view, index in views.items()
        ]
        if is_composite:
            findings = [_build_composite_feature(lesion, reports[min(views.values())], findings)]
        yield from (_build_impression(finding, _REQUIRED) for finding in findings)
    for index, report in reports.items():
        lesions = dict(study.list_marks(index))
        for finding in report.findings:
            if not lesions.get(finding):
                intent = _REQUIRED if finding in lesions else _HIDDEN
                item = _build_finding(finding, report, library[index], finding, CONTAINS, intent)
                yield _build_impression(item, intent)


def _build_impression(finding: Dataset, intent: Code) -> Dataset:
    name = dcm("111034", "Individual Impression/Recommendation")
    return build_container(INFERRED, name, [_build_intent(intent), finding])


def _build_composite_feature(lesion: Lesion, report: Report, findings: Sequence[Dataset]) -> Dataset:
    """TID 4004 and 4005."""
    relation = dcm("111154", "Target content items are related spatially")
    scope = dcm("111158", "Feature detected on multiple images")
    children = [
        _build_intent(_REQUIRED),
        build_coded(PROPERTY, dcm("111016", "Composite Type"), relation),
        build_coded(PROPERTY, dcm("111057", "Scope of Feature"), scope),
        *_build_scores(dcm("111011", "Certainty of Feature"), lesion, report),
        _build_diameter(lesion.size_mm),
        *findings,
    ]
    return build_coded(CONTAINS, dcm("111015", "Composite Feature"), _COMPOSITE_CODES[lesion.kind], children)


def _build_finding(
    finding: Finding,
    report: Report,
    image_index: int,
    scored: Finding | Lesion,
    relationship: str,
    intent: Code = _REQUIRED,
) -> Dataset:
    """TID 4006, with the geometry of TID 4021 and the scores of ``scored``."""

    def build_region(name: Code, graphic_type: str, points: Any) -> Dataset:
        data, source = (
            convert_points(points, report.shape),
            [build_library_link("SELECTED FROM", image_index)],
        )
        return build_content(PROPERTY, "SCOORD", name, source, GraphicType=graphic_type, GraphicData=data)

    if finding.outline is not None and len(finding.outline) > 2:
        vertices = finding.outline[:: -(-len(finding.outline) // _MAX_VERTICES)]
        outline = np.vstack([vertices, vertices[:1]])
    else:
        outline = build_ring(finding, max(finding.radius_mm, *report.spacing_mm), report.spacing_mm)
    children = [
        _build_intent(intent),
        *_build_scores(dcm("111012", "Certainty of Finding"), scored, report),
        build_region(dcm("111010", "Center"), "POINT", (finding.row, finding.col)),
        build_region(dcm("111041", "Outline"), "POLYLINE", outline),
    ]
    if finding.kind == "calcifications" and finding.specks is not None and len(finding.specks):
        name = dcm("111038", "Number of calcifications")
        children.append(build_number(PROPERTY, name, len(finding.specks), ("1", "UCUM", "no units")))
    elif finding.radius_mm:  # PixelMed's validator rejects a diameter beside the count; the outline gives it
        children.append(_build_diameter(2 * finding.radius_mm))
    return build_coded(
        relationship, dcm("111059", "Single Image Finding"), FINDING_CODES[finding.kind], children
    )


def _build_scores(certainty_name: Code, scored: Finding | Lesion, report: Report) -> list[Dataset]:
    """Malignancy assumes that the lesion is real, and only ``default`` scores that as a probability."""
    items = [
        *build_algorithm_items(report),
        build_number(PROPERTY, certainty_name, 100 * scored.score, PERCENT),
    ]
    if scored.malignancy is not None and report.method == "default":
        percent = 100 * scored.score * scored.malignancy
        items.append(build_number(PROPERTY, dcm("111047", "Probability of cancer"), percent, PERCENT))
    return items


def _build_diameter(diameter_mm: float) -> Dataset:
    """TID 1400."""
    return build_number(PROPERTY, ("81827009", "SCT", "Diameter"), diameter_mm, ("mm", "UCUM", "millimeter"))


def _build_intent(intent: Code) -> Dataset:
    return build_coded(MODIFIER, dcm("111056", "Rendering Intent"), intent)
