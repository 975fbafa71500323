"""Hand a matrix to kernels in one form, whether it lies by rows or by columns."""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.jit import kernel


def flatten(values: Floats) -> tuple[Floats, int, int]:
    """A matrix as its cells, the step to the next row, and the step to the next column.

    Kernels take this form so that one compiled version serves C order and Fortran order.
    """
    n_rows, n_columns = values.shape
    by_column = values.flags.f_contiguous
    cells = values.ravel("F" if by_column else "C")
    cells.setflags(write=False)
    return (cells, 1, n_rows) if by_column else (cells, n_columns, 1)


@kernel
def gather(cells: Floats, first: int, step: int, out: Floats) -> None:
    """Copy part of a column out of a flattened matrix."""
    for i in range(len(out)):
        out[i] = cells[np.uint64(first + i * step)]
