"""The training pipeline: read the table, fit a forest in one of two modes, and make it a model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, GetPydanticSchema
from pydantic_core.core_schema import literal_schema

from gbdt_core.backends.base import Backend
from gbdt_core.backends.local import LocalBackend
from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Dataset, TableOptions, as_table
from gbdt_core.errors import GBDTError
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.metrics.validation import MetricFunction, ValidationMetric, as_reported
from gbdt_core.model import VERSION, Model, Report
from gbdt_core.model.forest import Forest, fingerprint
from gbdt_core.model.leaf_weights import leaf_weights, node_weights
from gbdt_core.model.profile import Profile
from gbdt_core.objectives import Objective
from gbdt_core.objectives.custom import LossFunction, with_function
from gbdt_core.objectives.registry import choose_objective, loss_names
from gbdt_core.params import Params, Probability
from gbdt_core.training.auto import fit_as_before, fit_auto
from gbdt_core.training.constraints import Constraints
from gbdt_core.training.intervals import MAX_HELD_OUT_ROWS, fit_intervals, held_out_examples
from gbdt_core.training.pilot import after_pilot
from gbdt_core.training.plain import fit_plain
from gbdt_core.training.problem import FittedForest, TrainingProblem, raw_scores
from gbdt_core.training.progress import Listener, Progress
from gbdt_core.training.run import History
from gbdt_core.training.sampled import fit_auto_on_sample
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
        None, description="The probability above which a binary model answers with its last class."
    )

    @property
    def loss(self) -> str | None:
        return "quantile" if self.params.quantiles else self.params.loss

    @property
    def takes_numbers_literally(self) -> bool:
        return not self.params.is_strict

    def as_given(self) -> dict[str, Any]:
        """Return those of these options that are not at their defaults, for a model to keep."""
        return self.model_dump(include=set(TrainOptions.model_fields), exclude_defaults=True)


@dataclass(frozen=True)
class Extras:
    """What a training takes that options cannot hold."""

    earlier: Model | None = None  # the model that `continue_from` names
    loss: LossFunction | None = None
    metric: MetricFunction | None = None
    chosen: dict[str, Any] | None = None  # an earlier model's, to repeat in place of a search


def train(
    backend: Backend,
    options: TrainOptions,
    *,
    limits: Limits = DEFAULT_LIMITS,
    listener: Listener | None = None,
    given: Extras | None = None,
) -> Model:
    """Train a model on the tables that a backend holds.

    The same tables and options give the same model on any number of threads or machines.
    `listener` hears of every round, as a `Progress`'s listener does.
    """
    progress, given = Progress(listener, options.params.time_limit), given or Extras()
    with backend.pool:
        problem = _build_problem(backend, options, limits, given)
        progress.greater_is_better = problem.greater_is_better
        if options.params.mode == "plain":
            fitted = fit_plain(problem, progress)
        elif given.chosen and backend.holds_rows:
            fitted = fit_as_before(problem, given.chosen, progress)
        else:
            fitted = (fit_auto if backend.holds_rows else fit_auto_on_sample)(problem, progress)
        model = _build_model(problem, options, fitted, progress)
    return _after(given.earlier, model, limits) if given.earlier else model


def warm_up(is_thorough: bool = True) -> None:
    """Compile the training kernels, or load them from the cache.

    Unless `is_thorough`, those are only the ones that every training needs.
    """
    x = np.arange(40.0)
    table = as_table({"x": x, "z": x % 7, "y": x % 3, "two": x % 2, "three": list("abc" * 14)[:40]})
    cases: list[dict[str, Any]] = [{"target": "y"}, {"target": "two"}, {"target": "three"}]
    cases += [{"target": "y", "task": "ranking", "group": "z"}, {"target": "y", "event": "two"}]
    cases += [{"target": "y", "params": {"effort": "fast", "loss": "absolute_error", "folds": 2}}]
    for case in cases if is_thorough else cases[:1]:
        options = TrainOptions.model_validate({"params": {"n_estimators": 1, "folds": 2}} | case)
        train(LocalBackend(table, n_threads=1), options)


def _build_problem(
    backend: Backend, options: TrainOptions, limits: Limits, given: Extras
) -> TrainingProblem:
    params = options.params
    if earlier := given.earlier:
        _check_earlier(earlier, options)
        backend.continue_from(
            earlier.schema, earlier.objective, partial(raw_scores, earlier.forest)
        )
        params = params.model_copy(update={"init": "zero"})
    table = backend.read(options, params, limits)
    if backend.has_validation and params.folds:
        raise GBDTError("invalid_option", "Give folds or a validation table, but not both.")
    objective = _objective(table, params, given)
    if options.threshold is not None:
        objective = objective.with_threshold(options.threshold)
    examples, validation_metric = backend.examples(objective), None
    if given.metric:
        validation_metric = ValidationMetric.of_function(given.metric, objective.response)
    elif params.metric not in (None, objective.metric):
        validation_metric = ValidationMetric.named(str(params.metric), objective.evaluator)
    constraints = Constraints.from_params(params, examples.schema)
    problem = TrainingProblem(
        backend, examples, objective, params, limits, constraints, validation_metric
    )
    n_scores = backend.n_rows * objective.n_outputs if backend.holds_rows else 0
    what = f"Training would hold {3 * n_scores:,} scores, gradients and hessians"
    limits.check("max_cells", 3 * n_scores, what, "Use fewer rows, classes or targets")
    if options.trace:
        check_trace(problem)
    return replace(problem, objective=after_pilot(problem))


def _objective(table: Dataset, params: Params, given: Extras) -> Objective:
    """Return the objective that the params ask for. An earlier model's is the default."""
    target, earlier = table.schema.target, given.earlier and given.earlier.objective
    if earlier and not (params.loss or params.quantiles):
        own = {k: v for k, v in earlier.params.items() if k in Params.model_fields}
        params = params.model_copy(
            update={**own, **params.model_dump(exclude_none=True), "loss": earlier.loss}
        )
    objective = choose_objective(target, params).configured(params, table.targets)
    objective = objective.with_label_sums(lambda summarise: summarise(table.targets))
    if earlier and (objective.link.name, objective.output_names) != (
        earlier.link.name,
        earlier.output_names,
    ):
        message = (
            f"loss={objective.loss} does not give the raw scores of the model in continue_from."
        )
        raise GBDTError("invalid_option", f"{message} Leave loss and quantiles out.")
    return with_function(objective, given.loss) if given.loss else objective


