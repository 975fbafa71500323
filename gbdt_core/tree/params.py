"""The tree params that kernels read, and the fixed-point form of gradients.

A row's gradient and hessian are rounded to a *pair* of int64: the gradient, and the hessian
*packed* with the row count in its low bits. Sums of pairs are exact, so they do not depend on the
order of rows, or on how rows are divided among threads and machines.

Each tree's scales make the sum of absolute gradients fill 61 bits, and the sum of hessians 61 bits
less those of the row count. At 100 million rows an average gradient keeps 33 bits and an average
hessian 6; at a million, 40 and 20. An outlier 10^9 times all other gradients together still leaves
those 30 bits. A hessian never rounds below one unit.
"""

import math
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams, PeerRules
from gbdt_core.tree.bins import MAX_EDGES

_LEAST_FEATURES_IN_TREE = 8  # with fewer, the columns that interact would seldom meet

LIGHTGBM = 1
XGBOOST = 2

# The fields that only `peer_split` reads. `PeerRules` says what they mean.
_PEER_FIELDS = [
    ("peer", "i8"),  # `LIGHTGBM` or `XGBOOST`, or 0 for our own search
    ("n_features_in_level", "i8"),
    ("one_hot_below", "i8"),
    ("max_levels_moved", "i8"),
    ("level_smoothing", "f8"),
    ("level_l2", "f8"),
    ("min_group_rows", "f8"),
    ("path_smoothing", "f8"),
    ("l1_in_gain", "f8"),
]

TREE_PARAMS = np.dtype(
    [
        ("max_leaves", "i8"),
        ("max_depth", "i8"),
        ("min_rows", "i8"),  # in a leaf
        ("n_features_in_tree", "i8"),
        ("n_features_tried", "i8"),  # for each split
        ("n_thresholds", "i8"),
        ("refines", "i8"),  # whether a split that was chosen on the coarse grid is refined
        ("symmetric", "i8"),
        ("by_depth", "i8"),
        ("subsample", "f8"),
        ("count_bits", "i8"),  # how many low bits of a packed hessian count rows
        *_PEER_FIELDS,
        # The rest change with every tree, and are in its fixed-point units.
        ("seed", "u8"),
        ("row_seed", "u8"),  # of the subsample, which several trees may share
        ("gradient_scale", "f8"),  # a gradient times this is in fixed point
        ("hessian_scale", "f8"),
        ("l1", "f8"),
        ("l2", "f8"),
        ("min_gain", "f8"),
        ("min_hessian", "f8"),
        ("max_step", "f8"),
        ("chance_gain", "f8"),  # the mean gain of a split that is chosen at random
    ]
)


class GradientSums(NamedTuple):
    """The sums of |g|, h and g² over all training rows, which set a tree's fixed-point scales."""

    abs_gradients: float
    hessians: float
    squared_gradients: float


class TreeParams:
    """The limits on a fit's trees, and the fixed-point scales of the tree that is growing.

    Kernels take `array[0]`, a `TREE_PARAMS` record, which `start_tree` fills before each tree.
    """

    def __init__(
        self, boosting_params: BoostingParams, objective: Objective, n_rows: int, n_features: int
    ) -> None:
        self._boosting_params = boosting_params
        self._min_hessian = max(objective.min_hessian, boosting_params.min_child_weight)
        self._max_step = boosting_params.max_step or objective.max_step
        self.peer = boosting_params.peer
        if self.peer is None:
            n_in_tree, n_tried = _feature_counts(boosting_params, n_features)
            most_leaves = n_rows // boosting_params.min_samples_leaf
            peer_fields: tuple[float, ...] = (0,) * len(_PEER_FIELDS)
        else:
            n_in_tree = _peer_count(self.peer, boosting_params.colsample_per_tree, n_features)
            n_in_level = _peer_count(self.peer, self.peer.colsample_per_level, n_in_tree)
            n_tried = _peer_count(self.peer, boosting_params.colsample, n_in_level)
            most_leaves = n_rows
            peer_fields = _peer_fields(self.peer, n_in_level, boosting_params.path_smoothing)
        self.max_leaves = max(2, min(boosting_params.max_leaves, most_leaves))
        self.n_features_in_tree = n_in_tree
        self.count_bits = n_rows.bit_length()
        self.path_smoothing = float(boosting_params.path_smoothing)
        self._per_fit = (
            self.max_leaves,
            boosting_params.max_depth or self.max_leaves,
            boosting_params.min_samples_leaf,
            n_in_tree,
            n_tried,
            boosting_params.n_thresholds,
            _tries_all_thresholds(boosting_params),
            boosting_params.symmetric,
            boosting_params.by_depth,
            boosting_params.subsample,
            self.count_bits,
            *peer_fields,
        )
        self._n_trees = 0
        self._random = np.random.PCG64(boosting_params.random_state)
        self.array = np.zeros(1, TREE_PARAMS)

    def start_tree(self, sums: GradientSums) -> None:
        """Draw the next tree's random seed, and choose its scales from its gradients' `sums`."""
        gradient_scale = _scale_for(sums.abs_gradients, 61)
        hessian_scale = _scale_for(sums.hessians, 61 - self.count_bits)
        self.gain_scale = hessian_scale / gradient_scale / gradient_scale
        squares = sums.squared_gradients * gradient_scale * gradient_scale
        seed = self._random.random_raw()
        if self.peer is None or self._n_trees % self.peer.trees_per_subsample == 0:
            self._row_seed = seed
        self._n_trees += 1
        self.hessian_scale = hessian_scale
        self.array[0] = (
            *self._per_fit,
            seed,
            self._row_seed,
            gradient_scale,
            hessian_scale,
            self._boosting_params.l1_regularization * gradient_scale,
            self._boosting_params.l2_regularization * hessian_scale,
            self._boosting_params.min_split_gain * gradient_scale / hessian_scale * gradient_scale,
            self._min_hessian * hessian_scale,
            self._max_step * gradient_scale / hessian_scale,
            squares / (sums.hessians * hessian_scale or 1.0),
        )


