"""The analysis process. It keeps the models loaded, and its crash does not end the node."""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from mammocad._server.logs import configure_logging
from mammocad._support.errors import InputError

_TASK_TIMEOUT = 600
_STOP_TIMEOUT = 5


class WorkerFailure(Exception):
    """The process died, timed out or raised an unexpected exception."""


class Stopped(Exception):
    """The node is stopping, and the task did not finish in time."""


class Worker:
    """Calls the methods of an ``Analyser`` in a child process, which is restarted when necessary."""

    def __init__(self, output_directory: Path, arguments: dict[str, Any]) -> None:
        self._arguments = output_directory, arguments
        self._process: Any = None
        self._stop_deadline = float("inf")

    def start(self) -> None:
        """Start the process unless it is running, and wait until the models are loaded."""
        if self._process and self._process.is_alive():
            return
        self.close()
        context = multiprocessing.get_context("spawn")  # OpenMP does not survive a fork
        self._connection, child_connection = context.Pipe()
        process = context.Process(target=_serve_calls, args=(child_connection, *self._arguments))
        process.start()
        self._process = process
        child_connection.close()
        try:
            self._receive_result()
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *arguments: object) -> Any:
        """Return the method's result. Its ``InputError`` or ``OSError`` is raised here."""
        self._connection.send((method, arguments))
        return self._receive_result()

    def limit_remaining_time(self) -> None:
        """Make a call raise ``Stopped`` unless it returns soon. A signal handler may call this."""
        self._stop_deadline = min(self._stop_deadline, time.monotonic() + _STOP_TIMEOUT)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None

    def _receive_result(self) -> Any:
        deadline = time.monotonic() + _TASK_TIMEOUT
        try:
            while not self._connection.poll(0.2):
                if time.monotonic() > self._stop_deadline:
                    raise Stopped
                if time.monotonic() > deadline:
                    self.close()
                    raise WorkerFailure(f"the analysis took over {_TASK_TIMEOUT} s")
            result = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(1)
            exit_code = self._process.exitcode
            self.close()
            raise WorkerFailure(f"the analysis process ended with exit code {exit_code}") from None
        if isinstance(result, Exception):
            raise result
        return result


def _serve_calls(connection: Connection, output_directory: Path, arguments: dict[str, Any]) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # sent to the whole group; the node decides
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_logging()
    from mammocad._server.analyser import Analyser

    analyser = _capture_errors(Analyser, output_directory, **arguments)
    connection.send(analyser if isinstance(analyser, Exception) else None)
    while True:
        try:
            method, call_arguments = connection.recv()
            connection.send(_capture_errors(getattr(analyser, method), *call_arguments))
        except (EOFError, ConnectionError):
            return


def _capture_errors(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except (InputError, OSError) as error:
        return error
    except Exception:
        return WorkerFailure(traceback.format_exc())


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
