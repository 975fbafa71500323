"""Set a tree's leaves from residuals, for the losses that take no Newton step."""

import numpy as np

from gbdt_core.compute.arrays import Floats, Leaves, Records
from gbdt_core.objectives.base import LeafRule
from gbdt_core.tree.rules import Tree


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
