"""Measure a model on a labelled table: as a whole, by segment, and against another model."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import mean
from gbdt_core.data import Table, Targets, labelled
from gbdt_core.data.dataset import require_rows
from gbdt_core.data.table.cells import distinct_texts, shown
from gbdt_core.errors import GBDTError, LimitError, Notice
from gbdt_core.metrics.chunks import RawScores
from gbdt_core.metrics.classification import POSITIVE_CLASS
from gbdt_core.model.model import Model

MAX_SEGMENTS = 1_000
_Z_95 = 1.959964  # 95% of a normal distribution lies within this many standard deviations
_JACKKNIFE_PARTS, _JACKKNIFE_SCORES = 30, 50_000


@dataclass(frozen=True, eq=False)
class Scored:
    """A model's answers for the labelled rows of a table."""

    model: Model
    targets: Targets
    scores: RawScores | None  # None if the metrics are not those of raw scores
    metrics: Callable[[Ints], dict[str, Any]]  # of the rows at these positions
    segments: Callable[[str], tuple[list[str], Ints]]  # a column's texts, and each row's among them
    warnings: list[Notice]
    main_metric: str  # the one by which two models are compared


def evaluate(
    model: Model,
    table: Table,
    against: Model | None = None,
    n_threads: int = 1,
    drop_missing_target: bool = False,
    by: str | None = None,
) -> dict[str, Any]:
    """Return the metrics on a table that holds the target, compared with those of `against`.

    `by` names a column, for each of whose values the metrics are given too.
    """
    ours = _score(model, table, n_threads, drop_missing_target)
    theirs = None
    if against is not None:
        theirs = _score(_speaking_as(against, model), table, n_threads, drop_missing_target)
    return measure(ours, theirs, by)


def measure(ours: Scored, theirs: Scored | None, by: str | None) -> dict[str, Any]:
    """Return what `evaluate` does, given the answers of one model or of two."""
    objective, thresholds = ours.model.objective, None
    metrics = ours.metrics(np.arange(len(ours.targets)))
    if ours.scores and objective.n_outputs == 1:  # which a threshold could cut
        metrics |= objective.evaluator.review_tables(ours.targets, ours.scores.whole)
        thresholds = metrics.pop("thresholds", None)
    return {
        "n_rows": len(ours.targets),
        "metrics": metrics,
        "thresholds": thresholds,
        "against": theirs and _compare(ours.model, ours, metrics, theirs.model, theirs),
        **({} if by is None else {"by": _by_segment(ours, by)}),
        "warnings": [asdict(notice) for notice in ours.warnings],
    }


def _speaking_as(other: Model, model: Model) -> Model:
    """Return the other model with this one's positive classes, so that their metrics compare."""
    ours, theirs = model.objective.target, other.objective.target
    parts = list(theirs.parts)
    for k, part in enumerate(ours.parts[: len(parts)]):
        parts[k] = replace(parts[k], positive_class=part.positive_class)
    target = replace(theirs, positive_class=ours.positive_class, parts=tuple(parts))
    return replace(other, objective=replace(other.objective, target=target))


def _score(model: Model, table: Table, n_threads: int, drop_missing: bool) -> Scored:
    table = require_rows(table).numbered()
    objective = model.objective
    keep_sparse = model.can_score_sparse(table)
    data = labelled(model.schema, table, objective.read_labels, drop_missing, keep_sparse)
    objective.check_targets(data)
    encoded = model.forest.features.without_texts(data.encoded)
    targets = data.targets

    def compute(rows: Ints | slice) -> Floats:
        return model.predict(encoded.take(rows), n_threads=n_threads).raw

    def segments(name: str) -> tuple[list[str], Ints]:
        column = table.raw_column(table.require([name], "named by by")[0])
        column.check_scalars()
        texts, codes = distinct_texts(column.cells)
        return texts, codes[
            np.searchsorted(np.asarray(table.row_numbers), np.asarray(data.row_numbers))
        ]

    def metrics(rows: Ints) -> dict[str, Any]:
        return objective.evaluator.metrics_in_chunks(targets.take(rows), scores.take(rows))

    scores = RawScores(compute, len(data), model.forest.n_outputs)
    return Scored(
        model, targets, scores, metrics, segments, data.warnings, objective.evaluator.main_metric
    )


def _by_segment(scored: Scored, name: str) -> list[dict[str, Any]]:
    """Return the metrics for each value of a column, the commonest first."""
    texts, codes = scored.segments(name)
    names, merged = np.unique(np.array(texts, object), return_inverse=True)
    codes = merged[codes]
    counts = np.bincount(codes, minlength=len(names))
    if (n_segments := np.count_nonzero(counts)) > MAX_SEGMENTS:
        message = (
            f"{shown(name)} has {n_segments:,} values, past the limit of {MAX_SEGMENTS:,} segments."
        )
        raise LimitError("limit_exceeded", f"{message} Group them first.")
    rows = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
    return [
        {"value": names[k] or None, "n_rows": len(rows[k]), "metrics": scored.metrics(rows[k])}
        for k in np.argsort(-counts, kind="stable")[:n_segments]
    ]


