"""The frames between a host and a board. `docs/serial.md` is the specification."""

import struct
from binascii import crc_hqx
from enum import IntEnum
from typing import NamedTuple

VERSION = 1
REPLY = 0x80
END = b"\xc0"
_ESCAPE = b"\xdb"
_CRC_SIZE = 2
_HEADER = struct.Struct("<BBH")


class Request(IntEnum):
    """The kinds of frame that the host sends."""

    HELLO = 1
    READ = 2
    ENABLE = 3
    DRIVE = 4
    STOP = 5


class Frame(NamedTuple):
    """A decoded frame."""

    version: int
    kind: int
    sequence: int
    payload: bytes


def compute_max_frame_size(payload_size: int) -> int:
    """Return the size on the wire of a frame in which every byte is escaped."""
    return 2 * (_HEADER.size + payload_size + _CRC_SIZE) + 2 * len(END)


def encode(kind: int, sequence: int, payload: bytes) -> bytes:
    """Return the frame as it is transmitted."""
    body = _HEADER.pack(VERSION, kind, sequence) + payload
    body += crc_hqx(body, 0xFFFF).to_bytes(_CRC_SIZE, "big")
    return END + body.replace(_ESCAPE, b"\xdb\xdd").replace(END, b"\xdb\xdc") + END


def decode(escaped_body: bytes) -> Frame | None:
    """Return None if the frame is corrupt. The CRC of a valid frame, including its CRC field, is zero."""
    body = escaped_body.replace(b"\xdb\xdc", END).replace(b"\xdb\xdd", _ESCAPE)
    if len(body) < _HEADER.size + _CRC_SIZE or crc_hqx(body, 0xFFFF):
        return None
    version, kind, sequence = _HEADER.unpack_from(body)
    return Frame(version, kind, sequence, body[_HEADER.size : -_CRC_SIZE])
