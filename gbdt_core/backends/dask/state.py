"""One boosting run on a cluster, which outlives the loss of workers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any, TypeVar

import numpy as np

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.grower import ClusterGrower
from gbdt_core.backends.dask.loading import (
    DistributedTable,
    LoadReport,
    Preprocessing,
    mixed_notation,
    source_changed,
)
from gbdt_core.backends.dask.shard import TRAIN, GrownTree, Shard
from gbdt_core.backends.scores import total_gradients
from gbdt_core.boosting import Gradients
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import BLOCK, totals
from gbdt_core.data import Targets
from gbdt_core.data.digest import join_digests
from gbdt_core.metrics.evaluators import OneTargetEvaluator
from gbdt_core.objectives import AveragedObjective
from gbdt_core.objectives.sums import LabelSums
from gbdt_core.params import BoostingParams
from gbdt_core.tree.features import Constraint, describe_features, searched_features
from gbdt_core.tree.nodes import Tree
from gbdt_core.tree.params import TreeParams
from gbdt_core.tree.workspace import check_histogram_memory

T = TypeVar("T")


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
        self.sizes = [table.n_rows for table in tables]
        features = describe_features(self.bins, constraints)
        self._params = TreeParams(params, self.objective, self.sizes[TRAIN], len(features))
        check_histogram_memory(self._params.max_leaves, int(features["n_bins"].sum()))
        searched = searched_features(features, params)
        self._new_grower = partial(ClusterGrower, cluster, features, searched, self._params)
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
        self._last = None
        self._gradients_after = len(self._trees)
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
            self._trees = self._trees[:n_trees]
            self._gradients_after = n_trees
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
