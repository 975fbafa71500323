"""The candidates that automatic mode tries, since no one way to grow trees suits every table."""

from dataclasses import replace

from gbdt_core.features.target_statistics import MANY_LEVELS
from gbdt_core.params import BoostingParams, Params
from gbdt_core.training.auto.effort import effort_of
from gbdt_core.training.boosting_params import check_size, given_params
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.trials import Candidate
from gbdt_core.training.validation import Inputs
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

MAX_ROUNDS = 1_000  # of one candidate
_MAX_TREES = 10_000  # of one candidate, over all outputs: many classes get fewer, larger steps


def candidates_to_try(problem: TrainingProblem) -> list[Candidate]:
    """Return the candidates that the effort pays for. Whatever the user gave holds for them all."""
    effort = effort_of(problem.params)
    preset_params = presets(problem)

    def candidate(name: str, inputs: Inputs) -> Candidate:
        params = with_given_params(preset_params[name], problem.params)
        check_size(params, problem)
        return Candidate(params, name, inputs)

    richest_inputs: Inputs = "derived" if problem.params.derives_inputs else "basic"
    candidates = [candidate(name, "basic") for name in effort.on_basic_inputs]
    candidates += [candidate(name, richest_inputs) for name in effort.on_derived_inputs]
    # A target statistic is blurred by whatever else moves the target. Sets of levels overfit more
    # easily, but they are chosen after the other columns have had their say.
    level_counts = (len(column.levels) for column in problem.data.schema.columns)
    has_many_levels = any(MANY_LEVELS < count <= LEVELS_PER_FEATURE for count in level_counts)
    if effort.tries_sets_of_levels and has_many_levels:
        candidates.append(candidate("sets of levels", "basic"))
    return list(dict.fromkeys(candidates))  # without derived inputs, some are listed twice


def presets(problem: TrainingProblem) -> dict[str, BoostingParams]:
    """Return the params of each way to grow trees, by its name, scaled to the table's size."""
    n_rows = len(problem.data)
    objective = problem.objective
    common = BoostingParams(
        n_estimators=max(50, min(MAX_ROUNDS, _MAX_TREES // objective.n_outputs)),
        learning_rate=0.1,
        early_stopping_rounds=60,
        min_samples_leaf=1,
        l2_regularization=min(3.0, n_rows / 100) * objective.typical_hessian(problem.data.targets),
        subsample=0.8,
        colsample=0.5,
        split_search="screened",
        n_thresholds=8,
        max_set_levels=MANY_LEVELS,
        cautious_leaves=True,
    )
    leaf_wise = replace(common, min_samples_leaf=min(max(n_rows // 50, 1), 5))
    return {
        "symmetric": replace(
            _symmetric(common, depth=6),
            l2_regularization=common.l2_regularization / 3,
            subsample=1.0,
            colsample=0.7,
            n_thresholds=12,
            path_smoothing=3.0,
        ),
        "leaf-wise": replace(
            leaf_wise,
            max_leaves=min(max(n_rows // 500, 24), 96),
            colsample=0.4,
            n_thresholds=32,
            path_smoothing=10.0,
        ),
        "shallow": _symmetric(common, depth=4),
        "nearly additive": replace(leaf_wise, max_leaves=3, subsample=0.6, colsample=0.3),
        "deep symmetric": replace(_symmetric(common, depth=8), n_thresholds=16),
        "random thresholds": replace(common, max_leaves=48, n_thresholds=1),
        "small leaf-wise": replace(leaf_wise, max_leaves=6),
        "sets of levels": replace(leaf_wise, max_leaves=8, max_set_levels=LEVELS_PER_FEATURE),
    }


def with_given_params(preset: BoostingParams, params: Params) -> BoostingParams:
    """Return a preset with the params that the user gave. A given size is only an upper bound."""
    given = given_params(params)
    for name in given.keys() & {"max_depth", "max_leaves"}:
        if preset_size := getattr(preset, name):
            given[name] = min(given[name], preset_size)
    return replace(preset, **given)


def _symmetric(params: BoostingParams, depth: int) -> BoostingParams:
    return replace(params, symmetric=True, max_depth=depth, max_leaves=2**depth)
