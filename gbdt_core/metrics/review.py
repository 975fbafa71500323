"""The tables by which a model of two classes is reviewed.

`probabilities` [row] are those of the positive class, and the labels are 1 for that class.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.compute.sums import mean
from gbdt_core.data import Targets
from gbdt_core.metrics.roc import RocCurve


def thresholds(targets: Targets, flags_at: Callable[[float], Bools]) -> list[dict[str, Any]]:
    """Return what the model would decide at each threshold from 0.05 to 0.95.

    `flags_at` takes a threshold, and says of each row whether it then gets the positive class.
    """
    positive = mean(targets.labels, targets.weight)
    table = []
    for step in range(1, 20):
        is_flagged = flags_at(step / 20)
        hits = mean(targets.labels * is_flagged, targets.weight)
        flagged = mean(is_flagged.astype(float), targets.weight)
        table.append(
            {
                "threshold": step / 20,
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
