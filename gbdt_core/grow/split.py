"""Find a node's best split in its histogram.

A split's gain is G²/H of the children less that of the parent. Of equal gains the first wins:
the lowest feature, then the lowest threshold.
"""

import numpy as np

from gbdt_core.arrays import Floats, Ints, Records
from gbdt_core.bins import OTHER
from gbdt_core.grow.records import count_of, draw, weight_of
from gbdt_core.jit import kernel
from gbdt_core.search import MISSING

_NOISE = 1e-13  # a gain below this share of the parent's score is rounding error
_MAX_LEVELS_MOVED = 32  # a split singles out this many levels at most, which limits overfitting
_PRIOR_ROWS = 10.0  # levels are ranked as if each also had this many average rows


@kernel
def find_split(
    histogram: Ints,
    features: Records,
    first: int,
    stop: int,
    index: int,
    rules: np.void,
    scratch: Floats,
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
                _scan_category(cells, f, rules, scratch, node)
            else:
                _scan_number(cells, f, feature["monotone"], luck, rules, node)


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


@kernel
def threshold_steps(n_bins: int, luck: float, rules: np.void) -> tuple[int, int]:
    """The first bin whose upper edge is tried, and the step to the next."""
    step = max(1, -(-(n_bins - 2) // rules["n_thresholds"]))
    return 1 + int(luck * step), step


@kernel
def step_of(gradient: int, hessian: int, node: np.void, rules: np.void) -> float:
    """The Newton step of some of a node's rows, within the node's bounds."""
    return float(min(max(-gradient / weight_of(hessian, rules), node["low"]), node["high"]))


@kernel
def score_of(gradient: int, hessian: int, step: float, rules: np.void) -> float:
    """Twice the loss that `step` saves. For the Newton step this is G²/H."""
    return -step * (2.0 * gradient + step * weight_of(hessian, rules))


@kernel
def gain_of(g: int, h: int, monotone: int, rules: np.void, node: np.void) -> float:
    """The gain of sending left the rows that sum to (g, h); 0 if a rule forbids it."""
    gradient, hessian = node["gradient"], node["hessian"]
    right_g, right_h = gradient - g, hessian - h
    if min(count_of(h, rules), count_of(right_h, rules)) < rules["min_rows"]:
        return 0.0
    if min(h, right_h) >> rules["count_bits"] < rules["min_hessian"]:
        return 0.0
    left_step, right_step = step_of(g, h, node, rules), step_of(right_g, right_h, node, rules)
    if monotone * (right_step - left_step) < 0:
        return 0.0
    before = score_of(gradient, hessian, step_of(gradient, hessian, node, rules), rules)
    after = score_of(g, h, left_step, rules) + score_of(right_g, right_h, right_step, rules)
    return after - before if after - before > _NOISE * abs(before) else 0.0


@kernel
def _scan_number(
    cells: Ints, f: int, monotone: int, luck: float, rules: np.void, node: np.void
) -> None:
    gradient, hessian = node["gradient"], node["hessian"]
    before = score_of(gradient, hessian, step_of(gradient, hessian, node, rules), rules)
    best, best_bin, best_side = node["gain"], -1, False
    first, step = threshold_steps(len(cells), luck, rules)
    has_missing = cells[MISSING, 1] != 0
    for missing_left in range(1 + has_missing):
        g, h = cells[MISSING, 0] * missing_left, cells[MISSING, 1] * missing_left
        if missing_left:  # first, the missing against all the rest
            gain = gain_of(g, h, 0, rules, node)
            if gain > best:
                best, best_bin, best_side = gain, MISSING, True
        bar, due = (before + best) * (1 - _NOISE), first
        for b in range(1, len(cells) - 1):
            g, h = g + cells[b, 0], h + cells[b, 1]
            if b != due:
                continue
            due += step
            # Nearly every threshold fails this bound on its score, which needs no division.
            left, right = weight_of(h, rules), weight_of(hessian - h, rules)
            left_g, right_g = float(g), float(gradient - g)
            if left_g * left_g * right + right_g * right_g * left > bar * left * right:
                gain = gain_of(g, h, monotone, rules, node)
                if gain > best:
                    best, best_bin, best_side = gain, b, missing_left == 1
                    bar = (before + best) * (1 - _NOISE)
    if best_bin >= 0:
        last_empty = best_bin
        while best_bin and last_empty + 2 < len(cells) and cells[last_empty + 1, 1] == 0:
            last_empty += 1
        set_threshold(cells, f, (best_bin + last_empty) // 2, best_side, best, rules, node)


@kernel
def set_threshold(
    cells: Ints, f: int, last: int, missing_left: bool, gain: float, rules: np.void, node: np.void
) -> None:
    """Make `node` send left the bins of a number up to `last`."""
    _start_split(f, last, gain, node)
    for b in range(1, last + 1):
        _send_left(cells, b, node)
    _place_missing(cells, missing_left, rules, node)


@kernel
def _scan_category(cells: Ints, f: int, rules: np.void, scratch: Floats, node: np.void) -> None:
    """Rank the levels by their mean gradient, and try moving either end of that ranking left."""
    keys, ranked = scratch[0], scratch[1]
    n_ranked = _rank_levels(cells, rules, node, keys, ranked)
    best, best_first, best_stop = node["gain"], 0, 0
    for from_top in range(2):
        g = h = 0
        for n_moved in range(1, min(n_ranked, _MAX_LEVELS_MOVED) + 1):
            b = int(ranked[n_ranked - n_moved if from_top else n_moved - 1])
            g, h = g + cells[b, 0], h + cells[b, 1]
            gain = gain_of(g, h, 0, rules, node)
            if gain > best:
                best, best_first = gain, n_ranked - n_moved if from_top else 0
                best_stop = best_first + n_moved
    if best_stop:
        _start_split(f, 0, best, node)
        missing_left = False
        for position in range(best_first, best_stop):
            if ranked[position] == MISSING:
                missing_left = True
            else:
                _send_left(cells, int(ranked[position]), node)
        _place_missing(cells, missing_left, rules, node)


@kernel
def _rank_levels(cells: Ints, rules: np.void, node: np.void, keys: Floats, ranked: Floats) -> int:
    """Sort the bins that hold enough rows to judge; the others always stay right."""
    weight = float(node["hessian"] >> rules["count_bits"])
    mean = node["gradient"] / weight
    prior = _PRIOR_ROWS * weight / count_of(node["hessian"], rules)
    min_rows = max(1, min(rules["min_rows"] // 2, int(_PRIOR_ROWS)))
    n_ranked = 0
    for b in range(len(cells)):
        if b != OTHER and count_of(cells[b, 1], rules) >= min_rows:
            h = float(cells[b, 1] >> rules["count_bits"])
            key, at = (cells[b, 0] - mean * h) / (h + prior), n_ranked
            while at and keys[at - 1] > key:
                keys[at], ranked[at] = keys[at - 1], ranked[at - 1]
                at -= 1
            keys[at], ranked[at] = key, b
            n_ranked += 1
    return n_ranked


@kernel
def _start_split(f: int, last: int, gain: float, node: np.void) -> None:
    node["feature"], node["bin"], node["gain"] = f, last, gain
    node["left_gradient"] = node["left_hessian"] = 0
    for word in range(4):
        node["left_bins"][word] = 0


@kernel
def _send_left(cells: Ints, b: int, node: np.void) -> None:
    node["left_bins"][b >> 6] |= np.uint64(1) << np.uint64(b & 63)
    node["left_gradient"] += cells[b, 0]
    node["left_hessian"] += cells[b, 1]


@kernel
def _place_missing(cells: Ints, missing_left: bool, rules: np.void, node: np.void) -> None:
    """Where the node saw no missing value, later ones follow the heavier child."""
    if cells[MISSING, 1] == 0:
        n_left = count_of(node["left_hessian"], rules)
        missing_left = 2 * n_left >= count_of(node["hessian"], rules)
    if missing_left:
        _send_left(cells, MISSING, node)
