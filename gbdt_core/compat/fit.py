"""One boosting run that its caller advances round by round, as both libraries' `train` does.

It takes the steps of our training pipeline: bin the rows, boost, build the forest, and make it a
model. Between the rounds, a caller may read the scores of any rows, and change the params.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from gbdt_core.backends.local import BinnedMatrix, ExamplesBackend, LocalScoredRows, LocalState
from gbdt_core.backends.scores import RunningScores
from gbdt_core.boosting import Gradients, boost
from gbdt_core.compat.columns import with_ranges
from gbdt_core.compat.losses import Learning
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import ThreadPool, available_threads
from gbdt_core.data import Dataset, Encoded, Targets
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.model import Model
from gbdt_core.model.forest import Forest
from gbdt_core.model.from_grown import build_forest
from gbdt_core.params import BoostingParams
from gbdt_core.training import TrainOptions, TrainParams
from gbdt_core.training.constraints import Constraints
from gbdt_core.training.finishing import build_model
from gbdt_core.training.problem import FittedForest, TrainingProblem, raw_scores
from gbdt_core.training.run import Losses
from gbdt_core.tree.bins import OTHER, Bins
from gbdt_core.tree.columns import Columns
from gbdt_core.tree.features import describe_features
from gbdt_core.tree.layout import BinnedRows
from gbdt_core.tree.nodes import Tree

ENDLESS = 2**62  # rounds: the caller decides when to stop
_MAX_SETS = 64  # of columns that may interact: each is a bit
# The params under which the service would train a model much like this one.
_REPORTED = (
    *("learning_rate", "max_leaves", "max_depth", "l1_regularization", "l2_regularization"),
    *("min_samples_leaf", "min_child_weight", "min_split_gain", "subsample", "max_bins"),
)


@dataclass(frozen=True)
class Settings:
    """What a library's keywords mean for the trees. Columns are given by their positions."""

    params: BoostingParams
    monotone: dict[int, int]
    interactions: Sequence[Sequence[int]]  # none allows all
    n_threads: int


def thread_count(n_jobs: int) -> int:
    """Return the threads that a keyword asks for. 0 and -1 are all, and -2 all but one."""
    return n_jobs if n_jobs > 0 else max(1, available_threads() + min(n_jobs + 1, 0))


class _State(LocalState):
    """Applies a learning rate that may change between rounds, and shows the scores so far."""

    learning_rate: float
    keeps_lone_leaf: bool  # whether a tree with no split still adds its root's value

    def grow_tree(self, gradients: Gradients, output: int) -> Tree:
        tree = super().grow_tree(gradients, output)
        counts = self.keeps_lone_leaf or len(tree.nodes) > 1
        return tree.scaled(self.learning_rate if counts else 0.0)

    def raw(self) -> Floats:
        return self._train.raw()


