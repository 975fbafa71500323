"""Histograms: for every bin of every feature, the sum of its rows' gradient pairs."""

import numpy as np

from gbdt_core.arrays import Ints, Records, Rows
from gbdt_core.grow.layout import WORD, Layout
from gbdt_core.grow.records import TOTAL
from gbdt_core.intrinsics import add_pair, prefetch
from gbdt_core.jit import kernel

TILE = 2048
_LOOK_AHEAD = 24


def tile_buffers(layout: Layout, n_threads: int) -> tuple[Rows, Ints]:
    """Each thread's room for one tile. The padding spreads its words over the cache's sets."""
    words = np.empty((n_threads, layout.words.shape[1], TILE + 16), np.uint32)
    return words, np.empty((n_threads, TILE, 2), np.int64)


@kernel
def build_histogram(
    layout: Layout, pairs: Ints, rows: Rows, tile_words: Rows, tile_pairs: Ints, histogram: Ints
) -> None:
    """Sum `pairs[rows]` into `histogram[cell]`, but for the common bins of sparse features.

    Rows are gathered a tile at a time and then added a word at a time, so that the cells being
    added to stay in the nearest cache.
    """
    cells = histogram.reshape(-1)
    for i in range(len(cells)):
        cells[i] = 0
    for start in range(0, len(rows), TILE):
        size = min(TILE, len(rows) - start)
        _gather_tile(layout.words, pairs, rows[start:], size, tile_words, tile_pairs, histogram)
        for word in range(len(layout.word_cells)):
            _add_word(tile_words[word][:size], tile_pairs, layout.word_cells[word], histogram)
    if len(layout.sparse_starts):
        _add_sparse(layout.sparse_starts, layout.sparse_cells, pairs, rows, histogram)


@kernel
def _gather_tile(
    words: Rows,
    pairs: Ints,
    rows: Rows,
    size: int,
    tile_words: Rows,
    tile_pairs: Ints,
    histogram: Ints,
) -> None:
    gradient = hessian = 0
    for i in range(size):
        ahead = rows[np.uint64(min(i + _LOOK_AHEAD, len(rows) - 1))]
        prefetch(words, ahead)
        prefetch(pairs, ahead)
        row = rows[i]
        g, h = pairs[row, 0], pairs[row, 1]
        tile_pairs[i, 0], tile_pairs[i, 1] = g, h
        gradient, hessian = gradient + g, hessian + h
        for word in range(words.shape[1]):
            tile_words[word, i] = words[row, word]
    add_pair(histogram, TOTAL, gradient, hessian)


@kernel
def _add_word(words: Rows, pairs: Ints, first_cells: Ints, histogram: Ints) -> None:
    firsts = (first_cells[0], first_cells[1], first_cells[2], first_cells[3])
    for i in range(len(words)):
        word, g, h = words[i], pairs[i, 0], pairs[i, 1]
        for byte in range(WORD):
            add_pair(histogram, firsts[byte] + ((word >> (8 * byte)) & 255), g, h)


@kernel
def _add_sparse(starts: Ints, cells: Rows, pairs: Ints, rows: Rows, histogram: Ints) -> None:
    for i in range(len(rows)):
        prefetch(cells, starts[rows[min(i + 4, len(rows) - 1)]])
        row = rows[i]
        g, h = pairs[row, 0], pairs[row, 1]
        for cell in cells[starts[row] : starts[row + 1]]:
            add_pair(histogram, np.int64(cell), g, h)


@kernel
def merge_histograms(parts: Ints, features: Records, histogram: Ints) -> None:
    """Add up the shards' `parts[shard, cell]` for some neighbouring features, and complete them."""
    start, stop = _span(features)
    merged = histogram.reshape(-1)[start:stop]
    for shard in range(len(parts)):
        part = parts[shard].reshape(-1)[start:stop]
        for i in range(len(merged)):
            merged[i] = part[i] + merged[i] if shard else part[i]
    gradient, hessian = total_of(parts)
    for feature in features:
        if feature["common_bin"] >= 0:
            cells = histogram[feature["first_cell"] :]
            g, h = gradient, hessian
            for b in range(feature["n_bins"]):
                g, h = g - cells[b, 0], h - cells[b, 1]
            add_pair(cells, feature["common_bin"], g, h)


@kernel
def subtract_histogram(parent: Ints, child: Ints, features: Records) -> None:
    """Turn a parent's histogram into that of `child`'s sibling, for some neighbouring features."""
    start, stop = _span(features)
    remaining, taken = parent.reshape(-1)[start:stop], child.reshape(-1)[start:stop]
    for i in range(len(remaining)):
        remaining[i] -= taken[i]


@kernel
def total_of(parts: Ints) -> tuple[int, int]:
    gradient = hessian = 0
    for shard in range(len(parts)):
        gradient, hessian = gradient + parts[shard, TOTAL, 0], hessian + parts[shard, TOTAL, 1]
    return gradient, hessian


@kernel
def _span(features: Records) -> tuple[int, int]:
    """Where these features lie among a histogram's integers, two to a cell."""
    if len(features) == 0:
        return 0, 0
    last = features[len(features) - 1]
    return 2 * features[0]["first_cell"], 2 * (last["first_cell"] + last["n_bins"])
