"""Lay binned rows out for the histogram kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbdt_core.arrays import Bytes, Ints, Records, Rows
from gbdt_core.bins import Bins
from gbdt_core.grow.records import FEATURE, TOTAL
from gbdt_core.jit import kernel
from gbdt_core.threads import Team

WORD = 4  # dense features travel four to a 32-bit word; their histograms fit the first cache
_SPARSE_SHARE = 0.8  # a feature is sparse if one bin holds this share of the rows
_SPARSE_ROW_COST = 12  # what a sparse row's loop costs, in dense cells


class Layout(NamedTuple):
    features: Records
    columns: Bytes  # [feature, row], for partitioning
    words: Rows  # [row, word]: the dense features' bins
    word_cells: Ints  # [word, byte]: the first histogram cell of each
    sparse_starts: Ints  # [row], into `sparse_cells`; empty if no feature is sparse
    sparse_cells: Rows  # the histogram cells of the sparse features' uncommon bins
    n_cells: int


def describe_features(bins: Bins, monotone: Sequence[int]) -> Records:
    """Give each feature its place in a histogram. `monotone` has a direction for each input."""
    features = np.zeros(len(bins.features), FEATURE)
    features["n_bins"] = [feature.n_bins for feature in bins.features]
    features["first_cell"] = TOTAL + 1 + np.cumsum(features["n_bins"]) - features["n_bins"]
    features["common_bin"] = -1
    features["is_category"] = bins.is_category
    features["monotone"] = [monotone[feature.input] for feature in bins.features]
    return features


def lay_out(features: Records, columns: Bytes, team: Team) -> Layout:
    features, n_rows = features.copy(), columns.shape[1]
    features["common_bin"] = _common_bins(columns)
    dense = np.flatnonzero(features["common_bin"] < 0)
    sparse = np.flatnonzero(features["common_bin"] >= 0)

    # Each byte that pads the last word counts into a spare cell of its own.
    n_used, n_spare = TOTAL + 1 + int(features["n_bins"].sum()), -len(dense) % WORD
    word_cells = np.append(features["first_cell"][dense], n_used + np.arange(n_spare))
    rows = np.zeros((n_rows, len(word_cells)), np.uint8)
    team.share(lambda start, stop: _transpose(columns, dense, start, stop, rows), n_rows, 50_000)

    starts = np.zeros(n_rows + 1 if len(sparse) else 0, np.int64)
    for f in sparse:
        starts[1:] += columns[f] != np.uint8(features["common_bin"][f])
    np.cumsum(starts, out=starts)
    cells = np.empty(starts[-1] if len(sparse) else 0, np.uint32)
    _list_sparse_cells(columns, features, starts.copy(), cells)
    words = rows.view(np.uint32)
    return Layout(
        features, columns, words, word_cells.reshape(-1, WORD), starts, cells, n_used + n_spare
    )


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
