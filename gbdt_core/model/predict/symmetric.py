"""Find a row's leaf in a symmetric tree by table lookup.

A symmetric tree asks the same few questions in all its branches, one at each level. The answers are
the bits of a number, by which a table gives the leaf. So 6 tests do the work of up to 63 splits.

A forest does not say which of its trees are symmetric, and a level may leave some leaves unsplit.
So any tree gets a table if it asks few enough different questions, in whatever order.

The splits of one level may send missing values to different sides. In a block that has a missing
value for such a level the table does not hold, and the tree's splits are applied one by one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bools, Bytes, Ints, Records
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import inlined_kernel, kernel
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict.codes import BLOCK_ROWS, goes_right

_MAX_LEVELS = 8  # a position in a table is one byte
_MAX_ENTRIES_PER_LEAF = 8  # a larger table would cost more cache than its tests save time

# A test on one code, as in `codes.py`. `sides_differ` says that it fails for missing values.
LEVEL = np.dtype(
    [("code", "u4"), ("shift", "u1"), ("mask", "u1"), ("limit", "u1"), ("sides_differ", "?")]
)


class TablePlan(NamedTuple):
    """The levels of the trees that have a table, and where those tables lie."""

    levels: Records  # [tree, level] of `LEVEL`
    n_levels: Ints  # [tree]; 0 if it has no table
    starts: Ints  # [tree + 1]; each table's first entry


def plan_tables(
    forest: Forest, children: NDArray[np.int32], tests: Records, test_starts: Ints
) -> tuple[TablePlan, Ints]:
    """Return the plan, and each entry's leaf [entry] as a position among its tree's nodes.

    `children` [node, side] are the nodes' own. `tests` [split] are the forest's splits, and each
    tree's start at `test_starts` [tree + 1].
    """
    levels = np.zeros((forest.n_trees, _MAX_LEVELS), LEVEL)
    n_levels = np.zeros(forest.n_trees, np.int64)
    level_of_split = np.zeros(len(tests), np.uint8)
    _find_levels(tests, test_starts, levels, n_levels, level_of_split)
    n_leaves = np.diff(test_starts) + 1
    n_levels[2**n_levels > _MAX_ENTRIES_PER_LEAF * n_leaves] = 0
    sizes = np.where(n_levels > 0, 2**n_levels, 0)
    starts = np.append(0, sizes.cumsum())

    # A split has the bit of its level, and a leaf has none.
    bits = np.zeros(len(forest.nodes), np.uint8)
    bits[forest.nodes["input"] >= 0] = 1 << level_of_split
    entry_nodes = np.empty(starts[-1], np.int64)
    _fill_tables(bits, children, forest.tree_starts.copy(), starts, entry_nodes)
    return TablePlan(levels, n_levels, starts), entry_nodes


@kernel
def _find_levels(
    tests: Records, test_starts: Ints, levels: Records, n_levels: Ints, level_of_split: Bytes
) -> None:
    """Write each tree's different tests to `levels`. If they are too many, `n_levels` stays 0."""
    for tree in range(len(n_levels)):
        count = 0
        for split in range(test_starts[tree], test_starts[tree + 1]):
            test = tests[split]
            k = 0
            while k < count and not _is_same_question(test, levels[tree, k]):
                k += 1
            if k == _MAX_LEVELS:
                count = 0
                break
            level = levels[tree, k]
            if k == count:
                level["code"] = test["code"]
                level["shift"] = test["shift"]
                level["mask"] = test["mask"]
                level["limit"] = test["limit"]
                count += 1
            elif level["shift"] != test["shift"]:
                level["sides_differ"] = True
            level_of_split[split] = k
        n_levels[tree] = count


@kernel
def _is_same_question(test: np.void, level: np.void) -> bool:
    """Say whether two tests agree on all rows that have a value."""
    is_same_limit = test["limit"] + test["shift"] == level["limit"] + level["shift"]
    return bool(test["code"] == level["code"] and test["mask"] == level["mask"] and is_same_limit)


@kernel
def _fill_tables(
    bits: Bytes, children: NDArray[np.int32], roots: Ints, starts: Ints, entry_nodes: Ints
) -> None:
    """Walk each position of each table down its tree, going right where it has the node's bit."""
    for tree in range(len(roots) - 1):
        root = roots[tree]
        for position in range(starts[tree + 1] - starts[tree]):
            node = 0
            while bits[root + node]:
                side = np.int64(position & bits[root + node] != 0)
                node = children[root + node, side]
            entry_nodes[starts[tree] + position] = node


@inlined_kernel
def table_holds(plan: TablePlan, tree: int, has_missing: Bools) -> bool:
    """Say whether a tree has a table that holds for a block, given its `has_missing` [code]."""
    holds = plan.n_levels[tree] > 0
    for k in range(plan.n_levels[tree]):
        level = plan.levels[tree, k]
        holds &= not (level["sides_differ"] & has_missing[level["code"]])
    return bool(holds)


@inlined_kernel
def find_positions(plan: TablePlan, tree: int, block: Bytes, out: Bytes) -> None:
    """Write each row's position in one tree's table to `out` [row], given codes [code, row]."""
    positions = on_stack(BLOCK_ROWS, np.uint8)
    for i in range(BLOCK_ROWS):
        positions[i] = 0
    for k in range(plan.n_levels[tree]):
        level = plan.levels[tree, k]
        bit = np.uint8(1 << k)
        codes = block[level["code"]]
        shift, mask, limit = level["shift"], level["mask"], level["limit"]
        for i in range(BLOCK_ROWS):
            positions[i] |= np.uint8(bit * goes_right(codes[i], shift, mask, limit))
    for i in range(BLOCK_ROWS):
        out[i] = positions[i]
