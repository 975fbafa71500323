"""Choose which trials to blend, and with what weights, by their held-out scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import mean
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.trials import Trial
from gbdt_core.training.validation import ValidationPlan

MAX_MEMBERS = 3
_N_PICKS = 8


@dataclass(frozen=True)
class Blend:
    """A weighted mean of the raw scores of a few members. The leading member comes first."""

    trials: list[Trial]  # [member]
    weights: Floats  # [member]; they add up to 1
    held_out_scores: Floats  # [row, output]

    @cached_property
    def starting_scores(self) -> Floats:
        """The held-out rows' raw scores [row, output] before any tree."""
        return self.trials[0].held_out_scores(n_rounds=0)


def choose_blend(problem: TrainingProblem, plan: ValidationPlan, trials: Sequence[Trial]) -> Blend:
    """Return the blend of trials that does best on the held-out rows of `plan`."""
    targets = plan.weighted_targets

    def held_out_loss(raw: Floats) -> float:
        if problem.validation_metric:
            return problem.validation_metric.loss(targets, raw)
        _, losses = problem.objective.gradients_at(targets, raw.T)
        return mean(losses, targets.weight)

    scores = np.array([trial.held_out_scores() for trial in trials])
    weights = _select_greedily(scores, held_out_loss)
    blended_scores = (weights[:, None, None] * scores).sum(axis=0)
    heaviest_first = np.argsort(-weights, kind="stable")
    members = heaviest_first[: np.count_nonzero(weights)]
    return Blend([trials[k] for k in members], weights[members], blended_scores)


def _select_greedily(scores: Floats, loss: Callable[[Floats], float]) -> Floats:
    """Return each trial's weight, given their held-out raw scores [trial, row, output].

    Trials are picked one by one, with replacement, each to improve the mean of those so far.
    Coarse, non-negative weights overfit little (Caruana et al. 2004) and keep monotone constraints.
    """
    times_picked = np.zeros(len(scores))
    total = np.zeros_like(scores[0])
    for n_picks in range(1, _N_PICKS + 1):
        is_full = np.count_nonzero(times_picked) == MAX_MEMBERS
        allowed = np.flatnonzero(times_picked) if is_full else np.arange(len(scores))
        losses = [loss((total + scores[k]) / n_picks) for k in allowed]
        best = allowed[np.argmin(losses)]
        times_picked[best] += 1
        total += scores[best]
    return times_picked / _N_PICKS
