"""The value of a leaf, and the gain of a split.

A split's gain is G²/H of the children less that of the parent, where G sums gradients and H sums
hessians and the L2 penalty. The L1 penalty moves G toward zero. The gain is lower where a Newton
step meets the node's bounds. All sums and gains are in the tree's fixed-point units.
"""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.params import count_of, hessian_of

_ROUNDING_ERROR = 1e-13  # a gain below this share of the parent's score is rounding error
_UPPER_UNIT = 2.0**32  # what one counts for in the upper half of an int64


class Parent(NamedTuple):
    """A node's sums and limits as floats, which a loop over thresholds can keep in registers."""

    gradient: float
    hessian: float
    l1: float
    l2: float
    min_gain: float
    min_hessian: float
    low: float
    high: float


@kernel
def as_parent(node: np.void, params: np.void) -> Parent:
    """Return the sums and limits of a `NODE` record as a `Parent`."""
    return Parent(
        gradient=float(node["gradient"]),
        hessian=hessian_of(node["hessian"], params),
        l1=params["l1"],
        l2=params["l2"],
        min_gain=params["min_gain"],
        min_hessian=params["min_hessian"],
        low=node["low"],
        high=node["high"],
    )


@kernel
def newton_step(gradient: float, hessian: float, parent: Parent) -> float:
    """Return the Newton step -G/H for the sums of some of a node's rows, within its bounds."""
    penalty = gradient if gradient < parent.l1 else parent.l1
    penalty = penalty if penalty > -parent.l1 else -parent.l1
    step = (penalty - gradient) / (hessian + parent.l2)
    step = step if step > parent.low else parent.low
    return step if step < parent.high else parent.high


@kernel
def _step_and_score(gradient: float, hessian: float, parent: Parent) -> tuple[float, float]:
    """Return the Newton step and twice the loss that it saves, which within bounds is G²/H."""
    step = newton_step(gradient, hessian, parent)
    saved = -step * (2.0 * gradient + step * (hessian + parent.l2))
    return step, saved - 2.0 * parent.l1 * abs(step)


@kernel
def split_gain(gradient: float, hessian: float, monotone: float, parent: Parent) -> float:
    """Return the gain of sending left the rows with these sums, or 0 if a constraint forbids it.

    It has no branches, so that a loop over thresholds vectorises.
    """
    right_gradient, right_hessian = parent.gradient - gradient, parent.hessian - hessian
    _, before = _step_and_score(parent.gradient, parent.hessian, parent)
    left_step, left = _step_and_score(gradient, hessian, parent)
    right_step, right = _step_and_score(right_gradient, right_hessian, parent)
    gain = left + right - before
    enough_hessian = (hessian >= parent.min_hessian) & (right_hessian >= parent.min_hessian)
    in_order = monotone * (right_step - left_step) >= 0
    enough_gain = gain > max(_ROUNDING_ERROR * abs(before), parent.min_gain)
    return gain if enough_hessian & in_order & enough_gain else 0.0


@kernel
def checked_gain(g: int, h: int, monotone: float, params: np.void, node: np.void) -> float:
    """Return `split_gain` for a fixed-point pair, or 0 if either side has too few rows."""
    if min(count_of(h, params), count_of(node["hessian"] - h, params)) < params["min_rows"]:
        return 0.0
    return split_gain(float(g), hessian_of(h, params), monotone, as_parent(node, params))


@kernel
def may_beat(pairs: Ints, to_beat: float, params: np.void, parent: Parent) -> bool:
    """Return False only if no left side in `pairs` (g, h, g, h, ...) gains more than `to_beat`.

    With T the hessian of both sides and p the left one's share of it, their scores add up to at
    most (G² + (g − pG)² / p(1 − p)) / T. This is tested without division, in float32, on the
    integers' upper halves. The two error terms cover what that loses, so the answer errs toward
    True.
    """
    _, before = _step_and_score(parent.gradient, parent.hessian, parent)
    total = parent.hessian + 2 * parent.l2
    shortfall = max((to_beat + before) * total - parent.gradient**2, 0.0)
    needed = np.float32(shortfall / _UPPER_UNIT**2 * (1 - 1e-5))
    gradient = np.float32(parent.gradient / _UPPER_UNIT)
    share_per_unit = np.float32(_UPPER_UNIT / (1 << params["count_bits"]) / total)
    least_share = np.float32(parent.l2 / total)

    share_error = share_per_unit + np.float32(1e-6)
    excess_error = np.float32(1) + abs(gradient) * share_error
    whole = np.float32(1) - share_error
    found = False
    for i in range(len(pairs) // 2):
        left_gradient = np.float32(np.int32(pairs[2 * i] >> 32))
        left_hessian = np.float32(np.int32(pairs[2 * i + 1] >> 32))
        share = left_hessian * share_per_unit + least_share
        excess = abs(left_gradient - share * gradient) + excess_error
        found |= not excess * excess <= needed * share * (whole - share)
    return found
