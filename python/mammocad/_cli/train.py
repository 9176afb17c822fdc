"""``mammocad train``."""

import logging
import shutil
from pathlib import Path

import click

import mammocad
from mammocad._cli import common


class _MessageHandler(logging.Handler):
    """Prints the training's progress and metrics."""

    def emit(self, record: logging.LogRecord) -> None:
        common.print_message(record.getMessage())


@click.command()
@click.argument("method")
@common.dataset
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True, help="The model."
)
@click.option("--split", metavar="FILE|official", help="Use only this split's training patients.")
@click.option("--minutes", type=float, help="The time budget for fine-tuning default.  [default: 15]")
@click.option("--calibrate-only", is_flag=True, help="Refit only default's thresholds and probabilities.")
@common.settings
@common.seed
@common.spacing
@common.skip_unusable
@common.threads
@common.scheduler
def train(
    method: str,
    dataset: Path,
    output: Path,
    split: str | None,
    minutes: float | None,
    calibrate_only: bool,
    settings: list[str] | None,
    seed: int,
    spacing: tuple[float, float] | None,
    skip_unusable: bool,
    threads: int | None,
    scheduler: str | None,
) -> None:
    """Train a method on a data set, and write its model.

    METHOD is built in, or module:name. DATASET is a directory of mini-MIAS, DDSM or CBIS-DDSM, or a
    manifest of your images. default is fine-tuned from the shipped model; repeat an interrupted command to
    resume it.
    """
    from mammocad.model import check_destination

    mammocad.set_num_threads(threads)
    cases = mammocad.datasets.load(dataset, spacing)
    check_destination(output)
    checkpoints = output.with_name(f".{output.name}.checkpoints")
    logger = logging.getLogger("mammocad.methods")
    logger.addHandler(_MessageHandler())
    logger.setLevel(logging.INFO)
    with common.show_progress("Training") as report_progress:
        model = mammocad.train(
            common.enable_local_method(method),
            cases,
            options=settings,
            split=split,
            seed=seed,
            skip_unusable=skip_unusable,
            scheduler=scheduler,
            progress=report_progress,
            minutes=minutes,
            checkpoints=checkpoints,
            calibrate_only=calibrate_only,
        )
    model.save(output)
    shutil.rmtree(checkpoints, ignore_errors=True)
    for note in dict.fromkeys([*cases.notes, *model.training.left_out]):
        common.print_message(f"note: {note}")
    common.print_message(f"Trained {model.method} on {model.training.data}. The model is {output}")