class Fit:
    """Adds trees to a `model`, for encoded `rows` whose raw scores `start` [row, output] there.

    `used` has the position, among the user's columns, of each column of the model.
    """

    def __init__(
        self,
        model: Model,
        used: Sequence[int],
        rows: Encoded,
        start: Floats,
        learning: Learning,
        settings: Settings,
    ) -> None:
        self._earlier = model
        self._rows = rows
        self._learning = learning
        self._params = params = settings.params
        self._is_lightgbm = params.peer is not None and params.peer.library == "lightgbm"
        self._pool = ThreadPool(settings.n_threads)
        self._trees: list[Tree] = []
        self._watched: list[RunningScores] = []
        self._start = start
        learning.objective.check_targets(self._examples(learning.targets))

        self._features = _features_of(model, rows.values)
        inputs = self._inputs(rows)
        constraints = _constraints(settings, model, used).of(self._features)
        self._bins = bins = self._choose_bins(inputs)
        features = describe_features(bins, constraints)
        if self._is_lightgbm:
            features["has_missing"] = _has_missing(inputs)[[each.input for each in bins.features]]
            features["zero_bin"] = 1 + (bins.edges <= 0).sum(axis=1)
        self._binned = BinnedRows(features, self._in_bins(inputs))
        self._restart(start)

    @property
    def n_rounds(self) -> int:
        """How many rounds there are, with those of the earlier model."""
        return self._earlier.forest.n_rounds + len(self._trees) // self._earlier.forest.n_outputs

    def advance(self) -> None:
        """Boost one more round."""
        trees = next(self._rounds).trees
        self._trees += trees
        for scores in self._watched:
            for output, tree in enumerate(trees):
                scores.add(tree, output)

    def set_params(self, params: BoostingParams) -> None:
        """Grow the further trees by other params. The bins stay as they are."""
        only_rate_differs = params == replace(self._params, learning_rate=params.learning_rate)
        self._params = params
        self._state.learning_rate = params.learning_rate
        if not only_rate_differs:
            self._restart(self.raw())

    def raw(self) -> Floats:
        """Return the raw scores [row, output] of the training rows."""
        return self._state.raw() if self._state.n_trees else self._start

    def watch(self, rows: Encoded, start: Floats) -> RunningScores:
        """Return the scores of further rows, which `start` [row, output] and follow each round."""
        columns = self._in_bins(self._inputs(rows))
        targets = Targets(np.zeros(len(start)), earlier=start)
        zeros = np.zeros(start.shape[1])
        self._watched.append(
            RunningScores(columns, targets, self._learning.loss, zeros, self._pool)
        )
        return self._watched[-1]

    def model(self) -> Model:
        """Return the model with all the trees so far."""
        earlier = self._earlier.forest
        if not self._trees:
            return self._earlier
        forest = build_forest(self._trees, self._bins, self._features, earlier.base)
        if not self._is_lightgbm:  # XGBoost weighs a node by its hessians
            sums = [(t.nodes["hessian"] >> t.count_bits) / t.hessian_scale for t in self._trees]
            forest = replace(forest, weights=np.concatenate(sums))
        if earlier.n_trees:
            forest = Forest.join([earlier, forest], earlier.base)
        return replace(self._earlier, forest=forest)

    def finish(self, n_rounds: int) -> Model:
        """Return the model of the first rounds, with the report and the profile of a training."""
        model = self.model()
        forest = model.forest.first_rounds(n_rounds)
        if isinstance(self._rows.values, SparseRows):
            return replace(model, forest=forest)
        targets = self._learning.targets
        if targets.weight is not None:
            targets = replace(targets, weight=targets.weight / targets.weight.mean())
        data = self._examples(targets)
        if not self._earlier.forest.n_trees:
            columns = with_ranges(data.schema.columns, data.values)
            data = replace(data, schema=replace(data.schema, columns=columns))

        objective = model.objective
        backend = ExamplesBackend(data, None, self._pool.size)
        backend.examples(objective)
        raw = self.raw() if n_rounds == self.n_rounds else raw_scores(forest, data, self._pool.size)
        scored = LocalScoredRows(objective, data, raw)
        options = self._options(n_rounds)
        free = Constraints.from_params(options.params, data.schema)
        problem = TrainingProblem(backend, data, objective, options.params, DEFAULT_LIMITS, free)
        fitted = FittedForest(forest, Losses(self._params), {}, scored, None)
        model = build_model(problem, options, fitted, hit_time_limit=False)
        return replace(model, report=replace(model.report, history=None))

    def _restart(self, raw: Floats) -> None:
        """Start the boosting loop afresh, from these raw scores [row, output]."""
        seed = self._params.random_state + len(self._trees)
        params = replace(self._params, learning_rate=1.0, random_state=seed)
        targets = replace(self._learning.fitted_to, earlier=raw)
        binned = BinnedMatrix(self._features, self._bins, self._binned, targets)
        self._start = raw
        self._state = _State(binned, self._learning.loss, params, self._pool)
        self._state.learning_rate = self._params.learning_rate
        self._state.keeps_lone_leaf = not self._is_lightgbm
        self._rounds = boost(self._state, params)

    def _inputs(self, rows: Encoded) -> Floats:
        if not isinstance(rows.values, SparseRows):
            return self._features.transform(rows)
        sources = np.array([each.sources[0] for each in self._features.transforms])
        return cast(Floats, rows.values.columns(sources))

    def _choose_bins(self, inputs: Floats | SparseRows) -> Bins:
        """XGBoost's bins follow the weights, and it breaks ties between levels by their codes."""
        weight = None if self._is_lightgbm else self._learning.targets.weight
        if isinstance(inputs, SparseRows):
            return Bins.fit_sparse(inputs, self._params.max_bins, weight)
        n_levels = self._features.n_levels.clip(0).tolist()
        bins = Bins.fit(inputs, n_levels, self._params.max_bins, self._pool, weight)
        for feature in bins.features:
            if feature.level_bins is not None and not self._is_lightgbm:
                has_bin = feature.level_bins > OTHER
                feature.level_bins[has_bin] = np.sort(feature.level_bins[has_bin])
        return bins

    def _in_bins(self, inputs: Floats | SparseRows) -> Columns:
        if isinstance(inputs, SparseRows):
            return self._bins.apply_sparse(inputs)
        return self._bins.apply(inputs, self._pool)

    def _examples(self, targets: Targets) -> Dataset:
        return Dataset(self._earlier.schema, self._rows.values, targets, texts=self._rows.texts)

    def _options(self, n_rounds: int) -> TrainOptions:
        """Return our own options that come nearest to this fit."""
        objective = self._learning.objective
        params: dict[str, Any] = {name: getattr(self._params, name) for name in _REPORTED}
        params = {name: value for name, value in params.items() if value}
        if objective.is_loss_known:
            params["loss"] = objective.loss
            params |= {k: v for k, v in objective.params.items() if k in TrainParams.model_fields}
        target = objective.target
        roles: dict[str, Any] = {"target": target.name, "group": target.group}
        if target.parts:
            roles = {"targets": target.columns}
        unchecked = TrainParams.model_construct(n_estimators=n_rounds, **params)
        return TrainOptions(params=unchecked, task=target.task, spelling="exact", **roles)


