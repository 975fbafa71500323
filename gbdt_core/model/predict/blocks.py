"""Score many rows by applying each split to a whole block of them, in loops that vectorise.

First the block's inputs are binned into codes, as `codes.py` describes. Then each tree's splits are
applied, parents first, as if the tree were grown again. All rows start in leaf 0. The k-th split
moves the rows that go right from their leaf to the new leaf k + 1, and those that go left keep
their leaf's number. A symmetric tree has a shorter way, which `symmetric.py` describes. Lastly the
leaves' values are looked up and added, several trees to a pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bools, Bytes, Floats, Ints, Records, aligned_zeros
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import inlined_kernel, kernel
from gbdt_core.compute.matrix import FlatMatrix
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict.codes import BLOCK_ROWS, CodePlan, fill_codes, goes_right, plan_codes
from gbdt_core.model.predict.symmetric import TablePlan, find_positions, plan_tables, table_holds

MAX_LEAVES = 256  # the number of a row's leaf is one byte too
_TREES_PER_PASS = 8
_LEAVES_PER_PASS = _TREES_PER_PASS * BLOCK_ROWS


class BlockPlan(NamedTuple):
    """A forest in the form that `predict_blocks` reads."""

    binning: CodePlan
    tables: TablePlan
    tests: Records  # [split] of `TEST`
    test_starts: Ints  # [tree + 1]
    # The tables' entries come first, and then all trees' leaves, by the numbers that splits give.
    leaf_nodes: Ints  # [leaf]; its position among its tree's nodes
    leaf_values: Floats  # [leaf]


def plan_blocks(forest: Forest) -> BlockPlan:
    """Restate a forest's splits as tests on codes. No tree may have over `MAX_LEAVES` leaves."""
    binning, tests = plan_codes(forest)
    is_split = forest.nodes["input"] >= 0
    starts = forest.tree_starts
    test_starts = np.append(0, np.cumsum(is_split))[starts]
    leaf_of = np.zeros(len(is_split), np.uint8)
    leaf_nodes = np.zeros(len(tests) + forest.n_trees, np.int64)
    children = np.stack([forest.nodes["left"], forest.nodes["right"]], axis=1)
    _number_leaves(is_split, children, starts.copy(), leaf_of, leaf_nodes)
    tests["leaf"] = leaf_of[is_split]
    leaf_roots = np.repeat(starts[:-1], np.diff(test_starts) + 1)

    tables, entry_nodes = plan_tables(forest, children, tests, test_starts)
    entry_roots = np.repeat(starts[:-1], np.diff(tables.starts))
    leaf_nodes = np.append(entry_nodes, leaf_nodes)
    leaf_values = forest.nodes["value"][np.append(entry_roots, leaf_roots) + leaf_nodes]
    return BlockPlan(binning, tables, tests, test_starts, leaf_nodes, leaf_values)


@kernel
def _number_leaves(
    is_split: Bools, children: NDArray[np.int32], starts: Ints, leaf_of: Bytes, leaf_nodes: Ints
) -> None:
    """Write the leaf number of each node's rows to `leaf_of`, and each leaf's node likewise."""
    first_leaf = 0
    for tree in range(len(starts) - 1):
        root = starts[tree]
        n_leaves = 1
        for n in range(root, starts[tree + 1]):
            if is_split[n]:
                leaf_of[root + children[n, 0]] = leaf_of[n]
                leaf_of[root + children[n, 1]] = n_leaves
                n_leaves += 1
            else:
                leaf_nodes[first_leaf + leaf_of[n]] = n - root
        first_leaf += n_leaves


def allocate_buffers(plan: BlockPlan) -> tuple[Bytes, Bools]:
    """Return room for the codes [code, row] of one block, and for which have gaps [code]."""
    n_codes = len(plan.binning.codes)
    return aligned_zeros((n_codes, BLOCK_ROWS), np.uint8), np.zeros(n_codes, np.bool_)


