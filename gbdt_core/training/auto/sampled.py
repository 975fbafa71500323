"""Automatic mode where the rows are no dense table in this process: on a cluster, or sparse.

It searches only for the size of the trees and the number of rounds. For a cluster it does so on the
sample that this process holds.
"""

import math
from dataclasses import replace

from gbdt_core.params import BoostingParams
from gbdt_core.training.boosting_params import (
    check_size,
    chosen_params,
    default_min_samples_leaf,
    default_split_search,
    given_params,
)
from gbdt_core.training.plain import cross_validate, fit_all_rows
from gbdt_core.training.problem import FittedForest, TrainingProblem
from gbdt_core.training.progress import Progress
from gbdt_core.training.trials import Candidate
from gbdt_core.training.validation import ValidationPlan

_LEAF_COUNTS = (7, 31, 127)
_N_FOLDS = 5
_HELD_OUT_ROWS = 8_000
_MAX_TREES = 1_000
_MAX_GROWTH = 3.0  # of the number of rounds, from the sample to all rows

# Each leaf of a sparse matrix has a wide histogram, so fewer and smaller trees are tried.
_SPARSE_LEAF_COUNTS = {"fast": (15,), "balanced": (7, 31), "best": _LEAF_COUNTS}
_SPARSE_HELD_OUT_ROWS = 1_000
# A split on a column that few rows fill needs a small leaf.
_SPARSE_MIN_SAMPLES_LEAF = 5


def fit_auto_on_sample(problem: TrainingProblem, progress: Progress) -> FittedForest:
    """Choose the size of the trees and the number of rounds by validation, then fit all rows."""
    candidates = _candidates(problem)
    progress.begin("searching", until=0.3)
    plan = _validation_plan(problem)
    trials = cross_validate(problem, plan, candidates, progress)
    best = min(trials, key=lambda trial: trial.loss)

    growth = min(math.sqrt(problem.backend.n_rows / len(plan.folds[0].train)), _MAX_GROWTH)
    params = replace(best.params, n_estimators=round(best.n_rounds * growth))
    fitted = fit_all_rows(problem, params, chosen_params(params, problem.params), progress)
    if fitted.validation:
        return fitted
    method = plan.method
    if problem.backend.name == "cluster":
        method += f", of a sample of {len(problem.data):,} rows"
    validation = plan.validation(best.held_out_scores())
    return replace(fitted, validation=replace(validation, method=method))


def _validation_plan(problem: TrainingProblem) -> ValidationPlan:
    if problem.backend.validation:
        return ValidationPlan.of_table(problem, problem.backend.validation)
    if problem.params.folds:
        return ValidationPlan.of_folds(problem, problem.params.folds)
    enough_rows = _SPARSE_HELD_OUT_ROWS if problem.backend.name == "sparse" else _HELD_OUT_ROWS
    return ValidationPlan.of_folds(problem, _N_FOLDS, enough_rows)


def _candidates(problem: TrainingProblem) -> list[Candidate]:
    """Return a candidate for each size of tree, or a single one if the user gave the size."""
    leaf_counts: tuple[int, ...] = _LEAF_COUNTS
    min_samples_leaf = default_min_samples_leaf(len(problem.data))
    if problem.backend.name == "sparse":
        leaf_counts = _SPARSE_LEAF_COUNTS[problem.params.effort or "balanced"]
        min_samples_leaf = min(min_samples_leaf, _SPARSE_MIN_SAMPLES_LEAF)
    common = BoostingParams(
        n_estimators=max(50, _MAX_TREES // problem.objective.n_outputs),
        early_stopping_rounds=30,
        min_samples_leaf=min_samples_leaf,
        l2_regularization=problem.objective.typical_hessian(problem.data.targets),
        subsample=0.8,
        colsample=0.6,
        split_search=default_split_search(problem),
    )
    candidates = []
    for n_leaves in leaf_counts:
        params = replace(common, max_leaves=n_leaves)
        params = replace(params, **given_params(problem.params))
        check_size(params, problem)
        candidates.append(Candidate(params))
    return list(dict.fromkeys(candidates))
