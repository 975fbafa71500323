"""The backend for a Dask cluster. This process sees samples and sums, but never all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gbdt_core.backends.base import (
    Backend,
    ScoredRows,
    Scorer,
    TableSummary,
    TrainingMatrix,
    background_rows,
    pick_rows,
)
from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.errors import source_changed
from gbdt_core.backends.dask.loading import Preprocessing, RowFilter, take_sample
from gbdt_core.backends.dask.pieces import Piece
from gbdt_core.backends.dask.rows import ClusterRows
from gbdt_core.backends.dask.scope import check_scope
from gbdt_core.backends.dask.shard import TRAIN
from gbdt_core.backends.dask.summary import SketchInference, summarise_table
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset, TableOptions
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.objectives import Objective
from gbdt_core.objectives.registry import choose_objective
from gbdt_core.params import BoostingParams, Params
from gbdt_core.tree.bins import Bins, sample_rows


class DaskBackend(Backend):
    """Gives the model that one machine would give for the pieces end to end, bit for bit."""

    def __init__(
        self, cluster: Cluster, pieces: Sequence[Piece], validation: Sequence[Piece] | None = None
    ) -> None:
        super().__init__(validation is not None, n_threads=1)
        self._cluster, self._pieces, self._validation_pieces = cluster, pieces, validation

    def read(self, options: TableOptions, params: Params, limits: Limits) -> Dataset:
        """Return as the sample those rows from which one machine would take its bin edges."""
        check_scope(options, params)
        if params.early_stopping_rounds and not self.has_validation:
            message = "early_stopping_rounds needs held-out rows. Add a validation table."
            raise GBDTError("needs_held_out_rows", message)
        keep = RowFilter(options.weight, options.notation, {})
        table, summary = summarise_table(self._cluster, self._pieces, keep, options, limits)
        self._inference, self.n_rows = SketchInference(summary, options, limits), table.n_rows
        self._schema = schema = self._inference.schema()
        self._tables = [replace(table, keep=replace(keep, training_notation=schema.notation))]
        if self._validation_pieces is not None:
            keep = RowFilter(schema.weight, {}, schema.notation)
            table, _ = summarise_table(self._cluster, self._validation_pieces, keep, None, limits)
            self._tables.append(table)

        self._objective = choose_objective(schema.target, params)  # to read the labels
        edges = sample_rows(self.n_rows)
        edges = np.arange(self.n_rows) if isinstance(edges, slice) else edges
        background = background_rows(self.n_rows)
        wanted = np.union1d(edges, background)  # so that one pass fetches both
        both = self._take(TRAIN, wanted)
        self._background = both.values[np.searchsorted(wanted, background)]
        self._sample = both.take(np.searchsorted(wanted, edges))
        return self._sample

    def examples(self, objective: Objective) -> Dataset:
        """The examples are the table itself. The workers check its targets as they load it."""
        self._objective = objective
        return self._sample

    def bin(self, matrix: TrainingMatrix, params: BoostingParams) -> ClusterRows:
        features = matrix.features
        categories = np.flatnonzero(features.n_levels >= 0).tolist()
        counts = {i: self._inference.level_counts(features[i].sources[0]) for i in categories}
        bins = Bins.choose(matrix.inputs, slice(None), counts, params.max_bins, self.pool)
        recipe = Preprocessing(self._schema, features, bins, self._objective)
        self._rows = ClusterRows(self._cluster, self._tables, recipe, params)
        if self._rows.receipts[TRAIN].flags:  # a cell that the first pass did not foresee
            raise source_changed()
        return self._rows

    def scored(self, n_trees: int, scorer: Scorer) -> tuple[ScoredRows, ScoredRows | None]:
        self._rows.keep_trees(n_trees)
        train, *validation = (
            ClusterScoredRows(table.n_rows, self._rows, kind, partial(self._take, kind), scorer)
            for kind, table in enumerate(self._tables)
        )
        return train, validation[0] if validation else None

    def summary(self) -> TableSummary:
        rows, labels = self._rows, self._rows.label_sums[TRAIN]
        self._inference.warn_of_leakage(self._sample.values.T, self._sample.targets.labels)
        warnings = self._inference.warnings()
        warnings += [notice for receipt in rows.receipts for notice in receipt.warnings]
        is_constant = labels.low == labels.high
        return TableSummary(
            self.n_rows, rows.digests[TRAIN], self._background, is_constant, warnings
        )

    def _take(self, kind: int, rows: Ints) -> Dataset:
        """Fetch the rows at these rising positions of the training or the validation table."""
        table, schema = self._tables[kind], self._schema
        return take_sample(self._cluster, table, schema, self._objective.read_labels, rows)


@dataclass
class ClusterScoredRows:
    """`ScoredRows` whose scores are the workers' running scores of one table."""

    n_rows: int
    rows: ClusterRows
    kind: int
    take: Callable[[Ints], Dataset]
    scorer: Scorer

    def base_value(self) -> Floats:
        return self.rows.base_value(self.kind)

    def metrics(self, constant: Floats | None = None) -> dict[str, Any]:
        return self.rows.metrics(self.kind, constant)

    def sample(self, most: int) -> tuple[Dataset, Floats]:
        data = self.take(pick_rows(self.n_rows, most))
        return data, self.scorer(data)
