import io
import logging
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_array_equal
from pydicom import uid

from dicom_files import NAME, PATIENT_ID, encode_dataset, make_dataset, make_file_bytes, make_lut, make_pixels
from mammocad import InputError, read
from mammocad.io import NotAnImage

PIXELS = make_pixels()
PIXELS_8_BIT = (PIXELS >> 4).astype(np.uint8)
SIGNED = PIXELS.astype(np.int16) - 2048
STREAMS = {
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_encode(PIXELS, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode(PIXELS),
    uid.JPEG2000Lossless: imagecodecs.jpeg2k_encode(PIXELS, codecformat="j2k"),
    uid.HTJ2KLossless: imagecodecs.htj2k_encode(PIXELS, reversible=True),
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_encode(PIXELS, level=100, bitspersample=12),
}


def encode_rle():
    image = make_dataset()
    image.compress(uid.RLELossless, encoding_plugin="pydicom")
    return encode_dataset(image)


def encode_without_preamble():
    image, file = make_dataset(), io.BytesIO()
    del image.file_meta
    image.save_as(file, implicit_vr=True, little_endian=True)
    return file.getvalue()


ENCODED_FILES = {
    "plain": make_file_bytes(),
    "implicit": make_file_bytes(syntax=uid.ImplicitVRLittleEndian),
    "deflated": make_file_bytes(syntax=uid.DeflatedExplicitVRLittleEndian),
    "big-endian": make_file_bytes(PIXELS.astype(">u2"), syntax=uid.ExplicitVRBigEndian),
    "run-length": encode_rle(),
    "no preamble": encode_without_preamble(),
    "monochrome1": make_file_bytes(4095 - PIXELS, PhotometricInterpretation="MONOCHROME1"),
    "monochrome1 and inverse": make_file_bytes(
        4095 - PIXELS, PhotometricInterpretation="MONOCHROME1", PresentationLUTShape="INVERSE"
    ),
    "16 bits stored": make_file_bytes(BitsStored=16),
    "overlay in the unused bits": make_file_bytes(PIXELS | 0x8000),
    "in the high bits": make_file_bytes(PIXELS << 4, HighBit=15),
    "high bit left at 15": make_file_bytes(HighBit=15),
    "signed only in the stream": make_file_bytes(
        syntax=uid.JPEG2000Lossless, stream=imagecodecs.jpeg2k_encode(SIGNED, codecformat="j2k")
    ),
    "more bits than stated": make_file_bytes(BitsStored=11),
    "lettering in the unused bits": make_file_bytes(
        PIXELS | (np.indices(PIXELS.shape)[1] % 9 < 2) * np.uint16(4096)
    ),
    "signed": make_file_bytes(SIGNED),
    "signed in 16 bits": make_file_bytes(SIGNED, BitsStored=16, RescaleIntercept=2048, RescaleSlope=1),
    "signed but positive": make_file_bytes(PIXELS.astype(np.int16), BitsStored=16),
    "signed monochrome1": make_file_bytes(~SIGNED, PhotometricInterpretation="MONOCHROME1"),
    "signed jpeg 2000": make_file_bytes(
        SIGNED, syntax=uid.JPEG2000Lossless, stream=imagecodecs.jpeg2k_encode(SIGNED, codecformat="j2k")
    ),
    "negative slope": make_file_bytes(4095 - PIXELS, RescaleSlope=-1, RescaleIntercept=4095),
    "modality table": make_file_bytes(4095 - PIXELS, ModalityLUTSequence=make_lut(range(4095, -1, -1))),
    "rgb": make_file_bytes(np.dstack([PIXELS] * 3)),
    "sigmoid": make_file_bytes(WindowCenter=[2000, 900], WindowWidth=[400, 50], VOILUTFunction="SIGMOID"),
    "voi table": make_file_bytes(VOILUTSequence=make_lut(range(0, 4000, 2), 1000)),
    "broken window": make_file_bytes(WindowCenter=2000, WindowWidth=0),
    "broken voi table": make_file_bytes(VOILUTSequence=[pydicom.Dataset()]),
    "film": make_file_bytes(SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="RG"),
    "other": make_file_bytes(SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT"),
    "synthetic 2-D": make_file_bytes(ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]),
    "raw logarithmic": make_file_bytes(
        4095 - PIXELS,
        PresentationIntentType="FOR PROCESSING",
        PixelIntensityRelationship="LOG",
        PixelIntensityRelationshipSign=1,
    ),
} | {s.keyword: make_file_bytes(syntax=s, stream=STREAMS[s]) for s in STREAMS if s != uid.JPEGExtended12Bit}


@pytest.mark.parametrize("name", ENCODED_FILES)
def test_read_gives_same_pixels_for_every_encoding(name):
    assert_array_equal(read(ENCODED_FILES[name]).pixels, PIXELS, strict=True)


def test_read_decodes_lossy_jpeg():
    twelve = read(make_file_bytes(syntax=uid.JPEGExtended12Bit, stream=STREAMS[uid.JPEGExtended12Bit]))
    eight = read(
        make_file_bytes(
            PIXELS_8_BIT, syntax=uid.JPEGBaseline8Bit, stream=imagecodecs.jpeg8_encode(PIXELS_8_BIT, 100)
        )
    )
    assert np.abs(twelve.pixels.astype(int) - PIXELS).max() < 4
    assert np.abs(eight.pixels.astype(int) - PIXELS_8_BIT).max() < 4


def test_read_accepts_every_source_type(tmp_path):
    path, image = tmp_path / "no-extension", make_dataset()
    path.write_bytes(encode_dataset(image))
    with path.open("rb") as file:
        for source in (path, str(path), path.read_bytes(), file, image, pydicom.dcmread(path)):
            assert_array_equal(read(source).pixels, PIXELS)
        assert not file.closed
    assert image.PixelData == PIXELS.tobytes()


@pytest.mark.parametrize(
    ("attributes", "spacing", "source"),
    [
        ({"ImagerPixelSpacing": [0.1, 0.2]}, (0.1, 0.2), "Imager Pixel Spacing"),
        ({"EstimatedRadiographicMagnificationFactor": 1.8}, 0.1 / 1.8, "magnification 1.8"),
        ({"DistanceSourceToDetector": 600, "DistanceSourceToPatient": 400}, 0.1 / 1.5, "magnification 1.5"),
        ({"PixelSpacing": [0.06, 0.06], "EstimatedRadiographicMagnificationFactor": 1.8}, 0.06, "^Pixel Sp"),
        ({"PixelSpacing": [0.1, 0.1], "EstimatedRadiographicMagnificationFactor": 2}, 0.05, "^Imager"),
        (
            {
                "PixelSpacing": [0.1, 0.1],
                "PixelSpacingCalibrationType": "GEOMETRY",
                "EstimatedRadiographicMagnificationFactor": 2,
            },
            0.1,
            "^Pixel Spacing",
        ),
        ({"NominalScannedPixelSpacing": [0.05, 0.05]}, 0.1, "^Imager"),
        ({"NominalScannedPixelSpacing": [0.05, 0.05], "ImagerPixelSpacing": None}, 0.05, "^Nominal"),
    ],
)
def test_read_selects_spacing_by_priority(attributes, spacing, source):
    image = read(make_file_bytes(**attributes))
    assert image.spacing_mm == pytest.approx(np.broadcast_to(spacing, 2))
    assert re.search(source, image.spacing_source)


def test_spacing_argument_overrides_header():
    image = read(make_file_bytes(PixelSpacing=[74.7, 46.6]), spacing_mm=(0.2, 0.3))
    assert (image.spacing_mm, image.spacing_source) == ((0.2, 0.3), "given")
    assert read(make_file_bytes(), 0.2).spacing_source == "given, overriding the header's 0.1 mm"


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"ImagerPixelSpacing": None}, "no pixel spacing.*--spacing"),
        ({"PixelSpacing": [74.7, 46.6]}, "Pixel Spacing of 74.7 mm is impossible"),
        ({"ImagerPixelSpacing": [0, 0]}, "Imager Pixel Spacing of 0 mm is impossible"),
        ({"EstimatedRadiographicMagnificationFactor": 0}, "magnification of 0"),
        ({"PixelSpacing": [1, 1]}, "Pixel Spacing of 1 mm"),
        ({"Modality": "CT"}, "CT"),
        ({"Modality": "MR"}, "MR"),
        ({"Modality": "US"}, "ultrasound"),
        ({"Modality": "OT", "SOPClassUID": uid.CTImageStorage}, "CT"),
        ({"Modality": "CR", "BodyPartExamined": "CHEST"}, "CHEST"),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage}, "tomosynthesis"),
        ({"NumberOfFrames": 40}, "tomosynthesis"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "PALETTE COLOR"),
        ({"Rows": 60000, "Columns": 60000}, "past the limit"),
        ({"Rows": 97}, "truncated"),
        ({"Rows": 48}, "more than its Rows"),
        ({"PixelData": None}, "no pixel data"),
        ({"PixelData": bytes(PIXELS.nbytes)}, "blank"),
        ({"BitsAllocated": 32}, "16-bit"),
        ({"syntax": uid.MPEG2MPML, "stream": b"film" * 9}, "MPEG2"),
        ({"syntax": uid.JPEG2000, "stream": b"junk" * 9}, "fail to decode"),
        ({"syntax": uid.JPEGLSLossless, "stream": STREAMS[uid.JPEGLSLossless], "Rows": 9}, "96 x 80, not 9"),
    ],
)
def test_read_rejects_invalid_input_with_cause(attributes, cause, tmp_path):
    path = tmp_path / "case.dcm"
    path.write_bytes(make_file_bytes(**attributes))
    with pytest.raises(InputError, match=f"case.dcm: .*{cause}") as caught:
        read(path)
    assert caught.value.code != "invalid_input"


