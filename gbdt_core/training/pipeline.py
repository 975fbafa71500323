"""The training pipeline: read the table, fit a forest in one of two modes, and make it a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, GetPydanticSchema
from pydantic_core.core_schema import literal_schema

from gbdt_core.backends.base import Backend
from gbdt_core.backends.local import LocalBackend
from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Dataset, TableOptions, as_table
from gbdt_core.errors import GBDTError
from gbdt_core.limits import DEFAULT_LIMITS, PROFILE_ROWS, Limits
from gbdt_core.model import VERSION, Model, Report
from gbdt_core.model.forest import Forest, fingerprint
from gbdt_core.model.leaf_weights import leaf_weights, node_weights
from gbdt_core.model.profile import Profile
from gbdt_core.objectives.registry import choose_objective, loss_names
from gbdt_core.params import Params, Probability
from gbdt_core.training.auto import fit_auto
from gbdt_core.training.intervals import MAX_HELD_OUT_ROWS, fit_intervals, held_out_examples
from gbdt_core.training.pilot import after_pilot
from gbdt_core.training.plain import fit_plain
from gbdt_core.training.problem import FittedForest, Problem, monotone_constraints, raw_scores
from gbdt_core.training.progress import Monitor, Progress
from gbdt_core.training.trace import check_trace, trace_rounds
from gbdt_core.training.warnings import training_warnings

LossName = Annotated[str, GetPydanticSchema(lambda *_: literal_schema(loss_names()))]


class TrainParams(Params):
    """Whatever is left out is chosen for you. Giving `n_estimators` selects plain boosting."""

    loss: LossName | None = Field(
        None, description="`squared_error` for regression and `log_loss` for classes if left out."
    )


class TrainOptions(TableOptions):
    """How to read the table, and what to learn from it."""

    params: TrainParams = TrainParams()
    trace: bool = Field(False, description="Keep every round's residuals and candidate splits.")
    threshold: Probability | None = Field(
        None, description="The probability above which a binary model answers the positive class."
    )


def train(
    backend: Backend,
    options: TrainOptions,
    *,
    limits: Limits = DEFAULT_LIMITS,
    progress: Callable[[Progress], None] | None = None,
) -> Model:
    """Train a model on the tables that a backend holds.

    The same tables and options give the same model on any number of threads or machines.
    `progress` hears of every round, and may end the training by raising an exception.
    """
    monitor = Monitor(progress, options.params.time_limit)
    with backend.pool:
        problem = _build_problem(backend, options, limits)
        fit = fit_auto if options.params.mode == "auto" else fit_plain
        return _build_model(problem, options, fit(problem, monitor), monitor)


def warm_up() -> None:
    """Compile the training kernels, or load them from the cache."""
    x = np.arange(40.0)
    options = TrainOptions(target="y", params=TrainParams(n_estimators=1, folds=2))
    for y in (x, x % 2, np.array(["a", "b", "c", "d"] * 10)):
        train(LocalBackend(as_table({"x": x, "y": y}), n_threads=1), options)
    robust = TrainParams(n_estimators=1, loss="absolute_error", subsample=0.5)
    train(
        LocalBackend(as_table({"x": x, "y": x}), n_threads=1),
        TrainOptions(target="y", params=robust),
    )


def _build_problem(backend: Backend, options: TrainOptions, limits: Limits) -> Problem:
    params = options.params
    table = backend.read(options, params, limits)
    if backend.has_validation and params.folds:
        raise GBDTError("invalid_option", "Give folds or a validation table, but not both.")
    objective = choose_objective(table.schema.target, params).configured(params, table.targets)
    if options.threshold is not None:
        objective = objective.with_threshold(options.threshold)
    examples = backend.examples(objective)
    monotone = monotone_constraints(params, examples.schema)
    problem = Problem(backend, examples, objective, params, limits, monotone)
    n_scores = backend.n_rows * objective.n_outputs if backend.holds_rows else 0
    what = f"Training would hold {3 * n_scores:,} scores, gradients and hessians"
    limits.check("max_cells", 3 * n_scores, what, "Use fewer rows, classes or targets")
    if options.trace:
        check_trace(problem)
    return replace(problem, objective=after_pilot(problem))


def _build_model(
    problem: Problem, options: TrainOptions, fitted: FittedForest, monitor: Monitor
) -> Model:
    schema, objective, params = problem.data.schema, problem.objective, problem.params
    forest, history = _with_weights(problem, fitted.forest), fitted.history
    table = problem.backend.summary()
    intervals = shown = unseen = None
    if fitted.held_out:
        most = MAX_HELD_OUT_ROWS if objective.has_intervals else PROFILE_ROWS
        held_out, raw = fitted.held_out.sample(most)
        unseen = objective.response(raw)
        if objective.has_intervals:
            intervals = fit_intervals(held_out, objective, raw, table.label_range[0] >= 0)
            shown = held_out_examples(held_out, unseen)
    seen = objective.response(raw_scores(forest, table.sample, problem.backend.pool.size))
    sample, n_examples = table.sample.values, problem.backend.n_rows
    profile = Profile.fit(schema.columns, sample, n_examples, table.level_counts, seen, unseen)
    report = Report(
        mode=params.mode,
        n_rows=table.n_rows,
        params=params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=_chosen_for_objective(problem) | fitted.chosen,
        metrics=_metrics(fitted),
        provenance={
            "version": VERSION,
            "data_sha256": table.data_sha256,
            "options": options.model_dump(
                include=set(TrainOptions.model_fields), exclude_defaults=True
            ),
            "fingerprint": fingerprint(schema, forest, objective),
        },
        warnings=training_warnings(problem, table, monitor.cut_short),
        history={
            "metric": objective.metric,
            "train": history.train,
            "validation": history.validation or None,
        },
        trace=trace_rounds(problem, forest) if options.trace else None,
        held_out=shown,
    )
    background = forest.features.with_word_scores(table.background.values, table.background.texts)
    return Model(schema, forest, objective, report, intervals, background, profile)


def _with_weights(problem: Problem, forest: Forest) -> Forest:
    """Return a forest with its nodes' weights, unless its covers count every row once already."""
    params, backend, features = problem.params, problem.backend, forest.features
    is_plain = params.mode == "plain" and params.subsample in (None, 1) and not features.word_scores
    if is_plain and problem.data.schema.weight is None:
        return forest

    def add_up(data: Dataset, weight: Ints) -> Ints:
        values = features.with_word_scores(data.values, data.texts)
        return leaf_weights(forest, values, weight, backend.pool.size)

    return replace(
        forest, weights=node_weights(forest, backend.leaf_weights(add_up), backend.n_rows)
    )


def _chosen_for_objective(problem: Problem) -> dict[str, Any]:
    """Return the loss and those of its params that were left to us."""
    objective, given = problem.objective, problem.params
    own = {"loss": objective.loss, **objective.params}
    return {name: own[name] for name, value in given if value is None and name in own}


def _metrics(fitted: FittedForest) -> dict[str, Any]:
    train, held_out = fitted.train, fitted.held_out
    validation = held_out and {
        **held_out.metrics(),
        "baseline": held_out.metrics(train.base_value()),
        "method": fitted.validation_method,
        "n_rows": held_out.n_rows,
    }
    return {"train": train.metrics(), "validation": validation}
