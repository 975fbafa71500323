"""A quick first fit, for an objective that takes its scale from the residuals."""

from dataclasses import replace

import numpy as np

from gbdt_core.backends.local import BinnedMatrix, LocalState
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.training.plain import FITTERS
from gbdt_core.training.problem import TrainingProblem, raw_scores
from gbdt_core.training.progress import Progress
from gbdt_core.training.run import Run

_MOST_ROWS = 20_000
_PARAMS = BoostingParams(n_estimators=60, learning_rate=0.3, max_leaves=16, cautious_leaves=True)


def after_pilot(problem: TrainingProblem) -> Objective:
    """Return the problem's objective, after a look at held-out residuals if it needs one."""
    objective, pool = problem.objective, problem.backend.pool
    if (pilot := objective.pilot(problem.params)) is None:
        return objective
    rows = np.random.default_rng(0).permutation(len(problem.data))[:_MOST_ROWS]
    numbers = np.arange(len(rows)) if problem.copies is None else problem.copies[rows]
    is_held_out = numbers % 4 == 0
    held_out = rows[is_held_out]
    train = rows[~is_held_out] if len(rows) > 1 else rows
    params = replace(_PARAMS, min_samples_leaf=min(max(len(train) // 50, 1), 20))
    matrix = replace(problem, objective=pilot).fit_features(FITTERS, train)
    binned = BinnedMatrix.of(matrix, None, params.max_bins, pool)
    forest = Run(LocalState(binned, pilot, params, pool), params).finish(Progress())
    data = problem.data.take(held_out)
    residuals = data.targets.labels - pilot.response(raw_scores(forest, data))
    return objective.with_residuals(residuals, data.targets.weight)