@pytest.mark.parametrize(
    "attributes", [{"PresentationLUTShape": "INVERSE"}, {"VOILUTSequence": make_lut(range(4095, -1, -1))}]
)
def test_read_records_contradictory_polarity(attributes):
    image = read(make_file_bytes(**attributes), 2)
    assert_array_equal(image.pixels, PIXELS)
    assert image.polarity == "contradictory"


def test_read_raises_not_an_image_for_structured_report():
    with pytest.raises(NotAnImage, match="Mammography CAD SR"):
        read(
            make_file_bytes(SOPClassUID=uid.MammographyCADSRStorage, Rows=None, Columns=None, PixelData=None)
        )


@pytest.mark.parametrize("name", ["plain", "deflated", "run-length", "JPEGLosslessSV1", "JPEG2000Lossless"])
def test_read_rejects_truncated_file(name):
    content = ENCODED_FILES[name]
    for length in [*range(132, 700, 23), len(content) // 2, len(content) - 40]:
        with pytest.raises(InputError) as caught:
            read(content[:length])
        assert not isinstance(caught.value, NotAnImage), length


@pytest.mark.parametrize("syntax", STREAMS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9", bytes(9000)], ids=["bare", "closed", "zeros"])
@pytest.mark.parametrize("fraction", [0.3, 0.95])
def test_read_rejects_truncated_stream(syntax, ending, fraction):
    stream = bytes(STREAMS[syntax])
    with pytest.raises(InputError, match="stop early"):
        read(make_file_bytes(syntax=syntax, stream=stream[: int(fraction * len(stream))] + ending))


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGExtended12Bit], ids=["lossless", "lossy"])
@pytest.mark.parametrize("sector", [bytes(4096), b"", None], ids=["zeroed", "lost", "doubled"])
def test_read_rejects_jpeg_with_corrupt_sector(syntax, sector):
    tissue = np.random.default_rng(0).integers(1900, 2100, (24, 1200), np.uint16)
    tissue[:, :400] = 0
    lossless = syntax == uid.JPEGLosslessSV1
    stream = bytes(imagecodecs.jpeg8_encode(tissue, level=100, lossless=lossless, bitspersample=12))
    damaged = stream[:4096] + (stream[4096:8192] * 2 if sector is None else sector) + stream[8192:]
    with pytest.raises(InputError, match=r"stop early|damaged"):
        read(make_file_bytes(tissue, syntax=syntax, stream=damaged))


