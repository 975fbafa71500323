"""The training pipeline: read the table, fit a forest, and make it a model.

Plain mode boosts with the params that were given. Automatic mode tries several sets of params on
held-out rows, and blends the best.
"""

from typing import Any

import numpy as np

from gbdt_core.backends.base import Backend
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.model import Model
from gbdt_core.model.report import Chosen
from gbdt_core.training.auto import fit_auto_on_sample
from gbdt_core.training.continuation import with_earlier_trees
from gbdt_core.training.finishing import build_model
from gbdt_core.training.options import Extras, TrainOptions
from gbdt_core.training.plain import fit_plain
from gbdt_core.training.preparation import build_problem
from gbdt_core.training.problem import FittedForest, TrainingProblem
from gbdt_core.training.progress import Listener, Progress
from gbdt_core.training.uses import fit_for_each_use, refuse_uses_that_differ
from gbdt_core.training.uses.columns import check_gap


def train(
    backend: Backend,
    options: TrainOptions,
    *,
    limits: Limits = DEFAULT_LIMITS,
    listener: Listener | None = None,
    extras: Extras | None = None,
) -> Model:
    """Train a model on the tables that a backend holds.

    The same tables and options give the same model on any number of threads or machines.
    `listener` is called after every round, and may end the training as `Progress` describes.
    """
    extras = extras or Extras()
    progress = Progress(listener, options.params.time_limit)
    with backend.pool:
        problem = build_problem(backend, options, limits, extras)
        progress.greater_is_better = problem.greater_is_better
        fitted = _fit_forest(problem, extras.chosen, progress)
        model = build_model(problem, options, fitted, progress.hit_time_limit)
    if extras.earlier:
        return with_earlier_trees(model, extras.earlier, limits)
    return model


def _fit_forest(
    problem: TrainingProblem, chosen_before: Chosen | None, progress: Progress
) -> FittedForest:
    """Fit in the mode that was asked for. `chosen_before` is what an earlier search chose."""
    check_gap(problem)
    if problem.params.mode == "plain":
        return fit_plain(problem, progress)
    if problem.backend.name != "dense":  # the full search needs a dense table on one machine
        refuse_uses_that_differ(problem)
        return fit_auto_on_sample(problem, progress)
    return fit_for_each_use(problem, chosen_before, progress)


def warm_up(is_thorough: bool = True) -> None:
    """Compile the training kernels, or load them from the cache, by training on a tiny table.

    If `is_thorough` is false, only a regression is trained, whose kernels every training needs.
    Otherwise the other tasks and automatic mode are trained too.
    """
    x = np.arange(40.0)
    table = as_table({"x": x, "z": x % 7, "y": x % 3, "two": x % 2, "three": list("abc" * 14)[:40]})
    requests: list[dict[str, Any]] = [{"target": "y"}]
    if is_thorough:
        requests += [
            {"target": "two"},
            {"target": "three"},
            {"target": "y", "task": "ranking", "group": "z"},
            {"target": "y", "event": "two"},
            {"target": "y", "params": {"effort": "fast", "loss": "absolute_error", "folds": 2}},
        ]
    for request in requests:
        options = TrainOptions.model_validate({"params": {"n_estimators": 1, "folds": 2}} | request)
        train(LocalBackend(table, n_threads=1), options)
