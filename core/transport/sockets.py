"""The ZeroMQ transport: what both sides share, and the client."""

import zmq

from ..errors import BadInput
from .endpoint import Endpoint
from .interface import ClientTransport
from .keys import ConnectionConfig, load_key_pair, load_public_key
from .protocol import MAX_MESSAGE_BYTES
from .unix_socket import UnixClient

type Socket = zmq.Socket[bytes]

LINGER_MS = 200
"""How long closing a socket waits for its last frames to be sent."""

# These are plain integers and pyzmq's native methods: its enums and wrappers cost more than the calls.
DONTWAIT = int(zmq.DONTWAIT)
SNDMORE = int(zmq.SNDMORE)
send_frame = zmq.backend.Socket.send
receive_frame = zmq.backend.Socket.recv
_EVENTS = int(zmq.EVENTS)
_POLLIN = int(zmq.POLLIN)
_get_option = zmq.backend.Socket.get

_CURVE_OVERHEAD_BYTES = 33
_RECONNECT_INTERVAL_MS = 20


class ZmqTransport:
    """A `Pollable` ZeroMQ socket that rejects frames over `max_bytes`."""

    def __init__(
        self, context: zmq.Context[Socket], socket_type: int, max_bytes: int = MAX_MESSAGE_BYTES
    ) -> None:
        self.socket: Socket = context.socket(socket_type)
        self.socket.linger = 0
        self.socket.maxmsgsize = max_bytes + _CURVE_OVERHEAD_BYTES
        self._descriptor: int = self.socket.fileno()
        self._is_frame_queued = False

    def fileno(self) -> int:
        """Return ZeroMQ's edge-triggered descriptor."""
        return self._descriptor

    def has_frame(self) -> bool:
        """Return whether a frame is queued."""
        if not self._is_frame_queued:
            self._is_frame_queued = bool(_get_option(self.socket, _EVENTS) & _POLLIN)  # type: ignore[operator]
        return self._is_frame_queued

    def claim_frame(self) -> bool:
        """Return whether a frame is queued. If so, the caller must now receive it from `socket`."""
        is_queued = self._is_frame_queued or self.has_frame()
        self._is_frame_queued = False
        return is_queued


class ZmqClient(ZmqTransport):
    """A `ClientTransport` on a DEALER socket, with CURVE if `config` has keys."""

    def __init__(
        self, config: ConnectionConfig, endpoint: Endpoint, max_bytes: int = MAX_MESSAGE_BYTES
    ) -> None:
        if not (config.key or endpoint.is_local):
            raise BadInput(f"{endpoint} is beyond this machine, which needs key and controller_key")
        curve_keys = None
        if config.key and config.controller_key:
            curve_keys = (*load_key_pair(config.key), load_public_key(config.controller_key))
        # It has its own context, because only terminating a context waits until its last frames are sent.
        self._context: zmq.Context[Socket] = zmq.Context()
        super().__init__(self._context, zmq.DEALER, max_bytes)
        socket = self.socket
        socket.immediate = True
        socket.reconnect_ivl = _RECONNECT_INTERVAL_MS
        if curve_keys:
            socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = curve_keys
        try:
            socket.connect(str(endpoint))
        except zmq.ZMQError as error:
            self.close()
            raise BadInput(f"cannot connect to {endpoint}: {error.strerror}") from None

    def send(self, frame: bytes, timeout_s: float = 0) -> bool:
        """Send a frame. Return False if there is no controller to take it within `timeout_s`."""
        if timeout_s:
            self.socket.poll(round(1000 * timeout_s), zmq.POLLOUT)
        try:
            send_frame(self.socket, frame, DONTWAIT)
        except zmq.Again:
            return False
        return True

    def receive(self) -> bytes | None:
        """Return the next frame, or None."""
        return receive_frame(self.socket) if self.claim_frame() else None

    def close(self) -> None:
        """Flush and close the socket."""
        self.socket.close(LINGER_MS)
        self._context.term()


def connect_to_controller(
    config: ConnectionConfig, endpoint: Endpoint, max_bytes: int = MAX_MESSAGE_BYTES
) -> ClientTransport:
    """Open the transport that `endpoint` selects. The controller need not be running yet."""
    if endpoint.uses_zeromq or not endpoint.path:
        return ZmqClient(config, endpoint, max_bytes)
    if config.key:
        raise BadInput(f"{endpoint} is protected by its file's permissions, and takes no key")
    return UnixClient(endpoint.path)
