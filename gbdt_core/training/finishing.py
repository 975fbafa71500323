"""The last step of a training: make a fitted forest a model, with its intervals and its report."""

from dataclasses import replace
from typing import cast

from gbdt_core.backends.base import TableSummary
from gbdt_core.data.folds import pick_rows
from gbdt_core.metrics.validation import as_reported
from gbdt_core.model import VERSION, Model, Report
from gbdt_core.model.fingerprint import fingerprint
from gbdt_core.model.forest import Forest
from gbdt_core.model.intervals import Intervals
from gbdt_core.model.report import (
    Chosen,
    DerivedInput,
    History,
    Number,
    Provenance,
)
from gbdt_core.model.uses import UseIntervals
from gbdt_core.monitoring.profile import Profile
from gbdt_core.objectives import Objective
from gbdt_core.training.figures import metrics_of
from gbdt_core.training.intervals import MAX_HELD_OUT_ROWS, fit_intervals, held_out_examples
from gbdt_core.training.options import TrainOptions
from gbdt_core.training.problem import FittedForest, HeldOut, TrainingProblem, raw_scores
from gbdt_core.training.run import Losses
from gbdt_core.training.trace import trace_rounds
from gbdt_core.training.uses.columns import without_column
from gbdt_core.training.warnings import training_warnings


def build_model(
    problem: TrainingProblem, options: TrainOptions, fitted: FittedForest, hit_time_limit: bool
) -> Model:
    """Return the model of a fitted forest, with all that predictions and explanations need."""
    open_ended = _open_ended_columns(problem, fitted.chosen)
    schema = replace(problem.data.schema, target=problem.objective.target, open_ended=open_ended)
    forest = fitted.forest
    # Some objectives learn from the final scores, as Cox's does its baseline hazard.
    objective = fitted.train.finished(problem.objective)
    table = problem.backend.summary()
    held_out = fitted.validation.sample if fitted.validation else None

    intervals: Intervals | None = None
    uses: tuple[UseIntervals, ...] = ()
    examples_to_plot = None
    if held_out and objective.has_intervals:
        never_negative = table.label_range[0] >= 0
        intervals = fit_intervals(held_out.rows, objective, held_out.raw, never_negative)
        uses = _intervals_by_use(fitted, objective, never_negative)
        # The plot shows the same rows as the headline figures.
        plotted = fitted.uses[0].validation.sample if fitted.uses else held_out
        examples_to_plot = held_out_examples(plotted.rows, objective.response(plotted.raw))

    report = Report(
        mode=options.params.mode,
        n_rows=table.n_rows,
        params=options.params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=_chosen(problem, fitted),
        metrics=metrics_of(fitted, objective),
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
    return Model(schema, forest, objective, report, intervals, background, profile, uses)


def _intervals_by_use(
    fitted: FittedForest, objective: Objective, never_negative: bool
) -> tuple[UseIntervals, ...]:
    """Learn each use's intervals from its own held-out rows, without the column that defines it."""
    by_use = []
    for each in fitted.uses:
        rows, raw = each.validation.sample
        widening = None
        if each.widening is not None:
            widening = each.widening[pick_rows(len(each.widening), MAX_HELD_OUT_ROWS)]
        rows = without_column(rows, each.use.column)
        intervals = fit_intervals(rows, objective, raw, never_negative, widening)
        by_use.append(UseIntervals(each.use, intervals))
    return tuple(by_use)


def _open_ended_columns(problem: TrainingProblem, chosen: Chosen) -> tuple[str, ...]:
    """Return the columns in which new values are normal: the entity's, and those of time."""
    given_time = problem.data.time_column
    time = given_time.name if given_time else chosen.get("time")
    schema = problem.data.schema  # with `continue_from`, that of the earlier model
    names = []
    for column in schema.columns:
        moves_with_time = time is not None and column.type == "datetime"
        if moves_with_time or column.name in (time, chosen.get("group"), *schema.open_ended):
            names.append(column.name)
    return tuple(names)


def _profile(
    problem: TrainingProblem,
    table: TableSummary,
    forest: Forest,
    objective: Objective,
    held_out: HeldOut | None,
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
