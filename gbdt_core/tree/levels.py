"""Find the best set of a category's levels to send left.

`bins` is one feature's part [bin, 2] of a histogram, with a bin for each level.
"""

import numpy as np

from gbdt_core.compute.arrays import Bytes, Ints
from gbdt_core.compute.intrinsics import on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING, OTHER
from gbdt_core.tree.gain import checked_gain
from gbdt_core.tree.params import count_of, hessian_of
from gbdt_core.tree.sides import place_missing, send_left, start_split

_MAX_LEVELS_MOVED = 32  # a split singles out this many levels at most, which limits overfitting
_FREE_CHANCE_GAIN = 6.0  # not deducted: a number's best threshold gains about this by chance too
_MIN_GAIN_SHARE = 0.01  # always kept, so that a category is still split where nothing else can be
_PRIOR_ROWS = 10.0  # levels are ranked as if each also had this many average rows


@kernel
def scan_levels(bins: Ints, f: int, params: np.void, node: np.void) -> None:
    """Give `node` the best set of levels of feature `f`, if that beats the split that it has.

    Levels are ranked by their mean gradient, and either end of the ranking may go left. The gain is
    reduced by what random levels would gain, so that features with many levels are not favoured.
    """
    ranked = on_stack(256, np.uint8)
    n_ranked = _rank_levels(bins, params, node, ranked)
    best = node["gain"]
    best_first = 0
    best_stop = 0
    for from_top in range(2):
        g = h = 0
        for n_moved in range(1, min(n_ranked, _MAX_LEVELS_MOVED) + 1):
            b = ranked[n_ranked - n_moved if from_top else n_moved - 1]
            g += bins[b, 0]
            h += bins[b, 1]
            gain = checked_gain(g, h, 0.0, params, node)
            if gain > best:
                gain = max(gain - _chance_gain(n_moved, n_ranked, params), gain * _MIN_GAIN_SHARE)
            if gain > best:
                best = gain
                best_first = n_ranked - n_moved if from_top else 0
                best_stop = best_first + n_moved
    if best_stop:
        start_split(f, 0, best, node)
        missing_left = False
        for position in range(best_first, best_stop):
            if ranked[position] == MISSING:
                missing_left = True
            else:
                send_left(bins, int(ranked[position]), node)
        place_missing(bins, missing_left, params, node)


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
    keys = on_stack(256, np.int32)
    n = 0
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
