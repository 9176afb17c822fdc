"""Files whose encoding is irregular are decoded exactly, or rejected."""

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pydicom import uid

from dicom_files import make_file_bytes, make_pixels
from mammocad import InputError, read
from mammocad.io._ljpeg import decode_ljpeg

UNSIGNED = make_pixels()
SIGNED = UNSIGNED.astype(np.int16) - 2048


def encode_lossless(samples, precision=12, predictor=1):
    return bytes(
        imagecodecs.jpeg8_encode(samples, lossless=True, predictor=predictor, bitspersample=precision)
    )


def assert_equal_up_to_offset(actual, expected):
    assert np.ptp(actual.astype(int) - expected) == 0


@pytest.mark.parametrize(
    ("pixels", "bits_stored", "samples", "precision"),
    [
        (UNSIGNED, 12, (UNSIGNED << 4).view(np.int16) >> 4, 12),
        (UNSIGNED, 12, SIGNED, 12),
        (UNSIGNED, 10, UNSIGNED, 12),
        (UNSIGNED, 16, UNSIGNED, 12),
        (SIGNED, 12, UNSIGNED, 12),
        (SIGNED, 12, SIGNED.view(np.uint16) & 0xFFF, 12),
        (SIGNED, 16, SIGNED.view(np.uint16) & 0xFFF, 12),
        (SIGNED, 12, SIGNED.view(np.uint16) & 0xFFF, 16),
        (SIGNED, 12, SIGNED.view(np.uint16), 16),
        (SIGNED, 16, SIGNED, 12),
        (SIGNED * 4, 12, SIGNED * 4, 16),
    ],
)
def test_read_resolves_jpeg2000_sign_and_precision(pixels, bits_stored, samples, precision):
    stream = imagecodecs.jpeg2k_encode(samples, codecformat="j2k", reversible=True, bitspersample=precision)
    image = read(make_file_bytes(pixels, stream=stream, syntax=uid.JPEG2000Lossless, BitsStored=bits_stored))
    assert_equal_up_to_offset(image.pixels, pixels)


def test_read_rejects_ambiguous_sign():
    samples = np.where(UNSIGNED > 0, 1000, -1000).astype(np.int16)
    stream = imagecodecs.jpeg2k_encode(samples, codecformat="j2k", reversible=True, bitspersample=12)
    with pytest.raises(InputError, match="signed") as caught:
        read(make_file_bytes(stream=stream, syntax=uid.JPEG2000Lossless))
    assert caught.value.code == "encoding_mismatch"


def test_read_keeps_sign_of_values_wider_or_narrower_than_bits_stored():
    stream = encode_lossless(SIGNED.view(np.uint16) & 0xFFF)
    narrower = make_file_bytes(SIGNED, stream=stream, syntax=uid.JPEGLosslessSV1, BitsStored=16)
    assert_equal_up_to_offset(read(narrower).pixels, SIGNED)
    ramp = (np.add.outer(np.arange(96), np.arange(80)) * 90 - 8000).astype(np.int16)
    assert_equal_up_to_offset(read(make_file_bytes(ramp, BitsStored=12)).pixels, ramp)


@pytest.mark.parametrize("excess", [bytes(4096), bytes(3 * UNSIGNED.nbytes), b"trailing text."], ids=len)
def test_read_ignores_excess_bytes(excess):
    assert_array_equal(read(make_file_bytes(PixelData=UNSIGNED.tobytes() + excess)).pixels, UNSIGNED)


def test_read_rejects_excess_bytes_from_wrong_columns():
    with pytest.raises(InputError, match="Rows and Columns"):
        read(make_file_bytes(Columns=79))  # the excess is air, all zero


@pytest.mark.parametrize(
    ("syntax", "stream"),
    [
        (uid.JPEGLosslessSV1, encode_lossless(UNSIGNED)),
        (uid.JPEGExtended12Bit, bytes(imagecodecs.jpeg8_encode(UNSIGNED, 95, bitspersample=12))),
        (uid.JPEGLSLossless, bytes(imagecodecs.jpegls_encode(UNSIGNED)).rstrip(b"\0")),
        (uid.JPEG2000Lossless, bytes(imagecodecs.jpeg2k_encode(UNSIGNED, codecformat="j2k"))),
    ],
    ids=["lossless", "lossy", "jpeg-ls", "jpeg 2000"],
)
def test_read_accepts_missing_end_marker_only_after_complete_data(syntax, stream):
    expected = read(make_file_bytes(syntax=syntax, stream=stream)).pixels
    assert_array_equal(read(make_file_bytes(syntax=syntax, stream=stream[:-2])).pixels, expected)
    with pytest.raises(InputError, match="stop early"):
        read(make_file_bytes(syntax=syntax, stream=stream[:-12]))


