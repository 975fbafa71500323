"""Split on a category: a set of its levels goes left."""

import numpy as np

from gbdt_core.arrays import Bytes, Ints
from gbdt_core.bins import OTHER
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.search import MISSING
from gbdt_core.grow.gain import checked_gain
from gbdt_core.grow.records import count_of, weight_of
from gbdt_core.grow.sides import place_missing, send_left, start_split

_MAX_LEVELS_MOVED = 32  # a split singles out this many levels at most, which limits overfitting
_FREE_LUCK = 6.0  # the best of a number's thresholds is about this lucky too
_LEAST_CREDIT = 0.01  # so that a category is still split where nothing else can be
_PRIOR_ROWS = 10.0  # levels are ranked as if each also had this many average rows


@kernel
def scan_levels(cells: Ints, f: int, rules: np.void, node: np.void) -> None:
    """Rank the levels by their mean gradient, and try moving either end of that ranking left."""
    ranked = on_stack(256, np.uint8)
    n_ranked = _rank_levels(cells, rules, node, ranked)
    best, best_first, best_stop = node["gain"], 0, 0
    for from_top in range(2):
        g = h = 0
        for n_moved in range(1, min(n_ranked, _MAX_LEVELS_MOVED) + 1):
            b = ranked[n_ranked - n_moved if from_top else n_moved - 1]
            g, h = g + cells[b, 0], h + cells[b, 1]
            gain = checked_gain(g, h, 0.0, rules, node)
            if gain > best:
                gain = max(gain - _lucky_gain(n_moved, n_ranked, rules), gain * _LEAST_CREDIT)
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
        place_missing(cells, missing_left, rules, node)


@kernel
def _lucky_gain(n_moved: int, n_ranked: int, rules: np.void) -> float:
    """What one end of the ranking would gain if all levels differed by chance alone.

    Their means are then normal, and the share p at one end gains n φ(Φ⁻¹(p))² / p(1 − p) times
    what a blind split does. The power below is close to that.
    """
    share = n_moved / n_ranked
    luck = n_ranked * 2 / np.pi * (4 * share * (1 - share)) ** (2 / 3) - _FREE_LUCK
    return float(luck * rules["noise"]) if luck > 0 else 0.0


@kernel
def _rank_levels(cells: Ints, rules: np.void, node: np.void, ranked: Bytes) -> int:
    """Sort the bins that hold enough rows to judge; the others always stay right.

    A key is a float32 as an integer that orders alike, with the bin in its last byte. No two are
    equal, so a key's place is the count of lower ones: more steps than a sort, but they vectorise.
    """
    min_rows = max(1, min(rules["min_rows"] // 2, int(_PRIOR_ROWS)))
    keys, n = on_stack(256, np.int32), 0
    for b in range(len(cells)):
        keys[np.uint64(n)] = b
        n += (b != OTHER) & (count_of(cells[b, 1], rules) >= min_rows)
    weight = weight_of(node["hessian"], rules)
    mean = node["gradient"] / weight
    prior = _PRIOR_ROWS * weight / count_of(node["hessian"], rules)
    for i in range(n):
        b = keys[i] & 255
        h = weight_of(cells[b, 1], rules)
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
