"""Finds microcalcifications and masses in mammograms, on the CPU. Research software, not a medical device.

Names load on first use, so that ``import mammocad.morphology`` costs NumPy and the core, nothing more.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mammocad._study import detect_study as detect_study
    from mammocad._study import read_study as read_study
    from mammocad._support.errors import InputError as InputError
    from mammocad._support.runtime import build_info as build_info
    from mammocad._support.runtime import get_num_threads as get_num_threads
    from mammocad._support.runtime import set_num_threads as set_num_threads
    from mammocad.evaluation import evaluate as evaluate
    from mammocad.evaluation import train as train
    from mammocad.findings import Finding as Finding
    from mammocad.findings import Note as Note
    from mammocad.findings import Report as Report
    from mammocad.io import read as read
    from mammocad.mammogram import Mammogram as Mammogram
    from mammocad.methods import detect as detect
    from mammocad.methods import malignancy as malignancy
    from mammocad.model import Model as Model
    from mammocad.study import Study as Study

__version__ = "0.2.0"

_HOMES = {
    "build_info": "_support.runtime",
    "get_num_threads": "_support.runtime",
    "set_num_threads": "_support.runtime",
    "InputError": "_support.errors",
    "Finding": "findings",
    "Note": "findings",
    "Report": "findings",
    "Mammogram": "mammogram",
    "Model": "model",
    "read": "io",
    "detect": "methods",
    "malignancy": "methods",
    "Study": "study",
    "read_study": "_study",
    "detect_study": "_study",
    "train": "evaluation",
    "evaluate": "evaluation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    try:
        return import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{__name__}.{name}":
            raise
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from None


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
