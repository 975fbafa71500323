"""Histograms: for every bin of every feature, the sum of its rows' gradient pairs."""

import numpy as np

from gbdt_core.arrays import Ints, Records, Rows
from gbdt_core.compute.intrinsics import add_pair, copy_16_bytes, on_stack, prefetch
from gbdt_core.compute.jit import kernel
from gbdt_core.grow.layout import QUAD, WORD, Layout

_TILE = 2048  # rows
_TILE_INTEGERS, _TILE_WORDS = 2 * _TILE, QUAD * _TILE


@kernel
def build_histogram(layout: Layout, pairs: Ints, rows: Rows, histogram: Ints) -> tuple[int, int]:
    """Sum `pairs[rows]` into the layout's cells of `histogram[cell]`, and return their total.

    Rows are gathered a tile at a time and then added a word at a time, so that the cells being
    added to stay in the nearest cache.
    """
    first, stop = _span(layout.features)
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
        for word in range(-(-len(layout.dense_cells) // WORD)):
            if word % QUAD == 0:
                for i in range(len(tile)):
                    copy_16_bytes(layout.words, tile[i] * n_quads + word // QUAD, tile_words, i)
            cells = layout.dense_cells[WORD * word :][:WORD]
            _add_word(tile_words[word % QUAD :], tile_pairs, len(tile), cells, histogram)
    if len(layout.sparse_starts):
        _add_sparse(layout.sparse_starts, layout.sparse_cells, pairs, rows, histogram)
        _fill_common_bins(layout.features, gradient, hessian, histogram)
    return gradient, hessian


@kernel
def _gather_pairs(pairs: Ints, rows: Rows, tile_pairs: Ints) -> tuple[int, int]:
    gradient = hessian = 0
    for i in range(len(rows)):
        copy_16_bytes(pairs, rows[i], tile_pairs, i)
    for i in range(len(rows)):
        gradient, hessian = gradient + tile_pairs[2 * i], hessian + tile_pairs[2 * i + 1]
    return gradient, hessian


@kernel
def _add_word(quads: Rows, pairs: Ints, n_rows: int, first_cells: Ints, histogram: Ints) -> None:
    """Add to the features in the first word of each quad. The last word may hold fewer than 4."""
    if len(first_cells) == WORD:
        firsts = (first_cells[0], first_cells[1], first_cells[2], first_cells[3])
        for i in range(n_rows):
            word, g, h = quads[QUAD * i], pairs[2 * i], pairs[2 * i + 1]
            for byte in range(WORD):
                add_pair(histogram, firsts[byte] + ((word >> (8 * byte)) & 255), g, h)
    else:
        for byte, first in enumerate(first_cells):
            for i in range(n_rows):
                cell = first + ((quads[QUAD * i] >> (8 * byte)) & 255)
                add_pair(histogram, cell, pairs[2 * i], pairs[2 * i + 1])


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