@pytest.mark.parametrize("padding", [b"", bytes(300), b"\xff" * 300, b"a few stray bytes"], ids=len)
@pytest.mark.parametrize("predictor", [None, *range(1, 8)])
def test_read_ignores_padding_in_jpeg_stream(predictor, padding):
    pixels = PIXELS[:45, :75].copy()
    settings = {"lossless": True, "predictor": predictor} if predictor else {}
    stream = bytes(imagecodecs.jpeg8_encode(pixels, bitspersample=12, **settings))
    padded = make_file_bytes(pixels, syntax=uid.JPEGLossless, stream=stream[:-2] + padding + stream[-2:])
    assert_array_equal(read(padded).pixels, imagecodecs.jpeg8_decode(stream))


def test_read_accepts_stream_that_ends_in_mid_grey():
    pixels = PIXELS.copy()
    pixels[-20:] = 2048
    stream = imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12)
    assert_array_equal(read(make_file_bytes(syntax=uid.JPEGLosslessSV1, stream=stream)).pixels, pixels)


@pytest.mark.parametrize("polarity", ["MONOCHROME1", "MONOCHROME2", "signed"])
def test_read_masks_and_darkens_padding(polarity):
    pixels = PIXELS.copy()
    pixels[:5], pixels[5] = 4095, 4090
    if polarity == "signed":
        image = make_dataset(np.where(pixels > 4080, -32768, pixels).astype(np.int16), BitsStored=16)
        image.add_new("PixelPaddingValue", "US", 32768)
    else:
        pixels = 4095 - pixels if polarity == "MONOCHROME1" else pixels
        image = make_dataset(pixels, PhotometricInterpretation=polarity)
        image.add_new("PixelPaddingValue", "US", int(pixels[0, 0]))
        image.add_new("PixelPaddingRangeLimit", "US", int(pixels[5, 0]))
    before = bytes(bytearray(image.PixelData))
    result = read(image)
    assert before == image.PixelData
    assert result.padding[:6].all()
    assert not result.padding[6:].any()
    assert not result.pixels[:6].any()
    assert_array_equal(result.pixels[6:], PIXELS[6:])


