"""The rows of a fit on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbdt_core.boosting.run import Run
from gbdt_core.boosting.scores import Scores, Totals
from gbdt_core.compute.arrays import Bytes, Floats, Ints, Leaves
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.errors import GBDTError
from gbdt_core.inputs import Input
from gbdt_core.objectives import Labels, Objective
from gbdt_core.params import BoostingParams
from gbdt_core.tree.bins import Bins
from gbdt_core.tree.grower import Grower
from gbdt_core.tree.histogram import BinnedRows, describe_features
from gbdt_core.tree.nodes import Tree, refit_leaves
from gbdt_core.tree.partition import find_leaves


@dataclass(frozen=True)
class Sample:
    """Labelled rows, as a matrix [row, input]."""

    values: Floats
    labels: Labels

    def take(self, rows: Ints) -> "Sample":
        return Sample(self.values[rows], self.labels.take(rows))


@dataclass(frozen=True)
class Binned:
    """Training and validation rows in bins, ready for any number of fits."""

    inputs: Sequence[Input]
    bins: Bins
    rows: BinnedRows
    labels: Labels
    validation: tuple[Bytes, Labels] | None


def bin_samples(
    inputs: Sequence[Input],
    train: Sample,
    validation: Sample | None,
    directions: Sequence[int],
    max_bins: int,
    pool: ThreadPool,
) -> Binned:
    """`directions` holds the monotone constraint, or 0, of each source column."""
    n_levels = [item.n_levels if item.kind == "category" else 0 for item in inputs]
    bins = Bins.fit(train.values, n_levels, max_bins, pool)
    features = describe_features(bins, [directions[item.source] for item in inputs])
    rows = BinnedRows(features, bins.apply(train.values, pool))
    held_out = (bins.apply(validation.values, pool), validation.labels) if validation else None
    return Binned(inputs, bins, rows, train.labels, held_out)


class LocalWorkspace:
    def __init__(
        self, data: Binned, loss: Objective, settings: BoostingParams, pool: ThreadPool
    ) -> None:
        self._data, self._loss, self._settings, self._team = data, loss, settings, pool
        self._grower = Grower(data.rows, settings, loss, pool)

    def start_run(self) -> Run:
        data, labels, base = self._data, self._data.labels, np.zeros(self._loss.n_outputs)
        if self._settings.init == "mean":
            base = self._loss.best_constant(labels.y, labels.weight, labels.offset)
        return Run(self, base, data.bins, data.inputs, self._settings)

    def final_scores(self) -> Floats:
        """The training rows' raw scores [row, output]. No round may follow."""
        self._scores.raw += self._scores.shift
        return self._scores.raw.T

    def start_from(self, base: Floats) -> None:
        labels, loss = self._data.labels, self._loss
        self._scores = Scores(labels, loss, base, self._team)
        self._held_out = None
        if self._data.validation:
            columns, labels = self._data.validation
            self._held_out = HeldOut(columns, Scores(labels, loss, base, self._team))

    def take_gradients(self) -> tuple[float, float | None]:
        self._totals = check_totals(self._scores.derive())
        figure = self._loss.figure
        held_out = figure(self._held_out.scores.derive().mean_loss) if self._held_out else None
        return figure(self._totals.mean_loss), held_out

    def grow_tree(self, output: int) -> Tree:
        return self._grower.grow(self._scores.derivatives[output], self._totals.of(output))

    def set_leaves(self, tree: Tree, output: int) -> None:
        if rule := self._loss.leaf_rule(output):
            scores, features = self._scores, self._data.rows.features
            residuals = scores.y - scores.raw[output]
            refit_leaves(tree, features, self._grower.leaves, residuals, scores.weight, rule)
        tree.values[:] *= self._settings.learning_rate

    def add_tree(self, tree: Tree, output: int) -> None:
        self._scores.add(output, self._grower.leaves, tree.values)
        if self._held_out:
            self._held_out.add_tree(tree, output)


class HeldOut:
    """Rows that are scored by every tree, but shape none."""

    def __init__(self, columns: Bytes, scores: Scores) -> None:
        self._columns, self.scores = columns, scores
        self._rows = np.arange(columns.shape[1], dtype=np.uint32)
        self._order = np.empty((2, columns.shape[1]), np.uint32)
        self._leaves: Leaves = np.empty(columns.shape[1], np.uint16)

    def add_tree(self, tree: Tree, output: int) -> None:
        self._order[0], spans = self._rows, np.empty((len(tree.nodes), 3), np.int64)
        find_leaves(tree.nodes, self._columns, 0, self._order, spans, self._leaves)
        self.scores.add(output, self._leaves, tree.values)


def check_totals(totals: Totals) -> Totals:
    if not totals.mean_loss < 1e300:
        raise GBDTError(
            "diverged",
            "The loss has grown past what a number can hold. "
            "Lower learning_rate, or rescale the target and the offset.",
        )
    return totals
