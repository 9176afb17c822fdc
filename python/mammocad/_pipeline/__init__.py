"""The one path from a file to its result, and from a study's results to its reports. It writes no file."""

from mammocad._pipeline._settings import Settings
from mammocad._pipeline._source import (
    ImageOutputs,
    OpenedSource,
    analyse_source,
    describe_failure,
    open_source,
)
from mammocad._pipeline._study import StudyImage, StudyOutputs, analyse_study

__all__ = [
    "ImageOutputs",
    "OpenedSource",
    "Settings",
    "StudyImage",
    "StudyOutputs",
    "analyse_source",
    "analyse_study",
    "describe_failure",
    "open_source",
]
