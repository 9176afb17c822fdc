"""The pixel spacing at the breast, from a DICOM header."""

import math

import numpy as np
from pydicom import Dataset

from mammocad._support.errors import InputError
from mammocad.io._dicom.header import get_number, get_numbers, get_shape, get_text
from mammocad.io._source import SPACING_HINT
from mammocad.mammogram import check_spacing

SpacingAndSource = tuple[tuple[float, float], str]


def select_spacing(header: Dataset, provided: tuple[float, float] | None, override: bool) -> SpacingAndSource:
    """Return the spacing to use, and its source, which mentions a header value that it overrides."""
    try:
        stated, source = _parse_spacing(header)
    except InputError as error:
        if provided is None:
            code = "unknown_spacing" if error.code == "unknown_spacing" else "invalid_spacing"
            raise InputError(f"{error}; {SPACING_HINT}", code) from None
        return provided, "given"
    if provided is None or not override:
        return stated, source
    is_equal = np.allclose(provided, stated, rtol=0.02)
    return provided, "given" if is_equal else f"given, overriding the header's {stated[0]:.3g} mm"


def parse_magnification(header: Dataset) -> float:
    """Return the geometric magnification, which is 1 if the header does not state it."""
    if stated := get_numbers(header, "EstimatedRadiographicMagnificationFactor"):
        factor = stated[0]
    else:
        detector_distance = get_number(header, "DistanceSourceToDetector", 0)
        patient_distance = get_number(header, "DistanceSourceToPatient", 0)
        factor = detector_distance / patient_distance if min(detector_distance, patient_distance) > 0 else 1
    if not 0.99 <= factor <= 5:
        raise InputError(f"the header's magnification of {factor:g} is impossible", "invalid_spacing")
    return factor


def _parse_spacing(header: Dataset) -> SpacingAndSource:
    """A Pixel Spacing that equals Imager Pixel Spacing is not calibrated (PS3.3, 10.7.1.1)."""
    pixel, imager = get_numbers(header, "PixelSpacing"), get_numbers(header, "ImagerPixelSpacing")
    if pixel == [1, 1]:
        raise InputError("Pixel Spacing of 1 mm is impossible: converters write it as a placeholder")
    is_repeated = bool(pixel and imager) and math.isclose(pixel[0], imager[0], rel_tol=1e-3)
    if pixel and (not is_repeated or get_text(header, "PixelSpacingCalibrationType")):
        values, source = pixel, "Pixel Spacing"
    elif imager:
        factor = parse_magnification(header)
        values = [mm / factor for mm in imager]
        source = "Imager Pixel Spacing" + (f" / magnification {factor:.4g}" if factor != 1 else "")
    elif values := get_numbers(header, "NominalScannedPixelSpacing"):
        source = "Nominal Scanned Pixel Spacing"
    else:
        raise InputError("the header gives no pixel spacing", "unknown_spacing")
    return check_spacing(values[0] if len(values) == 1 else values, source, get_shape(header)), source
