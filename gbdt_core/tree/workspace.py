"""The buffers in which trees grow, and how the work is divided among threads.

Each thread searches its own share of the features, and keeps its own copy of the tree. With many
rows, each also owns a *shard* of them, and the shards' histograms are merged. With few, passing
histograms between cores would cost more than it saves, so every thread partitions all rows and
sums only its own features. On the coarse grid, threads always have shards.
"""

import threading
import weakref
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Ints, Leaves, Records, RowNumbers
from gbdt_core.compute.barrier import new_barrier
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.errors import LimitError
from gbdt_core.tree.columns import Columns
from gbdt_core.tree.grid import Grid
from gbdt_core.tree.layout import WORD, BinnedRows, RowLayout
from gbdt_core.tree.nodes import NODE
from gbdt_core.tree.params import TreeParams

MAX_HISTOGRAM_BYTES = 4 << 30
_WORK_PER_THREAD = 8_000  # rows times features; with less, waking a thread costs more than it saves
_SCREENED_WORK_PER_THREAD = 400_000
_latest = threading.local()  # see `borrow_histograms`


class SharedState(NamedTuple):
    """The arrays that all threads use while a tree grows."""

    params: Records  # one `TREE_PARAMS` record
    features: Records  # [feature] of `FEATURE`
    pairs: Ints  # [row, 2]: gradients and hessians, as floats until they are quantised
    histograms: Ints  # [slot, bin, 2]: one for every leaf
    shard_histograms: Ints  # [shard, bin, 2]: for the current node
    shard_sums: Ints  # [shard, 2]: the sums of each shard's rows in that node
    fine_bins: Ints  # [thread, bin, 2]: the histogram from which a split is refined
    refined: Records  # one `NODE`: that split
    proposals: Records  # [thread, place] of `NODE`: the best splits on each thread's features
    leaves: Leaves  # [row]: the result
    barrier: Ints
    is_sharded: bool


class ThreadState(NamedTuple):
    """One thread's share of the rows and features, and its copy of the tree."""

    thread: int
    first_row: int
    owns_rows: bool  # of the threads that hold the same rows, only one writes to them
    first_feature: int
    stop_feature: int
    layout: RowLayout
    grid: Grid
    columns: Columns
    nodes: Records  # [node] of `NODE`
    spans: Ints  # [node, 3], see `partition`
    order: RowNumbers  # [2, row]
    splittable: Bools  # [node, feature], only for `peer_split`


class Workspace(NamedTuple):
    """The shared buffers of a fit, and each thread's own."""

    shared: SharedState
    threads: list[ThreadState]


