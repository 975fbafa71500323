"""Split on a number: every bin up to a threshold goes left."""

import numpy as np

from gbdt_core.arrays import Floats, Ints
from gbdt_core.compute.intrinsics import add_pair, copy_16_bytes, on_stack
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.search import MISSING
from gbdt_core.grow.gain import checked_gain, gain_of, may_beat, parent_of
from gbdt_core.grow.records import count_of, to_float, weight_of
from gbdt_core.grow.sides import place_missing, start_split


@kernel
def scan_thresholds(
    cells: Ints, f: int, monotone: float, luck: float, rules: np.void, node: np.void
) -> None:
    """Give `node` the best threshold of feature `f`, if that beats the split that it has."""
    best, best_bin, best_side = node["gain"], -1, False
    gains = on_stack(256, np.float64)
    for missing_left in range(1 + (cells[MISSING, 1] != 0)):
        if missing_left:  # first, the missing against all the rest
            gain = checked_gain(cells[MISSING, 0], cells[MISSING, 1], 0.0, rules, node)
            if gain > best:
                best, best_bin, best_side = gain, MISSING, True
        first, step, n = threshold_gains(
            cells, missing_left, monotone, luck, best, rules, node, gains
        )
        top = _first_highest(gains[:n])
        if n and gains[top] > best:
            best, best_bin, best_side = gains[top], first + top * step, missing_left == 1
    if best_bin >= 0:
        last_empty = best_bin  # the threshold goes to the middle of the gap above it
        while best_bin and last_empty + 2 < len(cells) and cells[last_empty + 1, 1] == 0:
            last_empty += 1
        set_threshold(cells, f, (best_bin + last_empty) // 2, best_side, best, rules, node)


@kernel
def threshold_gains(
    cells: Ints,
    missing_left: int,
    monotone: float,
    luck: float,
    bar: float,
    rules: np.void,
    node: np.void,
    gains: Floats,
) -> tuple[int, int, int]:
    """Write the `gains` of the thresholds above the bins `first`, `first + step`, ...

    Returns `first`, `step` and how many they are: none, if none can beat `bar`. Thresholds that
    leave a side too few rows are left out. Running sums are taken first, so the rest vectorises.
    """
    running, n = on_stack(512, np.int64), len(cells) - 2
    _accumulate(cells, missing_left, running)
    step = max(1, -(-n // rules["n_thresholds"]))
    skipped = int(luck * step)
    if step > 1:
        n = -((skipped - n) // step)
        for i in range(n):
            copy_16_bytes(running, skipped + i * step, running, i)
    most_rows = count_of(node["hessian"], rules) - rules["min_rows"]
    start = _first_with(rules["min_rows"], running, n, rules)
    running = running[2 * start : 2 * _first_with(most_rows + 1, running, n, rules)]

    parent = parent_of(node, rules)
    n = len(running) // 2 if bar == 0 or may_beat(running, bar, rules, parent) else 0
    for i in range(n):
        gradient, weight = to_float(running[2 * i]), weight_of(running[2 * i + 1], rules)
        gains[i] = gain_of(gradient, weight, monotone, parent)
    return 1 + skipped + start * step, step, n


@kernel
def _accumulate(cells: Ints, missing_left: int, running: Ints) -> None:
    """Write end to end the pair that goes left of each threshold."""
    total, between = on_stack(2, np.int64), cells.reshape(-1)[2:]
    total[0], total[1] = cells[MISSING, 0] * missing_left, cells[MISSING, 1] * missing_left
    for i in range(len(cells) - 2):
        add_pair(total, 0, between[2 * i], between[2 * i + 1])
        copy_16_bytes(total, 0, running, i)


@kernel
def _first_with(n_rows: int, running: Ints, size: int, rules: np.void) -> int:
    """The first of `size` running pairs that counts `n_rows`, by bisection without branches."""
    first = 0
    while size > 1:
        half = size // 2
        first += half * (count_of(running[np.uint64(2 * (first + half) - 1)], rules) < n_rows)
        size -= half
    return first + (size == 1 and count_of(running[2 * first + 1], rules) < n_rows)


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
def set_threshold(
    cells: Ints, f: int, last: int, missing_left: bool, gain: float, rules: np.void, node: np.void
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
    place_missing(cells, missing_left, rules, node)
