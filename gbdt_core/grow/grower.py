"""Owns the buffers and threads that growing trees needs, allocated once for a whole fit."""

import math
from dataclasses import dataclass

import numpy as np

from gbdt_core.arrays import Floats, Leaves, Records
from gbdt_core.errors import LimitError
from gbdt_core.grow.driver import ABANDONED, Own, Shared, grow_tree
from gbdt_core.grow.histogram import tile_buffers
from gbdt_core.grow.layout import Layout
from gbdt_core.grow.nodes import newton_steps
from gbdt_core.grow.records import NODE, RULES, scale_for
from gbdt_core.losses import Loss
from gbdt_core.settings import Settings
from gbdt_core.threads import Team

MAX_HISTOGRAM_BYTES = 4 << 30
_ROWS_PER_THREAD = 2_000  # with fewer, merging a thread's histograms costs more than it saves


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


class Grower:
    def __init__(self, layout: Layout, settings: Settings, loss: Loss, team: Team) -> None:
        n_features, n_rows = layout.columns.shape
        n_threads = max(1, min(team.size, n_rows // _ROWS_PER_THREAD))
        self._layout, self._team = layout, team
        self._rules = Rules(settings, loss, n_rows, n_features)
        max_leaves = self._rules.max_leaves
        check_histogram_memory(max_leaves, layout.n_cells)
        self.leaves: Leaves = np.empty(n_rows, np.uint16)  # of the latest tree
        self._shared = Shared(
            rules=self._rules.array,
            pairs=np.empty((n_rows, 2), np.int64),
            leaves=self.leaves,
            parts=np.empty((n_threads, layout.n_cells, 2), np.int64),
            histograms=np.empty((max_leaves, layout.n_cells, 2), np.int64),
            proposals=np.zeros((n_threads, 2), NODE),
            barrier=np.zeros(2, np.int64),
        )
        shares = np.arange(n_threads + 1)
        rows = (shares * n_rows // n_threads).tolist()
        cells = shares * layout.n_cells // n_threads
        features = np.searchsorted(layout.features["first_cell"], cells).tolist()
        tile_words, tile_pairs = tile_buffers(layout, n_threads)
        self._own = [
            Own(
                thread=t,
                first_row=rows[t],
                first_feature=features[t],
                stop_feature=features[t + 1],
                nodes=np.zeros(2 * max_leaves - 1, NODE),
                spans=np.empty((2 * max_leaves - 1, 2), np.int64),
                rows=np.empty(rows[t + 1] - rows[t], np.uint32),
                spare=np.empty(rows[t + 1] - rows[t], np.uint32),
                tile_words=tile_words[t],
                tile_pairs=tile_pairs[t],
                scratch=np.empty((2, 256)),
            )
            for t in range(n_threads)
        ]

    def grow(self, gradients: Floats, hessians: Floats, sums: tuple[float, float]) -> Tree:
        """Grow a tree whose values are Newton steps. `sums` are of |gradients| and of hessians."""
        self._rules.start_tree(*sums)
        sizes = []

        def work(thread: int) -> None:
            own = self._own[thread]
            sizes.append(grow_tree(self._layout, self._shared, own, gradients, hessians))

        try:
            self._team.run(work, len(self._own))
        except BaseException:  # such as Ctrl-C: the other threads must not wait for this one
            self._shared.barrier[ABANDONED] = 1
            raise
        return self._rules.finish_tree(self._own[0].nodes[: sizes[0]])


def check_histogram_memory(max_leaves: int, n_cells: int) -> None:
    if 16 * max_leaves * n_cells > MAX_HISTOGRAM_BYTES:
        raise LimitError(
            "too_large",
            f"Trees of {max_leaves:,} leaves over {n_cells:,} bins need more than the limit of "
            f"{MAX_HISTOGRAM_BYTES >> 30} GiB for histograms. Lower max_leaves or max_bins.",
        )
