"""What a forest predicts when columns are unknown: each split is then weighed by its covers."""

import numpy as np

from gbdt_core.compute.arrays import Bools, Bytes, Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.model.forest import Forest


def expected_value(forest: Forest) -> Floats:
    """The raw score [output] of a row of which nothing is known."""
    means: Floats = mean_given(forest, -1, np.zeros(1))[0]
    return means


def mean_given(forest: Forest, column: int, cells: Floats) -> Floats:
    """Raw scores [cell, output] of rows of which only one column is known."""
    transforms = forest.features.transforms
    is_known = np.array([each.sources == (column,) for each in transforms], np.bool_)
    inputs = np.tile(cells, (len(transforms), 1))
    for i in np.flatnonzero(is_known):
        inputs[i] = transforms[i].transform(inputs[i])
    means = np.tile(forest.base[:, None], len(cells))
    reach = np.ones((largest_tree(forest), len(cells)))
    _add_means(
        forest.nodes,
        forest.tree_starts,
        forest.category_bits,
        forest.features.n_levels,
        is_known,
        inputs,
        reach,
        means,
    )
    return means.T


def largest_tree(forest: Forest) -> int:
    return int(np.diff(forest.tree_starts).max(initial=1))


@kernel
def left_share(tree: Records, split: int) -> float:
    """The share of a split's training rows that went left."""
    left: float = tree[tree[split]["left"]]["cover"]
    right: float = tree[tree[split]["right"]]["cover"]
    return left / (left + right) if left + right > 0 else 0.5


@kernel
def goes_left(node: np.void, n_levels: int, category_bits: Bytes, cell: float) -> bool:
    """Say whether a split sends a value left. `n_levels` is -1 if its input is a number."""
    if np.isnan(cell) or not (n_levels < 0 or 0 <= cell < n_levels):
        return bool(node["missing_left"])
    if n_levels >= 0:
        level = int(cell)
        return bool(category_bits[node["category_start"] + (level >> 3)] >> (level & 7) & 1)
    return bool(cell < node["threshold"])


@kernel
def _add_means(
    nodes: Records,
    tree_starts: Ints,
    category_bits: Bytes,
    n_levels: Ints,
    is_known: Bools,
    inputs: Floats,
    reach: Floats,
    means: Floats,
) -> None:
    n_outputs, n_cells = means.shape
    for t in range(len(tree_starts) - 1):
        tree, mean = nodes[tree_starts[t] : tree_starts[t + 1]], means[t % n_outputs]
        for n in range(len(tree)):
            node = tree[n]
            if node["input"] < 0:
                for i in range(n_cells):
                    mean[i] += reach[n, i] * node["value"]
                continue
            at, share = node["input"], left_share(tree, n)
            for i in range(n_cells):
                if is_known[at]:
                    share = (
                        1.0 if goes_left(node, n_levels[at], category_bits, inputs[at, i]) else 0.0
                    )
                reach[node["left"], i] = reach[n, i] * share
                reach[node["right"], i] = reach[n, i] * (1 - share)
