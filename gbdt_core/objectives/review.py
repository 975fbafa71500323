"""The tables by which a model of two classes is reviewed.

`chances` [row] are its probabilities of the positive class, and the labels are 1 for that class.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.compute.sums import mean
from gbdt_core.data import Targets
from gbdt_core.objectives.sums import RocCurve


def thresholds(targets: Targets, flags_at: Callable[[float], Bools]) -> list[dict[str, Any]]:
    """Return what the model would decide at each threshold from 0.05 to 0.95.

    `flags_at` takes a threshold, and says of each row whether it then gets the positive class.
    """
    rows, positive = [], mean(targets.labels, targets.weight)
    for step in range(1, 20):
        flagged = flags_at(step / 20)
        hits = mean(targets.labels * flagged, targets.weight)
        share = mean(flagged.astype(float), targets.weight)
        rows.append(
            {
                "threshold": step / 20,
                "precision": hits / share if share else None,
                "recall": hits / positive if positive else None,
                "f1": 2 * hits / (share + positive) if share + positive else None,
                "accuracy": 1 - (share - hits) - (positive - hits),
                "positive_share": share,
            }
        )
    return rows


def calibration(targets: Targets, chances: Floats) -> list[dict[str, Any]]:
    """Return the mean probability and the observed rate in each tenth of the range, if used."""
    bins, weight = np.searchsorted(np.arange(1, 10) / 10, chances), targets.weights()
    totals, expected, observed = (
        np.bincount(bins, weight * each, 10).tolist() for each in (1, chances, targets.labels)
    )
    counts = np.bincount(bins, minlength=10).tolist()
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


def lift(targets: Targets, chances: Floats) -> list[dict[str, Any]]:
    """Return the rate of positives in each tenth of the rows, the likeliest first.

    Rows that tie are spread evenly over the tenths that they span.
    """
    weight = targets.weights()
    curve = RocCurve.of(-chances, targets.labels * weight, (1 - targets.labels) * weight)
    seen, found = (
        np.append(0, w.cumsum()) for w in (curve.positive + curve.negative, curve.positive)
    )
    if not found[-1]:
        return []
    captured = (np.interp(np.arange(11) / 10 * seen[-1], seen, found) / found[-1]).tolist()
    lifts, rate = (10 * np.diff(captured)).tolist(), float(found[-1] / seen[-1])
    return [
        {"decile": k, "rate": each * rate, "lift": each, "captured": captured[k]}
        for k, each in enumerate(lifts, start=1)
    ]
