"""Try the candidates on held-out rows, to learn how good each is and how many rounds it needs.

A *candidate* is a set of params, and its *trial* holds its boosting runs, one for each fold. A
*pilot* is a short trial at a high learning rate, from which the final rate is worked out.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gbdt_core.features.stage import Fitter
from gbdt_core.training.auto.blend import choose_blend
from gbdt_core.training.auto.effort import effort_of
from gbdt_core.training.auto.inputs import bin_folds
from gbdt_core.training.auto.learning_rate import as_pilot, slowed_down
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.progress import Progress
from gbdt_core.training.trials import Candidate, Trial, run_trials
from gbdt_core.training.validation import ValidationPlan


class SearchResult(NamedTuple):
    """The trials from which a blend may be chosen."""

    trials: list[Trial]
    is_at_final_rate: bool  # if not, they are pilots, and the refit lowers their learning rate


def search(
    problem: TrainingProblem,
    candidates: Sequence[Candidate],
    plan: ValidationPlan,
    fitters: Sequence[Fitter],
    progress: Progress,
) -> SearchResult:
    """Boost the candidates on the folds of `plan`, with the inputs that `fitters` make.

    Each of the `fitters` learns some of the trees' inputs from a fold's training rows. The trials
    that are returned are of all the candidates or, after a second pass, of the best ones only.
    """
    effort = effort_of(problem.params)
    folds = bin_folds(problem, plan, fitters, candidates)
    search_share = _share_of_the_work(problem, plan)
    is_race = effort.gives_up_on_laggards

    # If the user gave a learning rate, there is none to choose, and one trial of each is enough.
    if problem.params.learning_rate:
        progress.begin("searching", until=search_share)
        trials = run_trials(problem, candidates, folds, progress, is_race)
        return SearchResult(trials, is_at_final_rate=True)

    # Otherwise a pilot of each shows how many rounds it needs. With a validation table there is
    # no refit, so the forests at the final rate must be grown here, in a second pass.
    validates_again = effort.validates_again or problem.backend.has_validation
    pilots_share = search_share / 3 if validates_again else search_share
    progress.begin("piloting", until=pilots_share, deadline=search_share)
    pilot_candidates = [as_pilot(problem, each) for each in candidates]
    pilots = run_trials(problem, pilot_candidates, folds, progress, is_race)
    if progress.out_of_time() or not validates_again:
        return SearchResult(pilots, is_at_final_rate=False)

    # In the second pass, the candidates that are worth blending are tried at their final rate.
    progress.begin("searching", until=search_share)
    candidate_of = dict(zip(pilots, candidates, strict=True))
    blend = choose_blend(problem, plan, pilots)
    finalists = []
    for pilot, weight in zip(blend.trials, blend.weights, strict=True):
        candidate = candidate_of[pilot]
        rate = slowed_down(problem, pilot, weight).learning_rate
        finalists.append(candidate.with_params(replace(candidate.params, learning_rate=rate)))
    trials = run_trials(problem, finalists, folds, progress)
    if progress.cut_short:  # a finished pilot may well beat a slow run that was stopped
        pairs = zip(trials, blend.trials, strict=True)
        trials = [min(pair, key=lambda trial: trial.loss) for pair in pairs]
    return SearchResult(trials, is_at_final_rate=True)


def _share_of_the_work(problem: TrainingProblem, plan: ValidationPlan) -> float:
    """Return the search's share of a training's time, from 0 to 1. A refit counts as two folds."""
    if problem.backend.has_validation:
        return 1
    return len(plan.folds) / (len(plan.folds) + 2)
