"""The kinds of tree that automatic mode tries. No one kind is best on every table."""

from dataclasses import replace
from typing import Any

from gbdt_core.params import BoostingParams, Params
from gbdt_core.training.auto.effort import effort_of
from gbdt_core.training.auto.statistics import MANY_LEVELS
from gbdt_core.training.plain import given_settings
from gbdt_core.training.problem import Problem
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

MAX_ROUNDS = 1_000  # of one candidate
_MAX_TREES = 10_000  # of one candidate, over all outputs: many classes get fewer, larger steps

PILOT_RATE = 0.2
_PILOT_PATIENCE = 20
_RATES = (0.015, 0.15)


def candidates(problem: Problem) -> dict[str, BoostingParams]:
    """Each at the rate of a quick fit. Whatever the user gave holds for all of them."""
    params, n_rows, n_outputs = problem.params, len(problem.data.y), problem.loss.n_outputs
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
            shrinkage=3.0,
        ),
        "leaf-wise": replace(
            common,
            max_leaves=min(max(n_rows // 500, 24), 96),
            min_samples_leaf=few_rows,
            colsample=0.4,
            n_thresholds=32,
            shrinkage=10.0,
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
    return {name: _as_given(settings, params) for name, settings in kinds.items()}


def _symmetric(settings: BoostingParams, depth: int) -> BoostingParams:
    return replace(settings, symmetric=True, max_depth=depth, max_leaves=2**depth)


def _as_given(settings: BoostingParams, params: Params) -> BoostingParams:
    """A given size is an upper bound. Only the leaf-wise kinds that are large grow to meet it."""
    given: dict[str, Any] = given_settings(params)
    if settings.symmetric or settings.max_leaves < 16:
        for name in given.keys() & {"max_depth", "max_leaves"}:
            given[name] = min(given[name], getattr(settings, name) or given[name])
    return replace(settings, **given)


def as_pilot(settings: BoostingParams) -> BoostingParams:
    """A short run at a high rate, which shows how much there is to learn."""
    rounds = round(0.4 * settings.n_estimators)
    return replace(
        settings,
        learning_rate=PILOT_RATE,
        n_estimators=rounds,
        early_stopping_rounds=_PILOT_PATIENCE,
    )


def after_pilot(settings: BoostingParams, pilot_rounds: int, params: Params) -> BoostingParams:
    """Rate times rounds stays roughly constant, so take the lowest rate that the rounds allow."""
    aim = effort_of(params).rounds_aimed_at * settings.n_estimators
    rate = min(max(PILOT_RATE * pilot_rounds / aim, _RATES[0]), _RATES[1])
    return replace(settings, learning_rate=float(f"{rate:.2g}"))
