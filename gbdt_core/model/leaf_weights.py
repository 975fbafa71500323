"""Add up the weight of the rows that reach each node, from which SHAP values take their shares."""

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import run_in_chunks
from gbdt_core.data import Encoded
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor

_CHUNK_CELLS = 1 << 21  # rows times trees
_CHUNK_ROWS = 2048


def leaf_weights(forest: Forest, rows: Encoded, weight: Ints, n_threads: int) -> Ints:
    """Return the sum [node] of the `weight` [row] of encoded rows in each leaf, and 0 elsewhere."""
    predictor = Predictor(forest)
    rows = forest.features.without_texts(rows)
    sums_by_thread = []
    step = max(32, min(_CHUNK_ROWS, _CHUNK_CELLS // max(forest.n_trees, 1)))

    def add_rows(start: int, stop: int) -> None:
        sums = np.zeros(len(forest.nodes), np.int64)
        for first in range(start, stop, step):
            chunk = slice(first, min(first + step, stop))
            leaves = predictor.leaves(rows.take(chunk))
            _add_to_leaves(leaves, forest.tree_starts, weight[chunk], sums)
        sums_by_thread.append(sums)

    run_in_chunks(add_rows, len(rows.values), n_threads, _CHUNK_ROWS)
    return np.asarray(np.sum(sums_by_thread, axis=0))


def node_weights(forest: Forest, in_leaves: Ints, n_rows: int) -> Floats:
    """Return the weight [node] that reaches each node, scaled so that a root has `n_rows`."""
    weights = in_leaves.astype(np.float64)
    _add_children(forest.nodes, forest.tree_starts, weights)
    return weights / (weights[:1] / n_rows)


@kernel
def _add_to_leaves(leaves: NDArray[np.int32], roots: Ints, weight: Ints, sums: Ints) -> None:
    """Add the `weight` [row] to `sums` [node] at each row's `leaves` [row, tree]."""
    for row in range(len(leaves)):
        for tree in range(leaves.shape[1]):
            sums[roots[tree] + leaves[row, tree]] += weight[row]


@kernel
def _add_children(nodes: Records, starts: Ints, weights: Floats) -> None:
    """Set the `weights` [node] of each split to the sum of its children, from the leaves up."""
    for tree in range(len(starts) - 1):
        root = starts[tree]
        for n in range(starts[tree + 1] - 1, root - 1, -1):
            if nodes[n]["input"] >= 0:
                weights[n] = weights[root + nodes[n]["left"]] + weights[root + nodes[n]["right"]]
