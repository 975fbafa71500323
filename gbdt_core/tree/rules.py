"""Into a tree's fixed-point units before it grows, and back out of them afterwards."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.tree.nodes import newton_steps
from gbdt_core.tree.records import RULES, scale_for


class DerivativeSums(NamedTuple):
    gradient_sizes: float
    hessians: float
    gradient_squares: float


@dataclass(frozen=True)
class Tree:
    """A tree as grown: in bins and fixed-point sums, with each node's value beside it."""

    nodes: Records
    values: Floats
    gain_scale: float
    count_bits: int


class Rules:
    """What the kernels must know of the settings, and of each tree's fixed-point units."""

    def __init__(
        self, settings: BoostingParams, loss: Objective, n_rows: int, n_features: int
    ) -> None:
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

    def start_tree(self, sums: DerivativeSums) -> None:
        """Draw the tree's random key, and scale it to its sums."""
        gradient_scale = scale_for(sums.gradient_sizes, 61)
        hessian_scale = scale_for(sums.hessians, 61 - self._count_bits)
        self._gain_scale = hessian_scale / gradient_scale / gradient_scale
        noise = sums.gradient_squares * gradient_scale * gradient_scale
        self.array[0] = (
            *self._fixed,
            self._random.random_raw(),
            gradient_scale,
            hessian_scale,
            self._settings.l2_regularization * hessian_scale,
            self._loss.min_hessian * hessian_scale,
            self._loss.max_step * gradient_scale / hessian_scale,
            noise / (sums.hessians * hessian_scale or 1.0),
        )

    def finish_tree(self, nodes: Records) -> Tree:
        steps = np.empty(len(nodes))
        newton_steps(nodes, float(self._settings.shrinkage), self.array[0], steps)
        return Tree(nodes.copy(), steps, self._gain_scale, self._count_bits)
