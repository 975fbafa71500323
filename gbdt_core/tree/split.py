"""What a split gains: G²/H of the children less that of the parent, under bounds on their steps."""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bytes, Floats, Ints, Records
from gbdt_core.compute.intrinsics import add_pair, copy_16_bytes, on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING, OTHER
from gbdt_core.tree.params import count_of, draw, hessian_of, to_float

_NOISE = 1e-13  # a gain below this share of the parent's score is rounding error
_HALF = 2.0**32  # what one counts for in the upper half of an int64
_MAX_LEVELS_MOVED = 32  # a split singles out this many levels at most, which limits overfitting
_FREE_LUCK = 6.0  # the best of a number's thresholds is about this lucky too
_LEAST_CREDIT = 0.01  # so that a category is still split where nothing else can be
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
    """Write into `node`, number `index` of its tree, its best split on features `first:stop`."""
    if not can_split(node, params):
        return
    n_wanted = params["n_features_tried"]
    for f in range(stop):
        chosen, luck = choose_feature(f, len(features), n_wanted, index, params)
        n_wanted -= chosen
        if chosen and f >= first:
            feature = features[f]
            cells = histogram[feature["first_bin"] : feature["first_bin"] + feature["n_bins"]]
            if feature["is_category"]:
                scan_levels(cells, f, params, node)
            else:
                scan_thresholds(cells, f, feature["monotone"], luck, params, node)


@kernel
def find_shared_split(
    histograms: Ints,
    features: Records,
    first: int,
    stop: int,
    nodes: Records,
    params: np.void,
    best: np.void,
) -> None:
    """Write into `best` the threshold on features `first:stop` that gains most over all leaves."""
    best["gain"] = 0.0
    n_wanted = params["n_features_tried"]
    for f in range(stop):
        chosen, luck = choose_feature(f, len(features), n_wanted, len(nodes), params)
        n_wanted -= chosen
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
                if node["left"] == 0:
                    cells = histograms[node["slot"]][start : start + n_bins]
                    _add_gains(
                        cells, missing_left, features[f]["monotone"], luck, params, node, gains
                    )
            for b in range(len(gains)):
                if gains[b] > best["gain"]:
                    best["gain"], best["feature"], best["bin"] = gains[b], f, b
                    best["left_bins"][0] = missing_left


@kernel
def adopt_shared_split(
    histogram: Ints, feature: np.void, shared: np.void, params: np.void, node: np.void
) -> None:
    """Give a leaf the level's split. Its gain stays 0 where the split would not help."""
    cells = histogram[feature["first_bin"] :]
    missing_left = shared["left_bins"][0] != 0
    set_threshold(cells, shared["feature"], shared["bin"], missing_left, 0.0, params, node)
    monotone = feature["monotone"] if shared["bin"] else 0.0
    node["gain"] = checked_gain(node["left_gradient"], node["left_hessian"], monotone, params, node)


@kernel
def can_split(node: np.void, params: np.void) -> bool:
    enough_rows = count_of(node["hessian"], params) >= 2 * params["min_rows"]
    return bool(enough_rows and node["depth"] < params["max_depth"])


@kernel
def choose_feature(
    f: int, n_features: int, n_wanted: int, index: int, params: np.void
) -> tuple[bool, float]:
    """Whether to try feature `f` when `n_wanted` more are to be tried, and a spare random share."""
    lot = draw(~params["key"], index * n_features + f) * (n_features - f)
    return lot < n_wanted, lot - np.floor(lot)


class Parent(NamedTuple):
    """A node and its params as plain floats, which a loop over thresholds can keep in registers."""

    gradient: float
    weight: float
    l2: float
    min_weight: float
    low: float
    high: float


@kernel
def parent_of(node: np.void, params: np.void) -> Parent:
    gradient, weight = float(node["gradient"]), hessian_of(node["hessian"], params)
    return Parent(gradient, weight, params["l2"], params["min_hessian"], node["low"], node["high"])


