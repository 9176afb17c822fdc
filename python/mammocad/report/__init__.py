"""Results as files: JSON and CSV here, pages in ``report.html``, DICOM objects in ``report.dicom``."""

from mammocad.report._result import Result
from mammocad.report._study import StudyReport
from mammocad.report._table import write_csv

__all__ = ["Result", "StudyReport", "write_csv"]
