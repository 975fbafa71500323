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
    pilot_rate: float  # the learning rate of the search
    pilot_rounds: int  # at most
    rounds_aimed_at: int  # for a member that is the whole blend
    tries_sets_of_levels: bool = True
    gives_up_on_laggards: bool = True  # which are trials that cannot catch up with the best
    validates_again: bool = False  # at the final learning rate


_CORE_PRESETS = ("symmetric", "leaf-wise", "shallow", "nearly additive")
_EFFORTS = {
    "fast": Effort(
        on_basic_inputs=("leaf-wise",),
        on_derived_inputs=("symmetric",),
        held_out_rows=300,
        pilot_rate=0.25,
        pilot_rounds=120,
        rounds_aimed_at=120,
        tries_sets_of_levels=False,
    ),
    "balanced": Effort(
        on_basic_inputs=("symmetric", "leaf-wise"),
        on_derived_inputs=("symmetric", "nearly additive"),
        held_out_rows=2_000,
        pilot_rate=0.22,
        pilot_rounds=180,
        rounds_aimed_at=280,
    ),
    "best": Effort(
        on_basic_inputs=(*_CORE_PRESETS, "deep symmetric", "random thresholds", "small leaf-wise"),
        on_derived_inputs=_CORE_PRESETS,
        held_out_rows=50_000,
        pilot_rate=0.16,
        pilot_rounds=400,
        rounds_aimed_at=1_500,
        gives_up_on_laggards=False,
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
