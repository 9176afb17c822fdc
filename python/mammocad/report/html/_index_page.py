"""The index of an output directory."""

from collections.abc import Mapping, Sequence
from typing import Any

from mammocad.report.html._templates import render_template


def render_index_page(
    records: Sequence[Mapping[str, Any]], skipped: Sequence[str], show_identifiers: bool
) -> str:
    """Render study records, each with its ``link`` and ``identifiers``: failures, then by cancer score."""
    ordered = sorted(
        records, key=lambda record: -2 if record["cancer_score"] is None else -record["cancer_score"]
    )
    return render_template("index", studies=ordered, skipped=skipped, show_identifiers=show_identifiers)
