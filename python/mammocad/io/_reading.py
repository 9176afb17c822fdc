"""Reading a ``Mammogram`` from any supported format. The format is detected by content, not by name."""

import os
from pathlib import PurePath
from typing import TYPE_CHECKING, BinaryIO, TypeGuard

import numpy as np

from mammocad._support.errors import InputError
from mammocad.io._decoded import DecodedImage
from mammocad.io._source import (
    MAX_FILE_BYTES,
    SPACING_HINT,
    DamagedFile,
    LoadedFile,
    NotAnImage,
    Source,
    annotate_errors,
    check_file_size,
    get_size,
    get_source_name,
    open_source,
)
from mammocad.mammogram import Mammogram, Spacing, check_spacing

if TYPE_CHECKING:
    from pydicom import Dataset

_RASTER_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NETPBM_SIGNATURES = (b"P2", b"P3", b"P5", b"P6")
_FIRST_DICOM_TAGS = (b"\2\0\0\0", b"\2\0\1\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0", b"\x08\0\x16\0")
_IMAGE_SUFFIXES = frozenset(
    {"dcm", "dicom", "ima", "pgm", "ppm", "png", "tif", "tiff", "jpg", "jpeg"}
    | {"avif", "bmp", "dic", "gif", "heic", "j2k", "jls", "jp2", "jxl", "ljpeg", "mha", "nii", "nrrd", "webp"}
)
_SIGNATURE_BYTES = 132
_MAX_HEADER_BYTES = 16_000_000


def read(source: Source, spacing_mm: Spacing | None = None, *, override: bool = True) -> Mammogram:
    """Read a DICOM, PGM, PNG, TIFF or JPEG mammogram.

    Args:
        source: A path, bytes, a file open for binary reading, a pydicom Dataset, or a ``LoadedFile``.
        spacing_mm: The pixel size at the breast, one number or ``(row, col)``. It is required for every
            format but DICOM, since dots per inch are seldom correct.
        override: Whether ``spacing_mm`` applies even if a DICOM header states a usable spacing.

    Returns:
        The image in the file's own rows and columns, with the side, view and notes from its header.

    Raises:
        InputError: The file is damaged, exceeds a limit, is not a 2-D mammogram, or has no known spacing.
    """
    with annotate_errors(source):
        spacing = None if spacing_mm is None else check_spacing(spacing_mm)
        decoded, dataset = _decode_source(source)
        spacing_source, laterality, view = "given", None, None
        if dataset is not None:
            from mammocad.io._dicom import projection
            from mammocad.io._dicom.spacing import select_spacing

            spacing, spacing_source = select_spacing(dataset, spacing, override)
            laterality, view = projection.parse_projection(dataset)[:2]
            decoded.quarter_turns = projection.parse_quarter_turns(dataset, laterality)
        elif spacing is None:
            raise InputError(
                f"this format does not record the pixel spacing; {SPACING_HINT}", "unknown_spacing"
            )
        decoded.check_annotation(spacing)
        image = Mammogram(
            decoded.pixels,
            spacing,
            spacing_source=spacing_source,
            name=get_source_name(source),
            padding=decoded.padding,
            display=decoded.display,
            laterality=laterality,
            view=view,
            notes=decoded.notes,
            quarter_turns=decoded.quarter_turns,
            polarity=decoded.polarity,
        )
        if image.blank:
            raise InputError("the image is blank: every pixel has the same value", "blank_image")
        return image


def read_pixels(source: Source) -> np.ndarray:
    """Read only the pixels, for a file such as a mask, which needs no spacing and may be blank.

    Args:
        source: As for ``read``.

    Raises:
        InputError: The file is damaged, exceeds a limit, or is not a 2-D grey image.
    """
    with annotate_errors(source):
        return _decode_source(source)[0].pixels


