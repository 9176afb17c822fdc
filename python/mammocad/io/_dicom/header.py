"""Typed access to the attributes of a DICOM header, which may have any type or multiplicity."""

import math
from typing import Any

import numpy as np
from pydicom import Dataset, Sequence, uid
from pydicom.multival import MultiValue

from mammocad._support.errors import InputError
from mammocad.io._source import DamagedFile


def get_text(header: Dataset, keyword: str) -> str:
    """Return an attribute as upper-case text, or ``""`` if it is absent."""
    return str(header.get(keyword) or "").strip().upper()


def get_values(header: Dataset, keyword: str) -> list[Any]:
    """Return the values of an attribute as a list."""
    value = header.get(keyword)
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MultiValue | Sequence | list | tuple) else [value]


def get_items(header: Dataset, keyword: str) -> list[Dataset]:
    """Return the items of a sequence."""
    return [item for item in get_values(header, keyword) if isinstance(item, Dataset)]


def get_numbers(header: Dataset, keyword: str) -> list[float]:
    """Return the values of an attribute as finite numbers. A decimal comma is accepted."""
    values = get_values(header, keyword)
    try:
        numbers = [float(str(value).replace(",", ".")) for value in values]
        if all(map(math.isfinite, numbers)):
            return numbers
    except ValueError:
        pass
    raise DamagedFile(f"{keyword} in the header is not a number")


def get_number(header: Dataset, keyword: str, default: float) -> float:
    """Return the first value of a numeric attribute."""
    return next(iter(get_numbers(header, keyword)), default)


def get_integer(header: Dataset, keyword: str, default: int = 0) -> int:
    """Return the value of an attribute that must be one non-negative integer."""
    values = get_values(header, keyword) or [default]
    if len(values) > 1 or not isinstance(values[0], int) or values[0] < 0:
        raise DamagedFile(f"{keyword} in the header is not an integer")
    return int(values[0])


def get_shape(header: Dataset) -> tuple[int, int]:
    return get_integer(header, "Rows"), get_integer(header, "Columns")


def get_sop_class(header: Dataset) -> uid.UID:
    meta = getattr(header, "file_meta", Dataset())
    return uid.UID(str(header.get("SOPClassUID") or meta.get("MediaStorageSOPClassUID") or ""))


def get_transfer_syntax(header: Dataset) -> uid.UID:
    """Return the transfer syntax. Without file meta information it is Implicit VR Little Endian."""
    meta = getattr(header, "file_meta", Dataset())
    return uid.UID(str(meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian))


def is_raw(header: Dataset) -> bool:
    """Return whether the pixels are unprocessed detector values."""
    intent = get_text(header, "PresentationIntentType")
    return intent == "FOR PROCESSING" or get_sop_class(header).name.endswith("For Processing")


def is_monochrome1(header: Dataset) -> bool:
    return get_text(header, "PhotometricInterpretation") == "MONOCHROME1"


def get_window(header: Dataset) -> tuple[float, float, str] | None:
    """Return the centre, width and function of the first display window, if it is valid."""
    try:
        centre, width = get_numbers(header, "WindowCenter")[0], get_numbers(header, "WindowWidth")[0]
    except (InputError, IndexError):
        return None
    return (centre, width, get_text(header, "VOILUTFunction") or "LINEAR") if width > 0 else None


def read_lut_entries(header: Dataset, item: Dataset) -> np.ndarray:
    """Return the entries of one item of a LUT sequence."""
    descriptor, data = get_numbers(item, "LUTDescriptor"), item.get("LUTData")
    if len(descriptor) != 3 or not 0 < descriptor[2] <= 16 or not data:
        raise DamagedFile("a LUT in the header has no valid LUTDescriptor or LUTData")
    if not isinstance(data, bytes):
        return np.array(get_numbers(item, "LUTData"), int)
    if len(data) == descriptor[0] or len(data) % 2:
        return np.frombuffer(data, "u1").astype(int)
    return np.frombuffer(
        data, ">u2" if get_transfer_syntax(header) == uid.ExplicitVRBigEndian else "<u2"
    ).astype(int)
