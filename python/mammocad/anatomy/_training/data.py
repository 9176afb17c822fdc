"""Selects the anatomy model's cases from the public data sets. It needs neither PyTorch nor SciPy."""

from pathlib import Path

import numpy as np

from mammocad import datasets, io
from mammocad.datasets import Case
from mammocad.scoring import Split

_FAT, _DENSE, _MUSCLE = 128, 192, 255
_LABELLED_SPACING_MM = (0.25, 0.25)


def load_labelled_films(directory: Path) -> tuple[list[Case], list[Case]]:
    """Return the films to train on, and every fourth, which is held out. Each is of another patient."""
    paths = sorted((directory / "images").glob("*.png"))
    cases = [
        Case(path.name, f"ddsm:{path.name[:6]}", path=path, spacing_mm=_LABELLED_SPACING_MM) for path in paths
    ]
    return [case for index, case in enumerate(cases) if index % 4 != 1], cases[1::4]


def read_masks(directory: Path, case: Case) -> np.ndarray:
    """Return a labelled film's masks of the breast, the muscle and the dense tissue."""
    labels = io.read_pixels(directory / "labels" / case.name)
    return np.stack([labels >= _FAT, labels == _MUSCLE, labels == _DENSE])


def load_training_cases(data_directory: Path, split_directory: Path) -> dict[str, list[Case]]:
    """Return the images of the ``train`` patients, by collection."""
    cases = {}
    manifests = {"cmmd": ["lesions.csv"], "cdd-cesm": ["lesions.csv", "inferred-lesions.csv"]}
    for name, files in manifests.items():
        listed = (case for file in files for case in datasets.load(data_directory / name / file))
        cases[name] = [case for case in listed if case.split == "train"]
    for name, directory in ("cbis-ddsm", "cbis-ddsm-masses"), ("mini-mias", "mini-mias"):
        dataset = datasets.load(data_directory / directory)
        split = Split.load(split_directory / f"{name}.csv", dataset)
        cases[name] = [case for case in split.training(dataset) if case.patient not in split.tuning]
    return cases
