"""Fit the inputs that read several columns, guided by what a few first trees split on."""

from collections import defaultdict

import numpy as np

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.compute.arrays import Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data.folds import pick_rows
from gbdt_core.features import Features
from gbdt_core.features.pairs import fit_pairs
from gbdt_core.features.score_fitting import fit_scores
from gbdt_core.features.target_statistics import MANY_LEVELS
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams
from gbdt_core.training.boosting_params import default_min_samples_leaf
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.run import fit_forest

_FIRST_TREES = 20
_FIRST_ROWS = 6_000


def with_derived(
    problem: TrainingProblem, matrix: TrainingMatrix, rows: Ints | None
) -> TrainingMatrix:
    """Return the matrix of the examples at `rows`, or of all, with pairs and scores added."""
    gains = _gains_by_column(_first_trees(problem, matrix))
    derived = problem.fit_features((fit_pairs, fit_scores), rows, gains)
    features = Features([*matrix.features.transforms, *derived.features.transforms])
    inputs = np.vstack([matrix.inputs.T, derived.inputs.T]).T  # keeps each input contiguous
    constraints = problem.constraints.of(features)
    return TrainingMatrix(features, inputs, matrix.targets, constraints, matrix.bin_weight)


def _first_trees(problem: TrainingProblem, matrix: TrainingMatrix) -> Forest:
    """Return a small forest, fitted on a sample of a matrix's rows."""
    rows = pick_rows(len(matrix.targets), _FIRST_ROWS)
    sample = TrainingMatrix(
        matrix.features, matrix.inputs[rows], matrix.targets.take(rows), matrix.constraints
    )
    params = BoostingParams(
        n_estimators=max(4, _FIRST_TREES // problem.objective.n_outputs),
        learning_rate=0.3,
        max_leaves=12,
        max_bins=32,
        min_samples_leaf=default_min_samples_leaf(len(rows)),
        colsample=0.6,
        init="zero" if problem.params.init == "zero" else "mean",
        max_set_levels=MANY_LEVELS,
        cautious_leaves=True,
    )
    return fit_forest(sample, problem.objective, params, ThreadPool(1))


def _gains_by_column(forest: Forest) -> dict[tuple[int, ...], float]:
    """Add up the gains of a forest's splits, under keys of one column and of two.

    A split counts for its own column. If its parent split on another, it counts for that pair too.
    """
    gains: dict[tuple[int, ...], float] = defaultdict(float)
    column_of = [transform.sources[0] for transform in forest.features.transforms]
    for index in range(forest.n_trees):
        nodes = forest.tree(index)[["input", "gain", "left", "right"]].tolist()
        for split_input, gain, *children in nodes:
            if split_input < 0:  # a leaf
                continue
            column = column_of[split_input]
            gains[(column,)] += gain
            for child in children:
                child_input, child_gain, _, _ = nodes[child]
                if child_input >= 0 and column_of[child_input] != column:
                    pair = tuple(sorted((column, column_of[child_input])))
                    gains[pair] += child_gain
    return dict(gains)
