"""The rows of a boosting run on a cluster, as the loop sees them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any, TypeVar

import numpy as np

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.errors import mixed_notation, source_changed
from gbdt_core.backends.dask.grower import ClusterGrower
from gbdt_core.backends.dask.loading import DistributedTable, LoadReport, Preprocessing
from gbdt_core.backends.dask.shard import TRAIN, VALIDATION, Ending, Shard
from gbdt_core.backends.scores import total_gradients
from gbdt_core.boosting import Gradients
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import BLOCK, totals
from gbdt_core.data.digest import join_digests
from gbdt_core.objectives import AveragedObjective
from gbdt_core.objectives.sums import LabelSums, MetricSums
from gbdt_core.params import BoostingParams
from gbdt_core.tree.grower import check_histogram_memory
from gbdt_core.tree.histogram import describe_features
from gbdt_core.tree.nodes import Tree
from gbdt_core.tree.params import TreeParams

T = TypeVar("T")


class ClusterRows:
    """The `Rows` of the training table and, if `tables` has a second, the validation table.

    The workers hold the rows. This holds the trees so far, from which new workers can take over
    from lost ones.
    """

    def __init__(
        self,
        cluster: Cluster,
        tables: Sequence[DistributedTable],
        recipe: Preprocessing,
        params: BoostingParams,
    ) -> None:
        self.objective, self.features, self.bins = recipe.objective, recipe.features, recipe.bins
        self._cluster, self._tables, self._recipe = cluster, tables, recipe
        self._binning = describe_features(self.bins, [0] * len(self.features))
        self._params = TreeParams(params, self.objective, tables[TRAIN].n_rows, len(self._binning))
        check_histogram_memory(self._params.max_leaves, int(self._binning["n_bins"].sum()))
        self._trees: list[Tree] = []
        self._gradients_after = 0  # the workers' gradients are those after this many trees
        self._ending: Ending | None = None  # travels with the next request, to spare a round trip
        self.digests: list[str] = []  # of each table
        cluster.insist(self._load)

    def base_value(self, kind: int = TRAIN) -> Floats:
        assert isinstance(self.objective, AveragedObjective)
        return self.objective.base_value_from(self.label_sums[kind])

    def set_scores(self, base_value: Floats) -> None:
        self._base = base_value
        self._insist(self._replay)

    def gradients(self) -> Gradients:
        parts = self._insist(lambda: self._cluster.call(Shard.gradients, self._ending))
        self._ending, self._gradients_after = None, len(self._trees)
        return total_gradients(self.objective, *map(np.vstack, self._by_table(parts)))

    def grow_tree(self, gradients: Gradients, output: int) -> Tree:
        self._params.start_tree(gradients.sums[output])
        grower = partial(ClusterGrower, self._cluster, self._binning, self._params.array)
        nodes, self._span_ids, self._last_splits = self._insist(
            lambda: grower().grow(self._ending, output)
        )
        return Tree.from_nodes(nodes, self._params)

    def add_to_scores(self, tree: Tree, output: int) -> None:
        self._trees.append(tree)
        self._ending = Ending(tree, output, self._span_ids, self._last_splits)

    def keep_trees(self, n_trees: int) -> None:
        """Go back to the scores after so many trees."""
        if n_trees < len(self._trees):
            self._trees, self._gradients_after = self._trees[:n_trees], n_trees
            self._insist(self._replay)

    def metrics(self, kind: int, constant: Floats | None) -> dict[str, Any]:
        """Return the metrics of one table's scores, or else those of a `constant` [output]."""
        ask = partial(
            self._cluster.call, Shard.metric_sums, kind, self.label_sums[kind].mean, constant
        )
        parts = [part for part in self._insist(ask) if part is not None]
        return self.objective.metrics_from(MetricSums.join(parts))

    def _insist(self, step: Callable[[], T]) -> T:
        def restore() -> None:
            self._load()
            self._replay()

        return self._cluster.insist(step, restore)

    def _load(self) -> None:
        cluster, tables = self._cluster, self._tables
        n_shards = min(cluster.n_threads, -(-tables[TRAIN].n_rows // BLOCK))
        shares = zip(*(_cut(table, n_shards) for table in tables), strict=True)
        cluster.keep([partial(Shard, mine, self._recipe, self._binning) for mine in shares])
        self.receipts = list(map(LoadReport.join, self._by_table(cluster.call(Shard.receipts))))
        means = []
        for table, receipt in zip(tables, self.receipts, strict=True):
            _check_notation(receipt)
            means.append(totals(receipt.weight_sums)[0] / table.n_rows)
        targets = self._by_table(cluster.call(Shard.scale_weights, means))
        self.label_sums = [LabelSums.join([sums for sums, _ in parts]) for parts in targets]
        digests = [
            join_digests(self._recipe.schema, receipt.digests, b"".join(each for _, each in parts))
            for receipt, parts in zip(self.receipts, targets, strict=True)
        ]
        if self.digests not in ([], digests):
            raise source_changed()
        self.digests = digests

    def _replay(self) -> None:
        self._cluster.call(Shard.replay, self._base, self._trees, self._gradients_after)
        self._ending = None

    def _by_table(self, answers: Sequence[dict[int, T]]) -> list[list[T]]:
        kinds = (TRAIN, VALIDATION)[: len(self._tables)]
        return [[answer[kind] for answer in answers if kind in answer] for kind in kinds]


def _cut(table: DistributedTable, n_shards: int) -> list[tuple[DistributedTable, range]]:
    """Even shares of whole blocks, so that no sum of floats depends on the number of shards."""
    n_blocks = -(-table.n_rows // BLOCK)
    cuts = [min(n_blocks * k // n_shards * BLOCK, table.n_rows) for k in range(n_shards + 1)]
    return [(table.around(start, stop), range(start, stop)) for start, stop in pairwise(cuts)]


def _check_notation(receipt: LoadReport) -> None:
    """No chunk may have taken on trust what another one disproves."""
    for trusting, other in product(receipt.notations, repeat=2):
        for option, choice in trusting.assumed.items():
            if choice not in other.possible.get(option, [choice]):
                raise mixed_notation(option)
