"""The node's tasks, which run in the worker process on the same code as ``mammocad detect``."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import mammocad
from mammocad import methods, phantom
from mammocad._pipeline import Settings
from mammocad._server.store import OutgoingObject
from mammocad._support import parallel
from mammocad._support.errors import InputError
from mammocad.batch._directory import Output, OutputDirectory
from mammocad.batch._index import write_index
from mammocad.batch._inputs import Input
from mammocad.batch._job import Job, StoredResult
from mammocad.batch._studies import write_study
from mammocad.io import read_header
from mammocad.io._dicom.header import get_shape
from mammocad.io._source import annotate_errors

_MAX_PARALLEL_PIXELS = 10_000_000  # larger images are analysed one at a time, to limit memory


class Analyser:
    """Loads the models. ``settings`` are the remaining fields of ``Settings``."""

    def __init__(
        self,
        output_directory: Path,
        method: str,
        model: str | None,
        options: Any,
        threads: int | None,
        **settings: Any,
    ) -> None:
        mammocad.set_num_threads(threads)
        detector = methods.prepare(method, model, options)
        self._settings = Settings(detector, dicom=True, **settings)
        self._job = Job.create(self._settings, output_directory)
        self._directory = OutputDirectory(output_directory.resolve())
        if ":" not in method:  # a built-in method loads its networks on first use
            with suppress(InputError):
                detector.detect(phantom.simulate().image)

    def analyse_images(self, paths: list[Path]) -> list[tuple[str, str | None]]:
        """Store each image's result, and return its stem and error code."""
        inputs = [_make_input(path) for path in paths]
        is_parallel = len(paths) > 1 and sum(map(_count_pixels, paths)) <= _MAX_PARALLEL_PIXELS
        results = (parallel.ordered_map if is_parallel else map)(self._job.process, inputs)
        return [_summarise_result(stored) for stored in results]

    def record_failure(self, path: Path, code: str, message: str) -> str:
        """Store a failure without decoding the image, and return its stem."""
        return self._job.record_failure(_make_input(path), code, message).stem

    def write_study(self, name: str, stems: list[str]) -> tuple[str, str, list[OutgoingObject]]:
        """Write a study's outputs, and return its status, a line for the log, and the objects to send."""
        with self._directory.lock():
            # The new report names the stored one, which an interruption may have kept out of the queue.
            predecessor = self._directory.read(Output.STRUCTURED_REPORT, name)
            study = write_study(self._directory, self._settings, name, stems)
            contents = [predecessor, *(path.read_bytes() for path in reversed(study.dicom_objects))]
        objects = []
        for content in filter(None, contents):  # the report is last, so its arrival implies the rest
            header: Any = read_header(content)
            objects.append(OutgoingObject(str(header.SOPInstanceUID), header.Modality == "SR", content))
        report = study.report
        counts = f"images {len(report.results)}, lesions {len(report.analysis.lesions)}"
        summary = f"{counts}, {report.describe_score()}"
        if not study.dicom_objects:
            return "failed", f"{summary}; no image is a mammogram with valid UIDs, so nothing is sent", []
        return report.status, summary, objects

    def write_index(self, pending_names: list[str]) -> None:
        with self._directory.lock():
            write_index(self._directory, self._settings, pending_names=pending_names)

    def sync_study(self, name: str, stems: list[str]) -> None:
        """Flush a study's outputs to the disk: once its images are deleted, they cannot be rebuilt."""
        self._directory.sync([name, *stems])


def _count_pixels(path: Path) -> int:
    with suppress(InputError), annotate_errors(path):  # the analysis reports a damaged header
        if header := read_header(path):
            return math.prod(get_shape(header))
    return 0


def _make_input(path: Path) -> Input:
    return Input(path.name, str(path.resolve()))


def _summarise_result(stored: StoredResult | None) -> tuple[str, str | None]:
    assert stored is not None  # only an input that is not required is skipped
    return stored.stem, None if stored.result.report else stored.result.error_code
