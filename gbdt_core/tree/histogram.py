"""Build histograms: for every bin of every feature, the sums of gradients and hessians.

A histogram is an int64 array [bin, 2] of fixed-point pairs (see `params`), with the bins of all
features end to end. It is filled from the rows as `layout` and `grid` store them.
"""

import numpy as np

from gbdt_core.compute.arrays import Bytes, Ints, Records, RowNumbers, Words
from gbdt_core.compute.intrinsics import add_pair, copy_16_bytes, on_stack, prefetch
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.grid import TILE, Grid, accumulate_grid, add_to_grid
from gbdt_core.tree.layout import QUAD, WORD, RowLayout

_TILE_INTEGERS = 2 * TILE
_TILE_WORDS = QUAD * TILE


@kernel
def build_histogram(
    layout: RowLayout, grid: Grid, pairs: Ints, rows: RowNumbers, histogram: Ints
) -> tuple[int, int]:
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
    for start in range(0, len(rows), TILE):
        tile = rows[start : start + TILE]
        g, h = _gather_pairs(pairs, tile, tile_pairs)
        gradient += g
        hessian += h
        for word in range(-(-len(layout.dense_first_bins) // WORD)):
            if word % QUAD == 0:
                for i in range(len(tile)):
                    copy_16_bytes(layout.words, tile[i] * n_quads + word // QUAD, tile_words, i)
            first_bins = layout.dense_first_bins[WORD * word :][:WORD]
            _add_word(tile_words[word % QUAD :], tile_pairs, len(tile), first_bins, histogram)
        add_to_grid(grid, tile, tile_pairs, histogram)
    accumulate_grid(grid, histogram)
    if len(layout.sparse_starts):
        _add_sparse(layout.sparse_starts, layout.sparse_bins, pairs, rows, histogram)
        _fill_common_bins(layout.features, gradient, hessian, histogram)
    return gradient, hessian


@kernel
def sum_one_feature(column: Bytes, pairs: Ints, rows: RowNumbers, bins: Ints) -> None:
    """Sum `pairs[rows]` into the `bins` [bin, 2] of the feature that has this `column` [row]."""
    for b in range(len(bins)):
        bins[b, 0] = bins[b, 1] = 0
    for row in rows:
        add_pair(bins, np.int64(column[row]), pairs[row, 0], pairs[row, 1])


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
def _gather_pairs(pairs: Ints, rows: RowNumbers, tile_pairs: Ints) -> tuple[int, int]:
    """Copy `pairs[rows]` end to end into `tile_pairs`, and return their total."""
    gradient = hessian = 0
    for i in range(len(rows)):
        copy_16_bytes(pairs, rows[i], tile_pairs, i)
    for i in range(len(rows)):
        gradient += tile_pairs[2 * i]
        hessian += tile_pairs[2 * i + 1]
    return gradient, hessian


@kernel
def _add_word(quads: Words, pairs: Ints, n_rows: int, first_bins: Ints, histogram: Ints) -> None:
    """Add to the features in the first word of each quad. The last word may hold fewer than 4."""
    if len(first_bins) == WORD:
        firsts = (first_bins[0], first_bins[1], first_bins[2], first_bins[3])
        for i in range(n_rows):
            word = quads[QUAD * i]
            g = pairs[2 * i]
            h = pairs[2 * i + 1]
            for byte in range(WORD):
                add_pair(histogram, firsts[byte] + ((word >> (8 * byte)) & 255), g, h)
    else:
        for byte, first in enumerate(first_bins):
            for i in range(n_rows):
                b = first + ((quads[QUAD * i] >> (8 * byte)) & 255)
                add_pair(histogram, b, pairs[2 * i], pairs[2 * i + 1])


@kernel
def _add_sparse(starts: Ints, bins: Words, pairs: Ints, rows: RowNumbers, histogram: Ints) -> None:
    """Add each row's pair to the bins that the layout lists for it."""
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
                g -= bins[b, 0]
                h -= bins[b, 1]
            add_pair(bins, feature["common_bin"], g, h)
