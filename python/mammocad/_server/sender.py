"""The storage SCU: one thread for each destination, which retries until everything is delivered."""

import io
import logging
import threading
from collections.abc import Callable
from typing import Any

from pydicom import dcmread, uid
from pynetdicom import AE, evt

from mammocad._server.config import Config, Destination
from mammocad._server.receiver import RESULT_CLASSES
from mammocad._server.store import Store
from mammocad._server.transport import LimitedReceiver

_logger = logging.getLogger("mammocad")

_MAX_OUTAGE_DELAY, _MAX_REJECTION_DELAY = 30, 600
_CONNECTION_TIMEOUT = 10
_SUCCESS, _DUPLICATE_INSTANCE, _WARNINGS = 0x0000, 0x0111, range(0xB000, 0xC000)


def compute_delay(failure_count: int, max_delay: float) -> float:
    """Return an exponential backoff in seconds, starting at 1."""
    return min(2 ** min(failure_count, 20), max_delay)


class Sender(threading.Thread):
    """``notify`` is called after each association."""

    def __init__(
        self, config: Config, destination: Destination, store: Store, notify: Callable[[], None]
    ) -> None:
        super().__init__(daemon=True)
        self._config, self._destination, self._store, self._notify_change = config, destination, store, notify
        self._has_work, self._is_stopping = threading.Event(), threading.Event()
        self._entity = entity = AE(config.ae_title)
        entity.connection_timeout = _CONNECTION_TIMEOUT
        entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = max(config.idle_timeout, 30)
        for sop_class in (*RESULT_CLASSES, uid.SecondaryCaptureImageStorage):
            entity.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])

    def wake(self) -> None:
        self._has_work.set()

    def stop(self) -> None:
        self._is_stopping.set()
        self._has_work.set()

    def run(self) -> None:
        name, failure_count = str(self._destination), 0
        while not self._is_stopping.is_set():
            self._has_work.clear()
            try:
                if not (deliveries := self._store.list_due_deliveries(name, _MAX_REJECTION_DELAY)):
                    self._has_work.wait(1)
                    continue
                if error := self._send_objects(deliveries):
                    self._store.record_outage(name, error)
            except Exception as exception:  # such as a full disk; the thread must outlive it
                error = f"{type(exception).__name__}: {exception}"
            self._notify_change()
            if error:
                if not failure_count:
                    _logger.warning("cannot send to %s: %s; retrying", name, error)
                self._is_stopping.wait(compute_delay(failure_count, _MAX_OUTAGE_DELAY))
            elif failure_count:
                _logger.info("sending to %s again", name)
            failure_count = failure_count + 1 if error else 0

    def _send_objects(self, deliveries: list[tuple[str, int]]) -> str | None:
        """Send on one association. Return the error that prevented or ended it, if any."""
        destination, tls = self._destination, self._config.send_tls
        limiters: list[LimitedReceiver] = []

        def limit_connection(event: Any) -> None:
            limiters.append(LimitedReceiver(event.assoc, event.assoc.dimse_timeout))

        try:
            association = self._entity.associate(
                destination.host,
                destination.port,
                ae_title=destination.ae_title,
                tls_args=(tls, destination.host) if tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, limit_connection)],
            )
        except OSError:
            return "its host name cannot be resolved"
        if not limiters:
            return "no connection, or no valid TLS certificate" if tls else "no connection"
        if not association.is_established:
            if association.rejected_contexts:
                return "it supports none of the SOP classes"
            return f"it {'rejected' if association.is_rejected else 'aborted'} the association"
        try:
            for instance_uid, attempt_count in deliveries:
                if self._is_stopping.is_set():
                    break
                if not association.is_established:
                    return "it ended the association"
                if not (error := _send_object(association, self._store.load_object(instance_uid))):
                    self._store.record_delivery(instance_uid, str(destination))
                    continue
                if not attempt_count:
                    _logger.warning("%s did not store an object: %s; retrying", destination, error)
                delay = compute_delay(attempt_count, _MAX_REJECTION_DELAY)
                self._store.record_rejection(instance_uid, str(destination), error, delay)
        finally:
            association.release()
        return None


def _send_object(association: Any, content: bytes) -> str | None:
    """Return the reason why the object was not stored, if it was not."""
    dataset = dcmread(io.BytesIO(content))
    if all(context.abstract_syntax != dataset.SOPClassUID for context in association.accepted_contexts):
        return f"it does not support {dataset.SOPClassUID.name}"
    status = association.send_c_store(dataset).get("Status")
    if status is None:
        association.abort()
        return "no response"
    return (
        None if status in (_SUCCESS, _DUPLICATE_INSTANCE) or status in _WARNINGS else f"status {status:04X}"
    )
