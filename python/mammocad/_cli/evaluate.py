"""``mammocad evaluate``."""

from pathlib import Path

import click

import mammocad
from mammocad._cli import common

DEFAULT_OUTPUT = Path("mammocad-evaluation")
_NOTES_SHOWN = 12


@click.command()
@click.argument("methods", metavar="METHOD...", nargs=-1, required=True)
@common.dataset
@click.option("--model", metavar="FILE|shipped", multiple=True, help="Score this model rather than training.")
@click.option("--folds", type=int, metavar="K", help="Cross-validate by patient.")
@click.option(
    "--split",
    metavar="FILE|test|validation",
    help="Score a split file's test patients, or these of the data set's split.",
)
@click.option("--unseen", is_flag=True, help="Leave out the patients that a model was trained on.")
@click.option("--hit", metavar="centre|iou:T", default="centre", help="When a mark hits a lesion.")
@click.option("--threshold", type=float, metavar="T", help="The operating point; the model's by default.")
@common.make_output_option(DEFAULT_OUTPUT)
@click.option("--overwrite", is_flag=True, help="Replace an earlier run instead of moving it to DIR/earlier.")
@common.settings
@common.seed
@common.spacing
@common.skip_unusable
@common.threads
@common.scheduler
def evaluate(
    methods: tuple[str, ...],
    dataset: Path,
    model: tuple[str, ...],
    folds: int | None,
    split: str | None,
    unseen: bool,
    hit: str,
    threshold: float | None,
    output: Path,
    overwrite: bool,
    settings: list[str] | None,
    seed: int,
    spacing: tuple[float, float] | None,
    skip_unusable: bool,
    threads: int | None,
    scheduler: str | None,
) -> None:
    """Score methods on a data set.

    It gives FROC, ROC and malignancy metrics, with 95% intervals by patient.

    Each METHOD is built in, module:name, or a CSV file of marks; --model may be repeated to match. DATASET is
    a directory of mini-MIAS, DDSM or CBIS-DDSM, or a manifest of your images.
    """
    from mammocad.evaluation._results import check_output

    mammocad.set_num_threads(threads)
    names = [name for each in methods for name in ([each] if Path(each).is_file() else each.split(","))]
    cases = mammocad.datasets.load(dataset, spacing)
    check_output(output, map(Path, filter(None, [*names, split])))
    with common.show_progress("Evaluating") as report_progress:
        result = mammocad.evaluate(
            [common.enable_local_method(name) for name in names],
            cases,
            model="shipped" if model == ("shipped",) else list(model) or None,
            folds=folds,
            split=split,
            unseen=unseen,
            hit=hit,
            threshold=threshold,
            options=settings,
            seed=seed,
            skip_unusable=skip_unusable,
            threads=threads,
            scheduler=scheduler,
            progress=report_progress,
        )
    print(*map(common.escape_text, str(result).splitlines()), sep="\n", flush=True)
    if archive := result.save(output, overwrite=overwrite):
        common.print_message(f"Moved the earlier run to {archive}")
    notes = list(dict.fromkeys([*result.left_out.values(), *result.notes]))
    notes.sort(key=set(cases.notes).__contains__)  # what concerns this run comes before the data set's notes
    for note in notes[:_NOTES_SHOWN]:
        common.print_message(f"note: {note}")
    more = f", with {len(notes) - _NOTES_SHOWN} more notes," if notes[_NOTES_SHOWN:] else ""
    common.print_message(f"Every metric{more} is in {output / 'results.json'}; the plots are beside it.")
