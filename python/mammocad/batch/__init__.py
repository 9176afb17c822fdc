"""Analysis of many files. A bad file never stops the others, and an interrupted run resumes."""

from mammocad.batch._run import Summary, run

__all__ = ["Summary", "run"]