@kernel
def step_of(gradient: float, weight: float, parent: Parent) -> float:
    """The Newton step of some of a node's rows, within the node's bounds."""
    step = -gradient / (weight + parent.l2)
    step = step if step > parent.low else parent.low
    return step if step < parent.high else parent.high


@kernel
def _step_and_score(gradient: float, weight: float, parent: Parent) -> tuple[float, float]:
    """The score is twice the loss that the step saves; within bounds, that is G²/H."""
    step = step_of(gradient, weight, parent)
    return step, -step * (2.0 * gradient + step * (weight + parent.l2))


@kernel
def gain_of(gradient: float, weight: float, monotone: float, parent: Parent) -> float:
    """The gain of sending left the rows with these sums; 0 if a rule forbids it. No branches."""
    _, before = _step_and_score(parent.gradient, parent.weight, parent)
    left_step, left = _step_and_score(gradient, weight, parent)
    right_step, right = _step_and_score(parent.gradient - gradient, parent.weight - weight, parent)
    gain = left + right - before
    heavy = (weight >= parent.min_weight) & (parent.weight - weight >= parent.min_weight)
    allowed = heavy & (monotone * (right_step - left_step) >= 0) & (gain > _NOISE * abs(before))
    return gain if allowed else 0.0


@kernel
def checked_gain(g: int, h: int, monotone: float, params: np.void, node: np.void) -> float:
    """The same for a fixed-point pair, and 0 too if a side has too few rows."""
    if min(count_of(h, params), count_of(node["hessian"] - h, params)) < params["min_rows"]:
        return 0.0
    return gain_of(float(g), hessian_of(h, params), monotone, parent_of(node, params))


