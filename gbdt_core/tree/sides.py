"""Write a split into a node: which bins go left, and the sums of their rows.

`bins` is one feature's part [bin, 2] of a histogram, and `node` is a `NODE` record.
"""

import numpy as np

from gbdt_core.compute.arrays import Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING
from gbdt_core.tree.params import count_of


@kernel
def set_threshold(
    bins: Ints, f: int, last: int, missing_left: bool, gain: float, params: np.void, node: np.void
) -> None:
    """Make `node` send left the bins up to `last` of the numeric feature `f`."""
    send_left_up_to(f, last, node)
    node["gain"] = gain
    g = h = 0
    for b in range(1, last + 1):
        g += bins[b, 0]
        h += bins[b, 1]
    node["left_gradient"], node["left_hessian"] = g, h
    place_missing(bins, missing_left, params, node)


@kernel
def send_left_up_to(f: int, last: int, node: np.void) -> None:
    """Give `node` a split that sends left the numbers in bins up to `last`, with no sums yet."""
    start_split(f, last, 0.0, node)
    for word in range(last // 64 + 1):
        node["left_bins"][word] = ~np.uint64(0) >> np.uint64(max(0, 64 * word + 63 - last))
    node["left_bins"][0] ^= np.uint64(1) << np.uint64(MISSING)


@kernel
def start_split(f: int, last: int, gain: float, node: np.void) -> None:
    """Give `node` a split on feature `f` that sends nothing left yet."""
    node["feature"], node["bin"], node["gain"] = f, last, gain
    node["left_gradient"] = node["left_hessian"] = 0
    for word in range(4):
        node["left_bins"][word] = 0


@kernel
def send_left(bins: Ints, b: int, node: np.void) -> None:
    """Add the bin `b` to the left side of the node's split."""
    node["left_bins"][b >> 6] |= np.uint64(1) << np.uint64(b & 63)
    node["left_gradient"] += bins[b, 0]
    node["left_hessian"] += bins[b, 1]


@kernel
def place_missing(bins: Ints, missing_left: bool, params: np.void, node: np.void) -> None:
    """Choose the side of missing values. If the node saw none, it is the one with more rows."""
    if bins[MISSING, 1] == 0:
        n_left = count_of(node["left_hessian"], params)
        missing_left = 2 * n_left >= count_of(node["hessian"], params)
    if missing_left:
        send_left(bins, MISSING, node)