def _check_earlier(earlier: Model, options: TrainOptions) -> None:
    for name in ("types", "level_order"):
        if getattr(options, name):
            message = (
                f"With continue_from, the earlier model says how columns are read. Leave {name} "
                "out."
            )
            raise GBDTError("invalid_option", message)


def _after(earlier: Model, model: Model, limits: Limits) -> Model:
    """Return a model with an earlier one's trees before its own."""
    forests = earlier.forest, model.forest
    forest = Forest.join(forests, forests[0].base + forests[1].base)
    limits.check(
        "max_trees", forest.n_trees, f"The model has {forest.n_trees:,} trees", "Add fewer"
    )
    provenance = model.report.provenance | {
        "fingerprint": fingerprint(model.schema, forest, model.objective)
    }
    return replace(
        model,
        forest=forest,
        report=replace(model.report, provenance=provenance),
    )


def _build_model(
    problem: TrainingProblem, options: TrainOptions, fitted: FittedForest, progress: Progress
) -> Model:
    schema = replace(problem.data.schema, target=problem.objective.target)
    params = options.params
    forest, history = _with_weights(problem, fitted.forest), fitted.history
    objective, table = fitted.train.finished(problem.objective), problem.backend.summary()
    metrics = _metrics(fitted, objective)
    intervals = shown = unseen = profile = None
    if fitted.held_out:
        held_out, raw = fitted.held_out.sample(MAX_HELD_OUT_ROWS)
        unseen = objective.response(raw)
        metrics["validation"] |= objective.evaluator.review_tables(held_out.targets, raw)
        if objective.has_intervals and table.sample:
            intervals = fit_intervals(held_out, objective, raw, table.label_range[0] >= 0)
            shown = held_out_examples(held_out, unseen)
    if table.sample:
        seen = objective.response(raw_scores(forest, table.sample, problem.backend.pool.size))
        sample, n_rows = table.sample.values, problem.backend.n_rows
        profile = Profile.fit(schema.columns, sample, n_rows, table.level_counts, seen, unseen)
    chosen = _chosen_for_objective(problem) | fitted.chosen
    if params.mode == "auto":
        chosen["derived"] = forest.features.describe_derived([c.name for c in schema.columns])
    report = Report(
        mode=params.mode,
        n_rows=table.n_rows,
        params=params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=chosen,
        metrics=metrics,
        provenance={
            "version": VERSION,
            "data_sha256": table.data_sha256,
            "options": options.as_given(),
            "fingerprint": fingerprint(schema, forest, objective),
        },
        warnings=training_warnings(problem, table, progress.cut_short and not progress.was_stopped),
        history=_history(problem, history),
        trace=trace_rounds(problem, forest) if options.trace else None,
        held_out=shown,
    )
    background = forest.features.without_texts(table.background.encoded)
    return Model(schema, forest, objective, report, intervals, background, profile)


def _with_weights(problem: TrainingProblem, forest: Forest) -> Forest:
    """Return a forest with its nodes' weights, unless its covers count every row once already."""
    params, backend = problem.params, problem.backend
    # Trees are grown on the out-of-fold inputs of texts, so their covers count other leaves.
    reads_text = any(each.reads_text for each in forest.features.transforms)
    is_plain = params.mode == "plain" and params.subsample in (None, 1) and not reads_text
    if is_plain and problem.data.schema.weight is None:
        return forest

    def add_up(data: Dataset, weight: Ints) -> Ints:
        return leaf_weights(forest, data.encoded, weight, backend.pool.size)

    return replace(
        forest, weights=node_weights(forest, backend.leaf_weights(add_up), backend.n_rows)
    )


def _chosen_for_objective(problem: TrainingProblem) -> dict[str, Any]:
    """Return the loss and those of its params that were left to us."""
    objective, given = problem.objective, problem.params
    own = {"loss": objective.loss, **objective.params}
    return {name: own[name] for name, value in given if value is None and name in own}


def _history(problem: TrainingProblem, history: History) -> dict[str, Any]:
    pairs = zip((history.train, history.validation), problem.greater_is_better, strict=True)
    train, validation = (
        [as_reported(loss, is_greater) for loss in losses] for losses, is_greater in pairs
    )
    validation_metric = (
        {"validation_metric": problem.validation_metric.name} if problem.validation_metric else {}
    )
    return {
        "metric": problem.objective.metric,
        "train": train,
        "validation": validation or None,
        **validation_metric,
    }


def _metrics(fitted: FittedForest, objective: Objective) -> dict[str, Any]:
    train, held_out = fitted.train, fitted.held_out
    validation = held_out and {
        **held_out.metrics(objective),
        "baseline": held_out.metrics(objective, train.base_value()),
        "method": fitted.validation_method,
        "n_rows": held_out.n_rows,
    }
    return {"train": train.metrics(objective), "validation": validation}
