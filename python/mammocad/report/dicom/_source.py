"""What the DICOM writers need to know about a source image."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset, dcmread

from mammocad._support.errors import InputError
from mammocad.findings import Report
from mammocad.io import read_header
from mammocad.io._dicom import header as dicom
from mammocad.io._source import Source, annotate_errors, open_source
from mammocad.io.view import VIEW_CODES, View, parse_view
from mammocad.report._result import list_source_uids
from mammocad.report.dicom._dataset import Code, build_item

_UID_KEYWORDS = "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"
_DATE = r"[12]\d{3}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_TIME = r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?"
# A value is copied only if it matches its pattern: anonymisers leave values such as a date of 00000000.
_STUDY_PATTERNS = {
    "PatientName": ".*",
    "PatientID": ".*",
    "PatientBirthDate": _DATE,
    "PatientSex": "[MFO]",
    "StudyInstanceUID": ".*",
    "StudyDate": _DATE,
    "StudyTime": _TIME,
    "StudyID": r"[^\\]{,16}",
    "AccessionNumber": r"[^\\]{,16}",
    "ReferringPhysicianName": r"[^\\]{,64}",
}
_DISPLAY_KEYWORDS = (
    *("PresentationLUTShape", "ModalityLUTSequence", "SoftcopyVOILUTSequence", "ICCProfile"),
    *("RescaleSlope", "RescaleIntercept", "RescaleType"),
)
_PRIVATE_BLOCK = 0x0071, "mammocad"


@dataclass(frozen=True)
class Acquisition:
    """The rows of an image library entry (TID 4020) beyond laterality, study date and pixel spacing."""

    view_code: Code | None = None
    view_modifiers: tuple[Code, ...] = ()
    orientation: tuple[str, ...] = ()  # row, column
    content_date: str = ""
    content_time: str = ""
    primary_angle: float | None = None
    secondary_angle: float | None = None


@dataclass(frozen=True)
class SourceReference:
    """A source image without its pixels. It identifies the patient, so only DICOM objects may store it.

    Attributes:
        study_attributes: The patient and study attributes to copy, by keyword.
        display: The attributes that restate the image's rescale, window and polarity in a presentation state.
    """

    study_attributes: dict[str, str]
    series_uid: str
    class_uid: str
    instance_uid: str
    shape: tuple[int, int]
    view: View
    acquisition: Acquisition
    display: Dataset
    source_uids: tuple[str, ...] = ()

    @staticmethod
    def read(source: Source, report: Report | None = None) -> "SourceReference":
        """Parse a header; raise ``InputError`` if it cannot be referred to or does not match ``report``."""
        header = read_header(source)
        with annotate_errors(source):
            if header is None:
                raise InputError("it is not DICOM, so no DICOM object can refer to it", "not_referable")
            for keyword in _UID_KEYWORDS:
                if not re.fullmatch(r"[\w.-]+", str(header.get(keyword) or ""), re.A):
                    message = f"it has no usable {keyword}, so no DICOM object can refer to it"
                    raise InputError(message, "not_referable")
            if not all(shape := dicom.get_shape(header)):
                raise InputError("it is not an image", "not_referable")
            if report and report.shape != shape:
                raise InputError(f"the report is of another image: its shape is {report.shape}, not {shape}")
            view = parse_view(header)
            return SourceReference(
                _copy_study_attributes(header),
                str(header.SeriesInstanceUID),
                str(header.SOPClassUID),
                str(header.SOPInstanceUID),
                shape,
                view,
                _parse_acquisition(header, view),
                _copy_display(header),
                list_source_uids(header),
            )

    @staticmethod
    def read_presentation_state(source: Source, view: View) -> "SourceReference":
        """Recover the reference from an earlier run's presentation state, when the image may be gone."""
        with annotate_errors(source), open_source(source) as file:
            state = dcmread(file)
            series = state.ReferencedSeriesSequence[0]
            image = series.ReferencedImageSequence[0]
            cols, rows = state.DisplayedAreaSelectionSequence[0].DisplayedAreaBottomRightHandCorner
            try:
                text = state.get_private_item(_PRIVATE_BLOCK[0], 0, _PRIVATE_BLOCK[1]).value
                acquisition = Acquisition(*_freeze(json.loads(text)))
            except KeyError:  # written by 0.1.0
                acquisition = _parse_acquisition(Dataset(), view)
            return SourceReference(
                _copy_study_attributes(state),
                str(series.SeriesInstanceUID),
                str(image.ReferencedSOPClassUID),
                str(image.ReferencedSOPInstanceUID),
                (rows, cols),
                view,
                acquisition,
                Dataset({state[name].tag: state[name] for name in _DISPLAY_KEYWORDS if name in state}),
            )

    def store_acquisition(self, state: Dataset) -> None:
        """Add what ``read_presentation_state`` cannot recover from standard attributes."""
        text = json.dumps(list(vars(self.acquisition).values()))
        state.private_block(*_PRIVATE_BLOCK, create=True).add_new(0, "UT", text)

    def build_instance_item(self) -> Dataset:
        return build_item(ReferencedSOPClassUID=self.class_uid, ReferencedSOPInstanceUID=self.instance_uid)


