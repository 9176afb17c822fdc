"""``mammocad status``."""

import json
from collections import Counter
from pathlib import Path

import click

from mammocad._cli import common


@click.command()
@click.argument("directory", type=common.PATH)
@click.option("--all", "show_all", is_flag=True, help="List the delivered studies too.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for every study.")
def status(directory: Path, show_all: bool, as_json: bool) -> None:
    """Show which studies are waiting, failed and delivered in the output DIRECTORY of `serve`."""
    from mammocad._server.store import read_status

    records = read_status(directory)
    for record in records:
        if as_json:
            print(json.dumps(record))
        elif show_all or record["state"] != "delivered":
            details = [record["report_status"], *record["error_codes"], *record["send_errors"]]
            line = "{study}  {received}  {state:<9}  images {image_count}  ".format_map(record)
            print(common.escape_text(line + "; ".join(filter(None, details))).rstrip())
    if not as_json:
        counts = Counter(record["state"] for record in records)
        print(
            ", ".join(f"{counts[state]} {state}" for state in ("waiting", "sending", "failed", "delivered"))
        )
