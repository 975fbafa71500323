"""Find a node's best split by the rules of LightGBM or XGBoost, for `gbdt_core.compat`.

Our own trees never come here: `split` has their search. Both libraries put a feature's bins in
some order, and try moving the first few to one side, while the others stay with the missing values.
They differ from us in where a threshold lies within a gap, in how levels are ranked and penalised,
and in which features are tried. LightGBM also estimates a side's rows from its hessians.

`bins` is one feature's part [bin, 2] of a histogram, `node` is a `NODE` record, and `params` is a
`TREE_PARAMS` record.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Bools, Bytes, Ints, Records
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING, OTHER
from gbdt_core.tree.gain import Parent, as_parent, may_beat, newton_step
from gbdt_core.tree.params import (
    LIGHTGBM,
    count_of,
    hessian_of,
    is_drawn_for_tree,
    random_uniform,
)
from gbdt_core.tree.sides import send_left, start_split
from gbdt_core.tree.split import can_split, may_interact

_ROUNDING_ERROR = 1e-13  # as in `gain`
_TINY = 1e-300  # keeps a quotient of two zeros from being NaN
_LOWEST_BIN = MISSING + 1  # of a number
_NO_BIN: Any = np.int64(0)  # typed, since Numba would compile the callee again for a literal


class _Leaf(NamedTuple):
    """What the search needs of the leaf that it would split."""

    sums: Parent  # with no bounds but `max_step`
    step: float  # its own value, toward which its children are smoothed
    score: float  # twice the loss that it saves unsplit
    rows_per_hessian: float  # 0 for XGBoost, which sets no limit on rows


class _Move(NamedTuple):
    """How the first bins of an order are moved away from the others."""

    goes_left: bool
    monotone: float
    min_group_rows: float  # between two tries, and among the rows that stay
    n_rows_before: float  # that count as moved from the start


@kernel
def find_peer_split(
    histogram: Ints,
    features: Records,
    first: int,
    stop: int,
    index: int,
    params: np.void,
    nodes: Records,
    is_splittable: Bools,
) -> None:
    """Write into `nodes[index]` its best split on `features[first:stop]`, and the children's steps.

    LightGBM gives up a feature below a node at which it gained nothing. `is_splittable`
    [node, feature] keeps track of that.
    """
    node = nodes[index]
    if not can_split(node, params) or count_of(node["hessian"], params) < 2:
        return
    is_lightgbm = params["peer"] == LIGHTGBM
    step = _inherit_step(nodes, index, features, params)
    leaf = _as_leaf(node, step, np.False_, 0.0, params)
    wanted = params["n_features_in_tree"], params["n_features_in_level"], params["n_features_tried"]
    for f in range(stop):
        is_tried, wanted = _choose_feature(f, len(features), wanted, index, node["depth"], params)
        if f < first:
            continue
        feature = features[f]
        if is_lightgbm:
            is_splittable[index, f] = index == 0 or is_splittable[node["parent"], f]
            is_allowed = is_splittable[index, f] and (node["sets"] & feature["sets"]) != 0
        else:
            is_allowed = may_interact(feature, node)
        if not (is_tried and is_allowed):
            continue
        bins = histogram[feature["first_bin"] : feature["first_bin"] + feature["n_bins"]]
        if not feature["is_category"]:
            is_splittable[index, f] = _scan_thresholds(bins, feature, f, leaf, params, node)
        elif len(bins) - (OTHER + 1) < params["one_hot_below"]:
            is_splittable[index, f] = _scan_single_levels(bins, f, step, params, node)
        else:
            is_splittable[index, f] = _scan_ranked_levels(bins, f, step, params, node)
    node["priority"] = node["gain"]


@kernel
def _inherit_step(nodes: Records, index: int, features: Records, params: np.void) -> float:
    """Return the step that its parent's split gave a node, and set its monotone bounds by that."""
    node = nodes[index]
    if index == 0:
        root = as_parent(node, params)
        return newton_step(root.gradient, root.hessian, root)
    parent = nodes[node["parent"]]
    is_left = index == parent["left"]
    step: float = parent["left_step"] if is_left else parent["right_step"]
    node["low"], node["high"] = parent["low"], parent["high"]
    if features[parent["feature"]]["monotone"]:
        middle = (parent["left_step"] + parent["right_step"]) / 2
        if step < middle:
            node["high"] = middle
        else:
            node["low"] = middle
    return step


