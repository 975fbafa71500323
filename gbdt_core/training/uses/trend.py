"""Fit a straight trend in time, and write it as trees.

Trees give every date past the last the same answer, so a trend must be carried forward for them.
It is written as a staircase: a tree that splits only on the time. Contributions, SHAP values and
the exports then need to know nothing of it, and credit it to the column of time.
"""

import math

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.data import Targets
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.objectives import Objective

_STEPS = 127  # of a staircase, which then has 128 leaves
_BISECTIONS = 20
# The greatest rise over one training period, in multiples of the labels' range or on the log scale.
_STEEPEST = 4.0


def fit_slopes(objective: Objective, targets: Targets, raw: Floats, x: Floats) -> Floats:
    """Return the slopes [output] for which `raw` [row, output] + slope × `x` [row] loses least.

    `x` is the time, in units of the training period's length. Each slope is found by bisection on
    the sign of the loss's derivative, which works for every loss, with or without a useful hessian.
    """
    steepest = np.full(objective.n_outputs, _STEEPEST)
    if math.isinf(objective.max_step):  # the raw scores are then in the labels' own unit
        steepest *= np.nanmax(targets.labels, axis=0) - np.nanmin(targets.labels, axis=0)
    high = np.nan_to_num(steepest)
    low = -high
    weighted_x = targets.weights() * x
    for _ in range(_BISECTIONS):
        slopes = (low + high) / 2
        derivatives, _ = objective.gradients_at(targets, raw.T + np.outer(slopes, x))
        derivative = (derivatives["gradient"] * weighted_x).sum(axis=1)
        high = np.where(derivative >= 0, slopes, high)
        low = np.where(derivative <= 0, slopes, low)
    return np.asarray((low + high) / 2)


def staircase(column: int, start: float, stop: float, rises: Floats, is_centred: bool) -> Forest:
    """Return one round of trees that rise by `rises` [output] as the time goes from start to stop.

    They are flat outside that range. Up to `start` they give 0 or, if `is_centred`, they give 0
    in the middle of the range.
    """
    shares = (np.arange(_STEPS) + 0.5) / _STEPS
    edges = start + shares * (stop - start)
    heights = np.linspace(0, 1, _STEPS + 1) - 0.5 * is_centred
    trees = [
        _step_tree(edges, heights * rise, missing_step=_STEPS // 2 * is_centred) for rise in rises
    ]
    features = Features([Identity(column)])
    return Forest.from_trees(features, np.zeros(len(rises)), trees, np.zeros(0, np.uint8))


def _step_tree(edges: Floats, values: Floats, missing_step: int) -> Records:
    """Return a full binary tree with the leaf `values` [step] between rising `edges` [step - 1]."""
    nodes = np.zeros(2 * len(values) - 1, NODE)
    nodes["input"] = nodes["left"] = nodes["right"] = nodes["category_start"] = -1
    steps_under = [range(len(values))]  # by node; it grows as the loop gives nodes their children
    for index, steps in enumerate(steps_under):
        node = nodes[index]
        if len(steps) == 1:
            node["value"] = values[steps[0]]
            continue
        half = len(steps) // 2
        node["input"] = 0
        node["threshold"] = edges[steps[half] - 1]
        node["missing_left"] = missing_step < steps[half]
        node["left"] = len(steps_under)
        node["right"] = len(steps_under) + 1
        steps_under += [steps[:half], steps[half:]]
    return nodes
