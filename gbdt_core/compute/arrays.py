"""The array types that the booster passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Rows: TypeAlias = NDArray[np.uint32]  # row numbers; unsigned, so Numba skips negative-index checks
Leaves: TypeAlias = NDArray[np.uint16]  # for each row, the index of its leaf among a tree's nodes
Records: TypeAlias = NDArray[Any]  # an array of a structured dtype
