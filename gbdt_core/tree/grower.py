"""Grow one tree on this machine: build histograms, find the best split, partition, and repeat.

One kernel runs on all threads at once, and each reaches the same decisions as the others.
`workspace` says how they divide the work. On a first reading, take there to be one thread.
"""

from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Leaves, Records
from gbdt_core.compute.barrier import abandon, wait_for_all
from gbdt_core.compute.intrinsics import add_pair
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.tree.columns import load_column
from gbdt_core.tree.features import searched_features
from gbdt_core.tree.grid import draw_grid
from gbdt_core.tree.histogram import (
    build_histogram,
    merge_histograms,
    subtract_histogram,
    sum_one_feature,
)
from gbdt_core.tree.layout import BinnedRows
from gbdt_core.tree.nodes import Tree, add_children, best_leaf, start_node
from gbdt_core.tree.params import GradientSums, TreeParams, as_pairs, count_of, quantise
from gbdt_core.tree.partition import (
    find_leaves,
    mark_leaves,
    set_span,
    split_span,
    subsample_rows,
)
from gbdt_core.tree.peer_split import find_peer_split
from gbdt_core.tree.screening import needs_refining, refine
from gbdt_core.tree.split import apply_symmetric_split, can_split, find_split, find_symmetric_split
from gbdt_core.tree.workspace import (
    SharedState,
    ThreadState,
    Workspace,
    allocate,
    borrow_histograms,
    check_histogram_memory,
)

# These are typed, since Numba would compile each callee once more for a literal.
_ROOT: Any = np.int64(0)
_ZERO: Any = np.int64(0)
_ONE: Any = np.int64(1)


class Grower:
    """Grows the trees of one fit, with buffers that are allocated once for all of them.

    After `grow`, `leaves` [row] holds the index of each training row's leaf in that tree.
    """

    leaves: Leaves

    def __init__(
        self, data: BinnedRows, params: BoostingParams, objective: Objective, pool: ThreadPool
    ) -> None:
        self._data = data
        self._pool = pool
        self._features = searched_features(data.features, params)
        self._params = TreeParams(params, objective, data.columns.n_rows, len(data.features))
        self._n_bins = int(self._features["n_bins"].sum())
        check_histogram_memory(self._params.max_leaves, self._n_bins)
        self._workspaces: dict[int, Workspace] = {}  # by the number of threads on offer

    def grow(self, gradients: Records, sums: GradientSums) -> Tree:
        """Grow a tree whose values are Newton steps, before any learning rate.

        `gradients` [row] holds (gradient, hessian) records of float64, and is overwritten. `sums`
        must be taken from the same rows.
        """
        self._params.start_tree(sums)
        shared, threads = self._workspace(self._pool.n_useful)
        self._histograms = borrow_histograms(self._params.max_leaves, self._n_bins)
        shared = shared._replace(pairs=as_pairs(gradients), histograms=self._histograms)
        n_nodes = []

        def work(thread: int) -> None:
            n_nodes.append(_grow_tree(shared, threads[thread]))

        try:
            self._pool.run(work, len(threads))
        except BaseException:  # such as Ctrl-C: the other threads must not wait for this one
            abandon(shared.barrier)
            raise
        self.leaves = shared.leaves
        return Tree.from_nodes(threads[0].nodes[: n_nodes[0]], self._params)

    def _workspace(self, most_threads: int) -> Workspace:
        if most_threads not in self._workspaces:
            workspace = allocate(self._data, self._features, self._params, self._pool, most_threads)
            self._workspaces[most_threads] = workspace
        return self._workspaces[most_threads]


