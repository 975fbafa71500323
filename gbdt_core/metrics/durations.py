"""Censored durations in order of time, and the metrics of risks: concordance and Brier's score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.sums import mean
from gbdt_core.data import Targets
from gbdt_core.metrics.base import Predictions


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvivalPredictions(Predictions):
    """Log risks [row], with the survival curves that follow from them."""

    # Gives the chance [row] of lasting past a time, or None if the model has no baseline hazard.
    survival_at: Callable[[float], Floats | None]


class Durations(NamedTuple):
    """What is fixed about the durations of some rows."""

    times: Floats  # the distinct durations, shortest first
    step: Ints  # [row]: its place among those
    event: Floats  # [row]
    weight: Floats  # [row]
    events: Floats  # [time]: the weight of the rows that end there

    @classmethod
    def of(cls, targets: Targets) -> "Durations":
        """Return the durations of some rows, which are worked out once and kept with them."""
        if "durations" not in targets.cache:
            times, step = np.unique(targets.labels, return_inverse=True)
            event = np.asarray(targets.event)
            weight = targets.weights()
            events = np.bincount(step, event * weight).astype(float)
            targets.cache["durations"] = cls(times, step, event, weight, events)
        durations: Durations = targets.cache["durations"]
        return durations

    def at_risk(self, risks: Floats | float) -> Floats:
        """Return the weighted sum [time] of the `risks` of the rows that last at least so long."""
        return np.bincount(self.step, self.weight * risks)[::-1].cumsum(dtype=np.float64)[::-1]


def concordance_of(predictions: Predictions) -> float | None:
    """Return the `concordance` of a model's risks."""
    return concordance(predictions.targets, predictions.predicted)


def brier_at_median(predictions: SurvivalPredictions) -> float | None:
    """Return the `brier_score` at the rows' median duration."""
    median = float(np.median(predictions.targets.labels))
    survival = predictions.survival_at(median)
    return None if survival is None else brier_score(predictions.targets, median, survival)


def concordance(targets: Targets, risks: Floats) -> float | None:
    """Return Harrell's share of comparable pairs in which the sooner end has the higher risk.

    A tie of risks counts half. A row that was censored at a time outlasts those that ended then.
    """
    durations = Durations.of(targets)
    distinct, ranks = np.unique(risks, return_inverse=True)
    order = np.lexsort((durations.event, -durations.step))
    concordant, comparable = _count_pairs(
        durations.step[order],
        durations.event[order],
        durations.weight[order],
        ranks[order],
        np.zeros(len(distinct) + 1),
    )
    return concordant / comparable if comparable else None


def brier_score(targets: Targets, time: float, survival: Floats) -> float:
    """Return the mean squared error of the chances [row] of lasting past a time (Graf et al. 1999).

    Each row whose fate is known is weighted by the inverse of its chance to be uncensored.
    """
    durations = Durations.of(targets)
    censored = np.bincount(durations.step, durations.weight * (1 - durations.event))
    remaining = durations.at_risk(1.0) - durations.events
    censoring_rate = np.divide(censored, remaining, out=np.zeros(len(censored)), where=censored > 0)
    uncensored_by_step = np.cumprod(1 - censoring_rate)

    lasts = targets.labels > time
    step_of_time = np.searchsorted(durations.times, time, "right") - 1
    uncensored = uncensored_by_step[np.where(lasts, step_of_time, durations.step)]
    errors = np.where(lasts, (1 - survival) ** 2, durations.event * survival**2)
    weighted = np.divide(errors, uncensored, out=np.zeros(len(errors)), where=uncensored > 1e-12)
    return mean(weighted, targets.weight)


@kernel
def _count_pairs(
    steps: Ints, events: Floats, weights: Floats, ranks: Ints, sums: Floats
) -> tuple[float, float]:
    """Return the weight of the concordant pairs and of all, for rows from the longest lasting on.

    `sums` is a Fenwick tree over the ranks of the risks of the rows that outlast the present one.
    """
    concordant = comparable = outlasting = 0.0
    n_added = 0
    for row in range(len(steps)):
        if not events[row]:
            continue
        while steps[n_added] > steps[row] or not events[n_added]:
            node = ranks[n_added] + 1
            while node < len(sums):
                sums[node] += weights[n_added]
                node += node & -node
            outlasting += weights[n_added]
            n_added += 1
        lower = _sum_below(sums, ranks[row])
        no_higher = _sum_below(sums, ranks[row] + 1)
        concordant += weights[row] * (lower + no_higher) / 2
        comparable += weights[row] * outlasting
    return concordant, comparable


@kernel
def _sum_below(sums: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += sums[rank]
        rank -= rank & -rank
    return total
