"""What a split gains: G²/H of the children less that of the parent, under bounds on their steps."""

from typing import NamedTuple

import numpy as np

from gbdt_core.arrays import Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.grow.records import count_of, weight_of

_NOISE = 1e-13  # a gain below this share of the parent's score is rounding error
_HALF = 2.0**32  # what one counts for in the upper half of an int64


class Parent(NamedTuple):
    """A node and its rules as plain floats, which a loop over thresholds can keep in registers."""

    gradient: float
    weight: float
    l2: float
    min_weight: float
    low: float
    high: float


@kernel
def parent_of(node: np.void, rules: np.void) -> Parent:
    gradient, weight = float(node["gradient"]), weight_of(node["hessian"], rules)
    return Parent(gradient, weight, rules["l2"], rules["min_hessian"], node["low"], node["high"])


@kernel
def step_of(gradient: float, weight: float, parent: Parent) -> float:
    """The Newton step of some of a node's rows, within the node's bounds."""
    step = -gradient / (weight + parent.l2)
    step = step if step > parent.low else parent.low
    return step if step < parent.high else parent.high


@kernel
def _step_and_score(gradient: float, weight: float, parent: Parent) -> tuple[float, float]:
    """The score is twice the loss that the step saves; within bounds, that is G²/H."""
    step = step_of(gradient, weight, parent)
    return step, -step * (2.0 * gradient + step * (weight + parent.l2))


@kernel
def gain_of(gradient: float, weight: float, monotone: float, parent: Parent) -> float:
    """The gain of sending left the rows with these sums; 0 if a rule forbids it. No branches."""
    _, before = _step_and_score(parent.gradient, parent.weight, parent)
    left_step, left = _step_and_score(gradient, weight, parent)
    right_step, right = _step_and_score(parent.gradient - gradient, parent.weight - weight, parent)
    gain = left + right - before
    heavy = (weight >= parent.min_weight) & (parent.weight - weight >= parent.min_weight)
    allowed = heavy & (monotone * (right_step - left_step) >= 0) & (gain > _NOISE * abs(before))
    return gain if allowed else 0.0


@kernel
def may_beat(pairs: Ints, bar: float, rules: np.void, parent: Parent) -> bool:
    """False only if none of some left sides' `pairs` (g, h, g, h, ...) gains more than `bar`.

    With T the weight of both sides and p the left one's share of it, their scores add up to at most
    (G² + (g − pG)² / p(1 − p)) / T. This is tested without division, in float32, on the integers'
    upper halves. `doubt` and `slack` cover what that loses, so the answer errs toward True.
    """
    _, before = _step_and_score(parent.gradient, parent.weight, parent)
    total, f32 = parent.weight + 2 * parent.l2, np.float32
    needed = f32(max((bar + before) * total - parent.gradient**2, 0.0) / _HALF**2 * (1 - 1e-5))
    per_unit, least = f32(_HALF / (1 << rules["count_bits"]) / total), f32(parent.l2 / total)
    gradient, doubt = f32(parent.gradient / _HALF), per_unit + f32(1e-6)
    slack, whole, found = f32(1) + abs(gradient) * doubt, f32(1) - doubt, False
    for i in range(len(pairs) // 2):
        share = f32(np.int32(pairs[2 * i + 1] >> 32)) * per_unit + least
        excess = abs(f32(np.int32(pairs[2 * i] >> 32)) - share * gradient) + slack
        found |= not excess * excess <= needed * share * (whole - share)
    return found


@kernel
def checked_gain(g: int, h: int, monotone: float, rules: np.void, node: np.void) -> float:
    """The same for a fixed-point pair, and 0 too if a side has too few rows."""
    if min(count_of(h, rules), count_of(node["hessian"] - h, rules)) < rules["min_rows"]:
        return 0.0
    return gain_of(float(g), weight_of(h, rules), monotone, parent_of(node, rules))
