"""The verification and storage SCP."""

import logging
import shutil
import socketserver
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.transport import ThreadedAssociationServer

from mammocad._server.config import Config
from mammocad._server.store import STANDARD_VIEWS, Store
from mammocad._server.transport import MAX_PDU_BYTES, LimitedReceiver, spool_datasets
from mammocad._support.errors import InputError
from mammocad.io import read_header
from mammocad.io._atomic import make_partial_path, sync_path
from mammocad.io._dicom.header import get_text
from mammocad.io._dicom.image_type import check_mammogram
from mammocad.io._dicom.projection import parse_projection
from mammocad.io._dicom.samples import CODEC_SYNTAXES
from mammocad.io._source import annotate_errors
from mammocad.io.view import parse_view

_logger = logging.getLogger("mammocad")

_VERIFICATION = uid.UID("1.2.840.10008.1.1")
IMAGE_CLASSES = (
    uid.DigitalMammographyXRayImageStorageForPresentation,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.ComputedRadiographyImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
)
RESULT_CLASSES = (
    uid.MammographyCADSRStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.ColorSoftcopyPresentationStateStorage,
)
_LOSSLESS_SYNTAXES = [
    syntax for syntax in CODEC_SYNTAXES if "Lossless" in syntax.keyword.replace("NearLossless", "")
]
# In order of preference, so that a sender is never asked to compress with loss.
_TRANSFER_SYNTAXES = list(
    dict.fromkeys(
        [
            *_LOSSLESS_SYNTAXES,
            uid.RLELossless,
            uid.ExplicitVRLittleEndian,
            *uid.UncompressedTransferSyntaxes,
            *CODEC_SYNTAXES,
        ]
    )
)
_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_CALLER_NOT_RECOGNISED, _LIMIT_EXCEEDED = (1, 1, 3), (2, 3, 2)  # result, source and reason (PS3.8, 9.3.4)
_RESERVED_BYTES = 200_000_000  # for the results of what is already acknowledged
_NEGOTIATION_TIMEOUT = 10
_CONNECTIONS_PER_ASSOCIATION = 3


