"""A batch from start to end."""

import operator
import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path
from typing import Any

from mammocad import methods
from mammocad._pipeline import Settings
from mammocad._support import parallel
from mammocad._support.errors import InputError
from mammocad._support.permissions import compute_permissions
from mammocad.batch._directory import Output
from mammocad.batch._index import write_index
from mammocad.batch._inputs import find_inputs
from mammocad.batch._job import Job
from mammocad.batch._studies import StoredStudy
from mammocad.findings import Threshold
from mammocad.mammogram import Spacing, check_spacing
from mammocad.report import Result, StudyReport

PathLike = str | os.PathLike[str]


@dataclass
class Summary:
    """The progress of a batch.

    Attributes:
        files: The number of files found.
        analysed: The number of images with a report.
        failed: The number of images with an error.
        reused: The number of reports that were already up to date.
        skipped: The files that contain no image, such as notes and DICOM reports.
        without_dicom: The analysed images to which no DICOM object can refer.
        own_spacing: The images whose header's spacing was used, although another was provided.
        edited: The new paths of outputs that had been edited or damaged, and were moved aside.
        page: The page to open first, once the pages are written.
    """

    files: int
    analysed: int = 0
    failed: int = 0
    reused: int = 0
    skipped: list[str] = field(default_factory=list)
    without_dicom: list[str] = field(default_factory=list)
    own_spacing: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    page: Path | None = None

    @property
    def done(self) -> int:
        """The number of files processed."""
        return self.analysed + self.failed + len(self.skipped)


def run(
    paths: PathLike | Iterable[PathLike],
    output: PathLike | None,
    *,
    method: Any = "default",
    model: methods.ModelLike = None,
    threshold: Threshold = None,
    options: Any = None,
    spacing_mm: Spacing | None = None,
    override_spacing: bool = False,
    explain: bool = False,
    html: bool = True,
    dicom: bool = False,
    secondary_capture: bool = False,
    show_identifiers: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    on_result: Callable[[Result, Summary], object] | None = None,
    on_study: Callable[[StudyReport], object] | None = None,
) -> Summary:
    """Analyse every image and study under ``paths``, as ``mammocad detect`` does.

    Args:
        paths: Files, directories and DICOMDIRs.
        output: The directory to write to, which may hold earlier results. ``None`` writes nothing.
        method: As for ``mammocad.detect``.
        model: As for ``mammocad.detect``.
        threshold: As for ``mammocad.detect``.
        options: As for ``mammocad.detect``.
        spacing_mm: The pixel size of the files that state no usable one.
        override_spacing: Use ``spacing_mm`` whatever a header states.
        explain: Write the stages of the method.
        html: Write a page for each study, and an index.
        dicom: Write a structured report for each study and a presentation state for each image.
        secondary_capture: Write those, and a Secondary Capture of each marked study.
        show_identifiers: Show the patient ID, accession number and study date in the pages.
        threads: The number of cores to use. The default is ``mammocad.get_num_threads()``.
        scheduler: The address of a Dask scheduler to run on.
        on_result: Called in this thread with each image's result, in order, and the summary so far.
        on_study: Called in this thread with each study's report, once it is written to ``output``.

    Returns:
        The counts, and the page to open.

    Raises:
        InputError: A setting is invalid, or ``paths`` contains no image. A bad file gets a failed result.
        OSError: The output cannot be written.
    """
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    dicom = dicom or secondary_capture
    if output is None and (explain or dicom):
        raise InputError("explain, dicom and secondary_capture need an output directory, but output is None")
    spacing = None if spacing_mm is None else check_spacing(spacing_mm, "a spacing")
    if override_spacing and spacing is None:
        raise InputError("override_spacing needs spacing_mm (--spacing), which is not set")
    detector = methods.prepare(method, model, options)
    detector.thresholds((0, 0), threshold)  # validates it before any work
    settings = Settings(
        detector,
        threshold,
        spacing,
        override_spacing,
        explain,
        html,
        dicom,
        secondary_capture,
        show_identifiers,
    )
    no_images = InputError(
        f"there is no DICOM, PGM, PNG, TIFF or JPEG image in {', '.join(names)}", "no_images"
    )
    if not (inputs := find_inputs(names)):
        raise no_images
    path, permissions = None if output is None else Path(output).resolve(), 0o666
    if path:
        permissions = reduce(operator.and_, (compute_permissions(item.location, path) for item in inputs))
    job = Job.create(settings, path, permissions)
    directory = job.directory
    edited_before = directory.list_edited_files() if directory else set()

    summary, stems = Summary(len(inputs)), set()
    on_lost = partial(job.record_failure, code="worker_died", message="the workers that processed it died")
    results = parallel.ordered_map(job.process, inputs, threads=threads, scheduler=scheduler, on_lost=on_lost)
    with closing(results):
        for item, stored in zip(inputs, results, strict=True):
            if stored is None:
                summary.skipped.append(item.path)
                continue
            report = stored.result.report
            stems.add(stored.stem)
            summary.analysed += report is not None
            summary.failed += report is None
            summary.reused += stored.is_reused
            if report and spacing and report.spacing_mm != spacing:
                summary.own_spacing.append(item.path)
            state_path = directory and directory.get_path(Output.PRESENTATION_STATE, stored.stem)
            if report and dicom and state_path and not state_path.exists():
                summary.without_dicom.append(item.path)
            if on_result:
                on_result(stored.result, summary)
    if not stems:
        raise no_images
    if directory:
        pages = []

        def report_study(study: StoredStudy) -> None:
            pages.append(study.page)
            if on_study:
                on_study(study.report)

        with directory.lock():
            write_index(directory, settings, stems, summary.skipped, permissions, report_study)
        if html:
            summary.page = pages[0] if len(pages) == 1 and pages[0] else directory.path / "index.html"
        summary.edited = sorted(map(str, directory.list_edited_files() - edited_before))
    return summary
