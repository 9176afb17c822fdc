"""JPEG, JPEG-LS and JPEG 2000 streams. The size is checked before decoding, and the end of the data after."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import imagecodecs
import numpy as np

from mammocad._support import runtime
from mammocad._support.errors import InputError
from mammocad.findings import Note
from mammocad.io._source import DamagedFile
from mammocad.mammogram import check_size

# Markers (ITU-T T.81, table B.1).
APP1, LOSSLESS, SCAN, _PROGRESSIVE, _JPEG_LS, _QUANTISATION = 0xE1, 0xC3, 0xDA, 0xC2, 0xF7, 0xDB
_FRAME_MARKERS = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_START, _END, _JPEG2000_START = b"\xff\xd8", b"\xff\xd9", b"\xff\x4f\xff\x51"
_JPEG2000 = 0x51

_NOISE = bytes(range(1, 255)) * 4
_TOLERANCE = 64  # the pixels that an encoder may leave unfinished, and the bytes that it may add
_UNTERMINATED_TOLERANCE = 8  # the bytes that may follow the data of a stream without an end marker
_MAX_ROWS = 65_000  # libjpeg accepts 65,500
_TRUNCATED = "the compressed pixels stop early; copy or export the file again"

STRONG_COMPRESSION_RATIO = 15
_STRONG_QUANTISATION_STEP = 40 / 256  # of the range; libjpeg's quality 65
LOSSY_NOTE = Note("lossy_compression", "strong lossy compression may have erased microcalcifications")


class Frame(NamedTuple):
    """A frame header, whose content starts at byte ``offset`` of the stream."""

    marker: int
    offset: int
    precision: int
    shape: tuple[int, int]
    channel_count: int


def parse_frame(stream: bytes) -> Frame:
    """Parse the frame header of a JPEG, JPEG-LS or JPEG 2000 stream."""
    try:
        if stream.startswith(_START):
            frames = [segment for segment in iterate_segments(stream) if segment[0] in _FRAME_MARKERS]
            if len(frames) != 1:
                raise DamagedFile("the JPEG header is damaged: it must describe one image")
            precision, rows, cols, channel_count = struct.unpack_from(">BHHB", stream, frames[0][1])
            frame = Frame(*frames[0], precision, (rows, cols), channel_count)
        elif (offset := stream.find(_JPEG2000_START)) >= 0:
            right, bottom, left, top, channel_count, depth = struct.unpack_from(
                ">4I16xHB", stream, offset + 8
            )
            frame = Frame(
                _JPEG2000, offset + 6, (depth & 0x7F) + 1, (bottom - top, right - left), channel_count
            )
        else:
            raise DamagedFile("the compressed pixels fail to decode: they are neither JPEG nor JPEG 2000")
    except struct.error:
        raise DamagedFile(_TRUNCATED) from None
    if frame.channel_count not in (1, 3):
        raise InputError(f"it has {frame.channel_count} colour channels; a mammogram is grey", "colour_image")
    if not 1 <= frame.precision <= 16:
        raise InputError(
            f"the compressed pixels have a precision of {frame.precision} bits, not 1 to 16",
            "unsupported_format",
        )
    return frame


def decode_stream(stream: bytes, shape: tuple[int, int]) -> np.ndarray:
    """Decode a JPEG, lossless JPEG, JPEG-LS or JPEG 2000 stream that must have ``shape``."""
    check_size(shape)
    frame = parse_frame(stream)
    if frame.shape != tuple(shape):
        raise InputError(
            f"the compressed pixels are {frame.shape[0]} x {frame.shape[1]}, not {shape[0]} x {shape[1]}",
            "encoding_mismatch",
        )
    try:
        return _decode_jpeg2000(stream) if frame.marker == _JPEG2000 else _decode_jpeg(stream, frame)
    except RuntimeError:  # the base class of the codecs' errors
        raise DamagedFile("the compressed pixels fail to decode: they are damaged or stop early") from None


def collect_compression_notes(stream: bytes) -> list[Note]:
    """Return a note if the quantisation of a JPEG, or the bit rate of a lossy JPEG 2000, is coarse."""
    frame = parse_frame(stream)
    if frame.marker == _JPEG2000:
        coding_style = stream.find(b"\xff\x52", frame.offset)
        is_irreversible = stream[coding_style + 13 : coding_style + 14] == b"\0"
        ratio = frame.shape[0] * frame.shape[1] * frame.precision / 8 / len(stream)
        return [LOSSY_NOTE] if is_irreversible and ratio >= STRONG_COMPRESSION_RATIO else []
    table = next(find_segments(stream, _QUANTISATION), b"")
    dtype = np.dtype(">u2" if table[:1] >= b"\x10" else "u1")
    if len(table) <= 64 * dtype.itemsize:
        return []
    mean_step = np.frombuffer(table, dtype, 64, 1).mean()
    return [LOSSY_NOTE] if mean_step > _STRONG_QUANTISATION_STEP * (1 << frame.precision) else []


def iterate_segments(stream: bytes) -> Iterator[tuple[int, int]]:
    """Yield each JPEG marker up to the first scan, and the offset of its content."""
    offset = 2
    for _ in range(10_000):
        if offset + 4 > len(stream) or stream[offset] != 0xFF:
            break
        marker = stream[offset + 1]
        yield marker, offset + 4
        if marker == SCAN:
            return
        offset += 1 if marker == 0xFF else 2 + int.from_bytes(stream[offset + 2 : offset + 4])
    raise DamagedFile("the JPEG header is damaged or truncated")


def find_segments(stream: bytes, marker: int) -> Iterator[bytes]:
    """Yield the content of each JPEG segment with ``marker``."""
    for segment_marker, offset in iterate_segments(stream):
        if segment_marker == marker:
            yield stream[offset : offset - 2 + int.from_bytes(stream[offset - 2 : offset])]


def _decode_jpeg2000(stream: bytes) -> np.ndarray:
    """Add a missing end marker: the length in each tile's header still reveals truncation."""
    decode = partial(imagecodecs.jpeg2k_decode, planar=False, numthreads=runtime.get_num_threads())
    if _END in stream[-_TOLERANCE:]:
        return decode(stream)
    with suppress(RuntimeError):
        return decode(stream + _END)
    return decode(stream.removesuffix(b"\0") + _END)  # DICOM pads a fragment to an even length


