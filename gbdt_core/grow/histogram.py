"""Histograms: for every bin of every feature, the sum of its rows' gradient pairs."""

import numpy as np

from gbdt_core.arrays import Ints, Records, Rows
from gbdt_core.compute.intrinsics import add_pair, prefetch
from gbdt_core.compute.jit import kernel
from gbdt_core.grow.layout import QUAD, WORD, Layout

TILE = 2048
_LOOK_AHEAD = 32


def tile_buffers(layout: Layout) -> tuple[Rows, Ints]:
    """Room for one tile. The padding spreads its words over the cache's sets."""
    return np.empty((layout.words.shape[1], TILE + 16), np.uint32), np.empty((TILE, 2), np.int64)


@kernel
def build_histogram(
    layout: Layout, pairs: Ints, rows: Rows, tile_words: Rows, tile_pairs: Ints, histogram: Ints
) -> tuple[int, int]:
    """Sum `pairs[rows]` into the layout's cells of `histogram[cell]`, and return their total.

    Rows are gathered a tile at a time and then added a word at a time, so that the cells being
    added to stay in the nearest cache.
    """
    first, stop = _span(layout.features)
    integers = histogram.reshape(-1)[first:stop]
    for i in range(len(integers)):
        integers[i] = 0
    gradient = hessian = 0
    for start in range(0, len(rows), TILE):
        size = min(TILE, len(rows) - start)
        g, h = _gather_tile(layout.words, pairs, rows[start:], size, tile_words, tile_pairs)
        gradient, hessian = gradient + g, hessian + h
        for word in range(len(layout.word_cells)):
            _add_word(tile_words[word][:size], tile_pairs, layout.word_cells[word], histogram)
    if len(layout.sparse_starts):
        _add_sparse(layout.sparse_starts, layout.sparse_cells, pairs, rows, histogram)
        _fill_common_bins(layout.features, gradient, hessian, histogram)
    return gradient, hessian


@kernel
def _gather_tile(
    words: Rows, pairs: Ints, rows: Rows, size: int, tile_words: Rows, tile_pairs: Ints
) -> tuple[int, int]:
    gradient = hessian = 0
    for i in range(size):
        ahead = rows[np.uint64(min(i + _LOOK_AHEAD, len(rows) - 1))]
        prefetch(words, ahead)
        prefetch(pairs, ahead)
        row = rows[i]
        g, h = pairs[row, 0], pairs[row, 1]
        tile_pairs[i, 0], tile_pairs[i, 1] = g, h
        gradient, hessian = gradient + g, hessian + h
        for quad in range(words.shape[1] // QUAD):
            for k in range(QUAD):
                word = np.uint64(QUAD * quad + k)
                tile_words[word, i] = words[row, word]
    return gradient, hessian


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
def _fill_common_bins(features: Records, gradient: int, hessian: int, histogram: Ints) -> None:
    """A sparse feature's common bin holds whatever its other bins do not."""
    for feature in features:
        if feature["common_bin"] >= 0:
            cells = histogram[feature["first_cell"] :]
            g, h = gradient, hessian
            for b in range(feature["n_bins"]):
                g, h = g - cells[b, 0], h - cells[b, 1]
            add_pair(cells, feature["common_bin"], g, h)


@kernel
def merge_histograms(parts: Ints, features: Records, histogram: Ints) -> None:
    """Add up the shards' `parts[shard, cell]`, for some neighbouring features."""
    start, stop = _span(features)
    merged = histogram.reshape(-1)[start:stop]
    for shard in range(len(parts)):
        part = parts[shard].reshape(-1)[start:stop]
        for i in range(len(merged)):
            merged[i] = part[i] + merged[i] if shard else part[i]


@kernel
def subtract_histogram(parent: Ints, child: Ints, features: Records) -> None:
    """Turn a parent's histogram into that of `child`'s sibling, for some neighbouring features."""
    start, stop = _span(features)
    remaining, taken = parent.reshape(-1)[start:stop], child.reshape(-1)[start:stop]
    for i in range(len(remaining)):
        remaining[i] -= taken[i]


@kernel
def _span(features: Records) -> tuple[int, int]:
    """Where these features lie among a histogram's integers, two to a cell."""
    if len(features) == 0:
        return 0, 0
    last = features[len(features) - 1]
    return 2 * features[0]["first_cell"], 2 * (last["first_cell"] + last["n_bins"])
