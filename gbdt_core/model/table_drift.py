"""Score a table with a model, and compare its rows and predictions with the model's profile."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Table
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, NoProfileError, Notice
from gbdt_core.model.model import Model
from gbdt_core.monitoring.drift import MIN_ROWS, Drift, compare
from gbdt_core.monitoring.profile import Profile


def require_profile(model: Model) -> Profile:
    """Return a model's profile, or raise the error that says how to get one."""
    if model.profile is None:
        raise NoProfileError(
            "no_profile",
            "The model has no profile of its training data. Send a table of typical rows to /copy, "
            "or retrain it on its table: the new model has one. If it came from our JSON, you can "
            "also export and import it again with with_rows=true.",
        )
    return model.profile


def with_profile(model: Model, table: Table, n_threads: int = 1) -> Model:
    """Return a model that compares later rows with those of this table, which needs no target."""
    rows = model.encode(table)
    if len(rows.values) < MIN_ROWS:
        message = f"A profile needs {MIN_ROWS} rows or more. Send a larger table of typical rows."
        raise GBDTError("invalid_table", message)
    predictions = model.predict(rows, n_threads=n_threads).response
    profile = Profile.of_reference(model.schema.columns, rows.values, rows.flagged, predictions)
    return replace(model, profile=profile)


def drift_of(model: Model, counts: Ints) -> Drift:
    """Compare the histograms [histogram, bin] of some rows with a model's profile."""
    return compare(require_profile(model), model.schema.columns, counts, model.schema.open_ended)


def table_drift(model: Model, chunks: Iterable[Table], n_threads: int = 1) -> dict[str, Any]:
    """Return the fields of `Drift` for a table that comes in chunks, with its `warnings`."""
    profile = require_profile(model)
    counts = np.zeros_like(profile.counts)
    warnings: dict[tuple[str, str | None], Notice] = {}  # the first of each code and column
    for chunk in chunks:
        rows = model.encode(_with_all_columns(model, chunk))
        predictions = model.predict(rows, n_threads=n_threads).response
        counts += profile.count(model.schema.columns, rows.values, rows.flagged, predictions)
        for notice in rows.warnings:
            warnings.setdefault((notice.code, notice.column), notice)
    if not counts.any():
        raise GBDTError("empty_table", "The table has no rows. Send a header and at least one row.")
    return asdict(drift_of(model, counts)) | {"warnings": list(warnings.values())}


def _with_all_columns(model: Model, table: Table) -> Table:
    """Add an empty column for each that a table lacks, since that is drift and no error."""
    names = [column.name for column in model.schema.columns]
    if table.n_unnamed:
        return table
    absent = [name for name, at in zip(names, table.locate(names), strict=True) if at is None]
    if len(absent) == len(names):
        return table  # it is some other table, which the encoder will refuse
    table = replace(table, records=None)  # so that an absent key is a missing value like any other
    for name in absent:
        table = table.with_column(name, np.full(table.n_rows, np.nan))
        message = f"The table has no column {shown(name)}, so all its values count as missing."
        table.warnings = [*table.warnings, Notice("absent_column", name, message)]
    return table
