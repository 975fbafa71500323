"""The kernel that grows one tree, on all threads at once.

Each thread searches its own share of the features, keeps its own copy of the tree, and reaches
the same decisions as the others. With many rows, each also owns a shard of them, and the shards'
histograms are merged. With few, passing histograms between cores would cost more than it saves,
so every thread partitions all rows and sums only its own features.
"""

import threading
import weakref
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bytes, Ints, Leaves, Records, Rows
from gbdt_core.compute.intrinsics import atomic_increment, atomic_read, yield_cpu
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.errors import LimitError
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.tree.bins import OTHER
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
from gbdt_core.tree.split import adopt_shared_split, can_split, find_shared_split, find_split

MAX_HISTOGRAM_BYTES = 4 << 30
_WORK_PER_THREAD = 8_000  # rows times features; with less, waking a thread costs more than it saves
ARRIVALS, ABANDONED, BARRIER_SIZE = 8, 9, 18  # padded, so as to share no cache line
_SPINS = 2_000  # before a waiting thread starts to give its CPU away
_latest = threading.local()


class Grower:
    def __init__(
        self, data: BinnedRows, settings: BoostingParams, loss: Objective, pool: ThreadPool
    ) -> None:
        n_features, n_rows = data.columns.shape
        self._team, self._params = pool, TreeParams(settings, loss, n_rows, n_features)
        max_leaves = self._params.max_leaves
        check_histogram_memory(max_leaves, data.n_bins)
        n_threads = max(1, min(pool.size, data.columns.size // _WORK_PER_THREAD))
        # Merging costs by the cell and the split; partitioning on every thread costs by the row.
        sharded = n_threads > 1 and 2 * n_rows > data.n_bins * max_leaves
        if not sharded:
            n_threads = max(1, min(n_threads, n_features // WORD))
        n_shards, n_bins = n_threads * sharded, data.n_bins
        self.leaves: Leaves = np.empty(n_rows, np.uint16)  # of the latest tree
        self._shared = Shared(
            params=self._params.array,
            features=_searched(data.features, settings),
            columns=data.columns,
            parts=np.empty((n_shards, n_bins, 2), np.int64),
            totals=np.empty((n_shards, 2), np.int64),
            histograms=np.empty((0, n_bins, 2), np.int64),
            proposals=np.zeros((n_threads, 4), NODE),
            barrier=np.zeros(BARRIER_SIZE, np.int64),
            pairs=np.empty((0, 2), np.int64),
        )
        # A feature costs by its bins to search, and by the rows of an average split to sum.
        costs = np.cumsum(data.features["n_bins"] + (0 if sharded else n_rows // max_leaves // 2))
        shares = np.arange(1, n_threads) / n_threads * costs.max(initial=0)
        bounds = [0, *np.searchsorted(costs, shares, "right").tolist(), n_features]
        self._own = []
        for t, (first, stop) in enumerate(pairwise(bounds)):
            if sharded:
                rows = range(n_rows * t // n_threads, n_rows * (t + 1) // n_threads)
                layout = data.layout(0, n_features, pool)
            else:
                rows, layout = range(n_rows), data.layout(first, stop, pool)
            is_copy = t > 0 and not sharded
            self._own.append(
                Own(
                    t,
                    rows.start,
                    first,
                    stop,
                    layout,
                    self.leaves[:0] if is_copy else self.leaves,
                    np.zeros(2 * max_leaves - 1, NODE),
                    np.empty((2 * max_leaves - 1, 3), np.int64),
                    np.empty((2, len(rows)), np.uint32),
                )
            )

    def grow(self, derivatives: Records, sums: GradientSums) -> Tree:
        """Grow a tree whose values are Newton steps. It uses the `derivatives` up."""
        self._params.start_tree(sums)
        histograms = _borrow_histograms(self._params.max_leaves, self._shared.parts.shape[1])
        shared = self._shared._replace(histograms=histograms, pairs=as_pairs(derivatives))
        self._shared, sizes = shared, []

        def work(thread: int) -> None:
            sizes.append(grow_tree(shared, self._own[thread]))

        try:
            self._team.run(work, len(self._own))
        except BaseException:  # such as Ctrl-C: the other threads must not wait for this one
            shared.barrier[ABANDONED] = 1
            raise
        return Tree.from_nodes(self._own[0].nodes[: sizes[0]], self._params)


def check_histogram_memory(max_leaves: int, n_bins: int) -> None:
    if 16 * max_leaves * n_bins > MAX_HISTOGRAM_BYTES:
        raise LimitError(
            "too_large",
            f"Trees of {max_leaves:,} leaves over {n_bins:,} bins need more than the limit of "
            f"{MAX_HISTOGRAM_BYTES >> 30} GiB for histograms. Lower max_leaves or max_bins.",
        )


class Shared(NamedTuple):
    params: Records  # one record
    features: Records
    columns: Bytes  # [feature, row]
    parts: Ints  # [shard, cell, 2]: the histograms of the node in hand; empty without shards
    totals: Ints  # [shard, 2]: their sums
    histograms: Ints  # [slot, cell, 2]: one for every leaf
    proposals: Records  # [thread, place]: the best splits on each thread's features
    barrier: Ints
    pairs: Ints  # [row, 2]: derivatives when a tree starts, and then in fixed point


class Own(NamedTuple):
    thread: int
    first_row: int
    first_feature: int
    stop_feature: int
    layout: Layout
    leaves: Leaves  # [row]: the result; empty where another thread looks after the same rows
    nodes: Records
    spans: Ints
    order: Rows


@kernel
def grow_tree(shared: Shared, own: Own) -> int:
    """Grow `own.nodes`, note every row's leaf, and return the number of nodes."""
    params, nodes = shared.params[0], own.nodes
    if len(own.leaves):
        quantise(shared.pairs[own.first_row :][: own.order.shape[1]], params)
    if not len(shared.parts):
        _wait_for_all(shared)
    zero: Any = np.int64(0)  # typed, or Numba would compile each callee again for the literal
    n_sampled = subsample_rows(own.first_row, zero, params, own.order[0])
    set_span(own.spans, zero, zero, zero, n_sampled)
    gradient, hessian = _sum_rows(shared, own, zero, zero)
    start_node(nodes[0], gradient, hessian, -params["max_step"], params["max_step"])
    n_nodes = _grow_by_level(shared, own) if params["symmetric"] else _grow_by_leaf(shared, own)
    if len(own.leaves):
        mark_leaves(nodes[:n_nodes], own.order, own.spans, own.leaves)
        find_leaves(nodes[:n_nodes], shared.columns, n_sampled, own.order, own.spans, own.leaves)
    return n_nodes


@kernel
def _grow_by_leaf(shared: Shared, own: Own) -> int:
    """Split the leaf that gains most, until there are enough leaves or none gains."""
    params, nodes = shared.params[0], own.nodes
    n_nodes, n_new, turn = 1, 1, 0
    while True:
        if n_new:
            _find_splits(shared, own, n_nodes - n_new, n_nodes, turn)
            turn += 1
        index = best_leaf(nodes[:n_nodes])
        if index < 0:
            return n_nodes
        is_last = n_nodes + 2 == 2 * params["max_leaves"] - 1
        n_new = 2 * _split(shared, own, index, n_nodes, is_last)
        n_nodes += 2
        if is_last:
            return n_nodes


@kernel
def _grow_by_level(shared: Shared, own: Own) -> int:
    """Split all leaves at one threshold, `max_depth` times."""
    params, nodes, proposals = shared.params[0], own.nodes, shared.proposals
    features, first, stop = shared.features, own.first_feature, own.stop_feature
    n_nodes = 1
    for level in range(1, params["max_depth"] + 1):
        mine = proposals[own.thread, 0]
        find_shared_split(shared.histograms, features, first, stop, nodes[:n_nodes], params, mine)
        _wait_for_all(shared)
        best = proposals[_best_thread(proposals, 0)][0]
        if best["gain"] == 0:
            break
        for node in nodes[:n_nodes]:
            if node["left"] == 0:
                histogram = shared.histograms[node["slot"]]
                adopt_shared_split(histogram, features[best["feature"]], best, params, node)
        for index in range(n_nodes):
            wanted = nodes[index]["left"] == 0 and nodes[index]["gain"] > 0
            if wanted and n_nodes < 2 * params["max_leaves"] - 1:
                _wait_for_all(shared)
                _split(shared, own, index, n_nodes, level == params["max_depth"])
                n_nodes += 2
        _wait_for_all(shared)
    return n_nodes


@kernel
def _split(shared: Shared, own: Own, index: int, left: int, is_last: bool) -> bool:
    """Give a leaf its children and, if they may be split in turn, their histograms."""
    params, nodes = shared.params[0], own.nodes
    add_children(nodes, index, left, shared.features[nodes[index]["feature"]]["monotone"], params)
    split_span(nodes, index, shared.columns, own.order, own.spans)
    goes_on = (
        params["symmetric"] or can_split(nodes[left], params) or can_split(nodes[left + 1], params)
    )
    if is_last or not goes_on:
        return False
    # Only the smaller child's rows are summed. The larger one takes what remains of the parent's.
    smaller = left + (
        count_of(nodes[left + 1]["hessian"], params) < count_of(nodes[left]["hessian"], params)
    )
    slot = nodes[smaller]["slot"] = (left + 1) // 2
    _sum_rows(shared, own, smaller, slot)
    mine = shared.features[own.first_feature : own.stop_feature]
    subtract_histogram(shared.histograms[nodes[index]["slot"]], shared.histograms[slot], mine)
    return True


@kernel
def _sum_rows(shared: Shared, own: Own, index: int, slot: int) -> tuple[int, int]:
    """Fill this thread's features of a node's histogram, and return the node's sums."""
    rows = own.order[own.spans[index, 0]][own.spans[index, 1] : own.spans[index, 2]]
    target = shared.parts[own.thread] if len(shared.parts) else shared.histograms[slot]
    g, h = build_histogram(own.layout, shared.pairs, rows, target)
    if len(shared.parts):
        shared.totals[own.thread, 0], shared.totals[own.thread, 1] = g, h
        _wait_for_all(shared)
        mine = shared.features[own.first_feature : own.stop_feature]
        merge_histograms(shared.parts, mine, shared.histograms[slot])
        g = h = 0
        for shard in range(len(shared.totals)):
            g, h = g + shared.totals[shard, 0], h + shared.totals[shard, 1]
    return g, h


@kernel
def _find_splits(shared: Shared, own: Own, start: int, stop: int, turn: int) -> None:
    # Rounds of proposals take turns between two places, so that none is overwritten while read.
    params, proposals, place = shared.params[0], shared.proposals, turn % 2 * 2 - start
    for index in range(start, stop):
        node = own.nodes[index]
        histogram = shared.histograms[node["slot"]]
        first, last = own.first_feature, own.stop_feature
        find_split(histogram, shared.features, first, last, index, params, node)
        proposals[own.thread, place + index] = node
    _wait_for_all(shared)
    for index in range(start, stop):
        own.nodes[index] = proposals[_best_thread(proposals, place + index), place + index]


@kernel
def _best_thread(proposals: Records, place: int) -> int:
    best = 0
    for thread in range(1, len(proposals)):
        if proposals[thread, place]["gain"] > proposals[best, place]["gain"]:
            best = thread
    return best


@kernel
def _wait_for_all(shared: Shared) -> None:
    n_threads, barrier = len(shared.proposals), shared.barrier
    goal = (atomic_increment(barrier, ARRIVALS) // n_threads + 1) * n_threads
    spins = 0
    while atomic_read(barrier, ARRIVALS) < goal:
        spins += 1
        if spins > _SPINS:
            if atomic_read(barrier, ABANDONED):
                raise InterruptedError
            yield_cpu()


def _searched(features: Records, settings: BoostingParams) -> Records:
    """The features as the search for splits sees them: one that is ruled out has no bins."""
    features, n_levels = features.copy(), features["n_bins"] - (OTHER + 1)
    features["n_bins"][(features["is_category"] == 1) & (n_levels > settings.max_set_levels)] = 0
    return features


def _borrow_histograms(n_slots: int, n_bins: int) -> Ints:
    """Histograms matter only while a tree grows, so the fits that a thread runs in turn share them.

    The thread holds them weakly, and they go with the last such fit.
    """
    memory: Ints | None = _latest.memory() if hasattr(_latest, "memory") else None
    if memory is None or len(memory) < 2 * n_slots * n_bins:
        memory = np.empty(2 * n_slots * n_bins, np.int64)
        _latest.memory = weakref.ref(memory)
    return memory[: 2 * n_slots * n_bins].reshape(n_slots, n_bins, 2)
