"""Fit the members of a blend once more, on all training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdt_core.features.stage import Fitter
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams
from gbdt_core.training.auto.blend import MAX_MEMBERS, Blend
from gbdt_core.training.auto.candidates import MAX_ROUNDS
from gbdt_core.training.auto.inputs import bin_all_rows
from gbdt_core.training.auto.learning_rate import slowed_down
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.progress import Progress
from gbdt_core.training.trials import Candidate, Trial, run_trials
from gbdt_core.training.validation import ValidationPlan


class Member(NamedTuple):
    """A candidate that is in the blend, with the forest that the model keeps of it."""

    candidate: Candidate
    forest: Forest


def final_params(
    problem: TrainingProblem, plan: ValidationPlan, blend: Blend, is_at_final_rate: bool
) -> list[BoostingParams]:
    """Return each member's params for the refit.

    More rows can be boosted for longer before they are overfitted. So the rounds that were best on
    the folds grow with the square root of the ratio of all rows to a fold's training rows. If the
    trials are not `is_at_final_rate`, they are pilots, and their learning rate is lowered first.
    """
    rows_per_fold = np.mean([len(fold.train) for fold in plan.folds])
    rounds_factor = np.sqrt(len(problem.data) / rows_per_fold)
    rounds_per_member = MAX_ROUNDS * MAX_MEMBERS // len(blend.trials)
    final = []
    for trial, weight in zip(blend.trials, blend.weights, strict=True):
        if is_at_final_rate:
            params = replace(trial.params, n_estimators=trial.n_rounds)
        else:
            params = slowed_down(problem, trial, weight)
        # The rounds are capped by the size of the whole model, and by what the trial was allowed.
        most_rounds = min(rounds_per_member, 3 * trial.params.n_estimators)
        n_rounds = min(round(params.n_estimators * rounds_factor), most_rounds)
        final.append(replace(params, n_estimators=n_rounds))
    return final


def refit(
    problem: TrainingProblem,
    plan: ValidationPlan,
    fitters: Sequence[Fitter],
    blend: Blend,
    params: Sequence[BoostingParams],
    progress: Progress,
) -> list[Member]:
    """Boost each member on all training rows with its `params`, and return their forests.

    If a validation table was given, the trials were already fitted on all training rows, so their
    forests are kept. If the refit runs out of time or underfits, one fold's forests are kept.
    """
    progress.begin("refitting", until=1)
    trials = blend.trials
    if problem.backend.has_validation or progress.out_of_time():
        return _members_of(trials, fold=0)

    candidates = [
        trial.candidate.with_params(member_params)
        for trial, member_params in zip(trials, params, strict=True)
    ]
    all_rows = bin_all_rows(problem, fitters, candidates)
    refits = run_trials(problem, candidates, all_rows, progress)
    if not all(each.history.is_over for each in refits):
        return _members_of(trials, fold=0)

    fold = _best_of_largest_folds(plan, trials[0])
    if any(_underfits(each, trial, fold) for each, trial in zip(refits, trials, strict=True)):
        return _members_of(trials, fold)
    return _members_of(refits, fold=0)


def _members_of(trials: Sequence[Trial], fold: int) -> list[Member]:
    """Take each trial's forest of one fold. A trial on all training rows has only fold 0."""
    return [Member(trial.candidate, trial.runs[fold].forest(trial.n_rounds)) for trial in trials]


def _best_of_largest_folds(plan: ValidationPlan, trial: Trial) -> int:
    """Return the fold with the least loss, among those that use the most rows.

    Folds differ in size if they follow time, since each leaves out the rows after its period.
    """
    sizes = [len(fold.train) + len(fold.held_out) for fold in plan.folds]
    largest = [k for k, size in enumerate(sizes) if size == max(sizes)]
    return min(largest, key=trial.worse_loss)


def _underfits(refitted: Trial, trial: Trial, fold: int) -> bool:
    """Say whether a refit's training loss is clearly above the loss of a fold's forest.

    That happens where all rows together are so evenly balanced that no first split gains, as in a
    designed experiment, while the rows of a fold are not.
    """
    expected_loss = trial.worse_loss(fold)
    improvement = trial.history.train[0] - expected_loss
    # The margin is 5% of what boosting gained on the fold, or of the loss if that is greater.
    tolerance = max(improvement, abs(expected_loss)) / 20
    return refitted.history.train[-1] - expected_loss > tolerance