@kernel
def _choose_feature(
    f: int, n_features: int, wanted: tuple[int, int, int], index: int, depth: int, params: np.void
) -> tuple[bool, tuple[int, int, int]]:
    """Return whether node `index` tries feature `f`, and what is `wanted` after it.

    `wanted` says how many more features the tree draws, its level of those, and the node of these.
    """
    for_tree, for_level, for_node = wanted
    if not is_drawn_for_tree(f, n_features, for_tree, params):
        return False, wanted
    seed = ~params["seed"]
    if random_uniform(seed, -1 - f - (depth + 1) * n_features) * for_tree >= for_level:
        return False, (for_tree - 1, for_level, for_node)
    is_tried = random_uniform(seed, index * n_features + f) * for_level < for_node
    return is_tried, (for_tree - 1, for_level - 1, for_node - is_tried)


@kernel
def _as_leaf(
    node: np.void, step: float, keeps_step: bool | np.bool_, further_l2: float, params: np.void
) -> _Leaf:
    """Describe a node whose value is `step`, and whose children are penalised by `further_l2` more.

    LightGBM works the value out afresh to score the node, unless it `keeps_step`, as it does
    for a category under path smoothing.
    """
    own = as_parent(node, params)
    limit = params["max_step"]
    gradient, hessian = own.gradient, own.hessian
    limits = own.min_gain, own.min_hessian, -limit, limit
    scored_step = step
    rows_per_hessian = 0.0
    if params["peer"] == LIGHTGBM:
        n_rows = float(count_of(node["hessian"], params))
        rows_per_hessian = n_rows / hessian
        if not keeps_step:
            plain = Parent(gradient, hessian, own.l1, own.l2, *limits)
            scored_step = _smoothed(newton_step(gradient, hessian, plain), n_rows, step, params)
    score = _score(gradient, hessian + own.l2, scored_step, own.l1 * params["l1_in_gain"])
    sums = Parent(gradient, hessian, own.l1, own.l2 + further_l2, *limits)
    return _Leaf(sums, step, score, rows_per_hessian)


@kernel
def _scan_thresholds(
    bins: Ints, feature: np.void, f: int, leaf: _Leaf, params: np.void, node: np.void
) -> bool:
    """Give `node` the best threshold of feature `f` if that beats its split. Say if any gains.

    LightGBM starts from the highest bin, and XGBoost from the lowest. If there are missing values,
    each then starts from the other end too, which puts those on the other side.
    """
    is_lightgbm = params["peer"] == LIGHTGBM
    has_missing = feature["has_missing"] != 0 if is_lightgbm else bins[MISSING, 1] != 0
    order = on_stack(256, np.uint8)
    is_splittable = False
    for turn in range(1 + has_missing):
        from_top = (turn == 0) == is_lightgbm
        n = 0
        for i in range(_LOWEST_BIN, len(bins) - (from_top and is_lightgbm)):
            b = len(bins) - i if from_top else i
            order[np.uint64(n)] = b
            n += bins[np.uint64(b), 1] != 0
        n_rows_before = 0.0
        if is_lightgbm and not from_top and feature["zero_bin"] == _LOWEST_BIN:
            n_rows_before = _rows_left_over(bins, leaf, params, node)
        move = _Move(not from_top, feature["monotone"], 0.0, n_rows_before)
        n_moved, gains = _try_moves(bins, order[:n], move, leaf, params, node)
        is_splittable |= gains
        if n_moved:
            last: Any = np.int64(order[n_moved - 1]) - from_top
            missing_left: Any = from_top
            if is_lightgbm and not has_missing:  # it then reads a missing value as zero
                missing_left = feature["zero_bin"] <= last
            _set_threshold(bins, f, last, missing_left, node)
    return is_splittable


