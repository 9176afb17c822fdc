"""The presentation state: marks that a viewer draws over the source image (DICOM PS3.3, A.33)."""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset, uid

from mammocad.drawing._marks import compute_mark_radius_mm
from mammocad.findings import Finding, Report
from mammocad.io._silence import suppress_parser_output
from mammocad.io._source import Source
from mammocad.report._result import Result
from mammocad.report.dicom._dataset import (
    NOTICE,
    build_item,
    build_ring,
    convert_points,
    create_object,
    finalise_object,
)
from mammocad.report.dicom._source import SourceReference
from mammocad.study import Lesion

_LAYER = "MAMMOCAD"
_AMBER = [56360, 33924, 51914]  # CIELab, scaled to 16 bits
_SQUARE = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)])


def presentation_state(source: Source, report: Report | None) -> Dataset:
    """Build the presentation state of one image, with the image's window and polarity.

    Args:
        source: The DICOM image, as ``mammocad.read`` takes it.
        report: Its report, or ``None`` if the analysis failed.

    Returns:
        A Grayscale or Color Softcopy Presentation State.

    Raises:
        InputError: ``source`` is not DICOM, lacks a UID, or differs in shape from ``report``.
    """
    result = Result("", report, None if report else "", error_code="" if report else "failed")
    return build_presentation_state(SourceReference.read(source, report), result)


@suppress_parser_output()
def build_presentation_state(
    reference: SourceReference, result: Result, marks: Sequence[tuple[Finding, Lesion | None]] | None = None
) -> Dataset:
    """Build the state that presents ``marks``, which default to the report's findings."""
    report = result.report
    if marks is None:
        marks = [(finding, None) for finding in report.findings] if report else []
    if "ICCProfile" in reference.display:
        state = create_object(uid.ColorSoftcopyPresentationStateStorage, "PR", reference.study_attributes)
    else:
        state = create_object(uid.GrayscaleSoftcopyPresentationStateStorage, "PR", reference.study_attributes)
    state.Laterality = reference.view.laterality
    state.ContentLabel, state.ContentDescription, state.ContentCreatorName = _LAYER, NOTICE, ""
    state.ReferencedSeriesSequence = [
        build_item(
            SeriesInstanceUID=reference.series_uid, ReferencedImageSequence=[reference.build_instance_item()]
        )
    ]
    state.DisplayedAreaSelectionSequence = [_build_displayed_area(reference.shape, report)]
    state.GraphicLayerSequence = [
        build_item(GraphicLayer=_LAYER, GraphicLayerOrder=1, GraphicLayerRecommendedDisplayCIELabValue=_AMBER)
    ]
    annotation = build_item(
        GraphicLayer=_LAYER,
        ReferencedImageSequence=[reference.build_instance_item()],
        TextObjectSequence=_build_status_lines(result, len(marks)),
    )
    if report and marks:
        graphics, labels = zip(*(_build_mark(*mark, report) for mark in marks), strict=True)
        annotation.GraphicObjectSequence = list(graphics)
        annotation.TextObjectSequence.extend(labels)
    state.GraphicAnnotationSequence = [annotation]
    state.update(reference.display)
    reference.store_acquisition(state)
    return finalise_object(state, "PresentationCreation")


def _build_displayed_area(shape: tuple[int, int], report: Report | None) -> Dataset:
    area = build_item(
        # The corners must differ on both axes, so the area starts outside an image that is one pixel thick.
        DisplayedAreaTopLeftHandCorner=[min(1, side - 1) for side in shape[::-1]],
        DisplayedAreaBottomRightHandCorner=list(shape[::-1]),
        PresentationSizeMode="SCALE TO FIT",
    )
    if report:
        area.PresentationPixelSpacing = [f"{mm:.6g}" for mm in report.spacing_mm]
    else:
        area.PresentationPixelAspectRatio = [1, 1]
    return area


def _build_status_lines(result: Result, mark_count: int) -> list[Dataset]:
    """Return the status at the bottom of the display and, above it, the notes or the error code."""
    if result.report:
        status = f"{mark_count or 'no'} finding{'' if mark_count == 1 else 's'}"
        status += "".join(f"; {kind} not analysed" for kind in result.report.not_analysed)
        lines = [f"mammocad: {status}", *(f"{note.code}: {note.message}" for note in result.report.notes)]
    else:
        lines = ["mammocad: analysis FAILED", *filter(None, [result.error_code])]
    return [
        build_item(
            UnformattedTextValue=line[:1024],
            BoundingBoxAnnotationUnits="DISPLAY",
            BoundingBoxTopLeftHandCorner=[0.02, 0.95 - 0.04 * index],
            BoundingBoxBottomRightHandCorner=[0.98, 0.99 - 0.04 * index],
            BoundingBoxTextHorizontalJustification="LEFT",
        )
        for index, line in enumerate(lines[:20])
    ]


def _build_mark(finding: Finding, lesion: Lesion | None, report: Report) -> tuple[Dataset, Dataset]:
    """Return a mark and its label. A ring is a polygon, since a circle must not cross the image's edge."""
    radius_mm = compute_mark_radius_mm(finding)
    if finding.kind == "mass":
        corners = build_ring(finding, radius_mm, report.spacing_mm)
    else:
        corners = np.array([finding.row, finding.col]) + _SQUARE * radius_mm / report.spacing_mm
    graphic = build_item(
        GraphicAnnotationUnits="PIXEL",
        GraphicDimensions=2,
        GraphicType="POLYLINE",
        NumberOfGraphicPoints=len(corners),
        GraphicData=convert_points(corners, report.shape),
        GraphicFilled="N",
    )
    text = f"{lesion.number}: {lesion.kind}" if lesion else f"{finding.kind} {finding.score:.2f}"
    label = build_item(
        UnformattedTextValue=text,
        AnchorPointAnnotationUnits="PIXEL",
        AnchorPoint=convert_points((corners[:, 0].max(), finding.col), report.shape),
        AnchorPointVisibility="N",
    )
    return graphic, label
