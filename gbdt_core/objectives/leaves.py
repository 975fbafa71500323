"""The values of leaves under the losses that take no Newton step: quantiles of the residuals."""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Leaves
from gbdt_core.compute.jit import kernel

_TRUSTED_ROWS = 8  # so many rows must agree on a step that is larger than is usual
_USUAL_SHARE, _USUAL_SAMPLE = 0.9, 256  # a usual step is no larger than this share of the residuals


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
        values, ends = np.zeros(n_nodes), np.zeros(n_nodes, np.int64)
        weights = np.zeros(0) if weight is None else np.require(weight, float, ["C", "W"])
        rows = np.require(residuals, float, ["C", "W"]), weights, np.empty((len(leaves), 2))
        _leaf_values(leaves, *rows, self.level, self.huber_delta, is_cautious, ends, values)
        return values, np.diff(ends, prepend=0)


@kernel
def _leaf_values(
    leaves: Leaves,
    residuals: Floats,
    weight: Floats,
    pairs: Floats,
    level: float,
    huber_delta: float,
    is_cautious: bool,
    ends: Ints,
    values: Floats,
) -> None:
    """Sort the (residual, weight) `pairs` by leaf, and set `values`. An empty `weight` is ones."""
    usual = _usual_step(residuals, pairs) if is_cautious else np.inf
    for leaf in leaves:
        ends[leaf] += 1
    start = 0
    for leaf in range(len(ends)):
        start, ends[leaf] = start + ends[leaf], start
    for row, leaf in enumerate(leaves):
        pairs[ends[leaf], 0], pairs[ends[leaf], 1] = (
            residuals[row],
            weight[row] if len(weight) else 1.0,
        )
        ends[leaf] += 1
    for leaf in range(len(ends)):
        own = pairs[ends[leaf - 1] if leaf else 0 : ends[leaf]]
        if len(own):
            value = _location(own, level, huber_delta, len(weight) > 0)
            values[leaf] = value if abs(value) <= usual else _agreed_step(own, value, usual)


@kernel
def _location(pairs: Floats, level: float, huber_delta: float, is_weighted: bool) -> float:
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
    step, n = len(residuals) // _USUAL_SAMPLE + 1, 0
    for row in range(0, len(residuals), step):
        pairs[n, 0], pairs[n, 1] = abs(residuals[row]), 1.0
        n += residuals[row] != 0
    return _select(pairs[:n], _USUAL_SHARE * n) if n else np.inf


@kernel
def _agreed_step(pairs: Floats, value: float, usual: float) -> float:
    """Shorten a leaf's step to what `_TRUSTED_ROWS` of its rows reach, but not below `usual`."""
    sign, reached = 1.0 if value > 0 else -1.0, 0.0
    if len(pairs) >= _TRUSTED_ROWS:
        for i in range(len(pairs)):
            pairs[i, 0], pairs[i, 1] = -sign * pairs[i, 0], 1.0
        reached = -_select(pairs, float(_TRUSTED_ROWS))
    return sign * min(abs(value), max(reached, usual))


@kernel
def _select(pairs: Floats, rank: float) -> float:
    """Return the least value with a weight of at least `rank` at or below it, by quickselect."""
    start, stop = 0, len(pairs)
    while True:
        a, b, c = pairs[start, 0], pairs[(start + stop) // 2, 0], pairs[stop - 1, 0]
        pivot: float = max(min(a, b), min(max(a, b), c))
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
    end, total = np.uint64(start), 0.0
    for i in range(np.uint64(start), np.uint64(stop)):  # no branch, so none is mispredicted
        value, weight = pairs[i, 0], pairs[i, 1]
        pairs[i, 0], pairs[i, 1] = pairs[end, 0], pairs[end, 1]
        pairs[end, 0], pairs[end, 1] = value, weight
        end += np.uint64(value < bound)
        total += weight * (value < bound)
    return int(np.int64(end)), total
