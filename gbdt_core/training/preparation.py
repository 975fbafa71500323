"""The first step of a training: read the table, settle the objective, and check the request."""

from dataclasses import replace

from gbdt_core.backends.base import Backend
from gbdt_core.capabilities import check_backend, check_task, requested
from gbdt_core.data import Dataset
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.metrics.validation import ValidationMetric
from gbdt_core.objectives import Objective
from gbdt_core.objectives.custom import with_function
from gbdt_core.objectives.registry import choose_objective
from gbdt_core.params import Params
from gbdt_core.training.constraints import Constraints
from gbdt_core.training.continuation import check_same_scores, start_from, with_earlier_loss
from gbdt_core.training.options import Extras, TrainOptions, requested_by
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.residual_scale import with_residual_scale
from gbdt_core.training.trace import check_trace


def build_problem(
    backend: Backend, options: TrainOptions, limits: Limits, extras: Extras
) -> TrainingProblem:
    """Have the backend read its tables, and return all that fitting a forest needs."""
    check_backend(backend.name, requested_by(options, extras, backend.has_validation))
    params = options.params
    if extras.earlier:
        start_from(extras.earlier, backend, options)
        params = params.model_copy(update={"init": "zero"})  # the earlier model has the base value
    table = backend.read(options, params, limits)
    check_task(table.schema.target.task, requested(options, options.params))
    if backend.has_validation and params.folds:
        raise GBDTError("invalid_option", "Give folds or a validation table, but not both.")

    objective = _objective(table, params, extras)
    if options.threshold is not None:
        objective = objective.with_threshold(options.threshold)
    examples = backend.examples(objective)
    metric = _validation_metric(objective, params, extras)
    constraints = Constraints.from_params(params, examples.schema)
    problem = TrainingProblem(backend, examples, objective, params, limits, constraints, metric)

    _check_memory(problem)
    if options.trace:
        check_trace(problem)
    return replace(problem, objective=with_residual_scale(problem))


def _objective(table: Dataset, params: Params, extras: Extras) -> Objective:
    """Return the objective that the params ask for. An earlier model's is the default."""
    if extras.earlier:
        params = with_earlier_loss(params, extras.earlier)
    objective = choose_objective(table.schema.target, params).configured(params, table.targets)
    objective = objective.with_label_sums(lambda summarise: summarise(table.targets))
    if extras.earlier:
        check_same_scores(objective, extras.earlier)
    if extras.loss:
        return with_function(objective, extras.loss)
    return objective


def _validation_metric(
    objective: Objective, params: Params, extras: Extras
) -> ValidationMetric | None:
    """Return the metric by which held-out rows are judged, if that is not the objective's loss."""
    if extras.metric:
        return ValidationMetric.of_function(extras.metric, objective.response)
    if params.metric not in (None, objective.metric):
        return ValidationMetric.named(str(params.metric), objective.evaluator)
    return None


def _check_memory(problem: TrainingProblem) -> None:
    """Refuse a training whose numbers for each row and output would not fit in this process."""
    if problem.backend.name == "cluster":
        return
    n_cells = 3 * problem.backend.n_rows * problem.objective.n_outputs
    what = f"Training would hold {n_cells:,} scores, gradients and hessians"
    problem.limits.check("max_cells", n_cells, what, "Use fewer rows, classes or targets")
