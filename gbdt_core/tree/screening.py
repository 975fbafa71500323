"""Find the best threshold of a number on the coarse grid, and refine it.

`running` is one feature's part [coarse bin, 2] of a histogram, which holds running sums.
"""

from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.compute.intrinsics import on_stack, pair_at
from gbdt_core.compute.jit import inlined_kernel, kernel
from gbdt_core.tree.bins import MISSING
from gbdt_core.tree.features import COARSE_BINS
from gbdt_core.tree.gain import as_parent, split_gain
from gbdt_core.tree.grid import coarse_line, highest_bin
from gbdt_core.tree.params import count_of, hessian_of, to_float
from gbdt_core.tree.sides import place_missing, send_left_up_to
from gbdt_core.tree.thresholds import scan_thresholds


@inlined_kernel
def scan_coarse(running: Ints, feature: np.void, f: int, params: np.void, node: np.void) -> None:
    """Give `node` the best threshold of feature `f` on the grid, if that beats its split."""
    gains = on_stack(COARSE_BINS, np.float64)
    for missing_left in range(1 + (running[MISSING, 1] != 0)):
        for b in range(COARSE_BINS):
            gains[b] = 0.0
        if add_coarse_gains(running, missing_left, feature["monotone"], params, node, gains):
            _take_best(gains, running, feature, f, missing_left == 1, params, node)


@kernel
def _take_best(
    gains: Floats,
    running: Ints,
    feature: np.void,
    f: int,
    missing_left: bool,
    params: np.void,
    node: np.void,
) -> None:
    best: Any = np.int64(0)
    for b in range(n_coarse_thresholds(feature, f, params)):
        best = b if gains[b] > gains[best] else best
    if gains[best] > node["gain"]:
        set_coarse_threshold(running, feature, f, best, missing_left, params, node)
        node["gain"] = gains[best]


@inlined_kernel
def add_coarse_gains(
    running: Ints, missing_left: int, monotone: float, params: np.void, node: np.void, gains: Floats
) -> bool:
    """Add to `gains` [coarse bin] what `node` gains by a threshold above each coarse bin.

    Return whether any beats the node's split. The loop has no branches, so that it vectorises.
    """
    parent = as_parent(node, params)
    missing_gradient = 0 if missing_left else running[MISSING, 0]
    missing_hessian = 0 if missing_left else running[MISSING, 1]
    least_rows = params["min_rows"]
    most_rows = count_of(node["hessian"], params) - least_rows
    to_beat = node["gain"]
    is_beaten = False
    for b in range(COARSE_BINS):
        g, h = pair_at(running, b)
        gradient = to_float(g - missing_gradient)
        packed = h - missing_hessian
        direction = monotone if b != MISSING else 0.0  # missing values have no place in the order
        gain = split_gain(gradient, hessian_of(packed, params), direction, parent)
        n_left = count_of(packed, params)
        gain = gain if (n_left >= least_rows) & (n_left <= most_rows) else 0.0
        gains[b] += gain
        is_beaten |= gain > to_beat
    return is_beaten


@kernel
def n_coarse_thresholds(feature: np.void, f: int, params: np.void) -> int:
    """Return how many of feature `f`'s coarse bins lie below that of its highest values."""
    slope, intercept = coarse_line(feature, f, params)
    return int(slope * (feature["n_fine_bins"] - 1) + intercept) >> 8


@kernel
def set_coarse_threshold(
    running: Ints,
    feature: np.void,
    f: int,
    last: int,
    missing_left: bool,
    params: np.void,
    node: np.void,
) -> None:
    """Make `node` send left the coarse bins up to `last` of feature `f`."""
    slope, intercept = coarse_line(feature, f, params)
    send_left_up_to(f, highest_bin(last, slope, intercept), node)
    node["left_gradient"] = running[last, 0] - running[MISSING, 0]
    node["left_hessian"] = running[last, 1] - running[MISSING, 1]
    place_missing(running, missing_left, params, node)


@kernel
def needs_refining(features: Records, params: np.void, node: np.void) -> bool:
    """Return whether the node's split was chosen on the grid, and is to be refined."""
    return bool(params["refines"] and features[node["feature"]]["n_fine_bins"] > 2)


@kernel
def refine(bins: Ints, features: Records, params: np.void, node: np.void) -> None:
    """Give `node` the best of all thresholds of its feature, which has the histogram `bins`."""
    f: Any = np.int64(node["feature"])
    node["gain"] = 0.0
    scan_thresholds(bins, f, features[f]["monotone"], 0.0, params, node)
