"""Find a node's best split in its histogram.

A split's gain is G²/H of the children less that of the parent, where G sums gradients and H sums
hessians and the L2 penalty. The L1 penalty moves G toward zero. The gain is lower where a Newton
step meets the node's bounds. Of equal gains the first wins: the lowest feature, then the lowest
threshold.

On a number, every bin up to a threshold goes left. On a category, a set of its levels does. In a
symmetric tree all the leaves of a level share one threshold. Such trees have few parameters, so
they overfit little; they split only on numbers.

All sums and gains are in the tree's fixed-point units. `bins` is one feature's part [bin, 2] of a
histogram, `node` a `NODE` record, and `params` a `TREE_PARAMS` record.
"""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bytes, Floats, Ints, Records
from gbdt_core.compute.intrinsics import add_pair, copy_16_bytes, on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING, OTHER
from gbdt_core.tree.params import count_of, hessian_of, random_uniform, to_float

_ROUNDING_ERROR = 1e-13  # a gain below this share of the parent's score is rounding error
_UPPER_UNIT = 2.0**32  # what one counts for in the upper half of an int64
_MAX_LEVELS_MOVED = 32  # a split singles out this many levels at most, which limits overfitting
_FREE_CHANCE_GAIN = 6.0  # not deducted: a number's best threshold gains about this by chance too
_MIN_GAIN_SHARE = 0.01  # always kept, so that a category is still split where nothing else can be
_PRIOR_ROWS = 10.0  # levels are ranked as if each also had this many average rows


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
                _scan_levels(bins, f, params, node)
            else:
                _scan_thresholds(bins, f, feature["monotone"], offset, params, node)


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
                    _add_gains(
                        bins, missing_left, features[f]["monotone"], offset, params, node, gains
                    )
            for b in range(len(gains)):
                if gains[b] > best["gain"]:
                    best["gain"], best["feature"], best["bin"] = gains[b], f, b
                    best["left_bins"][0] = missing_left


@kernel
def apply_symmetric_split(
    histogram: Ints, feature: np.void, best: np.void, params: np.void, node: np.void
) -> None:
    """Give the leaf `node` its level's `best` split, with a gain of 0 if that would not help it."""
    bins = histogram[feature["first_bin"] :]
    missing_left = best["left_bins"][0] != 0
    _set_threshold(bins, best["feature"], best["bin"], missing_left, 0.0, params, node)
    monotone = feature["monotone"] if best["bin"] else 0.0
    gain = _checked_gain(node["left_gradient"], node["left_hessian"], monotone, params, node)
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
    (for_tree, for_node), n_left = wanted, n_features - f
    if for_tree < n_left and random_uniform(~params["seed"], -1 - f) * n_left >= for_tree:
        return False, 0.0, wanted
    drawn = random_uniform(~params["seed"], index * n_features + f) * for_tree
    return drawn < for_node, drawn - np.floor(drawn), (for_tree - 1, for_node - (drawn < for_node))


@kernel
def _may_interact(feature: np.void, node: np.void) -> bool:
    """Return whether `interactions` lets a feature join those on the path to `node`."""
    is_same_column = node["column"] == feature["column"]
    return bool(node["sets"] & feature["sets"] or node["depth"] == 0 or is_same_column)


class Parent(NamedTuple):
    """A node's sums and limits as floats, which a loop over thresholds can keep in registers."""

    gradient: float
    hessian: float
    l1: float
    l2: float
    min_gain: float
    min_hessian: float
    low: float
    high: float


@kernel
def as_parent(node: np.void, params: np.void) -> Parent:
    """Return the sums and limits of a `NODE` record as a `Parent`."""
    gradient, hessian = float(node["gradient"]), hessian_of(node["hessian"], params)
    l1, l2, least = params["l1"], params["l2"], params["min_hessian"]
    return Parent(gradient, hessian, l1, l2, params["min_gain"], least, node["low"], node["high"])


@kernel
def newton_step(gradient: float, hessian: float, parent: Parent) -> float:
    """Return the Newton step -G/H for the sums of some of a node's rows, within its bounds."""
    penalty = gradient if gradient < parent.l1 else parent.l1
    penalty = penalty if penalty > -parent.l1 else -parent.l1
    step = (penalty - gradient) / (hessian + parent.l2)
    step = step if step > parent.low else parent.low
    return step if step < parent.high else parent.high