def allocate(
    data: BinnedRows, features: Records, params: TreeParams, pool: ThreadPool, most_threads: int
) -> Workspace:
    """Return the buffers in which at most so many threads grow the trees of a fit.

    `features` are those of the search. The shared `pairs` and `histograms` have no rows yet, since
    they are set for each tree.
    """
    n_rows = data.columns.n_rows
    n_bins = int(features["n_bins"].sum())
    n_threads, is_sharded = _plan_threads(features, n_rows, params.max_leaves, most_threads)
    n_shards = n_threads if is_sharded else 0
    shared = SharedState(
        params=params.array,
        features=features,
        pairs=np.empty((0, 2), np.int64),
        histograms=np.empty((0, n_bins, 2), np.int64),
        shard_histograms=np.empty((n_shards, n_bins, 2), np.int64),
        shard_sums=np.empty((n_shards, 2), np.int64),
        fine_bins=np.empty((n_threads, 256, 2), np.int64),
        refined=np.zeros(1, NODE),
        proposals=np.zeros((n_threads, 4), NODE),
        leaves=np.empty(n_rows, np.uint16),
        barrier=new_barrier(n_threads),
        is_sharded=is_sharded,
    )

    # A feature costs its bins to search and, without shards, a smaller child's rows to sum.
    summed_rows = 0 if is_sharded else n_rows // params.max_leaves // 2
    feature_shares = _equal_shares(features["n_bins"] + summed_rows, n_threads)
    n_members = min(int(np.count_nonzero(features["n_fine_bins"])), params.n_features_in_tree)
    words = Grid.empty(n_members, n_rows).words
    n_nodes = 2 * params.max_leaves - 1
    threads = []
    for thread, own_features in enumerate(feature_shares):
        if is_sharded:
            rows = range(n_rows * thread // n_threads, n_rows * (thread + 1) // n_threads)
            layout = data.layout(features, 0, pool)
        else:
            rows = range(n_rows)
            layout = data.layout(features[own_features], own_features.start, pool)
        state = ThreadState(
            thread=thread,
            first_row=rows.start,
            owns_rows=is_sharded or thread == 0,
            first_feature=own_features.start,
            stop_feature=own_features.stop,
            layout=layout,
            grid=Grid.empty(n_members, n_rows, words),
            columns=data.columns.for_another_thread(),
            nodes=np.zeros(n_nodes, NODE),
            spans=np.empty((n_nodes, 3), np.int64),
            order=np.empty((2, len(rows)), np.uint32),
            splittable=np.empty((n_nodes if params.peer else 0, len(features)), np.bool_),
        )
        threads.append(state)
    return Workspace(shared, threads)


def check_histogram_memory(max_leaves: int, n_bins: int) -> None:
    """Raise `LimitError` if a histogram of `n_bins` for every leaf would take too much memory."""
    if 16 * max_leaves * n_bins > MAX_HISTOGRAM_BYTES:
        raise LimitError(
            "too_large",
            f"Trees of {max_leaves:,} leaves over {n_bins:,} bins need more than the limit of "
            f"{MAX_HISTOGRAM_BYTES >> 30} GiB for histograms. Lower max_leaves or max_bins.",
        )


def borrow_histograms(n_slots: int, n_bins: int) -> Ints:
    """Return histograms [slot, bin, 2], in memory shared by the fits that this thread runs.

    Histograms matter only while a tree grows, so fits that take turns can share them. The thread
    holds the memory weakly, so it is freed with the last such fit.
    """
    size = 2 * n_slots * n_bins
    memory: Ints | None = _latest.memory() if hasattr(_latest, "memory") else None
    if memory is None or len(memory) < size:
        memory = np.empty(size, np.int64)
        _latest.memory = weakref.ref(memory)
    return memory[:size].reshape(n_slots, n_bins, 2)


class _ThreadPlan(NamedTuple):
    n_threads: int
    is_sharded: bool


def _plan_threads(
    features: Records, n_rows: int, max_leaves: int, most_threads: int
) -> _ThreadPlan:
    """Decide how many threads grow a tree, and whether they divide its rows."""
    work = len(features) * n_rows
    if features["n_fine_bins"].any():  # the grid's words mix the features, so rows are divided
        n_threads = max(1, min(most_threads, work // _SCREENED_WORK_PER_THREAD))
        return _ThreadPlan(n_threads, is_sharded=n_threads > 1)
    n_threads = max(1, min(most_threads, work // _WORK_PER_THREAD))
    # The cost of merging grows with bins times leaves; partitioning on every thread, with rows.
    if n_threads > 1 and 2 * n_rows > features["n_bins"].sum() * max_leaves:
        return _ThreadPlan(n_threads, is_sharded=True)
    return _ThreadPlan(max(1, min(n_threads, len(features) // WORD)), is_sharded=False)


def _equal_shares(costs: Ints, n_shares: int) -> list[range]:
    """Cut items with these `costs` [item] into consecutive ranges that cost about the same."""
    running = np.cumsum(costs)
    goals = np.arange(1, n_shares) / n_shares * costs.sum()
    cuts = np.searchsorted(running, goals, "right").tolist()
    return [range(first, stop) for first, stop in pairwise([0, *cuts, len(costs)])]
