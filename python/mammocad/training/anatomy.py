"""Trains and scores the anatomy model: ``python -m mammocad.training.anatomy --help``."""

from pathlib import Path

import click
import numpy as np

from mammocad import anatomy
from mammocad.anatomy._training.data import load_labelled_films, read_masks
from mammocad.model import Model, check_destination


def score_films(directory: Path, model: Model) -> dict[str, np.ndarray]:
    """Return the Dice coefficients and the percent densities of each held-out labelled film."""
    rows = []
    for case in load_labelled_films(directory)[1]:
        result, expected = anatomy.segment(case.read(), model), read_masks(directory, case)
        actual = np.stack([result.breast, result.pectoral, result.dense])
        dice = 2 * (actual & expected).sum((1, 2)) / (actual.sum((1, 2)) + expected.sum((1, 2)))
        labelled_percent = 100 * expected[2].sum() / (expected[0] & ~expected[1]).sum()
        rows.append([*dice, result.density_percent, labelled_percent])
    names = ("breast Dice", "muscle Dice", "dense Dice", "density", "labelled density")
    return dict(zip(names, np.array(rows).T, strict=True))


@click.command()
@click.argument("data", type=Path)
@click.option("-o", "output", type=Path, help="Train a model and write it here.")
@click.option("--splits", type=Path, default="splits", show_default=True)
@click.option("--initial", type=Path, help="Fine-tune this anatomy model instead of starting afresh.")
@click.option("--seed", default=0, show_default=True)
def main(data: Path, output: Path | None, splits: Path, initial: Path | None, seed: int) -> None:
    """Score the shipped anatomy model, or a newly trained one, on the held-out labelled films.

    DATA holds ddsm-anatomy and, for training, cmmd, cdd-cesm, cbis-ddsm-masses and mini-mias.
    """
    if output:
        from mammocad.anatomy._training.pipeline import train_anatomy

        check_destination(output)
        train_anatomy(data, splits, seed, Model.load(initial) if initial else None).save(output)
    scores = score_films(data / "ddsm-anatomy", Model.load(output) if output else Model.shipped("anatomy"))
    actual, labelled = scores.pop("density"), scores.pop("labelled density")
    scores |= {"density error": np.abs(actual - labelled), "density bias": actual - labelled}
    resamples = np.random.default_rng(0).integers(len(actual), size=(2000, len(actual)))
    for name, values in scores.items():
        low, high = np.percentile(values[resamples].mean(1), [2.5, 97.5])
        print(f"{name:14} {values.mean():.3f} (95% interval {low:.3f} to {high:.3f}; {len(values)} films)")
    print(f"density correlation {np.corrcoef(actual, labelled)[0, 1]:.2f}")


if __name__ == "__main__":
    main()