@kernel
def _scan_single_levels(bins: Ints, f: int, step: float, params: np.void, node: np.void) -> bool:
    """Try each level against the rest. XGBoost also tries it together with the missing values."""
    is_lightgbm = params["peer"] == LIGHTGBM
    leaf = _as_leaf(node, step, params["path_smoothing"] > 0, 0.0, params)
    move = _Move(is_lightgbm, 0.0, 0.0, 0.0)
    order = on_stack(2, np.uint8)
    order[1] = MISSING
    is_splittable = False
    for b in range(OTHER + 1, len(bins)):
        order[0] = b
        n_moved, gains = _try_moves(bins, order[: 2 - is_lightgbm], move, leaf, params, node)
        is_splittable |= gains
        if n_moved:
            _set_levels(bins, f, order[:n_moved], move.goes_left, node)
    return is_splittable


@kernel
def _scan_ranked_levels(bins: Ints, f: int, step: float, params: np.void, node: np.void) -> bool:
    """Rank the levels, and try moving some from either end. Say whether any such split gains."""
    is_lightgbm = params["peer"] == LIGHTGBM
    further_l2 = params["level_l2"] * params["hessian_scale"]
    leaf = _as_leaf(node, step, params["path_smoothing"] > 0, further_l2, params)
    order = on_stack(256, np.uint8)
    n = _rank_levels(bins, leaf, params, order)
    most = params["max_levels_moved"]
    most = min(most, (n + 1) // 2) if is_lightgbm else min(most, n) - 1
    is_splittable = False
    for turn in range(2):
        move = _Move(is_lightgbm or turn == 1, 0.0, params["min_group_rows"], 0.0)
        n_moved, gains = _try_moves(bins, order[:most], move, leaf, params, node)
        is_splittable |= gains
        if n_moved:
            _set_levels(bins, f, order[:n_moved], move.goes_left, node)
        for i in range(n // 2):
            order[i], order[n - 1 - i] = order[n - 1 - i], order[i]
    return is_splittable


@kernel
def _rank_levels(bins: Ints, leaf: _Leaf, params: np.void, ranked: Bytes) -> int:
    """Write into `ranked` the bins of the levels that have enough rows, and return their number.

    LightGBM ranks them by their smoothed mean gradient, and XGBoost by their Newton step.
    """
    smoothing = params["level_smoothing"]
    levels = on_stack(256, np.uint8)
    keys = on_stack(256, np.float64)
    n = 0
    for b in range(OTHER + 1, len(bins)):
        gradient = float(bins[b, 0])
        hessian = hessian_of(bins[b, 1], params)
        levels[n] = b
        if params["peer"] == LIGHTGBM:
            keys[n] = gradient / (hessian + smoothing * params["hessian_scale"] + _TINY)
        elif hessian >= max(leaf.sums.min_hessian, _TINY):
            keys[n] = newton_step(gradient, hessian, leaf.sums)
        else:
            keys[n] = 0.0
        n += _estimated_rows(bins[b, 1], leaf, params) >= smoothing
    for i in range(n):
        place = 0
        for j in range(n):
            place += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i))
        ranked[place] = levels[i]
    return n


