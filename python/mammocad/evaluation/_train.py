"""``train``: fits any method to a data set."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mammocad import methods
from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.evaluation._reading import CaseReader, DatasetLike, Progress, as_dataset
from mammocad.methods import TrainingContext
from mammocad.methods._options import build
from mammocad.model import Model
from mammocad.scoring._splits import SplitLike, as_split


def train(
    method: Any,
    dataset: DatasetLike,
    *,
    options: Any = None,
    split: SplitLike | None = None,
    seed: int = 0,
    skip_unusable: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    minutes: float | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    calibrate_only: bool = False,
) -> Model:
    """Train a method.

    The same data, options and seed give the same model, unless a time budget ends the run.

    ``default`` is fine-tuned from the shipped model. Its validation metrics before and after are logged, and
    stored in ``model.meta["validation"]``.

    Args:
        method: A built-in method's name, or a custom ``TrainableMethod`` or its ``"module:name"``.
        dataset: A path for ``datasets.load``, or a sequence of cases.
        options: As in ``detect``. The model records them.
        split: A split file or ``"official"``; only its ``train`` patients are used.
        skip_unusable: Go on without missing or unreadable images; ``model.training.left_out`` names them.
        seed: The seed of every random choice.
        threads: The maximum number of threads.
        scheduler: The address of a Dask scheduler on which to extract the features.
        progress: Called with the completed and total step counts.
        minutes: The time budget for fine-tuning ``default``; 15 if ``None``.
        checkpoints: A directory from which an interrupted fine-tuning of ``default`` resumes.
        calibrate_only: Refit only the thresholds and probabilities of ``default``, without PyTorch.

    Returns:
        The model, which records its options and its training patients.

    Raises:
        InputError: The method cannot be trained, an argument is invalid, or an image is unusable.
    """
    method = methods.get(method)
    options = build(method.options_type, options, {})
    seed = _validate.integer(seed, "seed", 0)
    dataset = as_dataset(dataset)
    cases = list(dataset)
    if split is not None:
        folds = as_split(split, cases)
        cases = [
            replace(c, split="validation" if c.patient in folds.tuning else "train")
            for c in folds.training(cases)
        ]
        if not cases:
            raise InputError("the split puts no patient of this data set in the fold 'train'")
    if calibrate_only and isinstance(method, methods.TrainableMethod):
        raise InputError(f"calibrate_only applies to default; {method.name} is always trained in full")

    reader = CaseReader(skip_unusable, threads, scheduler, progress)
    context = TrainingContext(
        seed,
        dataset.name,
        partial(reader.map_images, fit_count=1),
        threads,
        progress,
        None if minutes is None else _validate.number(minutes, "minutes", above=0),
        None if checkpoints is None else Path(checkpoints),
        calibrate_only,
    )
    model = method.train(reader.select_usable(cases), options, context)
    reader.advance()
    left_out = (*reader.left_out.values(), *model.training.left_out)
    return replace(model, training=replace(model.training, left_out=left_out))
