"""The records that the growing kernels share, and the fixed-point form of gradients.

A row's gradient and hessian are rounded to a *pair* of int64: the gradient, and the hessian with
the row count in its low bits. Sums of pairs are exact, so they do not depend on the order of rows.

The bit budget: each tree's scales make the *sum* of absolute gradients fill 61 bits, and the sum of
hessians 61 bits less those of the row count. At 100 million rows an average gradient keeps 33 bits
and an average hessian 6; at a million, 40 and 20. An outlier 10^9 times all other gradients
together still leaves those 30 bits. A hessian never rounds below one unit.
"""

import math

import numpy as np

from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.compute.jit import kernel

FEATURE = np.dtype(
    [
        ("first_cell", "i8"),  # where its bins start in a histogram
        ("n_bins", "i8"),
        ("common_bin", "i8"),  # of a sparse feature, the bin that is never counted; else -1
        ("is_category", "i8"),
        ("monotone", "f8"),
    ]
)

NODE = np.dtype(
    [
        ("gradient", "i8"),
        ("hessian", "i8"),  # with the count
        ("left_gradient", "i8"),
        ("left_hessian", "i8"),
        ("gain", "f8"),  # of the best split found; 0 if there is none
        ("left_bins", "u8", 4),  # one bit for each bin that the split sends left
        ("feature", "i4"),
        ("bin", "i4"),  # of a number, the highest bin that goes left
        ("left", "i4"),  # 0 in a leaf; the right child follows the left
        ("depth", "i4"),
        ("slot", "i8"),  # which histogram is this node's
        ("low", "f8"),  # monotone bounds on the step
        ("high", "f8"),
    ],
    align=True,
)

RULES = np.dtype(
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


def scale_for(total: float, bits: int) -> float:
    """The power of two that brings `total` just under `2 ** bits`."""
    return math.ldexp(1.0, min(bits - math.frexp(total)[1], 900))


def as_pairs(derivatives: Records) -> Ints:
    """The same memory as integers [row, 2], for `quantise` to overwrite."""
    return derivatives.view(np.int64).reshape(-1, 2)


@kernel
def count_of(hessian: int, rules: np.void) -> int:
    return int(hessian & ((1 << rules["count_bits"]) - 1))


@kernel
def weight_of(hessian: int, rules: np.void) -> float:
    """The hessian without the count."""
    return to_float(np.uint64(hessian) >> np.uint64(rules["count_bits"]))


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
