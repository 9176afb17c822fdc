"""The work on one input: reuse or analyse it, and store the result without losing an earlier one."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from mammocad._pipeline import (
    ImageOutputs,
    OpenedSource,
    Settings,
    analyse_source,
    describe_failure,
    open_source,
)
from mammocad._support.errors import InputError
from mammocad._support.permissions import compute_permissions
from mammocad.batch._directory import (
    Output,
    OutputDirectory,
    make_stem,
    make_study_name,
    restrict_permissions,
)
from mammocad.batch._inputs import Input
from mammocad.io import NotAnImage
from mammocad.io.view import View
from mammocad.report._result import Identity, Result

FAILED_VARIANT = "failed"
"""The stem variant of a failure at a path where an earlier result is retained."""

_IMAGE_OUTPUTS = Output.RESULT, Output.OVERLAY, Output.STAGES, Output.PRESENTATION_STATE
_NOT_MAMMOGRAM_CODES = {"other_modality", "other_anatomy"}


class StoredResult(NamedTuple):
    """A result, the stem of its files, and whether an earlier run produced it."""

    result: Result
    stem: str = ""
    is_reused: bool = False


@dataclass(frozen=True)
class Job:
    """Settings bound to an output directory, or to none. It can be pickled and shared between threads."""

    settings: Settings
    directory: OutputDirectory | None = None
    cache_key: bytes = b""

    @staticmethod
    def create(settings: Settings, output_directory: Path | None, permissions: int = 0o666) -> "Job":
        """Prepare ``output_directory``, which is created with ``permissions`` if it does not exist."""
        if output_directory is None:
            return Job(settings)
        directory = OutputDirectory(output_directory.resolve())
        directory.prepare(permissions)
        return Job(settings, directory, settings.compute_cache_key())

    def process(self, item: Input) -> StoredResult | None:
        """Return the input's result, or ``None`` if it is skipped. Only a failure to write is raised."""
        source = _describe_unopened(item)
        try:
            if item.error:
                raise item.error
            source = open_source(item.location, item.path, self.cache_key)
            result = self._find_reusable(item, source)
            outputs = (
                ImageOutputs(result)
                if result
                else analyse_source(source, self.settings, bool(self.directory))
            )
        except Exception as error:  # even a bug costs only this image
            if isinstance(error, NotAnImage) and not item.is_required:
                return None
            return self._store_failure(item, source, error)
        return self._store_outputs(item, source, outputs)._replace(is_reused=result is not None)

    def record_failure(self, item: Input, code: str, message: str) -> StoredResult:
        """Store a failure without decoding the pixels, for an input that kills the process analysing it."""
        source = _describe_unopened(item)
        with suppress(InputError):
            source = open_source(item.location, item.path, self.cache_key)
        return self._store_failure(item, source, InputError(message, code))

    def _store_failure(self, item: Input, source: OpenedSource, error: Exception) -> StoredResult:
        if item.study and not source.view.study:
            source = replace(source, view=View(item.study), identity=Identity(item.image))
        return self._store_outputs(item, source, ImageOutputs(describe_failure(source, item.location, error)))

    def _find_reusable(self, item: Input, source: OpenedSource) -> Result | None:
        if self.directory is None:
            return None
        stem, earlier = _find_stem(self.directory, item.location, source)
        required = {
            Output.RESULT: True,
            Output.OVERLAY: True,
            Output.STAGES: self.settings.explain,
            Output.PAGE_JPEG: self.settings.html or self.settings.secondary_capture,
        }
        contents = (self.directory.read(output, stem) for output in required if required[output])
        if earlier and earlier.report and earlier.stamp == source.stamp and all(contents):
            return replace(earlier, file=item.path)
        return None

    def _store_outputs(self, item: Input, source: OpenedSource, outputs: ImageOutputs) -> StoredResult:
        directory, result = self.directory, outputs.result
        if directory is None:
            return StoredResult(result)
        permissions = compute_permissions(
            item.location, directory.path, source.file.status if source.file else None
        )
        with directory.lock():
            stem, earlier = _find_stem(directory, item.location, source)
            failure_stems = [
                make_stem(item.location, key + FAILED_VARIANT) for key in ("", source.identity.image)
            ]
            is_failed_rerun = bool(earlier and earlier.report and not result.report)
            if not result.report and not result.view.study:
                is_taken = stem != make_stem(item.location) or is_failed_rerun
                stem = failure_stems[0] if is_taken else stem
            elif is_failed_rerun:
                stem = failure_stems[1]
            for other in {make_stem(item.location), *failure_stems} - {stem}:
                failure = directory.load_result(other)
                if failure and failure.error and (other in failure_stems or not failure.view.study):
                    remove_result(directory, other)
            _supersede_result(directory, stem, result)
            files = {
                Output.OVERLAY: outputs.overlay,
                Output.STAGES: outputs.stages,
                Output.PAGE_JPEG: outputs.page_jpeg,
                Output.PRESENTATION_STATE: None,
                Output.RESULT: result.to_json().encode() + b"\n",  # last: it marks the others as complete
            }
            if self.settings.dicom and not (
                is_failed_rerun or directory.read(Output.PRESENTATION_STATE, stem)
            ):
                files[Output.PRESENTATION_STATE] = _encode_presentation_state(source, result)
            for output, content in files.items():
                if content:
                    directory.write(directory.get_path(output, stem), content, permissions)
                else:
                    restrict_permissions(directory.get_path(output, stem), permissions)
            if self.settings.show_identifiers and source.identifiers:
                path = directory.get_path(Output.IDENTIFIERS, make_study_name(stem, result))
                directory.write(path, json.dumps(source.identifiers), permissions)
        return StoredResult(result, stem)


