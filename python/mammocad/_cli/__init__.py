"""The command line: parse, call, print. Each command imports what it needs only when it runs."""

import atexit
import gc
import sys

import click

import mammocad
from mammocad._cli import common, demo, detect, evaluate, serve, status, train
from mammocad._support.errors import InputError


def _print_version(context: click.Context, _: click.Parameter, is_requested: bool) -> None:
    if is_requested:
        print(f"mammocad {mammocad.__version__} ({mammocad.build_info()['instruction_set']})")
        context.exit()


@click.group(
    commands=[demo.demo, detect.detect, serve.serve, status.status, train.train, evaluate.evaluate],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option(
    "--version", is_flag=True, callback=_print_version, expose_value=False, help="Print the version."
)
def app() -> None:
    """Find microcalcifications and masses in mammograms. Research software, not a medical device."""


def main() -> None:
    """Run a command. Bad input, and a file that cannot be written, end it with a message and status 1."""
    # Imports make many objects and no garbage. Looking for some, then and at exit, is a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(app(prog_name="mammocad", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:  # Ctrl-C
        sys.exit(130)
    except (InputError, OSError) as error:
        file = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        common.print_message(f"error: {file}{getattr(error, 'strerror', None) or error}")
        sys.exit(1)
