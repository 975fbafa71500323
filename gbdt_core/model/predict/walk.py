"""Score a few rows by walking each row from the root of each tree to its leaf."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bytes, Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.matrix import FlatMatrix
from gbdt_core.model.forest import Forest

# The walk's nodes are small, so that a large forest stays in the cache. `children` holds the left
# child, the right child and the child for missing values. A leaf's children are the leaf itself.
COMPACT_NODE = np.dtype([("threshold", "f8"), ("input", "i4"), ("children", "u4", 3)])
TREES_AT_ONCE = 16  # walking several trees together hides the wait for each node's load


class WalkPlan(NamedTuple):
    """A forest in the form that `walk` reads."""

    n_levels: Ints  # [input]; -1 for a number
    nodes: Records  # a category split has `~input`, and its set's first byte as the threshold
    values: Floats  # [node]
    roots: Ints  # [tree + 1]
    category_bits: Bytes


def plan_walk(forest: Forest) -> WalkPlan:
    """Restate a forest with compact nodes, whose children count from the forest's first node."""
    nodes, starts = forest.nodes, forest.tree_starts
    is_split = nodes["input"] >= 0
    roots = np.repeat(starts[:-1], np.diff(starts))
    is_category = np.append(forest.features.n_levels >= 0, False)
    is_set = is_category[np.maximum(nodes["input"], -1)]
    compact = np.zeros(len(nodes), COMPACT_NODE)
    compact["threshold"] = np.where(is_set, nodes["category_start"], nodes["threshold"])
    compact["input"] = np.where(is_set, ~nodes["input"], np.maximum(nodes["input"], 0))
    missing = np.where(nodes["missing_left"], nodes["left"], nodes["right"])
    for side, child in enumerate((nodes["left"], nodes["right"], missing)):
        compact["children"][:, side] = np.where(is_split, roots + child, np.arange(len(nodes)))
    # Copies are contiguous and writeable, so that one compiled kernel serves every forest.
    return WalkPlan(
        n_levels=forest.features.n_levels,
        nodes=compact,
        values=nodes["value"].copy(),
        roots=starts.copy(),
        category_bits=forest.category_bits.copy(),
    )


@kernel
def walk(
    plan: WalkPlan,
    matrix: FlatMatrix,
    n_trees: int,
    scratch: Floats,
    raw: Floats,
    contributions: Floats,
    leaves: NDArray[np.int32],
) -> None:
    """Add the first `n_trees` trees to `raw` [row, output].

    `matrix` is [row, input]. `scratch` has room for `TREES_AT_ONCE` node positions, a row's inputs
    and one more number. Unless they are empty, `contributions` [row, output, round] gets each
    tree's value, and `leaves` [row, tree] the node that each row ends in.
    """
    n_levels, nodes, values, roots, category_bits = plan
    cells, row_step, column_step = matrix
    positions = scratch[:TREES_AT_ONCE].view(np.uint64)
    inputs = scratch[TREES_AT_ONCE:]
    n_outputs = raw.shape[1]
    for row in range(len(raw)):
        for i in range(len(n_levels)):
            x = cells[row * row_step + i * column_step]
            inputs[i] = x if n_levels[i] < 0 or 0 <= x < n_levels[i] else np.nan
        output = n_round = 0
        for first in range(0, n_trees, TREES_AT_ONCE):
            group = positions[: n_trees - first]
            for t in range(len(group)):
                group[t] = roots[first + t]
            _descend(nodes, category_bits, inputs, group)
            for t in range(len(group)):
                raw[row, output] += values[group[t]]
                if len(contributions):
                    contributions[row, output, n_round] = values[group[t]]
                if len(leaves):
                    leaves[row, first + t] = np.int64(group[t]) - roots[first + t]
                output += 1
                if output == n_outputs:
                    output = 0
                    n_round = n_round + 1


@kernel
def _descend(nodes: Records, category_bits: Bytes, inputs: Floats, at: NDArray[np.uint64]) -> None:
    """Move each node position in `at` down to the leaf that a row with these `inputs` reaches."""
    moved = True
    while moved:
        moved = False
        for t in range(len(at)):
            node = nodes[at[t]]
            if node["input"] >= 0:
                x = inputs[np.uint64(node["input"])]
                side = np.uint64(x >= node["threshold"]) + np.uint64(2) * np.uint64(np.isnan(x))
            elif np.isnan(inputs[~node["input"]]):
                side = np.uint64(2)
            else:
                level = int(inputs[~node["input"]])
                bits = category_bits[int(node["threshold"]) + (level >> 3)]
                side = np.uint64(~(bits >> (level & 7)) & 1)
            child = np.uint64(node["children"][side])
            moved |= child != at[t]
            at[t] = child
