"""One pass over the images of a data set. Each is loaded once, and its pixel array is then freed."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, TypeVar

from mammocad import datasets
from mammocad._image_check import REJECTION_CODES
from mammocad._support.errors import InputError, format_names
from mammocad._support.parallel import ordered_map
from mammocad.datasets import Case, Dataset
from mammocad.mammogram import Mammogram

DatasetLike = str | os.PathLike[str] | Sequence[Case]
Progress = Callable[[int, int], object]
"""Called with the completed and total step counts. A step is one image, or the fitting of one model."""

Result = TypeVar("Result")

_REMEDY = "--skip-unusable (skip_unusable=True) goes on without such images"


def as_dataset(dataset: DatasetLike) -> Dataset:
    """The Dataset of a path, or of a list of cases."""
    if isinstance(dataset, str | os.PathLike):
        return datasets.load(dataset)
    cases = list(dataset)
    if not all(isinstance(case, Case) for case in cases) or len({case.name for case in cases}) < len(cases):
        raise InputError("a data set is a path, or a sequence of Cases whose names all differ")
    return dataset if isinstance(dataset, Dataset) else Dataset("cases", cases)


@dataclass
class CaseReader:
    """Applies a function to each image. An unusable image is an error, or is listed in ``left_out``."""

    skip_unusable: bool
    threads: int | None
    scheduler: str | None
    progress: Progress | None
    left_out: dict[str, str] = field(default_factory=dict)
    _done: int = 0
    _steps: int = 0

    def select_usable(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases whose files exist and whose annotations load, before any long work starts."""
        problems = ordered_map(_check_case, cases, threads=self.threads)
        self._skip_cases({case.name: reason for case, reason in zip(cases, problems, strict=True) if reason})
        if not (usable := [case for case in cases if case.name not in self.left_out]):
            raise InputError(
                f"the data set has no usable image. {format_names(list(self.left_out.values()), '; ', 3)}"
            )
        return usable

    def map_images(
        self, function: Callable[[Case, Mammogram], Result], cases: Sequence[Case], fit_count: int
    ) -> Iterator[tuple[Case, Result]]:
        """Yield each usable case with ``function(case, image)``. An error of ``function`` is never skipped.

        ``fit_count`` is the number of progress steps that follow the images.
        """
        self._steps = self._done + len(cases) + fit_count
        self.advance(0)
        results = ordered_map(
            partial(_process_case, function),
            cases,
            threads=self.threads,
            scheduler=self.scheduler,
            on_lost=_raise_worker_lost,
        )
        for case, (result, problem) in zip(cases, results, strict=True):
            self.advance()
            if problem:
                self._skip_cases({case.name: problem})
            else:
                yield case, result

    def advance(self, steps: int = 1) -> None:
        """Report progress."""
        self._done += steps
        if self.progress:
            self.progress(self._done, self._steps)

    def _skip_cases(self, problems: dict[str, str]) -> None:
        if problems and not self.skip_unusable:
            raise InputError(f"{format_names(list(problems.values()), '; ')}. {_REMEDY}")
        self.left_out.update(problems)


def _check_case(case: Case) -> str | None:
    if case.missing:
        return f"{case.name}: the image file is missing"
    try:
        len(case.lesions)
    except InputError as error:
        return str(error)
    return None


def _raise_worker_lost(case: Case) -> NoReturn:
    raise InputError(f"{case.name}: every worker that took this image died; it may need more memory")


def _process_case(function: Callable[[Case, Mammogram], Any], case: Case) -> tuple[Any, str | None]:
    try:
        image = case.read()
        case.check_ground_truth(image)
    except InputError as error:
        return None, str(error)
    try:
        return function(case, image), None
    except InputError as error:
        if error.code in REJECTION_CODES:
            return None, str(error)
        raise InputError(f"{case.name}: {error}", error.code) from error
    except Exception as error:
        error.add_note(f"while analysing {case.name}")
        raise
