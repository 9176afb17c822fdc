"""The attributes, UIDs and encoding that all DICOM outputs share."""

import hashlib
import io
import os
import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

import mammocad
from mammocad.findings import Finding
from mammocad.io import atomic_write
from mammocad.io._silence import suppress_parser_output

NOTICE = "Research software, not a medical device"

Code = tuple[str, str, str]
"""Code value, coding scheme designator and code meaning."""


def build_item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def create_object(class_uid: str, modality: str, study_attributes: Mapping[str, str]) -> Dataset:
    """Return the patient, study, series and equipment modules. ``finalise_object`` adds UIDs and times."""
    return build_item(
        **study_attributes,
        SOPClassUID=class_uid,
        Modality=modality,
        SeriesNumber=900,
        InstanceNumber=1,
        SeriesDescription=f"mammocad. {NOTICE}",
        Manufacturer="mammocad",
        SoftwareVersions=mammocad.__version__,
    )


def finalise_object(dataset: Dataset, *time_prefixes: str) -> Dataset:
    """Derive the UIDs from all of the content, so that a PACS stores a result that is sent twice once.

    Then set the current date and time in the attributes that start with ``time_prefixes``.
    """
    digest, is_ascii = hashlib.sha256(), True
    for element in dataset.iterall():
        value = len(element.value) if element.VR == "SQ" else element.value
        content = value if isinstance(value, bytes) else str(value).encode(errors="replace")
        is_ascii &= isinstance(value, bytes) or content.isascii()
        digest.update(b"%d %d %b" % (element.tag, len(content), content))
    if not is_ascii:
        dataset.SpecificCharacterSet = "ISO_IR 192"
    now = datetime.now()
    for prefix in ("InstanceCreation", *time_prefixes):
        dataset.update(build_item(**{f"{prefix}Date": f"{now:%Y%m%d}", f"{prefix}Time": f"{now:%H%M%S}"}))
    dataset.preamble = bytes(128)
    dataset.file_meta = FileMetaDataset(
        build_item(
            FileMetaInformationGroupLength=0,  # pydicom computes it, if it is present
            FileMetaInformationVersion=b"\0\1",
            TransferSyntaxUID=uid.ExplicitVRLittleEndian,
            MediaStorageSOPClassUID=dataset.SOPClassUID,
            ImplementationClassUID=uid.PYDICOM_IMPLEMENTATION_UID,
        )
    )
    assign_uids(dataset, digest.hexdigest())
    return dataset


def assign_uids(dataset: Dataset, content_key: str) -> None:
    instance = uuid.uuid5(uuid.NAMESPACE_OID, content_key)
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid.UID(f"2.25.{instance.int}")
    dataset.SeriesInstanceUID = f"2.25.{uuid.uuid5(instance, 'series').int}"


def convert_points(points: Any, shape: tuple[int, int]) -> list[float]:
    """Convert ``(row, col)`` points to DICOM's flat column, row pairs, clipped to the image."""
    return np.clip(np.reshape(points, (-1, 2)) + 0.5, 0, shape)[:, ::-1].ravel().tolist()


def build_ring(finding: Finding, radius_mm: float, spacing_mm: tuple[float, float]) -> np.ndarray:
    """Return a closed polygon that approximates a circle around ``finding``."""
    angles = np.arange(49) % 48 * (2 * np.pi / 48)
    offsets = np.column_stack([np.sin(angles), np.cos(angles)]) * radius_mm / spacing_mm
    return np.array([finding.row, finding.col]) + offsets


def encode(dataset: Dataset) -> bytes:
    content = io.BytesIO()
    with suppress_parser_output():
        dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()


def save(dataset: Dataset, path: str | os.PathLike[str], permissions: int = 0o600) -> None:
    """Write a DICOM object atomically.

    Args:
        dataset: The object.
        path: The file to write.
        permissions: The file mode, before the umask. The default is private: the object names the patient.

    Raises:
        OSError: The file cannot be written.
    """
    with atomic_write(path, permissions=permissions) as file:
        file.write(encode(dataset))
