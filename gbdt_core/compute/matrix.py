"""Pass a matrix to kernels in one form, whether it is stored by rows or by columns."""

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel

FlatMatrix = tuple[Floats, int, int]
_BLOCK_ROWS = 256


def flatten(values: Floats) -> FlatMatrix:
    """Return a matrix [row, column] as a flat, read-only array, a row step and a column step.

    The steps count elements. Kernels take this form so that one compiled version serves C order and
    Fortran order.
    """
    n_rows, n_columns = values.shape
    by_column = values.flags.f_contiguous
    flat = values.ravel("F" if by_column else "C")
    flat.setflags(write=False)
    return (flat, 1, n_rows) if by_column else (flat, n_columns, 1)


@kernel
def gather(flat: Floats, first: int, step: int, out: Floats) -> None:
    """Fill `out` from a column of a flattened matrix: every `step`-th value from `first`."""
    if step == 1:  # apart, so that it compiles to vector moves
        column = flat[first:]
        for i in range(len(out)):
            out[i] = column[i]
    else:
        for i in range(len(out)):
            out[i] = flat[np.uint64(first + i * step)]


@kernel
def gather_columns(
    flat: Floats, row_step: int, column_step: int, columns: Ints, out: Floats
) -> None:
    """Fill `out` [k, row] from some `columns` [k], in blocks of rows that stay in the cache."""
    for first in range(0, out.shape[1], _BLOCK_ROWS):
        for k, column in enumerate(columns):
            block = out[k][first : first + _BLOCK_ROWS]
            gather(flat, first * row_step + column * column_step, row_step, block)