@kernel
def _grow_tree(shared: SharedState, local: ThreadState) -> int:
    """Grow `local.nodes`, note every row's leaf, and return the number of nodes."""
    params = shared.params[0]
    stop_row = local.first_row + local.order.shape[1]
    if local.owns_rows:
        quantise(shared.pairs[local.first_row : stop_row], params)
    grid_is_fixed = params["refines"] and params["n_features_in_tree"] == len(shared.features)
    if not (grid_is_fixed and local.grid.n_members[0]):
        draw_grid(
            shared.features, local.columns, local.first_row, local.order[1], params, local.grid
        )
    if not shared.is_sharded:  # the first thread has quantised for all the others
        wait_for_all(shared.barrier)

    n_sampled = subsample_rows(local.first_row, _ZERO, params, local.order[0])
    set_span(local.spans, _ROOT, _ZERO, _ZERO, n_sampled)
    gradient, hessian = _sum_node(shared, local, _ROOT, _ZERO)
    start_node(local.nodes[_ROOT], gradient, hessian, -params["max_step"], params["max_step"])

    grows_by_level = params["symmetric"]
    n_nodes = _grow_symmetric(shared, local) if grows_by_level else _grow_leafwise(shared, local)

    if local.owns_rows:
        tree = local.nodes[:n_nodes]
        mark_leaves(tree, local.order, local.spans, shared.leaves)
        find_leaves(tree, local.columns, n_sampled, local.order, local.spans, shared.leaves)
    return n_nodes


@kernel
def _grow_leafwise(shared: SharedState, local: ThreadState) -> int:
    """Split the leaf that gains most, until there are enough leaves or none gains."""
    params = shared.params[0]
    n_nodes: int = _ONE
    n_searches = _ONE
    _find_splits(shared, local, _ROOT, n_nodes, _ZERO)
    while n_nodes < len(local.nodes):
        index = best_leaf(local.nodes[:n_nodes], params)
        if index < 0:
            break
        if needs_refining(shared.features, params, local.nodes[index]):
            _refine(shared, local, index)
        left = n_nodes
        n_nodes += 2
        _split(shared, local, index, left)
        may_split = can_split(local.nodes[left], params) or can_split(local.nodes[left + 1], params)
        if may_split and n_nodes < len(local.nodes):
            _sum_children(shared, local, index)
            _find_splits(shared, local, left, n_nodes, n_searches)
            n_searches += 1
    return n_nodes


@kernel
def _grow_symmetric(shared: SharedState, local: ThreadState) -> int:
    """Split all leaves at one threshold, `max_depth` times."""
    params = shared.params[0]
    n_nodes: int = _ONE
    for level in range(1, params["max_depth"] + 1):
        nodes = local.nodes[:n_nodes]
        if not _find_level_split(shared, local, nodes):
            break
        for index in range(len(nodes)):
            is_worth_splitting = nodes[index]["left"] == 0 and nodes[index]["gain"] > 0
            if is_worth_splitting and n_nodes < len(local.nodes):
                wait_for_all(shared.barrier)
                _split(shared, local, index, n_nodes)
                n_nodes += 2
                if level < params["max_depth"]:
                    _sum_children(shared, local, index)
        wait_for_all(shared.barrier)
    return n_nodes


@kernel
def _refine(shared: SharedState, local: ThreadState, index: int) -> None:
    """Move a leaf's threshold from the grid to the best of all that its feature has."""
    node = local.nodes[index]
    n_bins = shared.features[node["feature"]]["n_fine_bins"]
    column = local.columns.dense[load_column(local.columns, node["feature"])]
    side, start, stop = local.spans[index, 0], local.spans[index, 1], local.spans[index, 2]
    rows = local.order[side][start:stop]
    sum_one_feature(column, shared.pairs, rows, shared.fine_bins[local.thread][:n_bins])
    wait_for_all(shared.barrier)
    bins = shared.fine_bins[0][:n_bins]
    if local.thread == 0:
        for shard in range(1, len(shared.fine_bins)):
            for b in range(n_bins):
                add_pair(bins, b, shared.fine_bins[shard, b, 0], shared.fine_bins[shard, b, 1])
        refine(bins, shared.features, shared.params[0], node)
        shared.refined[0] = node
    wait_for_all(shared.barrier)
    local.nodes[index] = shared.refined[0]


@kernel
def _split(shared: SharedState, local: ThreadState, index: int, left: int) -> None:
    """Give a leaf the children `left` and `left + 1`, and send its rows to them."""
    add_children(local.nodes, index, left, shared.features, shared.params[0])
    split_span(local.nodes, index, local.columns, local.order, local.spans)