@pytest.mark.parametrize(("polarity", "value"), [("MONOCHROME1", 65535), ("MONOCHROME2", 0)])
def test_read_sets_padding_to_minimum_of_offset_image(polarity, value):
    pixels = 4095 - PIXELS if value else PIXELS + 61440
    pixels[:5] = value
    image = make_dataset(pixels, PhotometricInterpretation=polarity, BitsStored=16)
    image.add_new("PixelPaddingValue", "US", value)
    assert_array_equal(read(image).pixels[:5], 61440)


@pytest.mark.parametrize("sign", [1, -1])
def test_read_converts_raw_intensity_to_attenuation(sign):
    intensity = np.rint(16000 * np.exp(-(PIXELS / 1500))).astype(np.uint16)
    image = read(
        make_file_bytes(
            intensity if sign > 0 else 16383 - intensity,
            BitsStored=14,
            SOPClassUID=uid.DigitalMammographyXRayImageStorageForProcessing,
            PhotometricInterpretation="MONOCHROME1" if sign > 0 else "MONOCHROME2",
            PixelIntensityRelationship="LIN",
            PixelIntensityRelationshipSign=sign,
        )
    )
    assert np.abs(image.pixels * (4000 / image.pixels.max()) - PIXELS).max() < 2


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"WindowCenter": [2000, 9], "WindowWidth": [401, 9]}, [0, 64, 128, 255]),
        ({"WindowCenter": 2000, "WindowWidth": 400, "VOILUTFunction": "SIGMOID"}, [0, 69, 128, 255]),
        (
            {"WindowCenter": 9, "WindowWidth": 9, "VOILUTSequence": make_lut(range(201), 1850)},
            [0, 64, 191, 255],
        ),
        (
            {"WindowCenter": 4100, "WindowWidth": 801, "RescaleSlope": 2, "RescaleIntercept": 100},
            [0, 64, 128, 255],
        ),
    ],
)
def test_display_table_follows_header(attributes, expected):
    assert read(make_file_bytes(**attributes)).display[[0, 1900, 2000, 4000]].tolist() == expected


