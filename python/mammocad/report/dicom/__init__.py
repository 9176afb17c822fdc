"""Results for a PACS, as pydicom Datasets. Unlike the other reports, they identify the patient."""

from mammocad.report.dicom._dataset import save
from mammocad.report.dicom._presentation import presentation_state
from mammocad.report.dicom._structured import structured_report

__all__ = ["presentation_state", "save", "structured_report"]
