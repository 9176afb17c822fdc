"""Limits on time, size and memory that pynetdicom does not offer."""

import hashlib
import io
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from pynetdicom.dimse_messages import DIMSEMessage

MAX_PDU_BYTES = 1 << 20


class LimitedReceiver:
    """Replaces an association's ``recv``, which has no timeout and accepts any amount of data.

    Attributes:
        remaining_bytes: The connection is closed rather than receive more than this.
        is_exceeded: Whether that has happened.
    """

    def __init__(self, association: Any, timeout: float) -> None:
        self.remaining_bytes, self.is_exceeded = MAX_PDU_BYTES, False
        self._socket = association.dul.socket.socket
        self._socket.settimeout(timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        association.dul.socket.recv = self.receive

    def receive(self, byte_count: int) -> bytearray:
        self.remaining_bytes -= byte_count
        if self.remaining_bytes < 0:
            self.is_exceeded = True
            raise ConnectionAbortedError("the peer exceeded the size limit")
        data = bytearray()
        while len(data) < byte_count:
            if hasattr(socket, "TCP_QUICKACK"):  # a delayed ACK stalls a peer that uses Nagle's algorithm
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if not (chunk := self._socket.recv(min(byte_count - len(data), MAX_PDU_BYTES))):
                break
            data += chunk
        return data


class SpooledDataset(io.BytesIO):
    """Replaces a message's memory buffer by an unnamed file.

    pynetdicom's own spooling ends the association on a full disk, when the sender needs a failure status.

    Attributes:
        error: The first failure to write. The rest of the data is then discarded.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory, self.digest = directory, hashlib.sha256()
        self.file: IO[bytes] | None = None
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        if not self.error:
            try:
                self.file = self.file or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
                self.file.write(data)
                self.digest.update(data)
            except OSError as error:
                self.error = error.with_traceback(None)
        return len(data)

    def close(self) -> None:
        if self.file:
            with suppress(OSError):  # closing flushes the buffer
                self.file.close()
        super().close()


def spool_datasets(association: Any, directory: Path) -> None:
    """Make ``association`` receive each message's data set as a ``SpooledDataset`` in ``directory``."""
    provider = association.dimse
    receive_primitive = provider.receive_primitive

    def receive_into_file(primitive: Any) -> None:
        if provider.message is None:
            provider.message = DIMSEMessage()
            provider.message.data_set = SpooledDataset(directory)
        receive_primitive(primitive)

    provider.receive_primitive = receive_into_file
