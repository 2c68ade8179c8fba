"""The robot's connection to its controller."""

import secrets
from collections.abc import Iterator

from ..core.transport import protocol
from ..core.transport.endpoint import Endpoint
from ..core.transport.keys import ConnectionConfig
from ..core.transport.poller import Poller
from ..core.transport.protocol import Message, MessageType
from ..core.transport.sockets import connect_to_controller

_MAX_MESSAGES_PER_RECEIVE = 1000


class Connection:
    """One session's transport. Each session has a new one, so nothing from an earlier session is queued."""

    def __init__(self, config: ConnectionConfig, endpoint: Endpoint) -> None:
        self._transport = connect_to_controller(config, endpoint)
        self.wait = Poller(self._transport).wait
        self._session_id = secrets.randbits(64)

    def send(self, kind: MessageType, payload: bytes = b"", **header: int) -> bool:
        """Send a message without blocking. Return False if there is no controller to take it."""
        return self._transport.send(protocol.encode_message(kind, self._session_id, payload, **header))

    def receive(self) -> Iterator[Message]:
        """Yield this session's queued messages, but never so many that the watchdog starves."""
        for _ in range(_MAX_MESSAGES_PER_RECEIVE):
            frame = self._transport.receive()
            if frame is None:
                return
            try:
                message = protocol.decode_message(frame)
            except protocol.MalformedMessage:
                continue
            if message.session == self._session_id:
                yield message

    def close(self) -> None:
        """Flush and close the transport, so that the process may end or be suspended at once."""
        self._transport.close()
