"""Decoding a DICOM image's pixel data to its stored values."""

from typing import NamedTuple

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder

from mammocad._support.errors import InputError
from mammocad.io import _codecs
from mammocad.io._colour import convert_to_grey
from mammocad.io._decoded import DecodedImage
from mammocad.io._dicom import header
from mammocad.io._levels import count_wraparounds, normalise_dtype
from mammocad.io._source import DamagedFile

CODEC_SYNTAXES = (
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
    uid.JPEG2000MCLossless,
    uid.JPEG2000MC,
)
_ITEM_TAG = b"\xfe\xff\x00\xe0"
_MAX_EXCESS_FRACTION = 0.01
_MIN_WRAPAROUND_RATIO = 20


class Encoding(NamedTuple):
    """How to interpret the unsigned codes in ``decode_samples``'s pixels."""

    bit_count: int
    is_signed: bool


def decode_samples(dataset: Dataset) -> tuple[DecodedImage, Encoding]:
    """Return the stored bits of each pixel as an unsigned code, and their encoding."""
    if not (data := dataset.get("PixelData")) or not isinstance(data, bytes | bytearray):
        raise DamagedFile("it has no pixel data: the file is truncated, or holds only a header")
    photometric = header.get_text(dataset, "PhotometricInterpretation")
    if not photometric.startswith(("MONOCHROME1", "MONOCHROME2", "RGB", "YBR")):
        cause = f"PhotometricInterpretation is {photometric[:16] or 'missing'}; a mammogram is grey"
        raise InputError(cause, "colour_image") if photometric else DamagedFile(cause)
    allocated, bit_count = (
        header.get_integer(dataset, "BitsAllocated"),
        header.get_integer(dataset, "BitsStored"),
    )
    if allocated not in (8, 16) or not 0 < bit_count <= allocated:
        cause = f"it stores {bit_count} bits in {allocated}; only 8-bit and 16-bit pixels are supported"
        raise InputError(cause, "unsupported_format")
    if (sample_count := header.get_integer(dataset, "SamplesPerPixel")) not in (1, 3):
        raise InputError(f"SamplesPerPixel must be 1 or 3, not {sample_count}", "unsupported_format")

    is_signed, shift = header.get_integer(dataset, "PixelRepresentation") == 1, 0
    if (stream := _extract_stream(dataset)) is None:
        decoded = convert_to_grey(_decode_with_pydicom(dataset))
        shift = max(header.get_integer(dataset, "HighBit") + 1 - bit_count, 0)
    else:
        samples, shape = _codecs.decode_stream(stream, header.get_shape(dataset)), header.get_shape(dataset)
        decoded = convert_to_grey(samples if samples.shape[:2] == shape else np.moveaxis(samples, 0, -1))
        decoded.notes += _codecs.collect_compression_notes(stream)
        precision = _codecs.parse_frame(stream).precision
        is_jpeg = stream.startswith(b"\xff\xd8")  # JPEG has no sign, and may include overlay bits
        if (samples.dtype.kind == "i") != is_signed and not (is_jpeg and precision == bit_count):
            decoded.pixels = _resolve_sign(decoded.pixels, precision, bit_count)
            if not (is_signed := is_signed and decoded.pixels.dtype.kind == "i"):
                decoded.pixels = normalise_dtype(decoded.pixels)
        if not is_jpeg and precision > bit_count:
            magnitude = max(int(decoded.pixels.max()), -1 - int(decoded.pixels.min()))
            bit_count = max(bit_count, magnitude.bit_length() + is_signed)
    dtype = np.uint8 if allocated == 8 == 8 * decoded.pixels.itemsize else np.uint16
    decoded.pixels, bit_count = _remove_unused_bits(
        decoded.pixels.astype(dtype, copy=False), bit_count, is_signed, shift
    )
    return decoded, Encoding(bit_count, is_signed)


def _extract_stream(dataset: Dataset) -> bytes | None:
    """Return the JPEG or JPEG 2000 stream, or ``None`` for uncompressed and RLE pixels."""
    syntax, data = header.get_transfer_syntax(dataset), dataset.PixelData
    if syntax == uid.RLELossless:
        return None
    if syntax not in CODEC_SYNTAXES and syntax not in uid.UncompressedTransferSyntaxes:
        name = syntax.name if syntax.keyword else "a private one"
        raise InputError(
            f"its transfer syntax is not supported ({name}); export it uncompressed", "unsupported_format"
        )
    # Encapsulated data starts with two items: the offset table and the first fragment.
    fragment_offset = 8 + int.from_bytes(data[4:8], "little")
    if data[:4] == data[fragment_offset : fragment_offset + 4] == _ITEM_TAG:
        return next(generate_frames(data, number_of_frames=1))
    if syntax in CODEC_SYNTAXES:
        raise InputError(
            f"its transfer syntax is {syntax.name}, but its pixel data is damaged or not compressed",
            "encoding_mismatch",
        )
    return None


