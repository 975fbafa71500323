"""Find a node's best split in its histogram.

Of equal gains the first wins: the lowest feature, then the lowest threshold.
"""

import numpy as np

from gbdt_core.arrays import Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.grow.levels import scan_levels
from gbdt_core.grow.records import count_of, draw
from gbdt_core.grow.thresholds import scan_thresholds


@kernel
def find_split(
    histogram: Ints,
    features: Records,
    first: int,
    stop: int,
    index: int,
    rules: np.void,
    node: np.void,
) -> None:
    """Write into `node`, number `index` of its tree, its best split on features `first:stop`."""
    if not can_split(node, rules):
        return
    n_wanted = rules["n_features_tried"]
    for f in range(stop):
        chosen, luck = choose_feature(f, len(features), n_wanted, index, rules)
        n_wanted -= chosen
        if chosen and f >= first:
            feature = features[f]
            cells = histogram[feature["first_cell"] : feature["first_cell"] + feature["n_bins"]]
            if feature["is_category"]:
                scan_levels(cells, f, rules, node)
            else:
                scan_thresholds(cells, f, feature["monotone"], luck, rules, node)


@kernel
def can_split(node: np.void, rules: np.void) -> bool:
    enough_rows = count_of(node["hessian"], rules) >= 2 * rules["min_rows"]
    return bool(enough_rows and node["depth"] < rules["max_depth"])


@kernel
def choose_feature(
    f: int, n_features: int, n_wanted: int, index: int, rules: np.void
) -> tuple[bool, float]:
    """Whether to try feature `f` when `n_wanted` more are to be tried, and a spare random share."""
    lot = draw(~rules["key"], index * n_features + f) * (n_features - f)
    return lot < n_wanted, lot - np.floor(lot)
