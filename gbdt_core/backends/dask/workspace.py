"""The rows of a fit on a cluster, as the boosting loop sees them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any, TypeVar

import numpy as np

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.errors import mixed_notation, source_changed
from gbdt_core.backends.dask.grower import ClusterGrower
from gbdt_core.backends.dask.shard import TRAIN, VALIDATION, Ending, Shard
from gbdt_core.backends.dask.share import Receipt, Recipe
from gbdt_core.backends.dask.survey import Located
from gbdt_core.boosting.scores import Totals
from gbdt_core.boosting.workspace import check_totals
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.sums import BLOCK, totals
from gbdt_core.metrics import Judge
from gbdt_core.model.provenance import join_digests
from gbdt_core.objectives.moments import Moments
from gbdt_core.params import BoostingParams
from gbdt_core.tree.grower import check_histogram_memory
from gbdt_core.tree.histogram import describe_features
from gbdt_core.tree.nodes import Tree
from gbdt_core.tree.params import TreeParams

T = TypeVar("T")


class ClusterWorkspace:
    """Holds no rows, only the trees so far. With those, new workers can replace lost ones."""

    def __init__(
        self,
        cluster: Cluster,
        tables: Sequence[Located],
        recipe: Recipe,
        settings: BoostingParams,
    ) -> None:
        """`tables` are the training table and, if there is one, the validation table."""
        self._cluster, self._tables, self._recipe, self._settings = (
            cluster,
            tables,
            recipe,
            settings,
        )
        self._features = describe_features(recipe.bins, [0] * len(recipe.inputs))
        self._tree_params = TreeParams(
            settings, recipe.loss, tables[TRAIN].n_rows, len(self._features)
        )
        check_histogram_memory(self._tree_params.max_leaves, int(self._features["n_bins"].sum()))
        self._trees: list[Tree] = []
        self._n_derived = 0  # the gradients are those after this many trees
        self._ending: Ending | None = None  # travels with the next request, to spare a trip
        self.digests: list[str] = []  # of each table
        cluster.insist(self._load)

    def start_from(self, base: Floats) -> None:
        self._base = base
        self._insist(self._replay)

    def take_gradients(self) -> tuple[float, float | None]:
        parts = self._insist(lambda: self._cluster.call(Shard.take_gradients, self._ending))
        self._ending, self._n_derived = None, len(self._trees)
        self._totals, *held_out = (Totals(np.vstack(sums)) for sums in self._by_table(parts))
        figure = self._recipe.loss.figure
        train_loss = figure(check_totals(self._totals).mean_loss)
        return train_loss, figure(held_out[0].mean_loss) if held_out else None

    def grow_tree(self, output: int) -> Tree:
        self._tree_params.start_tree(self._totals.of(output))
        growth = partial(ClusterGrower, self._cluster, self._features, self._tree_params.array)
        nodes, self._span_ids, self._last_splits = self._insist(
            lambda: growth().grow(self._ending, output)
        )
        return Tree.from_nodes(nodes, self._tree_params)

    def set_leaves(self, tree: Tree, output: int) -> None:
        tree.values[:] *= self._settings.learning_rate

    def add_tree(self, tree: Tree, output: int) -> None:
        self._trees.append(tree)
        self._ending = Ending(tree, output, self._span_ids, self._last_splits)

    def keep_trees(self, n_trees: int) -> None:
        """Go back to the scores after so many trees."""
        if n_trees < len(self._trees):
            self._trees, self._n_derived = self._trees[:n_trees], n_trees
            self._insist(self._replay)

    def measure(self, judge: Judge, kind: int, constant: Floats | None = None) -> dict[str, Any]:
        """The figures of the scores on one table, or else of a `constant`."""
        ask = partial(
            self._cluster.call, Shard.measure, judge, kind, self.moments[kind].mean, constant
        )
        return judge.join_parts([part for part in self._insist(ask) if part is not None])

    def _insist(self, step: Callable[[], T]) -> T:
        def restore() -> None:
            self._load()
            self._replay()

        return self._cluster.insist(step, restore)

    def _load(self) -> None:
        cluster, tables = self._cluster, self._tables
        n_shards = min(cluster.n_threads, -(-tables[TRAIN].n_rows // BLOCK))
        shares = zip(*(_cut(table, n_shards) for table in tables), strict=True)
        cluster.keep([partial(Shard, mine, self._recipe, self._features) for mine in shares])
        self.receipts = list(map(Receipt.join, self._by_table(cluster.call(Shard.receipts))))
        means = []
        for table, receipt in zip(tables, self.receipts, strict=True):
            _check_notation(receipt)
            means.append(totals(receipt.weight_sums)[0] / table.n_rows)
        labels = self._by_table(cluster.call(Shard.scale_weights, means))
        self.moments = [Moments.join([moments for moments, _ in parts]) for parts in labels]
        digests = [
            join_digests(self._recipe.schema, receipt.digests, b"".join(each for _, each in parts))
            for receipt, parts in zip(self.receipts, labels, strict=True)
        ]
        if self.digests not in ([], digests):
            raise source_changed()
        self.digests = digests

    def _replay(self) -> None:
        self._cluster.call(Shard.replay, self._base, self._trees, self._n_derived)
        self._ending = None

    def _by_table(self, answers: Sequence[dict[int, T]]) -> list[list[T]]:
        kinds = (TRAIN, VALIDATION)[: len(self._tables)]
        return [[answer[kind] for answer in answers if kind in answer] for kind in kinds]


def _cut(table: Located, n_shards: int) -> list[tuple[Located, range]]:
    """Even shares of whole blocks, so that no sum of floats depends on the number of shards."""
    n_blocks = -(-table.n_rows // BLOCK)
    cuts = [min(n_blocks * k // n_shards * BLOCK, table.n_rows) for k in range(n_shards + 1)]
    return [(table.around(start, stop), range(start, stop)) for start, stop in pairwise(cuts)]


def _check_notation(receipt: Receipt) -> None:
    """No chunk may have taken on trust what another one disproves."""
    for trusting, other in product(receipt.notations, repeat=2):
        for option, choice in trusting.assumed.items():
            if choice not in other.possible.get(option, [choice]):
                raise mixed_notation(option)
