"""Try a few kinds of tree on held-out rows, refit those that help on all rows, and blend them."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from gbdt_core.backends.local import BinnedMatrix, LocalScoredRows
from gbdt_core.compute.arrays import Floats
from gbdt_core.features.calendar import fit_calendar_parts
from gbdt_core.features.columns import fit_columns
from gbdt_core.features.target_statistics import fit_target_statistics
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams
from gbdt_core.training.auto.blend import (
    MAX_PARTS,
    Calibration,
    blend_weights,
    calibrate,
    interleave,
)
from gbdt_core.training.auto.candidates import (
    DEFAULT_EFFORT,
    MAX_ROUNDS,
    after_pilot,
    as_pilot,
    candidates,
    effort_of,
)
from gbdt_core.training.plain import check_size, chosen_params
from gbdt_core.training.problem import FittedForest, Problem, raw_scores
from gbdt_core.training.progress import Monitor
from gbdt_core.training.validation import Trial, ValidationPlan, run_trials
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

# A category with more levels than one byte holds is seen only through its statistics.
FITTERS = (
    partial(fit_columns, max_levels=LEVELS_PER_FEATURE),
    fit_calendar_parts,
    fit_target_statistics,
)
_FOLDS = 5
_WITHIN_REACH = 1.04  # a pilot whose loss is more than this times the best one's is dropped


def fit_auto(problem: Problem, monitor: Monitor) -> FittedForest:
    """Choose every param that was not given by validation, and return the blended forest."""
    plan, objective = _plan_validation(problem), problem.objective
    trials = _search(problem, plan, monitor)

    targets = objective.weighted(plan.held_out_from).targets.take(plan.held_out_rows)
    scores = np.array([trial.held_out_scores() for trial in trials.values()])
    weights = blend_weights(scores, objective, targets)
    raw = (weights[:, None, None] * scores).sum(axis=0)
    centre = next(iter(trials.values())).held_out_scores(n_rounds=0)
    calibration = calibrate(raw, centre, objective, targets)
    raw = centre + calibration.shift + calibration.scale * (raw - centre)

    ranked = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    kept = {name: trials[name] for name in np.array(list(trials))[ranked].tolist()}
    forests = _final_forests(problem, plan, list(kept.values()), monitor)
    forest = interleave(forests, weights[ranked], calibration)
    train_raw = raw_scores(forest, problem.data, problem.backend.pool.size)
    return FittedForest(
        forest,
        next(iter(kept.values())).history,
        _choices(problem, kept, forests, weights[ranked], calibration),
        LocalScoredRows(objective, problem.data, train_raw),
        plan.scored(raw),
        plan.method,
    )


def _plan_validation(problem: Problem) -> ValidationPlan:
    if validation := problem.backend.validation:
        return ValidationPlan.of_table(problem, validation)
    if problem.params.folds:
        return ValidationPlan.of_folds(problem, problem.params.folds)
    return ValidationPlan.of_folds(problem, _FOLDS, effort_of(problem.params).held_out_rows)


def _search(problem: Problem, plan: ValidationPlan, monitor: Monitor) -> dict[str, Trial]:
    """Return the trial of each kind of tree that a short pilot run does not rule out."""
    params, kinds = problem.params, candidates(problem)
    for kind in kinds.values():
        check_size(kind, problem)
    folds = plan.bin(FITTERS, next(iter(kinds.values())).max_bins)

    def run(tried: dict[str, BoostingParams]) -> dict[str, Trial]:
        trials = run_trials(problem, folds, list(tried.values()), monitor)
        return dict(zip(tried, trials, strict=True))

    # Refitting on all rows takes about as long as one and a half folds.
    share = 1 if problem.backend.has_validation else len(folds) / (len(folds) + 1.5)
    if params.learning_rate or not effort_of(params).rounds_aimed_at:
        monitor.begin("searching", until=share)
        return run(kinds)
    monitor.begin("piloting", until=share / 4, deadline=share)
    pilots = run({name: as_pilot(kind) for name, kind in kinds.items()})
    if monitor.out_of_time():
        return pilots
    reach = _WITHIN_REACH * min(pilot.loss for pilot in pilots.values())
    pilots = {name: pilot for name, pilot in pilots.items() if pilot.loss <= reach}
    monitor.begin("searching", until=share)
    trials = run({name: after_pilot(kinds[name], pilots[name].n_rounds, params) for name in pilots})
    if monitor.cut_short:  # a finished pilot may well beat a slow run that was stopped
        return {name: min(trials[name], pilots[name], key=lambda t: t.loss) for name in trials}
    return trials


def _final_forests(
    problem: Problem, plan: ValidationPlan, trials: list[Trial], monitor: Monitor
) -> list[Forest]:
    """Refit on all rows. The first fold's forests serve if they saw them all, or time runs out."""
    monitor.begin("refitting", until=1)
    if not problem.backend.has_validation and not monitor.out_of_time():
        # More rows bear more rounds.
        growth = np.sqrt(len(problem.data) / np.mean([len(fold.train) for fold in plan.folds]))
        most = MAX_ROUNDS * MAX_PARTS // len(trials)
        params = [
            replace(t.params, n_estimators=min(round(t.n_rounds * growth), most)) for t in trials
        ]
        pool = problem.backend.pool
        everything = BinnedMatrix(problem.fit_features(FITTERS), None, params[0].max_bins, pool)
        refits = run_trials(problem, [everything], params, monitor)
        if all(refit.history.is_over for refit in refits):
            trials = refits
    return [trial.runs[0].forest(trial.n_rounds) for trial in trials]


def _choices(
    problem: Problem,
    kept: dict[str, Trial],
    forests: list[Forest],
    weights: Floats,
    calibration: Calibration,
) -> dict[str, Any]:
    """Return the leading kind's params, and under `blend` those of every part."""
    blend = [
        {"kind": name, "weight": weight, **asdict(trial.params), "n_estimators": forest.n_rounds}
        for (name, trial), forest, weight in zip(
            kept.items(), forests, weights.tolist(), strict=True
        )
    ]
    for part in blend:  # the name under which the first release showed it
        part["shrinkage"] = part.pop("path_smoothing")
    chosen = chosen_params(next(iter(kept.values())).params, problem.params)
    chosen["n_estimators"] = sum(forest.n_rounds for forest in forests)
    if not problem.params.effort:
        chosen["effort"] = DEFAULT_EFFORT
    chosen["blend"] = blend
    if calibration.scale != 1:
        chosen["calibration"] = {"scale": calibration.scale, "shift": calibration.shift.tolist()}
    return chosen
