"""Score many rows by applying each split to a whole block of them, in loops that vectorise.

First the block's inputs are binned into *codes*, which take one byte for each row:

- A number's code is its bin among up to 254 of the forest's own thresholds, or 0 if it is
  missing. An input with more thresholds has several codes.
- A category's code holds the outcomes of eight splits, one bit for each.

Either way, a split sends a row right if `(code - shift) & mask > limit`. A shift of 1 wraps the
missing values' bin from 0 to 255, which sends them right.

Then each tree's splits are applied, parents first, as if the tree were grown again. All rows start
in leaf 0. The k-th split moves the rows that go right from their leaf to the new leaf k + 1, and
those that go left keep their leaf's number.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bytes, Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.matrix import FlatMatrix, gather
from gbdt_core.model.forest import Forest
from gbdt_core.tree.bins import MAX_EDGES, find_bins, pad_edges

MAX_LEAVES = 256  # the number of a row's leaf is one byte too
_MAX_BLOCK_ROWS = 1024
_MAX_BLOCK_BYTES = 1 << 20

# `start` is a number's row of `edges`, or a category's first byte in `outcomes`.
CODE = np.dtype([("input", "i8"), ("start", "i8")])
# A split as a test on one code. It applies to the rows that are in `leaf`.
TEST = np.dtype([("code", "u4"), ("leaf", "u1"), ("shift", "u1"), ("mask", "u1"), ("limit", "u1")])


class BlockPlan(NamedTuple):
    """A forest in the form that `predict_blocks` reads."""

    n_levels: Ints  # [input]; -1 for a number
    codes: Records  # [code] of `CODE`, in the order of their inputs
    edges: Floats  # [code of a number, 256]
    outcomes: Bytes  # for each code of a category, a byte per level and lastly one for missing
    tests: Records  # [split] of `TEST`
    test_starts: Ints  # [tree + 1]; a tree's leaves start at `test_starts[tree] + tree`
    leaf_nodes: Ints  # [leaf]; its position among its tree's nodes
    leaf_values: Floats  # [leaf]


def plan_blocks(forest: Forest) -> BlockPlan:
    """Restate a forest's splits as tests on codes. No tree may have over `MAX_LEAVES` leaves."""
    n_levels = forest.features.n_levels
    is_split = forest.nodes["input"] >= 0
    splits = forest.nodes[is_split]
    tests = np.zeros(len(splits), TEST)
    codes: list[tuple[int, int]] = []
    edges: list[Floats] = []
    outcomes = bytearray()
    order = np.argsort(splits["input"], kind="stable")
    used, firsts = np.unique(splits["input"][order], return_index=True)
    for index, at in zip(used, np.split(order, firsts)[1:], strict=True):
        if n_levels[index] >= 0:
            for table in _category_tests(forest, splits[at], len(codes), tests, at):
                codes.append((index, len(outcomes)))
                outcomes += table.tobytes()
        else:
            for padded in _number_tests(splits[at], len(codes), tests, at):
                codes.append((index, len(edges)))
                edges.append(padded)

    starts = forest.tree_starts
    test_starts = np.append(0, np.cumsum(is_split))[starts]
    leaf_of = np.zeros(len(is_split), np.uint8)
    leaf_nodes = np.zeros(len(splits) + forest.n_trees, np.int64)
    _number_leaves(forest.nodes.copy(), starts.copy(), leaf_of, leaf_nodes)
    tests["leaf"] = leaf_of[is_split]
    leaf_roots = np.repeat(starts[:-1], np.diff(test_starts) + 1)
    return BlockPlan(
        n_levels=n_levels,
        codes=np.array(codes, CODE),
        edges=np.array(edges).reshape(-1, 256),
        outcomes=np.array(outcomes, np.uint8),
        tests=tests,
        test_starts=test_starts,
        leaf_nodes=leaf_nodes,
        leaf_values=forest.nodes["value"][leaf_roots + leaf_nodes],
    )


def _number_tests(splits: Records, first_code: int, tests: Records, at: Ints) -> list[Floats]:
    """Write the `splits` on one number to `tests[at]`, and return the edges of each new code."""
    thresholds, rank = np.unique(splits["threshold"], return_inverse=True)
    tests["code"][at] = first_code + rank // MAX_EDGES
    tests["shift"][at] = ~splits["missing_left"]
    tests["mask"][at] = 255
    tests["limit"][at] = rank % MAX_EDGES + splits["missing_left"]
    return [pad_edges(thresholds[i : i + MAX_EDGES]) for i in range(0, len(thresholds), MAX_EDGES)]


