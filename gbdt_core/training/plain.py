"""Plain mode: one run on all rows, with the settings as given."""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from gbdt_core.boosting.progress import Monitor
from gbdt_core.boosting.workspace import LocalWorkspace, bin_samples
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.errors import GBDTError
from gbdt_core.inputs import Input, derive
from gbdt_core.limits import Limits
from gbdt_core.params import MAX_LEAVES, BoostingParams, Params
from gbdt_core.training.folds import describe_folds, make_folds
from gbdt_core.training.problem import HeldOutScores, Outcome, Problem, raw_scores
from gbdt_core.training.trial import Trial, make_bench, run_trials

BY_TABLE = "validation table"


def given_settings(params: Params) -> dict[str, Any]:
    """The params that are settings of a run, and were given."""
    given = params.model_dump(
        include={field.name for field in fields(BoostingParams)}, exclude_none=True
    )
    if params.max_depth and not params.max_leaves:
        given["max_leaves"] = min(2**params.max_depth, MAX_LEAVES)
    return given


def plain_settings(params: Params, n_rows: int) -> BoostingParams:
    return BoostingParams(
        **{"min_samples_leaf": min(max(n_rows // 50, 1), 20), **given_settings(params)}
    )


def chosen_settings(settings: BoostingParams, params: Params) -> dict[str, Any]:
    """The params that were left to us, as we set them."""
    values = asdict(settings)
    return {name: values[name] for name, given in params if given is None and name in values}


def check_size(settings: BoostingParams, n_rows: int, n_outputs: int, limits: Limits) -> None:
    n_trees = settings.n_estimators * n_outputs
    n_leaves = min(settings.max_leaves, max(1, n_rows // settings.min_samples_leaf))
    for limit, size, unit, remedy in (
        ("max_trees", n_trees, "trees", "n_estimators"),
        ("max_leaves", n_leaves, "leaves in a tree", "max_leaves or max_depth"),
        ("max_nodes", n_trees * (2 * n_leaves - 1), "nodes", "n_estimators or max_leaves"),
    ):
        limits.check(limit, size, f"The model could have {size:,} {unit}", f"Lower {remedy}")


def train_plain(problem: Problem, pool: ThreadPool, monitor: Monitor) -> Outcome:
    data, params, validation = problem.data, problem.params, problem.validation
    if params.effort:
        raise GBDTError(
            "invalid_option", "effort applies to automatic mode. Leave it or n_estimators out."
        )
    if params.early_stopping_rounds and not (validation or params.folds):
        raise GBDTError(
            "needs_held_out_rows",
            "early_stopping_rounds needs held-out rows. Add a validation table, or folds=5.",
        )
    settings = plain_settings(params, len(data.y))
    check_size(settings, len(data.y), problem.loss.n_outputs, problem.limits)
    chosen = chosen_settings(settings, params)
    trial = held_out = None
    if params.folds:
        monitor.begin("cross-validating", until=1 - 1 / params.folds)
        trial, held_out = _cross_validate(problem, settings, params.folds, pool, monitor)
        settings = replace(settings, n_estimators=trial.n_rounds)

    monitor.begin("training", until=1)
    watched = problem.own_sample(validation) if validation else None
    inputs, sample = problem.own_inputs(), problem.own_sample(data)
    binned = bin_samples(inputs, sample, watched, problem.directions, settings.max_bins, pool)
    rows = LocalWorkspace(binned, problem.loss, settings, pool)
    run = rows.start_run()
    forest = run.finish(monitor)
    train_raw = rows.final_scores() if forest.n_rounds == len(run.history) else None
    if validation:
        raw = raw_scores(forest, validation.values, validation.offset, pool.size)
        held_out = HeldOutScores(BY_TABLE, validation, np.arange(len(raw)), raw)
    if trial:
        run.history.validation = trial.history.validation[: len(run.history)]
    return Outcome(forest, run.history, chosen, held_out, train_raw)


def _cross_validate(
    problem: Problem, settings: BoostingParams, n_folds: int, pool: ThreadPool, monitor: Monitor
) -> tuple[Trial, HeldOutScores]:
    data = problem.data
    folds = make_folds(data, n_folds, settings.random_state)
    benches = [make_bench(problem, f, data, _own_inputs, settings.max_bins, pool) for f in folds]
    [trial] = run_trials(benches, problem.loss, [settings], pool.size, monitor)
    rows = np.concatenate([fold.held_out for fold in folds])
    return trial, HeldOutScores(describe_folds(data, folds), data, rows, trial.held_out_scores())


def _own_inputs(problem: Problem, rows: Ints) -> tuple[list[Input], Floats]:
    inputs = problem.own_inputs()
    return inputs, derive(inputs, problem.data.values[rows])
