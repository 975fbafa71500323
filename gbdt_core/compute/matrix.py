"""Kernels on the columns of a matrix, and the flat form that serves both of its memory orders."""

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


@kernel
def recode(columns: Ints, starts: Ints, positions: Floats, values: Floats) -> bool:
    """Replace the whole-number codes in some columns of `values` [row, column], in place.

    The lookup for the k-th of the columns is `positions[starts[k] : starts[k + 1]]`, with -1 for an
    unknown code. Return whether all the codes were known.
    """
    for row in range(len(values)):
        for k, column in enumerate(columns):
            code = values[row, column]
            if np.isnan(code):
                continue
            if not (0 <= code < starts[k + 1] - starts[k] and code == int(code)):
                return False
            position = positions[starts[k] + int(code)]
            if position < 0:
                return False
            if position != code:
                values[row, column] = position
    return True
