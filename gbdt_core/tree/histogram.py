"""Build histograms: for every bin of every feature, the sums of gradients and hessians.

A histogram is an int64 array [bin, 2] of fixed-point pairs (see `params`), with the bins of all
features end to end. To fill it quickly, the binned data is first laid out row by row. A *sparse*
feature, most of whose rows share one bin, lists only its other rows; the rest are *dense*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bytes, Ints, Records, Rows
from gbdt_core.compute.intrinsics import add_pair, copy_16_bytes, on_stack, prefetch
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.tree.bins import Bins
from gbdt_core.tree.columns import Columns

WORD = 4  # dense features in a 32-bit word; the histograms of four fit the first-level cache
QUAD = 4  # words that are copied in one move; a row is padded to a multiple of this
_SPARSE_SHARE = 0.8  # a feature is sparse if one bin holds this share of the rows
_SPARSE_ROW_COST = 12  # what a sparse row's loop costs, in additions to a dense feature
_TILE = 2048  # rows that are gathered at a time
_TILE_INTEGERS, _TILE_WORDS = 2 * _TILE, QUAD * _TILE


FEATURE = np.dtype(
    [
        ("first_bin", "i8"),  # where its bins start in a histogram
        ("n_bins", "i8"),
        ("common_bin", "i8"),  # of a sparse feature, the bin that is never counted; else -1
        ("is_category", "i8"),
        ("monotone", "f8"),  # 1 if the score may only rise with it, -1 if only fall; else 0
        ("sets", "u8"),  # one bit for each set of `interactions` that holds its columns
        ("column", "i8"),  # the user's column, with whose other features it may always interact
    ]
)


class Constraint(NamedTuple):
    """What limits the splits on one input. The fields are those of `FEATURE`."""

    monotone: int = 0
    sets: int = 1
    column: int = 0


class Layout(NamedTuple):
    """The bins of a range of features, stored row by row for `build_histogram`."""

    features: Records
    words: Rows  # [row, word]: the dense features' bins
    dense_first_bins: Ints  # [dense feature]: where its bins start in a histogram
    sparse_starts: Ints  # [row + 1], into `sparse_bins`; empty if no feature is sparse
    sparse_bins: Rows  # row by row, the sparse features' uncommon bins, as histogram indices


class BinnedRows:
    """The training rows as bins, with their `FEATURE` records [feature].

    `n_bins` is the length of a histogram. Layouts are cached, so that several fits share them.
    """

    def __init__(self, features: Records, columns: Columns) -> None:
        self.features, self.columns = features, columns
        self.n_bins = int(features["n_bins"].sum())
        self._layouts: dict[tuple[int, int], Layout] = {}

    def layout(self, first: int, stop: int, pool: ThreadPool) -> Layout:
        """Return the layout of the features `first:stop`."""
        if (key := (first, stop)) not in self._layouts:
            self._layouts[key] = self._lay_out(first, stop, pool)
        return self._layouts[key]

    def _lay_out(self, first: int, stop: int, pool: ThreadPool) -> Layout:
        features = self.features[first:stop].copy()
        if self.columns.is_sparse:
            return _lay_out_sparse(features, self.columns, first)
        return _lay_out(features, self.columns.dense[first:stop], pool)


def describe_features(bins: Bins, constraints: Sequence[Constraint] = ()) -> Records:
    """Return the `FEATURE` records [feature], given the `constraints` [input] if there are any."""
    features = np.zeros(len(bins.features), FEATURE)
    features["n_bins"] = [feature.n_bins for feature in bins.features]
    features["first_bin"] = np.cumsum(features["n_bins"]) - features["n_bins"]
    features["is_category"] = bins.is_category
    own = [constraints[each.input] if constraints else Constraint() for each in bins.features]
    for k, name in enumerate(Constraint._fields):
        features[name] = np.array([each[k] for each in own], FEATURE[name])
    return features


@kernel
def build_histogram(layout: Layout, pairs: Ints, rows: Rows, histogram: Ints) -> tuple[int, int]:
    """Sum `pairs[rows]` into `histogram` [bin, 2], and return their total as a pair.

    `pairs` is [row, 2]. Only the bins of the layout's features are written. Rows are gathered a
    tile at a time and then added a word at a time, so that the bins being added to stay in the
    first-level cache.
    """
    first, stop = _integer_range(layout.features)
    integers = histogram.reshape(-1)[first:stop]
    for i in range(len(integers)):
        integers[i] = 0
    tile_pairs, tile_words = on_stack(_TILE_INTEGERS, np.int64), on_stack(_TILE_WORDS, np.uint32)
    n_quads = layout.words.shape[1] // QUAD
    gradient = hessian = 0
    for start in range(0, len(rows), _TILE):
        tile = rows[start : start + _TILE]
        g, h = _gather_pairs(pairs, tile, tile_pairs)
        gradient, hessian = gradient + g, hessian + h
        for word in range(-(-len(layout.dense_first_bins) // WORD)):
            if word % QUAD == 0:
                for i in range(len(tile)):
                    copy_16_bytes(layout.words, tile[i] * n_quads + word // QUAD, tile_words, i)
            first_bins = layout.dense_first_bins[WORD * word :][:WORD]
            _add_word(tile_words[word % QUAD :], tile_pairs, len(tile), first_bins, histogram)
    if len(layout.sparse_starts):
        _add_sparse(layout.sparse_starts, layout.sparse_bins, pairs, rows, histogram)
        _fill_common_bins(layout.features, gradient, hessian, histogram)
    return gradient, hessian


@kernel
def merge_histograms(shards: Ints, features: Records, histogram: Ints) -> None:
    """Write the sum of `shards` [shard, bin, 2] into `histogram`, for a range of `features`."""
    start, stop = _integer_range(features)
    merged = histogram.reshape(-1)[start:stop]
    for shard in range(len(shards)):
        shard_sums = shards[shard].reshape(-1)[start:stop]
        for i in range(len(merged)):
            merged[i] = shard_sums[i] + merged[i] if shard else shard_sums[i]


@kernel
def subtract_histogram(parent: Ints, child: Ints, features: Records) -> None:
    """Turn `parent` [bin, 2] into the histogram of `child`'s sibling, for a range of `features`."""
    start, stop = _integer_range(features)
    remaining, taken = parent.reshape(-1)[start:stop], child.reshape(-1)[start:stop]
    for i in range(len(remaining)):
        remaining[i] -= taken[i]