@kernel
def _sum_children(shared: SharedState, local: ThreadState, index: int) -> None:
    """Build the histograms of a node's children.

    Only the smaller child's rows are summed. The larger one takes what remains of the parent's.
    """
    params = shared.params[0]
    parent = local.nodes[index]
    left = np.int64(parent["left"])
    n_left = count_of(local.nodes[left]["hessian"], params)
    n_right = count_of(local.nodes[left + 1]["hessian"], params)
    smaller: Any = left + 1 if n_right < n_left else left
    free_slot: Any = (left + 1) // 2
    local.nodes[smaller]["slot"] = free_slot
    _sum_node(shared, local, smaller, free_slot)
    features = shared.features[local.first_feature : local.stop_feature]
    subtract_histogram(shared.histograms[parent["slot"]], shared.histograms[free_slot], features)


@kernel
def _sum_node(shared: SharedState, local: ThreadState, index: int, slot: int) -> tuple[int, int]:
    """Fill this thread's features of a node's histogram, and return the node's pair of sums."""
    side, start, stop = local.spans[index, 0], local.spans[index, 1], local.spans[index, 2]
    rows = local.order[side][start:stop]
    if not shared.is_sharded:
        return build_histogram(
            local.layout, local.grid, shared.pairs, rows, shared.histograms[slot]
        )

    own_histogram = shared.shard_histograms[local.thread]
    gradient, hessian = build_histogram(local.layout, local.grid, shared.pairs, rows, own_histogram)
    shared.shard_sums[local.thread, 0] = gradient
    shared.shard_sums[local.thread, 1] = hessian
    wait_for_all(shared.barrier)
    features = shared.features[local.first_feature : local.stop_feature]
    merge_histograms(shared.shard_histograms, features, shared.histograms[slot])
    gradient = hessian = 0
    for shard in range(len(shared.shard_sums)):
        gradient += shared.shard_sums[shard, 0]
        hessian += shared.shard_sums[shard, 1]
    return gradient, hessian


@kernel
def _find_splits(
    shared: SharedState, local: ThreadState, start: int, stop: int, n_searches: int
) -> None:
    """Give the nodes `start:stop` the best of the splits that all threads find for them."""
    params = shared.params[0]
    first, last = local.first_feature, local.stop_feature
    # Searches alternate between two pairs of places, so that none is overwritten while it is read.
    first_place = 2 * (n_searches % 2)
    for index in range(start, stop):
        node = local.nodes[index]
        histogram = shared.histograms[node["slot"]]
        if params["peer"]:
            features, splittable = shared.features, local.splittable
            find_peer_split(
                histogram, features, first, last, index, params, local.nodes, splittable
            )
        else:
            find_split(histogram, shared.features, first, last, index, params, node)
        shared.proposals[local.thread, first_place + index - start] = node
    wait_for_all(shared.barrier)
    for index in range(start, stop):
        place = first_place + index - start
        local.nodes[index] = shared.proposals[_best_thread(shared.proposals, place), place]


@kernel
def _find_level_split(shared: SharedState, local: ThreadState, nodes: Records) -> bool:
    """Give all leaves the one threshold that gains most, and return whether any does."""
    params = shared.params[0]
    first, last = local.first_feature, local.stop_feature
    proposal = shared.proposals[local.thread, 0]
    find_symmetric_split(shared.histograms, shared.features, first, last, nodes, params, proposal)
    wait_for_all(shared.barrier)
    best = shared.proposals[_best_thread(shared.proposals, _ZERO), 0]
    if best["gain"] == 0:
        return False
    feature = shared.features[best["feature"]]
    for node in nodes:
        if node["left"] == 0:
            apply_symmetric_split(shared.histograms[node["slot"]], feature, best, params, node)
    return True


@kernel
def _best_thread(proposals: Records, place: int) -> int:
    """Return the first of the threads whose proposal at this place gains most."""
    best = 0
    for thread in range(1, len(proposals)):
        if proposals[thread, place]["gain"] > proposals[best, place]["gain"]:
            best = thread
    return best