class Receiver:
    """Listens once ``start`` is called. ``notify`` is called when the queue or an association changes."""

    def __init__(self, config: Config, store: Store, notify: Callable[[], None]) -> None:
        self._config, self._store, self._notify_change = config, store, notify
        self._lock = threading.Lock()
        self._limiters: dict[Any, LimitedReceiver] = {}  # by connected association
        self._studies: dict[Any, set[str]] = {}  # by accepted association
        self._entity = entity = AE(config.ae_title)
        entity.maximum_pdu_size = MAX_PDU_BYTES
        entity.maximum_associations = 1 << 30  # it would also count connections that are not negotiated
        entity.network_timeout = config.idle_timeout
        entity.acse_timeout = min(config.idle_timeout, _NEGOTIATION_TIMEOUT)
        for sop_class in (_VERIFICATION, *IMAGE_CLASSES, *RESULT_CLASSES):
            entity.add_supported_context(sop_class, _TRANSFER_SYNTAXES)
        handlers: Any = [
            (evt.EVT_CONN_OPEN, self._handle_connection),
            (evt.EVT_REQUESTED, self._handle_request),
            (evt.EVT_C_STORE, self._handle_store),
            (evt.EVT_DIMSE_SENT, self._reset_limit),
        ]
        try:
            address = config.host, config.port
            server = entity.make_server(address, evt_handlers=handlers, server_class=_Server)
        except OSError as error:
            raise OSError(
                error.errno, f"cannot listen on {config.host}:{config.port}: {error.strerror}"
            ) from None
        self._server = cast(_Server, server)
        self._server.configure(config, self._handle_disconnection)
        self.port = self._server.server_address[1]

    def start(self) -> None:
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def stop(self) -> None:
        """Stop listening and abort the associations. Their senders repeat what was not acknowledged."""
        self._server.shutdown()
        for association in list(self._limiters):
            association.abort(block=False)

    def is_receiving(self, study: str) -> bool:
        """Return whether an association that has sent an image of ``study`` is still open."""
        with self._lock:
            return any(study in studies for studies in self._studies.values())

    def _handle_connection(self, event: Any) -> None:
        self._limiters[event.assoc] = LimitedReceiver(event.assoc, event.assoc.acse_timeout)
        spool_datasets(event.assoc, self._store.incoming_directory)
        self._server.local.association = event.assoc

    def _handle_disconnection(self, association: Any) -> None:
        with self._lock:
            self._studies.pop(association, None)
        if association.dimse.message:  # an unfinished object would occupy the disk until garbage collection
            association.dimse.message.data_set.close()
        if self._limiters.pop(association).is_exceeded:
            address, limit = association.requestor.address, self._config.max_object_bytes
            _logger.warning("closed a connection from %s: it sent an object over %d bytes", address, limit)
        self._notify_change()

    def _handle_request(self, event: Any) -> None:
        association, config = event.assoc, self._config
        title, address = (
            association.requestor.primitive.calling_ae_title.strip(),
            association.requestor.address,
        )
        is_allowed = any(
            caller.ae_title == title and caller.has_address(address) for caller in config.callers
        )
        with self._lock:
            if config.callers and not is_allowed:
                reason, cause = _CALLER_NOT_RECOGNISED, "it is not listed in --allow"
            elif len(self._studies) >= config.max_associations:
                reason, cause = _LIMIT_EXCEEDED, f"{config.max_associations} associations are open"
            else:
                self._studies[association] = set()
                association.dul.socket.socket.settimeout(config.idle_timeout)
                return self._reset_limit(event)
        _logger.warning("rejected %r from %s: %s", title, address, cause)
        association.acse.send_reject(*reason)
        association.kill()

    def _reset_limit(self, event: Any) -> None:
        self._limiters[event.assoc].remaining_bytes = self._config.max_object_bytes

    def _handle_store(self, event: Any) -> Dataset:
        response, path = Dataset(), make_partial_path(self._store.incoming_directory)
        response.Status = _SUCCESS
        try:
            if event.context.abstract_syntax not in RESULT_CLASSES:
                self._store_image(event, path)
        except InputError:
            response.Status, response.ErrorComment = (
                _CANNOT_UNDERSTAND,
                "damaged header, or no study or instance UID",
            )
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or str(error)
            response.Status, response.ErrorComment = _OUT_OF_RESOURCES, cause[:64]
        except Exception:
            _logger.exception("internal error while storing an object")
            raise
        finally:
            event.request.DataSet.close()
            with suppress(OSError):
                path.unlink()
        if response.Status != _SUCCESS:
            _logger.error(
                "rejected an object from %s: %s", event.assoc.requestor.address, response.ErrorComment
            )
        return response

    def _store_image(self, event: Any, path: Path) -> None:
        spool = event.request.DataSet
        if spool.error or not spool.file:
            raise spool.error or InputError("it has no data set")
        usage = shutil.disk_usage(path.parent)
        if usage.free < min(_RESERVED_BYTES, usage.total // 10):
            raise OSError("the disk is nearly full")
        with annotate_errors(path):
            prefix = bytes(128) + b"DICM" + encode_file_meta(event.file_meta)
        with path.open("wb") as file:
            file.write(prefix)
            spool.file.seek(0)
            shutil.copyfileobj(spool.file, file)
        digest = spool.digest.hexdigest()[:24]
        header: Any = read_header(path)
        with annotate_errors(path):
            if get_text(header, "Manufacturer") == "MAMMOCAD":
                return
            view = parse_view(header)
            if not (view.study and get_text(header, "SOPInstanceUID")):
                raise InputError("it has no StudyInstanceUID or SOPInstanceUID")
            standard_view = view.label if view.label in STANDARD_VIEWS and _is_screening_image(header) else ""
        sync_path(path)
        # The label comes from a fixed vocabulary and the rest is a hash, so no received text is in a path.
        name, study = f"{view.label.replace(' ', '-') or 'image'}-{digest}.dcm", f"study-{view.study}"
        with self._lock:
            self._studies[event.assoc].add(study)
        self._store.add_image(path, name, study, standard_view)
        self._notify_change()


def _is_screening_image(header: Dataset) -> bool:
    try:
        check_mammogram(header)
    except InputError:
        return False
    return not parse_projection(header).modifiers


class _Server(ThreadedAssociationServer):
    """Limits connections, and does the TLS handshake outside the listening thread, which it could block."""

    daemon_threads = True
    request_queue_size = 64

    def configure(self, config: Config, on_disconnection: Callable[[Any], None]) -> None:
        self._config, self._on_disconnection = config, on_disconnection
        self._connection_counts: Counter[bool] = Counter()
        self._count_lock, self.local = threading.Lock(), threading.local()

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        config = self._config
        # Unlisted addresses have their own quota, so that they cannot use up that of the listed ones.
        is_listed = any(caller.has_address(client_address[0]) for caller in config.callers)
        with self._count_lock:
            self._connection_counts[is_listed] += 1
            count = self._connection_counts[is_listed]
        try:
            if count <= _CONNECTIONS_PER_ASSOCIATION * config.max_associations:
                if config.receive_tls:
                    request.settimeout(self.ae.acse_timeout)
                    request = config.receive_tls.wrap_socket(request, server_side=True)
                self.finish_request(request, client_address)
                self.local.association.join()
                self._on_disconnection(self.local.association)
        except OSError as error:
            _logger.warning("a connection from %s failed: %s", client_address[0], error)
        finally:
            self.shutdown_request(request)
            with self._count_lock:
                self._connection_counts[is_listed] -= 1

    def shutdown(self) -> None:
        socketserver.TCPServer.shutdown(self)  # pynetdicom's override is only for servers that it started
        self.server_close()
