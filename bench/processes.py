"""Subprocesses as timed calls."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.row import Call


def _run(*arguments: str | Path) -> None:
    # Without cached bytecode, Python would time its compiler.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    subprocess.run(arguments, check=True, capture_output=True, env=variables)


def make_python_call(code: str) -> Call:
    return lambda: _run(sys.executable, "-c", code)


def make_command(*arguments: str | Path) -> Call:
    """``mammocad`` with these arguments, writing to a new directory each time."""
    program = shutil.which("mammocad", path=Path(sys.executable).parent) or "mammocad"

    def run() -> None:
        with tempfile.TemporaryDirectory() as directory:
            _run(program, *arguments, "-o", Path(directory, "output"))

    return run