def remove_result(directory: OutputDirectory, stem: str) -> None:
    """Delete the files of a failure that no longer applies."""
    for output in _IMAGE_OUTPUTS:
        directory.remove(directory.get_path(output, stem))


def _describe_unopened(item: Input) -> OpenedSource:
    return OpenedSource(item.path, view=View(item.study), identity=Identity(item.image))


def _find_stem(directory: OutputDirectory, location: str, source: OpenedSource) -> tuple[str, Result | None]:
    """Return the stem for this image at this path, and its earlier result.

    The first image at a path has the path's stem. Any other, such as that of the next disc, has a variant.
    """
    variant_stem, path_stem = make_stem(location, source.identity.image or "unknown"), make_stem(location)
    if earlier := directory.load_result(variant_stem):
        return variant_stem, earlier
    earlier = directory.load_result(path_stem)
    if earlier is None or (earlier.error and not earlier.view.study):
        return path_stem, None
    if earlier.identity.image:
        is_same = earlier.identity.image == source.identity.image
    else:  # written by 0.1.0
        is_same = (earlier.view.study, earlier.view.label) == (source.view.study, source.view.label)
    return (path_stem, earlier) if is_same else (variant_stem, None)


def _supersede_result(directory: OutputDirectory, stem: str, result: Result) -> None:
    """Archive the files at ``stem``, unless they hold the same analysis as ``result``."""
    earlier = directory.load_result(stem)
    if earlier and replace(earlier, file=result.file).to_json() == result.to_json():
        return
    if earlier and earlier.error:
        remove_result(directory, stem)
    else:
        directory.supersede(directory.get_path(output, stem) for output in _IMAGE_OUTPUTS)
        directory.remove(directory.get_path(Output.PAGE_JPEG, stem))


def _encode_presentation_state(source: OpenedSource, result: Result) -> bytes | None:
    """Return ``None`` unless the source is a DICOM mammogram that an object can refer to."""
    if source.header is None or result.error_code in _NOT_MAMMOGRAM_CODES:
        return None
    from mammocad.report.dicom import _dataset, _presentation, _source

    try:
        reference = _source.SourceReference.read(source.header, result.report)
    except InputError:
        return None
    return _dataset.encode(_presentation.build_presentation_state(reference, result))
