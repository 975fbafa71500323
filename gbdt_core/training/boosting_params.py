"""Go between a user's `Params`, in which anything may be left out, and full `BoostingParams`."""

from dataclasses import asdict, fields
from typing import Any, cast

from gbdt_core.model.report import Chosen
from gbdt_core.params import MAX_LEAVES, BoostingParams, Params, SplitSearch
from gbdt_core.training.problem import TrainingProblem

_LEAST_SCREENED_ROWS = 2_000


def given_params(params: Params) -> dict[str, Any]:
    """Return the fields of `BoostingParams` that the user has settled."""
    names = {field.name for field in fields(BoostingParams)}
    given = params.model_dump(include=names, exclude_none=True)
    if params.max_depth and not params.max_leaves:
        given["max_leaves"] = min(2**params.max_depth, MAX_LEAVES)
    return given


def chosen_params(params: BoostingParams, given: Params) -> Chosen:
    """Return the values in `params` of the fields that the user left out of `given`."""
    values = asdict(params)
    left_out = [name for name, value in given if value is None]
    return cast(Chosen, {name: values[name] for name in left_out if name in values})


def default_min_samples_leaf(n_rows: int) -> int:
    """Return 20, or less for a table so small that leaves of 20 rows would hardly divide it."""
    return min(max(n_rows // 50, 1), 20)


def default_split_search(problem: TrainingProblem) -> SplitSearch:
    """Return the search for trees that try every threshold: the faster one, where time counts."""
    backend = problem.backend
    is_small = backend.n_rows < _LEAST_SCREENED_ROWS
    return "exact" if is_small or backend.name == "sparse" else "screened"


def check_size(params: BoostingParams, problem: TrainingProblem) -> None:
    """Refuse params under which the model could grow past the limits."""
    n_trees = params.n_estimators * problem.objective.n_outputs
    n_leaves = min(params.max_leaves, max(1, problem.backend.n_rows // params.min_samples_leaf))
    for limit, size, unit, remedy in (
        ("max_trees", n_trees, "trees", "n_estimators"),
        ("max_leaves", n_leaves, "leaves in a tree", "max_leaves or max_depth"),
        ("max_nodes", n_trees * (2 * n_leaves - 1), "nodes", "n_estimators or max_leaves"),
    ):
        what = f"The model could have {size:,} {unit}"
        problem.limits.check(limit, size, what, f"Lower {remedy}")
