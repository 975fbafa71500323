"""What one thread of a worker keeps: its rows, their scores, and its side of the growing tree.

A leaf may be split here on trial, before the tree has a number for its children. So rows are kept
by *span id*: the root has 0, and the children of the tree's node `n` have `2n + 1` and `2n + 2`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbdt_core.backends.dask.share import Receipt, Recipe, load_share
from gbdt_core.backends.dask.survey import Located
from gbdt_core.boosting.scores import Scores
from gbdt_core.boosting.workspace import HeldOut
from gbdt_core.compute.arrays import Floats, Ints, Leaves, Records
from gbdt_core.compute.sums import compress_sums
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.metrics import Judge, Tally
from gbdt_core.model.provenance import digest_blocks
from gbdt_core.objectives.moments import Moments
from gbdt_core.tree.histogram import BinnedRows, build_histogram
from gbdt_core.tree.nodes import Tree
from gbdt_core.tree.params import as_pairs, quantise
from gbdt_core.tree.partition import find_leaves, mark_leaves, split_span, subsample_rows

TRAIN, VALIDATION = 0, 1
_ALONE = ThreadPool(1)


class Splits(NamedTuple):
    indices: Ints  # in the tree
    span_ids: Ints
    nodes: Records


class Ending(NamedTuple):
    """What is left to do once a tree is grown."""

    tree: Tree
    output: int
    span_ids: Ints  # of every node
    last_splits: Splits  # those that needed no histogram


class Shard:
    def __init__(
        self, tables: Sequence[tuple[Located, range]], recipe: Recipe, features: Records
    ) -> None:
        """`tables` are the training rows and the validation rows, of which there may be none."""
        self._loss = recipe.loss
        self._shares = {
            kind: load_share(table, recipe, rows)
            for kind, (table, rows) in enumerate(tables)
            if rows
        }
        self._columns, n_rows = self._shares[TRAIN].columns, len(self._shares[TRAIN].labels)
        self._rows = BinnedRows(features, self._columns)
        self._layout = self._rows.layout(0, len(features), _ALONE)
        self._order = np.empty((2, n_rows), np.uint32)
        self._leaves: Leaves = np.empty(n_rows, np.uint16)

    def receipts(self) -> dict[int, Receipt]:
        return {kind: share.receipt for kind, share in self._shares.items()}

    def scale_weights(self, means: Sequence[float]) -> dict[int, tuple[Moments, bytes]]:
        """Bring each table's weights to a mean of 1. Gives the moments and digests of labels."""
        found = {}
        for kind, share in self._shares.items():
            y, weight = share.labels.y, share.labels.weight
            if weight is not None:
                weight /= means[kind]
            moments = Moments.of(y, weight, self._loss.n_outputs)
            found[kind] = moments, digest_blocks([y, weight], _ALONE)
        return found

    def replay(self, base: Floats, trees: Sequence[Tree], n_derived: int) -> None:
        """Score the rows by `trees`, with the gradients as they were after `n_derived` of them."""
        self._scores: dict[int, Scores] = {}  # emptied first, so as not to hold two sets
        self._held_out: HeldOut | None = None
        for kind, share in self._shares.items():
            scores = self._scores[kind] = Scores(share.labels, self._loss, base, _ALONE)
            rows = HeldOut(share.columns, scores)
            for number, tree in enumerate(trees):
                if number == n_derived:
                    scores.derive()
                rows.add_tree(tree, number % len(base))
            if n_derived == len(trees):
                scores.derive()
            if kind == VALIDATION:
                self._held_out = rows

    def take_gradients(self, ending: Ending | None) -> dict[int, Floats]:
        self._end_tree(ending)
        for scores in self._scores.values():
            scores.derive()
        return {kind: compress_sums(scores.block_sums) for kind, scores in self._scores.items()}

    def start_tree(self, ending: Ending | None, output: int, tree_params: Records) -> Ints:
        """The root's histogram, with the root's sums in one more cell."""
        self._end_tree(ending)
        scores, position = self._scores[TRAIN], self._shares[TRAIN].start
        self._pairs = as_pairs(scores.derivatives[output])
        quantise(self._pairs, tree_params[0])
        self._n_sampled = subsample_rows(0, position, tree_params[0], self._order[0])
        self._spans = np.zeros((4 * tree_params[0]["max_leaves"], 3), np.int64)
        self._spans[0, 2] = self._n_sampled
        return self._histograms([0])

    def split(self, splits: Splits, summed: Sequence[int]) -> Ints:
        """Make the splits, and give the histograms of the span ids `summed`."""
        self._partition(splits)
        return self._histograms(summed)

    def measure(
        self, judge: Judge, kind: int, mean_target: float, constant: Floats | None
    ) -> Tally | None:
        """How well the scores fit one table, or else a `constant` would."""
        if kind not in self._shares:
            return None
        scores = self._scores[kind]
        raw = (
            scores.raw.T + scores.shift
            if constant is None
            else np.tile(constant, (len(scores.y), 1))
        )
        return judge.measure_part(self._shares[kind].labels, raw, mean_target)

    def _histograms(self, span_ids: Sequence[int]) -> Ints:
        n_bins = self._rows.n_bins
        histograms = np.empty((len(span_ids), n_bins + 1, 2), np.int64)
        for histogram, (side, start, stop) in zip(histograms, self._spans[span_ids], strict=True):
            rows = self._order[side, start:stop]
            histogram[n_bins] = build_histogram(self._layout, self._pairs, rows, histogram)
        return histograms

    def _partition(self, splits: Splits) -> None:
        family = np.empty((3, 3), np.int64)  # the spans of a parent and its children
        for place, (index, span_id) in enumerate(zip(splits.indices, splits.span_ids, strict=True)):
            parent = splits.nodes[place : place + 1].copy()
            parent["left"], family[0] = 1, self._spans[span_id]
            split_span(parent, 0, self._columns, self._order, family)
            self._spans[2 * index + 1 : 2 * index + 3] = family[1:]

    def _end_tree(self, ending: Ending | None) -> None:
        """A trial split that the tree did not take has left its parent's rows where they were."""
        if ending is None:
            return
        self._partition(ending.last_splits)
        nodes, spans = ending.tree.nodes, self._spans[ending.span_ids]
        mark_leaves(nodes, self._order, spans, self._leaves)
        find_leaves(nodes, self._columns, self._n_sampled, self._order, spans, self._leaves)
        self._scores[TRAIN].add(ending.output, self._leaves, ending.tree.values)
        if self._held_out:
            self._held_out.add_tree(ending.tree, ending.output)
