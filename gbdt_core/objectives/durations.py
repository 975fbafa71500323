"""Censored durations in order of time, and the metrics of risks: concordance and Brier's score."""

from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.sums import mean
from gbdt_core.data import Targets


class Durations(NamedTuple):
    """What is fixed about the durations of some rows."""

    times: Floats  # the distinct durations, rising
    step: Ints  # [row]: its place among those
    event: Floats  # [row]
    weight: Floats  # [row]
    events: Floats  # [time]: the weight of the rows that end there

    @classmethod
    def of(cls, targets: Targets) -> "Durations":
        """Return the durations of some rows, which are worked out once and kept with them."""
        if "durations" not in targets.cache:
            times, step = np.unique(targets.labels, return_inverse=True)
            event, weight = np.asarray(targets.event), targets.weights()
            targets.cache["durations"] = cls(
                times, step, event, weight, np.bincount(step, event * weight).astype(float)
            )
        found: Durations = targets.cache["durations"]
        return found

    def at_risk(self, risks: Floats | float) -> Floats:
        """Return the weighted sum [time] of the `risks` of the rows that last at least so long."""
        return np.bincount(self.step, self.weight * risks)[::-1].cumsum(dtype=np.float64)[::-1]


def concordance(targets: Targets, risks: Floats) -> float | None:
    """Return Harrell's share of comparable pairs in which the sooner end has the higher risk.

    A tie of risks counts half. A row that was censored at a time outlasts those that ended then.
    """
    durations = Durations.of(targets)
    distinct, ranks = np.unique(risks, return_inverse=True)
    order = np.lexsort((durations.event, -durations.step))
    rows: Any = (each[order] for each in (durations.step, durations.event, durations.weight, ranks))
    steps, events, weights, ranks = rows
    right, pairs = _count_pairs(steps, events, weights, ranks, np.zeros(len(distinct) + 1))
    return right / pairs if pairs else None


def brier_score(targets: Targets, time: float, survival: Floats) -> float:
    """Return the mean squared error of the chances [row] of lasting past a time (Graf et al. 1999).

    Each row whose fate is known is weighted by the inverse of its chance to be uncensored.
    """
    durations = Durations.of(targets)
    censored = np.bincount(durations.step, durations.weight * (1 - durations.event))
    left = durations.at_risk(1.0) - durations.events
    uncensored = np.cumprod(
        1 - np.divide(censored, left, out=np.zeros(len(left)), where=censored > 0)
    )
    lasts = targets.labels > time
    chance = uncensored[
        np.where(lasts, np.searchsorted(durations.times, time, "right") - 1, durations.step)
    ]
    errors = np.where(lasts, (1 - survival) ** 2, durations.event * survival**2)
    return mean(
        np.divide(errors, chance, out=np.zeros(len(errors)), where=chance > 1e-12), targets.weight
    )


@kernel
def _count_pairs(
    steps: Ints, events: Floats, weights: Floats, ranks: Ints, sums: Floats
) -> tuple[float, float]:
    """Return the weight of the concordant pairs and of all, for rows from the longest lasting on.

    `sums` is a Fenwick tree over the ranks of the risks of the rows that outlast the present one.
    """
    right = pairs = total = 0.0
    n_added = 0
    for row in range(len(steps)):
        if not events[row]:
            continue
        while steps[n_added] > steps[row] or not events[n_added]:
            at = ranks[n_added] + 1
            while at < len(sums):
                sums[at] += weights[n_added]
                at += at & -at
            total, n_added = total + weights[n_added], n_added + 1
        right += (
            weights[row] * (_sum_below(sums, ranks[row]) + _sum_below(sums, ranks[row] + 1)) / 2
        )
        pairs += weights[row] * total
    return right, pairs


@kernel
def _sum_below(sums: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += sums[rank]
        rank -= rank & -rank
    return total
