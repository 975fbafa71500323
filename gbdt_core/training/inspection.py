"""How a table would be read, told before any training."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gbdt_core.data.dataset import with_rows
from gbdt_core.data.dates import iso_date
from gbdt_core.data.inference import Typed, infer, summarise
from gbdt_core.data.leakage import warn_of_leakage
from gbdt_core.data.options import Roles, TableOptions, find_roles
from gbdt_core.data.parsing import Quantity, read, settle
from gbdt_core.data.schema import ColumnType, Target
from gbdt_core.data.table import Table
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits
from gbdt_core.objectives.tasks import infer_target

Role = Literal["feature", "target", "weight", "offset", "group", "time", "unused"]
N_SAMPLES = 5


@dataclass
class ColumnReport:
    name: str
    type: ColumnType | None  # None if it cannot be read
    role: Role
    error: Notice | None  # why training would refuse it
    n_missing: int = 0
    missing_share: float = 0.0
    n_distinct: int = 0
    range: list[float | str] | None = None
    samples: list[float | str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


@dataclass
class Inspection:
    n_rows: int
    columns: list[ColumnReport]
    target: Target | None
    decimal: str | None
    date_order: str | None
    warnings: list[Notice]  # the file's own, then those of its columns


def inspect(table: Table, options: TableOptions, limits: Limits) -> Inspection:
    """Unlike training, this goes on past a column that it must refuse, to show them all."""
    table = with_rows(table, options)
    roles = find_roles(table, options)
    typed, errors = _read_columns(table, roles)
    used = summarise(table, {p: typed[p] for p in roles.features if p not in errors})
    target, at = None, roles.special.get("target")
    if at is not None and at not in errors:
        try:
            is_category = roles.types.get(at) == "category"
            target, y, typed[at].warnings = infer_target(table, at, options, is_category, limits)
            warn_of_leakage([typed[p] for p in used], y, target.classes is not None)
        except GBDTError as error:
            errors[at] = Notice(error.code, table.names[at], error.message)
    role_of: dict[int, Any] = dict.fromkeys(used, "feature")
    role_of |= {position: role for role, position in roles.special.items()}
    columns = [
        _report(table.names[p], typed.get(p), role_of.get(p, "unused"), errors.get(p))
        for p in range(len(table.names))
    ]
    notation = table.notation.known()
    warnings = [*table.warnings, *(notice for column in columns for notice in column.warnings)]
    return Inspection(
        table.n_rows, columns, target, notation.get("decimal"), notation.get("date_order"), warnings
    )


def _read_columns(table: Table, roles: Roles) -> tuple[dict[int, Typed], dict[int, Notice]]:
    typed, errors = {}, {}
    for position, name in enumerate(table.names):
        try:
            typed[position] = infer(table, position, roles.types.get(position))
        except GBDTError as error:
            errors[position] = Notice(error.code, name, error.message)
            if error.code != "invalid_cell":
                kind: Quantity = "number" if error.code == "not_a_number" else "datetime"
                typed[position] = Typed(name, kind, read(table, position, kind, {}).values)
    readings = [t.reading for t in typed.values() if t.reading]
    # Those that prove the notation go first, so that they can settle the others.
    for reading in sorted(readings, key=lambda reading: len(reading.fits) != 1):
        try:
            settle(table, [reading], {})
        except GBDTError as error:
            errors[reading.position] = Notice(error.code, error.column, error.message)
    return typed, errors


def _report(name: str, typed: Typed | None, role: Role, error: Notice | None) -> ColumnReport:
    if typed is None:
        return ColumnReport(name, None, role, error)
    values = typed.values[~np.isnan(typed.values)]
    distinct, n_missing = np.unique(values), len(typed.values) - len(values)
    ends = distinct[[0, -1]].tolist() if len(values) and typed.type != "category" else []
    first = list(dict.fromkeys(values[:10_000].tolist()))[:N_SAMPLES]
    return ColumnReport(
        name,
        typed.type,
        role,
        error,
        n_missing,
        n_missing / len(typed.values),
        len(distinct),
        [_as_cell(typed, value) for value in ends] or None,
        [_as_cell(typed, value) for value in first],
        typed.warnings,
    )


def _as_cell(typed: Typed, value: float) -> float | str:
    if typed.type == "category":
        return typed.levels[int(value)]
    if typed.type == "datetime":
        return iso_date(value)
    return value if math.isfinite(value) else str(value)
