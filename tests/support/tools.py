"""Programs that tests run."""

import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest


def program(name):
    """The path of an outside program. Without it a test is skipped, or fails if CI is set."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def start(*arguments, **options):
    """Start the command line in a subprocess that can import the tests' methods."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-m", "mammocad", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def mammocad(*arguments, **options):
    """The exit status, standard output and standard error of a command."""
    process = start(*arguments, **options)
    out, err = process.communicate()
    return process.returncode, out, err


def run_python(code, *arguments, prefix=(), timeout=120, **environment):
    """Run ``code`` in a subprocess, and assert that it succeeds. A variable set to None is unset."""
    variables = {name: value for name, value in (os.environ | environment).items() if value is not None}
    command = [*prefix, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    process = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=timeout)
    assert process.returncode == 0, process.stdout[-4000:] + process.stderr[-4000:]
    return process


@contextmanager
def local_cluster(directory, allowed_failures):
    """Start two local Dask workers. A task fails once it has killed more than ``allowed_failures``."""
    import dask
    from distributed import LocalCluster

    settings = {
        "distributed.scheduler.allowed-failures": allowed_failures,
        # Otherwise a worker that is down again 15 s after an earlier death is never restarted.
        "distributed.deploy.lost-worker-timeout": "1h",
    }
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=directory,
        ) as cluster,
    ):
        yield cluster
