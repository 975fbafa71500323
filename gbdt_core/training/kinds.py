"""The kinds of tree that automatic mode tries, since no one kind suits every table."""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from gbdt_core.errors import GBDTError
from gbdt_core.features.target_statistics import MANY_LEVELS
from gbdt_core.params import BoostingParams, Params
from gbdt_core.training.plain import given_params
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

MAX_ROUNDS = 1_000  # of one kind
_MAX_TREES = 10_000  # of one kind, over all outputs: many classes get fewer, larger steps
DEFAULT_EFFORT = "balanced"


class Kind(NamedTuple):
    """A shape of tree, and whether it sees the derived inputs."""

    shape: str
    is_derived: bool


class Effort(NamedTuple):
    """What one level of `effort` spends."""

    shapes: tuple[str, ...]  # tried on the table's own inputs
    derived_shapes: tuple[str, ...]  # tried with the derived inputs too
    held_out_rows: int  # folds are added until so many are held out
    rounds_aimed_at: int  # of each part of the model; 0 keeps the learning rate of the search
    validates_again: bool = False  # at the final learning rate


_ALL_SHAPES: tuple[str, ...] = ("symmetric", "leaf-wise", "shallow", "nearly additive")
_ALL_SHAPES += ("deep symmetric", "random thresholds", "small leaf-wise")
_EFFORTS = {
    "fast": Effort(("symmetric",), ("shallow",), 1_000, 0),
    "balanced": Effort(("symmetric", "leaf-wise"), ("shallow", "nearly additive"), 3_000, 400),
    "best": Effort(_ALL_SHAPES, _ALL_SHAPES[:4], 50_000, 900, validates_again=True),
}


def effort_of(params: Params) -> Effort:
    """Return what a request lets the search spend."""
    return _EFFORTS[params.effort or DEFAULT_EFFORT]


def kinds_to_try(problem: TrainingProblem) -> dict[Kind, BoostingParams]:
    """Return the params of each kind. Whatever the user gave holds for all of them."""
    params, effort, shapes = problem.params, effort_of(problem.params), _shapes(problem)
    kinds = [Kind(shape, False) for shape in effort.shapes]
    kinds += [Kind(shape, params.derives_inputs) for shape in effort.derived_shapes]
    # A statistic is blurred by whatever else moves the target. Sets of levels overfit more
    # easily, but they are chosen after the other columns have had their say.
    sizes = (len(column.levels) for column in problem.data.schema.columns)
    if effort.rounds_aimed_at and any(MANY_LEVELS < size <= LEVELS_PER_FEATURE for size in sizes):
        kinds.append(Kind("sets of levels", False))
    return {kind: _as_given(shapes[kind.shape], params) for kind in kinds}


def kinds_as_before(
    problem: TrainingProblem, blend: object
) -> dict[Kind, tuple[BoostingParams, float]]:
    """Return the params and the weight of each part that a model's `chosen.blend` lists."""
    shapes, found = _shapes(problem), {}
    try:
        for part in TypeAdapter(Annotated[list[_Part], Field(min_length=1)]).validate_python(blend):
            params = _as_given(replace(shapes[part.kind], **given_params(part)), problem.params)
            kind = Kind(part.kind, part.is_derived and problem.params.derives_inputs)
            found[kind] = replace(params, early_stopping_rounds=None), part.weight
    except (ValidationError, KeyError):
        message = (
            "The model's choices cannot be read, so they cannot be repeated. Set search to true."
        )
        raise GBDTError("invalid_option", message) from None
    return found


class _Part(Params, extra="ignore"):
    kind: str
    weight: float = Field(gt=0, le=1)
    is_derived: bool = Field(False, alias="derived_inputs")


def _shapes(problem: TrainingProblem) -> dict[str, BoostingParams]:
    n_rows, objective = len(problem.data), problem.objective
    common = BoostingParams(
        n_estimators=max(50, min(MAX_ROUNDS, _MAX_TREES // objective.n_outputs)),
        learning_rate=0.1,
        early_stopping_rounds=60,
        min_samples_leaf=1,
        l2_regularization=min(3.0, n_rows / 100) * objective.typical_hessian(problem.data.targets),
        subsample=0.8,
        colsample=0.5,
        n_thresholds=8,
        max_set_levels=MANY_LEVELS,
        cautious_leaves=True,
    )
    few_rows = min(max(n_rows // 50, 1), 5)
    small = replace(common, min_samples_leaf=few_rows)
    return {
        "symmetric": replace(
            _symmetric(common, 6),
            l2_regularization=common.l2_regularization / 3,
            subsample=1.0,
            colsample=0.7,
            n_thresholds=12,
            path_smoothing=3.0,
        ),
        "leaf-wise": replace(
            small,
            max_leaves=min(max(n_rows // 500, 24), 96),
            colsample=0.4,
            n_thresholds=32,
            path_smoothing=10.0,
        ),
        "shallow": _symmetric(common, 4),
        "nearly additive": replace(small, max_leaves=3, subsample=0.6, colsample=0.3),
        "deep symmetric": replace(_symmetric(common, 8), n_thresholds=16),
        "random thresholds": replace(common, max_leaves=48, n_thresholds=1),
        "small leaf-wise": replace(small, max_leaves=6),
        "sets of levels": replace(small, max_leaves=8, max_set_levels=LEVELS_PER_FEATURE),
    }


def _symmetric(shape: BoostingParams, depth: int) -> BoostingParams:
    return replace(shape, symmetric=True, max_depth=depth, max_leaves=2**depth)


def _as_given(shape: BoostingParams, params: Params) -> BoostingParams:
    """Return a shape with the params that the user gave. A given size is only an upper bound."""
    given: dict[str, Any] = given_params(params)
    for name in given.keys() & {"max_depth", "max_leaves"}:
        given[name] = min(given[name], getattr(shape, name) or given[name])
    return replace(shape, **given)
