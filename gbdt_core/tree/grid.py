"""The coarse grid on which `split_search=screened` compares the features.

The grid gives a number 16 *coarse bins*, each of which is a range of its own bins. The first is
for missing values. Two features then fit in a byte, and one addition to a table of 256 cells
serves both, since the table's margins are their two histograms. A node also has a sixteenth of the
bins to clear, subtract and search.

A split that was chosen on the grid is *refined*: its threshold is taken from a histogram of all
the bins of that one feature. Trees that try only a few thresholds skip that step. Their grid moves
by a random offset from tree to tree, so that the forest still uses every threshold.

In a histogram, a feature on the grid has running sums: the pair of a coarse bin includes the rows
of all lower ones.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Bytes, Ints, Records, RowNumbers, Words
from gbdt_core.compute.intrinsics import add_pair_from, copy_16_bytes, on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING
from gbdt_core.tree.columns import Columns, load_column
from gbdt_core.tree.features import COARSE_BINS
from gbdt_core.tree.layout import QUAD
from gbdt_core.tree.params import is_drawn_for_tree, random_uniform

_PER_WORD = 8  # features whose coarse bins share 32 bits
_TABLE_CELLS = COARSE_BINS * COARSE_BINS
_TABLE_INTEGERS = 2 * _TABLE_CELLS * _PER_WORD // 2
_MARGIN_INTEGERS = 2 * 2 * COARSE_BINS
TILE = 4096  # the most rows that are added at a time
_TILE_WORDS = QUAD * TILE
_FEW_ROWS = 256  # are added to the histograms directly, which costs less than a table's margins
_PACKED_ROWS = 4096  # at a time, so that their words stay in the cache


class Grid(NamedTuple):
    """The coarse bins of the features that one tree has on the grid, which are its *members*."""

    members: Ints  # [member]: the features
    first_bins: Ints  # [member]: where its bins start in a histogram
    n_members: Ints  # one number, which is 0 until the grid has been drawn
    words: Words  # [row, word]: four bits for each member

    @classmethod
    def empty(cls, most_members: int, n_rows: int, words: Words | None = None) -> Self:
        """Return a grid with room for so many members. Threads may share their `words`."""
        if words is None:
            # Words are copied four at a time, which may read a little past the last row.
            words = np.empty((n_rows + QUAD, math.ceil(most_members / _PER_WORD)), np.uint32)
        members = np.zeros(most_members, np.int64)
        return cls(members, members.copy(), np.zeros(1, np.int64), words)


@kernel
def coarse_line(feature: np.void, f: int, params: np.void) -> tuple[int, int]:
    """Return a slope and an intercept: bin `b` is in coarse bin `(slope * b + intercept) >> 8`.

    That holds for all bins of feature `f` but the missing values'.
    """
    n_value_bins = feature["n_fine_bins"] - 1
    n_thresholds = min(params["n_thresholds"], COARSE_BINS - 2)
    if n_value_bins <= n_thresholds + 1:
        return 256, 0
    slope = 256 * n_thresholds // n_value_bins
    offset = 0.5 if params["refines"] else random_uniform(params["seed"], -1 - f)
    return slope, 256 - slope + int(256 * offset)


@kernel
def highest_bin(coarse_bin: int, slope: int, intercept: int) -> int:
    """Return the highest bin that a coarse bin holds."""
    return MISSING if coarse_bin == MISSING else (256 * coarse_bin + 255 - intercept) // slope


@kernel
def draw_grid(
    features: Records, columns: Columns, start: int, buffer: Words, params: np.void, grid: Grid
) -> None:
    """Make `grid` that of the tree with these `params`, for `len(buffer)` rows from `start`."""
    n_members = 0
    n_wanted = params["n_features_in_tree"]
    for f in range(len(features)):
        if is_drawn_for_tree(f, len(features), n_wanted, params):
            n_wanted -= 1
            if features[f]["n_fine_bins"]:
                grid.members[n_members] = f
                grid.first_bins[n_members] = features[f]["first_bin"]
                n_members += 1
    grid.n_members[0] = n_members

    # Sparse storage unpacks a whole column whenever it is loaded, so it takes all rows at once.
    stop = start + len(buffer)
    block = max(len(buffer), 1) if len(columns.starts) else _PACKED_ROWS
    for first in range(start, stop, block):
        last = min(first + block, stop)
        packed = buffer[: last - first]
        for member in range(n_members):
            f = grid.members[member]
            slope, intercept = coarse_line(features[f], f, params)
            bins = columns.dense[load_column(columns, f)][first:last]
            _pack(bins, slope, intercept, 4 * (member % _PER_WORD), packed)
            if (member + 1) % _PER_WORD == 0 or member + 1 == n_members:
                words = grid.words[first:last, member // _PER_WORD]
                for row in range(len(packed)):
                    words[row] = packed[row]


@kernel
def _pack(bins: Bytes, slope: int, intercept: int, shift: int, words: Words) -> None:
    """Write the coarse bins of `bins` [row] into `words` [row], above their lowest `shift` bits."""
    # The masks and casts change no value. They let the compiler use narrow vectors.
    slope &= 511
    intercept &= 511
    shift &= 31
    kept_bits = np.uint32((1 << shift) - 1)
    for row in range(len(bins)):
        on_line = np.uint8(np.uint16(slope * bins[row] + intercept) >> 8)
        coarse = min(bins[row], on_line)  # only the bin of missing values lies below the line
        words[row] = np.uint32(words[row] & kept_bits) | np.uint32(coarse << shift)


@kernel
def add_to_grid(grid: Grid, rows: RowNumbers, pairs: Ints, histogram: Ints) -> None:
    """Add some rows to their coarse bins in `histogram`. `pairs` holds their pairs, end to end."""
    n_members = grid.n_members[0]
    quads = on_stack(_TILE_WORDS, np.uint32)
    for word in range(math.ceil(n_members / _PER_WORD)):
        # Words are gathered by a loop of their own, so that many loads are under way at once.
        if word % QUAD == 0:
            for i in range(len(rows)):
                copy_16_bytes(grid.words[rows[i]], word // QUAD, quads, i)
        first_bins = grid.first_bins[:n_members][_PER_WORD * word :][:_PER_WORD]
        if len(rows) < _FEW_ROWS:
            _add_directly(quads[word % QUAD :], pairs, len(rows), first_bins, histogram)
        else:
            _add_through_tables(quads[word % QUAD :], pairs, len(rows), first_bins, histogram)


@kernel
def _add_directly(
    quads: Words, pairs: Ints, n_rows: int, first_bins: Ints, histogram: Ints
) -> None:
    """Add the rows to the members in the first word of each quad, straight into `histogram`."""
    firsts = on_stack(_PER_WORD, np.int64)  # a copy, which can stay in registers
    for member in range(_PER_WORD):
        firsts[member] = first_bins[min(member, len(first_bins) - 1)]
    pair = on_stack(2, np.int64)
    for i in range(n_rows):
        word = quads[QUAD * i]
        copy_16_bytes(pairs, i, pair, 0)
        for member in range(_PER_WORD):
            if member < len(first_bins):
                add_pair_from(pair, 0, histogram, firsts[member] + (word >> 4 * member & 15))


@kernel
def _add_through_tables(
    quads: Words, pairs: Ints, n_rows: int, first_bins: Ints, histogram: Ints
) -> None:
    """Add the rows to a table for each byte of that word, and its margins to `histogram`."""
    n_bytes = (len(first_bins) + 1) // 2
    tables = on_stack(_TABLE_INTEGERS, np.int64)
    for i in range(2 * _TABLE_CELLS * n_bytes):
        tables[i] = 0
    pair = on_stack(2, np.int64)
    for i in range(n_rows):
        word = quads[QUAD * i]
        copy_16_bytes(pairs, i, pair, 0)
        for byte in range(_PER_WORD // 2):
            if byte < n_bytes:
                add_pair_from(pair, 0, tables, _TABLE_CELLS * byte + (word >> 8 * byte & 255))

    margins = on_stack(_MARGIN_INTEGERS, np.int64)
    for member in range(len(first_bins)):
        if member % 2 == 0:
            _sum_margins(tables[_TABLE_CELLS * member :], margins)
        for b in range(COARSE_BINS):
            add_pair_from(margins, member % 2 * COARSE_BINS + b, histogram, first_bins[member] + b)


@kernel
def _sum_margins(table: Ints, margins: Ints) -> None:
    """Write the pairs of a table's 16 columns into `margins`, and then those of its 16 rows."""
    sums = on_stack(_MARGIN_INTEGERS, np.int64)
    for i in range(_MARGIN_INTEGERS):
        sums[i] = 0
    row_sum = on_stack(2, np.int64)
    for high in range(COARSE_BINS):
        row_sum[0] = row_sum[1] = 0
        for low in range(COARSE_BINS):
            add_pair_from(table, COARSE_BINS * high + low, sums, low)
            add_pair_from(table, COARSE_BINS * high + low, row_sum, 0)
        copy_16_bytes(row_sum, 0, margins, COARSE_BINS + high)
    for low in range(COARSE_BINS):
        copy_16_bytes(sums, low, margins, low)


