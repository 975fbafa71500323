"""Plain mode: one boosting run on all rows, with the params as they were given."""

from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

from gbdt_core.errors import GBDTError
from gbdt_core.features.calendar import fit_calendar_parts
from gbdt_core.features.columns import fit_columns
from gbdt_core.features.word_fitting import fit_text_scores
from gbdt_core.params import MAX_LEAVES, BoostingParams, Params
from gbdt_core.training.problem import VALIDATION_TABLE, FittedForest, TrainingProblem, raw_scores
from gbdt_core.training.progress import Progress
from gbdt_core.training.run import Run
from gbdt_core.training.validation import Candidate, ValidationPlan, run_trials

FITTERS = (fit_columns, fit_calendar_parts, fit_text_scores)


def fit_plain(problem: TrainingProblem, progress: Progress) -> FittedForest:
    """Boost `n_estimators` rounds. With `folds`, cross-validate those params first."""
    backend, given = problem.backend, problem.params
    _check_params(given, backend.has_validation)
    min_samples_leaf = min(max(backend.n_rows // 50, 1), 20)
    params = BoostingParams(**{"min_samples_leaf": min_samples_leaf, **given_params(given)})
    check_size(params, problem)
    chosen = chosen_params(params, given)
    if given.folds:
        progress.begin("cross-validating", until=1 - 1 / given.folds)
        plan = ValidationPlan.of_folds(problem, given.folds)
        [folds] = plan.bin(lambda rows: [problem.fit_features(FITTERS, rows)], params.max_bins)
        [trial] = run_trials(problem, [Candidate(params, folds)], progress)
        params = replace(params, n_estimators=trial.n_rounds)

    progress.begin("training", until=1)
    fitted = fit_all_rows(problem, params, chosen, progress)
    if not given.folds:
        return fitted
    fitted.history.validation = trial.history.validation[: len(fitted.history)]
    # A time limit may have left the model with fewer rounds than the folds had.
    held_out = plan.scored(trial.held_out_scores(fitted.forest.n_rounds))
    return replace(fitted, held_out=held_out, validation_method=plan.method)


def fit_all_rows(
    problem: TrainingProblem, params: BoostingParams, chosen: dict[str, Any], progress: Progress
) -> FittedForest:
    """Make one boosting run on all of a backend's rows, and score them and any validation rows."""
    backend = problem.backend
    run = Run(backend.bin(problem.fit_features(FITTERS), params, problem.validation_metric), params)
    forest = run.finish(progress)
    scorer = partial(raw_scores, forest, n_threads=backend.pool.size)
    train, validation = backend.scored(forest.n_trees, scorer)
    return FittedForest(forest, run.history, chosen, train, validation, VALIDATION_TABLE)


def given_params(params: Params) -> dict[str, Any]:
    """Return the fields of `BoostingParams` that the user has settled."""
    names = {field.name for field in fields(BoostingParams)}
    given = params.model_dump(include=names, exclude_none=True)
    if params.max_depth and not params.max_leaves:
        given["max_leaves"] = min(2**params.max_depth, MAX_LEAVES)
    return given


def chosen_params(params: BoostingParams, given: Params) -> dict[str, Any]:
    """Return the params that were left to us, as we set them."""
    values = asdict(params)
    return {name: values[name] for name, value in given if value is None and name in values}


def check_size(params: BoostingParams, problem: TrainingProblem) -> None:
    """Refuse params under which the model could grow past the limits."""
    n_trees = params.n_estimators * problem.objective.n_outputs
    n_leaves = min(params.max_leaves, max(1, problem.backend.n_rows // params.min_samples_leaf))
    for limit, size, unit, remedy in (
        ("max_trees", n_trees, "trees", "n_estimators"),
        ("max_leaves", n_leaves, "leaves in a tree", "max_leaves or max_depth"),
        ("max_nodes", n_trees * (2 * n_leaves - 1), "nodes", "n_estimators or max_leaves"),
    ):
        what = f"The model could have {size:,} {unit}"
        problem.limits.check(limit, size, what, f"Lower {remedy}")


def _check_params(params: Params, has_validation: bool) -> None:
    if params.effort:
        raise GBDTError(
            "invalid_option", "effort applies to automatic mode. Leave it or n_estimators out."
        )
    if params.early_stopping_rounds and not (has_validation or params.folds):
        raise GBDTError(
            "needs_held_out_rows",
            "early_stopping_rounds needs held-out rows. Add a validation table, or folds=5.",
        )
