"""The backend for a Dask cluster. This process sees samples and sums, but never all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import Any, TypeVar

import numpy as np

from gbdt_core.backends.base import Backend, ScoredRows, Scorer, TableSummary, TrainingMatrix
from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.grower import ClusterGrower
from gbdt_core.backends.dask.loading import (
    DistributedTable,
    LoadReport,
    Preprocessing,
    RowFilter,
    mixed_notation,
    source_changed,
    take_sample,
    weighted_sample,
)
from gbdt_core.backends.dask.pieces import Piece
from gbdt_core.backends.dask.shard import TRAIN, VALIDATION, GrownTree, Shard
from gbdt_core.backends.dask.summary import SketchInference, summarise_table
from gbdt_core.backends.scores import total_gradients
from gbdt_core.boosting import Gradients
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import BLOCK, totals
from gbdt_core.data import Dataset, TableOptions, Targets
from gbdt_core.data.dataset import absent_weights_warning
from gbdt_core.data.digest import join_digests
from gbdt_core.data.folds import pick_rows
from gbdt_core.data.options import NotationOptions
from gbdt_core.data.sampling import resample
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import BACKGROUND_ROWS, PROFILE_ROWS, Limits
from gbdt_core.metrics.evaluators import OneTargetEvaluator
from gbdt_core.metrics.validation import ValidationMetric
from gbdt_core.objectives import AveragedObjective, Objective
from gbdt_core.objectives.registry import choose_objective
from gbdt_core.objectives.sums import LabelSums
from gbdt_core.params import BoostingParams, Params
from gbdt_core.tree.bins import SAMPLE_ROWS, Bins, sample_rows
from gbdt_core.tree.features import Constraint, describe_features
from gbdt_core.tree.nodes import Tree
from gbdt_core.tree.params import TreeParams
from gbdt_core.tree.workspace import check_histogram_memory

T = TypeVar("T")


class DaskBackend(Backend):
    """Gives the model that one machine would give for the pieces end to end, bit for bit."""

    name = "cluster"

    def __init__(
        self, cluster: Cluster, pieces: Sequence[Piece], validation: Sequence[Piece] | None = None
    ) -> None:
        super().__init__(validation is not None, n_threads=1)
        self._cluster, self._pieces, self._validation_pieces = cluster, pieces, validation

    def read(self, options: TableOptions, params: Params, limits: Limits) -> Dataset:
        """Return as the sample those rows from which one machine would take its bin edges."""
        if params.early_stopping_rounds and params.mode == "plain" and not self.has_validation:
            message = "early_stopping_rounds needs held-out rows. Add a validation table."
            raise GBDTError("needs_held_out_rows", message)
        keep = RowFilter(options.weight, _notation_of(options), {})
        table, summary = summarise_table(self._cluster, self._pieces, keep, options, limits)
        self._inference, self.n_rows = SketchInference(summary, options, limits), table.n_rows
        self._schema = schema = self._inference.schema()
        self._warnings: list[Notice] = []
        self._tables = [replace(table, keep=replace(keep, training_notation=schema.notation))]
        if self._validation_pieces is not None:
            keep = RowFilter(schema.weight, NotationOptions(), schema.notation)
            table, summary = summarise_table(
                self._cluster, self._validation_pieces, keep, None, limits
            )
            self._tables.append(table)
            if schema.weight and summary.max_weight < 0:
                self._warnings.append(absent_weights_warning(schema.weight))

        self._objective = choose_objective(schema.target, params)  # to read the labels
        edges = sample_rows(self.n_rows)
        edges = np.arange(self.n_rows) if isinstance(edges, slice) else edges
        background, self._edge_weight = pick_rows(self.n_rows, BACKGROUND_ROWS), None
        if self._tables[TRAIN].max_weight:
            edges, self._edge_weight = weighted_sample(
                self._cluster, self._tables[TRAIN], SAMPLE_ROWS
            )
            background = resample(edges, self._edge_weight, BACKGROUND_ROWS)
        profiled = pick_rows(self.n_rows, PROFILE_ROWS)
        wanted = np.unique(np.hstack([edges, background, profiled]))  # one pass fetches them all
        fetched = self._take(TRAIN, wanted)
        self._background = fetched.take(np.searchsorted(wanted, background))
        self._profiled = fetched.take(np.searchsorted(wanted, profiled))
        sample, weight = fetched.take(np.searchsorted(wanted, edges)), self._edge_weight
        weight = None if weight is None else weight / weight.mean()
        self._sample = replace(sample, targets=replace(sample.targets, weight=weight))
        return self._sample

    def examples(self, objective: Objective) -> Dataset:
        """The examples are the table itself. The workers check its targets as they load it."""
        self._objective = objective
        return self._sample

    def bin(
        self,
        matrix: TrainingMatrix,
        params: BoostingParams,
        validation_metric: ValidationMetric | None,
    ) -> "ClusterState":
        features = matrix.features
        categories = np.flatnonzero(features.n_levels >= 0).tolist()
        counts = {i: self._inference.level_counts(features[i].sources[0]) for i in categories}
        weight = self._edge_weight
        bins = Bins.choose(matrix.inputs, slice(None), counts, params.max_bins, self.pool, weight)
        steps = Preprocessing(self._schema, features, bins, self._objective)
        self._rows = ClusterState(self._cluster, self._tables, steps, params, matrix.constraints)
        if self._rows.reports[TRAIN].flags:  # a cell that the first pass did not foresee
            raise source_changed()
        return self._rows

    def scored(self, n_trees: int, scorer: Scorer) -> tuple[ScoredRows, ScoredRows | None]:
        self._rows.keep_trees(n_trees)
        scored = partial(ClusterScoredRows, self._rows, self._take, scorer)
        return scored(TRAIN), scored(VALIDATION) if self.has_validation else None

    def leaf_weights(self, add_up: Callable[[Dataset, Ints], Ints]) -> Ints:
        return self._rows.leaf_weights()

    def summary(self) -> TableSummary:
        rows, labels = self._rows, self._rows.label_sums[TRAIN]
        self._inference.warn_of_values(self._sample.values.T, self._sample.targets.labels)
        warnings = self._inference.warnings()
        warnings += [notice for report in rows.reports for notice in report.warnings]
        warnings += self._warnings
        digest, ends = rows.digests[TRAIN], (labels.low, labels.high)
        counts = {
            j: self._inference.level_counts(j)
            for j, column in enumerate(self._schema.columns)
            if column.type == "category"
        }
        return TableSummary(
            self.n_rows, digest, self._background, ends, warnings, self._profiled, counts
        )

    def _take(self, table_id: int, rows: Ints) -> Dataset:
        """Fetch the rows at these rising positions of the training or the validation table."""
        table, schema = self._tables[table_id], self._schema
        return take_sample(self._cluster, table, schema, self._objective.read_labels, rows)


class ClusterState:
    """The `BoostingState` of the training table and of any validation table.

    The workers hold the rows. This holds the trees so far, from which new workers can take over
    from lost ones.
    """

    def __init__(
        self,
        cluster: Cluster,
        tables: Sequence[DistributedTable],
        steps: Preprocessing,
        params: BoostingParams,
        constraints: Sequence[Constraint],
    ) -> None:
        self.objective, self.features, self.bins = steps.objective, steps.features, steps.bins
        self._cluster, self._tables, self._steps = cluster, tables, steps
        self.sizes, features = (
            [table.n_rows for table in tables],
            describe_features(self.bins, constraints),
        )
        self._params = TreeParams(params, self.objective, self.sizes[TRAIN], len(features))
        check_histogram_memory(self._params.max_leaves, int(features["n_bins"].sum()))
        self._new_grower = partial(ClusterGrower, cluster, features, self._params)
        self._trees: list[Tree] = []
        self._base = np.zeros(self.objective.n_outputs)
        self._gradients_after = 0  # the workers' gradients are those after this many trees
        self._last: GrownTree | None = None  # travels with the next request, to spare a round trip
        self.digests: list[str] = []  # of each table
        cluster.retry(self._load)

    def base_value(self, is_weighted: bool = True) -> Floats:
        assert isinstance(self.objective, AveragedObjective)
        sums_of = partial(self._sums_of, is_weighted)
        return self.objective.base_value_from(lambda each: self._retry(partial(sums_of, each)))

    def _sums_of(self, is_weighted: bool, summarise: Callable[[Targets], LabelSums]) -> LabelSums:
        return LabelSums.join(self._cluster.call(Shard.label_sums, summarise, is_weighted))

    def set_scores(self, base_value: Floats) -> None:
        self._base = base_value
        self._retry(self._replay)

    def gradients(self) -> Gradients:
        parts = self._retry(lambda: self._cluster.call(Shard.gradients, self._last))
        self._last, self._gradients_after = None, len(self._trees)
        return total_gradients(self.objective, *map(np.vstack, self._by_table(parts)))

    def grow_tree(self, gradients: Gradients, output: int) -> Tree:
        self._params.start_tree(gradients.sums[output])
        self._grown = self._retry(lambda: self._new_grower().grow(self._last, output))
        return self._grown.tree

    def add_to_scores(self, tree: Tree, output: int) -> None:
        self._trees.append(tree)
        self._last = self._grown._replace(tree=tree)

    def keep_trees(self, n_trees: int) -> None:
        """Go back to the scores after so many trees."""
        if n_trees < len(self._trees):
            self._trees, self._gradients_after = self._trees[:n_trees], n_trees
            self._retry(self._replay)

    def leaf_weights(self) -> Ints:
        """Return what `Backend.leaf_weights` does."""
        arguments = self._trees, self.sizes[TRAIN]
        return self._retry(lambda: self._cluster.add_up(Shard.leaf_weights, *arguments))

    def metrics(self, table_id: int, constant: Floats | None) -> dict[str, Any]:
        """Return the metrics of one table's scores, or else those of a `constant` [output]."""
        arguments = table_id, self.label_sums[table_id].mean, constant
        sums = self._retry(lambda: self._cluster.call(Shard.metric_sums, *arguments))
        evaluator = self.objective.evaluator
        assert isinstance(evaluator, OneTargetEvaluator)
        return evaluator.metrics_from(list(filter(None, sums)))

    def _retry(self, step: Callable[[], T]) -> T:
        """Run a step. If a worker is lost, load the rows and replay the trees, and run it again."""

        def restore() -> None:
            self._load()
            self._replay()

        return self._cluster.retry(step, restore)

    def _load(self) -> None:
        """Give every worker thread its shard, and check that the tables are as they were."""
        cluster, tables = self._cluster, self._tables
        n_shards = min(cluster.n_threads, -(-tables[TRAIN].n_rows // BLOCK))
        shares = zip(*(_cut(table, n_shards) for table in tables), strict=True)
        cluster.keep([partial(Shard, mine, self._steps) for mine in shares])
        self.reports = list(map(LoadReport.join, self._by_table(cluster.call(Shard.reports))))
        means = []
        for table, report in zip(tables, self.reports, strict=True):
            _check_notation(report)
            means.append(totals(report.weight_sums)[0] / table.n_rows)
        targets = self._by_table(cluster.call(Shard.scale_weights, means))
        self.label_sums = [LabelSums.join([sums for sums, _ in parts]) for parts in targets]
        digests = [
            join_digests(self._steps.schema, report.digests, b"".join(each for _, each in parts))
            for report, parts in zip(self.reports, targets, strict=True)
        ]
        if self.digests not in ([], digests):
            raise source_changed()
        self.digests = digests
        self.objective = self.objective.with_label_sums(partial(self._sums_of, False))
        cluster.call(Shard.set_objective, self.objective)

    def _replay(self) -> None:
        """Have the workers score their rows anew by the trees so far."""
        self._cluster.call(Shard.replay, self._base, self._trees, self._gradients_after)
        self._last = None

    def _by_table(self, answers: Sequence[dict[int, T]]) -> list[list[T]]:
        """Regroup the shards' answers as [table][shard]."""
        return [[each[k] for each in answers if k in each] for k in range(len(self._tables))]


@dataclass
class ClusterScoredRows:
    """`ScoredRows` whose scores are the workers' running scores of one table."""

    rows: ClusterState
    take: Callable[[int, Ints], Dataset]
    scorer: Scorer
    table_id: int

    def __post_init__(self) -> None:
        self.n_rows = self.rows.sizes[self.table_id]

    def base_value(self) -> Floats:
        return self.rows.base_value(is_weighted=False)

    def finished(self, objective: Objective) -> Objective:
        return objective

    def metrics(self, objective: Objective, constant: Floats | None = None) -> dict[str, Any]:
        return self.rows.metrics(self.table_id, constant)

    def sample(self, most: int) -> tuple[Dataset, Floats]:
        data = self.take(self.table_id, pick_rows(self.n_rows, most))
        return data, self.scorer(data)


def _notation_of(options: TableOptions) -> NotationOptions:
    """Return only the options that workers need, whose class they can import."""
    return NotationOptions(**options.model_dump(include=set(NotationOptions.model_fields)))


def _cut(table: DistributedTable, n_shards: int) -> list[tuple[DistributedTable, range]]:
    """Cut even shares of whole blocks, so that no sum of floats depends on their number."""
    n_blocks = -(-table.n_rows // BLOCK)
    cuts = [min(n_blocks * k // n_shards * BLOCK, table.n_rows) for k in range(n_shards + 1)]
    return [(table.around(start, stop), range(start, stop)) for start, stop in pairwise(cuts)]


def _check_notation(report: LoadReport) -> None:
    """Refuse a table in which one chunk has assumed a notation that another disproves."""
    for trusting, other in product(report.notations, repeat=2):
        for option, choice in trusting.assumed.items():
            if choice not in other.possible.get(option, [choice]):
                raise mixed_notation(option)