@kernel
def may_beat(pairs: Ints, bar: float, params: np.void, parent: Parent) -> bool:
    """False only if none of some left sides' `pairs` (g, h, g, h, ...) gains more than `bar`.

    With T the weight of both sides and p the left one's share of it, their scores add up to at most
    (G² + (g − pG)² / p(1 − p)) / T. This is tested without division, in float32, on the integers'
    upper halves. `doubt` and `slack` cover what that loses, so the answer errs toward True.
    """
    _, before = _step_and_score(parent.gradient, parent.weight, parent)
    total, f32 = parent.weight + 2 * parent.l2, np.float32
    needed = f32(max((bar + before) * total - parent.gradient**2, 0.0) / _HALF**2 * (1 - 1e-5))
    per_unit, least = f32(_HALF / (1 << params["count_bits"]) / total), f32(parent.l2 / total)
    gradient, doubt = f32(parent.gradient / _HALF), per_unit + f32(1e-6)
    slack, whole, found = f32(1) + abs(gradient) * doubt, f32(1) - doubt, False
    for i in range(len(pairs) // 2):
        share = f32(np.int32(pairs[2 * i + 1] >> 32)) * per_unit + least
        excess = abs(f32(np.int32(pairs[2 * i] >> 32)) - share * gradient) + slack
        found |= not excess * excess <= needed * share * (whole - share)
    return found


@kernel
def scan_thresholds(
    cells: Ints, f: int, monotone: float, luck: float, params: np.void, node: np.void
) -> None:
    """Give `node` the best threshold of feature `f`, if that beats the split that it has."""
    best, best_bin, best_side = node["gain"], -1, False
    gains = on_stack(256, np.float64)
    for missing_left in range(1 + (cells[MISSING, 1] != 0)):
        if missing_left:  # first, the missing against all the rest
            gain = checked_gain(cells[MISSING, 0], cells[MISSING, 1], 0.0, params, node)
            if gain > best:
                best, best_bin, best_side = gain, MISSING, True
        first, step, n = threshold_gains(
            cells, missing_left, monotone, luck, best, params, node, gains
        )
        top = _first_highest(gains[:n])
        if n and gains[top] > best:
            best, best_bin, best_side = gains[top], first + top * step, missing_left == 1
    if best_bin >= 0:
        last_empty = best_bin  # the threshold goes to the middle of the gap above it
        while best_bin and last_empty + 2 < len(cells) and cells[last_empty + 1, 1] == 0:
            last_empty += 1
        set_threshold(cells, f, (best_bin + last_empty) // 2, best_side, best, params, node)


@kernel
def threshold_gains(
    cells: Ints,
    missing_left: int,
    monotone: float,
    luck: float,
    bar: float,
    params: np.void,
    node: np.void,
    gains: Floats,
) -> tuple[int, int, int]:
    """Write the `gains` of the thresholds above the bins `first`, `first + step`, ...

    Returns `first`, `step` and how many they are: none, if none can beat `bar`. Thresholds that
    leave a side too few rows are left out. Running sums are taken first, so the rest vectorises.
    """
    running, n = on_stack(512, np.int64), len(cells) - 2
    _accumulate(cells, missing_left, running)
    step = max(1, -(-n // params["n_thresholds"]))
    skipped = int(luck * step)
    if step > 1:
        n = -((skipped - n) // step)
        for i in range(n):
            copy_16_bytes(running, skipped + i * step, running, i)
    most_rows = count_of(node["hessian"], params) - params["min_rows"]
    start = _first_with(params["min_rows"], running, n, params)
    running = running[2 * start : 2 * _first_with(most_rows + 1, running, n, params)]

    parent = parent_of(node, params)
    n = len(running) // 2 if bar == 0 or may_beat(running, bar, params, parent) else 0
    for i in range(n):
        gradient, weight = to_float(running[2 * i]), hessian_of(running[2 * i + 1], params)
        gains[i] = gain_of(gradient, weight, monotone, parent)
    return 1 + skipped + start * step, step, n


@kernel
def _add_gains(
    cells: Ints,
    missing_left: int,
    monotone: float,
    luck: float,
    params: np.void,
    node: np.void,
    totals: Floats,
) -> None:
    """Add one leaf's gains to the level's `totals[bin]`."""
    gains = on_stack(256, np.float64)
    first, step, n = threshold_gains(cells, missing_left, monotone, luck, 0.0, params, node, gains)
    for i in range(n):
        totals[np.uint64(first + i * step)] += gains[i]
    if missing_left:
        totals[MISSING] += checked_gain(cells[MISSING, 0], cells[MISSING, 1], 0.0, params, node)


@kernel
def _accumulate(cells: Ints, missing_left: int, running: Ints) -> None:
    """Write end to end the pair that goes left of each threshold."""
    total, between = on_stack(2, np.int64), cells.reshape(-1)[2:]
    total[0], total[1] = cells[MISSING, 0] * missing_left, cells[MISSING, 1] * missing_left
    for i in range(len(cells) - 2):
        add_pair(total, 0, between[2 * i], between[2 * i + 1])
        copy_16_bytes(total, 0, running, i)


@kernel
def _first_with(n_rows: int, running: Ints, size: int, params: np.void) -> int:
    """The first of `size` running pairs that counts `n_rows`, by bisection without branches."""
    first = 0
    while size > 1:
        half = size // 2
        first += half * (count_of(running[np.uint64(2 * (first + half) - 1)], params) < n_rows)
        size -= half
    return first + (size == 1 and count_of(running[2 * first + 1], params) < n_rows)


@kernel
def _first_highest(gains: Floats) -> int:
    """Gains are never negative, so their bits order as integers, whose maximum vectorises."""
    bits, highest = gains.view(np.int64), 0
    for i in range(len(bits)):
        highest = max(highest, bits[i])
    for i in range(len(bits)):
        if bits[i] == highest:
            return i
    return 0


@kernel
def scan_levels(cells: Ints, f: int, params: np.void, node: np.void) -> None:
    """Rank the levels by their mean gradient, and try moving either end of that ranking left."""
    ranked = on_stack(256, np.uint8)
    n_ranked = _rank_levels(cells, params, node, ranked)
    best, best_first, best_stop = node["gain"], 0, 0
    for from_top in range(2):
        g = h = 0
        for n_moved in range(1, min(n_ranked, _MAX_LEVELS_MOVED) + 1):
            b = ranked[n_ranked - n_moved if from_top else n_moved - 1]
            g, h = g + cells[b, 0], h + cells[b, 1]
            gain = checked_gain(g, h, 0.0, params, node)
            if gain > best:
                gain = max(gain - _lucky_gain(n_moved, n_ranked, params), gain * _LEAST_CREDIT)
            if gain > best:
                best, best_first = gain, n_ranked - n_moved if from_top else 0
                best_stop = best_first + n_moved
    if best_stop:
        start_split(f, 0, best, node)
        missing_left = False
        for position in range(best_first, best_stop):
            if ranked[position] == MISSING:
                missing_left = True
            else:
                send_left(cells, int(ranked[position]), node)
        place_missing(cells, missing_left, params, node)


@kernel
def _lucky_gain(n_moved: int, n_ranked: int, params: np.void) -> float:
    """What one end of the ranking would gain if all levels differed by chance alone.

    Their means are then normal, and the share p at one end gains n φ(Φ⁻¹(p))² / p(1 − p) times
    what a blind split does. The power below is close to that.
    """
    share = n_moved / n_ranked
    luck = n_ranked * 2 / np.pi * (4 * share * (1 - share)) ** (2 / 3) - _FREE_LUCK
    return float(luck * params["noise"]) if luck > 0 else 0.0


@kernel
def _rank_levels(cells: Ints, params: np.void, node: np.void, ranked: Bytes) -> int:
    """Sort the bins that hold enough rows to judge; the others always stay right.

    A key is a float32 as an integer that orders alike, with the bin in its last byte. No two are
    equal, so a key's place is the count of lower ones: more steps than a sort, but they vectorise.
    """
    min_rows = max(1, min(params["min_rows"] // 2, int(_PRIOR_ROWS)))
    keys, n = on_stack(256, np.int32), 0
    for b in range(len(cells)):
        keys[np.uint64(n)] = b
        n += (b != OTHER) & (count_of(cells[b, 1], params) >= min_rows)
    weight = hessian_of(node["hessian"], params)
    mean = node["gradient"] / weight
    prior = _PRIOR_ROWS * weight / count_of(node["hessian"], params)
    for i in range(n):
        b = keys[i] & 255
        h = hessian_of(cells[b, 1], params)
        bits = np.float32((cells[b, 0] - mean * h) / (h + prior)).view(np.int32)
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
def set_threshold(
    cells: Ints,
    f: int,
    last: int,
    missing_left: bool,
    gain: float,
    params: np.void,
    node: np.void,
) -> None:
    """Make `node` send left the bins of a number up to `last`."""
    start_split(f, last, gain, node)
    g = h = 0
    for b in range(1, last + 1):
        g, h = g + cells[b, 0], h + cells[b, 1]
    node["left_gradient"], node["left_hessian"] = g, h
    for word in range(last // 64 + 1):
        node["left_bins"][word] = ~np.uint64(0) >> np.uint64(max(0, 64 * word + 63 - last))
    node["left_bins"][0] ^= np.uint64(1) << np.uint64(MISSING)
    place_missing(cells, missing_left, params, node)


@kernel
def start_split(f: int, last: int, gain: float, node: np.void) -> None:
    node["feature"], node["bin"], node["gain"] = f, last, gain
    node["left_gradient"] = node["left_hessian"] = 0
    for word in range(4):
        node["left_bins"][word] = 0


@kernel
def send_left(cells: Ints, b: int, node: np.void) -> None:
    node["left_bins"][b >> 6] |= np.uint64(1) << np.uint64(b & 63)
    node["left_gradient"] += cells[b, 0]
    node["left_hessian"] += cells[b, 1]


@kernel
def place_missing(cells: Ints, missing_left: bool, params: np.void, node: np.void) -> None:
    """Where the node saw no missing value, later ones follow the heavier child."""
    if cells[MISSING, 1] == 0:
        n_left = count_of(node["left_hessian"], params)
        missing_left = 2 * n_left >= count_of(node["hessian"], params)
    if missing_left:
        send_left(cells, MISSING, node)
