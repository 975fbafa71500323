"""Automatic mode: try a few kinds of tree on held-out rows, refit the best, and blend them.

The search runs at a high learning rate. The rate times the best number of rounds stays roughly
constant, so the refit can take more and smaller steps without another search.
"""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalScoredRows
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.features.calendar import fit_calendar_parts
from gbdt_core.features.columns import fit_columns
from gbdt_core.features.target_statistics import fit_target_statistics
from gbdt_core.features.word_fitting import fit_text_scores, fit_word_scores
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams
from gbdt_core.training import blend
from gbdt_core.training.derived import one_blas_thread, with_derived
from gbdt_core.training.kinds import (
    DEFAULT_EFFORT,
    MAX_ROUNDS,
    Kind,
    effort_of,
    kinds_as_before,
    kinds_to_try,
)
from gbdt_core.training.plain import check_size, chosen_params
from gbdt_core.training.problem import FittedForest, TrainingProblem, raw_scores
from gbdt_core.training.progress import Progress
from gbdt_core.training.validation import Candidate, Trial, ValidationPlan, run_trials
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

# A category with more levels than one byte holds is seen only through its statistics.
_FITTERS = (
    partial(fit_columns, max_levels=LEVELS_PER_FEATURE),
    fit_calendar_parts,
    fit_target_statistics,
)
_FOLDS = 5
_PILOT_RATE, _PILOT_PATIENCE = 0.16, 20
_LEAST_RATE = 0.03


def fit_auto(problem: TrainingProblem, progress: Progress) -> FittedForest:
    """Choose every param that was not given by validation, and return the blended forest."""
    plan, objective = _plan_validation(problem), problem.objective
    with one_blas_thread():
        trials, is_final_rate = _search(problem, plan, progress)
        weights, raw = _blend(plan, trials)
        kept = {kind: trials[kind] for kind in weights}
        params = [_final_params(plan, trial, is_final_rate, len(kept)) for trial in kept.values()]
        parts = _refit(problem, plan, kept, params, progress)
    leading = next(iter(kept.values()))
    centre = leading.held_out_scores(n_rounds=0)
    calibration = blend.calibrate(raw, centre, objective, plan.weighted_targets)
    return _assembled(plan, leading, weights, parts, calibration, raw)


def fit_as_before(
    problem: TrainingProblem, chosen: dict[str, Any], progress: Progress
) -> FittedForest:
    """Fit the blend that an earlier model has `chosen`.

    It is validated, but nothing is searched.
    """
    plan, kinds = _plan_validation(problem), kinds_as_before(problem, chosen.get("blend"))
    for params, _ in kinds.values():
        check_size(params, problem)
    progress.begin("cross-validating", until=0.7)
    with one_blas_thread():
        variants = plan.bin(partial(_matrices, problem, list(kinds)), params.max_bins)
        candidates = [Candidate(each, variants[k.is_derived]) for k, (each, _) in kinds.items()]
        trials = dict(zip(kinds, run_trials(problem, candidates, progress), strict=True))
        parts = _refit(problem, plan, trials, [each for each, _ in kinds.values()], progress)
    total = sum(weight for _, weight in kinds.values())
    weights = {kind: weight / total for kind, (_, weight) in kinds.items()}
    raw = np.sum(
        [weights[kind] * trial.held_out_scores() for kind, trial in trials.items()], axis=0
    )
    calibration = blend.Calibration.of(chosen.get("calibration"), problem.objective.n_outputs)
    return _assembled(plan, next(iter(trials.values())), weights, parts, calibration, raw)


def _assembled(
    plan: ValidationPlan,
    leading: Trial,
    weights: dict[Kind, float],
    parts: list[tuple[Forest, BoostingParams]],
    calibration: blend.Calibration,
    raw: Floats,
) -> FittedForest:
    """Join the parts. `raw` holds their blended held-out scores, before the calibration."""
    problem, centre = plan.problem, leading.held_out_scores(n_rounds=0)
    raw = centre + calibration.shift + calibration.scale * (raw - centre)
    forests = [forest for forest, _ in parts]
    forest = blend.interleave(forests, np.array(list(weights.values())), calibration)
    train_raw = raw_scores(forest, problem.data, problem.backend.pool.size)
    return FittedForest(
        forest,
        leading.history,
        _choices(problem, weights, parts, calibration),
        LocalScoredRows(problem.objective, problem.data, train_raw),
        plan.scored(raw),
        plan.method,
    )