@kernel
def _try_moves(
    bins: Ints, order: Bytes, move: _Move, leaf: _Leaf, params: np.void, node: np.void
) -> tuple[int, bool]:
    """Try moving the first bin in `order`, then the first two, and so on.

    If a move beats the node's split, the node gets its gain and its steps. Return how many bins
    that moves, or else 0, and whether any move gains at all.
    """
    sums = leaf.sums
    running = on_stack(512, np.int64)
    g = h = 0
    for i in range(len(order)):
        g += bins[order[i], 0]
        h += bins[order[i], 1]
        running[2 * i], running[2 * i + 1] = g, h
    n = len(order) - (h == node["hessian"])  # moving all rows is no split

    # `may_beat` counts gains from the score of a plain Newton step, and not from this leaf's.
    plain_step = newton_step(sums.gradient, sums.hessian, sums)
    plain_score = _score(sums.gradient, sums.hessian + sums.l2, plain_step, sums.l1)
    may_win = may_beat(running[: 2 * n], node["gain"] + leaf.score - plain_score, params, sums)
    if not may_win and params["peer"] != LIGHTGBM:
        return 0, False

    least_gain = max(_ROUNDING_ERROR * abs(leaf.score), sums.min_gain)
    direction = move.monotone if move.goes_left else -move.monotone
    n_moved_rows = move.n_rows_before
    n_group_rows = 0.0
    n_best = 0
    is_splittable = False
    for i in range(n):
        n_bin_rows = _estimated_rows(bins[order[i], 1], leaf, params)
        n_moved_rows += n_bin_rows
        n_group_rows += n_bin_rows
        n_other_rows = _estimated_rows(node["hessian"], leaf, params) - n_moved_rows
        gradient = float(running[2 * i])
        hessian = hessian_of(running[2 * i + 1], params)
        other_hessian = sums.hessian - hessian
        if n_other_rows < max(params["min_rows"], move.min_group_rows):
            break
        if n_moved_rows < params["min_rows"] or n_group_rows < move.min_group_rows:
            continue
        if min(hessian, other_hessian) < max(sums.min_hessian, _TINY):
            continue
        n_group_rows = 0.0

        step, score = _side(gradient, hessian, n_moved_rows, leaf, params, node)
        other_step, other_score = _side(
            sums.gradient - gradient, other_hessian, n_other_rows, leaf, params, node
        )
        gain = score + other_score - leaf.score
        if gain <= least_gain or direction * (other_step - step) < 0:
            continue
        is_splittable = True
        if not may_win:
            break
        if gain > node["gain"] * (1 + _ROUNDING_ERROR):
            n_best = i + 1
            node["gain"] = gain
            node["left_step"] = step if move.goes_left else other_step
            node["right_step"] = other_step if move.goes_left else step
    return n_best, is_splittable


@kernel
def _side(
    gradient: float, hessian: float, n_rows: float, leaf: _Leaf, params: np.void, node: np.void
) -> tuple[float, float]:
    """Return the step of the child that has these sums, and its score."""
    sums = leaf.sums
    step = newton_step(gradient, hessian, sums)
    if params["path_smoothing"]:
        step = _smoothed(step, n_rows, leaf.step, params)
    step = min(max(step, node["low"]), node["high"])
    return step, _score(gradient, hessian + sums.l2, step, sums.l1 * params["l1_in_gain"])


@kernel
def _smoothed(step: float, n_rows: float, parent_step: float, params: np.void) -> float:
    smoothing: float = params["path_smoothing"]
    return step + (parent_step - step) * smoothing / (n_rows + smoothing + _TINY)


@kernel
def _score(gradient: float, hessian: float, step: float, l1: float) -> float:
    """Return twice the loss that a step saves. The `hessian` includes the L2 penalty."""
    shrunk = gradient - min(max(gradient, -l1), l1)
    return -step * (2.0 * shrunk + step * hessian)


@kernel
def _estimated_rows(packed: int, leaf: _Leaf, params: np.void) -> float:
    """Return how many of the leaf's average rows it takes to make up a packed sum of hessians."""
    return float(np.floor(hessian_of(packed, params) * leaf.rows_per_hessian + 0.5))


@kernel
def _rows_left_over(bins: Ints, leaf: _Leaf, params: np.void, node: np.void) -> float:
    """Return the rows that the bins' rounded estimates miss, which LightGBM gives to zero's bin."""
    n_rows = float(count_of(node["hessian"], params))
    for b in range(len(bins)):
        n_rows -= _estimated_rows(bins[b, 1], leaf, params)
    return n_rows


@kernel
def _set_threshold(bins: Ints, f: int, last: int, missing_left: bool, node: np.void) -> None:
    """Make `node` send left the bins up to `last` of the number `f`, which may be all of them."""
    start_split(f, last, node["gain"], node)
    for b in range(len(bins)):
        goes_left = missing_left if b == MISSING else b <= last
        if goes_left:
            send_left(bins, b, node)


@kernel
def _set_levels(bins: Ints, f: int, moved: Bytes, goes_left: bool, node: np.void) -> None:
    """Make `node` send the `moved` bins of the category `f` to one side, and the rest away."""
    is_moved = on_stack(256, np.uint8)
    for b in range(len(bins)):
        is_moved[b] = 0
    for level in moved:
        is_moved[level] = 1
    start_split(f, _NO_BIN, node["gain"], node)
    for b in range(len(bins)):
        if is_moved[b] == goes_left:
            send_left(bins, b, node)