def _features_of(model: Model, values: Floats | SparseRows) -> Features:
    """Return an input for each column, except those of which a sparse matrix stores nothing."""
    columns = model.schema.columns
    positions: Sequence[int] = range(len(columns))
    if isinstance(values, SparseRows) and values.matrix.nnz:
        positions = np.unique(values.matrix.indices).tolist()
    return Features(
        Identity(j, None if columns[j].has_order else len(columns[j].levels)) for j in positions
    )


def _constraints(settings: Settings, model: Model, used: Sequence[int]) -> Constraints:
    """Return the constraints of the model's columns, which are at the positions `used`."""
    monotone = tuple(settings.monotone.get(j, 0) for j in used)
    for column, direction in zip(model.schema.columns, monotone, strict=True):
        if direction and not column.has_order:
            message = f'monotone_constraints names the category "{column.name}". Give it 0.'
            raise GBDTError("invalid_option", message, column.name)
    if len(settings.interactions) > _MAX_SETS:
        message = f"interaction_constraints has over {_MAX_SETS} sets. Merge some."
        raise GBDTError("invalid_option", message)
    bits = dict.fromkeys(used, 0 if settings.interactions else 1)
    for k, positions in enumerate(settings.interactions):
        for j in bits.keys() & positions:
            bits[j] |= 1 << k
    return Constraints(monotone, tuple(bits.values()))


def _has_missing(inputs: Floats | SparseRows) -> Any:
    """Say of each input whether any row lacks it."""
    if not isinstance(inputs, SparseRows):
        return np.isnan(inputs).any(axis=0)
    matrix = inputs.matrix
    return np.bincount(matrix.indices, np.isnan(matrix.data), inputs.shape[1]) > 0