@kernel
def accumulate_grid(grid: Grid, histogram: Ints) -> None:
    """Turn each member's sums into running sums, once all of a node's rows have been added."""
    total = on_stack(2, np.int64)
    for first in grid.first_bins[: grid.n_members[0]]:
        total[0] = total[1] = 0
        for b in range(COARSE_BINS):
            add_pair_from(histogram, first + b, total, 0)
            copy_16_bytes(total, 0, histogram, first + b)


@kernel
def coarsen(
    fine: Ints, fine_features: Records, features: Records, params: np.void, histogram: Ints
) -> None:
    """Fill `histogram` as the grower would for `features`, from the `fine` one of all their bins.

    The sums are integers, so a cluster can follow the same search by way of its full histograms.
    """
    for f in range(len(features)):
        source = fine[fine_features[f]["first_bin"] :]
        target = histogram[features[f]["first_bin"] :]
        if not features[f]["n_fine_bins"]:
            for b in range(features[f]["n_bins"]):
                copy_16_bytes(source, b, target, b)
            continue
        slope, intercept = coarse_line(features[f], f, params)
        g = h = b = 0
        for coarse_bin in range(COARSE_BINS):
            last = min(highest_bin(coarse_bin, slope, intercept), features[f]["n_fine_bins"] - 1)
            while b <= last:
                g += source[b, 0]
                h += source[b, 1]
                b += 1
            target[coarse_bin, 0] = g
            target[coarse_bin, 1] = h
