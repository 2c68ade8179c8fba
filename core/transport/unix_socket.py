"""The `unix://` transport, in which a frame is one SEQPACKET message: its client, and what is shared."""

import errno
import select
import socket
import sys
import time
from pathlib import Path

from ..errors import BadInput
from .protocol import MAX_MESSAGE_BYTES

_RECEIVE_BYTES = MAX_MESSAGE_BYTES + 1
"""A longer message is truncated to this length, which the protocol then rejects."""
_RETRY_INTERVAL_S = 0.002


def create_packet_socket() -> socket.socket:
    """Return a Unix socket that keeps the boundaries of messages, and never blocks."""
    if sys.platform != "linux":
        raise BadInput(f"unix:// needs Linux, got {sys.platform}; use ipc://")
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)


def receive_packet(connection: socket.socket) -> bytes | None:
    """Return the next frame, None if there is none yet, or b"" once the peer has closed the connection."""
    try:
        return connection.recv(_RECEIVE_BYTES)
    except BlockingIOError:
        return None
    except ConnectionResetError:
        # A peer that closes with unread frames causes this once, ahead of its own last frames, such as BYE.
        return receive_packet(connection)


class UnixClient:
    """A `ClientTransport` that connects when it has something to send."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._connection: socket.socket | None = None
        self._poller = select.poll()
        self._frame: bytes | None = None
        self._connect()

    def fileno(self) -> int:
        """Return the connection's descriptor, or -1 while there is none."""
        return self._connection.fileno() if self._connection else -1

    def has_frame(self) -> bool:
        """Return whether `receive` has a frame to return."""
        if not self._frame and self._connection and self._poller.poll(0):
            self._frame = receive_packet(self._connection)
            if self._frame == b"":
                self.close()
        return bool(self._frame)

    def receive(self) -> bytes | None:
        """Return the next frame, or None."""
        if not (self._frame or self.has_frame()):
            return None
        frame = self._frame
        self._frame = None
        return frame

    def send(self, frame: bytes, timeout_s: float = 0) -> bool:
        """Send a frame. Return False if there is no controller to take it within `timeout_s`."""
        connection = self._connection or self._connect()
        try:
            if connection:
                connection.send(frame)
                return True
        except BlockingIOError, ConnectionError:  # `has_frame` closes a dead connection, once it is read out
            pass
        return timeout_s > 0 and self._retry_send(frame, timeout_s)

    def close(self) -> None:
        """Disconnect. The controller still gets the frames that were sent."""
        if self._connection:
            self._poller.unregister(self._connection)
            self._connection.close()
            self._connection = None

    def _connect(self) -> socket.socket | None:
        connection = create_packet_socket()
        if error_number := connection.connect_ex(self._path):
            connection.close()
            if error_number == errno.EPROTOTYPE:
                raise BadInput(f"{self._path} is not a unix:// socket; its controller may be on ipc://")
            if error_number == errno.EACCES:
                raise BadInput(f"{self._path} belongs to another user")
            return None
        self._poller.register(connection, select.POLLIN)
        self._connection = connection
        return connection

    def _retry_send(self, frame: bytes, timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s:
            time.sleep(_RETRY_INTERVAL_S)
            if self.send(frame):
                return True
        return False
