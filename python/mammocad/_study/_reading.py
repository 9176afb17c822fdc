"""``read_study``: reads the files of one examination."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mammocad._support.errors import InputError
from mammocad._support.files import walk_files
from mammocad._support.parallel import ordered_map
from mammocad.io import NotAnImage, load_file, read
from mammocad.io._outputs import is_output
from mammocad.io._source import Source, get_source_name
from mammocad.io.view import read_view
from mammocad.mammogram import Mammogram, Spacing, check_spacing
from mammocad.study import NOT_MAMMOGRAM_CODES, ExcludedImage, Study

MAX_STUDY_IMAGES = 100


def read_study(
    sources: "Source | Iterable[Source]", spacing_mm: Spacing | None = None, *, override: bool = True
) -> Study:
    """Read the images of one examination. The side and view of each come from its DICOM header.

    Args:
        sources: A directory, which is searched recursively; or a list of directories and of anything that
            ``mammocad.read`` accepts. Files in a directory that hold no image, or that mammocad wrote,
            are skipped.
        spacing_mm: As for ``mammocad.read``.
        override: As for ``mammocad.read``.

    Returns:
        The study. A file that cannot be read is listed in its ``excluded``.

    Raises:
        InputError: The headers name several studies or patients (``multiple_studies``), there are more than
            ``MAX_STUDY_IMAGES`` images (``limit_exceeded``), or no image can be read.
    """
    if spacing_mm is not None:
        check_spacing(spacing_mm)
    images: list[Mammogram] = []
    excluded: list[ExcludedImage] = []

    def read_source(item: tuple[Source, bool]) -> tuple[Mammogram | ExcludedImage | None, str]:
        source, is_listed = item
        study_key = ""
        try:
            if isinstance(source, str | os.PathLike):
                source = load_file(source)
            with suppress(InputError):
                study_key = read_view(source).study
            return read(source, spacing_mm, override=override), study_key
        except InputError as error:
            if isinstance(error, NotAnImage) and not is_listed:
                return None, ""
            failed = error.code not in NOT_MAMMOGRAM_CODES
            return ExcludedImage(get_source_name(source), error.code, str(error), failed), study_key

    first_names: dict[str, str] = {}
    for result, study_key in ordered_map(read_source, list(_expand_sources(sources, excluded))):
        if isinstance(result, Mammogram):
            images.append(result)
        elif result:
            excluded.append(result)
        if result and study_key and (isinstance(result, Mammogram) or result.failed):
            first_names.setdefault(study_key, result.name)
        if len(first_names) > 1:
            names = " and ".join(first_names.values())
            raise InputError(f"{names} belong to different studies or patients", "multiple_studies")
        if len(images) > MAX_STUDY_IMAGES:
            raise InputError(
                f"sources holds more than the limit of {MAX_STUDY_IMAGES} images", "limit_exceeded"
            )
    if images:
        return Study(images, excluded)
    if excluded:
        raise InputError(f"no image of the study can be read: {excluded[0].message}", excluded[0].code)
    raise InputError("sources holds no image", "empty_study")


def _expand_sources(
    sources: "Source | Iterable[Source]", excluded: list[ExcludedImage]
) -> Iterator[tuple[Source, bool]]:
    """Yield each source and whether the caller listed it. Unreadable directories go to ``excluded``."""

    def exclude_directory(path: str, error: OSError) -> None:
        excluded.append(ExcludedImage(path, "unreadable_file", f"{path}: {error.strerror}", failed=True))

    is_single = isinstance(sources, str | bytes | bytearray | memoryview) or any(
        hasattr(sources, name)
        for name in ("read", "save_as")  # a file and a Dataset are iterable too
    )
    visited: set[str] = set()
    items: Iterable[Any] = sources if isinstance(sources, Iterable) and not is_single else [sources]
    for source in items:
        if isinstance(source, str | os.PathLike) and Path(source).is_dir():
            yield from ((path, False) for path in walk_files(source, visited, is_output, exclude_directory))
        else:
            # A stream can be read only once, and its header and pixels are parsed separately.
            yield source.read() if hasattr(source, "read") else source, True
