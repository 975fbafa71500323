"""The small steps of growing a tree: its rows and gradients, and the keeping of its nodes."""

from typing import NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Leaves, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.objectives.base import LeafRule
from gbdt_core.tree.params import TreeParams, count_of, hessian_of
from gbdt_core.tree.split import parent_of, step_of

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


class Tree(NamedTuple):
    """A tree as grown: in bins and fixed-point sums, with each node's value beside it."""

    nodes: Records
    values: Floats
    gain_scale: float
    count_bits: int

    @classmethod
    def from_nodes(cls, nodes: Records, params: TreeParams) -> Self:
        values = np.empty(len(nodes))
        newton_steps(nodes, params.path_smoothing, params.array[0], values)
        return cls(nodes.copy(), values, params.gain_scale, params.count_bits)

    def scaled(self, factor: float) -> "Tree":
        return Tree(self.nodes, self.values * factor, self.gain_scale, self.count_bits)


def refit_leaves(
    tree: Tree,
    features: Records,
    leaves: Leaves,
    residuals: Floats,
    weight: Floats | None,
    rule: LeafRule,
) -> None:
    values, lefts = tree.values, tree.nodes["left"].tolist()
    counts = np.bincount(leaves, minlength=len(values))
    groups = np.split(np.argsort(leaves, kind="stable"), np.cumsum(counts)[:-1])
    for index in reversed(range(len(values))):
        if left := lefts[index]:
            counts[index] = counts[left] + counts[left + 1]
            share = counts[left] / counts[index]
            values[index] = share * values[left] + (1 - share) * values[left + 1]
        else:
            rows = groups[index]
            values[index] = rule(residuals[rows], None if weight is None else weight[rows])
    if features["monotone"].any():
        _restore_order(tree, features)


@kernel
def start_node(node: np.void, gradient: int, hessian: int, low: float, high: float) -> None:
    node["gradient"], node["hessian"], node["low"], node["high"] = gradient, hessian, low, high
    node["gain"] = node["left"] = node["depth"] = node["slot"] = 0


@kernel
def best_leaf(nodes: Records) -> int:
    """The leaf whose split gains most, or -1."""
    best, best_gain = -1, 0.0
    for index in range(len(nodes)):
        if nodes[index]["left"] == 0 and nodes[index]["gain"] > best_gain:
            best, best_gain = index, nodes[index]["gain"]
    return best


@kernel
def add_children(nodes: Records, index: int, left: int, monotone: float, params: np.void) -> None:
    """Carry out the split of `nodes[index]`. Both children start with its histogram's slot."""
    parent = nodes[index]
    parent["left"] = left
    g, h = parent["left_gradient"], parent["left_hessian"]
    right_g, right_h = parent["gradient"] - g, parent["hessian"] - h
    start_node(nodes[left], g, h, parent["low"], parent["high"])
    start_node(nodes[left + 1], right_g, right_h, parent["low"], parent["high"])
    for child in nodes[left : left + 2]:
        child["depth"], child["slot"] = parent["depth"] + 1, parent["slot"]
    if monotone and parent["bin"]:
        middle = (_own_step(nodes[left], params) + _own_step(nodes[left + 1], params)) / 2
        nodes[left + (monotone < 0)]["high"] = nodes[left + (monotone > 0)]["low"] = middle


@kernel
def newton_steps(nodes: Records, shrinkage: float, params: np.void, steps: Floats) -> None:
    """Every node's step, in the loss's units.

    With `shrinkage`, a node of n rows moves only n / (n + shrinkage) of the way from its parent.
    """
    steps[0] = _own_step(nodes[0], params) if nodes[0]["hessian"] else 0.0
    for index in range(len(nodes)):
        left = nodes[index]["left"]
        for child in range(left, left + 2 if left else 0):
            node = nodes[child]
            step, n_rows = _own_step(node, params), count_of(node["hessian"], params)
            step += (steps[index] - step) * shrinkage / (n_rows + shrinkage)
            steps[child] = min(max(step, node["low"]), node["high"])
    for index in range(len(nodes)):
        steps[index] *= params["hessian_scale"] / params["gradient_scale"]


@kernel
def _own_step(node: np.void, params: np.void) -> float:
    weight = hessian_of(node["hessian"], params)
    return step_of(float(node["gradient"]), weight, parent_of(node, params))


def _restore_order(tree: Tree, features: Records) -> None:
    """Clip the new values so that, under a monotone split, one side never passes the other."""
    values = tree.values
    bounds = np.tile([-np.inf, np.inf], (len(values), 1))
    for index, node in enumerate(tree.nodes):
        values[index] = np.clip(values[index], *bounds[index])
        if left := node["left"]:
            bounds[left : left + 2] = bounds[index]
            if node["bin"] and (direction := features["monotone"][node["feature"]]):
                middle = np.clip(values[left : left + 2], *bounds[index]).mean()
                bounds[left + (direction < 0), 1] = bounds[left + (direction > 0), 0] = middle
