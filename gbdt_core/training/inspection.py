"""Report how training would read a table, column by column, without training on it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, get_args

import numpy as np

from gbdt_core.data.dataset import read_weights, training_rows
from gbdt_core.data.inference.columns import UNIQUE_ROWS, InferredColumn, infer_column
from gbdt_core.data.inference.identifiers import is_numbering
from gbdt_core.data.inference.schema import SchemaInference
from gbdt_core.data.options import TableOptions
from gbdt_core.data.parse.columns import ParsedColumn, ParsedType, parse
from gbdt_core.data.parse.dates import iso_date
from gbdt_core.data.parse.events import read_events, with_event_values
from gbdt_core.data.schema import ColumnType, Target
from gbdt_core.data.table.cells import distinct_texts, shown, text_of
from gbdt_core.data.table.raw import Table
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits
from gbdt_core.objectives.positive import with_positive_class
from gbdt_core.objectives.tasks import infer_target

Role = Literal["feature", "target", "weight", "offset", "group", "event", "time", "unused"]
N_SAMPLES = 5
N_SPELLINGS = 100


@dataclass
class ColumnReport:
    """How one column would be read."""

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
    unit: str | None = None  # which is typed beside its numbers
    missing_values: list[str] = field(default_factory=list)  # found to mean missing in this column
    spellings: dict[str, str] = field(default_factory=dict)  # the level that each was merged into
    dates: dict[str, str | int | None] | None = None  # how they are read, if it holds dates


@dataclass
class Inspection:
    """How a table would be read."""

    n_rows: int
    columns: list[ColumnReport]
    target: Target | None
    decimal: str | None
    date_order: str | None
    warnings: list[Notice]  # the file's own, then those of its columns
    sheets: list[str] | None  # of a workbook


def inspect(table: Table, options: TableOptions, limits: Limits) -> Inspection:
    """Describe every column of a table. Unlike training, go on past those that must be refused."""
    table, roles = training_rows(table, options, limits)
    inference = _TolerantInference(table, roles, infers_text=True)
    inference.run(range(len(table.names)), options, infer_target, limits)
    inferred, errors, target = inference.columns, inference.errors, None
    if roles.targets and errors.keys().isdisjoint(roles.targets):
        target = _settled_target(inference, options)
        for at in roles.targets:
            name = table.names[at]
            inferred[at].warnings = [w for w in inference.target_warnings if w.column == name]
    values = [inferred[position].values for position in inference.used]
    inference.warn_of_values(values, inference.labels if target else None)
    for position in inference.used:
        _hint_at_id(inferred[position])
    role_of: dict[int, Any] = dict.fromkeys(inference.used, "feature")
    role_of |= dict.fromkeys(roles.targets, "target")
    role_of |= {position: role for role, position in roles.special.items()}
    columns = [
        _report(name, inferred.get(p), role_of.get(p, "unused"), errors.get(p))
        for p, name in enumerate(table.names)
    ]
    decimal, date_order = map(table.notation.known().get, ("decimal", "date_order"))
    warnings = [*table.warnings, *(notice for column in columns for notice in column.warnings)]
    sheets = list(table.sheets) or None
    return Inspection(table.n_rows, columns, target, decimal, date_order, warnings, sheets)


def _settled_target(inference: "_TolerantInference", options: TableOptions) -> Target:
    """Return the target with what training takes from the columns of events and of weights."""
    table, special = inference.table, inference.roles.special
    target, weight = inference.target, None
    if (at := special.get("event")) is not None:
        with inference._checking(at):
            target = with_event_values(target, table.raw_column(at), options.event_value)
            read_events(table.raw_column(at), target)
    if (at := special.get("weight")) is not None:
        with inference._checking(at):
            weight = read_weights(table.raw_column(at))
    return with_positive_class(target, inference.labels, weight)


def _hint_at_id(column: InferredColumn) -> None:
    """Point out a used column that numbers the rows, which may as well count days as name rows."""
    is_inferred_number = column.type == "number" and not column.is_declared
    if is_inferred_number and len(column.values) >= UNIQUE_ROWS and is_numbering(column.values):
        column.warn(
            "possible_id",
            "numbers the rows in even steps, so it may be an id. If it is, set ignore to "
            f"{shown(column.raw.name)}.",
        )


class _TolerantInference(SchemaInference):
    """Schema inference that records the refusal of a column, and goes on."""

    @contextmanager
    def _checking(self, position: int) -> Iterator[None]:
        try:
            yield
        except GBDTError as error:
            raw = self._raw_column(position)
            self.errors[position] = Notice(error.code, raw.name, error.message)
            # Show the valid cells of a column that could not be typed.
            if position not in self.columns and error.code != "invalid_cell":
                kind: ParsedType = "number" if error.code == "not_a_number" else "datetime"
                self.columns[position] = (
                    infer_column(raw, "category")
                    if error.code == "unknown_level"
                    else InferredColumn(raw, kind, parse(raw, kind).values)
                )

    def _resolved_first(self, parsed: Mapping[int, ParsedColumn]) -> list[int]:
        """Resolve every column on its own, starting with those that prove the notation."""
        return sorted(parsed, key=lambda position: len(parsed[position].fits) != 1)


def _report(
    name: str, column: InferredColumn | None, role: Role, error: Notice | None
) -> ColumnReport:
    if column is None:
        return ColumnReport(name, None, role, error)
    values = column.values[~np.isnan(column.values)]
    distinct, n_missing = np.unique(values), len(column.values) - len(values)
    ends = distinct[[0, -1]].tolist() if len(values) and column.type in get_args(ParsedType) else []
    first = list(dict.fromkeys(values[:10_000].tolist()))[:N_SAMPLES]
    return ColumnReport(
        name,
        column.type,
        role,
        error,
        n_missing,
        n_missing / len(column.values),
        len(distinct),
        [_as_cell(column, value) for value in ends] or None,
        [_as_cell(column, value) for value in first],
        column.warnings,
        column.raw.unit or _symbol(column),
        [*column.missing_words, *map(text_of, column.missing_numbers)],
        _merged_spellings(column),
        column.raw.date_style.describe() if column.type == "datetime" else None,
    )


def _symbol(column: InferredColumn) -> str | None:
    """Return the percent sign or the currency that a column's numbers are written with."""
    return None if column.parsed is None else min(column.parsed.symbols, default=None)


def _merged_spellings(column: InferredColumn) -> dict[str, str]:
    """Return the level of the first few texts that are not spelt as their level is."""
    if column.type != "category":
        return {}
    texts, codes = distinct_texts(column.raw.cells)
    positions = np.full(len(texts), np.nan)
    positions[codes] = column.values
    pairs = zip(texts, positions.tolist(), strict=True)
    levels = ((text, column.levels[int(at)]) for text, at in pairs if not math.isnan(at))
    merged = ((text, level) for text, level in levels if text != level)
    return dict(islice(merged, N_SPELLINGS))


def _as_cell(column: InferredColumn, value: float) -> float | str:
    if column.texts:
        return str(column.texts[int(np.argmax(column.values == value))])
    if column.type == "category":
        return column.levels[int(value)]
    if column.type == "datetime":
        return iso_date(value)
    return value if math.isfinite(value) else str(value)