def _decode_with_pydicom(dataset: Dataset) -> np.ndarray:
    syntax, (rows, cols) = header.get_transfer_syntax(dataset), header.get_shape(dataset)
    if syntax != uid.RLELossless:
        data, item_size = dataset.PixelData, dataset.BitsAllocated // 8
        if len(data) < (size := rows * cols * item_size):
            raise DamagedFile(f"the file is truncated: it holds {len(data):,} of {size:,} bytes of pixels")
        excess = data[size * dataset.SamplesPerPixel :]
        is_padding = len(excess) <= max(_MAX_EXCESS_FRACTION * size, 2 * cols) or not any(excess)
        if not is_padding or (len(excess) > 1 and _has_wider_rows(data, rows, len(data) - len(excess))):
            raise InputError(
                f"it holds {len(data):,} bytes of pixels, more than its Rows and Columns describe",
                "encoding_mismatch",
            )
    return get_decoder(syntax).as_array(dataset, index=0, correct_unused_bits=False)[0]  # type: ignore[arg-type]


def _has_wider_rows(data: bytes, row_count: int, stated_size: int) -> bool:
    """Return whether rows that fill ``data`` match each other better than rows of the stated length."""
    values = np.frombuffer(data, np.uint8)

    def measure_mismatch(row_size: int) -> float:
        return float(np.abs(values[row_size::7].astype(np.int16) - values[:-row_size:7]).mean())

    stated, wider = stated_size // row_count, len(data) // row_count
    return row_count > 1 and wider > stated and measure_mismatch(wider) < 0.95 * measure_mismatch(stated)


def _resolve_sign(samples: np.ndarray, precision: int, bits_stored: int) -> np.ndarray:
    """Return the samples of a stream whose signedness is not the header's, as int16 or uint16.

    Either of the two may be the wrong one. Under the wrong one the values overflow along a contour.
    """
    unsigned = samples.astype(np.uint16) & np.uint16((1 << precision) - 1)
    if samples.dtype.kind == "u" and not int(unsigned.max()) >> bits_stored:
        precision = min(precision, bits_stored)
    signed = _extend_sign(unsigned, precision)
    if signed.min() >= 0 or signed.max() < 0:  # the two differ only by an offset
        return signed
    signed_count, unsigned_count = (count_wraparounds(values, precision) for values in (signed, unsigned))
    if max(signed_count, unsigned_count) < _MIN_WRAPAROUND_RATIO * (min(signed_count, unsigned_count) + 1):
        raise InputError(
            "PixelRepresentation and the compressed pixels disagree on whether the values are signed",
            "encoding_mismatch",
        )
    return signed if signed_count < unsigned_count else unsigned


def _extend_sign(codes: np.ndarray, bit_count: int) -> np.ndarray:
    """Return the low ``bit_count`` bits of ``codes`` as two's complement values."""
    return (codes.astype(np.uint16) << (16 - bit_count)).view(np.int16) >> (16 - bit_count)


def _remove_unused_bits(
    codes: np.ndarray, bit_count: int, is_signed: bool, shift: int
) -> tuple[np.ndarray, int]:
    """Return ``codes`` without the bits past ``bit_count``, unless those are pixels, and their bit count."""
    max_code, mask = int(codes.max()), (1 << bit_count) - 1
    if max_code <= mask:  # even if High Bit states a shift: it is often left at 15
        return codes, bit_count
    if shift:
        return (codes >> min(shift, 8 * codes.itemsize - 1)) & mask, bit_count
    # The extra bits are an overlay if the image is smoother without them.
    full_count = 8 * codes.itemsize if is_signed else max_code.bit_length()
    rows = np.flatnonzero(codes.max(axis=1) > mask)
    sample = codes[rows[:: len(rows) // 64 + 1]]

    def measure_roughness(count: int) -> int:
        values = _extend_sign(sample, count) if is_signed else sample & ((1 << count) - 1)
        return int(np.abs(np.diff(values.astype(int))).sum())

    if measure_roughness(bit_count) > measure_roughness(full_count):
        return codes, full_count
    return codes & mask, bit_count