@kernel
def _integer_range(features: Records) -> tuple[int, int]:
    """Return where a range of features lies in a flattened histogram, at two integers a bin."""
    if len(features) == 0:
        return 0, 0
    last = features[len(features) - 1]
    return 2 * features[0]["first_bin"], 2 * (last["first_bin"] + last["n_bins"])


@kernel
def _gather_pairs(pairs: Ints, rows: Rows, tile_pairs: Ints) -> tuple[int, int]:
    gradient = hessian = 0
    for i in range(len(rows)):
        copy_16_bytes(pairs, rows[i], tile_pairs, i)
    for i in range(len(rows)):
        gradient, hessian = gradient + tile_pairs[2 * i], hessian + tile_pairs[2 * i + 1]
    return gradient, hessian


@kernel
def _add_word(quads: Rows, pairs: Ints, n_rows: int, first_bins: Ints, histogram: Ints) -> None:
    """Add to the features in the first word of each quad. The last word may hold fewer than 4."""
    if len(first_bins) == WORD:
        firsts = (first_bins[0], first_bins[1], first_bins[2], first_bins[3])
        for i in range(n_rows):
            word, g, h = quads[QUAD * i], pairs[2 * i], pairs[2 * i + 1]
            for byte in range(WORD):
                add_pair(histogram, firsts[byte] + ((word >> (8 * byte)) & 255), g, h)
    else:
        for byte, first in enumerate(first_bins):
            for i in range(n_rows):
                b = first + ((quads[QUAD * i] >> (8 * byte)) & 255)
                add_pair(histogram, b, pairs[2 * i], pairs[2 * i + 1])


