"""The records that the growing kernels share, and the fixed-point form of gradients.

A row's gradient and hessian are rounded to a *pair* of int64: the gradient, and the hessian with
the row count in its low bits. Sums of pairs are exact, so they do not depend on the order of rows.

The bit budget: each tree's scales make the *sum* of absolute gradients fill 61 bits, and the sum of
hessians 61 bits less those of the row count. At 100 million rows an average gradient keeps 33 bits
and an average hessian 6; at a million, 40 and 20. An outlier 10^9 times all other gradients
together still leaves those 30 bits. A hessian never rounds below one unit.
"""

import math
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams

TREE_PARAMS = np.dtype(
    [
        ("max_leaves", "i8"),
        ("max_depth", "i8"),
        ("min_rows", "i8"),
        ("n_features_tried", "i8"),
        ("n_thresholds", "i8"),
        ("symmetric", "i8"),
        ("subsample", "f8"),
        ("count_bits", "i8"),
        # The rest change with every tree, and are in its fixed-point units.
        ("key", "u8"),
        ("gradient_scale", "f8"),
        ("hessian_scale", "f8"),
        ("l2", "f8"),
        ("min_hessian", "f8"),
        ("max_step", "f8"),
        ("noise", "f8"),  # what a split that is chosen blindly gains, on average
    ]
)


class GradientSums(NamedTuple):
    abs_gradients: float
    hessians: float
    squared_gradients: float


class TreeParams:
    """What the kernels must know of the settings, and of each tree's fixed-point units."""

    def __init__(
        self, settings: BoostingParams, loss: Objective, n_rows: int, n_features: int
    ) -> None:
        self._settings, self._loss = settings, loss
        self.max_leaves = max(2, min(settings.max_leaves, n_rows // settings.min_samples_leaf))
        self.count_bits = n_rows.bit_length()
        self.path_smoothing = float(settings.shrinkage)
        self._fixed = (
            self.max_leaves,
            settings.max_depth or self.max_leaves,
            settings.min_samples_leaf,
            math.ceil(settings.colsample * n_features),
            settings.n_thresholds,
            settings.symmetric,
            settings.subsample,
            self.count_bits,
        )
        self._random = np.random.PCG64(settings.random_state)
        self.array = np.zeros(1, TREE_PARAMS)

    def start_tree(self, sums: GradientSums) -> None:
        """Draw the tree's random key, and scale it to its sums."""
        gradient_scale = scale_for(sums.abs_gradients, 61)
        hessian_scale = scale_for(sums.hessians, 61 - self.count_bits)
        self.gain_scale = hessian_scale / gradient_scale / gradient_scale
        noise = sums.squared_gradients * gradient_scale * gradient_scale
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


def as_pairs(derivatives: Records) -> Ints:
    """The same memory as integers [row, 2], for `quantise` to overwrite."""
    return derivatives.view(np.int64).reshape(-1, 2)


@kernel
def quantise(pairs: Ints, params: np.void) -> None:
    """Turn the bytes of derivatives into fixed-point `pairs[row, 2]`, in place."""
    gradient_scale, hessian_scale = params["gradient_scale"], params["hessian_scale"]
    count_bits = params["count_bits"]
    for row in range(len(pairs)):
        gradient = np.int64(pairs[row, 0]).view(np.float64)
        hessian = np.int64(pairs[row, 1]).view(np.float64)
        pairs[row, 0] = int(gradient * gradient_scale)
        pairs[row, 1] = max(int(hessian * hessian_scale + 0.5), 1) << count_bits | 1


@kernel
def count_of(hessian: int, params: np.void) -> int:
    return int(hessian & ((1 << params["count_bits"]) - 1))


@kernel
def hessian_of(hessian: int, params: np.void) -> float:
    """The hessian without the count."""
    return to_float(np.uint64(hessian) >> np.uint64(params["count_bits"]))


@kernel
def to_float(integer: int | np.uint64) -> float:
    """`float(integer)` in steps that vectorise on CPUs with no such instruction for 64 bits.

    Each half goes into the mantissa of a large power of two, which is then taken away.
    """
    bits = np.uint64(integer)
    high = np.uint64((bits >> np.uint64(32)) ^ np.uint64(0x4530000080000000)).view(np.float64)
    low = np.uint64((bits & np.uint64(0xFFFFFFFF)) | np.uint64(0x4330000000000000)).view(np.float64)
    return float((high - (2.0**84 + 2.0**63 + 2.0**52)) + low)


@kernel
def draw(key: np.uint64, counter: int) -> float:
    """A uniform number in [0, 1) that depends on its arguments alone (SplitMix64)."""
    bits = key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


def scale_for(total: float, bits: int) -> float:
    """The power of two that brings `total` just under `2 ** bits`."""
    return math.ldexp(1.0, min(bits - math.frexp(total)[1], 900))