def _plan_validation(problem: TrainingProblem) -> ValidationPlan:
    if validation := problem.backend.validation:
        return ValidationPlan.of_table(problem, validation)
    if problem.params.folds:
        return ValidationPlan.of_folds(problem, problem.params.folds)
    return ValidationPlan.of_folds(problem, _FOLDS, effort_of(problem.params).held_out_rows)


def _matrices(
    problem: TrainingProblem, kinds: list[Kind], rows: Ints | None
) -> list[TrainingMatrix]:
    """Return the matrix of the examples at `rows`, and then that with derived inputs if needed."""
    of_words = fit_word_scores if problem.params.derives_inputs else fit_text_scores
    matrix = problem.fit_features((*_FITTERS, of_words), rows)
    is_needed = any(kind.is_derived for kind in kinds)
    return [matrix, with_derived(problem, matrix, rows)] if is_needed else [matrix]


def _search(
    problem: TrainingProblem, plan: ValidationPlan, progress: Progress
) -> tuple[dict[Kind, Trial], bool]:
    """Return the kinds' trials, and whether those ran at the learning rate that the model keeps."""
    effort, kinds = effort_of(problem.params), kinds_to_try(problem)
    for params in kinds.values():
        check_size(params, problem)
    variants = plan.bin(partial(_matrices, problem, list(kinds)), params.max_bins)

    def run(tried: dict[Kind, BoostingParams]) -> dict[Kind, Trial]:
        candidates = [Candidate(each, variants[kind.is_derived]) for kind, each in tried.items()]
        return dict(zip(tried, run_trials(problem, candidates, progress), strict=True))

    # Refitting on all rows takes about as long as two folds.
    n_folds, has_validation = len(plan.folds), problem.backend.has_validation
    share = 1 if has_validation else n_folds / (n_folds + 2)
    if problem.params.learning_rate or not effort.rounds_aimed_at:
        progress.begin("searching", until=share)
        return run(kinds), True
    runs_again = effort.validates_again or has_validation
    progress.begin("piloting", until=share / 3 if runs_again else share, deadline=share)
    pilots = run({kind: _as_pilot(params) for kind, params in kinds.items()})
    if progress.out_of_time() or not runs_again:
        return pilots, False
    progress.begin("searching", until=share)
    rates = {kind: _slower(problem, pilots[kind]).learning_rate for kind in _blend(plan, pilots)[0]}
    trials = run({kind: replace(kinds[kind], learning_rate=rate) for kind, rate in rates.items()})
    if progress.cut_short:  # a finished pilot may well beat a slow run that was stopped
        return {
            kind: min(trials[kind], pilots[kind], key=lambda t: t.loss) for kind in trials
        }, True
    return trials, True


def _blend(plan: ValidationPlan, trials: dict[Kind, Trial]) -> tuple[dict[Kind, float], Floats]:
    """Return the weights of the kinds worth blending, greatest first, and the held-out scores."""
    scores, problem = np.array([each.held_out_scores() for each in trials.values()]), plan.problem
    weights = blend.blend_weights(
        scores, problem.objective, plan.weighted_targets, problem.validation_metric
    )
    ranked = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    raw = (weights[:, None, None] * scores).sum(axis=0)
    return {list(trials)[k]: float(weights[k]) for k in ranked}, raw


def _as_pilot(params: BoostingParams) -> BoostingParams:
    """Return the params of a short run at a high rate, which shows how much there is to learn."""
    rounds = round(0.4 * params.n_estimators)
    return replace(
        params,
        learning_rate=_PILOT_RATE,
        n_estimators=rounds,
        early_stopping_rounds=_PILOT_PATIENCE,
    )


def _slower(problem: TrainingProblem, pilot: Trial) -> BoostingParams:
    """Return a pilot's params with a lower rate, and the rounds that go as far at that rate."""
    aim = effort_of(problem.params).rounds_aimed_at / np.sqrt(problem.objective.n_outputs)
    distance = _PILOT_RATE * pilot.n_rounds
    rate = float(f"{min(max(distance / aim, _LEAST_RATE), _PILOT_RATE):.2g}")
    if pilot.n_rounds > 0.95 * pilot.params.n_estimators:  # it was still gaining
        distance *= 2
    return replace(pilot.params, learning_rate=rate, n_estimators=round(distance / rate))


