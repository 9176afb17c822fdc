"""What a DICOM header states that an image is: the grounds for rejecting it, and the notes on it."""

import math
import re
from contextlib import suppress

from pydicom import Dataset

from mammocad._support.errors import InputError
from mammocad.findings import Note
from mammocad.io._codecs import LOSSY_NOTE, STRONG_COMPRESSION_RATIO
from mammocad.io._dicom.header import (
    get_items,
    get_number,
    get_numbers,
    get_shape,
    get_sop_class,
    get_text,
    is_raw,
)
from mammocad.io._dicom.projection import DESCRIPTION_KEYWORDS, get_words, parse_projection
from mammocad.io._dicom.spacing import parse_magnification
from mammocad.io._source import DamagedFile, NotAnImage
from mammocad.mammogram import check_size

# Digitised film and computed radiography have general modalities.
_MODALITIES = {"MG", "RG", "OT", "CR", "DX", "SC", ""}
_MODALITY_NAMES = {"US": "ultrasound (US)", "PT": "PET", "NM": "nuclear medicine"}
_CLASS_MODALITIES = {"CT Image": "CT", "MR Image": "MR", "Ultrasound": "US"}

_BREAST = r"\w*(BREAST|MAMM|AXILLA)\w*|MAMAS?|SEINS?|BRUST|BORST|76752008|80248007|73056007|T 040\w\w"
# Mammography units also radiograph small parts. They may state the breast in any language, or as CHEST.
_NOT_BREAST = (
    r"HAND|FINGER|THUMB|WRIST|ELBOW|ARM|FOOT|TOE|ANKLE|KNEE|LEG|HIP|EXTREMITY|SHOULDER|SKULL|HEAD|JAW|NECK"
    r"|\w*SPINE|ABDOMEN|PELVIS"
)
_SPECIMEN = r"SPECIMENS?|127457009|G 8310|PR(A|Ä|AE)PARAT"
_PHANTOM = r"PHANTOMS?|QC|QUALITY CONTROL|FLAT ?FIELD|CALIBRATION"
_TOMOSYNTHESIS = r"TOMO|TOMOSYNTH\w*|DBT|\w*3D"
_TOMOSYNTHESIS_PART = r"PROJ\w*|RECON\w*|SLICES?|SLABS?|PLANES?|VOL|VOLUME"
_SYNTHETIC = r"GENERATED 2D|TOMO 2D|C ?VIEW|V ?PREVIEW|S ?VIEW|(INTELLIGENT|INSIGHT) 2D|SYNTHE\w+"
_STEREOTACTIC = r"STEREO\w*|PREFIRE|POSTFIRE|POSTBIOPSY|POSTMARKER"
_MIN_MAGNIFICATION = 1.3  # contact views have up to about 1.15, and magnification stands 1.5 to 2

_NOTE_MESSAGES = {
    "implant": "the breast has an implant",
    "implant_displaced": "it is an implant-displaced view",
    "magnification_view": "it is a magnification view",
    "spot_compression": "it is a spot compression view",
    "stereotactic_view": "it is a stereotactic or biopsy view",
    "special_view": "it is a rolled, tangential, cleavage or axillary view",
    "partial_view": "it is a partial view of the breast",
    "synthetic_2d": "it is a 2-D view synthesised from tomosynthesis",
    "raw_image": "it is a raw (FOR PROCESSING) image",
}


def check_mammogram(header: Dataset) -> None:
    """Reject, by name, anything but one 2-D X-ray image of a breast within the size limit."""
    sop_class = get_sop_class(header)
    class_name = sop_class.name if sop_class.keyword else ""
    if "Rows" not in header or "Columns" not in header:
        if "Image" in class_name or not (class_name or "SeriesInstanceUID" in header):
            raise DamagedFile(
                "the header ends before it describes an image: the file is truncated or damaged"
            )
        raise NotAnImage(f"it is a DICOM object without an image ({class_name or 'of a private class'})")

    class_modalities = (code for word, code in _CLASS_MODALITIES.items() if word in class_name)
    modality = next(class_modalities, get_text(header, "Modality"))
    if modality not in _MODALITIES:
        name = _MODALITY_NAMES.get(modality, modality[:16])
        raise InputError(f"the modality is {name}, not mammography", "other_modality")
    if _is_tomosynthesis(header, class_name):
        raise InputError("it is tomosynthesis; only 2-D mammograms can be analysed", "tomosynthesis")
    if (frame_count := get_number(header, "NumberOfFrames", 1)) > 1:
        raise InputError(
            f"it has {frame_count:g} frames, as tomosynthesis does; only 2-D mammograms can be analysed",
            "multiple_frames",
        )
    _check_contrast(header)
    _check_subject(header, modality)
    if not all(shape := get_shape(header)):
        raise DamagedFile("the image has no pixels")
    check_size(shape)


