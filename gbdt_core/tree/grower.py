"""Grow one tree on this machine: build histograms, find the best split, partition, and repeat.

One kernel runs on all threads at once. Each thread searches its own share of the features, keeps
its own copy of the tree, and reaches the same decisions as the others. With many rows, each also
owns a shard of them, and the shards' histograms are merged. With few, passing histograms between
cores would cost more than it saves, so every thread partitions all rows and sums only its own
features.
"""

import threading
import weakref
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Ints, Leaves, Records, Rows
from gbdt_core.compute.intrinsics import atomic_increment, atomic_read, yield_cpu
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.errors import LimitError
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.tree.bins import OTHER
from gbdt_core.tree.columns import Columns
from gbdt_core.tree.histogram import (
    WORD,
    BinnedRows,
    Layout,
    build_histogram,
    merge_histograms,
    subtract_histogram,
)
from gbdt_core.tree.nodes import NODE, Tree, add_children, best_leaf, start_node
from gbdt_core.tree.params import GradientSums, TreeParams, as_pairs, count_of, quantise
from gbdt_core.tree.partition import find_leaves, mark_leaves, set_span, split_span, subsample_rows
from gbdt_core.tree.split import apply_symmetric_split, can_split, find_split, find_symmetric_split

MAX_HISTOGRAM_BYTES = 4 << 30
_WORK_PER_THREAD = 8_000  # rows times features; with less, waking a thread costs more than it saves
_ARRIVALS, _ABANDONED, _BARRIER_SIZE = 8, 9, 18  # padded to share no cache line with other data
_SPINS = 2_000  # before a waiting thread starts to give its CPU away
_latest = threading.local()  # see `_borrow_histograms`


