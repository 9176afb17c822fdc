"""Trains the default method, for both kinds of lesion: ``python -m mammocad.training.masses --help``."""

import logging
from pathlib import Path

import click

from mammocad import datasets
from mammocad._support.errors import InputError
from mammocad.methods._default.training.partition import divide_cases, remove_overlap
from mammocad.methods._default.training.recipe import train_model
from mammocad.model import check_destination


@click.command()
@click.argument("dataset_paths", metavar="DATASET...", type=Path, nargs=-1, required=True)
@click.option("-o", "output", type=Path, required=True, help="The model file to write.")
@click.option(
    "--split", type=Path, help="Patients by fold, for data sets without validation rows of their own."
)
@click.option("--normals", type=Path, help="A further data set, of which only the normal images are used.")
@click.option("--normals-split", type=Path, help="Its patients by fold.")
@click.option(
    "--checkpoints", type=Path, help="The directory from which a run resumes.  [default: OUTPUT.checkpoints]"
)
@click.option("--steps", type=click.IntRange(1), help="The steps for each network, in place of the recipe's.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def main(
    dataset_paths: tuple[Path, ...],
    output: Path,
    split: Path | None,
    normals: Path | None,
    normals_split: Path | None,
    checkpoints: Path | None,
    steps: int | None,
    seed: int,
) -> None:
    """Train the default method from ImageNet weights, on a GPU if there is one, for use as --model."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mammocad").setLevel(logging.INFO)
    try:
        partitions = [divide_cases(datasets.load(path), split, seed) for path in dataset_paths]
        if normals is not None:
            partitions.append(divide_cases(datasets.load(normals), normals_split, seed).select_normals())
        check_destination(output)
        checkpoints = checkpoints or output.with_name(f"{output.name}.checkpoints")
        train_model(*remove_overlap(partitions), checkpoints, seed, steps).save(output)
    except InputError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
