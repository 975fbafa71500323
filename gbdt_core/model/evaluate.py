"""Measure a model on a labelled table, alone or against another model."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import mean
from gbdt_core.data import Dataset, Encoded, Table, Targets, labelled
from gbdt_core.errors import GBDTError
from gbdt_core.model.model import Model

_Z_95 = 1.959964  # 95% of a normal distribution lies within this many standard deviations


def evaluate(model: Model, table: Table, against: Model | None = None) -> dict[str, Any]:
    """Return the metrics on a table that holds the target, compared with those of `against`."""
    data, raw = _score(model, table)
    model.objective.check_targets(data)
    return {
        "n_rows": len(data),
        "metrics": model.objective.metrics(data.targets, raw),
        "thresholds": model.objective.threshold_table(data.targets, raw),
        "against": _compare(model, data.targets, raw, against, table) if against else None,
        "warnings": [asdict(notice) for notice in data.warnings],
    }


def _score(model: Model, table: Table) -> tuple[Dataset, Floats]:
    """Return a table's labelled rows, and the model's raw scores [row, output] for them."""
    data = labelled(model.schema, table, model.objective.read_labels)
    return data, model.predict(Encoded(data.values, data.targets.offset)).raw


def _compare(
    model: Model, targets: Targets, raw: Floats, other: Model, table: Table
) -> dict[str, Any]:
    """Return the model's metric less the other's, on the same rows, with a paired 95% interval."""
    other_data, other_raw = _score(other, table)
    same_classes = model.schema.target.classes == other.schema.target.classes
    same_labels = np.array_equal(targets.labels, other_data.targets.labels)
    if not (same_classes and same_labels and raw.shape == other_raw.shape):
        raise GBDTError(
            "incomparable_models",
            "The two models do not predict the same target, classes or quantiles on the same "
            "rows. Name a model that does in against.",
        )
    metric, *losses = model.objective.paired_losses(targets, raw, other.objective, other_raw)
    ours, theirs = (mean(each, targets.weight) for each in losses)
    weight = targets.weights()
    deviations = weight * (losses[0] - losses[1] - (ours - theirs))
    error = math.sqrt((deviations**2).sum() * len(weight) / max(len(weight) - 1, 1)) / weight.sum()
    if metric == "rmse":  # a difference of squares is a difference of roots times their sum
        ours, theirs = math.sqrt(ours), math.sqrt(theirs)
        error /= (ours + theirs) or 1
    difference, margin = ours - theirs, _Z_95 * float(error)
    return {
        "metric": metric,
        "value": ours,
        "against_value": theirs,
        "difference": difference,
        "interval": [difference - margin, difference + margin] if len(weight) > 1 else None,
    }
