"""Trains the segmentation network, then the density network on its masks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mammocad import masks
from mammocad._inference.export import export
from mammocad.anatomy import _density
from mammocad.anatomy._segmentation import INPUT_SIDE, Segmentation
from mammocad.anatomy._training import data, samples
from mammocad.anatomy._training.density import BreastSample, fit_density
from mammocad.anatomy._training.segmentation import fit_segmentation
from mammocad.datasets import Case
from mammocad.model import Model

_SEGMENTATION_STEPS, _FINE_TUNING_STEPS, _DENSITY_STEPS = 6000, 1200, 3000
_DESCRIPTION = (
    "labelled DDSM films, CMMD, CDD-CESM, CBIS-DDSM, and normal mini-MIAS films (research use only)"
)


def train_anatomy(data_directory: Path, split_directory: Path, seed: int, initial: Model | None) -> Model:
    """Return a new anatomy model. Its segmentation network starts from that of ``initial``, if provided."""
    directory = data_directory / "ddsm-anatomy"
    films = data.load_labelled_films(directory)[0]
    cases = data.load_training_cases(data_directory, split_directory)
    groups = [
        ([_build_labelled_sample(directory, case) for case in films], 4),
        (_build_samples(cases["cbis-ddsm"][::5] + cases["mini-mias"], is_digital=False), 2),
        (_build_samples(cases["cmmd"][::3], is_digital=True), 3),
        (_build_samples(cases["cdd-cesm"][::2], is_digital=True), 3),
    ]
    # Version 0.1 named its only network "anatomy".
    weights = (
        initial.arrays.get("segmentation.weights", initial.arrays.get("anatomy.weights")) if initial else None
    )
    network = fit_segmentation(groups, _FINE_TUNING_STEPS if initial else _SEGMENTATION_STEPS, seed, weights)
    arrays = export(network, torch.randn(1, 3, INPUT_SIDE, 96), "segmentation")
    breasts = [
        (_build_breast_samples(cases[name], Model("anatomy", arrays)), count)
        for name, count in (("cmmd", 5), ("cdd-cesm", 3), ("cbis-ddsm", 3))
    ]
    arrays |= export(
        fit_density(breasts, _DENSITY_STEPS, seed), torch.randn(1, 3, *_density.INPUT_SHAPE), "density"
    )
    used = films + [case for group in cases.values() for case in group]
    return replace(initial or Model("anatomy"), arrays=arrays).trained_on(used, data=_DESCRIPTION, seed=seed)


def _build_labelled_sample(directory: Path, case: Case) -> samples.Sample:
    pixels = samples.resample_image(case.read())
    breast, muscle, _ = (
        masks.threshold(mask, pixels.shape, 0.5) for mask in data.read_masks(directory, case)
    )
    return samples.build_labelled_sample(pixels, breast, muscle)


def _build_samples(cases: Sequence[Case], is_digital: bool) -> list[samples.Sample]:
    return [
        samples.build_unlabelled_sample(
            samples.resample_image(case.read()), is_digital=is_digital, has_muscle=case.view != "CC"
        )
        for case in cases
    ]


def _build_breast_samples(cases: Sequence[Case], model: Model) -> list[BreastSample]:
    views = defaultdict(list)
    for case in cases:
        if case.density_index is not None:
            pixels, tissue, _ = _density.crop_tissue(Segmentation(case.read(), model).density_input)
            views[case.patient, case.side, case.density_index].append(np.stack([pixels, tissue]))
    return [BreastSample(each, key[2]) for key, each in views.items()]