def test_display_table_is_equal_for_both_polarities():
    one = read(
        make_file_bytes(
            4095 - PIXELS, PhotometricInterpretation="MONOCHROME1", WindowCenter=2096, WindowWidth=401
        )
    )
    two = read(make_file_bytes(WindowCenter=2000, WindowWidth=401))
    assert np.abs(one.display[one.pixels].astype(int) - two.display[two.pixels]).max() <= 1


def test_read_emits_no_warning_log_record_or_output(caplog, capfd):
    invalid_file = make_file_bytes(SpecificCharacterSet="ISO_IR 100").replace(b"ISO_IR 100", b"Secretname")
    invalid_file = invalid_file.replace(b"0.1\\0.1", b"SECRET-")
    with pytest.warns(UserWarning, match="Secretname"):
        pydicom.dcmread(io.BytesIO(invalid_file))
    caplog.clear()

    def read_error_message(_):
        with pytest.raises(InputError, match="ImagerPixelSpacing") as caught:
            read(invalid_file)
        return str(caught.value)

    with warnings.catch_warnings(record=True) as raised, caplog.at_level(logging.DEBUG, "pydicom"):
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            messages = "".join(pool.map(read_error_message, range(40)))
        assert warnings.filters == filters
    assert (raised, caplog.records, logging.getLogger("pydicom").filters) == ([], [], [])
    assert capfd.readouterr() == ("", "")
    assert "secret" not in messages.lower()


def test_read_of_corrupt_header_gives_image_or_error_without_identifiers():
    random = np.random.default_rng(0)
    for name in ("plain", "implicit", "voi table", "JPEGLosslessSV1", "JPEGLSLossless", "run-length"):
        for _ in range(60):
            damaged = np.frombuffer(ENCODED_FILES[name], np.uint8).copy()
            damaged[random.integers(132, 900, 3)] = random.integers(0, 256, 3)
            try:
                assert read(damaged.tobytes()).pixels.ndim == 2
            except InputError as error:
                assert NAME[:6].upper() not in str(error).upper() and PATIENT_ID not in str(error)


def test_read_decodes_real_files(data):
    directory = data / "dicom"
    digital = read(directory / "ge-presentation-jpeg-lossless.dcm")
    assert (digital.shape, digital.spacing_source) == ((3062, 2394), "Imager Pixel Spacing")
    assert digital.padding[0, 0] and digital.display[2653] == pytest.approx(128, abs=2)
    assert read(directory / "film-jpeg-12bit-no-spacing.dcm", 0.05).shape == (4664, 3064)
    with pytest.raises(InputError, match=r"74\.7"):
        read(directory / "ge-processing-header-only.dcm")
    brighter, darker = read(directory / "ge-processing-header-only.dcm", 0.1).pixels[0]
    assert brighter < darker  # intensities 1137 and 1130
