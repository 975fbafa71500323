"""Owns the buffers and threads that growing trees needs, allocated once for a whole fit."""

import threading
import weakref
from itertools import pairwise

import numpy as np

from gbdt_core.arrays import Ints, Leaves, Records
from gbdt_core.bins import OTHER
from gbdt_core.compute.threads import Team
from gbdt_core.errors import LimitError
from gbdt_core.grow.driver import ABANDONED, BARRIER_SIZE, Own, Shared, grow_tree
from gbdt_core.grow.layout import WORD, BinnedRows
from gbdt_core.grow.records import NODE, as_pairs
from gbdt_core.grow.rules import DerivativeSums, Rules, Tree
from gbdt_core.losses import Loss
from gbdt_core.settings import Settings

MAX_HISTOGRAM_BYTES = 4 << 30
_WORK_PER_THREAD = 8_000  # rows times features; with less, waking a thread costs more than it saves


class Grower:
    def __init__(self, data: BinnedRows, settings: Settings, loss: Loss, team: Team) -> None:
        n_features, n_rows = data.columns.shape
        self._team, self._rules = team, Rules(settings, loss, n_rows, n_features)
        max_leaves = self._rules.max_leaves
        check_histogram_memory(max_leaves, data.n_cells)
        n_threads = max(1, min(team.size, data.columns.size // _WORK_PER_THREAD))
        # Merging costs by the cell and the split; partitioning on every thread costs by the row.
        sharded = n_threads > 1 and 2 * n_rows > data.n_cells * max_leaves
        if not sharded:
            n_threads = max(1, min(n_threads, n_features // WORD))
        n_shards, n_cells = n_threads * sharded, data.n_cells
        self.leaves: Leaves = np.empty(n_rows, np.uint16)  # of the latest tree
        self._shared = Shared(
            rules=self._rules.array,
            features=_searched(data.features, settings),
            columns=data.columns,
            parts=np.empty((n_shards, n_cells, 2), np.int64),
            totals=np.empty((n_shards, 2), np.int64),
            histograms=np.empty((0, n_cells, 2), np.int64),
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
                layout = data.layout(0, n_features, team)
            else:
                rows, layout = range(n_rows), data.layout(first, stop, team)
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

    def grow(self, derivatives: Records, sums: DerivativeSums) -> Tree:
        """Grow a tree whose values are Newton steps. It uses the `derivatives` up."""
        self._rules.start_tree(sums)
        histograms = _borrow_histograms(self._rules.max_leaves, self._shared.parts.shape[1])
        shared = self._shared._replace(histograms=histograms, pairs=as_pairs(derivatives))
        self._shared, sizes = shared, []

        def work(thread: int) -> None:
            sizes.append(grow_tree(shared, self._own[thread]))

        try:
            self._team.run(work, len(self._own))
        except BaseException:  # such as Ctrl-C: the other threads must not wait for this one
            shared.barrier[ABANDONED] = 1
            raise
        return self._rules.finish_tree(self._own[0].nodes[: sizes[0]])


def _searched(features: Records, settings: Settings) -> Records:
    """The features as the search for splits sees them: one that is ruled out has no bins."""
    features, n_levels = features.copy(), features["n_bins"] - (OTHER + 1)
    features["n_bins"][(features["is_category"] == 1) & (n_levels > settings.max_set_levels)] = 0
    return features


_latest = threading.local()


def _borrow_histograms(n_slots: int, n_cells: int) -> Ints:
    """Histograms matter only while a tree grows, so the fits that a thread runs in turn share them.

    The thread holds them weakly, and they go with the last such fit.
    """
    memory: Ints | None = _latest.memory() if hasattr(_latest, "memory") else None
    if memory is None or len(memory) < 2 * n_slots * n_cells:
        memory = np.empty(2 * n_slots * n_cells, np.int64)
        _latest.memory = weakref.ref(memory)
    return memory[: 2 * n_slots * n_cells].reshape(n_slots, n_cells, 2)


def check_histogram_memory(max_leaves: int, n_cells: int) -> None:
    if 16 * max_leaves * n_cells > MAX_HISTOGRAM_BYTES:
        raise LimitError(
            "too_large",
            f"Trees of {max_leaves:,} leaves over {n_cells:,} bins need more than the limit of "
            f"{MAX_HISTOGRAM_BYTES >> 30} GiB for histograms. Lower max_leaves or max_bins.",
        )
