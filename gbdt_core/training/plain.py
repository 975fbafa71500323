"""Plain mode: one boosting run on all rows, with the params as they were given."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.compute.arrays import Ints
from gbdt_core.errors import GBDTError
from gbdt_core.features.calendar import fit_calendar_parts
from gbdt_core.features.columns import fit_columns
from gbdt_core.features.word_fitting import fit_text_scores
from gbdt_core.model.report import Chosen
from gbdt_core.params import BoostingParams, Params
from gbdt_core.training.boosting_params import (
    check_size,
    chosen_params,
    default_min_samples_leaf,
    default_split_search,
    given_params,
)
from gbdt_core.training.node_weights import with_node_weights
from gbdt_core.training.problem import (
    VALIDATION_TABLE,
    FittedForest,
    TrainingProblem,
    Validation,
    raw_scores,
)
from gbdt_core.training.progress import Progress
from gbdt_core.training.run import Run
from gbdt_core.training.trials import Candidate, Trial, run_trials
from gbdt_core.training.validation import Inputs, ValidationPlan

FITTERS = (fit_columns, fit_calendar_parts, fit_text_scores)


def fit_plain(problem: TrainingProblem, progress: Progress) -> FittedForest:
    """Boost `n_estimators` rounds. With `folds`, cross-validate those params first."""
    given = problem.params
    _check_params(given, problem.backend.has_validation)
    defaults: dict[str, Any] = {
        "min_samples_leaf": default_min_samples_leaf(problem.backend.n_rows),
        "split_search": default_split_search(problem),
    }
    params = BoostingParams(**(defaults | given_params(given)))
    check_size(params, problem)
    chosen = chosen_params(params, given)
    if not given.folds:
        return fit_all_rows(problem, params, chosen, progress)

    progress.begin("cross-validating", until=1 - 1 / given.folds)
    plan = ValidationPlan.of_folds(problem, given.folds)
    [trial] = cross_validate(problem, plan, [Candidate(params)], progress)
    fitted = fit_all_rows(problem, replace(params, n_estimators=trial.n_rounds), chosen, progress)
    # A time limit may have left the model with fewer rounds than the folds had.
    fitted.history.validation = trial.history.validation[: len(fitted.history)]
    scores = trial.held_out_scores(fitted.forest.n_rounds)
    return replace(fitted, validation=plan.validation(scores))


def cross_validate(
    problem: TrainingProblem,
    plan: ValidationPlan,
    candidates: Sequence[Candidate],
    progress: Progress,
) -> list[Trial]:
    """Try each candidate on the folds of `plan`, with plain mode's inputs."""

    def fit_inputs(rows: Ints) -> dict[Inputs, TrainingMatrix]:
        return {"basic": problem.fit_features(FITTERS, rows)}

    folds = plan.bin(fit_inputs, candidates[0].params.max_bins)
    return run_trials(problem, candidates, folds, progress)


def fit_all_rows(
    problem: TrainingProblem, params: BoostingParams, chosen: Chosen, progress: Progress
) -> FittedForest:
    """Make one boosting run on all of a backend's rows, and score them and any validation rows."""
    progress.begin("training", until=1)
    backend = problem.backend
    run = Run(backend.bin(problem.fit_features(FITTERS), params, problem.validation_metric), params)
    forest = run.finish(progress)
    scorer = partial(raw_scores, forest, n_threads=backend.pool.size)
    train, held_out = backend.scored(forest.n_trees, scorer)
    validation = Validation(held_out, VALIDATION_TABLE) if held_out else None
    return FittedForest(with_node_weights(problem, forest), run.history, chosen, train, validation)


def _check_params(params: Params, has_validation: bool) -> None:
    if params.effort:
        raise GBDTError(
            "invalid_option", "effort applies to automatic mode. Leave it or n_estimators out."
        )
    if params.holdout == "auto":
        message = "holdout=auto applies to automatic mode. Leave it or n_estimators out."
        raise GBDTError("invalid_option", message)
    if params.early_stopping_rounds and not (has_validation or params.folds):
        raise GBDTError(
            "needs_held_out_rows",
            "early_stopping_rounds needs held-out rows. Add a validation table, or folds=5.",
        )
