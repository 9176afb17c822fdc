"""Recognises the files that a batch writes, so that they are never read as inputs."""

import re
from pathlib import Path

from mammocad.io._atomic import PARTIAL_SUFFIX

STATE_DIRECTORY, SUPERSEDED_DIRECTORY, EDITED_DIRECTORY = (
    ".mammocad-views",
    "mammocad-superseded",
    "mammocad-edited",
)
_OUTPUT_NAME = re.compile(
    rf".*-[0-9a-f]{{12}}(-\d+)?\.(json|html|(overlay|stages)\.png|(sr|pr|sc)\.dcm)|.*{PARTIAL_SUFFIX}"
    rf"|{STATE_DIRECTORY}|{SUPERSEDED_DIRECTORY}|{EDITED_DIRECTORY}"
)
# The files with ordinary names, and the text that identifies them as outputs.
OUTPUT_SIGNATURES = {
    "index.html": b'<meta name="generator" content="mammocad">',
    "findings.csv": b"file,status,kind,",
    "studies.csv": b"study,status,cancer_score,",
}


def is_output(path: str | Path) -> bool:
    """Return whether a batch wrote this file or directory, in which case it is never an input."""
    path = Path(path)
    if path.name not in OUTPUT_SIGNATURES:
        return bool(_OUTPUT_NAME.fullmatch(path.name))
    try:
        with path.open("rb") as file:
            return OUTPUT_SIGNATURES[path.name] in file.read(400)
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # a concurrent run has removed it