def test_read_accepts_decimal_commas():
    values = {"ImagerPixelSpacing": r"0.1250\0.1250", "RescaleSlope": "1.0000", "WindowWidth": "1500.5"}
    content = make_file_bytes(WindowCenter=2000, **values)
    expected = read(content)
    for value in values.values():
        assert value.encode() in content
        content = content.replace(value.encode(), value.replace(".", ",").encode())
    assert read(content).spacing_mm == (0.125, 0.125)
    assert_array_equal(read(content).display, expected.display)


def test_read_handles_wrong_transfer_syntax():
    compressed, native = uid.JPEGLosslessSV1.encode(), uid.ExplicitVRLittleEndian.encode().ljust(22, b"\0")
    content = make_file_bytes(syntax=uid.JPEGLosslessSV1, stream=encode_lossless(UNSIGNED))
    assert_array_equal(read(content.replace(compressed, native)).pixels, UNSIGNED)
    content = make_file_bytes().replace(b"\x14\0" + native[:20], b"\x16\0" + compressed)
    with pytest.raises(InputError, match="transfer syntax"):
        read(content)


def simulate_scan(precision):
    """Return a smooth, noisy image that spans most of the range."""
    rows, cols = np.indices((200, 160))
    values = 0.002 + 0.7 * np.exp(-(((rows - 90) / 70) ** 2) - (cols / 50) ** 2) ** 3
    noise = np.random.default_rng(0).normal(1, 0.02, values.shape)
    return np.rint(values * noise * (1 << precision)).astype(np.uint16)


def set_predictor(stream, predictor):
    offset = stream.index(b"\xff\xda") + 7
    return stream[:offset] + bytes([predictor]) + stream[offset + 1 :]


def encode_pvrg(samples, precision, predictor):
    """Encode with ``predictor`` in the first row too, below a row of mid-grey."""
    padded = np.vstack([np.full(samples.shape[1], 1 << (precision - 1)), samples]).astype(int)
    a, b, c = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    prediction = [a, b, c, a + b - c, a + ((b - c) >> 1), b + ((a - c) >> 1), (a + b) >> 1][predictor - 1]
    sums = np.hstack([padded[1:, :1], padded[1:, 1:] - prediction]).cumsum(axis=1)
    stream = encode_lossless((sums + 32768 - (1 << (precision - 1))).astype(np.uint16), 16)
    offset = stream.index(b"\xff\xc3") + 4
    return set_predictor(stream[:offset] + bytes([precision]) + stream[offset + 1 :], predictor)


@pytest.mark.parametrize("precision", [12, 16])
@pytest.mark.parametrize("predictor", range(1, 8))
def test_decode_ljpeg_is_exact_for_pvrg_and_standard_streams(precision, predictor):
    samples = simulate_scan(precision)
    for encode in (encode_pvrg, encode_lossless):
        assert_array_equal(decode_ljpeg(encode(samples, precision, predictor), samples.shape), samples)


@pytest.mark.parametrize(("actual", "stated"), [(1, 2), (1, 4), (1, 7), (7, 1), (7, 6)])
def test_decode_ljpeg_rejects_wrong_predictor(actual, stated):
    samples = simulate_scan(16)[:, ::-1].copy() if actual == 7 else simulate_scan(16)
    with pytest.raises(InputError, match=f"predictor {stated}"):
        decode_ljpeg(set_predictor(encode_lossless(samples, 16, actual), stated), samples.shape)


@pytest.mark.parametrize("predictor", [1, 7])
def test_decode_ljpeg_accepts_blanked_label(predictor):
    samples = simulate_scan(16)
    samples[10:40, 110:150] = 65535
    assert_array_equal(decode_ljpeg(encode_pvrg(samples, 16, predictor), samples.shape), samples)


def test_decode_ljpeg_matches_ddsm_decoder_on_real_fragment(data):
    fragment = (data / "formats/A_0002_1.RIGHT_CC.LJPEG").read_bytes()
    # The fragment ends within row 176, so its header is given 175 rows and the rest is dropped.
    stream = fragment[:7] + (175).to_bytes(2) + fragment[9:] + b"\xff\xd9"
    stream = set_predictor(encode_lossless(imagecodecs.jpeg8_decode(set_predictor(stream, 1)), 16), 7)
    samples = decode_ljpeg(stream, (175, 1874))
    assert samples[0, :6].tolist() == [103, 51, 29, 30, 23, 26]
    assert samples.sum() == 48_354_845
