"""The values of leaves under the losses that take no Newton step: quantiles of the residuals."""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Leaves
from gbdt_core.compute.jit import kernel

_TRUSTED_ROWS = 8  # so many rows must agree on a step that is larger than is usual
_USUAL_SHARE = 0.9  # a usual step is no larger than this share of the residuals
_USUAL_SAMPLE = 256  # how many residuals that is judged by, at most


class LeafRule(NamedTuple):
    """Gives rows the weighted quantile `level` of their residuals.

    With `huber_delta`, one step toward Huber's estimate follows (Friedman 2001).
    """

    level: float
    huber_delta: float = 0.0

    def __call__(self, residuals: Floats, weight: Floats | None = None) -> float:
        """Return the best constant for some rows, given their residuals and weights [row]."""
        leaves = np.zeros(len(residuals), np.uint16)
        return float(self.by_leaf(leaves, 1, residuals, weight)[0][0])

    def by_leaf(
        self,
        leaves: Leaves,
        n_nodes: int,
        residuals: Floats,
        weight: Floats | None,
        is_cautious: bool = False,
    ) -> tuple[Floats, Ints]:
        """Return each leaf's value and number of rows [node]. The other arrays are [row].

        The median of one or two rows is as wild as they are. With `is_cautious`, a leaf takes an
        unusually large step only as far as several of its rows agree.
        """
        values = np.zeros(n_nodes)
        ends = np.zeros(n_nodes, np.int64)
        weights = np.zeros(0) if weight is None else np.require(weight, float, ["C", "W"])
        residuals = np.require(residuals, float, ["C", "W"])
        pairs = np.empty((len(leaves), 2))
        usual = _usual_step(residuals, pairs) if is_cautious else np.inf
        _sort_by_leaf(leaves, residuals, weights, pairs, ends)
        _leaf_values(pairs, ends, self.level, self.huber_delta, weight is not None, usual, values)
        return values, np.diff(ends, prepend=0)


@kernel
def _sort_by_leaf(
    leaves: Leaves, residuals: Floats, weight: Floats, pairs: Floats, ends: Ints
) -> None:
    """Write the rows' (residual, weight) `pairs` leaf by leaf, and where each leaf's pairs end.

    An empty `weight` stands for ones.
    """
    for leaf in leaves:
        ends[leaf] += 1
    start = 0
    for leaf in range(len(ends)):
        n_rows = ends[leaf]
        ends[leaf] = start
        start += n_rows
    for row, leaf in enumerate(leaves):
        place = ends[leaf]
        pairs[place, 0] = residuals[row]
        pairs[place, 1] = weight[row] if len(weight) else 1.0
        ends[leaf] += 1


@kernel
def _leaf_values(
    pairs: Floats,
    ends: Ints,
    level: float,
    huber_delta: float,
    is_weighted: bool,
    usual: float,
    values: Floats,
) -> None:
    """Set `values` [node] from sorted pairs. A step larger than `usual` needs rows that agree."""
    start = 0
    for leaf in range(len(ends)):
        of_leaf = pairs[start : ends[leaf]]
        start = ends[leaf]
        if len(of_leaf):
            value = _location(of_leaf, level, huber_delta, is_weighted)
            values[leaf] = value if abs(value) <= usual else _agreed_step(of_leaf, value, usual)


@kernel
def _location(pairs: Floats, level: float, huber_delta: float, is_weighted: bool) -> float:
    """Return what a `LeafRule` gives for the (residual, weight) `pairs` of one leaf."""
    total = 0.0
    for i in range(len(pairs)):
        total += pairs[i, 1]
    value = _select(pairs, level * total)
    if not is_weighted and level * total == np.floor(level * total):  # it lies between two rows
        value = value / 2 + _select(pairs, level * total + 0.5) / 2
    pull = 0.0
    for i in range(len(pairs) if huber_delta else 0):
        pull += pairs[i, 1] * min(max(pairs[i, 0] - value, -huber_delta), huber_delta)
    return value + pull / total


@kernel
def _usual_step(residuals: Floats, pairs: Floats) -> float:
    """Return the size that most residuals keep within. `pairs` is used as a buffer."""
    step = len(residuals) // _USUAL_SAMPLE + 1
    n = 0
    for row in range(0, len(residuals), step):
        pairs[n, 0] = abs(residuals[row])
        pairs[n, 1] = 1.0
        n += residuals[row] != 0
    return _select(pairs[:n], _USUAL_SHARE * n) if n else np.inf


@kernel
def _agreed_step(pairs: Floats, value: float, usual: float) -> float:
    """Shorten a leaf's step to what `_TRUSTED_ROWS` of its rows reach, but not below `usual`."""
    sign = 1.0 if value > 0 else -1.0
    reached = 0.0
    if len(pairs) >= _TRUSTED_ROWS:
        for i in range(len(pairs)):
            pairs[i, 0] *= -sign
            pairs[i, 1] = 1.0
        reached = -_select(pairs, float(_TRUSTED_ROWS))
    return sign * min(abs(value), max(reached, usual))


@kernel
def _select(pairs: Floats, rank: float) -> float:
    """Return the least value with a weight of at least `rank` at or below it, by quickselect."""
    start = 0
    stop = len(pairs)
    while True:
        first = pairs[start, 0]
        central = pairs[(start + stop) // 2, 0]
        last = pairs[stop - 1, 0]
        pivot: float = max(min(first, central), min(max(first, central), last))  # their median
        middle, below = _move_to_front(pairs, start, stop, pivot)
        if middle > start and below >= rank:
            stop = middle
            continue
        start, equal = _move_to_front(pairs, middle, stop, np.nextafter(pivot, np.inf))
        rank -= below + equal
        if rank <= 0 or start in (middle, stop):
            return pivot


@kernel
def _move_to_front(pairs: Floats, start: int, stop: int, bound: float) -> tuple[int, float]:
    """Put first the pairs whose value is below `bound`. Return where they end, and their weight."""
    end = np.uint64(start)
    total = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):  # no branch, so none is mispredicted
        value, weight = pairs[i, 0], pairs[i, 1]
        pairs[i, 0], pairs[i, 1] = pairs[end, 0], pairs[end, 1]
        pairs[end, 0], pairs[end, 1] = value, weight
        end += np.uint64(value < bound)
        total += weight * (value < bound)
    return int(np.int64(end)), total
