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

_PILOT_RATE = 0.16
_PILOT_PATIENCE = 20  # rounds
_PILOT_SHARE_OF_ROUNDS = 0.4
_LEAST_RATE = 0.03


def as_pilot(candidate: Candidate) -> Candidate:
    """Return a candidate with fewer and larger steps."""
    params = replace(
        candidate.params,
        learning_rate=_PILOT_RATE,
        n_estimators=round(_PILOT_SHARE_OF_ROUNDS * candidate.params.n_estimators),
        early_stopping_rounds=_PILOT_PATIENCE,
    )
    return candidate.with_params(params)


def slowed_down(problem: TrainingProblem, pilot: Trial) -> BoostingParams:
    """Return a pilot's params with a lower rate, and the rounds that go as far at that rate."""
    rounds_aimed_at = effort_of(problem.params).rounds_aimed_at
    rounds_aimed_at_per_output = rounds_aimed_at / np.sqrt(problem.objective.n_outputs)
    distance = _PILOT_RATE * pilot.n_rounds
    rate = min(max(distance / rounds_aimed_at_per_output, _LEAST_RATE), _PILOT_RATE)
    rate = float(f"{rate:.2g}")  # people read it in `chosen`
    was_still_gaining = pilot.n_rounds > 0.95 * pilot.params.n_estimators
    if was_still_gaining:
        distance *= 2
    return replace(pilot.params, learning_rate=rate, n_estimators=round(distance / rate))
