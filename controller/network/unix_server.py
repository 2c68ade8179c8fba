"""The server side of the `unix://` transport."""

import itertools
import select
import socket
from pathlib import Path

from ...core.transport.interface import Envelope
from ...core.transport.unix_socket import create_packet_socket, receive_packet
from ..config import MAX_ROBOTS

_MAX_CONNECTIONS = MAX_ROBOTS + 256
"""Robots that restart may have two connections for a moment. More would exhaust the file descriptors."""
_CONNECTION_BACKLOG = 1024
_MAX_READY_COUNT = 64


class UnixServer:
    """A `ServerTransport` that reads one frame from each ready peer in turn, so that none starves another."""

    def __init__(self) -> None:
        self._listener = create_packet_socket()
        self._epoll = select.epoll()
        self._address_numbers = itertools.count()
        self._connections: dict[bytes, socket.socket] = {}
        self._peers: dict[int, tuple[bytes, socket.socket]] = {}
        """Each connection with its address, by its descriptor. An address, unlike that, is never reused."""
        self._ready_events: list[tuple[int, int]] = []

    def bind(self, path: Path) -> None:
        """Listen at `path`, in place of any socket file that a killed controller has left."""
        path.unlink(missing_ok=True)
        self._listener.bind(str(path))
        self._listener.listen(_CONNECTION_BACKLOG)
        self._epoll.register(self._listener, select.EPOLLIN)

    def fileno(self) -> int:
        """Return a descriptor that is readable while any peer is."""
        return self._epoll.fileno()

    def has_frame(self) -> bool:
        """Return whether a peer is ready. It may only be connecting or leaving."""
        if not self._ready_events:
            self._ready_events = self._epoll.poll(0, _MAX_READY_COUNT)
        return bool(self._ready_events)

    def receive(self) -> Envelope | None:
        """Return the next frame from any peer, or None."""
        if not self._ready_events:
            self.has_frame()
        while self._ready_events:
            descriptor, _ = self._ready_events.pop()
            if peer := self._peers.get(descriptor):
                address, connection = peer
                if frame := receive_packet(connection):
                    return Envelope(address, frame, None, None)
                if frame is not None:
                    self._close_connection(address)
            elif descriptor == self._listener.fileno():
                self._accept_connection()
        return None

    def send(self, address: bytes, frame: bytes) -> None:
        """Send a frame without blocking."""
        try:  # noqa: SIM105 (`suppress` takes as long as the system call)
            self._connections[address].send(frame)
        except KeyError, OSError:
            pass

    def disconnect(self, envelope: Envelope) -> None:
        """Close the peer's connection."""
        self._close_connection(envelope.sender)

    def close(self) -> None:
        """Close every connection. Each peer still gets the frames that were sent to it."""
        for address in list(self._connections):
            self._close_connection(address)
        self._epoll.close()
        self._listener.close()

    def _accept_connection(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:  # the peer has left again, or the system is out of descriptors
            return
        if len(self._connections) >= _MAX_CONNECTIONS:
            connection.close()
            return
        connection.setblocking(False)
        address = next(self._address_numbers).to_bytes(8)
        self._connections[address] = connection
        self._peers[connection.fileno()] = address, connection
        self._epoll.register(connection, select.EPOLLIN)

    def _close_connection(self, address: bytes) -> None:
        connection = self._connections.pop(address)
        del self._peers[connection.fileno()]
        self._epoll.unregister(connection)
        connection.close()
