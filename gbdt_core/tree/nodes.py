"""The tree itself: its nodes, how a split adds to them, and the values of its leaves."""

from typing import NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Leaves, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.objectives.leaves import LeafRule
from gbdt_core.tree.gain import as_parent, newton_step
from gbdt_core.tree.params import TreeParams, count_of, hessian_of

NODE = np.dtype(
    [
        ("gradient", "i8"),  # the sum over its rows, in fixed point
        ("hessian", "i8"),  # likewise, packed with the row count
        ("left_gradient", "i8"),  # the same sums for the left side of its split
        ("left_hessian", "i8"),
        ("gain", "f8"),  # of the best split found; 0 if there is none
        ("priority", "f8"),  # its gain before any refining, by which leaves take their turns
        ("left_bins", "u8", 4),  # one bit for each bin that the split sends left
        ("feature", "i4"),
        ("bin", "i4"),  # the highest bin that goes left; 0 for a category
        ("left", "i4"),  # the left child, or 0 in a leaf; the right child follows it
        ("depth", "i4"),
        ("slot", "i8"),  # which histogram is this node's
        ("low", "f8"),  # bounds on its value, from monotone constraints and `max_step`
        ("high", "f8"),
        ("sets", "u8"),  # one bit for each set of `interactions` that holds all its path's columns
        ("column", "i8"),  # the one column that its path has split on, or else -1
        # Only `peer_split` uses the rest.
        ("parent", "i8"),
        ("left_step", "f8"),  # the values that its split gives its children
        ("right_step", "f8"),
    ],
    align=True,
)


class Tree(NamedTuple):
    """A grown tree, whose splits are in bins and whose sums are in fixed point."""

    nodes: Records  # [node] of `NODE`; the root is first, and children follow their parent
    values: Floats  # [node], in units of the raw score
    gain_scale: float  # turns a node's gain from fixed point into the gradients' own G²/H
    count_bits: int  # how many low bits of a node's hessian count its rows
    hessian_scale: float  # a hessian times this is in fixed point

    @classmethod
    def from_nodes(cls, nodes: Records, params: TreeParams) -> Self:
        """Copy the `nodes` [node] just grown under `params`, and give each its Newton step."""
        values = np.empty(len(nodes))
        _node_values(nodes, params.path_smoothing, params.array[0], values)
        copied = np.frombuffer(bytearray(nodes.tobytes()), NODE)  # NumPy would copy field by field
        return cls(copied, values, params.gain_scale, params.count_bits, params.hessian_scale)

    def scaled(self, factor: float) -> "Tree":
        """Return a tree with the same nodes, whose values are multiplied by `factor`."""
        return self._replace(values=self.values * factor)


def refit_leaves(
    tree: Tree,
    features: Records,
    leaves: Leaves,
    residuals: Floats,
    weight: Floats | None,
    rule: LeafRule,
    is_cautious: bool = False,
) -> None:
    """Set a tree's leaves in place from residuals, for the losses that take no Newton step.

    `leaves`, `residuals` and the sample `weight` are all [row]. A leaf gets `rule` of its rows. The
    monotone constraints of `features` [feature] are kept.
    """
    tree.values[:], counts = rule.by_leaf(leaves, len(tree.values), residuals, weight, is_cautious)
    if features["monotone"].any():
        _average_children(tree, counts)
        _enforce_monotone(tree, features)


@kernel
def start_node(node: np.void, gradient: int, hessian: int, low: float, high: float) -> None:
    """Make `node` a leaf with these fixed-point sums, and a value bounded by `low` and `high`."""
    node["gradient"], node["hessian"], node["low"], node["high"] = gradient, hessian, low, high
    node["gain"] = node["priority"] = node["left"] = node["depth"] = node["slot"] = 0
    node["sets"] = ~np.uint64(0)
    node["column"] = -1


@kernel
def best_leaf(nodes: Records, params: np.void) -> int:
    """Return the index of the next leaf to split, or -1 if none gains.

    That is the one whose split gains most or, with `by_depth`, the first, which is the shallowest.
    """
    best = -1
    best_gain = 0.0
    for index in range(len(nodes)):
        if nodes[index]["left"] == 0 and nodes[index]["priority"] > best_gain:
            if params["by_depth"]:
                return index
            best = index
            best_gain = nodes[index]["priority"]
    return best


