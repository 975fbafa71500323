"""Lay the binned rows out row by row, so that histograms can be filled quickly.

A *sparse* feature, most of whose rows share one bin, lists only its other rows. The rest are
*dense*, and take a byte in every row. Features on the coarse `grid` are not laid out here.
"""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Bytes, Ints, Records, Words, aligned_zeros
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.tree.bins import MOSTLY
from gbdt_core.tree.columns import Columns

WORD = 4  # dense features in a 32-bit word; the histograms of four fit the first-level cache
QUAD = 4  # words that are copied in one move; a row is padded to a multiple of this
_SPARSE_ROW_COST = 12  # what a sparse row's loop costs, in additions to a dense feature


class RowLayout(NamedTuple):
    """The bins of a range of features, stored row by row for `build_histogram`."""

    features: Records
    words: Words  # [row, word]: the dense features' bins
    dense_first_bins: Ints  # [dense feature]: where its bins start in a histogram
    sparse_starts: Ints  # [row + 1], into `sparse_bins`; empty if no feature is sparse
    sparse_bins: Words  # row by row, the sparse features' uncommon bins, as histogram indices


class BinnedRows:
    """The training rows as bins, with their `FEATURE` records [feature].

    Layouts are cached, so that several fits share them.
    """

    def __init__(self, features: Records, columns: Columns) -> None:
        self.features = features
        self.columns = columns
        self._layouts: dict[tuple[bytes, int], RowLayout] = {}

    def layout(self, features: Records, first: int, pool: ThreadPool) -> RowLayout:
        """Return the layout of the features from `first` on, given their records in a search."""
        key = features.tobytes(), first
        if key not in self._layouts:
            if self.columns.is_sparse:
                self._layouts[key] = _lay_out_sparse(features.copy(), self.columns, first)
            else:
                columns = self.columns.dense[first : first + len(features)]
                self._layouts[key] = _lay_out(features.copy(), columns, pool)
        return self._layouts[key]


def _is_laid_out(features: Records) -> Bools:
    """Say of each feature whether a histogram holds all of its bins."""
    return np.asarray((features["n_bins"] > 0) & (features["n_fine_bins"] == 0))


def _lay_out(features: Records, columns: Bytes, pool: ThreadPool) -> RowLayout:
    """Return the layout of some features, given their bins [feature, row]."""
    n_rows = columns.shape[1]
    is_laid_out = _is_laid_out(features)
    features["common_bin"] = _common_bins(columns, is_laid_out)
    dense = np.flatnonzero(is_laid_out & (features["common_bin"] < 0))
    sparse = np.flatnonzero(features["common_bin"] >= 0)

    rows = aligned_zeros((n_rows, len(dense) + -len(dense) % (WORD * QUAD)), np.uint8)
    pool.run_in_chunks(lambda a, b: _transpose(columns, dense, a, b, rows), n_rows, 50_000)

    starts = np.zeros(n_rows + 1 if len(sparse) else 0, np.int64)
    for f in sparse:
        starts[1:] += columns[f] != np.uint8(features["common_bin"][f])
    np.cumsum(starts, out=starts)
    bins = np.empty(starts[-1] if len(sparse) else 0, np.uint32)
    _list_sparse_bins(columns, features, starts.copy(), bins)
    return RowLayout(features, rows.view(np.uint32), features["first_bin"][dense], starts, bins)


def _lay_out_sparse(features: Records, columns: Columns, first: int) -> RowLayout:
    """Return the layout of some features of a sparse matrix, from `first` on. None is dense."""
    own = slice(first, first + len(features))
    is_laid_out = _is_laid_out(features)
    features["common_bin"] = np.where(is_laid_out, columns.common_bins[own].astype(int), -1)
    bounds = columns.starts[own.start : own.stop + 1]
    n_entries = np.diff(bounds)
    entries = slice(bounds[0], bounds[-1])
    bins = columns.bins[entries]

    is_listed = bins != np.repeat(columns.common_bins[own], n_entries)
    is_listed &= np.repeat(is_laid_out, n_entries)
    rows = columns.rows[entries][is_listed]
    positions = (bins + np.repeat(features["first_bin"], n_entries))[is_listed]
    by_row = np.argsort(rows, kind="stable")
    return RowLayout(
        features=features,
        words=np.zeros((columns.n_rows, 0), np.uint32),
        dense_first_bins=np.zeros(0, np.int64),
        sparse_starts=np.append(0, np.bincount(rows, minlength=columns.n_rows).cumsum()),
        sparse_bins=positions[by_row].astype(np.uint32),
    )


def _common_bins(columns: Bytes, is_laid_out: Bools) -> Ints:
    """Return the bin to skip for each feature, or -1. This choice changes speed, never a sum."""
    sample = columns[:, :: 1 + columns.shape[1] // 500]
    medians = np.sort(sample, axis=1, kind="stable")[:, sample.shape[1] // 2]
    shares = (sample == medians[:, None]).mean(axis=1)
    sparse = is_laid_out & (shares >= MOSTLY)
    pays = shares[sparse].sum() > _SPARSE_ROW_COST
    return np.where(sparse & pays, medians.astype(np.int64), -1)


@kernel
def _transpose(columns: Bytes, chosen: Ints, start: int, stop: int, rows: Bytes) -> None:
    """Copy the `chosen` features of `columns` [feature, row] into `rows[start:stop]`."""
    for first in range(start, stop, 256):
        block = rows[first : min(first + 256, stop)]
        for position in range(len(chosen)):
            column = columns[chosen[position]][first:]
            for i in range(len(block)):
                block[i, position] = column[i]


@kernel
def _list_sparse_bins(columns: Bytes, features: Records, ends: Ints, bins: Words) -> None:
    """Append each row's uncommon bins to its part of `bins`, which so far ends at `ends` [row]."""
    for f in range(len(features)):
        common, first_bin = features[f]["common_bin"], features[f]["first_bin"]
        if common >= 0:
            for row in range(columns.shape[1]):
                if columns[f, row] != common:
                    bins[ends[row]] = first_bin + columns[f, row]
                    ends[row] += 1
