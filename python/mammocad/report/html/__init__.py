"""Self-contained HTML pages."""

from mammocad.report.html._study_page import study_page

__all__ = ["study_page"]
