"""What the header states about an image: rejections, notes, side, view and orientation."""

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid

from dicom_files import make_dataset, make_file_bytes, make_pixels
from mammocad import InputError, Mammogram, read
from mammocad.io.view import read_view


def build_codes(value, meaning="", **attributes):
    item = Dataset()
    item.update({"CodeValue": value, "CodeMeaning": meaning, **attributes})
    return [item]


def build_modified_view(value):
    return {"ViewCodeSequence": build_codes("399162004", ViewModifierCodeSequence=build_codes(value))}


SECONDARY_CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}


@pytest.mark.parametrize(
    ("attributes", "code"),
    [
        ({"ImageType": r"DERIVED\PRIMARY\TOMO\RIGHT"}, "tomosynthesis"),
        ({"ImageType": r"ORIGINAL\PRIMARY\TOMO_PROJ"}, "tomosynthesis"),
        ({"ImageType": r"ORIGINAL\PRIMARY\TOMO_SCOUT"}, "tomosynthesis"),
        ({"VolumetricProperties": "VOLUME"}, "tomosynthesis"),
        ({"TomoClass": "TOMOSYNTHESIS"}, "tomosynthesis"),
        ({"SeriesDescription": "ROUTINE3D_VOL_RCC"}, "tomosynthesis"),
        ({"SeriesDescription": "L CC Tomosynthesis Reconstruction"}, "tomosynthesis"),
        ({"SeriesDescription": "L CC Tomo", **SECONDARY_CAPTURE}, "tomosynthesis"),
        ({"NumberOfFrames": 2}, "multiple_frames"),
        ({"ImageType": r"DERIVED\PRIMARY\POST_CONTRAST\SUBTRACTION"}, "subtraction_image"),
        ({"ImageType": r"DERIVED\PRIMARY\\RECOMBINED"}, "subtraction_image"),
        ({"SeriesDescription": "L CC DES"}, "subtraction_image"),
        ({"ImageType": r"ORIGINAL\PRIMARY\POST_CONTRAST\\HIGH_ENERGY"}, "high_energy_image"),
        ({"ViewCodeSequence": build_codes("127457009")}, "specimen"),
        ({"ViewCodeSequence": build_codes("G-8310")}, "specimen"),
        ({"ViewPosition": "SPECIMEN"}, "specimen"),
        ({"SeriesDescription": "L Specimen"}, "specimen"),
        ({"QualityControlImage": "YES"}, "phantom"),
        ({"SeriesDescription": "Flat Field"}, "phantom"),
        (
            {"Modality": "DX", "AnatomicRegionSequence": build_codes("T-11501", "Cervical spine")},
            "other_anatomy",
        ),
        ({"Modality": "CR", "BodyPartExamined": "CHEST"}, "other_anatomy"),
        ({"BodyPartExamined": "HAND"}, "other_anatomy"),
        ({"Modality": "CT"}, "other_modality"),
    ],
)
def test_read_rejects_other_image_types_with_code(attributes, code):
    with pytest.raises(InputError) as caught:
        read(make_file_bytes(**attributes))
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("attributes", "codes"),
    [
        ({}, []),
        ({"SeriesDescription": "Screening with tomo", "ProtocolName": "L CC Combo"}, []),
        ({"SeriesDescription": "Radiographie des seins", "BodyPartExamined": "SEIN", "Modality": "CR"}, []),
        ({"Modality": "DX", "AnatomicRegionSequence": build_codes("76752008")}, []),
        ({"ImageType": r"ORIGINAL\PRIMARY\POST_CONTRAST\\LOW_ENERGY", "ProtocolName": "Subtraction"}, []),
        ({"BreastImplantPresent": "NO", "QualityControlImage": "NO", "PartialView": "NO"}, []),
        ({"EstimatedRadiographicMagnificationFactor": 1.07}, []),
        ({"LossyImageCompression": "01", "LossyImageCompressionRatio": 10}, []),
        ({"LossyImageCompression": "01", "LossyImageCompressionRatio": 40}, ["lossy_compression"]),
        ({"BreastImplantPresent": "YES"}, ["implant"]),
        (build_modified_view("399209000"), ["implant_displaced"]),
        ({"ViewPosition": "CCID"}, ["implant_displaced"]),
        (build_modified_view("399163009"), ["magnification_view"]),
        ({"EstimatedRadiographicMagnificationFactor": 1.8}, ["magnification_view"]),
        ({"SeriesDescription": "L SMCC"}, ["magnification_view", "spot_compression"]),
        (build_modified_view("R-102D7"), ["spot_compression"]),
        ({"PaddleDescription": "7.5CM SPOT"}, ["spot_compression"]),
        (build_modified_view("399197002"), ["special_view"]),
        ({"ImageType": r"ORIGINAL\PRIMARY\STEREO_MINUS"}, ["stereotactic_view"]),
        ({"ImageType": r"ORIGINAL\PRIMARY\POSTFIRE_PLUS"}, ["stereotactic_view"]),
        ({"PartialView": "YES"}, ["partial_view"]),
        ({"ImageType": r"DERIVED\PRIMARY\TOMOSYNTHESIS\GENERATED_2D"}, ["synthetic_2d"]),
        ({"ImageType": r"DERIVED\PRIMARY\TOMO_2D\LEFT"}, ["synthetic_2d"]),
        ({"PresentationIntentType": "FOR PROCESSING"}, ["raw_image"]),
    ],
)
def test_read_adds_notes_from_header(attributes, codes):
    assert [note.code for note in read(make_file_bytes(**attributes)).notes] == codes


