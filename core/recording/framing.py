"""Tells a recording that was cut short from one that is damaged, by MCAP's record lengths and checksums."""

import os
import struct
import zlib
from typing import IO

from ..errors import BadInput

_MAGIC = b"\x89MCAP0\r\n"
_RECORD_HEADER = struct.Struct("<BQ")
_FOOTER = 0x02
_CHUNK = 0x06
_MESSAGE_INDEX = 0x07
_LAST_OPCODE = 0x0F
_FOOTER_BODY = struct.Struct("<QQI")
_CHUNK_PREFIX = struct.Struct("<28xI")
"""Up to the length of a chunk's compression name. The name follows, and then the size of its records."""
_CHUNK_RECORDS_SIZE = struct.Struct("<Q")
_MAX_COMPRESSION_NAME_BYTES = 16
_MESSAGE_INDEX_PREFIX = struct.Struct("<2xI")
_READ_SIZE = 1 << 20


def find_readable_size(file: IO[bytes]) -> int:
    """Return the offset after the last whole record. Raise BadInput if the file is not simply cut there."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if file.read(len(_MAGIC)) != _MAGIC:
        raise BadInput("not an MCAP file, or damaged at its start")
    file.seek(max(file_size - len(_MAGIC), 1))
    was_finished = file.read() == _MAGIC
    offset = len(_MAGIC)
    while offset + _RECORD_HEADER.size <= file_size:
        file.seek(offset)
        opcode, length = _RECORD_HEADER.unpack(file.read(_RECORD_HEADER.size))
        end = offset + _RECORD_HEADER.size + length
        if not 0 < opcode <= _LAST_OPCODE or not _has_consistent_length(file, opcode, length):
            raise BadInput(f"damaged at byte {offset}")
        if end > file_size:
            break
        if opcode == _FOOTER:
            _validate_footer(file, offset, end)
            return end if was_finished else offset
        offset = end
    if was_finished:
        raise BadInput(f"damaged at byte {offset}")
    return offset


def _has_consistent_length(file: IO[bytes], opcode: int, length: int) -> bool:
    """The records that hold the ticks give their length twice."""
    try:
        if opcode == _MESSAGE_INDEX:
            (entries_size,) = _MESSAGE_INDEX_PREFIX.unpack(file.read(_MESSAGE_INDEX_PREFIX.size))
            return bool(length == _MESSAGE_INDEX_PREFIX.size + entries_size)
        if opcode == _CHUNK:
            (name_size,) = _CHUNK_PREFIX.unpack(file.read(_CHUNK_PREFIX.size))
            if name_size > _MAX_COMPRESSION_NAME_BYTES:
                return False
            file.seek(name_size, os.SEEK_CUR)
            (records_size,) = _CHUNK_RECORDS_SIZE.unpack(file.read(_CHUNK_RECORDS_SIZE.size))
            return bool(length == _CHUNK_PREFIX.size + name_size + _CHUNK_RECORDS_SIZE.size + records_size)
    except struct.error:  # the file ends within these fields
        return True
    return opcode != _FOOTER or length == _FOOTER_BODY.size


def _validate_footer(file: IO[bytes], offset: int, end: int) -> None:
    """The footer's checksum covers the summary section and the footer's own offsets."""
    file.seek(offset + _RECORD_HEADER.size)
    summary_start, _, expected_crc = _FOOTER_BODY.unpack(file.read(_FOOTER_BODY.size))
    if not _MAGIC.startswith(file.read(len(_MAGIC) + 1)):
        raise BadInput(f"damaged after byte {end}")
    crc = 0
    position = file.seek(min(summary_start, offset))
    while position < end - 4:
        block = file.read(min(_READ_SIZE, end - 4 - position))
        crc = zlib.crc32(block, crc)
        position += len(block)
    if expected_crc not in (crc, 0):  # zero means that the writer computed none
        raise BadInput("damaged in its summary section")