def _decode_jpeg(stream: bytes, frame: Frame) -> np.ndarray:
    """Decode a stream whose data must end with its last pixel, which is seldom so after corruption.

    libjpeg reports neither missing data, which it decodes as mid-grey, nor excess data. Noise reveals both:
    appended, it changes the pixels only if data is missing; in place of the last bytes, it changes them
    unless those bytes are excess.
    """
    scan = dict(iterate_segments(stream))[SCAN]
    end = stream.find(_END, scan)
    is_terminated = end >= 0
    if not is_terminated:
        if frame.marker == _PROGRESSIVE:  # any number of scans decodes without an error
            raise DamagedFile(_TRUNCATED)
        stream = stream.removesuffix(b"\xff")
        stream, end = stream + _END, len(stream)
    if frame.marker == _JPEG_LS:
        return imagecodecs.jpegls_decode(stream)
    pixels, may_be_short, may_be_long = _decode_with_extra_row(stream, frame)

    def count_changed_pixels(noise_offset: int) -> int:
        return int(
            np.count_nonzero(imagecodecs.jpeg8_decode(stream[:noise_offset] + _NOISE + _END) != pixels)
        )

    if not is_terminated:  # only an exact length rules out truncation, and truncation filled with zeros
        if count_changed_pixels(end) or not count_changed_pixels(end - _UNTERMINATED_TOLERANCE):
            raise DamagedFile(_TRUNCATED)
        return pixels
    if may_be_short and count_changed_pixels(end) > _TOLERANCE:
        raise DamagedFile(_TRUNCATED)
    if may_be_long:
        last = len(stream[:end].rstrip(b"\0\xff")) - _TOLERANCE  # some encoders pad their data
        if last > scan and not count_changed_pixels(last):
            raise DamagedFile("the compressed pixels are damaged; copy or export the file again")
    return pixels


def _decode_with_extra_row(stream: bytes, frame: Frame) -> tuple[np.ndarray, bool, bool]:
    """Return the pixels, and whether data may be missing or in excess, so that most streams decode once.

    The decoder is asked for one more row. Past the end of the data that row is smooth, and if the data
    ended earlier it is mid-grey from its first pixel.
    """
    mid_grey, rows = 1 << (frame.precision - 1), frame.shape[0]
    if frame.marker == _PROGRESSIVE or frame.channel_count > 1 or rows > _MAX_ROWS:
        pixels = imagecodecs.jpeg8_decode(stream)  # an extra row would alter the colours of the last rows
        return pixels, frame.marker == _PROGRESSIVE or mid_grey in np.ravel(pixels[-1, -1]), False
    extra_index = rows if frame.marker == LOSSLESS else rows + -rows % 8
    extended = imagecodecs.jpeg8_decode(
        stream[: frame.offset + 1] + (extra_index + 1).to_bytes(2) + stream[frame.offset + 3 :]
    )
    row = extended[extra_index]  # its first pixels come from the bits that pad the last byte
    return extended[:rows], bool((row == mid_grey).all()), bool(np.diff(row[32:], 2).any())
