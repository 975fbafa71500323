"""Unpack strings that each follow their length, which takes a loop over all of them."""

import numpy as np
import pyarrow as pa

from gbdt_core.compute.arrays import Bytes, Ints
from gbdt_core.compute.jit import kernel

_PREFIX = 4  # the bytes of a length, lowest first


def unpack_strings(packed: Bytes) -> pa.Array:
    """Return the strings in some bytes, or raise a ValueError if one is cut short or not UTF-8."""
    count = _count(packed)
    if count < 0:
        raise ValueError("it is cut short")
    starts = np.zeros(count + 1, np.int64)
    text = np.empty(len(packed) - _PREFIX * count, np.uint8)
    _unpack(packed, starts, text)
    strings = pa.LargeStringArray.from_buffers(count, pa.py_buffer(starts), pa.py_buffer(text))
    strings.validate(full=True)
    return strings


@kernel
def _length_at(packed: Bytes, position: int) -> int:
    length = 0
    for byte in range(_PREFIX):
        length += int(packed[position + byte]) << (8 * byte)
    return length


@kernel
def _count(packed: Bytes) -> int:
    """Return the number of strings, or -1 if the last does not end where the bytes do."""
    count, position = 0, 0
    while position + _PREFIX <= len(packed):
        position += _PREFIX + _length_at(packed, position)
        count += 1
    return count if position == len(packed) else -1


@kernel
def _unpack(packed: Bytes, starts: Ints, text: Bytes) -> None:
    """Write the strings end to end into `text`, and where each of them starts [string + 1]."""
    for i in range(len(starts) - 1):
        n_prefix_bytes = _PREFIX * (i + 1)
        starts[i + 1] = starts[i] + _length_at(packed, starts[i] + _PREFIX * i)
        for at in range(starts[i], starts[i + 1]):
            text[at] = packed[at + n_prefix_bytes]