def test_read_notes_strong_compression_from_stream():
    pixels = (make_pixels((256, 256)) >> 4).astype(np.uint8)
    for quality, codes in ((75, []), (30, ["lossy_compression"])):
        assert [note.code for note in read(imagecodecs.jpeg8_encode(pixels, quality), 0.1).notes] == codes
    for psnr, codes in ((60, []), (25, ["lossy_compression"])):
        stream = imagecodecs.jpeg2k_encode(pixels, psnr, codecformat="j2k", reversible=False)
        image = read(make_file_bytes(pixels, syntax=uid.JPEG2000, stream=stream))
        assert [note.code for note in image.notes] == codes


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"ImageLaterality": "R", "ViewPosition": "MLO"}, ("R", "MLO")),
        ({"Laterality": "L", "ViewCodeSequence": build_codes("R-10242")}, ("L", "CC")),
        ({"AcquisitionDeviceProcessingDescription": "R MAMMOGRAPHY,MLO", "Laterality": "R"}, ("R", "MLO")),
        ({"AcquisitionDeviceProcessingDescription": "LMLO"}, ("L", "MLO")),
        ({"SeriesDescription": "Right CC"}, ("R", "CC")),
        ({"SeriesDescription": "LML"}, ("L", "ML")),
        ({"SeriesDescription": "LMO"}, (None, "LMO")),
        ({"SeriesDescription": "R CC", "ImageLaterality": "L", "ViewPosition": "MLO"}, ("L", "MLO")),
        ({"SeriesDescription": "Bilateral CC and MLO"}, (None, None)),
        ({"SeriesDescription": "L CC", "ImageLaterality": "B"}, (None, "CC")),
    ],
)
def test_read_fills_in_laterality_and_view(attributes, expected):
    content = make_file_bytes(**{"ImageLaterality": None, "ViewPosition": None} | attributes)
    image, view = read(content), read_view(content)
    assert (image.laterality, image.view) == (view.laterality or None, view.position or None) == expected


@pytest.mark.parametrize(("side", "down", "up"), [("L", "FR", "HL"), ("L", "R", "L"), ("R", "L", "R")])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_quarter_turns_undo_stated_rotation(side, down, up, is_mirrored, turns):
    right, left = ("P", "A") if is_mirrored else ("A", "P")
    for _ in range(turns):  # np.rot90 moves the right edge to the top
        right, down, left, up = down, left, up, right
    assert (
        read(make_dataset(ImageLaterality=side, PatientOrientation=[right, down])).quarter_turns == -turns % 4
    )


@pytest.mark.parametrize("orientation", [None, "MLO", r"A\P", r"L\F"])
def test_quarter_turns_are_unknown_without_valid_orientation(orientation):
    assert read(make_dataset(PatientOrientation=orientation)).quarter_turns is None


def test_mammogram_normalises_and_checks_side_and_view():
    image = Mammogram(make_pixels(), 0.1, laterality="left", view="mlo")
    assert (image.laterality, image.view) == ("L", "MLO")
    for name, value in {"laterality": "B", "view": 3, "quarter_turns": 90, "polarity": "negative"}.items():
        with pytest.raises(InputError, match=f"{name} must be .*{value}"):
            Mammogram(make_pixels(), 0.1, **{name: value})
