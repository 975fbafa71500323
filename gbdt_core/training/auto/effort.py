"""What each level of `effort` lets automatic mode spend."""

from typing import NamedTuple

from gbdt_core.params import Params
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.validation import ValidationPlan

DEFAULT_EFFORT = "balanced"
_DEFAULT_FOLDS = 5


class Effort(NamedTuple):
    """Which presets of `candidates.py` are tried, on how many rows, and for how long."""

    on_basic_inputs: tuple[str, ...]
    on_derived_inputs: tuple[str, ...]
    held_out_rows: int  # folds are added until so many rows are held out
    rounds_aimed_at: int  # for each member; with 0, the presets' learning rate is kept
    validates_again: bool = False  # at the final learning rate


_CORE_PRESETS = ("symmetric", "leaf-wise", "shallow", "nearly additive")
_EFFORTS = {
    "fast": Effort(
        on_basic_inputs=("symmetric",),
        on_derived_inputs=("shallow",),
        held_out_rows=1_000,
        rounds_aimed_at=0,
    ),
    "balanced": Effort(
        on_basic_inputs=("symmetric", "leaf-wise"),
        on_derived_inputs=("shallow", "nearly additive"),
        held_out_rows=3_000,
        rounds_aimed_at=400,
    ),
    "best": Effort(
        on_basic_inputs=(*_CORE_PRESETS, "deep symmetric", "random thresholds", "small leaf-wise"),
        on_derived_inputs=_CORE_PRESETS,
        held_out_rows=50_000,
        rounds_aimed_at=900,
        validates_again=True,
    ),
}


def effort_of(params: Params) -> Effort:
    """Return what a request lets the search spend."""
    return _EFFORTS[params.effort or DEFAULT_EFFORT]


def plan_validation(problem: TrainingProblem) -> ValidationPlan:
    """Validate on the user's table or folds, or else on as many folds as the effort pays for."""
    if validation := problem.backend.validation:
        return ValidationPlan.of_table(problem, validation)
    if problem.params.folds:
        return ValidationPlan.of_folds(problem, problem.params.folds)
    return ValidationPlan.of_folds(problem, _DEFAULT_FOLDS, effort_of(problem.params).held_out_rows)
