"""Resolves the methods, models and options of an evaluation into its entries."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mammocad import methods
from mammocad._support.errors import InputError
from mammocad.datasets import Case
from mammocad.evaluation._marks import Marks, read_marks
from mammocad.methods import Detector, Method, TrainableMethod
from mammocad.methods._options import as_dict, build
from mammocad.methods._trainable import Trainer
from mammocad.model import Model

Entry = Detector | Trainer | Marks
"""A method that is ready, one to be trained in each fold, or marks that were made elsewhere."""


def build_entries(
    provided: Any, model: Any, options: Any, cases: Sequence[Case], can_train: bool
) -> dict[str, Entry]:
    """Return the entries by label. Each model goes to its method, and each option to those that have it."""
    requested = [each if _is_marks_file(each) else methods.get(each) for each in _as_list(provided)]
    runnable = [each for each in requested if isinstance(each, Method)]
    if not requested:
        raise InputError("name at least one method")
    shipped = model == "shipped"
    models = [
        each if isinstance(each, Model) else Model.load(each) for each in _as_list(None if shipped else model)
    ]
    for each in models:
        if each.method not in {method.name for method in runnable}:
            raise InputError(f"a model belongs to the method {each.method}, which is not being evaluated")
    options = as_dict(options)
    known = [name for method in runnable for name in _list_option_names(method)]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"there is no option {unknown[0]!r}; the choices are {', '.join(known) or 'none'}")

    entries: list[Entry] = []
    for method in requested:
        if not isinstance(method, Method):
            entries += read_marks(Path(method), cases)
            continue
        method_options = {
            name: value for name, value in options.items() if name in _list_option_names(method)
        }
        method_models = [each for each in models if each.method == method.name]
        if isinstance(method, TrainableMethod) and can_train and not method_models and not shipped:
            entries.append(Trainer(method, build(method.options_type, method_options, {})))
        else:
            entries += [methods.prepare(method, each, method_options) for each in method_models or (None,)]
    return _assign_labels(entries)


def describe_entry(entry: Entry) -> dict[str, Any]:
    """Return the provenance of ``entry`` for ``results.json``."""
    if isinstance(entry, Marks):
        return {"marks": entry.path.name}
    model = "trained in each fold" if isinstance(entry, Trainer) else entry.fingerprint
    return {"method": entry.method.name, "model": model, "options": as_dict(entry.options)}


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _is_marks_file(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (
        isinstance(value, str) and value.lower().endswith((".csv", ".tsv", ".txt"))
    )


def _list_option_names(method: Method[Any]) -> list[str]:
    return [field.name for field in dataclasses.fields(method.options_type)]


def _assign_labels(entries: Sequence[Entry]) -> dict[str, Entry]:
    labelled: dict[str, Entry] = {}
    for entry in entries:
        label = name = entry.name if isinstance(entry, Marks) else entry.method.name
        if label in labelled and isinstance(entry, Marks):
            label = name = f"{name} in {entry.path.name}"
        copy = 1
        while label in labelled:
            copy += 1
            label = f"{name} ({copy})"
        labelled[label] = entry
    return labelled
