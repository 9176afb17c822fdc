"""The page of one study."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mammocad._study import summarize_view
from mammocad._support.errors import InputError
from mammocad.drawing._marks import LabelPosition, Mark, position_labels
from mammocad.drawing._overlay import encode_page_jpeg
from mammocad.findings import Kind
from mammocad.mammogram import Mammogram
from mammocad.report._hanging import Frame, arrange_pairs, select_main_images
from mammocad.report._result import Result
from mammocad.report._study import SIDE_NAMES, StudyReport
from mammocad.report.html._templates import render_template
from mammocad.study import Lesion

_IMAGES_PER_PAGE = 16
_LABEL_LINES = 36  # the number of labels, at their largest size, that span an image


class _PageMark(NamedTuple):
    """A mark in display coordinates. ``score`` is what the threshold slider is compared with."""

    mark: Mark
    lesion: Lesion | None
    is_presented: bool
    score: float
    outline: str
    position: LabelPosition | None = None


@dataclass
class _Panel:
    """One image on a page."""

    index: int
    result: Result
    label: str
    frame: Frame | None = None
    jpeg: str = ""
    tissue_box: tuple[float, ...] = ()
    font_mm: float = 0
    marks: list[_PageMark] = field(default_factory=list)


def study_page(images: Sequence[tuple[Result, Mammogram | bytes | None]], index: str | None = None) -> str:
    """Render the page of one study.

    Args:
        images: Each result with its image, a JPEG of it, or ``None`` if there is neither.
        index: A link back to a batch's index.

    Returns:
        An HTML document that loads nothing from elsewhere.

    Raises:
        InputError: ``images`` is empty.
    """
    if not images:
        raise InputError("images is empty: a page needs at least one result")
    results, jpegs = [], []
    for result, image in images:
        if isinstance(image, Mammogram) and result.report and not result.view_summary:
            summary = summarize_view(image, result.report.findings + result.below_threshold)
            result = replace(result, view_summary=summary.to_dict())
        results.append(result)
        jpegs.append(encode_page_jpeg(image) if isinstance(image, Mammogram) else image)
    return render_study_pages(StudyReport.combine(results), jpegs, [index or ""], {}, len(images))[0]


def render_study_pages(
    study: StudyReport,
    jpegs: Sequence[bytes | None],
    page_names: Sequence[str],
    identifiers: Mapping[str, str],
    images_per_page: int = _IMAGES_PER_PAGE,
) -> list[str]:
    """Render a study's pages, its main images first. ``page_names`` names the index and then each page."""
    main = select_main_images(study)
    order = main + sorted(set(range(len(study.results))).difference(main))
    thresholds: dict[Kind, float] = {}
    for result in study.results:
        for kind, threshold in result.report.thresholds.items() if result.report else ():
            thresholds[kind] = min(threshold, thresholds.get(kind, 1))  # so that no finding starts out hidden
    starts, pages = range(0, len(order), images_per_page), []
    for start in starts:
        panels = {
            index: _create_panel(study, index, jpegs[index]) for index in order[start:][:images_per_page]
        }
        groups = [[index for index in panels if (index in main) == is_main] for is_main in (True, False)]
        page = render_template(
            "study",
            study=study,
            panels=panels,
            groups=[arrange_pairs(study, group) for group in groups if group],
            thresholds=thresholds,
            identifiers=identifiers,
            index=page_names[0],
            page_names=page_names[1 : len(starts) + 1],
            side_names=SIDE_NAMES,
        )
        pages.append(page)
    return pages


def _create_panel(study: StudyReport, index: int, jpeg: bytes | None) -> _Panel:
    result = study.results[index]
    panel, report = _Panel(index, result, result.view.label or Path(result.file).name), result.report
    if report is None:
        return panel
    frame = panel.frame = Frame(report, result.view)
    if jpeg:
        panel.jpeg, panel.tissue_box = base64.b64encode(jpeg).decode(), frame.find_tissue_box(jpeg)
    lesions = dict(study.list_marks(index))
    marks = []
    for finding in dict.fromkeys([*lesions, *report.findings, *result.below_threshold]):
        lesion = lesions.get(finding)
        mark = frame.create_mark(finding, str(lesion.number) if lesion else f"{finding.score:.2f}")
        score = max(lesion.score, report.thresholds[finding.kind]) if lesion else finding.score
        vertices = () if finding.outline is None else frame.convert_points(finding.outline).ravel()
        marks.append(_PageMark(mark, lesion, finding in lesions, score, " ".join(f"{v:g}" for v in vertices)))
    sides_mm = (np.multiply(item.shape, item.spacing_mm).max() for item in (report, *study.analysis.reports))
    panel.font_mm = round(float(max(sides_mm)) / _LABEL_LINES, 3)  # the views share one scale
    positions = position_labels([item.mark for item in marks], frame.size, panel.font_mm)
    panel.marks = [item._replace(position=position) for item, position in zip(marks, positions, strict=True)]
    return panel
