"""The node's main loop: analyse received images, report finished studies, and release delivered ones."""

import logging
import os
import queue
import signal
import sqlite3
import time
from contextlib import ExitStack, suppress

from filelock import FileLock, Timeout
from pynetdicom import _config as pynetdicom_config

from mammocad._server.config import Config
from mammocad._server.logs import configure_logging
from mammocad._server.receiver import Receiver
from mammocad._server.sender import Sender
from mammocad._server.store import QUEUE_DIRECTORY, UNREPORTED, Image, OpenStudy, Store
from mammocad._server.worker import Stopped, Worker, WorkerFailure
from mammocad._support.errors import InputError

_logger = logging.getLogger("mammocad")

CRASH_CODE = "analysis_crashed"
_SET_ASIDE_CODES = CRASH_CODE, "internal_error", "out_of_memory", "unreadable_file"  # the image may be valid
_BATCH_SIZE = 2  # images analysed at once; each more costs memory
# An analysis that ends with the whole node counts 1, since the image is seldom the cause.
_MAX_ATTEMPT_COUNT, _CRASH_ATTEMPT_COUNT = 10, 5
_SETTLE_TIME = 2.0  # for more images on an association that stays open
_POLL_INTERVAL, _RETRY_DELAY = 0.25, 5.0
_MAX_INDEX_DELAY = 60.0
_MAX_INDEX_TIME_FRACTION = 0.1


def run_node(config: Config) -> None:
    """Run until SIGTERM or SIGINT. This takes over the process's signals, logging and umask."""
    os.umask(0o077)
    configure_logging()
    pynetdicom_config.LOG_HANDLER_LEVEL = "none"
    queue_directory = config.output_directory / QUEUE_DIRECTORY
    queue_directory.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(queue_directory / "lock", timeout=0):
            Node(config).run()
    except Timeout:
        raise InputError(f"another node is using {config.output_directory}") from None
    except sqlite3.Error as error:
        raise InputError(f"cannot open the queue in {queue_directory}: {error}") from None
    except WorkerFailure as failure:
        raise InputError(f"cannot start the analysis: {failure}") from None


