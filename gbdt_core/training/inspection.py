"""Report how training would read a table, column by column, without training on it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, cast, get_args

import numpy as np

from gbdt_core.data.dataset import read_weights, rows_with_targets, table_with_roles
from gbdt_core.data.inference.columns import UNIQUE_ROWS, InferredColumn, infer_column
from gbdt_core.data.inference.identifiers import is_numbering
from gbdt_core.data.inference.schema import SchemaInference
from gbdt_core.data.inference.time_and_entity import find_entity, find_time
from gbdt_core.data.options import TableOptions
from gbdt_core.data.parse.columns import ParsedColumn, ParsedType, parse
from gbdt_core.data.parse.dates import iso_date
from gbdt_core.data.parse.events import read_events, with_event_values
from gbdt_core.data.schema import ColumnType, Target
from gbdt_core.data.table.cells import distinct_texts, shown, text_of
from gbdt_core.data.table.raw import RawColumn, Table
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits
from gbdt_core.objectives.positive import with_positive_class
from gbdt_core.objectives.tasks import infer_target

Role = Literal[
    "feature", "target", "weight", "offset", "group", "event", "time", "series", "unused"
]
# When a forecast knows an input: ahead, only for the past, or always, since it is fixed.
Known = Literal["ahead", "past", "fixed"]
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
    known: Known | None = None  # if it is an input of a forecast


@dataclass
class SeriesReport:
    """What a forecast would make of a table."""

    n_series: int
    step: str  # such as "1 day"
    known_ahead: list[str]
    past_only: list[str]
    fixed: list[str]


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
    time: str | None  # the column of time that automatic mode would find, or that was given
    group: str | None  # likewise, the column of entities
    forecast: SeriesReport | None = None  # with task=forecast, once its columns are named
    error: Notice | None = None  # why a forecast would refuse the table as a whole


def inspect(table: Table, options: TableOptions, limits: Limits) -> Inspection:
    """Describe every column of a table. Unlike training, go on past those that must be refused."""
    table, roles = table_with_roles(table, options, limits)
    inference = _TolerantInference(table, roles, infers_text=True)
    if options.drop_missing_target:
        table = inference.drop_missing_targets()
    inference.run(range(len(table.names)), options, infer_target, limits)
    inferred = inference.columns
    errors = inference.errors

    target = None
    if roles.targets and errors.keys().isdisjoint(roles.targets):
        target = inference.settled_target(options)
        for position in roles.targets:
            name = table.names[position]
            notices = [notice for notice in inference.target_warnings if notice.column == name]
            inferred[position].warnings = notices
    values = [inferred[position].values for position in inference.used]
    inference.warn_of_values(values, inference.labels if target else None)
    for position in inference.used:
        _hint_at_id(inferred[position])

    role_of: dict[int, Role] = dict.fromkeys(inference.used, "feature")
    for position in roles.targets:
        role_of[position] = "target"
    for role, position in roles.special.items():
        role_of[position] = cast(Role, role)
    columns = []
    for position, name in enumerate(table.names):
        role = role_of.get(position, "unused")
        columns.append(_column_report(name, inferred.get(position), role, errors.get(position)))

    time, group = _time_and_entity(inference)
    notation = table.notation.known()
    column_warnings = [notice for column in columns for notice in column.warnings]
    return Inspection(
        n_rows=table.n_rows,
        columns=columns,
        target=target,
        decimal=notation.get("decimal"),
        date_order=notation.get("date_order"),
        warnings=[*table.warnings, *column_warnings],
        sheets=list(table.sheets) or None,
        time=time,
        group=group,
    )


def _time_and_entity(inference: SchemaInference) -> tuple[str | None, str | None]:
    """Return the names of the columns of time and of entities. Those that were given come first."""
    given = {role: inference.table.names[at] for role, at in inference.roles.special.items()}
    columns = list(inference.used.values())
    values = [inference.columns[position].values for position in inference.used]
    time = given.get("time")
    if time is None and (found := find_time(columns, values)) is not None:
        time = columns[found].name
    group = given.get("group")
    excluded = [j for j, column in enumerate(columns) if column.name == time]
    if group is None and (found := find_entity(columns, values, excluded)) is not None:
        group = columns[found].name
    return time, group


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

    def settled_target(self, options: TableOptions) -> Target:
        """Return the target with what training takes from the columns of events and of weights."""
        target = self.target
        weight = None
        if (position := self.roles.special.get("event")) is not None:
            with self._checking(position):
                events = self.table.raw_column(position)
                target = with_event_values(target, events, options.event_value)
                read_events(events, target)
        if (position := self.roles.special.get("weight")) is not None:
            with self._checking(position):
                weight = read_weights(self.table.raw_column(position))
        return with_positive_class(target, self.labels, weight)

    def drop_missing_targets(self) -> Table:
        """Drop the rows that lack a target, and return the table. A refused target drops none."""
        try:
            self.table = rows_with_targets(self.table, self.roles)
        except GBDTError as error:
            self._record(self.roles.targets[0], error)
        return self.table

    def _record(self, position: int, error: GBDTError) -> None:
        """Note the refusal of the column at this position."""
        # Several targets are read in one step, so the error says which of them is refused.
        targets = {self.table.names[at]: at for at in self.roles.targets}
        if position in self.roles.targets and error.column in targets:
            position = targets[error.column]
        self.errors[position] = Notice(error.code, self.table.names[position], error.message)

    @contextmanager
    def _checking(self, position: int) -> Iterator[None]:
        try:
            yield
        except GBDTError as error:
            raw = self._raw_column(position)
            self._record(position, error)
            # Show the valid cells of a column that could not be typed.
            if position not in self.columns and error.code != "invalid_cell":
                self.columns[position] = _valid_cells(raw, error)

    def _resolved_first(self, parsed: Mapping[int, ParsedColumn]) -> list[int]:
        """Resolve every column on its own, starting with those that prove the notation."""
        return sorted(parsed, key=lambda position: len(parsed[position].fits) != 1)


def _valid_cells(raw: RawColumn, error: GBDTError) -> InferredColumn:
    """Read a column as the type that it failed to be, with its invalid cells as missing."""
    if error.code == "unknown_level":
        return infer_column(raw, "category")
    column_type: ParsedType = "number" if error.code == "not_a_number" else "datetime"
    return InferredColumn(raw, column_type, parse(raw, column_type).values)


def _column_report(
    name: str, column: InferredColumn | None, role: Role, error: Notice | None
) -> ColumnReport:
    if column is None:
        return ColumnReport(name, None, role, error)
    values = column.values[~np.isnan(column.values)]
    n_missing = len(column.values) - len(values)
    distinct = np.unique(values)
    extremes = None
    if len(values) and column.type in get_args(ParsedType):
        extremes = [_as_cell(column, value) for value in distinct[[0, -1]].tolist()]
    first_distinct = list(dict.fromkeys(values[:10_000].tolist()))
    return ColumnReport(
        name=name,
        type=column.type,
        role=role,
        error=error,
        n_missing=n_missing,
        missing_share=n_missing / len(column.values),
        n_distinct=len(distinct),
        range=extremes,
        samples=[_as_cell(column, value) for value in first_distinct[:N_SAMPLES]],
        warnings=column.warnings,
        unit=column.raw.unit or _symbol(column),
        missing_values=[*column.missing_words, *map(text_of, column.missing_numbers)],
        spellings=_merged_spellings(column),
        dates=column.raw.date_style.describe() if column.type == "datetime" else None,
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