def _final_params(
    plan: ValidationPlan, trial: Trial, is_final_rate: bool, n_parts: int
) -> BoostingParams:
    """Return the params with which to refit a kind on all rows, which bear more rounds."""
    params = replace(trial.params, n_estimators=trial.n_rounds)
    params = params if is_final_rate else _slower(plan.problem, trial)
    growth = np.sqrt(len(plan.problem.data) / np.mean([len(fold.train) for fold in plan.folds]))
    most = min(MAX_ROUNDS * blend.MAX_PARTS // n_parts, 3 * trial.params.n_estimators)
    return replace(params, n_estimators=min(round(params.n_estimators * growth), most))


def _refit(
    problem: TrainingProblem,
    plan: ValidationPlan,
    kept: dict[Kind, Trial],
    params: list[BoostingParams],
    progress: Progress,
) -> list[tuple[Forest, BoostingParams]]:
    """Refit on all rows. A fold's forests serve if they saw them all, or if the refit fails."""
    progress.begin("refitting", until=1)
    fold, trials = 0, list(kept.values())
    if not problem.backend.has_validation and not progress.out_of_time():
        pool = problem.backend.pool
        matrices, max_bins = _matrices(problem, list(kept), None), trials[0].params.max_bins
        variants = {kind.is_derived for kind in kept}
        binned = {k: BinnedMatrix.of(matrices[k], None, max_bins, pool) for k in variants}
        del matrices
        candidates = [
            Candidate(p, [binned[k.is_derived]]) for p, k in zip(params, kept, strict=True)
        ]
        refits = run_trials(problem, candidates, progress)
        if all(refit.history.is_over for refit in refits):
            fold = _best_whole_fold(plan, trials[0])
            if not any(_has_stalled(r, t, fold) for r, t in zip(refits, trials, strict=True)):
                return [(each.runs[0].forest(each.n_rounds), each.params) for each in refits]
    return [(trial.runs[fold].forest(trial.n_rounds), trial.params) for trial in trials]


def _best_whole_fold(plan: ValidationPlan, trial: Trial) -> int:
    """Return the fold with the least loss, among those that learn from or hold out most rows."""
    sizes = [len(fold.train) + len(fold.held_out) for fold in plan.folds]
    return min(range(len(sizes)), key=lambda k: (-sizes[k], trial.worse_loss(k)))


def _has_stalled(refit: Trial, trial: Trial, fold: int) -> bool:
    """Say whether a refit suits its own rows clearly worse than a fold's forest suits them.

    That happens where all rows together are so evenly balanced that no first split gains, as in a
    designed experiment, while the rows of a fold are not.
    """
    expected = trial.worse_loss(fold)
    learnt = trial.history.train[0] - expected
    return refit.history.train[-1] - expected > max(learnt, abs(expected)) / 20


def _choices(
    problem: TrainingProblem,
    weights: dict[Kind, float],
    parts: list[tuple[Forest, BoostingParams]],
    calibration: blend.Calibration,
) -> dict[str, Any]:
    """Return the leading kind's params, and under `blend` those of every part."""
    chosen = chosen_params(parts[0][1], problem.params)
    chosen["n_estimators"] = sum(forest.n_rounds for forest, _ in parts)
    if not problem.params.effort:
        chosen["effort"] = DEFAULT_EFFORT
    chosen["blend"] = []
    for (kind, weight), (forest, params) in zip(weights.items(), parts, strict=True):
        part = {
            "kind": kind.shape,
            "weight": weight,
            "derived_inputs": kind.is_derived,
            **asdict(params),
        }
        del part["max_step"], part["by_depth"], part["colsample_per_tree"]
        chosen["blend"].append(part | {"n_estimators": forest.n_rounds})
    if calibration.scale != 1 or calibration.shift.any():
        chosen["calibration"] = {"scale": calibration.scale, "shift": calibration.shift.tolist()}
    return chosen
