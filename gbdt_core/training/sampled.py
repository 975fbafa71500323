"""Automatic mode for a cluster: search on the sample that this process holds, then fit all rows."""

import math
from dataclasses import replace

from gbdt_core.params import BoostingParams
from gbdt_core.training.plain import FITTERS, check_size, chosen_params, fit_all_rows, given_params
from gbdt_core.training.problem import FittedForest, TrainingProblem
from gbdt_core.training.progress import Progress
from gbdt_core.training.validation import Candidate, ValidationPlan, run_trials

_LEAVES = (7, 31, 127)
_HELD_OUT_ROWS = 8_000
_MOST_ROUNDS = 1_000
_MOST_GROWTH = 3.0


def fit_auto_on_sample(problem: TrainingProblem, progress: Progress) -> FittedForest:
    """Choose the size of the trees and the number of rounds by validation on the sample."""
    given, n_rows = problem.params, len(problem.data)
    common = BoostingParams(
        n_estimators=max(50, _MOST_ROUNDS // problem.objective.n_outputs),
        early_stopping_rounds=30,
        min_samples_leaf=min(max(n_rows // 50, 1), 20),
        l2_regularization=problem.objective.typical_hessian(problem.data.targets),
        subsample=0.8,
        colsample=0.6,
    )
    tried = {replace(replace(common, max_leaves=n), **given_params(given)): 0 for n in _LEAVES}
    for params in tried:
        check_size(params, problem)
    progress.begin("searching", until=0.3)
    plan = ValidationPlan.of_folds(problem, 5, _HELD_OUT_ROWS)
    [folds] = plan.bin(lambda rows: [problem.fit_features(FITTERS, rows)], common.max_bins)
    trials = run_trials(problem, [Candidate(params, folds) for params in tried], progress)
    best = min(trials, key=lambda trial: trial.loss)

    progress.begin("training", until=1)
    growth = min(math.sqrt(problem.backend.n_rows / len(plan.folds[0].train)), _MOST_GROWTH)
    params = replace(best.params, n_estimators=round(best.n_rounds * growth))
    fitted = fit_all_rows(problem, params, chosen_params(params, given), progress)
    if fitted.held_out:
        return fitted
    method = f"{plan.method}, of a sample of {n_rows:,} rows"
    return replace(fitted, held_out=plan.scored(best.held_out_scores()), validation_method=method)
