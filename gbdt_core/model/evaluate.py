"""Measure a model on a labelled table: as a whole, by segment, and against another model."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Table, Targets, labelled
from gbdt_core.data.dataset import require_rows
from gbdt_core.data.segments import Segments, segments_by
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, LimitError, Notice
from gbdt_core.metrics import comparison
from gbdt_core.metrics.chunks import RawScores
from gbdt_core.metrics.classification import POSITIVE_CLASS
from gbdt_core.metrics.evaluators import PairedLosses
from gbdt_core.metrics.means import RowValues
from gbdt_core.model.model import Model

MAX_SEGMENTS = 1_000


@dataclass(frozen=True, eq=False)
class Scored:
    """A model's answers for the labelled rows of a table."""

    model: Model
    targets: Targets
    scores: RawScores | None  # None if the metrics are not those of raw scores
    metrics: Callable[[Ints], dict[str, Any]]  # of the rows at these positions
    segments: Callable[[str], Segments]  # of the column with this name
    row_values: Callable[[], dict[str, RowValues]]  # as an `Evaluator` gives them
    warnings: list[Notice]
    main_metric: str  # the one by which two models are compared


def evaluate(
    model: Model,
    table: Table,
    against: Model | None = None,
    n_threads: int = 1,
    drop_missing_target: bool = False,
    by: str | None = None,
    threshold: float | None = None,
) -> dict[str, Any]:
    """Return the metrics on a table that holds the target, compared with those of `against`.

    `by` names a column, for each of whose segments the metrics are given too. A `threshold` takes
    the place of this model's own.
    """
    if threshold is not None:
        model = replace(model, objective=model.objective.with_threshold(threshold))
    ours = _score(model, table, n_threads, drop_missing_target)
    theirs = None
    if against is not None:
        theirs = _score(_speaking_as(against, model), table, n_threads, drop_missing_target)
    return measure(ours, theirs, by)


def measure(ours: Scored, theirs: Scored | None, by: str | None) -> dict[str, Any]:
    """Return what `evaluate` does, given the answers of one model or of two."""
    objective = ours.model.objective
    metrics = ours.metrics(np.arange(len(ours.targets)))
    if ours.scores and objective.n_outputs == 1:
        metrics |= objective.evaluator.review_tables(ours.targets, ours.scores.whole)
    thresholds = metrics.pop("thresholds", None)
    result = {
        "n_rows": len(ours.targets),
        "metrics": metrics,
        "thresholds": thresholds,
        "against": None if theirs is None else _compare(ours, metrics, theirs),
    }
    if by is not None:
        result["by"] = _by_segment(ours, by)
    result["warnings"] = [asdict(notice) for notice in ours.warnings]
    return result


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

    def segments(name: str) -> Segments:
        [position] = table.require([name], "named by by")
        of_table = segments_by(table, position, model.schema)
        kept = np.searchsorted(np.asarray(table.row_numbers), np.asarray(data.row_numbers))
        return of_table._replace(codes=of_table.codes[kept])

    def metrics(rows: Ints) -> dict[str, Any]:
        return objective.evaluator.metrics_in_chunks(targets.take(rows), scores.take(rows))

    scores = RawScores(compute, len(data), model.forest.n_outputs)
    row_values = partial(objective.evaluator.row_values, targets, scores)
    main_metric = objective.evaluator.main_metric
    return Scored(model, targets, scores, metrics, segments, row_values, data.warnings, main_metric)


def _by_segment(scored: Scored, name: str) -> list[dict[str, Any]]:
    """Return the metrics of each segment of a column, and its means with their intervals."""
    row_values = scored.row_values()
    described = []
    for value, rows in _rows_by_segment(scored.segments(name), name).items():
        estimates = {figure: each.take(rows).estimate() for figure, each in row_values.items()}
        segment: dict[str, Any] = {"value": value or None, "n_rows": len(rows)}
        segment["metrics"] = scored.metrics(rows)
        segment |= {figure: estimate.value for figure, estimate in estimates.items()}
        segment["intervals"] = {figure: estimate.interval for figure, estimate in estimates.items()}
        described.append(segment)
    return described