class Node:
    """The receiver and the senders have their own threads, and share only the store with this loop."""

    def __init__(self, config: Config) -> None:
        self._config, self._is_stopping = config, False
        self._events: queue.SimpleQueue[None] = queue.SimpleQueue()  # its put is safe in a signal handler
        destinations = dict.fromkeys(config.destinations)
        self._store = Store(config.output_directory, [str(destination) for destination in destinations])
        self._worker = Worker(config.output_directory, config.analysis)
        self._receiver = Receiver(config, self._store, self._notify_change)
        self._senders = [Sender(config, item, self._store, self._notify_change) for item in destinations]
        self._index_outdated_at: float | None = time.monotonic()
        self._next_index_at = 0.0

    def run(self) -> None:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, self._request_stop)
        with suppress(Stopped), ExitStack() as stack:
            stack.callback(self._worker.close)
            self._worker.start()
            stack.callback(self._stop_threads)
            self._receiver.start()
            for sender in self._senders:
                sender.start()
            config = self._config
            _logger.info("%s is listening on %s:%d", config.ae_title, config.host, self._receiver.port)
            self._run_tasks()
            if self._index_outdated_at is not None:
                with suppress(OSError, sqlite3.Error):
                    self._write_index()
        _logger.info("stopped")

    def _notify_change(self) -> None:
        if self._events.empty():
            self._events.put(None)

    def _request_stop(self, *_: object) -> None:
        self._is_stopping = True
        self._worker.limit_remaining_time()
        self._events.put(None)

    def _stop_threads(self) -> None:
        for sender in self._senders:
            sender.stop()
        self._receiver.stop()
        deadline = time.monotonic() + 2
        for sender in self._senders:
            sender.join(max(deadline - time.monotonic(), 0))

    def _run_tasks(self) -> None:
        last_error, resume_at = "", 0.0
        while not self._is_stopping:
            if time.monotonic() >= resume_at:
                try:
                    self._worker.start()
                    is_busy, last_error = self._run_next_task(), ""
                    if is_busy:
                        continue
                except (OSError, sqlite3.Error, InputError, WorkerFailure) as error:  # such as a full disk
                    if last_error != (last_error := type(error).__name__):
                        _logger.error("%s; retrying every %g s", error, _RETRY_DELAY)
                    resume_at = time.monotonic() + _RETRY_DELAY
            with suppress(queue.Empty):
                self._events.get(timeout=_POLL_INTERVAL)

    def _run_next_task(self) -> bool:
        """Do the most urgent task, and return whether there was one."""
        now, outdated_at = time.monotonic(), self._index_outdated_at
        index_delay = -1 if outdated_at is None or now < self._next_index_at else now - outdated_at
        if names := self._store.list_releasable_studies():  # first, since it frees disk space
            self._worker.call("sync_study", names[0], self._store.list_stems(names[0]))
            self._store.release_images(names[0], self._config.keep_images, _SET_ASIDE_CODES)
        elif index_delay > _MAX_INDEX_DELAY:
            self._write_index()
        elif study := next(filter(self._is_ready, self._store.list_open_studies()), None):
            self._report_study(study)
        elif images := self._select_images():
            self._analyse_images(images)
        elif index_delay > _POLL_INTERVAL:
            self._write_index()
        else:
            return False
        return True

    def _is_ready(self, study: OpenStudy) -> bool:
        idle_time = abs(time.time() - study.received_at)  # the clock may have been set back
        is_settled = idle_time >= _SETTLE_TIME or not self._receiver.is_receiving(study.name)
        is_complete = study.has_standard_views and is_settled
        return study.is_analysed and (is_complete or idle_time >= self._config.study_timeout)

    def _select_images(self) -> list[Image]:
        """Wait briefly for a full batch, which uses the cores better. Retry singly, to isolate a crash."""
        images = self._store.list_pending_images(_BATCH_SIZE)
        if any(image.attempt_count for image in images):
            return images[:1]
        if 0 < len(images) < _BATCH_SIZE and self._receiver.is_receiving(images[0].study):
            return images if abs(time.time() - images[0].received_at) > _POLL_INTERVAL else []
        return images

    def _analyse_images(self, images: list[Image]) -> None:
        paths = [self._store.get_image_path(image.name) for image in images]
        if images[0].attempt_count >= _MAX_ATTEMPT_COUNT:
            try:
                stem = self._worker.call("record_failure", paths[0], CRASH_CODE, "it crashed the analysis")
            except WorkerFailure:  # its header does too, so no report can refer to it
                stem = ""
            return self._store.record_result(images[0].name, stem, CRASH_CODE)
        self._store.count_attempt(images)
        try:
            results = self._worker.call("analyse_images", paths)
        except WorkerFailure as failure:
            _logger.error("%s: %s", ", ".join(f"{image.study}/{image.name}" for image in images), failure)
            if len(images) == 1:
                self._store.count_attempt(images, _CRASH_ATTEMPT_COUNT - 1)
            return None
        except (OSError, Stopped):
            self._store.count_attempt(images, -1)
            raise
        for image, (stem, error_code) in zip(images, results, strict=True):
            self._store.record_result(image.name, stem, error_code)
        return None

    def _report_study(self, study: OpenStudy) -> None:
        status, objects = UNREPORTED, []
        for _ in range(2):
            self._worker.start()
            try:
                status, summary, objects = self._worker.call(
                    "write_study", study.name, self._store.list_stems(study.name)
                )
                break
            except (WorkerFailure, InputError) as failure:
                summary = f"no report could be built: {failure}"
        self._store.record_report(study, status, objects)
        for sender in self._senders:
            sender.wake()
        _logger.log(logging.INFO if status == "complete" else logging.WARNING, "%s: %s", study.name, summary)
        self._index_outdated_at = self._index_outdated_at or time.monotonic()

    def _write_index(self) -> None:
        """Its time grows with the number of studies, so it is limited to a fraction of the node's time."""
        start, self._index_outdated_at = time.monotonic(), None
        try:
            self._worker.start()
            self._worker.call("write_index", self._store.list_unreported_studies())
        except (WorkerFailure, InputError) as failure:
            _logger.error("the index could not be written: %s", failure)
        self._next_index_at = start + (time.monotonic() - start) / _MAX_INDEX_TIME_FRACTION
