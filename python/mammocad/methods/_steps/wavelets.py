"""The two-dimensional discrete wavelet transform, as three of the methods use it."""

from typing import NamedTuple

import numpy as np
import pywt

from mammocad._support import _validate
from mammocad._support.errors import InputError


class Bands(NamedTuple):
    """The four bands of one level."""

    approximation: np.ndarray
    horizontal: np.ndarray
    vertical: np.ndarray
    diagonal: np.ndarray


def check_options(wavelet: str, level: int) -> None:
    """Reject options that ``decompose`` cannot use."""
    if wavelet not in pywt.wavelist(kind="discrete"):
        raise InputError(
            f"wavelet must be a discrete one of PyWavelets, such as haar or db2, not {wavelet!r}"
        )
    _validate.integer(level, "level", 1, 4)


def decompose(image: np.ndarray, wavelet: str, level: int) -> Bands:
    """The bands at this depth. Each level halves the sides and doubles the approximation's values."""
    for _ in range(level):
        image, details = pywt.dwt2(image, wavelet, "periodization")
    return Bands(image, *details)
