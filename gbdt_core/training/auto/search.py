"""Try a few kinds of tree on held-out rows, refit those that help on all rows, and blend them."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gbdt_core.boosting.progress import Monitor
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams
from gbdt_core.training.auto.blend import (
    MAX_PARTS,
    Calibration,
    blend_weights,
    calibrate,
    interleave,
)
from gbdt_core.training.auto.candidates import MAX_ROUNDS, after_pilot, as_pilot, candidates
from gbdt_core.training.auto.effort import DEFAULT_EFFORT, effort_of
from gbdt_core.training.auto.judging import Judging, plan_judging
from gbdt_core.training.auto.statistics import learn_inputs
from gbdt_core.training.folds import Fold
from gbdt_core.training.plain import check_size, chosen_settings
from gbdt_core.training.problem import HeldOutScores, Outcome, Problem
from gbdt_core.training.trial import Trial, make_bench, run_trials

_WITHIN_REACH = 1.04  # a pilot further than this behind the best one is dropped


def train_auto(problem: Problem, pool: ThreadPool, monitor: Monitor) -> Outcome:
    judging, loss = plan_judging(problem), problem.loss
    trials = _search(problem, judging, pool, monitor)

    labels = problem.labels_of(judging.data).take(judging.rows)
    scores = np.array([trial.held_out_scores() for trial in trials.values()])
    weights = blend_weights(scores, loss, labels)
    raw = (weights[:, None, None] * scores).sum(axis=0)
    centre = next(iter(trials.values())).held_out_base()
    calibration = calibrate(raw, centre, loss, labels)
    raw = centre + calibration.shift + calibration.scale * (raw - centre)

    ranked = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    kept = {name: trials[name] for name in np.array(list(trials))[ranked].tolist()}
    forests = _final_forests(problem, judging, list(kept.values()), pool, monitor)
    return Outcome(
        interleave(forests, weights[ranked], calibration),
        next(iter(kept.values())).history,
        _choices(problem, kept, forests, weights[ranked], calibration),
        HeldOutScores(judging.method, judging.data, judging.rows, raw),
    )


def _search(
    problem: Problem, judging: Judging, pool: ThreadPool, monitor: Monitor
) -> dict[str, Trial]:
    params, loss, n_rows = problem.params, problem.loss, len(problem.data.y)
    kinds = candidates(problem)
    for settings in kinds.values():
        check_size(settings, n_rows, loss.n_outputs, problem.limits)
    max_bins = next(iter(kinds.values())).max_bins
    benches = [
        make_bench(problem, fold, judging.data, learn_inputs, max_bins, pool)
        for fold in judging.folds
    ]

    def run(settings: dict[str, BoostingParams]) -> dict[str, Trial]:
        trials = run_trials(benches, loss, list(settings.values()), pool.size, monitor)
        return dict(zip(settings, trials, strict=True))

    # Refitting on all rows takes about as long as one and a half folds.
    share = 1 if problem.validation else len(benches) / (len(benches) + 1.5)
    if params.learning_rate or not effort_of(params).rounds_aimed_at:
        monitor.begin("searching", until=share)
        return run(kinds)
    monitor.begin("piloting", until=share / 4, deadline=share)
    pilots = run({name: as_pilot(settings) for name, settings in kinds.items()})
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
    problem: Problem, judging: Judging, trials: list[Trial], pool: ThreadPool, monitor: Monitor
) -> list[Forest]:
    """Refit on all rows. The first fold's forests serve if they saw them all, or time runs out."""
    data, n_rows = problem.data, len(problem.data.y)
    monitor.begin("refitting", until=1)
    if not problem.validation and not monitor.out_of_time():
        # More rows bear more rounds.
        growth = np.sqrt(n_rows / np.mean([len(fold.train) for fold in judging.folds]))
        most = MAX_ROUNDS * MAX_PARTS // len(trials)
        settings = [
            replace(t.settings, n_estimators=min(round(t.n_rounds * growth), most)) for t in trials
        ]
        everything = Fold(np.arange(n_rows), np.arange(0))
        bench = make_bench(problem, everything, data, learn_inputs, settings[0].max_bins, pool)
        refits = run_trials([bench], problem.loss, settings, pool.size, monitor)
        if all(refit.is_over for refit in refits):
            trials = refits
    return [trial.runs[0].forest(trial.n_rounds) for trial in trials]


def _choices(
    problem: Problem,
    kept: dict[str, Trial],
    forests: list[Forest],
    weights: Floats,
    calibration: Calibration,
) -> dict[str, Any]:
    """The leading kind's settings, and under `blend` those of every part."""
    blend = [
        {"kind": name, "weight": weight, **asdict(trial.settings), "n_estimators": forest.n_rounds}
        for (name, trial), forest, weight in zip(
            kept.items(), forests, weights.tolist(), strict=True
        )
    ]
    chosen = chosen_settings(next(iter(kept.values())).settings, problem.params)
    chosen["n_estimators"] = sum(forest.n_rounds for forest in forests)
    if not problem.params.effort:
        chosen["effort"] = DEFAULT_EFFORT
    chosen["blend"] = blend
    if calibration.scale != 1:
        chosen["calibration"] = {"scale": calibration.scale, "shift": calibration.shift.tolist()}
    return chosen
