"""The backend for one machine: the whole table is in this process, and threads share the work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from gbdt_core.backends.base import Backend, ScoredRows, Scorer, TableSummary, TrainingMatrix
from gbdt_core.backends.scores import RunningScores, total_gradients
from gbdt_core.boosting import Gradients
from gbdt_core.capabilities import BackendName
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool, available_threads
from gbdt_core.data import Dataset, Schema, Table, TableOptions, Targets, labelled, prepare
from gbdt_core.data.continuing import read_as_before
from gbdt_core.data.digest import data_sha256
from gbdt_core.data.folds import pick_rows
from gbdt_core.data.sampling import Candidates, resample, whole_weights
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import Notice
from gbdt_core.features import Features
from gbdt_core.limits import BACKGROUND_ROWS, PROFILE_ROWS, Limits
from gbdt_core.metrics.validation import ValidationMetric
from gbdt_core.objectives import Objective
from gbdt_core.objectives.tasks import infer_target
from gbdt_core.params import BoostingParams, Params
from gbdt_core.tree.bins import SAMPLE_ROWS, Bins
from gbdt_core.tree.columns import Columns
from gbdt_core.tree.features import describe_features
from gbdt_core.tree.grower import Grower
from gbdt_core.tree.layout import BinnedRows
from gbdt_core.tree.nodes import Tree, refit_leaves


class InMemoryBackend(Backend):
    """Trains on examples that are in this process. A subclass's `read` says where they are from."""

    name: ClassVar[BackendName] = "dense"
    _examples: Dataset
    _warnings: list[Notice]

    def examples(self, objective: Objective) -> Dataset:
        objective.check_targets(self._examples)
        self._objective = objective
        self.n_rows = len(self._examples)
        return self._examples

    def bin(
        self,
        matrix: TrainingMatrix,
        params: BoostingParams,
        validation_metric: ValidationMetric | None,
    ) -> "LocalState":
        validation = self.validation and self._objective.weighted(self.validation)
        binned = BinnedMatrix.of(matrix, validation, params.max_bins, self.pool)
        self._state = LocalState(binned, self._objective, params, self.pool, validation_metric)
        return self._state

    def scored(self, n_trees: int, scorer: Scorer) -> tuple[ScoredRows, ScoredRows | None]:
        objective, data, validation = self._objective, self._examples, self.validation
        # After an early stop the running scores hold trees that the forest does not.
        raw = self._state.final_scores() if n_trees == self._state.n_trees else scorer(data)
        del self._state
        scored = partial(LocalScoredRows, objective)
        return scored(data, raw), scored(validation, scorer(validation)) if validation else None

    def leaf_weights(self, add_up: Callable[[Dataset, Ints], Ints]) -> Ints:
        weight = self._examples.targets.weight
        return add_up(self._examples, whole_weights(weight, self.n_rows, self.n_rows))

    def summary(self) -> TableSummary:
        examples = self._examples
        labels = examples.targets.labels
        sample = examples
        if self.n_rows > PROFILE_ROWS:
            sample = examples.take(pick_rows(self.n_rows, PROFILE_ROWS))
        level_counts = {
            j: _level_counts(examples.values[:, j], len(column.levels))
            for j, column in enumerate(examples.schema.columns)
            if column.type == "category"
        }
        return TableSummary(
            n_rows=len(examples),
            data_sha256=data_sha256(examples, self.pool),
            background=examples.take(self._background_rows()),
            label_range=(np.nanmin(labels), np.nanmax(labels)),
            warnings=self._warnings,
            sample=sample,
            level_counts=level_counts,
        )

    def _background_rows(self) -> Ints:
        """Return the positions of a few examples, drawn by their weights as a cluster would."""
        weight = self._examples.targets.weight
        if weight is None:
            return pick_rows(self.n_rows, BACKGROUND_ROWS)
        rows, sample_weight = Candidates.of(weight, weight.max()).sample(SAMPLE_ROWS)
        return resample(rows, sample_weight, BACKGROUND_ROWS)


class LocalBackend(InMemoryBackend):
    """Trains on tables in memory. It uses every CPU unless `n_threads` is given."""

    def __init__(
        self, table: Table, validation: Table | None = None, n_threads: int | None = None
    ) -> None:
        super().__init__(validation is not None, n_threads or available_threads())
        self.table, self._raw_validation = table, validation
        self._earlier: tuple[Schema, Objective, Scorer] | None = None

    def continue_from(self, schema: Schema, objective: Objective, scorer: Scorer) -> None:
        self._earlier = schema, objective, scorer

    def read(self, options: TableOptions, params: Params, limits: Limits) -> Dataset:
        self._options = options
        if self._earlier:
            schema, objective, _ = self._earlier
            table = read_as_before(self.table, options, schema, objective.read_labels, limits)
        else:
            table = prepare(self.table, options, infer_target, limits, params.derives_inputs)
        self._examples = self._with_earlier_scores(table)
        self._warnings = list(table.warnings)
        return self._examples

    def examples(self, objective: Objective) -> Dataset:
        examples = super().examples(objective)
        if self._raw_validation is not None:
            schema, drops = self._examples.schema, self._options.drop_missing_target
            validation = labelled(schema, self._raw_validation, objective.read_labels, drops)
            objective.check_targets(validation)
            self._warnings += validation.warnings
            self.validation = self._with_earlier_scores(validation)
        return examples

    def _with_earlier_scores(self, data: Dataset) -> Dataset:
        if self._earlier is None:
            return data
        _, _, scorer = self._earlier
        raw = scorer(replace(data, targets=replace(data.targets, offset=None)))
        return replace(data, targets=replace(data.targets, earlier=raw))


