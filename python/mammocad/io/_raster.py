"""Decoders for PGM, PNG, TIFF and JPEG.

Pillow only parses TIFF tags. As a decoder it reduces 16-bit colour to 8 bits, rescales PGM, and fills a
truncated file with zeros if the host has set ``LOAD_TRUNCATED_IMAGES``.
"""

import io
import operator
import re
import struct
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np

from mammocad._support.errors import InputError
from mammocad.io import _codecs
from mammocad.io._colour import convert_to_grey
from mammocad.io._decoded import DecodedImage
from mammocad.io._levels import normalise_dtype
from mammocad.io._silence import intercept_warnings
from mammocad.io._source import DamagedFile, annotate_errors
from mammocad.mammogram import check_size

_SEPARATOR = rb"(?:\s|#[^\r\n]*+)++"
_NETPBM_HEADER = re.compile(rb"P([2356])" + (_SEPARATOR + rb"(\d{1,10})") * 3 + rb"\s")

# TIFF tags, and some of their values.
_WIDTH, _HEIGHT, _BITS, _PHOTOMETRIC, _SAMPLES, _PLANAR = 256, 257, 258, 262, 277, 284
_COLOUR_MAP, _TILE_WIDTH, _TILE_HEIGHT, _DEPTH = 320, 322, 323, 32997
_COMPRESSION, _ORIENTATION, _STRIPS, _TILES = 259, 274, (273, 279), (324, 325)
_WHITE_IS_ZERO, _PALETTE, _SEPARATE_PLANES = 0, 3, 2
_JPEG, _CMYK_AND_YCBCR = (6, 7), (5, 6)
# By the value of the orientation tag. Values 1 and 2 are defaults, and state nothing about the breast.
_MIRRORED_AXES = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
_QUARTER_TURNS = {3: 2, 4: 2, 5: 3, 6: 3, 7: 1, 8: 1}


def decode_raster(data: bytes) -> DecodedImage:
    """Decode a file to grey pixels, in the stored orientation."""
    orientation, notes = 1, []
    if data.startswith(b"\x89PNG"):
        if len(data) < 24:
            raise DamagedFile("the file is truncated")
        cols, rows = struct.unpack_from(">II", data, 16)
        check_size((rows, cols))
        samples = imagecodecs.png_decode(data)
    elif data.startswith(b"\xff\xd8"):
        samples = _codecs.decode_stream(data, _codecs.parse_frame(data).shape)
        orientation, notes = _read_exif_orientation(data), _codecs.collect_compression_notes(data)
    elif data.startswith(b"P"):
        samples = _decode_netpbm(data)
    else:
        tags = _read_tiff_tags(data)
        samples, orientation = _decode_tiff(data, tags), _get_integer(tags, _ORIENTATION)
    if not samples.size:
        raise DamagedFile("the image has no pixels")
    decoded = convert_to_grey(samples)
    decoded.pixels, decoded.quarter_turns = normalise_dtype(decoded.pixels), _QUARTER_TURNS.get(orientation)
    decoded.notes += notes
    return decoded


