"""Loading a file once, the classification of errors, and the effect of reading on its host."""

import io
import os
import warnings

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_array_equal
from pydicom import uid

from dicom_files import PATIENT_ID, make_file_bytes, make_lut, make_pixels
from mammocad import InputError, read
from mammocad.io import NotAnImage, load_file, read_header
from mammocad.io._silence import suppress_parser_output


def test_loaded_file_is_independent_of_later_changes(tmp_path):
    path = tmp_path / "a.dcm"
    path.write_bytes(content := make_file_bytes())
    loaded = load_file(path)
    path.write_bytes(make_file_bytes(make_pixels(seed=1), PatientID="other"))
    assert (loaded.content, loaded.status.st_size, read(loaded).name) == (content, len(content), str(path))
    assert_array_equal(read(loaded).pixels, make_pixels())
    assert read_header(loaded).PatientID == PATIENT_ID and PATIENT_ID not in repr(loaded)


@pytest.mark.parametrize(
    ("start", "size", "code"),
    [
        (b"some text", 400_000_000, "not_an_image"),
        (make_file_bytes(), 600_000_000, "limit_exceeded"),
        (make_file_bytes(SOPClassUID=uid.BreastTomosynthesisImageStorage), 400_000_000, "tomosynthesis"),
    ],
    ids=["text", "oversized", "tomosynthesis"],
)
def test_load_file_skips_content_that_cannot_be_read(start, size, code, tmp_path):
    path = tmp_path / "large"
    path.write_bytes(start)
    os.truncate(path, size)
    loaded = load_file(path)
    with pytest.raises(InputError) as caught:
        read(loaded)
    assert caught.value.code == code and len(loaded.content) <= 16_000_000
    assert isinstance(caught.value, NotAnImage) == (code == "not_an_image")


def test_read_propagates_unexpected_exception(monkeypatch):
    monkeypatch.setattr("mammocad.io._dicom.pixels._darken_padding", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        read(make_file_bytes())


FULL_HEADER = {
    "ImageType": r"ORIGINAL\PRIMARY",
    "PatientOrientation": r"A\R",
    "ModalityLUTSequence": make_lut(range(0, 4096, 256)),
    "VOILUTSequence": make_lut(range(0, 4096, 256)),
    "ShutterShape": "CIRCULAR",
    "CenterOfCircularShutter": [20, 20],
    "RadiusOfCircularShutter": 20,
}
SMALL = make_pixels((32, 32), ())


@pytest.mark.parametrize(
    "content",
    [
        make_file_bytes(SMALL, **FULL_HEADER),
        make_file_bytes(SMALL, syntax=uid.DeflatedExplicitVRLittleEndian),
        make_file_bytes(
            SMALL, syntax=uid.JPEG2000, stream=imagecodecs.jpeg2k_encode(SMALL, codecformat="j2k")
        ),
        bytes(imagecodecs.jpeg8_encode(SMALL, bitspersample=12)),
        bytes(imagecodecs.png_encode(SMALL)),
        bytes(imagecodecs.tiff_encode(SMALL[14:18, :8].copy(), photometric="miniswhite")),
    ],
    ids=["dicom", "deflated", "jpeg 2000", "jpeg", "png", "tiff"],
)
@pytest.mark.filterwarnings("error")
def test_read_of_corrupt_file_raises_only_coded_input_errors(content):
    random, error_count = np.random.default_rng(0), 0
    for _ in range(150):
        corrupt = np.frombuffer(content, np.uint8).copy()
        corrupt[random.integers(0, min(len(content), 1000), 2)] = random.integers(0, 256, 2)
        try:
            read(corrupt.tobytes(), 0.1)
        except InputError as error:
            assert error.code != "invalid_input", error
            error_count += 1
    assert error_count


class ReadOnlyList(list):
    insert = append = remove = __setitem__ = __delitem__ = None


def test_read_suppresses_warnings_without_modifying_filters(monkeypatch):
    content = make_file_bytes(SpecificCharacterSet="ISO_IR 100").replace(b"ISO_IR 100", b"Secretname")
    read(content)  # importing a library may add filters
    with warnings.catch_warnings(record=True) as raised, monkeypatch.context() as patch:
        warnings.simplefilter("always")
        patch.setattr(warnings, "filters", filters := ReadOnlyList(warnings.filters))
        read(content)
        with suppress_parser_output():
            assert warnings.filters is filters
            warnings.warn("from the host", stacklevel=1)
        assert [str(warning.message) for warning in raised] == ["from the host"]
        pydicom.dcmread(io.BytesIO(content))
        assert "Secretname" in str(raised[1].message)
