"""What a transport provides: it carries the frames of `protocol`, whole and in order, and may drop them."""

from typing import Any, Protocol

import msgspec

from .keys import KeyIdentity


class Pollable(Protocol):
    """Something that a `Poller` can wait on."""

    def fileno(self) -> int:
        """Return a descriptor that becomes readable when a frame arrives, or -1. It may be edge-triggered."""

    def has_frame(self) -> bool:
        """Return False only if `receive` has nothing to do."""


class ClientTransport(Pollable, Protocol):
    """A robot's or an admin's connection. It reconnects by itself, and queues nothing while disconnected."""

    def send(self, frame: bytes, timeout_s: float = 0) -> bool:
        """Send a frame. Return False if there is no controller to take it within `timeout_s`."""

    def receive(self) -> bytes | None:
        """Return the next frame, or None without blocking."""

    def close(self) -> None:
        """Flush briefly and disconnect, so that the process may end at once."""


class Envelope(msgspec.Struct, frozen=True, gc=False):
    """A frame as it arrived at a server."""

    sender: bytes
    """The address of the peer's connection."""
    frame: bytes
    identity: KeyIdentity | None
    """Whose key authenticated the connection, if the transport uses keys."""
    handle: Any
    """What the transport needs to `disconnect` the sender."""


class ServerTransport(Pollable, Protocol):
    """A controller's listening socket. No method blocks."""

    def receive(self) -> Envelope | None:
        """Return the next frame from any peer, or None."""

    def send(self, address: bytes, frame: bytes) -> None:
        """Send a frame to a peer. It is dropped if the peer has left, or has no room for it."""

    def disconnect(self, envelope: Envelope) -> None:
        """End the connection that `envelope` arrived on."""
