"""What one thread of a worker keeps: its rows, their scores, and its side of the growing tree.

A leaf may be split here on trial, before the tree has a number for its children. So rows are kept
by *span id*: the root has 0, and the children of the tree's node `n` have `2n + 1` and `2n + 2`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gbdt_core.backends.dask.loading import DistributedTable, LoadReport, Preprocessing
from gbdt_core.backends.scores import RunningScores
from gbdt_core.compute.arrays import Floats, Ints, Leaves, Records
from gbdt_core.compute.sums import compress_sums
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Targets
from gbdt_core.data.digest import digest_blocks
from gbdt_core.data.sampling import whole_weights
from gbdt_core.metrics.base import MetricSums
from gbdt_core.metrics.evaluators import OneTargetEvaluator
from gbdt_core.objectives import Objective
from gbdt_core.objectives.sums import LabelSums
from gbdt_core.tree.features import describe_features
from gbdt_core.tree.grid import Grid
from gbdt_core.tree.histogram import build_histogram
from gbdt_core.tree.layout import BinnedRows
from gbdt_core.tree.nodes import Tree
from gbdt_core.tree.params import as_pairs, quantise
from gbdt_core.tree.partition import find_leaves, mark_leaves, split_span, subsample_rows

TRAIN, VALIDATION = 0, 1
_ALONE = ThreadPool(1)
_NO_GRID = Grid.empty(0, 0)  # workers sum all bins, and the service derives the coarse ones


class Splits(NamedTuple):
    """Splits that the workers are to make. Each field is [split]."""

    indices: Ints  # in the tree
    span_ids: Ints
    nodes: Records


class GrownTree(NamedTuple):
    """A finished tree, with what the workers need to add it to their scores."""

    tree: Tree
    output: int
    span_ids: Ints  # of every node
    last_splits: Splits  # those that needed no histogram


class Shard:
    """One thread's rows of each table, by `TRAIN` and `VALIDATION`. It may have none of the latter.

    A method that takes the `last` tree first adds that to the scores, which spares a round trip.
    """

    def __init__(
        self, tables: Sequence[tuple[DistributedTable, range]], steps: Preprocessing
    ) -> None:
        self._objective = steps.objective
        self._partitions = {
            table_id: steps.load(table, rows)
            for table_id, (table, rows) in enumerate(tables)
            if rows
        }
        train = self._partitions[TRAIN]
        n_rows = len(train.targets)
        features = describe_features(steps.bins)
        self._rows = BinnedRows(features, train.columns)
        self._layout = self._rows.layout(features, 0, _ALONE)
        self._order = np.empty((2, n_rows), np.uint32)
        self._leaves: Leaves = np.empty(n_rows, np.uint16)

    def reports(self) -> dict[int, LoadReport]:
        """Return what was found in loading the rows of each table."""
        return {table_id: partition.report for table_id, partition in self._partitions.items()}

    def scale_weights(self, means: Sequence[float]) -> dict[int, tuple[LabelSums, bytes]]:
        """Bring each table's weights to a mean of 1, and return its targets' sums and digests."""
        by_table = {}
        for table_id, partition in self._partitions.items():
            targets = partition.targets
            if targets.weight is not None:
                targets.weight[:] /= means[table_id]
            sums = LabelSums.of(targets, self._objective.n_outputs)
            by_table[table_id] = sums, digest_blocks(list(targets.arrays().values()), _ALONE)
        return by_table

    def label_sums(self, summarise: Callable[[Targets], LabelSums], is_weighted: bool) -> LabelSums:
        """Summarise the training targets. With `is_weighted`, class weights count too."""
        targets = self._partitions[TRAIN].targets
        return summarise(self._objective.weighted_targets(targets) if is_weighted else targets)

    def set_objective(self, objective: Objective) -> None:
        """Take the objective once its class weights are settled."""
        self._objective = objective

    def replay(self, base: Floats, trees: Sequence[Tree], gradients_after: int) -> None:
        """Score the rows by `trees`, with the gradients as they were after so many of them."""
        self._scores: dict[int, RunningScores] = {}  # emptied first, so as not to hold two sets
        for table_id, partition in self._partitions.items():
            targets = self._objective.weighted_targets(partition.targets)
            scores = RunningScores(partition.columns, targets, self._objective, base, _ALONE)
            for number, tree in enumerate(trees):
                if number == gradients_after:
                    scores.update_gradients()
                scores.add(tree, number % len(base))
            if gradients_after == len(trees):
                scores.update_gradients()
            self._scores[table_id] = scores

    def gradients(self, last: GrownTree | None) -> dict[int, Floats]:
        """Update the gradients, and return each table's sums for `total_gradients`."""
        self._add_tree(last)
        return {
            table_id: compress_sums(each.update_gradients())
            for table_id, each in self._scores.items()
        }

    def start_tree(self, last: GrownTree | None, output: int, tree_params: Records) -> Ints:
        """Return the root's histogram [1, bin + 1, 2], with the root's sums in the last bin."""
        self._add_tree(last)
        position = self._partitions[TRAIN].start
        self._pairs = as_pairs(self._scores[TRAIN].gradients[output])
        quantise(self._pairs, tree_params[0])
        self._n_sampled = subsample_rows(0, position, tree_params[0], self._order[0])
        self._spans = np.zeros((4 * tree_params[0]["max_leaves"], 3), np.int64)
        self._spans[0, 2] = self._n_sampled
        return self._histograms([0])

    def split(self, splits: Splits, summed: Sequence[int]) -> Ints:
        """Make the splits, and return the histograms [span, bin + 1, 2] of the spans `summed`."""
        self._make_splits(splits)
        return self._histograms(summed)

    def metric_sums(
        self, table_id: int, mean_label: float, constant: Floats | None
    ) -> MetricSums | None:
        """Return the sums behind the metrics of one table's scores, or else of a `constant`."""
        if table_id not in self._partitions:
            return None
        targets = self._partitions[table_id].targets
        if constant is None:
            raw = self._scores[table_id].raw()
        else:
            start = targets.start()
            raw = np.tile(constant, (len(targets), 1)) + (0 if start is None else start)
        evaluator = self._objective.evaluator
        assert isinstance(evaluator, OneTargetEvaluator)
        return evaluator.partition_sums(targets, raw, mean_label)

    def leaf_weights(self, trees: Sequence[Tree], n_in_table: int) -> Ints:
        """Return the `whole_weights` [node] of the training rows in each leaf of these trees."""
        scores = self._scores[TRAIN]
        targets = self._partitions[TRAIN].targets
        weight = whole_weights(targets.weight, len(targets), n_in_table)
        sums = [np.bincount(scores.find_leaves(tree), weight, len(tree.nodes)) for tree in trees]
        return np.concatenate(sums).astype(np.int64)

    def _histograms(self, span_ids: Sequence[int]) -> Ints:
        n_bins = self._rows.features["n_bins"].sum()
        histograms = np.empty((len(span_ids), n_bins + 1, 2), np.int64)
        for histogram, (side, start, stop) in zip(histograms, self._spans[span_ids], strict=True):
            rows = self._order[side, start:stop]
            histogram[n_bins] = build_histogram(
                self._layout, _NO_GRID, self._pairs, rows, histogram
            )
        return histograms

    def _make_splits(self, splits: Splits) -> None:
        family = np.empty((3, 3), np.int64)  # the spans of a parent and its children
        for place, (index, span_id) in enumerate(zip(splits.indices, splits.span_ids, strict=True)):
            parent = splits.nodes[place : place + 1].copy()
            parent["left"] = 1
            family[0] = self._spans[span_id]
            split_span(parent, 0, self._rows.columns, self._order, family)
            self._spans[2 * index + 1 : 2 * index + 3] = family[1:]

    def _add_tree(self, last: GrownTree | None) -> None:
        """Add a tree to the scores. A trial split that it did not take has moved no row out."""
        if last is None:
            return
        self._make_splits(last.last_splits)
        nodes = last.tree.nodes
        spans = self._spans[last.span_ids]
        mark_leaves(nodes, self._order, spans, self._leaves)
        find_leaves(nodes, self._rows.columns, self._n_sampled, self._order, spans, self._leaves)
        for table_id, scores in self._scores.items():
            scores.add(last.tree, last.output, self._leaves if table_id == TRAIN else None)
