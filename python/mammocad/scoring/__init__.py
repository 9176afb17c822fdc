"""Hit rules, metrics, confidence intervals and splits. It needs neither scikit-learn nor matplotlib."""

from mammocad.scoring._froc import Froc, MatchCounts, count_matches
from mammocad.scoring._hits import HitRule, dice, within
from mammocad.scoring._intervals import Bootstrap, Estimate
from mammocad.scoring._metrics import Confusion, auc, calibration_error, roc
from mammocad.scoring._splits import Split

__all__ = [
    "Bootstrap",
    "Confusion",
    "Estimate",
    "Froc",
    "HitRule",
    "MatchCounts",
    "Split",
    "auc",
    "calibration_error",
    "count_matches",
    "dice",
    "roc",
    "within",
]
