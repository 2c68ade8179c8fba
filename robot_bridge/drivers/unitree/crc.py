"""The checksum of Unitree's low-level commands."""

import zlib

import numpy as np

_REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))


def compute_crc(struct_bytes: bytes) -> int:
    """Return the CRC-32/MPEG-2 of little-endian 32-bit words, each taken from its most significant bit.

    zlib has the same polynomial and initial value, but reflects its input and output and inverts the result.
    """
    big_endian_bytes = np.frombuffer(struct_bytes, "<u4").astype(">u4").tobytes()
    reflected_crc = zlib.crc32(big_endian_bytes.translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return int.from_bytes(reflected_crc.to_bytes(4, "little").translate(_REVERSED_BITS), "big")