class Grower:
    """Grows the trees of one fit, with buffers that are allocated once for all of them.

    After `grow`, `leaves` [row] holds the index of each training row's leaf in that tree.
    """

    def __init__(
        self,
        data: BinnedRows,
        boosting_params: BoostingParams,
        objective: Objective,
        pool: ThreadPool,
    ) -> None:
        n_features, n_rows = len(data.features), data.columns.n_rows
        self._pool, self._params = pool, TreeParams(boosting_params, objective, n_rows, n_features)
        max_leaves = self._params.max_leaves
        check_histogram_memory(max_leaves, data.n_bins)
        n_threads = max(1, min(pool.size, n_features * n_rows // _WORK_PER_THREAD))
        # The cost of merging grows with bins times leaves; partitioning on every thread, with rows.
        sharded = n_threads > 1 and 2 * n_rows > data.n_bins * max_leaves
        if not sharded:
            n_threads = max(1, min(n_threads, n_features // WORD))
        n_shards, n_bins = n_threads * sharded, data.n_bins
        self._n_bins = n_bins
        self.leaves: Leaves = np.empty(n_rows, np.uint16)
        self._shared = _SharedState(
            params=self._params.array,
            features=_searchable_features(data.features, boosting_params),
            shard_histograms=np.empty((n_shards, n_bins, 2), np.int64),
            shard_sums=np.empty((n_shards, 2), np.int64),
            histograms=np.empty((0, n_bins, 2), np.int64),
            candidates=np.zeros((n_threads, 4), NODE),
            barrier=np.zeros(_BARRIER_SIZE, np.int64),
            pairs=np.empty((0, 2), np.int64),
        )
        # Threads get equal work: a feature's bins to search, and an average node's rows to sum.
        costs = np.cumsum(data.features["n_bins"] + (0 if sharded else n_rows // max_leaves // 2))
        shares = np.arange(1, n_threads) / n_threads * costs.max(initial=0)
        bounds = [0, *np.searchsorted(costs, shares, "right").tolist(), n_features]
        self._locals = []
        for t, (first, stop) in enumerate(pairwise(bounds)):
            if sharded:
                rows = range(n_rows * t // n_threads, n_rows * (t + 1) // n_threads)
                layout = data.layout(0, n_features, pool)
            else:
                rows, layout = range(n_rows), data.layout(first, stop, pool)
            is_copy = t > 0 and not sharded
            self._locals.append(
                _ThreadState(
                    t,
                    rows.start,
                    first,
                    stop,
                    layout,
                    data.columns.for_another_thread(),
                    self.leaves[:0] if is_copy else self.leaves,
                    np.zeros(2 * max_leaves - 1, NODE),
                    np.empty((2 * max_leaves - 1, 3), np.int64),
                    np.empty((2, len(rows)), np.uint32),
                )
            )

    def grow(self, gradients: Records, sums: GradientSums) -> Tree:
        """Grow a tree whose values are Newton steps, before any learning rate.

        `gradients` [row] holds (gradient, hessian) records of float64, and is overwritten. `sums`
        must be taken from the same rows.
        """
        self._params.start_tree(sums)
        histograms = _borrow_histograms(self._params.max_leaves, self._n_bins)
        shared = self._shared._replace(histograms=histograms, pairs=as_pairs(gradients))
        self._shared, sizes = shared, []

        def work(thread: int) -> None:
            sizes.append(_grow_tree(shared, self._locals[thread]))

        try:
            self._pool.run(work, len(self._locals))
        except BaseException:  # such as Ctrl-C: the other threads must not wait for this one
            shared.barrier[_ABANDONED] = 1
            raise
        return Tree.from_nodes(self._locals[0].nodes[: sizes[0]], self._params)


def check_histogram_memory(max_leaves: int, n_bins: int) -> None:
    """Raise `LimitError` if a histogram of `n_bins` for every leaf would take too much memory."""
    if 16 * max_leaves * n_bins > MAX_HISTOGRAM_BYTES:
        raise LimitError(
            "too_large",
            f"Trees of {max_leaves:,} leaves over {n_bins:,} bins need more than the limit of "
            f"{MAX_HISTOGRAM_BYTES >> 30} GiB for histograms. Lower max_leaves or max_bins.",
        )


class _SharedState(NamedTuple):
    """The arrays that all threads use while a tree grows."""

    params: Records  # one `TREE_PARAMS` record
    features: Records
    shard_histograms: Ints  # [shard, bin, 2]: for the current node; empty without shards
    shard_sums: Ints  # [shard, 2]: the sums of each shard's rows in that node
    histograms: Ints  # [slot, bin, 2]: one for every leaf
    candidates: Records  # [thread, place]: the best splits on each thread's features
    barrier: Ints  # the counters of `_wait_for_all`
    pairs: Ints  # [row, 2]: gradients and hessians, as floats until they are quantised


class _ThreadState(NamedTuple):
    """One thread's share of the rows and features, and its copy of the tree."""

    thread: int
    first_row: int
    first_feature: int
    stop_feature: int
    layout: Layout
    columns: Columns
    leaves: Leaves  # [row]: the result; empty where another thread writes the same rows
    nodes: Records
    spans: Ints  # [node, 3], see `partition`
    order: Rows  # [2, row]


@kernel
def _grow_tree(shared: _SharedState, local: _ThreadState) -> int:
    """Grow `local.nodes`, note every row's leaf, and return the number of nodes."""
    params, nodes = shared.params[0], local.nodes
    if len(local.leaves):
        quantise(shared.pairs[local.first_row :][: local.order.shape[1]], params)
    if not len(shared.shard_histograms):  # the first thread has quantised for all the others
        _wait_for_all(shared)
    zero: Any = np.int64(0)  # typed, or Numba would compile each callee again for the literal
    n_sampled = subsample_rows(local.first_row, zero, params, local.order[0])
    set_span(local.spans, zero, zero, zero, n_sampled)
    gradient, hessian = _sum_node(shared, local, zero, zero)
    start_node(nodes[0], gradient, hessian, -params["max_step"], params["max_step"])
    n_nodes = (
        _grow_symmetric(shared, local) if params["symmetric"] else _grow_leafwise(shared, local)
    )
    if len(local.leaves):
        tree = nodes[:n_nodes]
        mark_leaves(tree, local.order, local.spans, local.leaves)
        find_leaves(tree, local.columns, n_sampled, local.order, local.spans, local.leaves)
    return n_nodes


@kernel
def _grow_leafwise(shared: _SharedState, local: _ThreadState) -> int:
    """Split the leaf that gains most, until there are enough leaves or none gains."""
    params, nodes = shared.params[0], local.nodes
    n_nodes: int = np.int64(1)  # type: ignore[assignment]  # typed, as in `_grow_tree`
    n_new, turn = n_nodes, n_nodes - 1
    while True:
        if n_new:
            _find_splits(shared, local, n_nodes - n_new, n_nodes, turn)
            turn += 1
        index = best_leaf(nodes[:n_nodes], params)
        if index < 0:
            return n_nodes
        is_last = n_nodes + 2 == 2 * params["max_leaves"] - 1
        n_new = 2 * _split(shared, local, index, n_nodes, is_last)
        n_nodes += 2
        if is_last:
            return n_nodes


@kernel
def _grow_symmetric(shared: _SharedState, local: _ThreadState) -> int:
    """Split all leaves at one threshold, `max_depth` times."""
    params, nodes, candidates = shared.params[0], local.nodes, shared.candidates
    features, first, stop = shared.features, local.first_feature, local.stop_feature
    n_nodes: int = np.int64(1)  # type: ignore[assignment]  # typed, as in `_grow_tree`
    for level in range(1, params["max_depth"] + 1):
        candidate = candidates[local.thread, 0]
        find_symmetric_split(
            shared.histograms, features, first, stop, nodes[:n_nodes], params, candidate
        )
        _wait_for_all(shared)
        best = candidates[_best_thread(candidates, 0)][0]
        if best["gain"] == 0:
            break
        for node in nodes[:n_nodes]:
            if node["left"] == 0:
                histogram = shared.histograms[node["slot"]]
                apply_symmetric_split(histogram, features[best["feature"]], best, params, node)
        for index in range(n_nodes):
            wanted = nodes[index]["left"] == 0 and nodes[index]["gain"] > 0
            if wanted and n_nodes < 2 * params["max_leaves"] - 1:
                _wait_for_all(shared)
                _split(shared, local, index, n_nodes, level == params["max_depth"])
                n_nodes += 2
        _wait_for_all(shared)
    return n_nodes


@kernel
def _split(shared: _SharedState, local: _ThreadState, index: int, left: int, is_last: bool) -> bool:
    """Split a leaf. If a child may be split in turn, build both histograms and return True."""
    params, nodes = shared.params[0], local.nodes
    add_children(nodes, index, left, shared.features, params)
    split_span(nodes, index, local.columns, local.order, local.spans)
    may_split_again = can_split(nodes[left], params) or can_split(nodes[left + 1], params)
    if is_last or not (params["symmetric"] or may_split_again):
        return False
    # Only the smaller child's rows are summed. The larger one takes what remains of the parent's.
    n_left = count_of(nodes[left]["hessian"], params)
    smaller = left + (count_of(nodes[left + 1]["hessian"], params) < n_left)
    slot = nodes[smaller]["slot"] = (left + 1) // 2
    _sum_node(shared, local, smaller, slot)
    features = shared.features[local.first_feature : local.stop_feature]
    subtract_histogram(shared.histograms[nodes[index]["slot"]], shared.histograms[slot], features)
    return True


@kernel
def _sum_node(shared: _SharedState, local: _ThreadState, index: int, slot: int) -> tuple[int, int]:
    """Fill this thread's features of a node's histogram, and return the node's pair of sums."""
    rows = local.order[local.spans[index, 0]][local.spans[index, 1] : local.spans[index, 2]]
    is_sharded = len(shared.shard_histograms) > 0
    target = shared.shard_histograms[local.thread] if is_sharded else shared.histograms[slot]
    g, h = build_histogram(local.layout, shared.pairs, rows, target)
    if is_sharded:
        shared.shard_sums[local.thread, 0], shared.shard_sums[local.thread, 1] = g, h
        _wait_for_all(shared)
        features = shared.features[local.first_feature : local.stop_feature]
        merge_histograms(shared.shard_histograms, features, shared.histograms[slot])
        g = h = 0
        for shard in range(len(shared.shard_sums)):
            g, h = g + shared.shard_sums[shard, 0], h + shared.shard_sums[shard, 1]
    return g, h


@kernel
def _find_splits(
    shared: _SharedState, local: _ThreadState, start: int, stop: int, turn: int
) -> None:
    """Give the nodes `start:stop` the best of the splits that all threads find for them."""
    # Successive rounds alternate between two pairs of places, so none is overwritten while read.
    params, candidates, place = shared.params[0], shared.candidates, turn % 2 * 2 - start
    for index in range(start, stop):
        node = local.nodes[index]
        histogram = shared.histograms[node["slot"]]
        first, last = local.first_feature, local.stop_feature
        find_split(histogram, shared.features, first, last, index, params, node)
        candidates[local.thread, place + index] = node
    _wait_for_all(shared)
    for index in range(start, stop):
        local.nodes[index] = candidates[_best_thread(candidates, place + index), place + index]


@kernel
def _best_thread(candidates: Records, place: int) -> int:
    best = 0
    for thread in range(1, len(candidates)):
        if candidates[thread, place]["gain"] > candidates[best, place]["gain"]:
            best = thread
    return best


@kernel
def _wait_for_all(shared: _SharedState) -> None:
    """Spin until every thread has reached this barrier. Raise if one has abandoned the tree."""
    n_threads, barrier = len(shared.candidates), shared.barrier
    goal = (atomic_increment(barrier, _ARRIVALS) // n_threads + 1) * n_threads
    spins = 0
    while atomic_read(barrier, _ARRIVALS) < goal:
        spins += 1
        if spins > _SPINS:
            if atomic_read(barrier, _ABANDONED):
                raise InterruptedError
            yield_cpu()


def _searchable_features(features: Records, boosting_params: BoostingParams) -> Records:
    """Return the features for the split search, in which one that is ruled out has no bins."""
    features, n_levels = features.copy(), features["n_bins"] - (OTHER + 1)
    too_many = n_levels > boosting_params.max_set_levels
    features["n_bins"][(features["is_category"] == 1) & too_many] = 0
    return features


def _borrow_histograms(n_slots: int, n_bins: int) -> Ints:
    """Return histograms [slot, bin, 2], in memory shared by the fits that this thread runs.

    Histograms matter only while a tree grows, so fits that take turns can share them. The thread
    holds the memory weakly, so it is freed with the last such fit.
    """
    memory: Ints | None = _latest.memory() if hasattr(_latest, "memory") else None
    if memory is None or len(memory) < 2 * n_slots * n_bins:
        memory = np.empty(2 * n_slots * n_bins, np.int64)
        _latest.memory = weakref.ref(memory)
    return memory[: 2 * n_slots * n_bins].reshape(n_slots, n_bins, 2)
