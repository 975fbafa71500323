"""Find a node's best split in its histogram, feature by feature.

A number is split at a threshold, and a category by a set of its levels. Of equal gains the first
wins: the lowest feature, then the lowest threshold. In a symmetric tree all the leaves of a level
share one threshold. Such trees have few parameters, so they overfit little. They split only on
numbers.

`node` is a `NODE` record, and `params` is a `TREE_PARAMS` record.
"""

import numpy as np

from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING
from gbdt_core.tree.gain import checked_gain
from gbdt_core.tree.levels import scan_levels
from gbdt_core.tree.params import count_of, random_uniform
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
        if chosen and f >= first and _may_interact(features[f], node):
            feature = features[f]
            bins = histogram[feature["first_bin"] : feature["first_bin"] + feature["n_bins"]]
            if feature["is_category"]:
                scan_levels(bins, f, params, node)
            else:
                scan_thresholds(bins, f, feature["monotone"], offset, params, node)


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
    that sends missing values left.
    """
    best["gain"] = 0.0
    wanted = params["n_features_in_tree"], params["n_features_tried"]
    for f in range(stop):
        chosen, offset, wanted = _choose_feature(f, len(features), wanted, len(nodes), params)
        if not chosen or f < first or features[f]["is_category"]:
            continue
        start, n_bins = features[f]["first_bin"], features[f]["n_bins"]
        has_missing = False
        for node in nodes:
            has_missing |= node["left"] == 0 and histograms[node["slot"], start + MISSING, 1] != 0
        for missing_left in range(1 + has_missing):
            gains = on_stack(256, np.float64)[: n_bins - 1]
            for b in range(len(gains)):
                gains[b] = 0.0
            for node in nodes:
                if node["left"] == 0 and _may_interact(features[f], node):
                    bins = histograms[node["slot"]][start : start + n_bins]
                    add_gains(
                        bins, missing_left, features[f]["monotone"], offset, params, node, gains
                    )
            for b in range(len(gains)):
                if gains[b] > best["gain"]:
                    best["gain"] = gains[b]
                    best["feature"] = f
                    best["bin"] = b
                    best["left_bins"][0] = missing_left


@kernel
def apply_symmetric_split(
    histogram: Ints, feature: np.void, best: np.void, params: np.void, node: np.void
) -> None:
    """Give the leaf `node` its level's `best` split, with a gain of 0 if that would not help it."""
    bins = histogram[feature["first_bin"] :]
    missing_left = best["left_bins"][0] != 0
    set_threshold(bins, best["feature"], best["bin"], missing_left, 0.0, params, node)
    monotone = feature["monotone"] if best["bin"] else 0.0
    gain = checked_gain(node["left_gradient"], node["left_hessian"], monotone, params, node)
    node["gain"] = gain if _may_interact(feature, node) else 0.0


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
    n_left = n_features - f
    if for_tree < n_left and random_uniform(~params["seed"], -1 - f) * n_left >= for_tree:
        return False, 0.0, wanted
    drawn = random_uniform(~params["seed"], index * n_features + f) * for_tree
    is_tried = drawn < for_node
    offset = drawn - np.floor(drawn)
    return is_tried, offset, (for_tree - 1, for_node - is_tried)


@kernel
def _may_interact(feature: np.void, node: np.void) -> bool:
    """Return whether `interactions` lets a feature join those on the path to `node`."""
    is_same_column = node["column"] == feature["column"]
    return bool(node["sets"] & feature["sets"] or node["depth"] == 0 or is_same_column)