@kernel
def predict_blocks(
    plan: BlockPlan,
    matrix: FlatMatrix,
    n_trees: int,
    buffers: tuple[Bytes, Bools],
    raw: Floats,
    contributions: Floats,
    leaves: NDArray[np.int32],
) -> None:
    """Write the sum of the first `n_trees` trees to `raw` [row, output].

    `matrix` is [row, input], and `buffers` come from `allocate_buffers`. Unless they are empty,
    `contributions` [row, output, round] gets each tree's value, and `leaves` [row, tree] each row's
    leaf node.
    """
    cells, row_step, column_step = matrix
    block, has_missing = buffers
    n_rows, n_outputs = raw.shape
    # For the trees of one pass: each row's leaf [tree * row], and where their leaves start [tree].
    pass_leaves = on_stack(_LEAVES_PER_PASS, np.uint8)
    first_leaves = on_stack(_TREES_PER_PASS, np.uint64)
    sums = on_stack(BLOCK_ROWS, np.float64)
    for first in range(0, n_rows, BLOCK_ROWS):
        size = min(BLOCK_ROWS, n_rows - first)
        block_cells = cells[first * row_step :]
        fill_codes(plan.binning, block_cells, row_step, column_step, size, block, has_missing)
        for output in range(n_outputs):
            for i in range(size):
                sums[i] = 0.0
            n_waiting = 0
            for tree in range(output, n_trees, n_outputs):
                leaf_of = pass_leaves[n_waiting * BLOCK_ROWS :]
                if table_holds(plan.tables, tree, has_missing):
                    find_positions(plan.tables, tree, block, leaf_of)
                    first_leaf = plan.tables.starts[tree]
                else:
                    _find_leaves(plan, tree, block, leaf_of)
                    first_leaf = plan.tables.starts[-1] + plan.test_starts[tree] + tree
                for i in range(size if len(contributions) else 0):
                    value = plan.leaf_values[first_leaf + leaf_of[i]]
                    contributions[first + i, output, tree // n_outputs] = value
                for i in range(size if len(leaves) else 0):
                    leaves[first + i, tree] = plan.leaf_nodes[first_leaf + leaf_of[i]]
                first_leaves[n_waiting] = first_leaf
                n_waiting += 1
                if n_waiting == _TREES_PER_PASS:
                    _add_values(plan.leaf_values, first_leaves, pass_leaves, sums[:size])
                    n_waiting = 0
            for k in range(n_waiting):
                values = plan.leaf_values[first_leaves[k] :]
                leaf_of = pass_leaves[k * BLOCK_ROWS :]
                for i in range(size):
                    sums[i] += values[leaf_of[i]]
            for i in range(size):
                raw[first + i, output] = sums[i]


@inlined_kernel
def _find_leaves(plan: BlockPlan, tree: int, block: Bytes, out: Bytes) -> None:
    """Write the number of each row's leaf in one tree to `out` [row].

    Rows past the end of a short block have arbitrary codes, and so get some leaf too.
    """
    leaf_of = on_stack(BLOCK_ROWS, np.uint8)
    for i in range(BLOCK_ROWS):
        leaf_of[i] = 0
    tests = plan.tests[plan.test_starts[tree] : plan.test_starts[tree + 1]]
    for k in range(len(tests)):
        test = tests[k]
        new_leaf = np.uint8(k + 1)
        codes = block[test["code"]]
        leaf = test["leaf"]
        shift, mask, limit = test["shift"], test["mask"], test["limit"]
        for i in range(BLOCK_ROWS):
            moves = (leaf_of[i] == leaf) & goes_right(codes[i], shift, mask, limit)
            # The new leaf's number is the highest so far, so a maximum picks it without a branch.
            leaf_of[i] = max(leaf_of[i], np.uint8(new_leaf * moves))
    for i in range(BLOCK_ROWS):
        out[i] = leaf_of[i]


@kernel
def _add_values(
    values: Floats, first_leaves: NDArray[np.uint64], pass_leaves: Bytes, sums: Floats
) -> None:
    """Add the values of the trees of one pass to `sums` [row], in the order of the trees."""
    tables = (
        values[first_leaves[0] :],
        values[first_leaves[1] :],
        values[first_leaves[2] :],
        values[first_leaves[3] :],
        values[first_leaves[4] :],
        values[first_leaves[5] :],
        values[first_leaves[6] :],
        values[first_leaves[7] :],
    )
    for i in range(len(sums)):
        total = sums[i]
        for k in range(_TREES_PER_PASS):
            total += tables[k][pass_leaves[k * BLOCK_ROWS + i]]
        sums[i] = total