@kernel
def _step_and_score(gradient: float, hessian: float, parent: Parent) -> tuple[float, float]:
    """Return the Newton step and twice the loss that it saves, which within bounds is G²/H."""
    step = newton_step(gradient, hessian, parent)
    saved = -step * (2.0 * gradient + step * (hessian + parent.l2))
    return step, saved - 2.0 * parent.l1 * abs(step)


@kernel
def split_gain(gradient: float, hessian: float, monotone: float, parent: Parent) -> float:
    """Return the gain of sending left the rows with these sums, or 0 if a constraint forbids it.

    It has no branches, so that a loop over thresholds vectorises.
    """
    right_gradient, right_hessian = parent.gradient - gradient, parent.hessian - hessian
    _, before = _step_and_score(parent.gradient, parent.hessian, parent)
    left_step, left = _step_and_score(gradient, hessian, parent)
    right_step, right = _step_and_score(right_gradient, right_hessian, parent)
    gain = left + right - before
    enough_hessian = (hessian >= parent.min_hessian) & (right_hessian >= parent.min_hessian)
    in_order = monotone * (right_step - left_step) >= 0
    allowed = (
        enough_hessian & in_order & (gain > max(_ROUNDING_ERROR * abs(before), parent.min_gain))
    )
    return gain if allowed else 0.0


@kernel
def _checked_gain(g: int, h: int, monotone: float, params: np.void, node: np.void) -> float:
    """Return `split_gain` for a fixed-point pair, or 0 if either side has too few rows."""
    if min(count_of(h, params), count_of(node["hessian"] - h, params)) < params["min_rows"]:
        return 0.0
    return split_gain(float(g), hessian_of(h, params), monotone, as_parent(node, params))


