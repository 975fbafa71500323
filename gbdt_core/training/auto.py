"""Automatic mode: try a few kinds of tree on held-out rows, refit the best, and blend them.

A kind is tried on the table's own inputs, or with the derived inputs beside them.
"""

from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalScoredRows
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.features.calendar import fit_calendar_parts
from gbdt_core.features.columns import fit_columns
from gbdt_core.features.target_statistics import MANY_LEVELS, fit_target_statistics
from gbdt_core.features.word_fitting import fit_text_scores, fit_word_scores
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams, Params
from gbdt_core.training import blend
from gbdt_core.training.derived import one_blas_thread, with_derived
from gbdt_core.training.plain import check_size, chosen_params, given_params
from gbdt_core.training.problem import FittedForest, Problem, raw_scores
from gbdt_core.training.progress import Monitor
from gbdt_core.training.validation import Candidate, Trial, ValidationPlan, run_trials
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

# A category with more levels than one byte holds is seen only through its statistics.
FITTERS = (
    partial(fit_columns, max_levels=LEVELS_PER_FEATURE),
    fit_calendar_parts,
    fit_target_statistics,
    fit_word_scores,
)
_FOLDS = 5
_WITHIN_REACH = 1.04  # a pilot whose loss is more than this times the best one's is dropped
_DEFAULT_EFFORT = "balanced"


class Kind(NamedTuple):
    """A kind of tree, and whether it sees the derived inputs."""

    name: str
    is_derived: bool


class _Effort(NamedTuple):
    """What one level of `effort` spends."""

    n_kinds: int  # of tree
    held_out_rows: int  # folds are added until so many are held out
    rounds_aimed_at: float  # as a share of the most allowed; 0 for no pilot
    n_full_runs: int
    plain: tuple[str, ...]
    derived: tuple[str, ...]


_EFFORTS = {
    "fast": _Effort(1, 1_000, 0.0, 1, ("symmetric",), ("symmetric",)),
    "balanced": _Effort(
        4,
        8_000,
        0.6,
        3,
        ("symmetric", "leaf-wise", "sets of levels"),
        ("symmetric", "shallow", "nearly additive"),
    ),
    "best": _Effort(7, 50_000, 0.9, 3, (), ()),
}


_MAX_ROUNDS = 1_000  # of one candidate
_MAX_TREES = 10_000  # of one candidate, over all outputs: many classes get fewer, larger steps

_PILOT_RATE = 0.2
_PILOT_PATIENCE = 20
_RATES = (0.015, 0.15)


def fit_auto(problem: Problem, monitor: Monitor) -> FittedForest:
    """Choose every param that was not given by validation, and return the blended forest."""
    plan = _plan_validation(problem)
    with one_blas_thread():
        return _fit_blend(problem, plan, _search(problem, plan, monitor), monitor)


def _fit_blend(
    problem: Problem, plan: ValidationPlan, trials: dict[Kind, Trial], monitor: Monitor
) -> FittedForest:
    objective = problem.objective

    targets = objective.weighted(plan.held_out_from).targets.take(plan.held_out_rows)
    scores = np.array([trial.held_out_scores() for trial in trials.values()])
    weights = blend.blend_weights(scores, objective, targets, problem.watched)
    raw = (weights[:, None, None] * scores).sum(axis=0)
    centre = next(iter(trials.values())).held_out_scores(n_rounds=0)
    calibration = blend.calibrate(raw, centre, objective, targets)
    raw = centre + calibration.shift + calibration.scale * (raw - centre)

    ranked = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    kept = dict(list(trials.items())[k] for k in ranked)
    forests = _final_forests(problem, plan, kept, monitor)
    forest = blend.interleave(forests, weights[ranked], calibration)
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
    return ValidationPlan.of_folds(problem, _FOLDS, _effort_of(problem.params).held_out_rows)


def _matrices(
    problem: Problem, with_derived_inputs: bool, rows: Ints | None
) -> list[TrainingMatrix]:
    """Return the matrix of the examples at `rows`, and then perhaps that with derived inputs."""
    fitters = FITTERS if problem.params.derives_inputs else FITTERS[:-1]
    matrix = problem.fit_features((*fitters, *[fit_text_scores] * (fitters != FITTERS)), rows)
    return [matrix, with_derived(problem, matrix, rows)] if with_derived_inputs else [matrix]


