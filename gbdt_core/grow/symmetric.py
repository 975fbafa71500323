"""Find one threshold for all the leaves of a level.

Such trees have few parameters, so they overfit little. Only number features are considered.
"""

import numpy as np

from gbdt_core.arrays import Floats, Ints, Records
from gbdt_core.grow.records import weight_of
from gbdt_core.grow.split import choose_feature, gain_of, set_threshold, threshold_steps
from gbdt_core.jit import kernel
from gbdt_core.search import MISSING


@kernel
def find_shared_split(
    histograms: Ints,
    features: Records,
    first: int,
    stop: int,
    nodes: Records,
    rules: np.void,
    scores: Floats,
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
        first_bin, step = threshold_steps(n_bins, luck, rules)
        has_missing = False
        for node in nodes:
            has_missing |= node["left"] == 0 and histograms[node["slot"], start + MISSING, 1] != 0
        for missing_left in range(1 + has_missing):
            gains = scores[0][: n_bins - 1]
            for b in range(len(gains)):
                gains[b] = 0.0
            for node in nodes:
                if node["left"] == 0:
                    cells = histograms[node["slot"]][start : start + n_bins]
                    _add_gains(cells, missing_left, first_bin, step, rules, node, gains)
            for b in range(len(gains)):
                if gains[b] > best["gain"]:
                    best["gain"], best["feature"], best["bin"] = gains[b], f, b
                    best["left_bins"][0] = missing_left


@kernel
def _add_gains(
    cells: Ints,
    missing_left: int,
    first_bin: int,
    step: int,
    rules: np.void,
    node: np.void,
    gains: Floats,
) -> None:
    gradient, hessian = node["gradient"], node["hessian"]
    before = float(gradient) ** 2 / weight_of(hessian, rules)
    mask = (1 << rules["count_bits"]) - 1
    g, h = cells[MISSING, 0] * missing_left, cells[MISSING, 1] * missing_left
    due = MISSING if missing_left else first_bin
    for b in range(len(gains)):
        if b:
            g, h = g + cells[b, 0], h + cells[b, 1]
        if b != due:
            continue
        due = due + step if b else first_bin
        if min(h & mask, (hessian - h) & mask) >= rules["min_rows"]:
            left, right = weight_of(h, rules), weight_of(hessian - h, rules)
            after = (float(g) ** 2 * right + float(gradient - g) ** 2 * left) / (left * right)
            gains[b] += max(after - before, 0.0)


@kernel
def adopt_shared_split(
    histogram: Ints, feature: np.void, shared: np.void, rules: np.void, node: np.void
) -> None:
    """Give a leaf the level's split. Its gain stays 0 where the split would not help."""
    cells = histogram[feature["first_cell"] :]
    missing_left = shared["left_bins"][0] != 0
    set_threshold(cells, shared["feature"], shared["bin"], missing_left, 0.0, rules, node)
    monotone = feature["monotone"] if shared["bin"] else 0
    node["gain"] = gain_of(node["left_gradient"], node["left_hessian"], monotone, rules, node)
