"""Choose the learning rate from a pilot, which is a short trial at a high rate.

The rate times the best number of rounds stays roughly constant. So a pilot tells how many rounds a
lower rate needs, without another search.
"""

from dataclasses import replace

import numpy as np

from gbdt_core.params import BoostingParams
from gbdt_core.training.auto.effort import effort_of
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.trials import Candidate, Trial

_PILOT_PATIENCE = 12  # rounds
_PILOT_SHARE_OF_ROUNDS = 0.4  # at most, of a candidate's, which are few if it has many outputs
_FEW_LEAVES = 4  # trees so small learn slowly and overfit little, so their pilot's rate is doubled
_LEAST_RATE = 0.04


def as_pilot(problem: TrainingProblem, candidate: Candidate) -> Candidate:
    """Return a candidate with fewer and larger steps."""
    effort = effort_of(problem.params)
    rate = effort.pilot_rate
    if candidate.params.max_leaves <= _FEW_LEAVES:
        rate *= 2
    most_rounds = round(_PILOT_SHARE_OF_ROUNDS * candidate.params.n_estimators)
    params = replace(
        candidate.params,
        learning_rate=rate,
        n_estimators=min(effort.pilot_rounds, most_rounds),
        early_stopping_rounds=_PILOT_PATIENCE,
    )
    return candidate.with_params(params)


def slowed_down(problem: TrainingProblem, pilot: Trial, weight: float) -> BoostingParams:
    """Return a pilot's params with a lower rate, and the rounds that go as far at that rate.

    Smaller steps make a forest less noisy, and a member's noise matters as far as its `weight` in
    the blend lets it. So a lighter member takes fewer and larger steps.
    """
    rounds_aimed_at = np.sqrt(weight) * effort_of(problem.params).rounds_aimed_at
    rounds_aimed_at_per_output = rounds_aimed_at / np.sqrt(problem.objective.n_outputs)
    pilot_rate = pilot.params.learning_rate
    distance = pilot_rate * pilot.n_rounds
    rate = min(max(distance / rounds_aimed_at_per_output, _LEAST_RATE), pilot_rate)
    rate = float(f"{rate:.2g}")  # people read it in `chosen`
    # A pilot that ran out of rounds, or was given up, stopped short of its best.
    was_still_gaining = pilot.n_rounds > 0.95 * len(pilot.history)
    if was_still_gaining:
        distance *= 2
    return replace(pilot.params, learning_rate=rate, n_estimators=round(distance / rate))


def sped_up(problem: TrainingProblem, candidate: Candidate) -> Candidate:
    """Return a candidate that goes as far at a pilot's rate, unless its own is higher."""
    params = candidate.params
    rate = max(params.learning_rate, effort_of(problem.params).pilot_rate)
    n_rounds = max(1, round(params.n_estimators * params.learning_rate / rate))
    return candidate.with_params(replace(params, learning_rate=rate, n_estimators=n_rounds))
