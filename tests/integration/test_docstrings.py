import doctest
import importlib
import inspect
import pkgutil
import re

import pytest

import mammocad
from mammocad import reference

MODULES = [
    module.name
    for module in pkgutil.walk_packages(mammocad.__path__, "mammocad.")
    # Training needs PyTorch, and the wider cores may not run on this CPU.
    if not re.search(r"training|\._core|\.(export|restore)$", module.name)
    and not module.name.endswith("__main__")
]
KERNEL_MODULES = [f"mammocad.{module.name}" for module in pkgutil.iter_modules(reference.__path__)]


def test_docstring_examples_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("name", [name for name in KERNEL_MODULES if name in MODULES])
def test_every_public_kernel_has_an_example(name):
    functions = inspect.getmembers(importlib.import_module(name), inspect.isfunction)
    public = {key: f for key, f in functions if f.__module__ == name and not key.startswith("_")}
    assert public
    assert [key for key, f in public.items() if ">>>" not in (f.__doc__ or "")] == []
