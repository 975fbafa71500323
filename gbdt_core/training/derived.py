"""Fit the inputs that read several columns, guided by what a few first trees split on."""

from collections import defaultdict
from contextlib import AbstractContextManager
from typing import cast

import numpy as np
from threadpoolctl import ThreadpoolController

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalState
from gbdt_core.compute.arrays import Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data.folds import pick_rows
from gbdt_core.features import Features
from gbdt_core.features.pairs import fit_pairs
from gbdt_core.features.score_fitting import fit_scores
from gbdt_core.features.target_statistics import MANY_LEVELS
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.progress import Progress
from gbdt_core.training.run import Run

_FIRST_TREES, _FIRST_ROWS = 30, 12_000
_LIBRARIES = ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS to one thread in a `with` block, since its sums depend on their number."""
    return cast(AbstractContextManager[object], _LIBRARIES.limit(limits=1, user_api="blas"))


def with_derived(
    problem: TrainingProblem, matrix: TrainingMatrix, rows: Ints | None
) -> TrainingMatrix:
    """Return the matrix of the examples at `rows`, or of all, with pairs and scores added."""
    more = problem.fit_features(
        (fit_pairs, fit_scores), rows, _gains(_first_trees(problem, matrix))
    )
    features = Features([*matrix.features.transforms, *more.features.transforms])
    inputs = np.vstack([matrix.inputs.T, more.inputs.T]).T
    constraints = problem.constraints.of(features)
    return TrainingMatrix(features, inputs, matrix.targets, constraints, matrix.bin_weight)


def _first_trees(problem: TrainingProblem, matrix: TrainingMatrix) -> Forest:
    rows, pool = pick_rows(len(matrix.targets), _FIRST_ROWS), ThreadPool(1)
    sample = TrainingMatrix(
        matrix.features, matrix.inputs[rows], matrix.targets.take(rows), matrix.constraints
    )
    params = BoostingParams(
        n_estimators=max(4, _FIRST_TREES // problem.objective.n_outputs),
        learning_rate=0.2,
        max_leaves=12,
        min_samples_leaf=min(max(len(rows) // 50, 1), 20),
        colsample=0.6,
        init="zero" if problem.params.init == "zero" else "mean",
        max_set_levels=MANY_LEVELS,
        cautious_leaves=True,
    )
    binned = BinnedMatrix.of(sample, None, 32, pool)
    return Run(LocalState(binned, problem.objective, params, pool), params).finish(Progress())


def _gains(forest: Forest) -> dict[tuple[int, ...], float]:
    """Add up the splits' gains by their column, and by that together with their parent's."""
    gains: dict[tuple[int, ...], float] = defaultdict(float)
    columns = [each.sources[0] for each in forest.features.transforms]
    for index in range(forest.n_trees):
        tree = forest.tree(index)[["input", "gain", "left", "right"]].tolist()
        for own, gain, *children in tree:
            if own >= 0:
                gains[columns[own],] += gain
                for other, later_gain, *_ in (tree[child] for child in children):
                    if other >= 0 and columns[other] != columns[own]:
                        gains[tuple(sorted((columns[own], columns[other])))] += later_gain
    return dict(gains)
