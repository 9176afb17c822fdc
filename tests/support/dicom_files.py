"""Small DICOM mammograms for tests."""

import io

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

NAME, PATIENT_ID = "Secretname^Firstname", "SECRET-4711"


def make_pixels(shape=(96, 80), spots=((40, 20),), seed=0):
    """Return a 12-bit half disc on black, with a bright square at each spot."""
    rows, cols = np.indices(shape)
    inside = np.hypot((rows - shape[0] / 2) / shape[0] * 2.2, cols / shape[1] * 1.3) < 1
    pixels = inside * np.random.default_rng(seed).integers(1900, 2100, shape)
    for row, col in spots:
        pixels[row - 1 : row + 2, col - 1 : col + 2] = 4000
    return pixels.astype(np.uint16)


def make_dataset(pixels=None, *, stream=None, syntax=uid.ExplicitVRLittleEndian, **attributes):
    """Return an image of ``pixels``, or of their compressed ``stream``. An attribute of None is omitted."""
    pixels = make_pixels() if pixels is None else pixels
    bits = 8 if pixels.itemsize == 1 else 12
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = syntax
    defaults = {
        "SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation,
        "SOPInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": "1.2.3.4711",
        "PatientName": NAME,
        "PatientID": PATIENT_ID,
        "Modality": "MG",
        "ImageLaterality": "L",
        "ViewPosition": "CC",
        "ImagerPixelSpacing": [0.1, 0.1],
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 1 if pixels.ndim == 2 else 3,
        "PlanarConfiguration": None if pixels.ndim == 2 else 0,
        "PhotometricInterpretation": "MONOCHROME2" if pixels.ndim == 2 else "RGB",
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": bits,
        "HighBit": attributes.get("BitsStored", bits) - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
        "PixelData": pixels.tobytes() if stream is None else encapsulate([bytes(stream)], 3),
    }
    for keyword, value in (defaults | attributes).items():
        if value is not None:
            setattr(image, keyword, value)
    return image


def encode_dataset(image):
    file = io.BytesIO()
    image.save_as(file, enforce_file_format=True)
    return file.getvalue()


def make_file_bytes(pixels=None, **attributes):
    return encode_dataset(make_dataset(pixels, **attributes))


def make_lut(values, first=0, bits=12):
    """Return a one-item LUT sequence."""
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(values), first, bits])
    item.add_new("LUTData", "OW", np.asarray(values, "<u2").tobytes())
    return [item]
