"""Owns the buffers and threads that growing trees needs, allocated once for a whole fit."""

import math
import threading
import weakref
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gbdt_core.arrays import Bytes, Floats, Ints, Leaves, Records
from gbdt_core.bins import OTHER
from gbdt_core.compute.threads import Team
from gbdt_core.errors import LimitError
from gbdt_core.grow.driver import ABANDONED, Own, Shared, grow_tree
from gbdt_core.grow.histogram import tile_buffers
from gbdt_core.grow.layout import WORD, Layout, lay_out
from gbdt_core.grow.nodes import newton_steps
from gbdt_core.grow.records import NODE, RULES, scale_for
from gbdt_core.losses import Loss
from gbdt_core.settings import Settings

MAX_HISTOGRAM_BYTES = 4 << 30
_WORK_PER_THREAD = 8_000  # rows times features; with less, waking a thread costs more than it saves


@dataclass(frozen=True)
class Tree:
    """A tree as grown: in bins and fixed-point sums, with each node's value beside it."""

    nodes: Records
    values: Floats
    gain_scale: float
    count_bits: int


class Rules:
    """What the kernels must know of the settings, and of each tree's fixed-point units."""

    def __init__(self, settings: Settings, loss: Loss, n_rows: int, n_features: int) -> None:
        self._settings, self._loss = settings, loss
        self.max_leaves = max(2, min(settings.max_leaves, n_rows // settings.min_samples_leaf))
        self._count_bits = n_rows.bit_length()
        self._fixed = (
            self.max_leaves,
            settings.max_depth or self.max_leaves,
            settings.min_samples_leaf,
            math.ceil(settings.colsample * n_features),
            settings.n_thresholds,
            settings.symmetric,
            settings.subsample,
            self._count_bits,
        )
        self._random = np.random.PCG64(settings.random_state)
        self.array = np.zeros(1, RULES)

    def start_tree(self, gradient_sum: float, hessian_sum: float) -> None:
        """Draw the tree's random key, and scale it to its sums of absolute values."""
        gradient_scale = scale_for(gradient_sum, 61)
        hessian_scale = scale_for(hessian_sum, 61 - self._count_bits)
        self.array[0] = (
            *self._fixed,
            self._random.random_raw(),
            gradient_scale,
            hessian_scale,
            self._settings.l2_regularization * hessian_scale,
            self._loss.min_hessian * hessian_scale,
            self._loss.max_step * gradient_scale / hessian_scale,
        )
        self._gain_scale = hessian_scale / gradient_scale / gradient_scale

    def finish_tree(self, nodes: Records) -> Tree:
        steps = np.empty(len(nodes))
        newton_steps(nodes, float(self._settings.shrinkage), self.array[0], steps)
        return Tree(nodes.copy(), steps, self._gain_scale, self._count_bits)


class BinnedRows:
    """Bins [feature, row], with the layouts that fits on them have asked for so far."""

    def __init__(self, features: Records, columns: Bytes) -> None:
        self.features, self.columns = features, columns
        self.n_cells = int(features["n_bins"].sum())
        self._layouts: dict[tuple[int, int, int], Layout] = {}

    def layout(self, thread: int, first: int, stop: int, team: Team) -> Layout:
        if (key := (thread, first, stop)) not in self._layouts:
            features, columns = self.features[first:stop], self.columns[first:stop]
            self._layouts[key] = lay_out(features, columns, self.room(thread), team)
        return self._layouts[key]

    def room(self, n_threads: int) -> int:
        """The length of a histogram: its bins, then spare cells on other cache lines per thread."""
        return self.n_cells + 2 * WORD * (n_threads + 1)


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
        n_shards, room = n_threads * sharded, data.room(n_threads)
        self.leaves: Leaves = np.empty(n_rows, np.uint16)  # of the latest tree
        self._shared = Shared(
            rules=self._rules.array,
            features=_searched(data.features, settings),
            columns=data.columns,
            parts=np.empty((n_shards, room, 2), np.int64),
            totals=np.empty((n_shards, 2), np.int64),
            histograms=np.empty((0, room, 2), np.int64),
            proposals=np.zeros((n_threads, 4), NODE),
            barrier=np.zeros(2, np.int64),
        )
        # A feature costs by its bins to search, and by the rows of an average split to sum.
        costs = np.cumsum(data.features["n_bins"] + (0 if sharded else n_rows // max_leaves // 2))
        shares = np.arange(1, n_threads) / n_threads * costs.max(initial=0)
        bounds = [0, *np.searchsorted(costs, shares, "right").tolist(), n_features]
        pairs = np.empty((n_rows, 2), np.int64)
        self._own = []
        for t, (first, stop) in enumerate(pairwise(bounds)):
            if sharded:
                rows = range(n_rows * t // n_threads, n_rows * (t + 1) // n_threads)
                layout = data.layout(0, 0, n_features, team)
            else:
                rows, layout = range(n_rows), data.layout(t, first, stop, team)
            is_copy = t > 0 and not sharded
            self._own.append(
                Own(
                    t,
                    rows.start,
                    first,
                    stop,
                    layout,
                    np.empty_like(pairs) if is_copy else pairs,
                    self.leaves[:0] if is_copy else self.leaves,
                    np.zeros(2 * max_leaves - 1, NODE),
                    np.empty((2 * max_leaves - 1, 3), np.int64),
                    np.empty((2, len(rows)), np.uint32),
                    *tile_buffers(layout),
                    np.empty((3, 256)),
                )
            )

    def grow(self, gradients: Floats, hessians: Floats, sums: tuple[float, float]) -> Tree:
        """Grow a tree whose values are Newton steps. `sums` are of |gradients| and of hessians."""
        self._rules.start_tree(*sums)
        histograms = _borrow_histograms(self._rules.max_leaves, self._shared.parts.shape[1])
        self._shared, sizes = self._shared._replace(histograms=histograms), []

        def work(thread: int) -> None:
            own = self._own[thread]
            sizes.append(grow_tree(self._shared, own, gradients, hessians))

        try:
            self._team.run(work, len(self._own))
        except BaseException:  # such as Ctrl-C: the other threads must not wait for this one
            self._shared.barrier[ABANDONED] = 1
            raise
        return self._rules.finish_tree(self._own[0].nodes[: sizes[0]])


def _searched(features: Records, settings: Settings) -> Records:
    """The features as the search for splits sees them: one that is ruled out has no bins."""
    features, n_levels = features.copy(), features["n_bins"] - (OTHER + 1)
    features["n_bins"][(features["is_category"] == 1) & (n_levels > settings.max_set_levels)] = 0
    return features


_latest = threading.local()


def _borrow_histograms(n_slots: int, room: int) -> Ints:
    """Histograms matter only while a tree grows, so the fits that a thread runs in turn share them.

    The thread holds them weakly, and they go with the last such fit.
    """
    memory: Ints | None = _latest.memory() if hasattr(_latest, "memory") else None
    if memory is None or len(memory) < 2 * n_slots * room:
        memory = np.empty(2 * n_slots * room, np.int64)
        _latest.memory = weakref.ref(memory)
    return memory[: 2 * n_slots * room].reshape(n_slots, room, 2)


def check_histogram_memory(max_leaves: int, n_cells: int) -> None:
    if 16 * max_leaves * n_cells > MAX_HISTOGRAM_BYTES:
        raise LimitError(
            "too_large",
            f"Trees of {max_leaves:,} leaves over {n_cells:,} bins need more than the limit of "
            f"{MAX_HISTOGRAM_BYTES >> 30} GiB for histograms. Lower max_leaves or max_bins.",
        )
