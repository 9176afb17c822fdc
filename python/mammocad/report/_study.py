"""A study's results in the form that all writers share, and its JSON record."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mammocad._study import ViewResult, ViewSummary, combine_views
from mammocad.findings import Finding, Note
from mammocad.report._result import Result, to_json_value
from mammocad.study import ExcludedImage, Lesion, StudyResult

_FORMAT = {"format": "mammocad-study", "version": 1}
SIDE_NAMES = {"R": "right", "L": "left"}

_DUPLICATE_UID = Note("duplicate_uid", "another image of this study has the same SOP Instance UID")


@dataclass(frozen=True, eq=False)
class StudyReport:
    """The results of a study's images and their combined analysis, whose indices refer to ``results``."""

    results: Sequence[Result]
    analysis: StudyResult

    @staticmethod
    def combine(results: Sequence[Result]) -> "StudyReport":
        """Combine results from which ``select_distinct`` has removed the copies."""
        results = flag_duplicate_uids(results)
        views = [
            ViewResult(
                result.file,
                result.view.laterality or None,
                result.view.position or None,
                result.report,
                result.below_threshold,
                ViewSummary.from_dict(result.view_summary) if result.view_summary else None,
                None if result.report else result.list_notes()[0],
                _is_raw_copy(result, results),
            )
            for result in results
        ]
        return StudyReport(results, combine_views(views))

    @property
    def status(self) -> str:
        """``"failed"``, ``"partly failed"``, ``"incomplete"`` or ``"complete"``."""
        if self.analysis.cancer_score is None:
            return "failed"
        if not self.analysis.is_complete:
            return "partly failed"
        return "incomplete" if self.analysis.missing_views or self._list_skipped_kinds() else "complete"

    def list_notes(self) -> list[Note]:
        """Return what limits the study's score. The messages contain no file name."""
        analysis, notes = self.analysis, []
        for index, result in enumerate(self.results):
            label, exclusion = result.view.label or "an image", self.get_exclusion(index)
            if exclusion and not result.report:
                outcome = "failed" if exclusion.failed else "was not analysed"
                notes.append(Note(exclusion.code, f"{label} {outcome} ({exclusion.code})"))
            elif exclusion and self.list_marks(index):
                message = f"{label} ({exclusion.code}) has findings that the score does not include"
                notes.append(Note("findings_in_excluded_image", message))
        failed_views = {result.view.label for result in self.results if result.error}
        absent_views = [view for view in analysis.missing_views if view not in failed_views]
        if absent_views and analysis.reports:
            has_views = any(result.view.laterality and result.view.position for result in self.results)
            missing = f"no {', '.join(absent_views)}" if has_views else "side or view unknown"
            notes.append(Note("missing_views", missing))
        for kind in self._list_skipped_kinds():
            notes.append(Note("spacing_too_coarse", f"pixels too coarse for {kind}"))
        if len({(report.method, report.model) for report in analysis.reports}) > 1:
            notes.append(Note("mixed_models", "the images were analysed with different models"))
        if any(_DUPLICATE_UID in result.list_notes() for result in self.results):
            notes.append(Note(_DUPLICATE_UID.code, "different images have the same SOP Instance UID"))
        return list(dict.fromkeys(notes))

    def describe_status(self) -> str:
        """Return the status and notes as the one line that accompanies the study's score."""
        messages = "; ".join(note.message for note in self.list_notes())
        return f"{self.status}: {messages}" if messages else self.status

    def describe_score(self) -> str:
        """Return the score, density and status as one line."""
        score, category = self.analysis.cancer_score, self.analysis.density_category
        parts = [f"cancer score {score:.2f}" if score is not None else "", category and f"density {category}"]
        return ", ".join(filter(None, [*parts, self.describe_status()]))

    def get_exclusion(self, index: int) -> ExcludedImage | None:
        """Return why the image at ``index`` in ``results`` is excluded, or ``None`` if it is scored."""
        return next((image for image in self.analysis.excluded if image.index == index), None)

    def list_marks(self, index: int) -> list[tuple[Finding, Lesion | None]]:
        """Return the findings to present on an image, each with its lesion if the image is scored."""
        report = self.results[index].report
        if exclusion := self.get_exclusion(index):
            findings = report.findings if report and exclusion.code != "raw_copy" else ()
            return [(finding, None) for finding in findings]
        return [
            (lesion.findings[view], lesion)
            for lesion in self.analysis.lesions
            for view, image_index in lesion.image_indices.items()
            if image_index == index
        ]

    def to_record(self) -> dict[str, Any]:
        """Return the content of the study's JSON file."""
        analysis = self.analysis
        record: dict[str, Any] = {
            "study": self.results[0].view.study,
            "status": self.status,
            "notes": self.list_notes(),
        }
        for name in ("cancer_score", "density_category", "density_percent", "is_complete", "missing_views"):
            record[name] = getattr(analysis, name)
        record["breasts"] = {
            side: vars(breast) | {"lesions": [lesion.number for lesion in breast.lesions]}
            for side, breast in analysis.breasts.items()
        }
        record |= {"lesions": analysis.lesions, "images": list(self._list_images())}
        return to_json_value(record | _FORMAT)

    def _list_images(self) -> Iterator[dict[str, Any]]:
        for index, result in enumerate(self.results):
            exclusion, report = self.get_exclusion(index), result.report
            yield {
                "file": result.file,
                "view": result.view.label,
                "method": report and report.method,
                "kinds": report and list(report.thresholds),
                "notes": result.list_notes(),
                "excluded": exclusion and Note(exclusion.code, exclusion.message),
            }

    def _list_skipped_kinds(self) -> list[str]:
        codes = [item for report in self.analysis.reports for item in report.not_analysed_codes.items()]
        return sorted({kind for kind, code in codes if code == "spacing_too_coarse"})


