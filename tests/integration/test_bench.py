"""Reads the benchmark's source, so that its peers need not be installed."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

from mammocad import reference

ROOT = Path(__file__).parents[2]
SOURCES = {file.stem: file.read_text("utf-8") for file in ROOT.glob("bench/rows/*.py")}
MODULES = [
    "",
    "anatomy",
    "phantom",
    "estimators",
    *(m.name for m in pkgutil.iter_modules(reference.__path__)),
]
SETTINGS_FUNCTIONS = {"build_info", "get_num_threads", "set_num_threads"}


def list_public_functions():
    """Yield (module, name) for each function and estimator; the top-level module is ""."""
    for module_name in MODULES:
        module = import_module(f"mammocad.{module_name}".rstrip("."))
        for name in sorted(set(module.__all__) - SETTINGS_FUNCTIONS):
            if inspect.isfunction(getattr(module, name)) or module_name == "estimators":
                yield module_name, name


@pytest.mark.parametrize(("module", "name"), list(list_public_functions()))
def test_public_function_has_benchmark_row(module, name):
    title = f"{module}.{name}".lstrip(".")
    # A topic's file may build the title from the bare name.
    topic_source = SOURCES.get("cluster" if module == "estimators" else module, "")
    assert f'"{name}"' in topic_source or any(re.search(rf'"{title}[" ]', text) for text in SOURCES.values())
