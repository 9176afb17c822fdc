"""Parsing a DICOM file within limits on time and memory."""

import zlib
from typing import Any, BinaryIO

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import _read_file_meta_info, read_preamble

from mammocad._support.errors import InputError
from mammocad.io._source import DamagedFile, check_file_size, get_size

_MAX_READ_COUNT = 250_000


class _LimitedReader:
    """A file with a limited number of reads: pydicom parses a run of zeros as millions of elements."""

    def __init__(self, file: BinaryIO) -> None:
        self._read, self._remaining_count, self._size = file.read, _MAX_READ_COUNT, get_size(file)
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        self._remaining_count -= 1
        if self._remaining_count < 0:
            raise InputError(
                "the header is damaged, or past the limit of about 100,000 elements", "limit_exceeded"
            )
        size = self._size if size < 0 else min(size, self._size)
        check_file_size(size)
        return self._read(size)


def parse_file(file: BinaryIO, *, pixels: bool) -> Dataset:
    """Parse ``file``, with or without a preamble. ``pixels`` is whether to include the pixel data."""
    reader: Any = _LimitedReader(file)
    _check_inflated_size(reader)
    file.seek(0)
    return dcmread(reader, force=True, stop_before_pixels=not pixels)


def _check_inflated_size(file: BinaryIO) -> None:
    """pydicom inflates a deflated file in one call, whatever its size."""
    read_preamble(file, force=True)
    if _read_file_meta_info(file).get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    try:
        while not inflater.eof and (chunk := file.read(1 << 14)):
            size += len(inflater.decompress(chunk))
            check_file_size(size)
    except zlib.error:
        raise DamagedFile("the deflated data is damaged; copy or export the file again") from None
