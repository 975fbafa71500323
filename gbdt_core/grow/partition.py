"""Send a node's rows to its children."""

import numpy as np

from gbdt_core.arrays import Bytes, Ints, Leaves, Records, Rows
from gbdt_core.jit import kernel


@kernel
def partition(node: np.void, column: Bytes, rows: Rows, spare: Rows) -> int:
    """Move the rows that go left to the front, keeping their order. Returns how many they are.

    Every row is written to both sides and one side advances, so there is no branch to mispredict.
    """
    left_bins = node["left_bins"]
    n_left = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        b = np.uint64(column[row])
        rows[n_left] = spare[np.uint64(i) - n_left] = row
        n_left += (left_bins[b >> np.uint64(6)] >> (b & np.uint64(63))) & np.uint64(1)
    right = rows[n_left:]
    for i in range(len(right)):
        right[i] = spare[i]
    return np.int64(n_left)  # type: ignore[return-value]


@kernel
def split_span(
    nodes: Records, index: int, columns: Bytes, rows: Rows, spare: Rows, spans: Ints
) -> None:
    """Partition the part of `rows` that `spans[index]` marks, and mark the children's parts."""
    node = nodes[index]
    start, stop = spans[index, 0], spans[index, 1]
    middle = start + partition(node, columns[node["feature"]], rows[start:stop], spare)
    spans[node["left"], 0], spans[node["left"], 1] = start, middle
    spans[node["left"] + 1, 0], spans[node["left"] + 1, 1] = middle, stop


@kernel
def mark_leaves(nodes: Records, rows: Rows, spans: Ints, leaves: Leaves) -> None:
    """Once every split is made, note the leaf of each row."""
    for index in range(len(nodes)):
        if nodes[index]["left"] == 0:
            for row in rows[spans[index, 0] : spans[index, 1]]:
                leaves[row] = index


@kernel
def route(
    nodes: Records, columns: Bytes, rows: Rows, spare: Rows, spans: Ints, leaves: Leaves
) -> None:
    """Find the leaves of rows that took no part in growing the tree."""
    spans[0, 0], spans[0, 1] = 0, len(rows)
    for index in range(len(nodes)):
        if nodes[index]["left"]:
            split_span(nodes, index, columns, rows, spare, spans)
    mark_leaves(nodes, rows, spans, leaves)
