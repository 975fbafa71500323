"""Find a node's best split in its histogram.

Of equal gains the first wins: the lowest feature, then the lowest threshold.
"""

import numpy as np

from gbdt_core.arrays import Floats, Ints, Records
from gbdt_core.bins import OTHER
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.search import MISSING
from gbdt_core.grow.gain import checked_gain, gain_of, parent_of
from gbdt_core.grow.records import count_of, draw, weight_of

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
                _scan_number(cells, f, feature["monotone"], luck, rules, scratch, node)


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
def threshold_gains(
    cells: Ints,
    missing_left: int,
    monotone: float,
    luck: float,
    rules: np.void,
    scratch: Floats,
    node: np.void,
) -> tuple[int, int, int]:
    """Put in `scratch[0]` the gains of the thresholds above the bins `first`, `first + step`, ...

    Returns `first`, `step` and how many they are. Thresholds that leave a side too few rows are
    left out. The running sums are taken first, so that the loop over gains vectorises.
    """
    gains, weights = scratch[0], scratch[1]
    step = max(1, -(-(len(cells) - 2) // rules["n_thresholds"]))
    bits, mask = rules["count_bits"], (1 << rules["count_bits"]) - 1
    fewest, most = rules["min_rows"], count_of(node["hessian"], rules) - rules["min_rows"]
    g, h = cells[MISSING, 0] * missing_left, cells[MISSING, 1] * missing_left
    first = due = 1 + int(luck * step)
    n_found = np.uint64(0)
    for b in range(1, len(cells) - 1):
        g, h = g + cells[np.uint64(b), 0], h + cells[np.uint64(b), 1]
        if b == due:
            due += step
            if h & mask > most:
                break
            if h & mask < fewest:
                first = due
            else:
                gains[n_found], weights[n_found] = g, h >> bits
                n_found += np.uint64(1)
    parent = parent_of(node, rules)
    for i in range(np.int64(n_found)):
        gains[i] = gain_of(gains[i], weights[i], monotone, parent)
    return first, step, int(np.int64(n_found))


@kernel
def _scan_number(
    cells: Ints,
    f: int,
    monotone: float,
    luck: float,
    rules: np.void,
    scratch: Floats,
    node: np.void,
) -> None:
    best, best_bin, best_side = node["gain"], -1, False
    for missing_left in range(1 + (cells[MISSING, 1] != 0)):
        if missing_left:  # first, the missing against all the rest
            gain = checked_gain(cells[MISSING, 0], cells[MISSING, 1], 0.0, rules, node)
            if gain > best:
                best, best_bin, best_side = gain, MISSING, True
        first, step, n = threshold_gains(cells, missing_left, monotone, luck, rules, scratch, node)
        gains = scratch[0][:n]
        if _count_above(gains, best):
            for i in range(n):
                if gains[i] > best:
                    best, best_bin, best_side = gains[i], first + i * step, missing_left == 1
    if best_bin >= 0:
        last_empty = best_bin  # the threshold goes to the middle of the gap above it
        while best_bin and last_empty + 2 < len(cells) and cells[last_empty + 1, 1] == 0:
            last_empty += 1
        set_threshold(cells, f, (best_bin + last_empty) // 2, best_side, best, rules, node)


@kernel
def _count_above(gains: Floats, bar: float) -> int:
    """This loop vectorises, and spares most features the search for their best threshold."""
    count = 0
    for i in range(len(gains)):
        count += gains[i] > bar
    return count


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
            gain = checked_gain(g, h, 0.0, rules, node)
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
    weight = weight_of(node["hessian"], rules)
    mean = node["gradient"] / weight
    prior = _PRIOR_ROWS * weight / count_of(node["hessian"], rules)
    min_rows = max(1, min(rules["min_rows"] // 2, int(_PRIOR_ROWS)))
    n_ranked = 0
    for b in range(len(cells)):
        if b != OTHER and count_of(cells[b, 1], rules) >= min_rows:
            h = weight_of(cells[b, 1], rules)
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
