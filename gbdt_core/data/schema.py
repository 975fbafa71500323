"""The schema: what a model remembers of each column and of its target. Its fields are stored."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from gbdt_core.data.parse.date_style import DEFAULT_STYLE, DateStyle
from gbdt_core.data.parse.dates import iso_date
from gbdt_core.data.parse.durations import (
    DurationUnit,
    counted_in,
    holds_typed_durations,
    unit_of_time,
)
from gbdt_core.data.parse.levels import Levels
from gbdt_core.data.table.cells import text_of
from gbdt_core.data.table.raw import Layout, RawColumn, Table

ColumnType = Literal["number", "category", "datetime", "text"]
Task = Literal[
    "regression",
    "binary",
    "multiclass",
    "ranking",
    "survival",
    "multioutput",
    "multilabel",
    "forecast",
]
Label = bool | int | float | str
# What a column's training dates were: calendar days, times without a zone, or times with an offset.
# Format version 2 stores this in place of a `DateStyle`.
DateForm = Literal["days", "local", "offset"]


@dataclass(frozen=True)
class Column:
    """A column that a model reads.

    `low` and `high` bound its finite training values, which for dates are seconds since 1970.
    """

    name: str
    type: ColumnType
    levels: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    has_missing: bool = False
    is_ordered: bool = False  # whether a category's levels rise
    other_codes: int | None = None  # as in `Levels`, for a category that came as integer codes
    # Whether a number runs from 0 to 1, so that "yes" and "no" stand for those. If it is not given,
    # as in a model of format version 2, it follows from the range.
    is_flag: bool | None = None
    # What training found to mean missing in this column: words in any letter case, and numbers.
    missing_words: tuple[str, ...] = ()
    missing_numbers: tuple[float, ...] = ()
    # Whether a number stays small enough for "20%" to stand for 0.2. It follows the range likewise.
    is_fraction: bool | None = None

    def __post_init__(self) -> None:
        if self.type == "number" and self.is_flag is None:
            object.__setattr__(self, "is_flag", {self.low, self.high} <= {0, 1, None})
        if self.type == "number" and self.is_fraction is None:
            object.__setattr__(self, "is_fraction", self.high is None or self.high <= 2)

    @cached_property
    def matcher(self) -> Levels:
        """Matches cells to the column's levels."""
        return Levels(self.levels, self.other_codes)

    @property
    def has_order(self) -> bool:
        """Whether its values can be compared by size."""
        return self.is_ordered or self.type in ("number", "datetime")

    def describe(self) -> dict[str, Any]:
        """Return the column's entry in a model's document."""
        described: dict[str, Any] = {"name": self.name, "type": self.type}
        if self.type == "category":
            described["levels"] = list(self.levels)
            if self.is_ordered:
                described["ordered"] = True
        elif self.low is None or self.high is None:
            described["range"] = None
        elif self.type == "datetime":
            described["range"] = [iso_date(self.low), iso_date(self.high)]
        else:
            described["range"] = [self.low, self.high]
        if self.missing_words or self.missing_numbers:
            described["missing_values"] = [*self.missing_words, *map(text_of, self.missing_numbers)]
        return described | {"has_missing": self.has_missing}


@dataclass(frozen=True)
class TargetPart:
    """One of several targets."""

    name: str
    task: Task
    classes: tuple[Label, ...] | None = None
    positive_class: Label | None = None  # as in `Target`


@dataclass(frozen=True)
class Target:
    """What a model predicts. Of two classes, the raw score and the threshold speak of the last."""

    name: str
    task: Task
    classes: tuple[Label, ...] | None = None
    group: str | None = None  # the column of queries, if labels are compared only within one
    event: str | None = None  # the column that says whether a duration has ended
    parts: tuple[TargetPart, ...] = ()  # if there are several targets; `name` then lists them
    # Of two classes, the one that precision and recall speak of. None stands for the last.
    positive_class: Label | None = None
    event_value: str | None = None  # the cell of `event` that means it happened, if not yes
    censored_values: tuple[str, ...] = ()  # with `event_value`, the other cells of training
    duration_unit: DurationUnit | None = None  # if the labels are durations in a known unit

    @property
    def columns(self) -> list[str]:
        """The names of the columns that hold the labels."""
        return [part.name for part in self.parts or (self,)]


@dataclass(frozen=True)
class Schema:
    """All that it takes to encode a table as the training table was encoded."""

    columns: tuple[Column, ...]
    target: Target
    weight: str | None = None
    offset: str | None = None
    # The columns in which a later date or a new id is normal, and gets no warning.
    open_ended: tuple[str, ...] = field(default=(), kw_only=True)
    # The rest tells how the training file was laid out and written, not what was learnt from it.
    # If columns were left out, `offered` names them all, so that a matrix can be read by position.
    offered: tuple[str, ...] = ()
    notation: dict[str, str] = field(default_factory=dict)  # as in `NotationOptions`
    percent_columns: tuple[str, ...] = ()
    currencies: dict[str, str] = field(default_factory=dict)  # by column, if its numbers had one
    units: dict[str, str] = field(default_factory=dict)  # by column, if typed beside its numbers
    date_forms: dict[str, DateForm] = field(default_factory=dict)  # by column, unless mixed or UTC
    date_styles: dict[str, DateStyle] = field(default_factory=dict)  # by column
    missing_values: tuple[str, ...] = ()
    layout: Layout = "named"
    file_columns: tuple[str, ...] = ()  # all of them in order, if the file had no header
    absent_is_missing: bool = False  # whether a cell that sparse rows leave out is missing, or 0
    fills_merged_cells: bool = True  # before format version 3, all but the first were missing

    @property
    def names(self) -> list[str]:
        """The name of every column that the model may read, to predict or to be measured."""
        roles = self.weight, self.offset, self.target.group, self.target.event
        return [*(c.name for c in self.columns), *self.target.columns, *filter(None, roles)]

    def date_style(self, name: str) -> DateStyle:
        """Return how a column's dates are read, and what their zone and local times are."""
        if self.date_forms.get(name) == "local":
            return DateStyle(own_offsets=True)
        return self.date_styles.get(name, DEFAULT_STYLE)

    def raw_column(self, table: Table, position: int, name: str) -> RawColumn:
        """Return a later table's column, to be parsed as the training column `name` was."""
        raw = table.raw_column(position, self.notation)
        raw.symbol = "%" if name in self.percent_columns else self.currencies.get(name)
        raw.unit = self.units.get(name)
        raw.holds_days = self.date_forms.get(name) == "days"
        if name in self.date_styles or not raw.setting("timezone"):
            raw.date_style = self.date_style(name)
        if (unit := unit_of_time(raw.unit)) and holds_typed_durations(raw):
            return counted_in(raw, unit)
        return raw

    def describe(self) -> list[dict[str, Any]]:
        """Return the `features` of a model's document."""
        written = dict.fromkeys(self.percent_columns, "%") | self.currencies | self.units
        units = {name: {"unit": unit} for name, unit in written.items()}
        dates = {name: {"dates": style.describe()} for name, style in self.date_styles.items()}
        return [
            column.describe() | units.get(column.name, {}) | dates.get(column.name, {})
            for column in self.columns
        ]
