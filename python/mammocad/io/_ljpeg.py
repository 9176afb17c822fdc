"""DDSM's lossless JPEG files.

Their encoder, PVRG, applies the predictor to the first row too, below an imaginary row of mid-grey. ITU-T
T.81 predicts the first row from the left. With predictors 2, 3, 6 and 7 the two disagree, and in a standard
decoder the error spreads from the first row over the image.
"""

import imagecodecs
import numpy as np

from mammocad._support.errors import InputError
from mammocad.io import _codecs
from mammocad.io._levels import count_wraparounds
from mammocad.io._source import DamagedFile

_PREDICTOR_OFFSET = 3  # in the scan header of one component
_MIN_ROUGHNESS_RATIO = 3
_MIN_WRAPAROUND_RATIO = 20


def decode_ljpeg(stream: bytes, shape: tuple[int, int]) -> np.ndarray:
    """Decode a stream from PVRG or a standard encoder. Its header may state ``shape`` in either order."""
    frame = _codecs.parse_frame(stream)
    if frame.marker != _codecs.LOSSLESS or frame.channel_count != 1:
        raise DamagedFile("it is not a lossless JPEG file with one component")
    stream_shape = frame.shape if frame.shape == shape[::-1] else shape
    predictor = stream[_find_predictor(stream)]
    samples = _decode_with_predictor(stream, predictor, stream_shape)

    # A wrong predictor causes overflows. So does the edge of a blanked label, but under every predictor.
    if wraparound_count := count_wraparounds(samples, frame.precision):
        for other in {*range(1, 8)} - {predictor}:
            other_samples = _decode_with_predictor(stream, other, stream_shape)
            if (
                _MIN_WRAPAROUND_RATIO * (count_wraparounds(other_samples, frame.precision) + 1)
                < wraparound_count
            ):
                raise InputError(
                    f"it decodes to noise with predictor {predictor}, which its scan header states",
                    "encoding_mismatch",
                )
    return samples.reshape(shape)


def _find_predictor(stream: bytes) -> int:
    offset = dict(_codecs.iterate_segments(stream))[_codecs.SCAN] + _PREDICTOR_OFFSET
    if offset >= len(stream):
        raise DamagedFile("the JPEG header is damaged or truncated")
    return offset


def _replace_predictor(stream: bytes, predictor: int) -> bytes:
    offset = _find_predictor(stream)
    return stream[:offset] + bytes([predictor]) + stream[offset + 1 :]


def _decode_with_predictor(stream: bytes, predictor: int, shape: tuple[int, int]) -> np.ndarray:
    samples = _codecs.decode_stream(_replace_predictor(stream, predictor), shape)
    if predictor not in (2, 3, 6, 7) or shape[1] == 1 or samples.itemsize == 1:
        return samples
    residuals = np.diff(samples[0]).view(np.int16).astype(int)
    mid_grey, first_row = 1 << (_codecs.parse_frame(stream).precision - 1), [int(samples[0, 0])]
    for residual in residuals.tolist():
        prediction = (first_row[-1] + mid_grey) >> 1 if predictor > 3 else mid_grey
        first_row.append((prediction + residual) & 0xFFFF)
    if np.abs(residuals).sum() <= _MIN_ROUGHNESS_RATIO * np.abs(np.diff(first_row)).sum():
        return samples  # a standard encoder: PVRG's residuals are far larger than the steps in its row

    # Under predictor 1 no later row depends on more of the first row than its first sample. Replacing the
    # row and encoding again therefore gives a standard stream with the same residuals in all later rows.
    sums = imagecodecs.jpeg8_decode(_replace_predictor(stream, 1))
    sums[0] = first_row
    standard_stream = bytes(imagecodecs.jpeg8_encode(sums, lossless=True, predictor=1, bitspersample=16))
    return imagecodecs.jpeg8_decode(_replace_predictor(standard_stream, predictor))
