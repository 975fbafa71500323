"""A quick first fit, for an objective that takes its scale from the residuals, as Huber's does."""

from dataclasses import replace

import numpy as np

from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.training.boosting_params import default_min_samples_leaf
from gbdt_core.training.plain import FITTERS
from gbdt_core.training.problem import TrainingProblem, raw_scores
from gbdt_core.training.run import fit_forest

_MAX_ROWS = 20_000
_PARAMS = BoostingParams(n_estimators=60, learning_rate=0.3, max_leaves=16, cautious_leaves=True)


def with_residual_scale(problem: TrainingProblem) -> Objective:
    """Return the problem's objective, after a look at held-out residuals if it needs one."""
    first_objective = problem.objective.first_fit_objective(problem.params)
    if first_objective is None:
        return problem.objective

    # A quarter of a sample is held out. A row stays with its copies.
    rows = np.random.default_rng(0).permutation(len(problem.data))[:_MAX_ROWS]
    groups = np.arange(len(rows)) if problem.copies is None else problem.copies[rows]
    is_held_out = groups % 4 == 0
    held_out = problem.data.take(rows[is_held_out])
    train_rows = rows[~is_held_out] if len(rows) > 1 else rows

    params = replace(_PARAMS, min_samples_leaf=default_min_samples_leaf(len(train_rows)))
    matrix = replace(problem, objective=first_objective).fit_features(FITTERS, train_rows)
    forest = fit_forest(matrix, first_objective, params, problem.backend.pool)
    residuals = held_out.targets.labels - first_objective.response(raw_scores(forest, held_out))
    return problem.objective.with_residuals(residuals, held_out.targets.weight)
