"""Training a method on a data set, and scoring any method on one."""

from mammocad.evaluation._evaluate import evaluate
from mammocad.evaluation._results import Evaluation
from mammocad.evaluation._train import train

__all__ = ["Evaluation", "evaluate", "train"]
