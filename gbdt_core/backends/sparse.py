"""The backend for a sparse matrix. The pipeline sees a few dense rows, as on a cluster."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdt_core.backends.base import Backend, ScoredRows, Scorer, TableSummary, TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalScoredRows, LocalState
from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Column, Dataset, Table, TableOptions, labelled, prepare
from gbdt_core.data.folds import pick_rows
from gbdt_core.data.sampling import whole_weights
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError
from gbdt_core.limits import BACKGROUND_ROWS, Limits
from gbdt_core.metrics.validation import ValidationMetric
from gbdt_core.objectives import Objective
from gbdt_core.objectives.tasks import infer_target
from gbdt_core.params import BoostingParams, Params
from gbdt_core.tree.bins import Bins
from gbdt_core.tree.features import describe_features
from gbdt_core.tree.layout import BinnedRows

_SAMPLE_CELLS = 1 << 19
_DENSE_OPTIONS = ("columns", "ignore", "types", "level_order", "time", "missing_values")


class SparseTable(NamedTuple):
    """A sparse matrix, and a table with the target and the other special columns of its rows."""

    values: SparseRows
    outcomes: Table


class SparseBackend(Backend):
    """Trains in plain mode on a matrix of numbers, whose columns have these `names`."""

    holds_rows = False

    def __init__(
        self, train: SparseTable, validation: SparseTable | None, names: list[str], n_threads: int
    ) -> None:
        super().__init__(validation is not None, n_threads)
        self._train, self._held_out, self._names = train, validation, names

    def read(self, options: TableOptions, params: Params, limits: Limits) -> Dataset:
        matrix, outcomes = self._train.values.matrix, self._train.outcomes
        refused = [name for name in _DENSE_OPTIONS if getattr(options, name)]
        refused += ["automatic mode"] * (params.mode == "auto") + ["folds"] * bool(params.folds)
        if refused:
            remedy = "Give n_estimators and leave that out, or make the matrix dense."
            message = f"A sparse matrix does not train with {refused[0]}. {remedy}"
            raise GBDTError("invalid_option", message)
        limits.check_shape(matrix.shape[0], 0)
        limits.check(
            "max_cells", matrix.nnz, f"The matrix stores {matrix.nnz:,} entries", "Use fewer"
        )
        data = prepare(outcomes.numbered(), options, infer_target, limits)
        self._used, columns = _describe(self._train.values, self._names)
        schema = replace(data.schema, columns=columns, offered=tuple(self._names))
        self._data = self._with_values(replace(data, schema=schema), self._train)
        self.n_rows = len(data)
        return replace(self._sample(), targets=data.targets)

    def examples(self, objective: Objective) -> Dataset:
        self._objective, schema = objective, self._data.schema
        objective.check_targets(self._data)
        self._validation = None
        if self._held_out:
            bare = replace(schema, columns=(), offered=())
            data = labelled(bare, self._held_out.outcomes.numbered(), objective.read_labels)
            objective.check_targets(data)
            self._validation = self._with_values(replace(data, schema=schema), self._held_out)
        return self._sample()

    def bin(
        self,
        matrix: TrainingMatrix,
        params: BoostingParams,
        validation_metric: ValidationMetric | None,
    ) -> LocalState:
        values, weighted, held_out = _sparse(self._data), self._objective.weighted, None
        bins = Bins.fit_sparse(values, params.max_bins, self._data.targets.weight)
        rows = BinnedRows(describe_features(bins, matrix.constraints), bins.apply_sparse(values))
        if self._validation:
            held_out = (
                bins.apply_sparse(_sparse(self._validation)),
                weighted(self._validation).targets,
            )
        binned = BinnedMatrix(
            matrix.features, bins, rows, weighted(self._data).targets, None, held_out
        )
        return LocalState(binned, self._objective, params, self.pool, validation_metric)

    def scored(self, n_trees: int, scorer: Scorer) -> tuple[ScoredRows, ScoredRows | None]:
        def score(data: Dataset) -> LocalScoredRows:
            return LocalScoredRows(self._objective, data, scorer(data))

        return score(self._data), score(self._validation) if self._validation else None

    def leaf_weights(self, add_up: Callable[[Dataset, Ints], Ints]) -> Ints:
        return add_up(
            self._data, whole_weights(self._data.targets.weight, self.n_rows, self.n_rows)
        )

    def summary(self) -> TableSummary:
        matrix, labels = _sparse(self._data).matrix, self._data.targets.labels
        digest = hashlib.sha256()
        for array in (
            matrix.indptr,
            matrix.indices,
            matrix.data,
            *self._data.targets.arrays().values(),
        ):
            digest.update(array.tobytes())
        ends, warnings = (np.nanmin(labels), np.nanmax(labels)), self._data.warnings
        return TableSummary(
            self.n_rows, digest.hexdigest(), self._sample(), ends, warnings, None, {}
        )

    def _with_values(self, data: Dataset, table: SparseTable) -> Dataset:
        """Give the targets their rows, less any that were dropped."""
        values = table.values.columns(self._used)
        if len(data) < len(values):
            values = values[np.asarray(data.row_numbers) - 1]
        return replace(data, values=values)  # type: ignore[arg-type]

    def _sample(self) -> Dataset:
        most = min(BACKGROUND_ROWS, 1 + _SAMPLE_CELLS // max(len(self._used), 1))
        rows = pick_rows(len(self._data), most)
        return Dataset(
            self._data.schema, _sparse(self._data).dense(rows), self._data.targets.take(rows)
        )


def _sparse(data: Dataset) -> SparseRows:
    assert isinstance(data.values, SparseRows)
    return data.values


def _describe(values: SparseRows, names: list[str]) -> tuple[Ints, tuple[Column, ...]]:
    """Return the positions and the schema's entries of the columns that are not constant."""
    matrix, width = values.matrix, len(names)
    has_absent = np.bincount(matrix.indices, minlength=width) < len(values)
    low, high = (
        np.where(has_absent, values.absent, np.nan),
        np.where(has_absent, values.absent, np.nan),
    )
    finite = np.where(np.isfinite(matrix.data), matrix.data, np.nan)
    np.fmin.at(low, matrix.indices, finite)
    np.fmax.at(high, matrix.indices, finite)
    has_missing = np.bincount(matrix.indices, np.isnan(matrix.data), width) > 0
    has_missing |= has_absent & np.isnan(values.absent)
    used = np.flatnonzero((low < high) | ((low == high) & has_missing))
    entries = zip(
        *(each[used].tolist() for each in (np.arange(width), low, high, has_missing)), strict=True
    )
    return used, tuple(Column(names[j], "number", (), a, b, gaps) for j, a, b, gaps in entries)
