"""Events as syslog messages whose text is the event's JSON."""

import os
import select
import socket
import time
from urllib.parse import urlsplit

from iceman_edge.alerts import ecs
from iceman_edge.alerts.dispatch import Sink
from iceman_edge.alerts.events import Event, now
from iceman_edge.errors import InputError

DAEMON_FACILITY = 3
PORT = 514
TIMEOUT_SECONDS = 5.0
RETRY_SECONDS = 1.0


def syslog_sink(address: str) -> Sink:
    """The sink for a Unix socket's path, `udp://HOST[:PORT]` or `tcp://HOST[:PORT]`."""
    if "://" not in address:
        return LocalSyslog(address)
    try:
        parts = urlsplit(address)
        if not parts.hostname:
            raise ValueError("no host")
        return {"udp": UdpSyslog, "tcp": TcpSyslog}[parts.scheme](
            parts.hostname, parts.port or PORT
        )
    except (KeyError, ValueError):
        raise InputError(
            f"{address}: a syslog address is a path, udp://HOST[:PORT] or tcp://HOST[:PORT]"
        ) from None


def _priority(event: Event) -> int:
    return DAEMON_FACILITY * 8 + event.severity


def _rfc5424(event: Event) -> bytes:
    origin = f"{ecs.timestamp(now())} {socket.gethostname() or '-'} iceman {os.getpid()}"
    return f"<{_priority(event)}>1 {origin} {event.action} - {ecs.line(event)}".encode()


class LocalSyslog(Sink):
    """The short form, because journald reads no RFC 5424."""

    name = "syslog"

    def __init__(self, path: str) -> None:
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: no syslog socket that this user may write to")
        self._path, self._socket = path, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)

    def write(self, event: Event) -> None:
        message = f"<{_priority(event)}>iceman[{os.getpid()}]: {ecs.line(event)}"
        self._socket.sendto(message.encode(), self._path)

    def close(self) -> None:
        self._socket.close()


class UdpSyslog(Sink):
    name = "syslog"

    def __init__(self, host: str, port: int) -> None:
        self._host, self._port = host, port

    def write(self, event: Event) -> None:
        # The name is looked up each time: the network may come up late, and collectors move.
        found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM)
        family, kind, _, _, address = found[0]
        with socket.socket(family, kind) as sender:
            sender.sendto(_rfc5424(event), address)


class TcpSyslog(Sink):
    """One message per line. It connects when there is something to say, and again after a break."""

    name = "syslog"

    def __init__(self, host: str, port: int) -> None:
        self._address = (host, port)
        self._socket: socket.socket | None = None
        self._retry_at = 0.0

    def write(self, event: Event) -> None:
        try:
            self._connected().sendall(_rfc5424(event) + b"\n")
        except OSError:
            self.close()
            raise

    def _connected(self) -> socket.socket:
        if self._socket and _hung_up(self._socket):
            self.close()
        if not self._socket:
            if time.monotonic() < self._retry_at:
                raise ConnectionError("the collector cannot be reached")
            try:
                self._socket = socket.create_connection(self._address, TIMEOUT_SECONDS)
            except OSError:
                self._retry_at = time.monotonic() + RETRY_SECONDS
                raise
        return self._socket

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None


def _hung_up(connection: socket.socket) -> bool:
    """A collector sends nothing, so a readable socket has closed. A send would seem to work."""
    return bool(select.select([connection], [], [], 0)[0])
