"""Measure a model on a labelled table, alone or against another model."""

import math
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import mean
from gbdt_core.data import Dataset, Encoded, Table, Targets, labelled
from gbdt_core.errors import GBDTError
from gbdt_core.model.model import Model
from gbdt_core.objectives.chunks import RawScores

_Z_95 = 1.959964  # 95% of a normal distribution lies within this many standard deviations


def evaluate(
    model: Model,
    table: Table,
    against: Model | None = None,
    n_threads: int = 1,
    drop_missing_target: bool = False,
) -> dict[str, Any]:
    """Return the metrics on a table that holds the target, compared with those of `against`."""
    score = partial(_score, table=table, n_threads=n_threads, drop_missing=drop_missing_target)
    data, scores = score(model)
    objective, targets = model.objective, data.targets
    objective.check_targets(data)
    has_one_score = objective.n_outputs == 1  # which a threshold could cut
    return {
        "n_rows": len(data),
        "metrics": objective.metrics_in_chunks(targets, scores),
        "thresholds": objective.threshold_table(targets, scores.whole) if has_one_score else None,
        "against": against and _compare(model, targets, scores, against, *score(against)),
        "warnings": [asdict(notice) for notice in data.warnings],
    }


def _score(
    model: Model, table: Table, n_threads: int, drop_missing: bool
) -> tuple[Dataset, RawScores]:
    """Return a table's labelled rows, and the model's raw scores for them."""
    data = labelled(model.schema, table, model.objective.read_labels, drop_missing)
    values = model.forest.features.with_word_scores(data.values, data.texts)
    offset = data.targets.offset

    def compute(rows: Ints | slice) -> Floats:
        encoded = Encoded(values[rows], None if offset is None else offset[rows])
        return model.predict(encoded, n_threads=n_threads).raw

    return data, RawScores(compute, len(data), model.forest.n_outputs)


def _compare(
    model: Model,
    targets: Targets,
    scores: RawScores,
    other: Model,
    other_data: Dataset,
    other_scores: RawScores,
) -> dict[str, Any]:
    """Return the model's metric less the other's, on the same rows, with a paired 95% interval."""
    same_classes = model.schema.target.classes == other.schema.target.classes
    same_labels = np.array_equal(targets.labels, other_data.targets.labels)
    if not (same_classes and same_labels and scores.n_outputs == other_scores.n_outputs):
        raise GBDTError(
            "incomparable_models",
            "The two models do not predict the same target, classes or quantiles on the same "
            "rows. Name a model that does in against.",
        )
    pairs = zip(scores.chunks(targets), other_scores.chunks(targets), strict=True)
    paired = [
        model.objective.paired_losses(part, raw, other.objective, other_raw)
        for (part, raw), (_, other_raw) in pairs
    ]
    metrics, *by_model = zip(*paired, strict=True)
    metric, losses = metrics[0], [np.concatenate(parts) for parts in by_model]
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
