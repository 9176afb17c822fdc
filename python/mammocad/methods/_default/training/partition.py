"""Divides data sets into training, validation and test patients."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mammocad.datasets import Case
from mammocad.scoring import Split

_FOLD_COUNT = 6  # without validation patients, one fold of this many takes their role


class Partition(NamedTuple):
    training: list[Case]
    validation: list[Case]
    test: list[Case]

    def select_normals(self) -> "Partition":
        """Return the partition without its abnormal training and validation images."""
        training, validation = ([case for case in cases if case.normal] for cases in self[:2])
        return Partition(training, validation, self.test)


def divide_cases(cases: Sequence[Case], split_path: Path | None, seed: int) -> Partition:
    """Follow the data set's validation rows, else the split file, else validate on a sixth of patients."""
    splits = {case.split for case in cases}
    if "validation" in splits or ("test" in splits and split_path is None):
        split = Split.official(cases)
    elif split_path is not None:
        split = Split.load(split_path, cases)
    else:
        split = Split({case.patient: "train" for case in cases})
    usable, validation_patients = split.training(cases), split.tuning
    if not validation_patients:
        folds = Split.into_folds(usable, _FOLD_COUNT, seed).fold_of
        validation_patients = frozenset(patient for patient, fold in folds.items() if fold == "1")
    return Partition(
        [case for case in usable if case.patient not in validation_patients],
        [case for case in usable if case.patient in validation_patients],
        [case for case in cases if split.fold_of.get(case.patient) == "test"],
    )


def remove_overlap(partitions: Sequence[Partition]) -> tuple[list[list[Case]], list[Case]]:
    """Return each data set's training cases, and all validation cases.

    A patient with different roles in two data sets gets the later of training, validation and test.
    """
    excluded = {case.patient for partition in partitions for case in partition.test}
    validation = [
        case for partition in partitions for case in partition.validation if case.patient not in excluded
    ]
    excluded |= {case.patient for case in validation}
    training = [
        [case for case in partition.training if case.patient not in excluded] for partition in partitions
    ]
    return training, validation


def describe_cases(cases: Sequence[Case]) -> str:
    """Return the number of images and their collections, for a model's provenance."""
    return f"{len(cases)} images of {', '.join(sorted({case.source for case in cases}))}"
