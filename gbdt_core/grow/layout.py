"""Lay binned rows out for the histogram kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbdt_core.arrays import Bytes, Ints, Records, Rows
from gbdt_core.bins import Bins
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import Team
from gbdt_core.grow.records import FEATURE

WORD = 4  # dense features travel four to a 32-bit word; their histograms fit the first cache
QUAD = 4  # a row is padded to whole quads of words, each of which is copied in one move
_SPARSE_SHARE = 0.8  # a feature is sparse if one bin holds this share of the rows
_SPARSE_ROW_COST = 12  # what a sparse row's loop costs, in dense cells


class Layout(NamedTuple):
    """Some neighbouring features, row by row."""

    features: Records
    words: Rows  # [row, word]: the dense features' bins
    dense_cells: Ints  # the first histogram cell of each
    sparse_starts: Ints  # [row], into `sparse_cells`; empty if no feature is sparse
    sparse_cells: Rows  # the histogram cells of the sparse features' uncommon bins


class BinnedRows:
    """Bins [feature, row], with the layouts that fits on them have asked for so far."""

    def __init__(self, features: Records, columns: Bytes) -> None:
        self.features, self.columns = features, columns
        self.n_cells = int(features["n_bins"].sum())
        self._layouts: dict[tuple[int, int], Layout] = {}

    def layout(self, first: int, stop: int, team: Team) -> Layout:
        if (key := (first, stop)) not in self._layouts:
            self._layouts[key] = lay_out(self.features[first:stop], self.columns[first:stop], team)
        return self._layouts[key]


def describe_features(bins: Bins, monotone: Sequence[int]) -> Records:
    """Give each feature its place in a histogram. `monotone` has a direction for each input."""
    features = np.zeros(len(bins.features), FEATURE)
    features["n_bins"] = [feature.n_bins for feature in bins.features]
    features["first_cell"] = np.cumsum(features["n_bins"]) - features["n_bins"]
    features["is_category"] = bins.is_category
    features["monotone"] = [monotone[feature.input] for feature in bins.features]
    return features


def lay_out(features: Records, columns: Bytes, team: Team) -> Layout:
    features, n_rows = features.copy(), columns.shape[1]
    features["common_bin"] = _common_bins(columns)
    dense = np.flatnonzero(features["common_bin"] < 0)
    sparse = np.flatnonzero(features["common_bin"] >= 0)

    rows = _aligned_zeros(n_rows, len(dense) + -len(dense) % (WORD * QUAD))
    team.share(lambda start, stop: _transpose(columns, dense, start, stop, rows), n_rows, 50_000)

    starts = np.zeros(n_rows + 1 if len(sparse) else 0, np.int64)
    for f in sparse:
        starts[1:] += columns[f] != np.uint8(features["common_bin"][f])
    np.cumsum(starts, out=starts)
    cells = np.empty(starts[-1] if len(sparse) else 0, np.uint32)
    _list_sparse_cells(columns, features, starts.copy(), cells)
    return Layout(features, rows.view(np.uint32), features["first_cell"][dense], starts, cells)


def _aligned_zeros(n_rows: int, width: int) -> Bytes:
    memory = np.zeros(n_rows * width + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: n_rows * width].reshape(n_rows, width)


def _common_bins(columns: Bytes) -> Ints:
    """The bin to skip for each feature, or -1. This choice changes speed, never a sum."""
    sample = columns[:, :: 1 + columns.shape[1] // 500]
    medians = np.sort(sample, axis=1, kind="stable")[:, sample.shape[1] // 2]
    shares = (sample == medians[:, None]).mean(axis=1)
    sparse = shares >= _SPARSE_SHARE
    pays = shares[sparse].sum() > _SPARSE_ROW_COST
    return np.where(sparse & pays, medians.astype(np.int64), -1)


@kernel
def _transpose(columns: Bytes, chosen: Ints, start: int, stop: int, rows: Bytes) -> None:
    for first in range(start, stop, 256):
        block = rows[first : min(first + 256, stop)]
        for position in range(len(chosen)):
            column = columns[chosen[position]][first:]
            for i in range(len(block)):
                block[i, position] = column[i]


@kernel
def _list_sparse_cells(columns: Bytes, features: Records, ends: Ints, cells: Rows) -> None:
    for f in range(len(features)):
        common, first_cell = features[f]["common_bin"], features[f]["first_cell"]
        if common >= 0:
            for row in range(columns.shape[1]):
                if columns[f, row] != common:
                    cells[ends[row]] = first_cell + columns[f, row]
                    ends[row] += 1
