"""The last step of a training: make a fitted forest a model, with its intervals and its report."""

from dataclasses import replace
from typing import NamedTuple, cast

from gbdt_core.backends.base import ScoredRows, TableSummary
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset
from gbdt_core.metrics.validation import as_reported
from gbdt_core.model import VERSION, Model, Report
from gbdt_core.model.fingerprint import fingerprint
from gbdt_core.model.forest import Forest
from gbdt_core.model.intervals import Intervals
from gbdt_core.model.leaf_weights import leaf_weights, node_weights
from gbdt_core.model.report import (
    Chosen,
    DerivedInput,
    Figures,
    History,
    Metrics,
    Number,
    Provenance,
    ValidationFigures,
)
from gbdt_core.monitoring.profile import Profile
from gbdt_core.objectives import Objective
from gbdt_core.training.intervals import MAX_HELD_OUT_ROWS, fit_intervals, held_out_examples
from gbdt_core.training.options import TrainOptions
from gbdt_core.training.problem import FittedForest, TrainingProblem, raw_scores
from gbdt_core.training.run import Losses
from gbdt_core.training.trace import trace_rounds
from gbdt_core.training.warnings import training_warnings


class _HeldOut(NamedTuple):
    """A sample of the held-out rows, scored by trees that did not see them."""

    rows: Dataset
    raw: Floats  # [row, output]


def build_model(
    problem: TrainingProblem, options: TrainOptions, fitted: FittedForest, hit_time_limit: bool
) -> Model:
    """Return the model of a fitted forest, with all that predictions and explanations need."""
    schema = replace(problem.data.schema, target=problem.objective.target)
    forest = _with_node_weights(problem, fitted.forest)
    # Some objectives learn from the final scores, as Cox's does its baseline hazard.
    objective = fitted.train.finished(problem.objective)
    table = problem.backend.summary()
    held_out = _sample_of(fitted.held_out)

    intervals: Intervals | None = None
    examples_to_plot = None
    if held_out and objective.has_intervals:
        never_negative = table.label_range[0] >= 0
        intervals = fit_intervals(held_out.rows, objective, held_out.raw, never_negative)
        examples_to_plot = held_out_examples(held_out.rows, objective.response(held_out.raw))

    report = Report(
        mode=options.params.mode,
        n_rows=table.n_rows,
        params=options.params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=_chosen(problem, fitted),
        metrics=_metrics(fitted, objective, held_out),
        provenance=Provenance(
            version=VERSION,
            data_sha256=table.data_sha256,
            options=options.as_given(),
            fingerprint=fingerprint(schema, forest, objective),
        ),
        warnings=training_warnings(problem, table, hit_time_limit),
        history=_history(problem, fitted.history),
        trace=trace_rounds(problem, forest) if options.trace else None,
        held_out=examples_to_plot,
    )
    # Explanations compare a row with these sample rows, which are stored without their texts.
    background = forest.features.without_texts(table.background.encoded)
    profile = _profile(problem, table, forest, objective, held_out)
    return Model(schema, forest, objective, report, intervals, background, profile)


def _sample_of(held_out: ScoredRows | None) -> _HeldOut | None:
    return _HeldOut(*held_out.sample(MAX_HELD_OUT_ROWS)) if held_out else None


def _with_node_weights(problem: TrainingProblem, forest: Forest) -> Forest:
    """Return a forest with the weight of the training rows that reach each node.

    SHAP values need those weights. If every tree was grown on all rows, unweighted, the row counts
    that the nodes hold already are those weights, and the forest is returned as it is.
    """
    params = problem.params
    backend = problem.backend
    # A text's inputs are computed out of fold for training, but not for prediction. So a row may
    # now reach another leaf than the one that counted it.
    reads_text = bool(forest.features.text_columns)
    trees_saw_all_rows = params.mode == "plain" and params.subsample in (None, 1)
    if trees_saw_all_rows and not reads_text and problem.data.schema.weight is None:
        return forest

    def weights_of_leaves(data: Dataset, weight: Ints) -> Ints:
        return leaf_weights(forest, data.encoded, weight, backend.pool.size)

    weights = node_weights(forest, backend.leaf_weights(weights_of_leaves), backend.n_rows)
    return replace(forest, weights=weights)


def _profile(
    problem: TrainingProblem,
    table: TableSummary,
    forest: Forest,
    objective: Objective,
    held_out: _HeldOut | None,
) -> Profile | None:
    """Return the distributions of the columns and predictions, to compare later rows with."""
    if not table.sample:
        return None
    on_training_rows = objective.response(
        raw_scores(forest, table.sample, problem.backend.pool.size)
    )
    on_held_out_rows = objective.response(held_out.raw) if held_out else None
    return Profile.fit(
        problem.data.schema.columns,
        table.sample.values,
        problem.backend.n_rows,
        table.level_counts,
        on_training_rows,
        on_held_out_rows,
    )


def _chosen(problem: TrainingProblem, fitted: FittedForest) -> Chosen:
    """Return the values that training chose for the params that the user left out."""
    loss_params = {"loss": problem.objective.loss, **problem.objective.params}
    left_out = [name for name, value in problem.params if value is None]
    chosen = cast(Chosen, {name: loss_params[name] for name in left_out if name in loss_params})
    chosen.update(fitted.chosen)
    if problem.params.mode == "auto":
        names = [column.name for column in problem.data.schema.columns]
        chosen["derived"] = cast(list[DerivedInput], fitted.forest.features.describe_derived(names))
    return chosen


def _metrics(fitted: FittedForest, objective: Objective, sample: _HeldOut | None) -> Metrics:
    """Return the metrics of the training rows and of the held-out rows.

    The metrics cover all rows. The tables beside them, such as a calibration table, are computed
    from a `sample` of the held-out rows.
    """
    train = cast(Figures, fitted.train.metrics(objective))
    if not (fitted.held_out and sample):
        return Metrics(train=train, validation=None)
    validation = {
        **fitted.held_out.metrics(objective),
        "baseline": fitted.held_out.metrics(objective, fitted.train.base_value()),
        "method": fitted.validation_method,
        "n_rows": fitted.held_out.n_rows,
        **objective.evaluator.review_tables(sample.rows.targets, sample.raw),
    }
    return Metrics(train=train, validation=cast(ValidationFigures, validation))


def _history(problem: TrainingProblem, losses: Losses) -> History:
    """Return each round's losses as metrics. Where greater is better, that is 1 less the loss."""
    greater_is_better = problem.greater_is_better
    train: list[Number] = [as_reported(loss, greater_is_better.train) for loss in losses.train]
    validation: list[Number] = [
        as_reported(loss, greater_is_better.validation) for loss in losses.validation
    ]
    history = History(
        metric=problem.objective.metric,
        train=train,
        validation=validation or None,
    )
    if problem.validation_metric:
        history["validation_metric"] = problem.validation_metric.name
    return history