def _compare(
    model: Model, ours: Scored, metrics: dict[str, Any], other: Model, theirs: Scored
) -> dict[str, Any]:
    """Return the model's metrics less the other's, on the same rows, with paired 95% intervals."""
    a, b = (
        (
            t.classes,
            t.group,
            t.event,
            [part.classes for part in t.parts],
            m.forest.n_outputs,
        )
        for m, t in ((model, model.schema.target), (other, other.schema.target))
    )
    if a != b or not np.array_equal(ours.targets.labels, theirs.targets.labels, equal_nan=True):
        raise GBDTError(
            "incomparable_models",
            "The two models do not predict the same target, classes or quantiles on the same "
            "rows. Name a model that does in against.",
        )
    other_metrics = theirs.metrics(np.arange(len(theirs.targets)))
    names = [
        k
        for k, v in metrics.items()
        if k != POSITIVE_CLASS and isinstance(v, float) and isinstance(other_metrics.get(k), float)
    ]
    margins = _jackknife(ours, theirs, names, model.forest.n_outputs)
    every = {k: _difference(metrics[k], other_metrics[k], margins[k]) for k in names}
    main = ours.main_metric
    leading = _paired_losses(model, ours, other, theirs) or {
        "metric": main,
        **every.get(main, dict.fromkeys(_difference(0, 0, None))),
    }
    if leading["metric"] in every:
        every[leading["metric"]] = {k: v for k, v in leading.items() if k != "metric"}
    return leading | {"metrics": every}


def _difference(ours: float, theirs: float, margin: float | None) -> dict[str, Any]:
    interval = None if margin is None else [ours - theirs - margin, ours - theirs + margin]
    return {
        "value": ours,
        "against_value": theirs,
        "difference": ours - theirs,
        "interval": interval,
    }


def _jackknife(
    ours: Scored, theirs: Scored, names: list[str], n_outputs: int
) -> dict[str, float | None]:
    """Return the margin of each metric's difference, by leaving out parts of the rows in turn.

    A query or a series stays whole. The margins of a large table are scaled from those of a sample.
    """
    n_rows, group = len(ours.targets), ours.targets.group
    units = np.arange(n_rows) if group is None or group.max() < 4 else group
    shuffled = np.random.default_rng(0).permutation(units.max() + 1)[units]
    share = min(
        1.0, max(_JACKKNIFE_SCORES / n_outputs / n_rows, _JACKKNIFE_PARTS / (units.max() + 1))
    )
    sample = np.flatnonzero(shuffled < share * (units.max() + 1))
    parts, differences = shuffled[sample] % _JACKKNIFE_PARTS, []
    if (n := len(np.unique(parts))) < 2:
        return dict.fromkeys(names)
    for part in np.unique(parts):
        a, b = (each.metrics(sample[parts != part]) for each in (ours, theirs))
        differences.append(
            np.array([a.get(k) for k in names], float) - np.array([b.get(k) for k in names], float)
        )
    errors = np.std(differences, axis=0) * math.sqrt((n - 1) * len(sample) / n_rows)
    margins = (stdtrit(n - 1, 0.975) * errors).tolist()
    return {
        name: None if math.isnan(each) else each for name, each in zip(names, margins, strict=True)
    }


def _paired_losses(
    model: Model, ours: Scored, other: Model, theirs: Scored
) -> dict[str, Any] | None:
    """Compare the rows' losses, if those are independent, which gives an interval exactly."""
    if not (ours.scores and theirs.scores):
        return None
    targets = ours.targets
    pairs = zip(ours.scores.chunks(targets), theirs.scores.chunks(targets), strict=True)
    paired = [
        model.objective.evaluator.paired_losses(part, a, other.objective.evaluator, b)
        for (part, a), (_, b) in pairs
    ]
    if not all(paired):
        return None
    metrics, *by_model = zip(*filter(None, paired), strict=True)
    metric, losses = metrics[0], [np.concatenate(parts) for parts in by_model]
    a, b = (mean(each, targets.weight) for each in losses)
    weight = targets.weights()
    deviations = weight * (losses[0] - losses[1] - (a - b))
    error = math.sqrt((deviations**2).sum() * len(weight) / max(len(weight) - 1, 1)) / weight.sum()
    if metric == "rmse":  # a difference of squares is a difference of roots times their sum
        a, b = math.sqrt(a), math.sqrt(b)
        error /= (a + b) or 1
    return {
        "metric": metric,
        **_difference(a, b, _Z_95 * float(error) if len(weight) > 1 else None),
    }
