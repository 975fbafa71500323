"""The backend for a Dask cluster. This process sees samples and sums, but never all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gbdt_core.backends.base import Backend, ScoredRows, Scorer, TableSummary, TrainingMatrix
from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.loading import (
    Preprocessing,
    RowFilter,
    source_changed,
    take_sample,
    weighted_sample,
)
from gbdt_core.backends.dask.pieces import Piece
from gbdt_core.backends.dask.shard import TRAIN, VALIDATION
from gbdt_core.backends.dask.state import ClusterState
from gbdt_core.backends.dask.summary import SketchInference, summarise_table
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Dataset, TableOptions
from gbdt_core.data.dataset import absent_weights_warning
from gbdt_core.data.folds import pick_rows
from gbdt_core.data.options import NotationOptions
from gbdt_core.data.sampling import resample
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import BACKGROUND_ROWS, PROFILE_ROWS, Limits
from gbdt_core.metrics.validation import ValidationMetric
from gbdt_core.objectives import Objective
from gbdt_core.objectives.registry import choose_objective
from gbdt_core.params import BoostingParams, Params
from gbdt_core.tree.bins import SAMPLE_ROWS, Bins, sample_rows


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
        self.n_rows = table.n_rows
        self._inference = SketchInference(summary, options, limits)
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
        self._fetch_samples()
        return self._sample

    def _fetch_samples(self) -> None:
        """Fetch the rows that set the bin edges, those of the background, and those to profile."""
        edges = sample_rows(self.n_rows)
        edges = np.arange(self.n_rows) if isinstance(edges, slice) else edges
        background = pick_rows(self.n_rows, BACKGROUND_ROWS)
        self._edge_weight = None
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
        sample = fetched.take(np.searchsorted(wanted, edges))
        weight = self._edge_weight
        weight = None if weight is None else weight / weight.mean()
        self._sample = replace(sample, targets=replace(sample.targets, weight=weight))

    def examples(self, objective: Objective) -> Dataset:
        """The examples are the table itself. The workers check its targets as they load it."""
        self._objective = objective
        return self._sample

    def bin(
        self,
        matrix: TrainingMatrix,
        params: BoostingParams,
        validation_metric: ValidationMetric | None,
    ) -> ClusterState:
        features = matrix.features
        categories = np.flatnonzero(features.n_levels >= 0).tolist()
        counts = {i: self._inference.level_counts(features[i].sources[0]) for i in categories}
        weight = self._edge_weight
        bins = Bins.choose(matrix.inputs, slice(None), counts, params.max_bins, self.pool, weight)
        steps = Preprocessing(self._schema, features, bins, self._objective)
        self._state = ClusterState(self._cluster, self._tables, steps, params, matrix.constraints)
        if self._state.reports[TRAIN].flags:  # a cell that the first pass did not foresee
            raise source_changed()
        return self._state

    def scored(self, n_trees: int, scorer: Scorer) -> tuple[ScoredRows, ScoredRows | None]:
        self._state.keep_trees(n_trees)
        scored = partial(ClusterScoredRows, self._state, self._take, scorer)
        return scored(TRAIN), scored(VALIDATION) if self.has_validation else None

    def leaf_weights(self, add_up: Callable[[Dataset, Ints], Ints]) -> Ints:
        return self._state.leaf_weights()

    def summary(self) -> TableSummary:
        labels = self._state.label_sums[TRAIN]
        self._inference.warn_of_values(self._sample.values.T, self._sample.targets.labels)
        warnings = self._inference.warnings()
        warnings += [notice for report in self._state.reports for notice in report.warnings]
        warnings += self._warnings
        counts = {
            j: self._inference.level_counts(j)
            for j, column in enumerate(self._schema.columns)
            if column.type == "category"
        }
        return TableSummary(
            n_rows=self.n_rows,
            data_sha256=self._state.digests[TRAIN],
            background=self._background,
            label_range=(labels.low, labels.high),
            warnings=warnings,
            sample=self._profiled,
            level_counts=counts,
        )

    def _take(self, table_id: int, rows: Ints) -> Dataset:
        """Fetch the rows at these rising positions of the training or the validation table."""
        table = self._tables[table_id]
        return take_sample(self._cluster, table, self._schema, self._objective.read_labels, rows)


@dataclass
class ClusterScoredRows:
    """`ScoredRows` whose scores are the workers' running scores of one table."""

    state: ClusterState
    take: Callable[[int, Ints], Dataset]
    scorer: Scorer
    table_id: int

    def __post_init__(self) -> None:
        self.n_rows = self.state.sizes[self.table_id]

    def base_value(self) -> Floats:
        return self.state.base_value(is_weighted=False)

    def finished(self, objective: Objective) -> Objective:
        return objective

    def metrics(self, objective: Objective, constant: Floats | None = None) -> dict[str, Any]:
        return self.state.metrics(self.table_id, constant)

    def sample(self, most: int) -> tuple[Dataset, Floats]:
        data = self.take(self.table_id, pick_rows(self.n_rows, most))
        return data, self.scorer(data)


def _notation_of(options: TableOptions) -> NotationOptions:
    """Return only the options that workers need, whose class they can import."""
    return NotationOptions(**options.model_dump(include=set(NotationOptions.model_fields)))
