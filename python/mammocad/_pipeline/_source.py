"""From one file to its result and renderings. Pixels and header come from a single read."""

import hashlib
import logging
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from mammocad._image_check import CheckedImage
from mammocad._pipeline._settings import Settings
from mammocad._study import split_candidates, summarize_view
from mammocad._support.errors import InputError
from mammocad.drawing import overlay, stage_sheet
from mammocad.drawing._overlay import encode_page_jpeg, encode_png
from mammocad.drawing._renderer import Renderer
from mammocad.io import LoadedFile, NotAnImage, load_file, read, read_header
from mammocad.io._source import annotate_errors
from mammocad.io.view import View, parse_view
from mammocad.report._result import Identity, Result, list_source_uids

if TYPE_CHECKING:
    from pydicom import Dataset

_logger = logging.getLogger("mammocad")

_IDENTIFIERS = {"patient_id": "PatientID", "accession_number": "AccessionNumber", "date": "StudyDate"}


@dataclass(frozen=True)
class OpenedSource:
    """A file's content and what its header says, before any pixel is decoded.

    Attributes:
        name: The name of the file in results.
        file: The content, or ``None`` if the file could not be opened.
        identifiers: The patient ID, accession number and study date, for pages that show them.
    """

    name: str
    file: LoadedFile | None = None
    header: "Dataset | None" = None
    view: View = field(default_factory=View)
    identity: Identity = field(default_factory=Identity)
    stamp: str = ""
    identifiers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ImageOutputs:
    """A result with its encoded renderings, where they were requested."""

    result: Result
    overlay: bytes | None = None
    stages: bytes | None = None
    page_jpeg: bytes | None = None


def open_source(path: str, name: str, cache_key: bytes = b"") -> OpenedSource:
    """Read the file at ``path``. Raises ``InputError`` only if it cannot be opened."""
    file = load_file(path)
    digest = hashlib.sha256(file.content).digest()
    stamp = hashlib.sha256(cache_key + digest).hexdigest()[:32] if cache_key else ""
    source = OpenedSource(name, file, identity=Identity(digest.hex()[:16]), stamp=stamp)
    with suppress(InputError):  # analyse_source reports a damaged header
        if (header := read_header(file)) is not None:
            with annotate_errors(file):
                source = replace(source, header=header, view=parse_view(header))
                if instance_uid := header.get("SOPInstanceUID"):
                    identity = Identity.from_uids(source.view, instance_uid, list_source_uids(header))
                    source = replace(source, identity=identity)
                source.identifiers.update(
                    {key: str(header.get(tag) or "") for key, tag in _IDENTIFIERS.items()}
                )
    return source


def analyse_source(source: OpenedSource, settings: Settings, draw: bool = True) -> ImageOutputs:
    """Decode, analyse and, if ``draw`` is set, render one image.

    Raises:
        InputError: The file is damaged or rejected; ``NotAnImage`` if it is intact but contains no image.
    """
    assert source.file is not None
    with annotate_errors(source.file):
        if source.header is not None and source.header.get("Manufacturer") == "mammocad":
            raise NotAnImage("it is an output of mammocad", "not_an_image")
    image = read(source.file, settings.spacing_mm, override=settings.override_spacing)
    stages: dict[str, np.ndarray] | None = {} if settings.explain else None
    thresholds = settings.detector.thresholds(image.spacing_mm, settings.threshold)
    report, below_threshold = split_candidates(settings.detector.detect(image, 0, stages), thresholds)
    renderer = Renderer(image)
    result = Result(
        source.name,
        report,
        view=_orient_view(source, renderer.checked),
        below_threshold=below_threshold,
        stamp=source.stamp,
        identity=replace(
            source.identity, pixels=f"{zlib.crc32(np.ascontiguousarray(image.pixels).data):08x}"
        ),
        view_summary=summarize_view(image, report.findings + below_threshold).to_dict(),
    )
    return _draw_image(renderer, result, stages, settings) if draw else ImageOutputs(result)


def describe_failure(source: OpenedSource, path: str, error: Exception) -> Result:
    """Return the result for a file that raised ``error``. An unexpected exception is logged as a bug."""
    if isinstance(error, InputError):
        code, cause = error.code, str(error).removeprefix(f"{path}: ")
    elif isinstance(error, MemoryError):
        code, cause = "out_of_memory", "there is not enough memory to analyse it"
    else:
        _logger.error("%s: internal error", source.name, exc_info=error)
        code = "internal_error"
        cause = (
            f"{type(error).__name__} in mammocad or in the method; this is a bug, and its traceback is logged"
        )
    message = f"{source.name}: {cause}"
    return Result(source.name, None, message, source.view, (), source.stamp, code, source.identity)


def _orient_view(source: OpenedSource, checked: CheckedImage) -> View:
    """Return the view with the transform that hangs the image upright, its chest wall on the usual side."""
    view, turns = source.view, checked.quarter_turns
    if source.header is not None and not turns:
        with annotate_errors(source.name):
            return replace(parse_view(source.header, checked.image), flip_rows=False)
    flip_cols = turns > 1  # np.rot90 is a transposition for odd turns, and then these flips
    if view.laterality:
        profile = checked.image.pixels[::16].mean(axis=0)
        flip_cols ^= bool(profile[len(profile) // 2 :].mean() > profile.mean()) != (view.laterality == "R")
    return replace(view, transpose=turns % 2 == 1, flip_rows=turns in (1, 2), flip_cols=flip_cols)


def _draw_image(
    renderer: Renderer, result: Result, stages: dict[str, np.ndarray] | None, settings: Settings
) -> ImageOutputs:
    findings = result.report.findings if result.report else ()
    return ImageOutputs(
        result,
        encode_png(overlay(renderer, findings)),
        None if stages is None else encode_png(stage_sheet(renderer, findings, stages)),
        encode_page_jpeg(renderer) if settings.html or settings.secondary_capture else None,
    )
