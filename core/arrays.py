"""The arrays that pass between the parts. The first axis is always the batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Rows = slice | Array
"""Which rows of a batch a call is about. A slice is the faster of the two."""

ALL_ROWS = slice(None)
WIRE_DTYPE = np.dtype("<f4")


def clip_array(values: Array, low: Array | float, high: Array | float) -> Array:
    """Return what `np.clip` does, in less time on the small arrays of a tick."""
    lower_bounded: Array = np.maximum(values, low)
    return np.minimum(lower_bounded, high)


def is_finite_float32(data: bytes) -> bool:
    """Return whether all little-endian float32 values in `data` are finite, almost always without NumPy."""
    # Only an infinity, a NaN or a magnitude over 1.7e38 has seven exponent bits set in its last byte.
    last_bytes = data[3::4]
    if 0x7F not in last_bytes and 0xFF not in last_bytes:
        return True
    return bool(np.isfinite(np.frombuffer(data, WIRE_DTYPE)).all())
