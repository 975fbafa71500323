"""The backend for sparse rows of numbers, which it never makes dense."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from gbdt_core.backends.base import TableSummary
from gbdt_core.backends.local import InMemoryBackend
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Column, Dataset, Table, TableOptions, labelled, prepare
from gbdt_core.data.folds import pick_rows
from gbdt_core.data.options import Roles, find_roles
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.limits import BACKGROUND_ROWS, Limits
from gbdt_core.objectives import Objective
from gbdt_core.objectives.tasks import infer_target
from gbdt_core.params import Params

_BACKGROUND_CELLS = 1 << 19  # the background is dense, so a wide one has fewer rows


class SparseBackend(InMemoryBackend):
    """Trains on the `sparse` columns of a table. The values of its datasets are `SparseRows`."""

    name = "sparse"

    def __init__(self, table: Table, validation: Table | None, n_threads: int) -> None:
        super().__init__(validation is not None, n_threads)
        self._table = table.numbered()
        self._raw_validation = validation

    def read(self, options: TableOptions, params: Params, limits: Limits) -> Dataset:
        table = self._table
        values = table.sparse
        assert values is not None
        n_entries = values.matrix.nnz
        limits.check_shape(table.n_rows, 0)
        limits.check(
            "max_cells", n_entries, f"The matrix stores {n_entries:,} entries", "Use fewer"
        )

        roles = find_roles(table, options)
        outcomes = _read_outcomes(table, roles, options, limits)
        names = table.names[: values.shape[1]]
        features = [position for position in roles.features if position < len(names)]
        used, columns = _describe_columns(values, names, features)
        values = values.columns(used)
        if len(outcomes) < len(values):  # some rows had no target, or no weight
            kept = np.searchsorted(np.asarray(table.row_numbers), np.asarray(outcomes.row_numbers))
            values = values[kept]

        schema = replace(
            outcomes.schema, columns=columns, offered=tuple(names), layout=table.layout
        )
        self._examples = replace(outcomes, schema=schema, values=cast(Floats, values))
        self._warnings = list(outcomes.warnings)
        self._drops_missing_target = options.drop_missing_target
        return self._examples

    def examples(self, objective: Objective) -> Dataset:
        examples = super().examples(objective)
        if self._raw_validation is not None:
            self.validation = labelled(
                examples.schema,
                self._raw_validation,
                objective.read_labels,
                self._drops_missing_target,
                keep_sparse=True,
            )
            objective.check_targets(self.validation)
            self._warnings += self.validation.warnings
        return examples

    def summary(self) -> TableSummary:
        examples = self._examples
        values = cast(SparseRows, examples.values)
        matrix = values.matrix
        digest = hashlib.sha256()
        for array in (
            matrix.indptr,
            matrix.indices,
            matrix.data,
            *examples.targets.arrays().values(),
        ):
            digest.update(array.tobytes())
        n_shown = min(BACKGROUND_ROWS, 1 + _BACKGROUND_CELLS // max(values.shape[1], 1))
        shown = pick_rows(self.n_rows, n_shown)
        labels = examples.targets.labels
        return TableSummary(
            n_rows=self.n_rows,
            data_sha256=digest.hexdigest(),
            background=Dataset(examples.schema, values.dense(shown), examples.targets.take(shown)),
            label_range=(np.nanmin(labels), np.nanmax(labels)),
            warnings=self._warnings,
            sample=None,
            level_counts={},
        )


def _read_outcomes(table: Table, roles: Roles, options: TableOptions, limits: Limits) -> Dataset:
    """Read the targets and the other columns that have a role, as a dataset with no features."""
    positions = sorted({*roles.targets, *roles.special.values()})
    outcomes = replace(
        table,
        names=[table.names[position] for position in positions],
        cells=[table.column(position) for position in positions],
        sparse=None,
        n_unnamed=0,
        n_given=None,
        layout="sparse",  # so that a row with no target is not taken for an empty line
    )
    without_features = options.model_copy(update={"columns": None, "ignore": None})
    return prepare(outcomes, without_features, infer_target, limits)


def _describe_columns(
    values: SparseRows, names: Sequence[str], features: Sequence[int]
) -> tuple[Ints, tuple[Column, ...]]:
    """Return the positions and the schema's entries of those `features` that are not constant."""
    matrix = values.matrix
    width = len(names)
    has_absent = np.bincount(matrix.indices, minlength=width) < len(values)
    low = np.where(has_absent, values.absent, np.nan)
    high = low.copy()
    finite = np.where(np.isfinite(matrix.data), matrix.data, np.nan)
    np.fmin.at(low, matrix.indices, finite)
    np.fmax.at(high, matrix.indices, finite)
    has_missing = np.bincount(matrix.indices, np.isnan(matrix.data), width) > 0
    has_missing |= has_absent & np.isnan(values.absent)
    varies = (low < high) | ((low == high) & has_missing)
    used = [position for position in features if varies[position]]
    columns = tuple(
        Column(names[j], "number", (), float(low[j]), float(high[j]), bool(has_missing[j]))
        for j in used
    )
    return np.array(used, np.int64), columns
