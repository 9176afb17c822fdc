"""Options and printing that the commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

PATH = click.Path(readable=False, path_type=Path)


def _parse_spacing(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        values = [float(part) for part in text.lower().replace("mm", "").split(",")]
        row_mm, col_mm = values * 2 if len(values) == 1 else values
    except ValueError:
        raise click.BadParameter("write it as 0.07, or 0.07,0.08") from None
    if row_mm == 0 and "." not in text:
        raise click.BadParameter("write decimals with a point, as in 0.07")
    return row_mm, col_mm


def _parse_thresholds(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> Any:
    """Return one number for all kinds, a number for each named kind, or ``None``."""
    from mammocad.findings import KINDS

    thresholds = {}
    for text in texts:
        kind, separator, value = text.rpartition("=")
        try:
            thresholds[kind.strip().lower() if separator else None] = float(value)
        except ValueError:
            raise click.BadParameter(f"{text!r} is neither a number, as in 0.5, nor KIND=NUMBER") from None
    default = thresholds.pop(None, None)
    return (
        dict.fromkeys(KINDS if default is not None else (), default) | thresholds if thresholds else default
    )


method = click.option("--method", metavar="M", default="default", help="A built-in method, or module:name.")
model = click.option("--model", metavar="FILE", help="A model from `train`.")
threshold = click.option(
    "--threshold",
    metavar="[KIND=]T",
    multiple=True,
    callback=_parse_thresholds,
    help="The minimum score, 0 to 1, of all kinds or of mass or calcifications; the model's by default.",
)
show_identifiers = click.option(
    "--show-identifiers", is_flag=True, help="Show patient ID, accession number and date in pages."
)
spacing = click.option(
    "--spacing",
    metavar="MM[,MM]",
    callback=_parse_spacing,
    help="The pixel size, or row,col, where none is stated.",
)
settings = click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=lambda _, __, texts: list(texts) or None,
    help="Set one of the method's options.",
)
threads = click.option("--threads", type=click.IntRange(1), metavar="N", help="Cores to use; all by default.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
dataset = click.argument("dataset", type=PATH)
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="The same seed gives the same result."
)
skip_unusable = click.option(
    "--skip-unusable", is_flag=True, help="Continue without missing or unreadable images."
)


def make_output_option(
    default: Path | None, displayed_default: Path | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return the option that names the output directory."""
    text = f"Where to write; {displayed_default or default} by default."
    return click.option("-o", "--output", type=PATH, default=default, metavar="DIR", help=text)


def enable_local_method(name: str) -> str:
    """Let ``module:name`` mean a module in the current directory, as it would after ``python -m``."""
    if ":" in name:
        sys.path.append(str(Path.cwd()))
    return name


def escape_text(text: str) -> str:
    """Escape control characters and what the terminal cannot encode, as in a file name."""
    escaped = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def print_message(message: str) -> None:
    """Print a line on standard error."""
    print(escape_text(message), file=sys.stderr)


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield ``update_progress(done, total)``, which shows a bar on standard error if ``total`` exceeds 1."""
    bar = None

    def update_progress(done: int, total: int) -> None:
        nonlocal bar
        if bar is None and total > 1:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            # Redirected output goes above the bar, and so to standard error: right only for one terminal.
            console = Console(stderr=True, soft_wrap=True)
            bar = Progress(*columns, console=console, redirect_stdout=sys.stdout.isatty())
            bar.add_task(description)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        yield update_progress
    finally:
        if bar is not None:
            bar.stop()
