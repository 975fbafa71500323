"""Fit the blend that an earlier model chose, on a new table and without a search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field, ValidationError

from gbdt_core.compute.arrays import Floats
from gbdt_core.errors import GBDTError
from gbdt_core.model.report import BlendMember, Chosen
from gbdt_core.params import Params
from gbdt_core.training.auto.assembly import assemble
from gbdt_core.training.auto.blend import MAX_MEMBERS, Blend
from gbdt_core.training.auto.calibration import MAX_SCALE, MIN_SCALE, Calibration
from gbdt_core.training.auto.candidates import presets, with_given_params
from gbdt_core.training.auto.effort import plan_validation
from gbdt_core.training.auto.inputs import bin_folds, default_fitters, one_blas_thread
from gbdt_core.training.auto.learning_rate import sped_up
from gbdt_core.training.auto.refit import refit
from gbdt_core.training.boosting_params import check_size, given_params
from gbdt_core.training.problem import FittedForest, TrainingProblem
from gbdt_core.training.progress import Progress
from gbdt_core.training.trials import Candidate, run_trials
from gbdt_core.training.validation import ValidationPlan


def fit_as_before(problem: TrainingProblem, chosen: Chosen, progress: Progress) -> FittedForest:
    """Fit the members, weights and calibration that an earlier model has `chosen`.

    The members are still cross-validated, since the new model needs figures and intervals.
    """
    plan = plan_validation(problem)
    fitters = default_fitters(problem)
    candidates, weights = _members_in(problem, chosen)
    progress.begin("cross-validating", until=0.7)
    with one_blas_thread():
        blend = _cross_validate(problem, plan, candidates, weights, progress)
        params = [candidate.params for candidate in candidates]
        members = refit(problem, plan, fitters, blend, params, progress)
    calibration = _calibration_in(chosen, problem.objective.n_outputs)
    return assemble(problem, plan, blend, members, calibration)


def validate_as_chosen(
    problem: TrainingProblem, plan: ValidationPlan, chosen: Chosen, progress: Progress
) -> Floats:
    """Return the raw scores [row, output] that a `chosen` blend gives the held-out rows of `plan`.

    To save time, its members go as far in fewer and larger steps.
    """
    candidates, weights = _members_in(problem, chosen)
    candidates = [sped_up(problem, candidate) for candidate in candidates]
    progress.begin("cross-validating", until=1)
    with one_blas_thread():
        blend = _cross_validate(problem, plan, candidates, weights, progress)
    calibration = _calibration_in(chosen, problem.objective.n_outputs)
    return calibration.apply(blend.held_out_scores, blend.starting_scores)


def _members_in(problem: TrainingProblem, chosen: Chosen) -> tuple[list[Candidate], Floats]:
    """Return the candidates of a chosen blend, and their weights [member]."""
    listed = chosen.get("blend", [])
    if not 0 < len(listed) <= MAX_MEMBERS:
        raise _unreadable_choices()
    candidates = [_as_candidate(problem, member) for member in listed]
    weights = np.array([member["weight"] for member in listed], float)
    return candidates, weights / weights.sum()


def _cross_validate(
    problem: TrainingProblem,
    plan: ValidationPlan,
    candidates: Sequence[Candidate],
    weights: Floats,
    progress: Progress,
) -> Blend:
    folds = bin_folds(problem, plan, default_fitters(problem), candidates)
    trials = run_trials(problem, candidates, folds, progress)
    scores = np.array([trial.held_out_scores() for trial in trials])
    return Blend(trials, weights, (weights[:, None, None] * scores).sum(axis=0))


class _MemberParams(Params, extra="ignore"):
    """Holds a member's params to the bounds that a user's have, as a file may have been edited."""

    weight: float = Field(gt=0, le=1)


def _as_candidate(problem: TrainingProblem, member: BlendMember) -> Candidate:
    """Return the candidate that makes exactly as many rounds as a listed member has."""
    preset = presets(problem).get(member["kind"])
    if preset is None:
        raise _unreadable_choices()
    try:
        listed_params = _MemberParams.model_validate(member)
    except ValidationError:
        raise _unreadable_choices() from None
    params = replace(preset, **given_params(listed_params))
    params = with_given_params(params, problem.params)
    params = replace(params, early_stopping_rounds=None)
    check_size(params, problem)
    uses_derived = member.get("derived_inputs") and problem.params.derives_inputs
    return Candidate(params, member["kind"], "derived" if uses_derived else "basic")


def _calibration_in(chosen: Chosen, n_outputs: int) -> Calibration:
    """Return an earlier model's calibration, if it has one that fits the new model's outputs."""
    if earlier := chosen.get("calibration"):
        shift = np.array(earlier["shift"], float)
        if len(shift) == n_outputs and MIN_SCALE <= earlier["scale"] <= MAX_SCALE:
            return Calibration(earlier["scale"], shift)
    return Calibration.identity(n_outputs)


def _unreadable_choices() -> GBDTError:
    message = "The model's choices cannot be read, so they cannot be repeated. Set search to true."
    return GBDTError("invalid_option", message)