class ExamplesBackend(InMemoryBackend):
    """Trains on examples that the caller has encoded already."""

    def __init__(self, examples: Dataset, validation: Dataset | None, n_threads: int) -> None:
        super().__init__(validation is not None, n_threads)
        self.validation = validation
        self._examples = examples
        self._warnings = []

    def read(self, options: TableOptions, params: Params, limits: Limits) -> Dataset:
        return self._examples


def _level_counts(values: Floats, n_levels: int) -> Ints:
    """Return the number of rows [level], given a category's encoded `values` [row]."""
    return np.bincount(values[~np.isnan(values)].astype(np.int64), minlength=n_levels)


@dataclass(frozen=True, eq=False)
class BinnedMatrix:
    """Training rows and validation rows in bins, ready for any number of boosting runs."""

    features: Features
    bins: Bins
    rows: BinnedRows
    targets: Targets
    validation: Dataset | None = None
    held_out: tuple[Columns, Targets] | None = None  # the validation rows

    @classmethod
    def of(
        cls, train: TrainingMatrix, validation: Dataset | None, max_bins: int, pool: ThreadPool
    ) -> Self:
        """Choose the bins for a training matrix, and put it and any validation rows in them."""
        features = train.features
        if isinstance(train.inputs, SparseRows):
            bins = Bins.fit_sparse(train.inputs, max_bins, train.bin_weight)
        else:
            n_levels = features.n_levels.clip(0).tolist()
            bins = Bins.fit(train.inputs, n_levels, max_bins, pool, train.bin_weight)

        def in_bins(inputs: Floats | SparseRows) -> Columns:
            if isinstance(inputs, SparseRows):
                return bins.apply_sparse(inputs)
            return bins.apply(inputs, pool)

        rows = BinnedRows(describe_features(bins, train.constraints), in_bins(train.inputs))
        held_out = None
        if validation:
            held_out = in_bins(features.transform(validation.encoded)), validation.targets
        return cls(features, bins, rows, train.targets, validation, held_out)


class LocalState:
    """The `BoostingState` of one boosting run in this process."""

    def __init__(
        self,
        data: BinnedMatrix,
        objective: Objective,
        params: BoostingParams,
        pool: ThreadPool,
        validation_metric: ValidationMetric | None = None,
    ) -> None:
        self.objective = objective
        self.features = data.features
        self.bins = data.bins
        self.n_trees = 0
        self._validation_metric = validation_metric
        self._data = data
        self._pool = pool
        self._is_cautious = params.cautious_leaves
        self._grower = Grower(data.rows, params, objective, pool)
        self._validation: RunningScores | None = None

    def base_value(self) -> Floats:
        return self.objective.base_value(self._data.targets)

    def set_scores(self, base_value: Floats) -> None:
        data = self._data
        start = partial(RunningScores, objective=self.objective, base=base_value, pool=self._pool)
        self._train = start(data.rows.columns, data.targets)
        if data.held_out:
            columns, targets = data.held_out
            self._validation = start(columns, targets)
            self._validation.targets.cache["is_held_out"] = True

    def gradients(self) -> Gradients:
        train_sums = self._train.update_gradients()
        if self._validation is None or self._data.held_out is None:
            return total_gradients(self.objective, train_sums)
        if self._validation_metric is None:
            return total_gradients(self.objective, train_sums, self._validation.update_gradients())
        loss = None
        if self.n_trees:  # no round is reported before the first tree
            _, targets = self._data.held_out
            loss = self._validation_metric.loss(targets, self._validation.raw())
        return total_gradients(self.objective, train_sums)._replace(validation_loss=loss)

    def grow_tree(self, gradients: Gradients, output: int) -> Tree:
        train, grower = self._train, self._grower
        tree = grower.grow(train.gradients[output], gradients.sums[output])
        if rule := self.objective.leaf_rule(output):
            residuals = train.targets.labels - train.scores[output]
            features, weight = self._data.rows.features, train.targets.weight
            refit_leaves(tree, features, grower.leaves, residuals, weight, rule, self._is_cautious)
        return tree

    def add_to_scores(self, tree: Tree, output: int) -> None:
        self.n_trees += 1
        self._train.add(tree, output, self._grower.leaves)
        if self._validation:
            self._validation.add(tree, output)

    def final_scores(self) -> Floats:
        """Return the training rows' raw scores [row, output], in place. No round may follow."""
        self._train.scores += self._train.origin
        return self._train.scores.T


class LocalScoredRows:
    """`ScoredRows` in this process. `raw` is for the rows of `data`, or for those at `rows`."""

    def __init__(
        self, objective: Objective, data: Dataset, raw: Floats, rows: Ints | None = None
    ) -> None:
        self._objective, self._data, self._raw, self._rows = objective, data, raw, rows
        self._targets = data.targets if rows is None else data.targets.take(rows)
        self.n_rows = len(raw)

    def base_value(self) -> Floats:
        return self._objective.base_value(self._targets)

    def finished(self, objective: Objective) -> Objective:
        return objective.finished(self._targets, self._raw)

    def metrics(self, objective: Objective, constant: Floats | None = None) -> dict[str, Any]:
        raw, offset = self._raw, self._targets.offset
        if constant is not None:
            raw = np.tile(constant, (self.n_rows, 1)) + (0 if offset is None else offset[:, None])
        return objective.evaluator.metrics(self._targets, raw)

    def sample(self, most: int) -> tuple[Dataset, Floats]:
        picked = pick_rows(self.n_rows, most)
        rows = picked if self._rows is None else self._rows[picked]
        return self._data.take(rows), self._raw[picked]
