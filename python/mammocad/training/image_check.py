"""Trains and scores the image check: ``python -m mammocad.training.image_check --help``."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from mammocad import datasets, phantom
from mammocad._image_check import check_image
from mammocad._image_check._classifier import MODEL_NAME, LayoutLogits
from mammocad._image_check._training_examples import (
    Source,
    draw_layout_example,
    draw_texture_example,
    transform_example,
)
from mammocad._support.errors import InputError
from mammocad.datasets import Case
from mammocad.mammogram import Mammogram
from mammocad.model import Model, check_destination
from mammocad.scoring import Split

_SPLIT_FILES = {"mini-mias": "mini-mias.csv", "cbis-ddsm-masses": "cbis-ddsm.csv"}
_VIEW_SETS = (*_SPLIT_FILES, "cbis-ddsm-calcifications", "cmmd", "cdd-cesm", "cdd-cesm-native-normals")
_CROP_SETS = ("cbis-ddsm-calcification-crops", "cmmd-calcification-crops")
_BATCH_SIZE = 32
_EXAMPLES_PER_STEP = 6
_PHANTOM_COUNT = 60
_OUTPUT_WEIGHTS = LayoutLogits(*[1.0] * len(LayoutLogits._fields))._replace(simulated=2, raw=4, upside_down=2)


def load_cases(data_directory: Path, splits_directory: Path, name: str, split: str) -> list[Case]:
    """Return the cases of the data set ``name`` in ``split``: train, validation or test."""
    cases = datasets.load(data_directory / name)
    if name in _SPLIT_FILES:
        listed = Split.load(splits_directory / _SPLIT_FILES[name], cases)
        split_of = {**listed.fold_of, **dict.fromkeys(listed.tuning, "validation")}
        return [case for case in cases if split_of[case.patient] == split]
    with (data_directory / name / "lesions.csv").open(newline="") as file:
        split_of = {Path(row["image"]).name: row["split"] for row in csv.DictReader(file)}
    return [case for case in cases if split_of[Path(case.name).name] == split]


def _simulate_sources(rng: np.random.Generator) -> Iterator[Source]:
    for seed in range(_PHANTOM_COUNT):
        is_oblique = bool(rng.random() < 0.6)
        rows, spacing_mm = int(rng.uniform(300, 700)), rng.uniform(0.1, 0.5)
        image = phantom.simulate(
            1000 + seed,
            shape=(rows, int(rows * rng.uniform(0.6, 1))),
            spacing_mm=spacing_mm,
            masses=int(rng.integers(3)),
            clusters=int(rng.integers(3)),
            density=rng.random(),
            view="MLO" if is_oblique else "CC",
        ).image
        yield Source.from_image(image, is_oblique, is_simulated=True)


def train_model(view_cases: Sequence[Case], crop_cases: Sequence[Case], step_count: int, seed: int) -> Model:
    """Fit both networks to altered copies of the cases; the layout network takes ``step_count`` steps."""
    import torch

    from mammocad._image_check import _training_networks as networks
    from mammocad._inference.export import export

    rng = np.random.default_rng(seed)
    views, crops = (
        [Source.from_image(case.read(), "_CC" not in case.name) for case in cases]
        for cases in (view_cases, crop_cases)
    )
    views += 2 * list(_simulate_sources(rng))
    views += 3 * [view for view, case in zip(views, view_cases, strict=False) if case.source == "mini-mias"]
    examples: list[tuple[np.ndarray, LayoutLogits]] = []

    def draw_layout_batch() -> networks.Batch:
        while len(examples) < _EXAMPLES_PER_STEP * step_count:  # the first call fills the pool
            example_planes, example_targets = draw_layout_example(views, crops, rng)
            examples.append((example_planes.astype(np.float16), example_targets))
        indices = rng.integers(len(examples), size=_BATCH_SIZE)
        planes, targets = zip(*(transform_example(examples[index], rng) for index in indices), strict=True)
        return torch.from_numpy(np.stack(planes)).float(), torch.tensor(targets, dtype=torch.float32)

    def draw_texture_batch() -> networks.Batch:
        groups = [crops if rng.random() < 0.4 else views for _ in range(_BATCH_SIZE)]
        patches = [draw_texture_example(group[rng.integers(len(group))], rng) for group in groups]
        planes = np.stack([np.rot90(patch, int(rng.integers(4)), (1, 2)) for patch in patches])
        targets = torch.arange(_BATCH_SIZE)[:, None] % 2.0
        return torch.from_numpy(planes) * (1 - 2 * targets[..., None, None]), targets

    arrays: dict[str, np.ndarray] = {}
    for name, build_network, draw_batch, steps, weights in (
        ("layout", networks.build_layout_network, draw_layout_batch, step_count, list(_OUTPUT_WEIGHTS)),
        ("texture", networks.build_texture_network, draw_texture_batch, 4 * step_count // 3, [1.0]),
    ):
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        network = networks.fit_network(build_network(len(weights)), draw_batch, steps, weights)
        arrays |= export(network, draw_batch()[0][:1], name)
    cases = [*view_cases, *crop_cases]
    data = f"{len(cases)} altered images of mini-MIAS (research use only), CBIS-DDSM, CMMD and CDD-CESM"
    return Model(MODEL_NAME, arrays).trained_on(cases, data=data, seed=seed)


def classify_outcome(image: Mammogram, model: Model) -> str:
    """Return the code of the rejection, or the codes of the corrections, or ``"unchanged"``."""
    try:
        notes = check_image(image, model).image.notes
    except InputError as error:
        return f"rejected: {error.code}"
    return " + ".join(note.code for note in notes if note.code.endswith("_corrected")) or "unchanged"


def generate_variants(image: Mammogram, is_view: bool, is_oblique: bool) -> Iterator[tuple[str, Mammogram]]:
    """Yield an 8-bit ``image`` and its altered copies, each with its name."""
    pixels = image.pixels
    yield "ordinary", image
    yield "negative", replace(image, pixels=255 - pixels)
    if is_view:
        yield (
            "raw",
            replace(image, pixels=np.rint(14000 * np.exp(-4 * np.arange(256) / 255)).astype("u2")[pixels]),
        )
        yield "quarter turn", Mammogram(np.rot90(pixels), image.spacing_mm[::-1])
        yield "two breasts", replace(image, pixels=np.hstack([pixels[:, ::-1], pixels]))
        yield "spacing / 4", Mammogram(pixels, (image.spacing_mm[0] / 4, image.spacing_mm[1] / 4))
    if is_view and is_oblique:
        yield "upside-down MLO", replace(image, pixels=pixels[::-1])


@click.command()
@click.argument("data", type=Path)
@click.option("-o", "output", type=Path, help="Train a model and write it here.")
@click.option("--splits", type=Path, default="splits", show_default=True)
@click.option("--score", "split", type=click.Choice(["train", "validation", "test"]), default="validation")
@click.option("--steps", default=4500, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(data: Path, output: Path | None, splits: Path, split: str, steps: int, seed: int) -> None:
    """Count the outcomes of the shipped image check, or a newly trained one, on altered images.

    DATA holds mini-mias and the manifests of CBIS-DDSM, CMMD and CDD-CESM.
    """
    if output:
        check_destination(output)
        view_cases, crop_cases = (
            [case for name in names for case in load_cases(data, splits, name, "train")]
            for names in (_VIEW_SETS, _CROP_SETS)
        )
        train_model(view_cases, crop_cases, steps, seed).save(output)
    model = Model.load(output) if output else Model.shipped(MODEL_NAME)
    counts: Counter[tuple[str, ...]] = Counter()
    for name in (*_VIEW_SETS, *_CROP_SETS):
        for case in load_cases(data, splits, name, split):
            for variant, image in generate_variants(case.read(), name in _VIEW_SETS, "_CC" not in case.name):
                counts[
                    "views" if name in _VIEW_SETS else "crops", variant, classify_outcome(image, model)
                ] += 1
    for (group, variant, outcome), count in sorted(counts.items()):
        print(f"{group:6} {variant:16} {count:5} {outcome}")


if __name__ == "__main__":
    main()
