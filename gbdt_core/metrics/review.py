"""The tables by which a model of two classes, or of a number, is reviewed.

`probabilities` [row] are those of the positive class, and the labels are 1 for that class.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.compute.sums import mean
from gbdt_core.data import Targets
from gbdt_core.metrics.roc import RocCurve


def thresholds(
    targets: Targets, flags_at: Callable[[float], Bools], own: float
) -> list[dict[str, Any]]:
    """Return what the model decides at its `own` threshold, and at each from 0.05 to 0.95.

    `flags_at` takes a threshold, and says of each row whether it then gets the positive class.
    """
    positive = mean(targets.labels, targets.weight)
    table = []
    for threshold in sorted({own, *(step / 20 for step in range(1, 20))}):
        is_flagged = flags_at(threshold)
        hits = mean(targets.labels * is_flagged, targets.weight)
        flagged = mean(is_flagged.astype(float), targets.weight)
        table.append(
            {
                "threshold": threshold,
                "precision": hits / flagged if flagged else None,
                "recall": hits / positive if positive else None,
                "f1": 2 * hits / (flagged + positive) if flagged + positive else None,
                "accuracy": 1 - (flagged - hits) - (positive - hits),
                "positive_share": flagged,
            }
        )
    return table


def calibration(targets: Targets, probabilities: Floats) -> list[dict[str, Any]]:
    """Return the mean probability and the observed rate in each tenth of the range, if used."""
    tenths = np.searchsorted(np.arange(1, 10) / 10, probabilities)
    weight = targets.weights()
    counts = np.bincount(tenths, minlength=10).tolist()
    totals = np.bincount(tenths, weight, 10).tolist()
    expected = np.bincount(tenths, weight * probabilities, 10).tolist()
    observed = np.bincount(tenths, weight * targets.labels, 10).tolist()
    return [
        {
            "from": k / 10,
            "to": (k + 1) / 10,
            "n_rows": counts[k],
            "predicted": expected[k] / total,
            "observed": observed[k] / total,
        }
        for k, total in enumerate(totals)
        if total
    ]


def lift(targets: Targets, probabilities: Floats) -> list[dict[str, Any]]:
    """Return the rate of positives in each tenth of the rows, the likeliest first.

    Rows that tie are spread evenly over the tenths that they span.
    """
    weight = targets.weights()
    curve = RocCurve.of(-probabilities, targets.labels * weight, (1 - targets.labels) * weight)
    seen = np.append(0, (curve.positive + curve.negative).cumsum())
    hits = np.append(0, curve.positive.cumsum())
    if not hits[-1]:
        return []
    captured = (np.interp(np.arange(11) / 10 * seen[-1], seen, hits) / hits[-1]).tolist()
    lifts = (10 * np.diff(captured)).tolist()
    overall_rate = float(hits[-1] / seen[-1])
    return [
        {"decile": k, "rate": factor * overall_rate, "lift": factor, "captured": captured[k]}
        for k, factor in enumerate(lifts, start=1)
    ]


def lift_of_numbers(targets: Targets, predicted: Floats) -> list[dict[str, Any]]:
    """Return the mean actual and predicted number in each tenth of the rows, the highest first.

    Rows that tie are spread evenly over the tenths that they span. `lift` and `captured` compare
    a tenth with all rows, so they are None unless the overall mean is positive.
    """
    weight = targets.weights()
    _, ties = np.unique(-predicted, return_inverse=True)
    seen = np.append(0, np.bincount(ties, weight).cumsum())

    def running_means(values: Floats) -> Floats:
        """Return the sums up to the end of each tenth, from 0 on, over the total weight."""
        sums = np.append(0, np.bincount(ties, weight * values).cumsum())
        return np.asarray(np.interp(np.arange(11) / 10 * seen[-1], seen, sums) / seen[-1])

    running_actual = running_means(targets.labels)
    actual = (10 * np.diff(running_actual)).tolist()
    expected = (10 * np.diff(running_means(predicted))).tolist()
    overall = float(running_actual[-1])
    return [
        {
            "decile": k + 1,
            "actual": actual[k],
            "predicted": expected[k],
            "lift": actual[k] / overall if overall > 0 else None,
            "captured": float(running_actual[k + 1]) / overall if overall > 0 else None,
        }
        for k in range(10)
    ]


def as_rates(targets: Targets, exposure: Floats) -> Targets:
    """Return the labels for each unit of `exposure` [row], weighted by that exposure."""
    weight = targets.weights() * exposure
    return Targets(targets.labels / exposure, weight / weight.mean())


def gini(targets: Targets, predicted: Floats) -> float | None:
    """Return the normalised Gini index: 1 if the predictions order the labels, and 0 at random.

    It is the area under their Lorenz curve over that of a perfect order, each taken from the
    diagonal. For two classes that is twice the AUC, less 1.
    """
    weight = targets.weights()
    deviations = weight * (targets.labels - mean(targets.labels, targets.weight))

    def area(order_by: Floats) -> float:
        _, ties = np.unique(order_by, return_inverse=True)
        weight_of_ties = np.bincount(ties, weight)
        middle_ranks = weight_of_ties.cumsum() - weight_of_ties / 2
        return float((deviations * middle_ranks[ties]).sum())

    perfect = area(targets.labels)
    return area(predicted) / perfect if np.ptp(targets.labels) and perfect > 0 else None
