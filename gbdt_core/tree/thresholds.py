"""Find the best threshold of a number. Every bin up to the threshold goes left.

`bins` is one feature's part [bin, 2] of a histogram. Missing values are tried on either side.
"""

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.intrinsics import add_pair, copy_16_bytes, on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.tree.bins import MISSING
from gbdt_core.tree.gain import as_parent, checked_gain, may_beat, split_gain
from gbdt_core.tree.params import count_of, hessian_of, to_float
from gbdt_core.tree.sides import set_threshold


@kernel
def scan_thresholds(
    bins: Ints, f: int, monotone: float, offset: float, params: np.void, node: np.void
) -> None:
    """Give `node` the best threshold of feature `f`, if that beats the split that it has."""
    best = node["gain"]
    best_bin = -1
    best_side = False
    gains = on_stack(256, np.float64)
    for missing_left in range(1 + (bins[MISSING, 1] != 0)):
        if missing_left:  # first try the missing values against all the rest
            gain = checked_gain(bins[MISSING, 0], bins[MISSING, 1], 0.0, params, node)
            if gain > best:
                best, best_bin, best_side = gain, MISSING, True
        first, step, n = _threshold_gains(
            bins, missing_left, monotone, offset, best, params, node, gains
        )
        top = _first_highest(gains[:n])
        if n and gains[top] > best:
            best = gains[top]
            best_bin = first + top * step
            best_side = missing_left == 1
    if best_bin >= 0:
        last_empty = best_bin  # the threshold goes to the middle of the gap above it
        while best_bin and last_empty + 2 < len(bins) and bins[last_empty + 1, 1] == 0:
            last_empty += 1
        set_threshold(bins, f, (best_bin + last_empty) // 2, best_side, best, params, node)


@kernel
def add_gains(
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
        totals[MISSING] += checked_gain(bins[MISSING, 0], bins[MISSING, 1], 0.0, params, node)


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
    running = on_stack(512, np.int64)
    n = len(bins) - 2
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
        gradient = to_float(running[2 * i])
        hessian = hessian_of(running[2 * i + 1], params)
        gains[i] = split_gain(gradient, hessian, monotone, parent)
    return 1 + skipped + start * step, step, n


@kernel
def _accumulate(bins: Ints, missing_left: int, running: Ints) -> None:
    """Write into `running`, end to end, the pair of sums that goes left of each threshold."""
    total = on_stack(2, np.int64)
    between = bins.reshape(-1)[2:]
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
    bits = gains.view(np.int64)
    highest = 0
    for i in range(len(bits)):
        highest = max(highest, bits[i])
    for i in range(len(bits)):
        if bits[i] == highest:
            return i
    return 0
