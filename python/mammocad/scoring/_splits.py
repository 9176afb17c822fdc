"""Splits by patient, and the CSV files that store them."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mammocad._support import _validate
from mammocad._support.errors import InputError, format_names
from mammocad.datasets import Case
from mammocad.datasets._keywords import ALIASES, ROLE_KEYWORDS
from mammocad.datasets._lookup import CaseLookup
from mammocad.datasets._tables import Row, normalise_id, normalise_keyword, parse_rows, read_table


@dataclass(frozen=True)
class Split:
    """The fold of each patient: ``"train"`` and ``"test"``, or ``"1"``, ``"2"``, ... to cross-validate.

    ``tuning`` holds the training patients that a split file sets aside to choose thresholds and the like.
    """

    fold_of: Mapping[str, str]
    tuning: frozenset[str] = frozenset()

    @staticmethod
    def into_folds(cases: Sequence[Case], folds: int, seed: int = 0) -> "Split":
        """Assign patients to folds, stratified by kind of lesion and pathology.

        Args:
            cases: The cases of the data set.
            folds: The number of folds.
            seed: The seed of the shuffle.

        Raises:
            InputError: ``folds`` is below 2 or above the number of patients.
        """
        strata: dict[str, set[str]] = defaultdict(set)
        for case in cases:
            strata[case.patient].update(f"{lesion.kind} {lesion.malignant}" for lesion in case.ground_truth)
        folds = _validate.integer(folds, f"the number of folds of {len(strata)} patients", 2, len(strata))
        patients = sorted(strata)
        shuffled = [patients[index] for index in np.random.default_rng(seed).permutation(len(patients))]
        shuffled.sort(key=lambda patient: sorted(strata[patient]))
        return Split({patient: str(index % folds + 1) for index, patient in enumerate(shuffled)})

    @staticmethod
    def official(cases: Sequence[Case]) -> "Split":
        """Return the data set's official split. A patient with any test image is a test patient.

        Args:
            cases: The cases of the data set.

        Raises:
            InputError: No case belongs to a validation or test split.
        """
        if not any(case.split in ("validation", "test") for case in cases):
            raise InputError("this data set has no official test images; use --folds or --split FILE")
        # The last of these roles that a patient has is used.
        roles = {
            c.patient: role for role in ("train", "validation", "test") for c in cases if c.split == role
        }
        return _split_by_role(roles)

    @staticmethod
    def load(path: str | os.PathLike[str], cases: Sequence[Case]) -> "Split":
        """Read a CSV with the columns ``fold`` and either ``image`` or ``patient``.

        Rows about other data sets' cases are ignored, so that one file can serve several.

        Args:
            path: The CSV file.
            cases: The cases of the data set.

        Raises:
            InputError: The file cannot be read, or is not a valid split of ``cases``.
        """
        path = Path(path)
        rows = read_table(path, ("fold",), {**ALIASES, "split": "fold", "subset": "fold"})
        lookup = CaseLookup(cases)
        by_patient = defaultdict(list)
        for case in cases:
            listed = case.listed_as or case.patient
            for spelling in {case.patient, case.public_id or listed, listed, listed.split(":", 1)[-1]}:
                by_patient[normalise_id(spelling)].append(case)

        def parse(row: Row) -> tuple[list[Case], str]:
            fold = _parse_fold(row)
            if image := row.get_text("image"):
                return list(filter(None, [lookup.find(image)])), fold
            return by_patient.get(normalise_id(row.get_required("patient")), []), fold

        fold_of: dict[str, str] = {}
        conflicts = [
            case.name
            for listed, fold in parse_rows(path, rows, parse)
            for case in listed
            if fold_of.setdefault(case.patient, fold) != fold
        ]
        if conflicts:
            raise InputError(f"{path}: one patient is in two folds; see {format_names(conflicts)}")
        split = _split_by_role(fold_of)
        if "test" in (scored := set(split.fold_of.values()) - {"train"}) and len(scored) > 1:
            raise InputError(
                f"{path}: numbered folds would train on its 'test' patients; use one or the other"
            )
        if not scored:
            raise InputError(f"{path}: it puts no image or patient of this data set in a fold to test")
        return split

    def select_validation(self) -> "Split":
        """Return the split that scores the ``tuning`` patients and omits the test patients."""
        training = {patient: fold for patient, fold in self.fold_of.items() if fold == "train"}
        return Split(training | dict.fromkeys(sorted(self.tuning), "test"))

    def training(self, cases: Sequence[Case]) -> list[Case]:
        """Select the cases of the fold ``"train"``, those for tuning included.

        Args:
            cases: The cases of the data set.
        """
        return [case for case in cases if self.fold_of.get(case.patient) == "train"]

    def rounds(self, cases: Sequence[Case]) -> Iterator[tuple[str, list[Case], list[Case]]]:
        """Yield, for each fold but ``"train"``, its name, its training cases and its test cases.

        Args:
            cases: The cases of the data set. Those whose patient is in no fold are omitted.
        """
        listed = [case for case in cases if case.patient in self.fold_of]
        for fold in sorted({self.fold_of[case.patient] for case in listed} - {"train"}):
            train = [case for case in listed if self.fold_of[case.patient] != fold]
            yield fold, train, [case for case in listed if self.fold_of[case.patient] == fold]


def _split_by_role(roles: Mapping[str, str]) -> Split:
    tuning = frozenset(patient for patient, role in roles.items() if role == "validation")
    return Split({patient: "train" if patient in tuning else role for patient, role in roles.items()}, tuning)


def _parse_fold(row: Row) -> str:
    text = row.get_required("fold")
    try:
        return ROLE_KEYWORDS.get(normalise_keyword(text)) or f"{row.get_number('fold'):g}"
    except InputError:
        raise InputError(f"fold is {text!r}, not train, tune, test or a number") from None


SplitLike = Split | str | os.PathLike[str]


def is_split_name(split: SplitLike | None) -> bool:
    """Return whether ``split`` selects from the official split. An existing file has precedence."""
    return split == "official" or (split in ("test", "validation") and not Path(str(split)).is_file())


def as_split(split: SplitLike, cases: Sequence[Case]) -> Split:
    """Resolve a Split, a split file, ``"validation"``, or ``"test"`` and its synonym ``"official"``."""
    if isinstance(split, Split):
        return split
    if not is_split_name(split):
        return Split.load(split, cases)
    result = Split.official(cases).select_validation() if split == "validation" else Split.official(cases)
    if "test" not in result.fold_of.values():
        raise InputError(f"split is {split!r}, but the data set's split column has no such patient")
    return result