def _decode_netpbm(data: bytes) -> np.ndarray:
    header = _NETPBM_HEADER.match(data)
    if not header:
        raise DamagedFile("the PGM header is damaged")
    variant, cols, rows, max_value = map(int, header.groups())
    check_size((rows, cols))
    if not 0 < max_value < 1 << 16:
        raise DamagedFile(f"the PGM header's maximum value must be 1 to 65535, not {max_value}")
    shape = rows, cols, 3 if variant in (3, 6) else 1
    count, dtype = rows * cols * shape[2], np.dtype("u1" if max_value < 256 else ">u2")
    start = header.end()
    if variant < 5:
        if data[start:].translate(None, b"0123456789 \t\r\n"):
            raise DamagedFile("the PGM file holds text that is not a pixel value")
        values = np.fromstring(data[start:], np.int32, sep=" ")
    else:
        if data[start - 1 : start + 1] == b"\r\n" and len(data) - start > count * dtype.itemsize:
            start += 1  # the header has Windows line endings
        values = np.frombuffer(data, dtype, (len(data) - start) // dtype.itemsize, start)
    if values.size < count:
        raise DamagedFile(f"the file is truncated: it holds {values.size:,} of {count:,} values")
    if values.size >= 2 * count > 0:
        raise DamagedFile("it holds more pixels than the PGM header describes; save one image to a file")
    if values[:count].max(initial=0) > max_value:
        raise DamagedFile(f"it holds values above the PGM header's {max_value}: its byte order may be wrong")
    return values[:count].astype(dtype.newbyteorder("=")).reshape(shape)


def _decode_tiff(data: bytes, tags: Any) -> np.ndarray:
    if _HEIGHT not in tags or _WIDTH not in tags:
        raise DamagedFile("the TIFF header is damaged or truncated: it states no image size")
    shape = _get_integer(tags, _HEIGHT), _get_integer(tags, _WIDTH)
    check_size(shape)
    check_size((_get_integer(tags, _TILE_HEIGHT), _get_integer(tags, _TILE_WIDTH)))
    next_width = _get_integer(_read_tiff_tags(data, tags.next), _WIDTH, 0) if tags.next else 0
    if _get_integer(tags, _DEPTH) > 1 or next_width >= shape[1]:  # a smaller page is a thumbnail
        raise InputError(
            "it holds several pages, as a tomosynthesis stack does; save one image to a file",
            "multiple_frames",
        )
    if (channel_count := _get_integer(tags, _SAMPLES)) > 4:
        raise InputError(f"it has {channel_count} channels; a mammogram is grey", "colour_image")
    photometric = _get_integer(tags, _PHOTOMETRIC)
    is_rendered = _get_integer(tags, _COMPRESSION) in _JPEG or photometric in _CMYK_AND_YCBCR
    offsets, sizes = (_get_integers(tags, tag) for tag in (_TILES if _TILE_WIDTH in tags else _STRIPS))
    if is_rendered and max(map(operator.add, offsets, sizes), default=0) > len(data):
        raise DamagedFile("the file is truncated")

    samples = imagecodecs.tiff_decode(data)
    if is_rendered and samples.itemsize == 1:  # libtiff has applied the polarity and the mirroring
        return np.flip(samples, _MIRRORED_AXES.get(_get_integer(tags, _ORIENTATION), ()))
    if samples.ndim == 3 and _get_integer(tags, _PLANAR) == _SEPARATE_PLANES and samples.shape[:2] != shape:
        samples = np.moveaxis(samples, 0, -1)
    if photometric == _PALETTE:
        colour_map = np.array(_get_integers(tags, _COLOUR_MAP)).astype(np.uint16)
        if samples.dtype.kind != "u" or colour_map.size % 3 or samples.max(initial=0) >= colour_map.size // 3:
            raise DamagedFile("the TIFF palette is damaged")
        return colour_map.reshape(3, -1).T[samples]
    if photometric != _WHITE_IS_ZERO:
        return samples
    if samples.dtype.kind == "u":
        return (1 << min(_get_integer(tags, _BITS), 8 * samples.itemsize)) - 1 - samples
    return -samples if samples.dtype.kind == "f" else ~samples


def _read_tiff_tags(data: bytes, offset: int | None = None) -> Any:
    """Read the tags of the first page, or of the page at ``offset``."""
    from PIL import TiffImagePlugin

    intercept_warnings(TiffImagePlugin)
    tags: Any = TiffImagePlugin.ImageFileDirectory_v2(data[:16] if b"+" in data[2:4] else data[:8])
    file = io.BytesIO(data)
    file.seek(min(offset or tags.next, len(data)))
    tags.next = 0
    tags.load(file)
    return tags


def _get_integers(tags: Any, tag: int) -> tuple[int, ...]:
    values = tags.get(tag, ())
    values = values if isinstance(values, tuple) else (values,)
    if not all(isinstance(value, int) and value >= 0 for value in values):
        raise DamagedFile(f"TIFF tag {tag} is damaged: it is not an integer")
    return values


def _get_integer(tags: Any, tag: int, default: int = 1) -> int:
    return next(iter(_get_integers(tags, tag)), default)


def _read_exif_orientation(jpeg: bytes) -> int:
    for content in _codecs.find_segments(jpeg, _codecs.APP1):
        if content.startswith(b"Exif\0\0"):
            with (
                suppress(InputError),
                annotate_errors(content),
            ):  # damaged metadata does not affect the pixels
                return _get_integer(_read_tiff_tags(content[6:]), _ORIENTATION)
    return 1
