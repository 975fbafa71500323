"""Join the members' forests into one, and write down what was chosen."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import cast

from gbdt_core.backends.local import LocalScoredRows
from gbdt_core.compute.arrays import Floats
from gbdt_core.model.forest import Forest
from gbdt_core.model.report import BlendMember, Chosen
from gbdt_core.training.auto.blend import Blend
from gbdt_core.training.auto.calibration import Calibration
from gbdt_core.training.auto.effort import DEFAULT_EFFORT
from gbdt_core.training.auto.refit import Member
from gbdt_core.training.boosting_params import chosen_params
from gbdt_core.training.problem import FittedForest, TrainingProblem, raw_scores
from gbdt_core.training.validation import ValidationPlan

_UNLISTED_PARAMS = ("max_step", "by_depth", "colsample_per_tree")  # no preset sets these


def assemble(
    problem: TrainingProblem,
    plan: ValidationPlan,
    blend: Blend,
    members: Sequence[Member],
    calibration: Calibration,
) -> FittedForest:
    """Return the calibrated blend as one forest, with its scores and the leading trial's losses."""
    forest = _join([member.forest for member in members], blend.weights, calibration)
    train_scores = raw_scores(forest, problem.data, problem.backend.pool.size)
    held_out_scores = calibration.apply(blend.held_out_scores, blend.starting_scores)
    return FittedForest(
        forest=forest,
        history=blend.trials[0].history,
        chosen=_describe_choices(problem, members, blend.weights, calibration),
        train=LocalScoredRows(problem.objective, problem.data, train_scores),
        validation=plan.validation(held_out_scores),
    )


def _join(forests: Sequence[Forest], weights: Floats, calibration: Calibration) -> Forest:
    """Join weighted forests into one."""
    factors = weights * calibration.scale
    scaled = [forest.scaled(factor) for forest, factor in zip(forests, factors, strict=True)]
    base = (weights[:, None] * [forest.base for forest in forests]).sum(axis=0)
    return Forest.interleave(scaled, base + calibration.shift)


def _describe_choices(
    problem: TrainingProblem, members: Sequence[Member], weights: Floats, calibration: Calibration
) -> Chosen:
    """Return the leading member's params, and under `blend` those of every member."""
    chosen = chosen_params(members[0].candidate.params, problem.params)
    chosen["n_estimators"] = sum(member.forest.n_rounds for member in members)
    if not problem.params.effort:
        chosen["effort"] = DEFAULT_EFFORT
    chosen["blend"] = list(map(_describe_member, members, weights.tolist()))
    if not calibration.is_identity:
        chosen["calibration"] = {"scale": calibration.scale, "shift": calibration.shift.tolist()}
    return chosen


def _describe_member(member: Member, weight: float) -> BlendMember:
    candidate = member.candidate
    params = asdict(candidate.params)
    for name in _UNLISTED_PARAMS:
        del params[name]
    params["n_estimators"] = member.forest.n_rounds
    uses_derived = candidate.inputs == "derived"
    described = {"kind": candidate.name, "weight": weight, "derived_inputs": uses_derived, **params}
    return cast(BlendMember, described)
