"""One image's part in a study, and the choice among a study's images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mammocad._study._summary import ViewSummary
from mammocad.findings import KINDS, Finding, Kind, Note, Report
from mammocad.study import NOT_MAMMOGRAM_CODES, ExcludedImage

CANDIDATES_PER_KIND = 5
STANDARD_VIEWS = ("CC", "MLO")

# A lateral or exaggerated view replaces a standard view that is missing.
_SUBSTITUTED_VIEWS = {"ML": "MLO", "LM": "MLO", "LMO": "MLO", "XCCL": "CC", "XCCM": "CC", "FB": "CC"}
_WORK_UP_NOTES = {"magnification_view", "spot_compression", "stereotactic_view", "special_view"}
# The reasons to prefer another image of the same view, most important first.
_EXCLUSION_MESSAGES = {
    "special_view": "a special view; the breast's standard view is used instead",
    "raw_copy": "a raw image; the processed image of this view is used instead",
    "implant_view": "the implant-displaced image of this view is used instead",
    "synthetic_copy": "a synthetic 2-D image; the acquired image of this view is used instead",
    "repeated_view": "a repeated view; the image that shows the most tissue is used instead",
}


@dataclass(frozen=True, eq=False)
class ViewResult:
    """What study analysis needs of one image.

    Attributes:
        name, laterality, view: As in ``Mammogram``.
        report: The analysis, or ``None`` if ``error`` is set.
        below_threshold: The best candidates that ``report`` omits; see ``split_candidates``.
        summary: Without it, the image's findings are not paired and it has no density.
        error: The code and message of the failure.
        is_raw_copy: Whether the study is known to have a processed image of this raw image's exposure.
    """

    name: str
    laterality: str | None
    view: str | None
    report: Report | None
    below_threshold: tuple[Finding, ...] = ()
    summary: ViewSummary | None = None
    error: Note | None = None
    is_raw_copy: bool = False

    @property
    def note_codes(self) -> set[str]:
        return {note.code for note in self.report.notes} if self.report else set()

    @property
    def candidates(self) -> list[Finding]:
        """The findings at any score, best first."""
        findings = (*self.report.findings, *self.below_threshold) if self.report else ()
        return sorted(findings, key=lambda finding: -finding.score)

    @property
    def is_standard(self) -> bool:
        """Whether this is a CC or MLO view of the full breast."""
        return self.view in STANDARD_VIEWS and not self.note_codes & _WORK_UP_NOTES


Views = Mapping[int, ViewResult]
"""Analysed images by their index in the study."""


def split_candidates(report: Report, thresholds: Mapping[Kind, float]) -> tuple[Report, tuple[Finding, ...]]:
    """Apply ``thresholds`` to a report made at threshold 0.

    Returns:
        The report at ``thresholds``, and the best ``CANDIDATES_PER_KIND`` findings of each kind below them.
    """
    retained = tuple(finding for finding in report.findings if finding.score >= thresholds[finding.kind])
    rejected = [finding for finding in report.findings if finding.score < thresholds[finding.kind]]
    by_kind = ([finding for finding in rejected if finding.kind == kind] for kind in KINDS)
    below_threshold = tuple(finding for findings in by_kind for finding in findings[:CANDIDATES_PER_KIND])
    return replace(report, findings=retained, thresholds=dict(thresholds)), below_threshold


def select_views(views: Sequence[ViewResult]) -> tuple[list[int], list[ExcludedImage]]:
    """Choose the images that a radiologist would read. The choice does not depend on their order.

    Returns:
        The indices of the chosen images, sorted by side and view, and every other image.
    """
    selected: list[int] = []
    excluded = []
    for index in sorted(range(len(views)), key=lambda index: _compute_sort_key(views[index])):
        view = views[index]
        if view.error:
            failed = view.error.code not in NOT_MAMMOGRAM_CODES
            excluded.append(ExcludedImage(view.name, view.error.code, view.error.message, failed, index))
        elif code := _find_exclusion_code(view, [views[other] for other in selected]):
            excluded.append(ExcludedImage(view.name, code, _EXCLUSION_MESSAGES[code], False, index))
        else:
            selected.append(index)
    return sorted(
        selected, key=lambda index: (views[index].laterality or "?", views[index].view or "?")
    ), excluded


def _list_drawbacks(view: ViewResult) -> list[bool]:
    """Return whether each reason in ``_EXCLUSION_MESSAGES`` applies to ``view``."""
    codes = view.note_codes
    return [
        not view.is_standard,
        "raw_image" in codes,
        "implant_displaced" not in codes,
        "synthetic_2d" in codes,
        True,
    ]


def _compute_sort_key(view: ViewResult) -> tuple[object, ...]:
    area = view.summary.tissue_area_mm2 if view.summary else 0
    score = view.report.score if view.report else 0
    return bool(view.note_codes & _WORK_UP_NOTES), _list_drawbacks(view), -area, -score, view.name


def _find_exclusion_code(view: ViewResult, selected: Sequence[ViewResult]) -> str | None:
    """Return why ``view`` adds nothing to the better images in ``selected``, or ``None``."""
    if view.is_raw_copy:
        return "raw_copy"
    if view.laterality is None or view.view is None:
        return None
    same_breast = [other for other in selected if other.laterality == view.laterality]
    if view.note_codes & _WORK_UP_NOTES or view.view not in (*STANDARD_VIEWS, *_SUBSTITUTED_VIEWS):
        return "special_view" if any(other.is_standard for other in same_breast) else None
    for other in same_breast:
        if _get_standard_name(other) == _get_standard_name(view):
            drawbacks = zip(_EXCLUSION_MESSAGES, _list_drawbacks(view), _list_drawbacks(other), strict=True)
            code = next((code for code, actual, best in drawbacks if actual > best), "repeated_view")
            # A large breast is imaged in several parts, each with tissue that the others lack.
            is_part = "partial_view" in view.note_codes | other.note_codes
            return None if code == "repeated_view" and is_part else code
    return None


def _get_standard_name(view: ViewResult) -> str | None:
    return _SUBSTITUTED_VIEWS.get(view.view or "", view.view)