@kernel
def _add_sparse(starts: Ints, bins: Rows, pairs: Ints, rows: Rows, histogram: Ints) -> None:
    for i in range(len(rows)):
        prefetch(bins, starts[rows[min(i + 4, len(rows) - 1)]])
        row = rows[i]
        g, h = pairs[row, 0], pairs[row, 1]
        for b in bins[starts[row] : starts[row + 1]]:
            add_pair(histogram, np.int64(b), g, h)


@kernel
def _fill_common_bins(features: Records, gradient: int, hessian: int, histogram: Ints) -> None:
    """Give each sparse feature's common bin the node's sums less those of its other bins."""
    for feature in features:
        if feature["common_bin"] >= 0:
            bins = histogram[feature["first_bin"] :]
            g, h = gradient, hessian
            for b in range(feature["n_bins"]):
                g, h = g - bins[b, 0], h - bins[b, 1]
            add_pair(bins, feature["common_bin"], g, h)


def _lay_out(features: Records, columns: Bytes, pool: ThreadPool) -> Layout:
    n_rows = columns.shape[1]
    features["common_bin"] = _common_bins(columns)
    dense = np.flatnonzero(features["common_bin"] < 0)
    sparse = np.flatnonzero(features["common_bin"] >= 0)

    rows = _aligned_zeros(n_rows, len(dense) + -len(dense) % (WORD * QUAD))
    pool.run_in_chunks(lambda a, b: _transpose(columns, dense, a, b, rows), n_rows, 50_000)

    starts = np.zeros(n_rows + 1 if len(sparse) else 0, np.int64)
    for f in sparse:
        starts[1:] += columns[f] != np.uint8(features["common_bin"][f])
    np.cumsum(starts, out=starts)
    bins = np.empty(starts[-1] if len(sparse) else 0, np.uint32)
    _list_sparse_bins(columns, features, starts.copy(), bins)
    return Layout(features, rows.view(np.uint32), features["first_bin"][dense], starts, bins)


def _lay_out_sparse(features: Records, columns: Columns, first: int) -> Layout:
    """Return the layout of some features of a sparse matrix, from `first` on. None is dense."""
    own = slice(first, first + len(features))
    features["common_bin"], bounds = columns.common_bins[own], columns.starts[first : own.stop + 1]
    rows, bins = (each[bounds[0] : bounds[-1]] for each in (columns.rows, columns.bins))
    counts = np.diff(bounds)
    is_listed = bins != np.repeat(columns.common_bins[own], counts)
    rows, indices = rows[is_listed], (bins + np.repeat(features["first_bin"], counts))[is_listed]
    starts = np.append(0, np.bincount(rows, minlength=columns.n_rows).cumsum())
    words, by_row = np.zeros((columns.n_rows, 0), np.uint32), np.argsort(rows, kind="stable")
    return Layout(features, words, np.zeros(0, np.int64), starts, indices[by_row].astype(np.uint32))


def _aligned_zeros(n_rows: int, width: int) -> Bytes:
    memory = np.zeros(n_rows * width + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: n_rows * width].reshape(n_rows, width)


def _common_bins(columns: Bytes) -> Ints:
    """Return the bin to skip for each feature, or -1. This choice changes speed, never a sum."""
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
def _list_sparse_bins(columns: Bytes, features: Records, ends: Ints, bins: Rows) -> None:
    for f in range(len(features)):
        common, first_bin = features[f]["common_bin"], features[f]["first_bin"]
        if common >= 0:
            for row in range(columns.shape[1]):
                if columns[f, row] != common:
                    bins[ends[row]] = first_bin + columns[f, row]
                    ends[row] += 1