def select_distinct(results: Sequence[Result], times: Mapping[str, float] | None = None) -> list[int]:
    """Return the indices of ``results`` without copies of an image.

    A success outranks a failure, and then a later analysis an earlier one. ``times`` is keyed by stamp.
    """
    selected: dict[str, list[int]] = {}
    ranks = [
        (not result.report, not result.identity.pixels, -(times or {}).get(result.stamp, 0), index)
        for index, result in enumerate(results)
    ]
    for *_, index in sorted(ranks):
        identity, label = results[index].identity, results[index].view.label
        group = selected.setdefault(identity.image or str(index), [])
        if not any(
            identity.pixels in ("", results[other].identity.pixels)
            and label in ("", results[other].view.label)
            for other in group
        ):
            group.append(index)
    return sorted(index for group in selected.values() for index in group)


def flag_duplicate_uids(results: Sequence[Result]) -> list[Result]:
    """Add a note to each report whose SOP Instance UID also belongs to a different image."""
    counts = Counter(results[index].identity.image for index in select_distinct(results))
    return [
        replace(result, report=replace(result.report, notes=(*result.report.notes, _DUPLICATE_UID)))
        if result.report and result.identity.image and counts[result.identity.image] > 1
        else result
        for result in results
    ]


def _is_raw_copy(result: Result, results: Sequence[Result]) -> bool:
    """Return whether a processed image names this raw one as its source, or has the same side and view."""
    view = result.view
    return _is_raw(result) and any(
        result.identity.image in other.identity.sources
        or (view.laterality and view.position and view.label == other.view.label)
        for other in results
        if other.report and not _is_raw(other)
    )


def _is_raw(result: Result) -> bool:
    return any(note.code == "raw_image" for note in result.list_notes())


def describe_lesion(lesion: Lesion) -> str:
    """Return a lesion's number, kind, location, size and score as one line."""
    location = " ".join(filter(None, [SIDE_NAMES.get(lesion.laterality or ""), lesion.quadrant]))
    parts = [lesion.kind, location, f"{lesion.size_mm:.0f} mm", f"cancer score {lesion.cancer_score:.2f}"]
    return f"{lesion.number}: {', '.join(filter(None, parts))}"
