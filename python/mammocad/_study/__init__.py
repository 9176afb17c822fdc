"""Study analysis: ``summarize_view`` needs one image's pixels, and ``combine_views`` needs none."""

from mammocad._study._combination import combine_views
from mammocad._study._detection import analyse_view, detect_study
from mammocad._study._reading import read_study
from mammocad._study._summary import ViewSummary, summarize_view
from mammocad._study._views import ViewResult, split_candidates

__all__ = [
    "ViewResult",
    "ViewSummary",
    "analyse_view",
    "combine_views",
    "detect_study",
    "read_study",
    "split_candidates",
    "summarize_view",
]
