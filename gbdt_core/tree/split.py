"""Find a node's best split in its histogram, feature by feature.

A number is split at a threshold, and a category by a set of its levels. Of equal gains the first
wins: the lowest feature, then the lowest threshold. In a symmetric tree all the leaves of a level
share one threshold. Such trees have few parameters, so they overfit little. They split only on
numbers.

`node` is a `NODE` record, and `params` is a `TREE_PARAMS` record.
"""

from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING
from gbdt_core.tree.gain import checked_gain
from gbdt_core.tree.levels import scan_levels
from gbdt_core.tree.params import count_of, is_drawn_for_tree, random_uniform
from gbdt_core.tree.screening import (
    add_coarse_gains,
    n_coarse_thresholds,
    scan_coarse,
    set_coarse_threshold,
)
from gbdt_core.tree.sides import set_threshold
from gbdt_core.tree.thresholds import add_gains, scan_thresholds


@kernel
def find_split(
    histogram: Ints,
    features: Records,
    first: int,
    stop: int,
    index: int,
    params: np.void,
    node: np.void,
) -> None:
    """Write into `node` its best split on `features[first:stop]`, given its `histogram` [bin, 2].

    The node's gain stays 0 if no split helps. `index`, its place in the tree, seeds the random
    choice of features and thresholds.
    """
    if not can_split(node, params):
        return
    wanted = params["n_features_in_tree"], params["n_features_tried"]
    for f in range(stop):
        chosen, offset, wanted = _choose_feature(f, len(features), wanted, index, params)
        if chosen and f >= first and may_interact(features[f], node):
            feature = features[f]
            bins = histogram[feature["first_bin"] : feature["first_bin"] + feature["n_bins"]]
            if feature["is_category"]:
                scan_levels(bins, f, params, node)
            elif feature["n_fine_bins"]:
                scan_coarse(bins, feature, f, params, node)
            else:
                scan_thresholds(bins, f, feature["monotone"], offset, params, node)
    node["priority"] = node["gain"]


@kernel
def find_symmetric_split(
    histograms: Ints,
    features: Records,
    first: int,
    stop: int,
    nodes: Records,
    params: np.void,
    best: np.void,
) -> None:
    """Write into `best` the threshold on `features[first:stop]` that gains most over all leaves.

    `histograms` is [slot, bin, 2]. Only the gain, feature and bin of `best` are set, and the bit
    that sends missing values left. For a feature on the grid, the bin is a coarse one.
    """
    best["gain"] = 0.0
    wanted = params["n_features_in_tree"], params["n_features_tried"]
    for f in range(stop):
        chosen, offset, wanted = _choose_feature(f, len(features), wanted, len(nodes), params)
        if not chosen or f < first or features[f]["is_category"]:
            continue
        feature = features[f]
        missing_bin = feature["first_bin"] + MISSING
        has_missing = False
        for node in nodes:
            has_missing |= node["left"] == 0 and histograms[node["slot"], missing_bin, 1] != 0
        n_gains = feature["n_bins"] - 1
        if feature["n_fine_bins"]:
            n_gains = n_coarse_thresholds(feature, f, params)
        for missing_left in range(1 + has_missing):
            gains = on_stack(256, np.float64)[: feature["n_bins"]]
            _sum_gains(histograms, feature, missing_left, offset, nodes, params, gains)
            for b in range(n_gains):
                if gains[b] > best["gain"]:
                    best["gain"] = gains[b]
                    best["feature"] = f
                    best["bin"] = b
                    best["left_bins"][0] = missing_left


@kernel
def _sum_gains(
    histograms: Ints,
    feature: np.void,
    missing_left: int,
    offset: float,
    nodes: Records,
    params: np.void,
    gains: Floats,
) -> None:
    """Write into `gains` [bin] what all leaves together gain by a threshold above each bin."""
    for b in range(len(gains)):
        gains[b] = 0.0
    start = feature["first_bin"]
    monotone = feature["monotone"]
    for node in nodes:
        if node["left"] == 0 and can_split(node, params) and may_interact(feature, node):
            bins = histograms[node["slot"]][start : start + feature["n_bins"]]
            if feature["n_fine_bins"]:
                add_coarse_gains(bins, missing_left, monotone, params, node, gains)
            else:
                add_gains(bins, missing_left, monotone, offset, params, node, gains)


@kernel
def apply_symmetric_split(
    histogram: Ints, feature: np.void, best: np.void, params: np.void, node: np.void
) -> None:
    """Give the leaf `node` its level's `best` split, with a gain of 0 if that would not help it."""
    bins = histogram[feature["first_bin"] :]
    missing_left = best["left_bins"][0] != 0
    f: Any = np.int64(best["feature"])
    last: Any = np.int64(best["bin"])
    if feature["n_fine_bins"]:
        set_coarse_threshold(bins, feature, f, last, missing_left, params, node)
    else:
        set_threshold(bins, f, last, missing_left, 0.0, params, node)
    monotone = feature["monotone"] if best["bin"] else 0.0
    gain = checked_gain(node["left_gradient"], node["left_hessian"], monotone, params, node)
    node["gain"] = gain if may_interact(feature, node) else 0.0


@kernel
def can_split(node: np.void, params: np.void) -> bool:
    """Return whether `node` has enough rows, and is shallow enough, to be split."""
    enough_rows = count_of(node["hessian"], params) >= 2 * params["min_rows"]
    return bool(enough_rows and node["depth"] < params["max_depth"])


@kernel
def _choose_feature(
    f: int, n_features: int, wanted: tuple[int, int], index: int, params: np.void
) -> tuple[bool, float, tuple[int, int]]:
    """Return whether node `index` tries feature `f`, an offset, and what is `wanted` after it.

    `wanted` says how many more features the tree draws, and how many more of those the node tries.
    The offset is random in [0, 1), and picks the thresholds to try where not all of them are.
    """
    for_tree, for_node = wanted
    if not is_drawn_for_tree(f, n_features, for_tree, params):
        return False, 0.0, wanted
    drawn = random_uniform(~params["seed"], index * n_features + f) * for_tree
    is_tried = drawn < for_node
    offset = drawn - np.floor(drawn)
    return is_tried, offset, (for_tree - 1, for_node - is_tried)


@kernel
def may_interact(feature: np.void, node: np.void) -> bool:
    """Return whether `interactions` lets a feature join those on the path to `node`."""
    is_same_column = node["column"] == feature["column"]
    return bool(node["sets"] & feature["sets"] or node["depth"] == 0 or is_same_column)
