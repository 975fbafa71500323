"""The small steps of growing a tree: its rows and gradients, and the keeping of its nodes."""

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Records, Rows
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.records import count_of, draw, weight_of
from gbdt_core.tree.split import parent_of, step_of


@kernel
def quantise(pairs: Ints, rules: np.void) -> None:
    """Turn the bytes of derivatives into fixed-point `pairs[row, 2]`, in place."""
    gradient_scale, hessian_scale = rules["gradient_scale"], rules["hessian_scale"]
    count_bits = rules["count_bits"]
    for row in range(len(pairs)):
        gradient = np.int64(pairs[row, 0]).view(np.float64)
        hessian = np.int64(pairs[row, 1]).view(np.float64)
        pairs[row, 0] = int(gradient * gradient_scale)
        pairs[row, 1] = max(int(hessian * hessian_scale + 0.5), 1) << count_bits | 1


@kernel
def sample_rows(first: int, position: int, rules: np.void, rows: Rows) -> int:
    """Number `rows` from `first`, the sampled ones in front, and return how many those are.

    A row's lot depends only on its place in the whole table: `position` plus its number.
    """
    if rules["subsample"] == 1:
        for i in range(len(rows)):
            rows[i] = first + i
        return len(rows)
    key, share, n_sampled = rules["key"], rules["subsample"], 0
    for i in range(len(rows)):
        rows[np.uint64(n_sampled)] = rows[np.uint64(len(rows) - 1 - i + n_sampled)] = first + i
        n_sampled += draw(key, position + first + i) < share
    return n_sampled


@kernel
def start_node(node: np.void, gradient: int, hessian: int, low: float, high: float) -> None:
    node["gradient"], node["hessian"], node["low"], node["high"] = gradient, hessian, low, high
    node["gain"] = node["left"] = node["depth"] = node["slot"] = 0


@kernel
def add_children(nodes: Records, index: int, left: int, monotone: float, rules: np.void) -> None:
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
        middle = (_own_step(nodes[left], rules) + _own_step(nodes[left + 1], rules)) / 2
        nodes[left + (monotone < 0)]["high"] = nodes[left + (monotone > 0)]["low"] = middle


@kernel
def _own_step(node: np.void, rules: np.void) -> float:
    weight = weight_of(node["hessian"], rules)
    return step_of(float(node["gradient"]), weight, parent_of(node, rules))


@kernel
def best_leaf(nodes: Records) -> int:
    """The leaf whose split gains most, or -1."""
    best, best_gain = -1, 0.0
    for index in range(len(nodes)):
        if nodes[index]["left"] == 0 and nodes[index]["gain"] > best_gain:
            best, best_gain = index, nodes[index]["gain"]
    return best


@kernel
def newton_steps(nodes: Records, shrinkage: float, rules: np.void, steps: Floats) -> None:
    """Every node's step, in the loss's units.

    With `shrinkage`, a node of n rows moves only n / (n + shrinkage) of the way from its parent.
    """
    steps[0] = _own_step(nodes[0], rules) if nodes[0]["hessian"] else 0.0
    for index in range(len(nodes)):
        left = nodes[index]["left"]
        for child in range(left, left + 2 if left else 0):
            node = nodes[child]
            step, n_rows = _own_step(node, rules), count_of(node["hessian"], rules)
            step += (steps[index] - step) * shrinkage / (n_rows + shrinkage)
            steps[child] = min(max(step, node["low"]), node["high"])
    for index in range(len(nodes)):
        steps[index] *= rules["hessian_scale"] / rules["gradient_scale"]