@kernel
def may_beat(pairs: Ints, to_beat: float, params: np.void, parent: Parent) -> bool:
    """Return False only if no left side in `pairs` (g, h, g, h, ...) gains more than `to_beat`.

    With T the hessian of both sides and p the left one's share of it, their scores add up to at
    most (G² + (g − pG)² / p(1 − p)) / T. This is tested without division, in float32, on the
    integers' upper halves. The two error terms cover what that loses, so the answer errs toward
    True.
    """
    _, before = _step_and_score(parent.gradient, parent.hessian, parent)
    total, f32 = parent.hessian + 2 * parent.l2, np.float32
    needed = f32(
        max((to_beat + before) * total - parent.gradient**2, 0.0) / _UPPER_UNIT**2 * (1 - 1e-5)
    )
    per_unit, least = f32(_UPPER_UNIT / (1 << params["count_bits"]) / total), f32(parent.l2 / total)
    gradient, share_error = f32(parent.gradient / _UPPER_UNIT), per_unit + f32(1e-6)
    excess_error, whole, found = f32(1) + abs(gradient) * share_error, f32(1) - share_error, False
    for i in range(len(pairs) // 2):
        share = f32(np.int32(pairs[2 * i + 1] >> 32)) * per_unit + least
        excess = abs(f32(np.int32(pairs[2 * i] >> 32)) - share * gradient) + excess_error
        found |= not excess * excess <= needed * share * (whole - share)
    return found


@kernel
def _scan_thresholds(
    bins: Ints, f: int, monotone: float, offset: float, params: np.void, node: np.void
) -> None:
    """Give `node` the best threshold of feature `f`, if that beats the split that it has."""
    best, best_bin, best_side = node["gain"], -1, False
    gains = on_stack(256, np.float64)
    for missing_left in range(1 + (bins[MISSING, 1] != 0)):
        if missing_left:  # first try the missing values against all the rest
            gain = _checked_gain(bins[MISSING, 0], bins[MISSING, 1], 0.0, params, node)
            if gain > best:
                best, best_bin, best_side = gain, MISSING, True
        first, step, n = _threshold_gains(
            bins, missing_left, monotone, offset, best, params, node, gains
        )
        top = _first_highest(gains[:n])
        if n and gains[top] > best:
            best, best_bin, best_side = gains[top], first + top * step, missing_left == 1
    if best_bin >= 0:
        last_empty = best_bin  # the threshold goes to the middle of the gap above it
        while best_bin and last_empty + 2 < len(bins) and bins[last_empty + 1, 1] == 0:
            last_empty += 1
        _set_threshold(bins, f, (best_bin + last_empty) // 2, best_side, best, params, node)


@kernel
def _threshold_gains(
    bins: Ints,
    missing_left: int,
    monotone: float,
    offset: float,
    to_beat: float,
    params: np.void,
    node: np.void,
    gains: Floats,
) -> tuple[int, int, int]:
    """Write the `gains` of the thresholds above the bins `first`, `first + step`, and so on.

    Return `first`, `step` and the number of gains, which is 0 if none can exceed `to_beat`.
    Thresholds that leave a side too few rows are left out. Running sums are taken first, so that
    the rest vectorises.
    """
    running, n = on_stack(512, np.int64), len(bins) - 2
    _accumulate(bins, missing_left, running)
    step = max(1, -(-n // params["n_thresholds"]))
    skipped = int(offset * step)
    if step > 1:
        n = -((skipped - n) // step)
        for i in range(n):
            copy_16_bytes(running, skipped + i * step, running, i)
    most_rows = count_of(node["hessian"], params) - params["min_rows"]
    start = _first_with(params["min_rows"], running, n, params)
    running = running[2 * start : 2 * _first_with(most_rows + 1, running, n, params)]

    parent = as_parent(node, params)
    n = len(running) // 2 if to_beat == 0 or may_beat(running, to_beat, params, parent) else 0
    for i in range(n):
        gradient, hessian = to_float(running[2 * i]), hessian_of(running[2 * i + 1], params)
        gains[i] = split_gain(gradient, hessian, monotone, parent)
    return 1 + skipped + start * step, step, n


@kernel
def _add_gains(
    bins: Ints,
    missing_left: int,
    monotone: float,
    offset: float,
    params: np.void,
    node: np.void,
    totals: Floats,
) -> None:
    """Add one leaf's gains to the level's `totals[bin]`."""
    gains = on_stack(256, np.float64)
    first, step, n = _threshold_gains(
        bins, missing_left, monotone, offset, 0.0, params, node, gains
    )
    for i in range(n):
        totals[np.uint64(first + i * step)] += gains[i]
    if missing_left:
        totals[MISSING] += _checked_gain(bins[MISSING, 0], bins[MISSING, 1], 0.0, params, node)


@kernel
def _accumulate(bins: Ints, missing_left: int, running: Ints) -> None:
    """Write into `running`, end to end, the pair of sums that goes left of each threshold."""
    total, between = on_stack(2, np.int64), bins.reshape(-1)[2:]
    total[0], total[1] = bins[MISSING, 0] * missing_left, bins[MISSING, 1] * missing_left
    for i in range(len(bins) - 2):
        add_pair(total, 0, between[2 * i], between[2 * i + 1])
        copy_16_bytes(total, 0, running, i)


@kernel
def _first_with(n_rows: int, running: Ints, size: int, params: np.void) -> int:
    """Return the first of `size` running pairs with at least `n_rows` rows, by bisection."""
    first = 0
    while size > 1:  # no branch inside, so none is mispredicted
        half = size // 2
        first += half * (count_of(running[np.uint64(2 * (first + half) - 1)], params) < n_rows)
        size -= half
    return first + (size == 1 and count_of(running[2 * first + 1], params) < n_rows)


@kernel
def _first_highest(gains: Floats) -> int:
    """Return the index of the first highest gain.

    Gains are never negative, so their bits order as integers, whose maximum vectorises.
    """
    bits, highest = gains.view(np.int64), 0
    for i in range(len(bits)):
        highest = max(highest, bits[i])
    for i in range(len(bits)):
        if bits[i] == highest:
            return i
    return 0


@kernel
def _scan_levels(bins: Ints, f: int, params: np.void, node: np.void) -> None:
    """Give `node` the best set of levels of feature `f`, if that beats the split that it has.

    Levels are ranked by their mean gradient, and either end of the ranking may go left. The gain is
    reduced by what random levels would gain, so that features with many levels are not favoured.
    """
    ranked = on_stack(256, np.uint8)
    n_ranked = _rank_levels(bins, params, node, ranked)
    best, best_first, best_stop = node["gain"], 0, 0
    for from_top in range(2):
        g = h = 0
        for n_moved in range(1, min(n_ranked, _MAX_LEVELS_MOVED) + 1):
            b = ranked[n_ranked - n_moved if from_top else n_moved - 1]
            g, h = g + bins[b, 0], h + bins[b, 1]
            gain = _checked_gain(g, h, 0.0, params, node)
            if gain > best:
                gain = max(gain - _chance_gain(n_moved, n_ranked, params), gain * _MIN_GAIN_SHARE)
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
                _send_left(bins, int(ranked[position]), node)
        _place_missing(bins, missing_left, params, node)


@kernel
def _chance_gain(n_moved: int, n_ranked: int, params: np.void) -> float:
    """Return what one end of the ranking would gain if all levels differed by chance alone.

    Their means are then normal, and the share p at one end gains n φ(Φ⁻¹(p))² / p(1 − p) times what
    a random split does. The power below is close to that.
    """
    share = n_moved / n_ranked
    gain = n_ranked * 2 / np.pi * (4 * share * (1 - share)) ** (2 / 3) - _FREE_CHANCE_GAIN
    return float(gain * params["chance_gain"]) if gain > 0 else 0.0


@kernel
def _rank_levels(bins: Ints, params: np.void, node: np.void, ranked: Bytes) -> int:
    """Write the bins into `ranked` in order of mean gradient, and return how many there are.

    Bins with too few rows to judge are left out, and always go right. A sort key is a float32 as an
    integer that orders alike, with the bin in its last byte. No two are equal, so a key's place is
    the count of lower ones. That takes more steps than a sort, but they vectorise.
    """
    min_rows = max(1, min(params["min_rows"] // 2, int(_PRIOR_ROWS)))
    keys, n = on_stack(256, np.int32), 0
    for b in range(len(bins)):
        keys[np.uint64(n)] = b
        n += (b != OTHER) & (count_of(bins[b, 1], params) >= min_rows)
    hessian = hessian_of(node["hessian"], params)
    mean = node["gradient"] / hessian
    prior = _PRIOR_ROWS * hessian / count_of(node["hessian"], params)
    for i in range(n):
        b = keys[i] & 255
        h = hessian_of(bins[b, 1], params)
        bits = np.float32((bins[b, 0] - mean * h) / (h + prior)).view(np.int32)
        keys[i] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) & ~255 | b
    padded = -(-n // 32) * 32
    for i in range(n, padded):
        keys[i] = 0x7FFFFFFF
    for i in range(n):
        place = np.int32(0)
        for j in range(padded):
            place = np.int32(place + (keys[j] < keys[i]))
        ranked[np.uint64(place)] = keys[i] & 255
    return n


@kernel
def _set_threshold(
    bins: Ints, f: int, last: int, missing_left: bool, gain: float, params: np.void, node: np.void
) -> None:
    """Make `node` send left the bins up to `last` of the numeric feature `f`."""
    _start_split(f, last, gain, node)
    g = h = 0
    for b in range(1, last + 1):
        g, h = g + bins[b, 0], h + bins[b, 1]
    node["left_gradient"], node["left_hessian"] = g, h
    for word in range(last // 64 + 1):
        node["left_bins"][word] = ~np.uint64(0) >> np.uint64(max(0, 64 * word + 63 - last))
    node["left_bins"][0] ^= np.uint64(1) << np.uint64(MISSING)
    _place_missing(bins, missing_left, params, node)


@kernel
def _start_split(f: int, last: int, gain: float, node: np.void) -> None:
    node["feature"], node["bin"], node["gain"] = f, last, gain
    node["left_gradient"] = node["left_hessian"] = 0
    for word in range(4):
        node["left_bins"][word] = 0


@kernel
def _send_left(bins: Ints, b: int, node: np.void) -> None:
    node["left_bins"][b >> 6] |= np.uint64(1) << np.uint64(b & 63)
    node["left_gradient"] += bins[b, 0]
    node["left_hessian"] += bins[b, 1]


@kernel
def _place_missing(bins: Ints, missing_left: bool, params: np.void, node: np.void) -> None:
    """Choose the side of missing values. If the node saw none, it is the one with more rows."""
    if bins[MISSING, 1] == 0:
        n_left = count_of(node["left_hessian"], params)
        missing_left = 2 * n_left >= count_of(node["hessian"], params)
    if missing_left:
        _send_left(bins, MISSING, node)