@kernel
def add_children(nodes: Records, index: int, left: int, features: Records, params: np.void) -> None:
    """Split `nodes[index]` into the new leaves `nodes[left]` and `nodes[left + 1]`.

    Both start with their parent's histogram slot. If the split's feature is monotone, they are
    bounded on either side of the midpoint of their Newton steps.
    """
    parent = nodes[index]
    parent["left"] = left
    feature = features[parent["feature"]]
    is_one_column = index == 0 or parent["column"] == feature["column"]
    low, high = parent["low"], parent["high"]
    right_gradient = parent["gradient"] - parent["left_gradient"]
    right_hessian = parent["hessian"] - parent["left_hessian"]
    start_node(nodes[left], parent["left_gradient"], parent["left_hessian"], low, high)
    start_node(nodes[left + 1], right_gradient, right_hessian, low, high)
    for child in nodes[left : left + 2]:
        child["depth"] = parent["depth"] + 1
        child["parent"] = index
        child["slot"] = parent["slot"]
        child["sets"] = parent["sets"] & feature["sets"]
        child["column"] = feature["column"] if is_one_column else -1
    monotone = feature["monotone"]
    if monotone and parent["bin"]:
        middle = (_node_step(nodes[left], params) + _node_step(nodes[left + 1], params)) / 2
        lower, higher = (left, left + 1) if monotone > 0 else (left + 1, left)
        nodes[lower]["high"] = middle
        nodes[higher]["low"] = middle


@kernel
def _node_values(nodes: Records, path_smoothing: float, params: np.void, steps: Floats) -> None:
    """Write every node's Newton step into `steps` [node], in units of the raw score.

    A node of n rows moves only n / (n + path_smoothing) of the way from its parent's value.
    """
    steps[0] = _node_step(nodes[0], params) if nodes[0]["hessian"] else 0.0
    for index in range(len(nodes)):
        left = nodes[index]["left"]
        if left == 0:
            continue
        if params["peer"]:  # that search has settled the steps
            steps[left] = nodes[index]["left_step"]
            steps[left + 1] = nodes[index]["right_step"]
            continue
        for child in range(left, left + 2):
            node = nodes[child]
            step = _node_step(node, params)
            n_rows = count_of(node["hessian"], params)
            step += (steps[index] - step) * path_smoothing / (n_rows + path_smoothing)
            steps[child] = min(max(step, node["low"]), node["high"])
    for index in range(len(nodes)):
        steps[index] *= params["hessian_scale"] / params["gradient_scale"]


@kernel
def _node_step(node: np.void, params: np.void) -> float:
    hessian = hessian_of(node["hessian"], params)
    return newton_step(float(node["gradient"]), hessian, as_parent(node, params))


def _average_children(tree: Tree, counts: Ints) -> None:
    """Give each split the mean of its children's values, given the leaves' `counts` [node]."""
    values = tree.values
    for index, left in reversed(list(enumerate(tree.nodes["left"].tolist()))):
        if left:
            counts[index] = counts[left] + counts[left + 1]
            share = counts[left] / counts[index]
            values[index] = share * values[left] + (1 - share) * values[left + 1]


def _enforce_monotone(tree: Tree, features: Records) -> None:
    """Clip the new values so that, under a monotone split, one side never passes the other."""
    values = tree.values
    bounds = np.tile([-np.inf, np.inf], (len(values), 1))
    for index, node in enumerate(tree.nodes):
        values[index] = np.clip(values[index], *bounds[index])
        if left := node["left"]:
            bounds[left : left + 2] = bounds[index]
            if node["bin"] and (direction := features["monotone"][node["feature"]]):
                middle = np.clip(values[left : left + 2], *bounds[index]).mean()
                lower, higher = (left, left + 1) if direction > 0 else (left + 1, left)
                bounds[lower, 1] = middle
                bounds[higher, 0] = middle
