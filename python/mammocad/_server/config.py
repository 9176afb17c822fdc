"""The node's settings and limits."""

import ipaddress
import re
import socket
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mammocad._support.errors import InputError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def check_ae_title(title: str) -> str:
    """Return ``title`` without padding, if it is a valid AE title."""
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise InputError(f"an AE title is 1 to 16 ASCII characters without a backslash, not {title!r}")
    return title.strip()


def resolve_networks(host: str) -> list[Network]:
    """Return the network of an IP address or a CIDR block, or those of a host name's addresses."""
    try:
        if "/" in host:
            return [ipaddress.ip_network(host, strict=False)]
        entries = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
        return [ipaddress.ip_network(entry[4][0]) for entry in entries]
    except (OSError, ValueError):
        raise InputError(f"{host!r} is not an IP address, a CIDR block or a known host name") from None


@dataclass(frozen=True)
class Caller:
    """An AE title, and the addresses from which it may connect."""

    ae_title: str
    networks: tuple[Network, ...]

    @staticmethod
    def parse(text: str) -> "Caller":
        title, _, host = text.rpartition("@")
        if not (title and host):
            raise InputError(f"write it as AE@ADDRESS, not {text!r}")
        return Caller(check_ae_title(title), tuple(resolve_networks(host)))

    def has_address(self, address: str) -> bool:
        parsed = ipaddress.ip_address(address)
        return any((getattr(parsed, "ipv4_mapped", None) or parsed) in network for network in self.networks)


@dataclass(frozen=True)
class Destination:
    """A storage SCP that receives the results."""

    ae_title: str
    host: str
    port: int

    @staticmethod
    def parse(text: str) -> "Destination":
        match = re.fullmatch(r"(.+)@\[?([\w.:%-]+?)\]?:(\d{1,5})", text.strip())
        if not match or not 0 < int(match[3]) < 65536:
            raise InputError(f"write it as AE@HOST:PORT, with a port from 1 to 65535, not {text!r}")
        return Destination(check_ae_title(match[1]), match[2], int(match[3]))

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class Config:
    """The options of ``mammocad serve``. Times are in seconds.

    Attributes:
        analysis: The arguments of ``analyser.Analyser``.
    """

    output_directory: Path
    host: str
    port: int
    ae_title: str
    callers: tuple[Caller, ...]
    destinations: tuple[Destination, ...]
    study_timeout: float
    keep_images: bool
    max_object_bytes: int
    max_associations: int
    idle_timeout: float
    receive_tls: ssl.SSLContext | None = None
    send_tls: ssl.SSLContext | None = None
    analysis: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.callers and not all(network.is_loopback for network in resolve_networks(self.host)):
            raise InputError(f"--host {self.host} is not a loopback address, so it needs --allow AE@ADDRESS")


def create_tls_context(
    is_server: bool, certificate: Path | None, key: Path | None, authority: Path | None
) -> ssl.SSLContext:
    """Return a context for TLS 1.2 or later.

    A client verifies the server's certificate and name, against ``authority`` or else the system's
    certificates. A server requires a client certificate if there is an ``authority``.
    """
    if not certificate and (is_server or key):
        raise InputError("--tls-key and receiving over TLS need --tls-certificate")
    purpose = ssl.Purpose.CLIENT_AUTH if is_server else ssl.Purpose.SERVER_AUTH
    try:
        context = ssl.create_default_context(purpose, cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key, password="")  # a service cannot prompt for one
    except OSError as error:
        names = ", ".join(str(path) for path in (certificate, key, authority) if path)
        raise InputError(f"cannot load the TLS files {names}: {error.strerror}") from None
    if authority:
        context.verify_mode = ssl.CERT_REQUIRED
    return context
