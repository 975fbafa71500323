"""The array types that the booster passes around."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainValidator

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
RowNumbers: TypeAlias = NDArray[np.uint32]  # unsigned, so Numba checks for no negative index
Words: TypeAlias = NDArray[np.uint32]  # four bytes each, or positions in a histogram
Leaves: TypeAlias = NDArray[np.uint16]  # for each row, the index of its leaf among a tree's nodes
Records: TypeAlias = NDArray[Any]  # an array of a structured dtype


def aligned_zeros(shape: tuple[int, int], dtype: Any) -> NDArray[Any]:
    """Return a matrix of zeros that starts at the start of a cache line."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    aligned: NDArray[Any] = memory[start : start + size].view(dtype)
    return aligned.reshape(shape)


def to_array(value: object, dtype: Any, ndim: int = 1) -> Any:
    """Copy an untrusted array or list into a new array, or raise a ValueError."""
    try:
        array = np.array(value, dtype, order="C")
    except (TypeError, OverflowError) as error:
        raise ValueError(error) from None
    if array.ndim != ndim:
        raise ValueError(f"expected an array of {ndim} dimensions")
    return array


# Fields of a stored model. In exported JSON they are lists.
StoredFloats = Annotated[Floats, PlainValidator(lambda value: to_array(value, np.float64))]
StoredMatrix = Annotated[Floats, PlainValidator(lambda value: to_array(value, np.float64, 2))]
StoredInts = Annotated[Ints, PlainValidator(lambda value: to_array(value, np.int64))]
StoredBytes = Annotated[Bytes, PlainValidator(lambda value: to_array(value, np.uint8))]
