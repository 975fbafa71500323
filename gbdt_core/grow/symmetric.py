"""Find one threshold for all the leaves of a level.

Such trees have few parameters, so they overfit little. Only number features are considered.
"""

import numpy as np

from gbdt_core.arrays import Floats, Ints, Records
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.search import MISSING
from gbdt_core.grow.gain import checked_gain
from gbdt_core.grow.split import choose_feature
from gbdt_core.grow.thresholds import set_threshold, threshold_gains


@kernel
def find_shared_split(
    histograms: Ints,
    features: Records,
    first: int,
    stop: int,
    nodes: Records,
    rules: np.void,
    best: np.void,
) -> None:
    """Write into `best` the threshold on features `first:stop` that gains most over all leaves."""
    best["gain"] = 0.0
    n_wanted = rules["n_features_tried"]
    for f in range(stop):
        chosen, luck = choose_feature(f, len(features), n_wanted, len(nodes), rules)
        n_wanted -= chosen
        if not chosen or f < first or features[f]["is_category"]:
            continue
        start, n_bins = features[f]["first_cell"], features[f]["n_bins"]
        has_missing = False
        for node in nodes:
            has_missing |= node["left"] == 0 and histograms[node["slot"], start + MISSING, 1] != 0
        for missing_left in range(1 + has_missing):
            gains = on_stack(256, np.float64)[: n_bins - 1]
            for b in range(len(gains)):
                gains[b] = 0.0
            for node in nodes:
                if node["left"] == 0:
                    cells = histograms[node["slot"]][start : start + n_bins]
                    _add_gains(
                        cells, missing_left, features[f]["monotone"], luck, rules, node, gains
                    )
            for b in range(len(gains)):
                if gains[b] > best["gain"]:
                    best["gain"], best["feature"], best["bin"] = gains[b], f, b
                    best["left_bins"][0] = missing_left


@kernel
def _add_gains(
    cells: Ints,
    missing_left: int,
    monotone: float,
    luck: float,
    rules: np.void,
    node: np.void,
    totals: Floats,
) -> None:
    """Add one leaf's gains to the level's `totals[bin]`."""
    gains = on_stack(256, np.float64)
    first, step, n = threshold_gains(cells, missing_left, monotone, luck, 0.0, rules, node, gains)
    for i in range(n):
        totals[np.uint64(first + i * step)] += gains[i]
    if missing_left:
        totals[MISSING] += checked_gain(cells[MISSING, 0], cells[MISSING, 1], 0.0, rules, node)


@kernel
def adopt_shared_split(
    histogram: Ints, feature: np.void, shared: np.void, rules: np.void, node: np.void
) -> None:
    """Give a leaf the level's split. Its gain stays 0 where the split would not help."""
    cells = histogram[feature["first_cell"] :]
    missing_left = shared["left_bins"][0] != 0
    set_threshold(cells, shared["feature"], shared["bin"], missing_left, 0.0, rules, node)
    monotone = feature["monotone"] if shared["bin"] else 0.0
    node["gain"] = checked_gain(node["left_gradient"], node["left_hessian"], monotone, rules, node)