def _category_tests(
    forest: Forest, splits: Records, first_code: int, tests: Records, at: Ints
) -> list[Bytes]:
    """Write the `splits` on one category to `tests[at]`, and return each new code's outcomes."""
    keys = 2 * splits["category_start"] + splits["missing_left"]
    _, firsts, rank = np.unique(keys, return_index=True, return_inverse=True)
    tests["code"][at] = first_code + rank // 8
    tests["mask"][at] = 1 << rank % 8
    tables = []
    for i in range(0, len(firsts), 8):
        group = splits[firsts[i : i + 8]]
        left = np.array([np.append(forest.left_levels(s), s["missing_left"]) for s in group])
        tables.append(np.packbits(~left, axis=0, bitorder="little")[0])
    return tables


@kernel
def _number_leaves(nodes: Records, starts: Ints, leaf_of: Bytes, leaf_nodes: Ints) -> None:
    """Write the leaf number of each node's rows to `leaf_of`, and each leaf's node likewise."""
    first_leaf = 0
    for tree in range(len(starts) - 1):
        root = starts[tree]
        n_leaves = 1
        for n in range(root, starts[tree + 1]):
            node = nodes[n]
            if node["input"] >= 0:
                leaf_of[root + node["left"]] = leaf_of[n]
                leaf_of[root + node["right"]] = n_leaves
                n_leaves += 1
            else:
                leaf_nodes[first_leaf + leaf_of[n]] = n - root
        first_leaf += n_leaves


def allocate_buffers(plan: BlockPlan, n_outputs: int) -> tuple[Floats, Bytes]:
    """Return the buffers `floats` [output + 1, row] and `block` [code + 1, row] of one block.

    The extra row of `floats` holds the input being binned, and that of `block` each row's leaf.
    """
    rows_that_fit = _MAX_BLOCK_BYTES // (len(plan.codes) + 1) // 128 * 128
    size = min(_MAX_BLOCK_ROWS, max(256, rows_that_fit))
    return np.empty((n_outputs + 1, size)), np.empty((len(plan.codes) + 1, size), np.uint8)


@kernel
def predict_blocks(
    plan: BlockPlan,
    matrix: FlatMatrix,
    n_trees: int,
    buffers: tuple[Floats, Bytes],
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
    floats, block = buffers
    n_rows, n_outputs = raw.shape
    for first in range(0, n_rows, block.shape[1]):
        size = min(block.shape[1], n_rows - first)
        numbers = floats[n_outputs][:size]
        leaf_of = block[len(plan.codes)][:size]
        _fill_codes(plan, cells[first * row_step :], row_step, column_step, numbers, block)
        for output in range(n_outputs):
            sums = floats[output]
            for i in range(size):
                sums[i] = 0.0
            for tree in range(output, n_trees, n_outputs):
                _find_leaves(plan, tree, block, leaf_of)
                first_leaf = plan.test_starts[tree] + tree
                values, nodes = plan.leaf_values[first_leaf:], plan.leaf_nodes[first_leaf:]
                for i in range(size):
                    sums[i] += values[leaf_of[i]]
                for i in range(size if len(contributions) else 0):
                    contributions[first + i, output, tree // n_outputs] = values[leaf_of[i]]
                for i in range(size if len(leaves) else 0):
                    leaves[first + i, tree] = nodes[leaf_of[i]]
            for i in range(size):
                raw[first + i, output] = sums[i]


@kernel
def _fill_codes(
    plan: BlockPlan, cells: Floats, row_step: int, column_step: int, numbers: Floats, block: Bytes
) -> None:
    """Bin the first `len(numbers)` rows of `cells` into `block` [code, row]."""
    for index in range(len(plan.codes)):
        code = plan.codes[index]
        out = block[index]
        if index == 0 or code["input"] != plan.codes[index - 1]["input"]:
            gather(cells, code["input"] * column_step, row_step, numbers)
        if plan.n_levels[code["input"]] >= 0:
            outcomes = plan.outcomes[code["start"] :]
            missing = float(plan.n_levels[code["input"]])
            for i in range(len(numbers)):
                is_level = (numbers[i] >= 0) & (numbers[i] < missing)
                out[i] = outcomes[np.uint32(numbers[i] if is_level else missing)]
        else:
            find_bins(plan.edges[code["start"]], numbers, out)


@kernel
def _find_leaves(plan: BlockPlan, tree: int, block: Bytes, leaf_of: Bytes) -> None:
    """Write the number of each row's leaf in one tree to `leaf_of` [row]."""
    for i in range(len(leaf_of)):
        leaf_of[i] = 0
    tests = plan.tests[plan.test_starts[tree] : plan.test_starts[tree + 1]]
    for k in range(len(tests)):
        test = tests[k]
        new_leaf = np.uint8(k + 1)
        codes = block[test["code"]]
        leaf = test["leaf"]
        shift, mask, limit = test["shift"], test["mask"], test["limit"]
        for i in range(len(leaf_of)):
            moves = (leaf_of[i] == leaf) & (np.uint8(np.uint8(codes[i] - shift) & mask) > limit)
            # The new leaf's number is the highest so far, so a maximum picks it without a branch.
            leaf_of[i] = max(leaf_of[i], np.uint8(new_leaf * moves))
