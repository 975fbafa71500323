"""Walk each row down each tree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bytes, Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.model.forest import Forest

# A node as the walk reads it: small, so that a large forest stays in the cache. A leaf leads to
# itself. `children` holds the left, the right and the missing values' child.
STEP = np.dtype([("threshold", "f8"), ("input", "i4"), ("children", "u4", 3)])
ABREAST = 16  # trees walked side by side, so that no step waits for its own loads


class Paths(NamedTuple):
    n_levels: Ints  # [input]; -1 for a number
    steps: Records  # a category split has `~input`, and its set's first byte as the threshold
    values: Floats
    roots: Ints
    category_bits: Bytes


def plan_paths(forest: Forest) -> Paths:
    nodes, starts = forest.nodes, forest.tree_starts
    is_split, roots = nodes["input"] >= 0, np.repeat(starts[:-1], np.diff(starts))
    is_category = np.append(forest.features.n_levels >= 0, False)
    is_set = is_category[np.maximum(nodes["input"], -1)]
    steps = np.zeros(len(nodes), STEP)
    steps["threshold"] = np.where(is_set, nodes["category_start"], nodes["threshold"])
    steps["input"] = np.where(is_set, ~nodes["input"], np.maximum(nodes["input"], 0))
    missing = np.where(nodes["missing_left"], nodes["left"], nodes["right"])
    for side, child in enumerate((nodes["left"], nodes["right"], missing)):
        steps["children"][:, side] = np.where(is_split, roots + child, np.arange(len(nodes)))
    values, bits = nodes["value"].copy(), forest.category_bits.copy()
    return Paths(forest.features.n_levels, steps, values, starts.copy(), bits)


@kernel
def walk(
    n_levels: Ints,
    steps: Records,
    values: Floats,
    roots: Ints,
    category_bits: Bytes,
    cells: Floats,
    row_step: int,
    column_step: int,
    n_trees: int,
    scratch: Floats,
    raw: Floats,
    parts: Floats,
    leaves: NDArray[np.int32],
) -> None:
    """Add the trees' values to `raw`; write `parts` and `leaves` too, unless they are empty."""
    at, inputs = scratch[:ABREAST].view(np.uint64), scratch[ABREAST:]
    n_outputs = raw.shape[1]
    for row in range(len(raw)):
        for i in range(len(n_levels)):
            x = cells[row * row_step + i * column_step]
            inputs[i] = x if n_levels[i] < 0 or 0 <= x < n_levels[i] else np.nan
        output = n_round = 0
        for first in range(0, n_trees, ABREAST):
            group = at[: n_trees - first]
            for t in range(len(group)):
                group[t] = roots[first + t]
            _descend(steps, category_bits, inputs, group)
            for t in range(len(group)):
                raw[row, output] += values[group[t]]
                if len(parts):
                    parts[row, output, n_round] = values[group[t]]
                if len(leaves):
                    leaves[row, first + t] = np.int64(group[t]) - roots[first + t]
                output += 1
                if output == n_outputs:
                    output, n_round = 0, n_round + 1


@kernel
def _descend(steps: Records, category_bits: Bytes, inputs: Floats, at: NDArray[np.uint64]) -> None:
    moved = True
    while moved:
        moved = False
        for t in range(len(at)):
            step = steps[at[t]]
            if step["input"] >= 0:
                x = inputs[np.uint64(step["input"])]
                side = np.uint64(x >= step["threshold"]) + np.uint64(2) * np.uint64(np.isnan(x))
            elif np.isnan(inputs[~step["input"]]):
                side = np.uint64(2)
            else:
                level = int(inputs[~step["input"]])
                bits = category_bits[int(step["threshold"]) + (level >> 3)]
                side = np.uint64(~(bits >> (level & 7)) & 1)
            child = np.uint64(step["children"][side])
            moved |= child != at[t]
            at[t] = child
