"""Turn numbers into one-byte bins. Training and prediction share this kernel."""

import numpy as np

from gbdt_core.arrays import Bytes, Floats
from gbdt_core.compute.jit import kernel

MISSING = 0  # the bin of NaN; numbers get 1..255
MAX_EDGES = 254


def pad_edges(edges: Floats) -> Floats:
    """Up to `MAX_EDGES` rising edges, filled up with NaN, which no number reaches."""
    padded = np.full(256, np.nan)
    padded[: len(edges)] = edges
    return padded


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


@kernel
def find_bins(edges: Floats, numbers: Floats, bins: Bytes) -> None:
    """Each number's bin: one more than the count of padded edges at or below it.

    A binary search without branches. It takes two steps for all numbers before the next two, so
    that no search waits for its own loads.
    """
    first, second, third = edges[63], edges[127], edges[191]
    for i in range(len(numbers)):
        x = numbers[i]
        bins[i] = 64 * (np.uint8(x >= first) + np.uint8(x >= second) + np.uint8(x >= third))
    for step in (np.uint64(16), np.uint64(4), np.uint64(1)):
        lower = edges[step - np.uint64(1) :]
        upper = edges[step + step - np.uint64(1) :]
        for i in range(len(numbers)):
            at = np.uint64(bins[i])
            at += (step + step) * np.uint64(numbers[i] >= upper[at])
            bins[i] = at + step * np.uint64(numbers[i] >= lower[at])
    for i in range(len(numbers)):
        bins[i] = MISSING if np.isnan(numbers[i]) else bins[i] + 1