def _tries_all_thresholds(params: BoostingParams) -> bool:
    return params.n_thresholds >= MAX_EDGES and not params.symmetric


def _feature_counts(params: BoostingParams, n_features: int) -> tuple[int, int]:
    """Return how many features a tree draws, and how many of those each split tries."""
    n_in_tree = max(round(params.colsample_per_tree * n_features), min(n_features, 1))
    n_tried = math.ceil(params.colsample * n_in_tree)
    if params.split_search == "screened" and not _tries_all_thresholds(params):
        # Each tree has its own grid, so the features that it leaves out need no histograms.
        n_in_tree = min(n_in_tree, max(n_tried + n_tried % 2, _LEAST_FEATURES_IN_TREE))
    return n_in_tree, n_tried


def _peer_count(rules: PeerRules, share: float, n_features: int) -> int:
    """Return a share of some features, which LightGBM rounds, and XGBoost rounds down."""
    rounding = 0.5 if rules.library == "lightgbm" else 1e-6
    return max(int(share * n_features + rounding), min(n_features, 1))


def _peer_fields(rules: PeerRules, n_in_level: int, path_smoothing: float) -> tuple[float, ...]:
    """Return the values of `_PEER_FIELDS`."""
    return (
        LIGHTGBM if rules.library == "lightgbm" else XGBOOST,
        n_in_level,
        rules.one_hot_below,
        rules.max_levels_moved,
        rules.level_smoothing,
        rules.level_l2,
        rules.min_group_rows,
        path_smoothing,
        rules.has_l1_in_gain,
    )


def as_pairs(gradients: Records) -> Ints:
    """View (gradient, hessian) records [row] as int64 [row, 2], for `quantise` to overwrite."""
    return gradients.view(np.int64).reshape(-1, 2)


@kernel
def quantise(pairs: Ints, params: np.void) -> None:
    """Round the float64 gradients and hessians in `pairs` [row, 2] to fixed point, in place."""
    gradient_scale, hessian_scale = params["gradient_scale"], params["hessian_scale"]
    count_bits = params["count_bits"]
    for row in range(len(pairs)):
        gradient = np.int64(pairs[row, 0]).view(np.float64)
        hessian = np.int64(pairs[row, 1]).view(np.float64)
        pairs[row, 0] = int(gradient * gradient_scale)
        pairs[row, 1] = max(int(hessian * hessian_scale + 0.5), 1) << count_bits | 1


@kernel
def count_of(packed: int, params: np.void) -> int:
    """Return the number of rows in a packed sum of hessians."""
    return int(packed & ((1 << params["count_bits"]) - 1))


@kernel
def hessian_of(packed: int, params: np.void) -> float:
    """Return a packed sum of hessians without its row count, in fixed-point units."""
    return to_float(np.uint64(packed) >> np.uint64(params["count_bits"]))


@kernel
def to_float(integer: int | np.uint64) -> float:
    """Return `float(integer)`, in steps that vectorise on CPUs with no such 64-bit instruction.

    Each half goes into the mantissa of a large power of two, which is then subtracted.
    """
    bits = np.uint64(integer)
    high = np.uint64((bits >> np.uint64(32)) ^ np.uint64(0x4530000080000000)).view(np.float64)
    low = np.uint64((bits & np.uint64(0xFFFFFFFF)) | np.uint64(0x4330000000000000)).view(np.float64)
    return float((high - (2.0**84 + 2.0**63 + 2.0**52)) + low)


@kernel
def random_uniform(seed: np.uint64, counter: int) -> float:
    """Return a uniform number in [0, 1) that depends only on the arguments (SplitMix64)."""
    bits = seed + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def is_drawn_for_tree(f: int, n_features: int, n_wanted: int, params: np.void) -> bool:
    """Return whether the tree may use feature `f`, if it wants `n_wanted` of those from `f` on."""
    n_left = n_features - f
    return n_wanted >= n_left or random_uniform(~params["seed"], -1 - f) * n_left < n_wanted


def _scale_for(total: float, bits: int) -> float:
    """Return the power of two that brings `total` just under `2 ** bits`."""
    return math.ldexp(1.0, min(bits - math.frexp(total)[1], 900))