def _search(problem: Problem, plan: ValidationPlan, monitor: Monitor) -> dict[Kind, Trial]:
    """Return the trials of the kinds that a short pilot run shows to be worth a full one."""
    params, effort, shapes = problem.params, _effort_of(problem.params), candidate_params(problem)
    for shape in shapes.values():
        check_size(shape, problem)
    max_bins = next(iter(shapes.values())).max_bins
    variants = plan.bin(partial(_matrices, problem, params.derives_inputs), max_bins)
    has_derived = len(variants[-1][0].features) > len(variants[0][0].features)
    kinds = {
        Kind(name, derived): shapes[name] for name, derived in _tried(shapes, effort, has_derived)
    }

    def run(tried: dict[Kind, BoostingParams]) -> dict[Kind, Trial]:
        candidates = [Candidate(each, variants[kind.is_derived]) for kind, each in tried.items()]
        return dict(zip(tried, run_trials(problem, candidates, monitor), strict=True))

    # Refitting on all rows takes about as long as one and a half folds.
    n_folds = len(plan.folds)
    share = 1 if problem.backend.has_validation else n_folds / (n_folds + 1.5)
    if params.learning_rate or not effort.rounds_aimed_at:
        monitor.begin("searching", until=share)
        return run(kinds)
    monitor.begin("piloting", until=share / 3, deadline=share)
    pilots = run({kind: _as_pilot(each) for kind, each in kinds.items()})
    if monitor.out_of_time():
        return pilots
    monitor.begin("searching", until=share)
    best = _worth_a_full_run(problem, plan, pilots)[: effort.n_full_runs]
    trials = run({kind: _after_pilot(kinds[kind], pilots[kind].n_rounds, params) for kind in best})
    if monitor.cut_short:  # a finished pilot may well beat a slow run that was stopped
        return {kind: min(trials[kind], pilots[kind], key=lambda t: t.loss) for kind in trials}
    return trials


def _worth_a_full_run(
    problem: Problem, plan: ValidationPlan, pilots: dict[Kind, Trial]
) -> list[Kind]:
    """Return the kinds that a blend of the pilots would use, the weightiest first."""
    targets = problem.objective.weighted(plan.held_out_from).targets.take(plan.held_out_rows)
    scores = np.array([pilot.held_out_scores() for pilot in pilots.values()])
    weights = blend.blend_weights(scores, problem.objective, targets, problem.watched)
    return [list(pilots)[k] for k in np.argsort(-weights, kind="stable") if weights[k]]


def _final_forests(
    problem: Problem, plan: ValidationPlan, kept: dict[Kind, Trial], monitor: Monitor
) -> list[Forest]:
    """Refit on all rows. A fold's forests serve if they saw them all, or if the refit fails."""
    monitor.begin("refitting", until=1)
    fold, trials = 0, list(kept.values())
    if not problem.backend.has_validation and not monitor.out_of_time():
        # More rows bear more rounds.
        growth = np.sqrt(len(problem.data) / np.mean([len(fold.train) for fold in plan.folds]))
        most = _MAX_ROUNDS * blend.MAX_PARTS // len(trials)
        params = [
            replace(t.params, n_estimators=min(round(t.n_rounds * growth), most)) for t in trials
        ]
        matrices = _matrices(problem, any(kind.is_derived for kind in kept), None)
        binned = {
            derived: BinnedMatrix.of(
                matrices[derived], None, params[0].max_bins, problem.backend.pool
            )
            for derived in {kind.is_derived for kind in kept}
        }
        del matrices
        pairs = zip(params, kept, strict=True)
        refits = run_trials(
            problem, [Candidate(p, [binned[k.is_derived]]) for p, k in pairs], monitor
        )
        if all(refit.history.is_over for refit in refits):
            fold = _best_whole_fold(plan, trials[0])
            if not any(_has_stalled(r, t, fold) for r, t in zip(refits, trials, strict=True)):
                return [refit.runs[0].forest(refit.n_rounds) for refit in refits]
    return [trial.runs[fold].forest(trial.n_rounds) for trial in trials]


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
    problem: Problem,
    kept: dict[Kind, Trial],
    forests: list[Forest],
    weights: Floats,
    calibration: blend.Calibration,
) -> dict[str, Any]:
    """Return the leading kind's params, and under `blend` those of every part."""
    parts = [
        {"kind": kind.name, "weight": weight, "derived": kind.is_derived}
        | {key: value for key, value in asdict(trial.params).items() if value != np.inf}
        | {"n_estimators": forest.n_rounds}
        for (kind, trial), forest, weight in zip(
            kept.items(), forests, weights.tolist(), strict=True
        )
    ]
    for part in parts:  # the name under which the first release showed it
        part["shrinkage"] = part.pop("path_smoothing")
    chosen = chosen_params(next(iter(kept.values())).params, problem.params)
    chosen["n_estimators"] = sum(forest.n_rounds for forest in forests)
    if not problem.params.effort:
        chosen["effort"] = _DEFAULT_EFFORT
    chosen["blend"] = parts
    if calibration.scale != 1 or calibration.shift.any():
        chosen["calibration"] = {"scale": calibration.scale, "shift": calibration.shift.tolist()}
    return chosen