def collect_notes(header: Dataset) -> list[Note]:
    """Return a note for each stated property that the accuracy measurements do not cover."""
    words = get_words(header, "ImageType", *DESCRIPTION_KEYWORDS)
    codes = set(parse_projection(header).modifiers)
    with suppress(InputError):  # an invalid value is reported with the spacing, if that depends on it
        codes |= {"magnification_view"} if parse_magnification(header) >= _MIN_MAGNIFICATION else set()
    conditions = {
        "implant": get_text(header, "BreastImplantPresent") == "YES" or _contains_word(words, "IMPLANTS?"),
        "stereotactic_view": _contains_word(words, _STEREOTACTIC) or "BiopsyTargetSequence" in header,
        "partial_view": get_text(header, "PartialView") == "YES",
        "synthetic_2d": _contains_word(words, _SYNTHETIC),
        "raw_image": is_raw(header),
    }
    notes = [
        Note(code, f"{message}; accuracy was not measured on such images")
        for code, message in _NOTE_MESSAGES.items()
        if code in codes or conditions.get(code)
    ]
    with suppress(InputError):
        ratio = math.prod(get_numbers(header, "LossyImageCompressionRatio"))
        if ratio >= STRONG_COMPRESSION_RATIO and get_text(header, "LossyImageCompression") != "00":
            notes.append(LOSSY_NOTE)
    return notes


def _contains_word(words: str, pattern: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", words))


def _is_tomosynthesis(header: Dataset, class_name: str) -> bool:
    if "Tomosynthesis" in class_name or "Breast Projection" in class_name:
        return True
    image_type, description = get_words(header, "ImageType"), get_words(header, *DESCRIPTION_KEYWORDS)
    if _contains_word(image_type, _SYNTHETIC):
        return False
    if _contains_word(image_type, f"{_TOMOSYNTHESIS}|VOLUME"):
        return True
    if _contains_word(description, f"{_SYNTHETIC}|2D"):
        return False
    if get_text(header, "VolumetricProperties") in ("VOLUME", "SAMPLED") or get_text(header, "TomoClass"):
        return True
    # The conventional views of a combined study may carry the study's name, such as "Screening with tomo".
    return _contains_word(description, _TOMOSYNTHESIS) and (
        _contains_word(description, _TOMOSYNTHESIS_PART) or "Secondary Capture" in class_name
    )


def _check_contrast(header: Dataset) -> None:
    """Of a contrast-enhanced study, only the low-energy images look like mammograms."""
    for words in (get_words(header, "ImageType"), get_words(header, *DESCRIPTION_KEYWORDS)):
        # "DES", dual-energy subtraction, is also a French word, but never the last one.
        if _contains_word(words, r"SUBTRACT\w*|RECOMBIN\w*|ADDITION|DES$|IODINE"):
            raise InputError(
                "it is a contrast subtraction (recombined) image; analyse the low-energy image",
                "subtraction_image",
            )
        if _contains_word(words, "HIGH ENERGY"):
            raise InputError(
                "it is the high-energy image of a contrast study; analyse the low-energy image",
                "high_energy_image",
            )
        if _contains_word(words, "LOW ENERGY"):
            return


def _check_subject(header: Dataset, modality: str) -> None:
    """Reject specimens, phantoms and other anatomy."""
    regions = get_items(header, "AnatomicRegionSequence")
    texts = [get_words(header, "ImageType", "BodyPartExamined", "ViewPosition", *DESCRIPTION_KEYWORDS)]
    texts += [
        get_words(item, "CodeValue", "CodeMeaning")
        for item in regions + get_items(header, "ViewCodeSequence")
    ]
    words = " ".join(texts)
    if _contains_word(words, _SPECIMEN) or get_items(header, "SpecimenDescriptionSequence"):
        raise InputError("it is a specimen radiograph, not a mammogram", "specimen")
    flags = get_text(header, "QualityControlImage"), get_text(header, "QualityControlSubject")
    if "YES" in flags or _contains_word(words, _PHANTOM):
        raise InputError("it is a quality control image of a phantom, not a mammogram", "phantom")

    parts = [("BodyPartExamined", get_words(header, "BodyPartExamined"))]
    parts += [("AnatomicRegionSequence", get_words(item, "CodeMeaning", "CodeValue")) for item in regions]
    for keyword, part in parts:
        if (
            part
            and not _contains_word(part, _BREAST)
            and (modality != "MG" or _contains_word(part, _NOT_BREAST))
        ):
            raise InputError(f"{keyword} is {part[:32]}, not BREAST", "other_anatomy")