def _rows_by_segment(segments: Segments, column: str) -> dict[str, Ints]:
    """Return each segment's rows, by its name: in their own order, or else the commonest first."""
    names, first_places, merged = np.unique(
        np.array(segments.names, object), return_index=True, return_inverse=True
    )
    codes = merged[segments.codes]
    counts = np.bincount(codes, minlength=len(names))
    n_segments = np.count_nonzero(counts)
    if n_segments > MAX_SEGMENTS:
        message = (
            f"{shown(column)} has {n_segments:,} values, past the limit of {MAX_SEGMENTS:,} "
            "segments. Group them first."
        )
        raise LimitError("limit_exceeded", message)
    rows = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
    # Among equally common values, whole numbers come in their own order, so 2 precedes 10.
    n_digits = np.array([len(text) if text.isdecimal() else np.inf for text in names])
    order = np.argsort(first_places) if segments.is_ordered else np.lexsort((n_digits, -counts))
    return {names[k]: rows[k] for k in order if counts[k]}


def _compare(ours: Scored, our_metrics: dict[str, Any], theirs: Scored) -> dict[str, Any]:
    """Return our metrics less theirs, with paired 95% intervals. The main metric comes first."""
    _check_comparable(ours, theirs)
    their_metrics = theirs.metrics(np.arange(len(theirs.targets)))
    names = [
        name
        for name, value in our_metrics.items()
        if name != POSITIVE_CLASS
        and isinstance(value, float)
        and isinstance(their_metrics.get(name), float)
    ]
    margins = comparison.jackknife_margins(
        ours.targets, ours.metrics, theirs.metrics, names, ours.model.forest.n_outputs
    )
    differences = {
        name: comparison.difference(our_metrics[name], their_metrics[name], margins[name])
        for name in names
    }
    losses = _paired_losses(ours, theirs)
    if losses is None:
        main_metric = ours.main_metric
        main = differences.get(main_metric, comparison.UNKNOWN_DIFFERENCE)
    else:  # the losses of independent rows give a better interval than the jackknife does
        main_metric = losses.metric
        main = comparison.paired_difference(losses, ours.targets)
        if main_metric in differences:
            differences[main_metric] = main
    for name, each in differences.items():
        differences[name] = each | {"better": comparison.better_model(name, each["interval"])}
    better = comparison.better_model(main_metric, main["interval"])
    verdict = comparison.verdict(main_metric, better)
    return {
        "metric": main_metric,
        **main,
        "better": better,
        "verdict": verdict,
        "metrics": differences,
    }


def _check_comparable(ours: Scored, theirs: Scored) -> None:
    has_same_labels = np.array_equal(ours.targets.labels, theirs.targets.labels, equal_nan=True)
    if _what_is_predicted(ours.model) != _what_is_predicted(theirs.model) or not has_same_labels:
        raise GBDTError(
            "incomparable_models",
            "The two models do not predict the same target, classes or quantiles on the same "
            "rows. Name a model that does in against.",
        )


def _what_is_predicted(model: Model) -> tuple[Any, ...]:
    target = model.schema.target
    classes_of_parts = [part.classes for part in target.parts]
    return target.classes, target.group, target.event, classes_of_parts, model.forest.n_outputs


def _paired_losses(ours: Scored, theirs: Scored) -> PairedLosses | None:
    """Return both models' losses for every row, or None if the rows are not independent."""
    if not (ours.scores and theirs.scores):
        return None
    our_evaluator = ours.model.objective.evaluator
    their_evaluator = theirs.model.objective.evaluator
    chunks = zip(ours.scores.chunks(ours.targets), theirs.scores.chunks(ours.targets), strict=True)
    by_chunk = []
    for (targets, our_raw), (_, their_raw) in chunks:
        losses = our_evaluator.paired_losses(targets, our_raw, their_evaluator, their_raw)
        if losses is None:
            return None
        by_chunk.append(losses)
    return PairedLosses(
        by_chunk[0].metric,
        np.concatenate([losses.ours for losses in by_chunk]),
        np.concatenate([losses.theirs for losses in by_chunk]),
    )