def read_header(source: Source) -> "Dataset | None":
    """Read the header of a DICOM source, without checking or decoding its pixels.

    Args:
        source: As for ``read``.

    Returns:
        The header, or ``None`` for another format.

    Raises:
        InputError: The file cannot be opened, or its header is damaged.
    """
    if _is_dataset(source):
        return source
    with annotate_errors(source), open_source(source) as file:
        if _detect_format(file) != "dicom":
            return None
        from mammocad.io._dicom.parsing import parse_file

        return parse_file(file, pixels=False)


def load_file(path: str | os.PathLike[str]) -> LoadedFile:
    """Load a file with one read, so that its pixels, header and hash cannot come from different files.

    Args:
        path: Any regular file. Errors in its content are raised later, by ``read`` and ``read_header``.

    Raises:
        InputError: The file cannot be opened.
    """
    with annotate_errors(path), open_source(path) as file:
        status, file_format = os.fstat(file.fileno()), _detect_format(file)
        size = status.st_size if file_format else _SIGNATURE_BYTES
        if size > MAX_FILE_BYTES or (size > _MAX_HEADER_BYTES and _has_rejected_header(file)):
            size = _MAX_HEADER_BYTES
        file.seek(0)
        return LoadedFile(os.fspath(path), file.read(size), status)


def _has_rejected_header(file: BinaryIO) -> bool:
    if _detect_format(file) != "dicom":
        return False
    from mammocad.io._dicom.image_type import check_mammogram
    from mammocad.io._dicom.parsing import parse_file

    try:
        with annotate_errors(file):
            check_mammogram(parse_file(file, pixels=False))
    except InputError:
        return True
    return False


def _decode_source(source: Source) -> "tuple[DecodedImage, Dataset | None]":
    if _is_dataset(source):
        return _decode_dataset(source), source
    with open_source(source) as file:
        file_format = _detect_format(file)
        size = source.status.st_size if isinstance(source, LoadedFile) else get_size(file)
        if file_format == "dicom":
            from mammocad.io._dicom.image_type import check_mammogram
            from mammocad.io._dicom.parsing import parse_file

            if size > _MAX_HEADER_BYTES:  # a tomosynthesis volume is rejected by name, not by size
                check_mammogram(parse_file(file, pixels=False))
            check_file_size(size)
            dataset = parse_file(file, pixels=True)
            return _decode_dataset(dataset), dataset
        if file_format == "raster":
            from mammocad.io._raster import decode_raster

            check_file_size(size)
            return decode_raster(file.read()), None
        # This is a failure only if the name implies an image, or the file may be the remains of one.
        suffix = PurePath(get_source_name(source).lower().removesuffix(".gz")).suffix[1:]
        if (suffix in _IMAGE_SUFFIXES or not suffix.isalpha()) and not any(file.read(_SIGNATURE_BYTES)):
            raise DamagedFile("the file is empty, or has zeros for a header; copy or export it again")
        cause = "it is not a DICOM, PGM, PNG, TIFF or JPEG file"
        raise InputError(cause, "unsupported_format") if suffix in _IMAGE_SUFFIXES else NotAnImage(cause)


def _decode_dataset(dataset: "Dataset") -> DecodedImage:
    from mammocad.io._dicom import image_type, pixels

    image_type.check_mammogram(dataset)
    decoded = pixels.decode_image(dataset)
    decoded.notes = list(dict.fromkeys(image_type.collect_notes(dataset) + decoded.notes))
    return decoded


def _is_dataset(source: object) -> TypeGuard["Dataset"]:
    """Check by module name: pydicom is slow to import, and another thread may be importing it."""
    return any(base.__module__ == "pydicom.dataset" for base in type(source).__mro__)


def _detect_format(file: BinaryIO) -> str | None:
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if start[128:] == b"DICM" or start.startswith(_FIRST_DICOM_TAGS):
        return "dicom"
    if start.startswith(_RASTER_SIGNATURES) or (
        start.startswith(_NETPBM_SIGNATURES) and start[2:3].isspace()
    ):
        return "raster"
    return None
