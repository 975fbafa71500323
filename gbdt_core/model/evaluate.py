"""Judge a model on a labelled table, alone or against another."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import mean
from gbdt_core.data import Dataset, Encoded, Table, labelled
from gbdt_core.errors import GBDTError
from gbdt_core.links import answers, class_probabilities
from gbdt_core.metrics import Judge, class_log_losses, row_losses
from gbdt_core.model import Model
from gbdt_core.objectives import Labels, Objective
from gbdt_core.objectives.choice import check_labels, make_loss
from gbdt_core.params import Link, LossName

_Z_95 = 1.959964
_USUAL_LOSS: dict[Link, LossName] = {"logit": "log_loss", "softmax": "log_loss", "log": "poisson"}


def evaluate(model: Model, table: Table, against: Model | None = None) -> dict[str, Any]:
    data, raw = _score(model, table)
    loss, target = _loss_of(model), model.schema.target
    check_labels(loss, data)
    labels = Labels(data.y, data.weight)
    return {
        "n_rows": len(labels),
        "metrics": Judge(loss, model.link, bool(target.classes), model.threshold).measure(
            labels, raw
        ),
        "thresholds": _thresholds(labels, model.link, raw) if target.task == "binary" else None,
        "against": _compare(model, data, raw, against, table) if against else None,
        "warnings": [asdict(notice) for notice in data.warnings],
    }


def _score(model: Model, table: Table) -> tuple[Dataset, Floats]:
    data = labelled(model.schema, table)
    return data, model.predict(Encoded(data.values, data.offset)).raw


def _loss_of(model: Model) -> Objective:
    """The loss it was trained with or, for an imported model, the usual one for its link."""
    name = model.loss or _USUAL_LOSS.get(model.link, "squared_error")
    return make_loss(name, model.schema.target, model.quantiles, model.huber_delta)


def _thresholds(labels: Labels, link: Link, raw: Floats) -> list[dict[str, float | None]]:
    """What each threshold in steps of 0.05 would decide."""
    rows, chances = [], class_probabilities(link, raw)[:, 1]
    positive = mean(labels.y, labels.weight)
    for step in range(1, 20):
        flagged = chances > step / 20
        hits = mean(labels.y * flagged, labels.weight)
        share = mean(flagged.astype(float), labels.weight)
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


def _compare(
    model: Model, data: Dataset, raw: Floats, other: Model, table: Table
) -> dict[str, Any]:
    """The model's figure less the other's, on the same rows, with a paired 95% interval."""
    classes = model.schema.target.classes
    other_data, other_raw = _score(other, table)
    same_answers = classes == other.schema.target.classes and raw.shape == other_raw.shape
    if not same_answers or not np.array_equal(data.y, other_data.y):
        raise GBDTError(
            "incomparable_models",
            "The two models do not predict the same target, classes or quantiles on the same "
            "rows. Name a model that does in against.",
        )
    loss = _loss_of(model)
    pair = ((model, raw), (other, other_raw))
    if classes:
        metric = "log_loss"
        losses = [class_log_losses(data.y, class_probabilities(m.link, r)) for m, r in pair]
    elif loss.name == _loss_of(other).name:
        metric, losses = loss.metric, [row_losses(loss, m.link, data.y, r) for m, r in pair]
    else:
        metric, losses = "rmse", [(answers(m.link, r) - data.y) ** 2 for m, r in pair]
    ours, theirs = (mean(each, data.weight) for each in losses)
    weight = np.ones(len(data.y)) if data.weight is None else data.weight
    deviations = weight * (losses[0] - losses[1] - (ours - theirs))
    error = math.sqrt((deviations**2).sum() * len(weight) / max(len(weight) - 1, 1)) / weight.sum()
    if metric == "rmse":  # a difference of squares is a difference of roots times their sum
        ours, theirs = math.sqrt(ours), math.sqrt(theirs)
        error /= (ours + theirs) or 1
    difference, reach = ours - theirs, _Z_95 * float(error)
    return {
        "metric": metric,
        "value": ours,
        "against_value": theirs,
        "difference": difference,
        "interval": [difference - reach, difference + reach] if len(weight) > 1 else None,
    }