def _freeze(value: Any) -> Any:
    return tuple(map(_freeze, value)) if isinstance(value, list) else value


def _get_valid_text(header: Dataset, keyword: str, pattern: str) -> str:
    text = str(header.get(keyword) or "")
    return text if re.fullmatch(pattern, text) else ""


def _copy_study_attributes(header: Dataset) -> dict[str, str]:
    attributes = {
        keyword: _get_valid_text(header, keyword, form) for keyword, form in _STUDY_PATTERNS.items()
    }
    if header.get("IssuerOfPatientID"):
        attributes["IssuerOfPatientID"] = str(header.IssuerOfPatientID)
    return attributes


def _parse_code(item: Dataset) -> Code | None:
    lengths = {"CodeValue": 16, "CodingSchemeDesignator": 16, "CodeMeaning": 64}
    value, scheme, meaning = (_get_valid_text(item, name, rf"[^\\]{{,{n}}}") for name, n in lengths.items())
    return (value, scheme, meaning or value) if value and scheme else None


def _parse_acquisition(header: Dataset, view: View) -> Acquisition:
    view_item = next(iter(dicom.get_items(header, "ViewCodeSequence")), Dataset())
    view_code = _parse_code(view_item)
    if view.position:
        view_code = VIEW_CODES[view.position][0], "SCT", VIEW_CODES[view.position][2]
    orientation = tuple(map(str, dicom.get_values(header, "PatientOrientation")))
    angles: list[float | None] = [None, None]
    for index, keyword in enumerate(("PositionerPrimaryAngle", "PositionerSecondaryAngle")):
        with suppress(InputError, IndexError):
            angles[index] = dicom.get_numbers(header, keyword)[0]
    return Acquisition(
        view_code,
        tuple(filter(None, map(_parse_code, dicom.get_items(view_item, "ViewModifierCodeSequence")))),
        orientation if len(orientation) == 2 and all(orientation) else (),
        _get_valid_text(header, "ContentDate", _DATE),
        _get_valid_text(header, "ContentTime", _TIME),
        *angles,
    )


def _copy_display(header: Dataset) -> Dataset:
    if not dicom.get_text(header, "PhotometricInterpretation").startswith("MONOCHROME"):
        from PIL import ImageCms

        profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
        profile[24:36] = bytes.fromhex(
            "07d0 0001 0001 0000 0000 0000"
        )  # its creation time would alter the UID
        return build_item(ICCProfile=bytes(profile))
    display = build_item(PresentationLUTShape="INVERSE" if dicom.is_monochrome1(header) else "IDENTITY")
    if table := _copy_lut(header, "ModalityLUTSequence"):
        table.ModalityLUTType = "US"
        display.ModalityLUTSequence = [table]
    elif header.get("RescaleSlope") and header.get("RescaleIntercept") is not None:
        with suppress(InputError):
            for keyword in ("RescaleSlope", "RescaleIntercept"):
                setattr(display, keyword, f"{dicom.get_number(header, keyword, 0):.10g}")
            display.RescaleType = "US"
    if table := _copy_lut(header, "VOILUTSequence"):  # a table or a window, never both
        display.SoftcopyVOILUTSequence = [build_item(VOILUTSequence=[table])]
    elif window := dicom.get_window(header):
        centre, width, function = window
        display.SoftcopyVOILUTSequence = [
            build_item(WindowCenter=f"{centre:.10g}", WindowWidth=f"{width:.10g}", VOILUTFunction=function)
        ]
    return display


def _copy_lut(header: Dataset, keyword: str) -> Dataset | None:
    """Return the first table of a LUT sequence, if usable, in the 16 bits that a presentation state needs."""
    with suppress(AttributeError, IndexError, KeyError, TypeError, ValueError):
        source = header[keyword].value[0]
        entries, first = dicom.read_lut_entries(header, source), source.LUTDescriptor[1]
        if keyword == "VOILUTSequence":
            entries = entries * 65535 // max(entries.max(), 1)
        table = Dataset()
        table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries) % 65536, first, 16])
        table.add_new("LUTData", "OW", entries.astype("<u2").tobytes())
        return table
    return None
