"""What automatic mode tries: the kinds of tree, their learning rates, and how hard it looks."""

from dataclasses import replace
from typing import Any, NamedTuple

from gbdt_core.features.target_statistics import MANY_LEVELS
from gbdt_core.params import BoostingParams, Params
from gbdt_core.training.plain import given_params
from gbdt_core.training.problem import Problem
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

DEFAULT_EFFORT = "balanced"


class Effort(NamedTuple):
    """What one level of `effort` spends."""

    n_kinds: int  # of tree
    held_out_rows: int  # folds are added until so many are held out
    rounds_aimed_at: float  # as a share of the most allowed; 0 for no pilot


_EFFORTS = {
    "fast": Effort(1, 1_000, 0.0),
    "balanced": Effort(4, 8_000, 0.6),
    "best": Effort(7, 50_000, 0.9),
}


def effort_of(params: Params) -> Effort:
    """Return what a request lets the search spend."""
    return _EFFORTS[params.effort or DEFAULT_EFFORT]


MAX_ROUNDS = 1_000  # of one candidate
_MAX_TREES = 10_000  # of one candidate, over all outputs: many classes get fewer, larger steps

PILOT_RATE = 0.2
_PILOT_PATIENCE = 20
_RATES = (0.015, 0.15)


def candidates(problem: Problem) -> dict[str, BoostingParams]:
    """Return the params of each kind of tree, by name, since no one kind suits every table.

    They have the learning rate of a quick fit. Whatever the user gave holds for all of them.
    """
    params, n_rows, n_outputs = problem.params, len(problem.data), problem.objective.n_outputs
    common = BoostingParams(
        n_estimators=max(50, min(MAX_ROUNDS, _MAX_TREES // n_outputs)),
        learning_rate=0.1,
        early_stopping_rounds=60,
        min_samples_leaf=1,
        l2_regularization=min(3.0, n_rows / 100),
        subsample=0.8,
        colsample=0.5,
        n_thresholds=8,
        max_set_levels=MANY_LEVELS,
    )
    few_rows = min(max(n_rows // 50, 1), 5)
    kinds = {
        "symmetric": replace(
            _symmetric(common, 6),
            l2_regularization=common.l2_regularization / 3,
            subsample=1.0,
            colsample=0.7,
            n_thresholds=12,
            path_smoothing=3.0,
        ),
        "leaf-wise": replace(
            common,
            max_leaves=min(max(n_rows // 500, 24), 96),
            min_samples_leaf=few_rows,
            colsample=0.4,
            n_thresholds=32,
            path_smoothing=10.0,
        ),
        "shallow": _symmetric(common, 4),
        "nearly additive": replace(
            common, max_leaves=3, min_samples_leaf=few_rows, subsample=0.6, colsample=0.3
        ),
        "deep symmetric": replace(_symmetric(common, 8), n_thresholds=16),
        "random thresholds": replace(common, max_leaves=48, n_thresholds=1),
        "small leaf-wise": replace(common, max_leaves=6, min_samples_leaf=few_rows),
    }
    n_kinds = effort_of(params).n_kinds
    kinds = dict(list(kinds.items())[:n_kinds])
    # A statistic is blurred by whatever else moves the target. Sets of levels overfit more
    # easily, but they are chosen after the other columns have had their say.
    sizes = (len(column.levels) for column in problem.data.schema.columns)
    if n_kinds > 1 and any(MANY_LEVELS < size <= LEVELS_PER_FEATURE for size in sizes):
        kinds["sets of levels"] = replace(
            common, max_leaves=8, min_samples_leaf=few_rows, max_set_levels=LEVELS_PER_FEATURE
        )
    return {name: _as_given(kind, params) for name, kind in kinds.items()}


def _symmetric(kind: BoostingParams, depth: int) -> BoostingParams:
    return replace(kind, symmetric=True, max_depth=depth, max_leaves=2**depth)


def _as_given(kind: BoostingParams, params: Params) -> BoostingParams:
    """A given size is an upper bound. Only the leaf-wise kinds that are large grow to meet it."""
    given: dict[str, Any] = given_params(params)
    if kind.symmetric or kind.max_leaves < 16:
        for name in given.keys() & {"max_depth", "max_leaves"}:
            given[name] = min(given[name], getattr(kind, name) or given[name])
    return replace(kind, **given)


def as_pilot(kind: BoostingParams) -> BoostingParams:
    """Return the params of a short run at a high rate, which shows how much there is to learn."""
    rounds = round(0.4 * kind.n_estimators)
    return replace(
        kind,
        learning_rate=PILOT_RATE,
        n_estimators=rounds,
        early_stopping_rounds=_PILOT_PATIENCE,
    )


def after_pilot(kind: BoostingParams, pilot_rounds: int, params: Params) -> BoostingParams:
    """Return the params with the lowest learning rate that the rounds allow.

    The rate times the best number of rounds stays roughly constant, and the pilot has measured it.
    """
    aim = effort_of(params).rounds_aimed_at * kind.n_estimators
    rate = min(max(PILOT_RATE * pilot_rounds / aim, _RATES[0]), _RATES[1])
    return replace(kind, learning_rate=float(f"{rate:.2g}"))
