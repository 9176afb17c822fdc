"""Detection methods: the protocol that they implement, and the functions that run any of them."""

from mammocad.methods._detector import Detector
from mammocad.methods._options import NoOptions
from mammocad.methods._protocol import Detection, Example, Method, TrainingContext
from mammocad.methods._registry import METHODS, ModelLike, detect, get, malignancy, prepare
from mammocad.methods._trainable import TrainableMethod

__all__ = [
    "METHODS",
    "Detection",
    "Detector",
    "Example",
    "Method",
    "ModelLike",
    "NoOptions",
    "TrainableMethod",
    "TrainingContext",
    "detect",
    "get",
    "malignancy",
    "prepare",
]