def _effort_of(params: Params) -> _Effort:
    """Return what a request lets the search spend."""
    return _EFFORTS[params.effort or _DEFAULT_EFFORT]


def _tried(shapes: dict[str, BoostingParams], effort: _Effort, has_derived: bool) -> list[Kind]:
    """Return the kinds to try. With derived inputs to try too, fewer are tried without."""
    names = list(shapes)
    if not has_derived:
        return [Kind(name, False) for name in names]
    return [Kind(n, False) for n in names if n in effort.plain] + [
        Kind(n, True) for n in names if n in effort.derived
    ]


def candidate_params(problem: Problem) -> dict[str, BoostingParams]:
    """Return the params of each kind of tree, by name, since no one kind suits every table.

    They have the learning rate of a quick fit. Whatever the user gave holds for all of them.
    """
    params, n_rows, n_outputs = problem.params, len(problem.data), problem.objective.n_outputs
    common = BoostingParams(
        n_estimators=max(50, min(_MAX_ROUNDS, _MAX_TREES // n_outputs)),
        learning_rate=0.1,
        early_stopping_rounds=60,
        min_samples_leaf=1,
        l2_regularization=min(3.0, n_rows / 100)
        * problem.objective.typical_hessian(problem.data.targets),
        subsample=0.8,
        colsample=0.5,
        n_thresholds=8,
        max_set_levels=MANY_LEVELS,
        cautious_leaves=True,
    )
    few_rows = min(max(n_rows // 50, 1), 5)
    kinds = {
        "symmetric": replace(
            _symmetric(common, 6),
            l2_regularization=common.l2_regularization / 3,
            subsample=1.0,
            colsample=0.7,
            n_thresholds=12,
            path_smoothing=3.0,
        ),
        "leaf-wise": replace(
            common,
            max_leaves=min(max(n_rows // 500, 24), 96),
            min_samples_leaf=few_rows,
            colsample=0.4,
            n_thresholds=32,
            path_smoothing=10.0,
        ),
        "shallow": _symmetric(common, 4),
        "nearly additive": replace(
            common, max_leaves=3, min_samples_leaf=few_rows, subsample=0.6, colsample=0.3
        ),
        "deep symmetric": replace(_symmetric(common, 8), n_thresholds=16),
        "random thresholds": replace(common, max_leaves=48, n_thresholds=1),
        "small leaf-wise": replace(common, max_leaves=6, min_samples_leaf=few_rows),
    }
    n_kinds = _effort_of(params).n_kinds
    kinds = dict(list(kinds.items())[:n_kinds])
    # A statistic is blurred by whatever else moves the target. Sets of levels overfit more
    # easily, but they are chosen after the other columns have had their say.
    sizes = (len(column.levels) for column in problem.data.schema.columns)
    if n_kinds > 1 and any(MANY_LEVELS < size <= LEVELS_PER_FEATURE for size in sizes):
        kinds["sets of levels"] = replace(
            common, max_leaves=8, min_samples_leaf=few_rows, max_set_levels=LEVELS_PER_FEATURE
        )
    return {name: _as_given(kind, params) for name, kind in kinds.items()}


def _symmetric(kind: BoostingParams, depth: int) -> BoostingParams:
    return replace(kind, symmetric=True, max_depth=depth, max_leaves=2**depth)


def _as_given(kind: BoostingParams, params: Params) -> BoostingParams:
    """Return a kind with the params that the user gave. A given size is only an upper bound."""
    given: dict[str, Any] = given_params(params)
    for name in given.keys() & {"max_depth", "max_leaves"}:
        given[name] = min(given[name], getattr(kind, name) or given[name])
    return replace(kind, **given)


def _as_pilot(kind: BoostingParams) -> BoostingParams:
    """Return the params of a short run at a high rate, which shows how much there is to learn."""
    rounds = round(0.4 * kind.n_estimators)
    return replace(
        kind, learning_rate=_PILOT_RATE, n_estimators=rounds, early_stopping_rounds=_PILOT_PATIENCE
    )


def _after_pilot(kind: BoostingParams, pilot_rounds: int, params: Params) -> BoostingParams:
    """Return the params with the lowest learning rate that the rounds allow.

    The rate times the best number of rounds stays roughly constant, and the pilot has measured it.
    """
    aim = _effort_of(params).rounds_aimed_at * kind.n_estimators
    rate = min(max(_PILOT_RATE * pilot_rounds / aim, _RATES[0]), _RATES[1])
    return replace(kind, learning_rate=float(f"{rate:.2g}"))
