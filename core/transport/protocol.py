"""The messages between a controller, its robots and its admins. `docs/wire.md` is the specification."""

import struct
from enum import IntEnum
from typing import Annotated

import msgspec

from ..errors import BadInput

VERSION = 1
MAX_MESSAGE_BYTES = 64 * 1024
HEADER = struct.Struct("<BBHIQQqq")
FEEDBACK = struct.Struct("<qq")
"""In a session with feedback, this follows an observation's values: how many nanoseconds the read took, and
the sequence number that the last applied action answered, or -1. That action follows, as float32 values."""
VOID_FLAG = 1
"""An action's flag: its values are not to be applied."""


class MessageType(IntEnum):
    """The second byte of a header."""

    HELLO = 1
    WELCOME = 2
    BYE = 3
    REQUEST = 4
    OBSERVATION = 5
    ACTION = 6
    ARM = 7
    STOP = 8
    ACK = 9
    ADMIN = 10


class GuardState(IntEnum):
    """The state of a robot's guard. Only a STARTING or RUNNING robot moves."""

    DISARMED = 0
    WAITING = 1
    STARTING = 2
    RUNNING = 3
    FAULTED = 4


MOVING_STATES = frozenset({GuardState.STARTING, GuardState.RUNNING})
STOPPED_STATES = frozenset({GuardState.DISARMED, GuardState.FAULTED})


class Fault(IntEnum):
    """Why a guard stopped its robot."""

    NONE = 0
    OBSERVATION_LATE = 1
    OBSERVATION_NOT_FINITE = 2
    OBSERVATION_OUT_OF_RANGE = 3
    ACTION_LATE = 4
    ACTION_NOT_FINITE = 5
    PEER_LOST = 6
    TOO_MANY_MISSED_TICKS = 7
    HARDWARE_ERROR = 8
    OBSERVATION_FROZEN = 9

    @property
    def label(self) -> str:
        """The name that users see."""
        return self.name.lower().replace("_", " ")


class Message(msgspec.Struct, frozen=True, gc=False):
    """A decoded frame: the header's fields, and the rest."""

    kind: int
    flags: int
    episode: int
    session: int
    sequence: int
    time_ns: int
    delay_ns: int
    payload: bytes


class Reason(msgspec.Struct, frozen=True):
    """The body of BYE and ACK. An empty `refused` means that nothing is wrong."""

    refused: Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")] = ""


class MalformedMessage(BadInput):
    """A message that does not follow the wire format."""


_MESSAGE_TYPES = frozenset(MessageType)
_STATUSES = {state | fault << 8: (state, fault) for state in GuardState for fault in Fault}


def encode_message(
    kind: MessageType,
    session: int,
    payload: bytes = b"",
    *,
    flags: int = 0,
    episode: int = 0,
    sequence: int = 0,
    time_ns: int = 0,
    delay_ns: int = 0,
) -> bytes:
    """Return a frame."""
    return HEADER.pack(VERSION, kind, flags, episode, session, sequence, time_ns, delay_ns) + payload


def decode_message(frame: bytes, max_bytes: int = MAX_MESSAGE_BYTES) -> Message:
    """Parse a frame. Raise MalformedMessage if its size, version, type or sequence number is invalid."""
    if not HEADER.size <= len(frame) <= max_bytes:
        raise MalformedMessage(f"a message of {len(frame)} bytes, expected {HEADER.size} to {max_bytes}")
    version, kind, flags, episode, session, sequence, time_ns, delay_ns = HEADER.unpack_from(frame)
    # BYE is the same in every version, so that a peer can be told why it is not understood.
    if version != VERSION and kind != MessageType.BYE:
        raise MalformedMessage(f"wire version {version}, but this side speaks {VERSION}")
    if kind not in _MESSAGE_TYPES or sequence >> 48:
        raise MalformedMessage(
            f"message type {kind} is unknown, or sequence number {sequence} exceeds 48 bits"
        )
    return Message(kind, flags, episode, session, sequence, time_ns, delay_ns, frame[HEADER.size :])


def encode_version_rejection(frame: bytes) -> bytes | None:
    """Return the BYE that answers `frame` if it is a HELLO in another version, and otherwise None."""
    if len(frame) < HEADER.size or frame[0] == VERSION or frame[1] != MessageType.HELLO:
        return None
    reason = f"the robot speaks wire version {frame[0]}, but the controller speaks {VERSION}"
    _, _, _, _, session, *_ = HEADER.unpack_from(frame)
    return encode_message(MessageType.BYE, session, encode_reason(reason))


def decode_payload[T](message: Message, schema: type[T]) -> T:
    """Return a message's JSON payload as `schema`."""
    try:
        return msgspec.json.decode(message.payload, type=schema)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise MalformedMessage(sanitize_text(str(error))) from None


def encode_reason(reason: str = "") -> bytes:
    """Return the payload of a BYE or an ACK. An empty `reason` means success."""
    return msgspec.json.encode(Reason(sanitize_text(reason)))


def sanitize_text(text: str) -> str:
    """Return `text` as one short line without control characters."""
    return "".join(character if character.isprintable() else " " for character in text[:2000])


def encode_status(state: GuardState, fault: Fault) -> int:
    """Return the header flags that carry `state` and `fault`."""
    return state | fault << 8


def decode_status(flags: int) -> tuple[GuardState, Fault]:
    """Return the state and the last fault in a robot's message, or in a STOP."""
    try:
        return _STATUSES[flags]
    except KeyError:
        raise MalformedMessage(f"unknown state or fault in flags {flags:#x}") from None
