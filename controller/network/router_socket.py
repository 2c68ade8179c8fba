"""The server side of the ZeroMQ transport."""

import os
import socket as os_socket
from contextlib import suppress

import zmq

from ...core.transport.interface import Envelope
from ...core.transport.sockets import DONTWAIT, SNDMORE, Socket, ZmqTransport, receive_frame, send_frame
from .keyring import ZAP_DOMAIN, Keyring

_MAX_QUEUED_MESSAGES = 100
_CONNECTION_BACKLOG = 1024


class RouterSocket(ZmqTransport):
    """A `ServerTransport` on a ROUTER socket, with CURVE if there is a `keyring`."""

    def __init__(self, context: zmq.Context[Socket], keyring: Keyring | None) -> None:
        super().__init__(context, zmq.ROUTER)
        self.socket.rcvhwm = _MAX_QUEUED_MESSAGES
        self.socket.backlog = _CONNECTION_BACKLOG
        self._keyring = keyring
        if keyring:
            self.socket.curve_publickey = keyring.public_key
            self.socket.curve_secretkey = keyring.secret_key
            self.socket.curve_server = True
            self.socket.zap_domain = ZAP_DOMAIN.encode()
            self.socket.zap_enforce_domain = True

    def receive(self) -> Envelope | None:
        """Return the next frame from any peer, or None."""
        if not self.claim_frame():
            return None
        sender = receive_frame(self.socket)
        zmq_frame = receive_frame(self.socket, 0, False)
        data = zmq_frame.bytes
        while zmq_frame.more:  # the protocol has no multipart messages, so this one is made invalid
            zmq_frame = receive_frame(self.socket, 0, False)
            data = b""
        identity = self._keyring.identities[str(zmq_frame.get("User-Id"))] if self._keyring else None
        return Envelope(sender, data, identity, zmq_frame)

    def send(self, address: bytes, frame: bytes) -> None:
        """Send a frame without blocking."""
        send_frame(self.socket, address, SNDMORE | DONTWAIT)
        send_frame(self.socket, frame, DONTWAIT)

    def disconnect(self, envelope: Envelope) -> None:
        """Shut down the peer's connection. ZeroMQ cannot drop a peer, but it cleans up after one."""
        with suppress(OSError, zmq.ZMQError):
            descriptor = os.dup(int(envelope.handle.get(zmq.SRCFD)))
            with os_socket.socket(fileno=descriptor) as connection:
                connection.shutdown(os_socket.SHUT_RDWR)
