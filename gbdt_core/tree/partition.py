"""Send a node's rows to its children, and find each row's leaf.

Row numbers are kept in two buffers, `order` [2, row]. A node's rows are `order[side, start:stop]`,
and its *span* `spans[node]` holds (side, start, stop). Its children take the same positions in the
other buffer.
"""

from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Bytes, Ints, Leaves, Records, RowNumbers
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.columns import Columns, load_column
from gbdt_core.tree.params import random_uniform


@kernel
def subsample_rows(first: int, position: int, params: np.void, rows: RowNumbers) -> int:
    """Fill `rows` with the row numbers from `first`, sampled ones in front, and count those.

    Whether a row is sampled depends only on the tree's seed and the row's place in the whole table,
    which is `position` plus its number.
    """
    if params["subsample"] == 1:
        for i in range(len(rows)):
            rows[i] = first + i
        return len(rows)
    seed = params["row_seed"]
    share = params["subsample"]
    n_sampled = 0
    for i in range(len(rows)):
        # The row goes to both ends and one end advances, so there is no branch to mispredict.
        n_left_out = i - n_sampled
        rows[np.uint64(n_sampled)] = first + i
        rows[np.uint64(len(rows) - 1 - n_left_out)] = first + i
        n_sampled += random_uniform(seed, position + first + i) < share
    return n_sampled


@kernel
def split_span(
    nodes: Records, index: int, columns: Columns, order: RowNumbers, spans: Ints
) -> None:
    """Partition the rows of `nodes[index]` by their bins, and set its children's spans."""
    node = nodes[index]
    side, start, stop = spans[index, 0], spans[index, 1], spans[index, 2]
    rows = order[side][start:stop]
    out = order[1 - side][start:stop]
    column = columns.dense[load_column(columns, node["feature"])]
    middle = start + partition(node, column, rows, out)
    left: Any = np.int64(node["left"])
    set_span(spans, left, 1 - side, start, middle)
    set_span(spans, left + 1, 1 - side, middle, stop)


@kernel
def mark_leaves(nodes: Records, order: RowNumbers, spans: Ints, leaves: Leaves) -> None:
    """Write into `leaves` [row] the index of each row's leaf, once every split has been made."""
    for index in range(len(nodes)):
        if nodes[index]["left"] == 0:
            side, start, stop = spans[index, 0], spans[index, 1], spans[index, 2]
            for row in order[side][start:stop]:
                leaves[row] = index


@kernel
def find_leaves(
    nodes: Records, columns: Columns, start: int, order: RowNumbers, spans: Ints, leaves: Leaves
) -> None:
    """Send the rows `order[0, start:]` down a finished tree, and write their `leaves` [row].

    This is for rows that took no part in growing it. `columns` holds their bins.
    `order` and `spans` [node, 3] are overwritten.
    """
    spans[0, 0] = 0
    spans[0, 1] = start
    spans[0, 2] = order.shape[1]
    for index in range(len(nodes)):
        if nodes[index]["left"]:
            split_span(nodes, index, columns, order, spans)
    mark_leaves(nodes, order, spans, leaves)


@kernel
def partition(node: np.void, column: Bytes, rows: RowNumbers, out: RowNumbers) -> int:
    """Copy `rows` into `out`, those that go left in front, and return how many go left.

    `column` holds the bins [row] of the node's feature. A row is written to both ends of `out` and
    one end advances, so there is no branch to mispredict. Sums are exact, so it does no harm that
    the right side comes out reversed.
    """
    goes_left = on_stack(256, np.uint8)
    one = np.uint64(1)
    for word in range(4):
        for bit in range(64):
            goes_left[64 * word + bit] = (node["left_bins"][word] >> np.uint64(bit)) & one
    front = np.uint64(0)
    back = np.uint64(len(rows) - 1)
    for row in rows:
        step = np.uint64(goes_left[column[row]])
        out[front] = out[back] = row
        front += step
        back -= one - step
    return int(np.int64(front))


@kernel
def set_span(spans: Ints, index: int, side: int, start: int, stop: int) -> None:
    """Record that the rows of node `index` are `order[side, start:stop]`."""
    spans[index, 0], spans[index, 1], spans[index, 2] = side, start, stop
