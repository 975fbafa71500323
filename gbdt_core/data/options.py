"""The options that describe a training table, and the roles that they give its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from gbdt_core.data.parse.durations import DurationUnit
from gbdt_core.data.parse.zones import is_zone
from gbdt_core.data.schema import ColumnType, Label, Task
from gbdt_core.data.table.cells import SCALAR_TYPES, listed, shown, text_of
from gbdt_core.data.table.raw import Table, sheets_advice
from gbdt_core.errors import GBDTError

# A cell that an option names, which may be given as a number or a boolean too.
Cell = Annotated[str, BeforeValidator(lambda c: text_of(c) if isinstance(c, SCALAR_TYPES) else c)]
DropMissingTarget = Annotated[
    bool, Field(description="Drop the rows that have no target, with a warning that counts them.")
]


class NotationOptions(BaseModel):
    """How numbers, dates, levels and gaps are written, for a table that does not show it."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="The order of day, month and year in dates such as 03/04/2024."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark in numbers such as 1,234."
    )
    timezone: str | None = Field(
        default=None,
        max_length=100,
        description="The zone of local time and of times that name none, such as `Asia/Tokyo`.",
    )
    latest_year: int | None = Field(
        default=None, ge=100, le=9999, description="The latest year that two digits stand for."
    )
    spelling: Literal["loose", "exact"] | None = Field(
        default=None,
        description="`exact` keeps levels such as `Oslo` and `oslo` apart. `loose` if left out.",
    )
    missing_values: list[Cell] | None = Field(
        default=None, max_length=100, description="Further cells that mean missing, such as -999."
    )

    @property
    def notation(self) -> dict[str, str]:
        """The options that are given, other than `missing_values`, as text."""
        given = {
            "decimal": self.decimal,
            "date_order": self.date_order,
            "timezone": self.timezone,
            "latest_year": self.latest_year,
            "spelling": self.spelling,
        }
        return {option: str(choice) for option, choice in given.items() if choice is not None}

    def apply(self, table: Table) -> Table:
        """Return a table that is read by those of these options that are given."""
        if given := self.notation:
            table = replace(table, notation=replace(table.notation, given=given))
        return replace(table, missing_values=self.missing_values) if self.missing_values else table

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        if name is not None and not is_zone(name):
            raise ValueError('give a zone such as "Asia/Tokyo", or an offset such as "+09:00"')
        return name


class TableOptions(NotationOptions):
    """Which column plays which part."""

    target: str | None = Field(default=None, description="The column to predict.")
    targets: list[str] | None = Field(
        default=None,
        min_length=1,
        description=(
            "Several columns to predict: all numbers, or all of two classes. For a forecast: one "
            "column for each series."
        ),
    )
    task: Task | None = Field(default=None, description="Taken from the target if left out.")
    positive_class: Label | None = Field(
        default=None, description="The class that scores, explanations and metrics speak of."
    )
    columns: list[str] | None = Field(default=None, description="Learn from these columns only.")
    ignore: list[str] | None = Field(default=None, description="Columns not to learn from.")
    types: dict[str, ColumnType] | None = Field(
        default=None, description="Types for the columns that should not be inferred."
    )
    level_order: dict[str, Annotated[list[Cell], Field(min_length=1, fail_fast=True)]] | None = (
        Field(default=None, description="The levels of ordered categories, lowest first.")
    )
    drop_missing_target: DropMissingTarget = False
    weight: str | None = Field(default=None, description="A column of row weights.")
    offset: str | None = Field(default=None, description="A column added to the raw score.")
    group: str | None = Field(
        default=None,
        description="Rows with the same value here are held out together. In ranking: the query.",
    )
    event: str | None = Field(
        default=None, description="For survival: the column that says whether a duration ended."
    )
    event_value: Label | None = Field(
        default=None, description="For survival: the value of `event` that means that it happened."
    )
    duration_unit: DurationUnit | None = Field(
        default=None, description="The unit in which a target of durations is counted."
    )
    time: str | Annotated[list[str], Field(min_length=1, max_length=8)] | None = Field(
        default=None,
        description="The column of time. A forecast takes several too, such as a year and a month.",
    )
    time_in: Literal["header"] | None = Field(
        default=None, description="For a forecast: `header` if each date has a column of its own."
    )
    horizon: int | None = Field(
        default=None, ge=1, le=10_000, description="For a forecast: how many steps ahead."
    )
    series: list[str] | None = Field(
        default=None, description="For a forecast: the columns that name a row's series."
    )
    season: int | None = Field(
        default=None, ge=1, le=1_000, description="For a forecast: the steps in a cycle."
    )
    known_ahead: list[str] | None = Field(
        default=None, description="For a forecast: the columns whose future values you will give."
    )
    gaps: Literal["zero", "missing"] | None = Field(
        default=None, description="For a forecast: what a date without a row means."
    )
    holidays: str | None = Field(
        default=None,
        max_length=100,
        description="For a forecast: a country or region, such as `US` or `DE-BY`.",
    )

    @field_validator("time")
    @classmethod
    def _one_name_is_no_list(cls, time: str | list[str] | None) -> str | list[str] | None:
        return time[0] if isinstance(time, list) and len(set(time)) == 1 else time

    @property
    def loss(self) -> str | None:
        """The loss that these options ask for, if they are those of a training that names one."""
        return None


@dataclass(frozen=True)
class Roles:
    """The options' columns, by position in the table."""

    special: dict[str, int]  # target, weight, offset, group, event and time, where given
    features: list[int]
    types: dict[int, ColumnType]
    targets: list[int]  # the column of `target`, or those of `targets`
    level_orders: dict[int, tuple[str, ...]]


def find_roles(table: Table, options: TableOptions) -> Roles:
    """Find the columns that the options name, and refuse options that conflict."""
    named = options.model_dump(include={"target", "weight", "offset", "group", "event", "time"})
    named["target"] = table.target if options.target is None else options.target
    if isinstance(options.time, list):
        message = "Only a forecast takes several columns as time. Name one, or set task=forecast."
        raise GBDTError("invalid_option", message)
    special: dict[str, int] = {}
    for role, name in named.items():
        if name is not None:
            [position] = table.require([name], f"named by {role}")
            taken = [other for other in special if special[other] == position]
            if taken and {role, taken[0]} != {"group", "time"}:
                message = f"Column {shown(name)} is both {taken[0]} and {role}. Choose one."
                raise GBDTError("invalid_option", message, name)
            special[role] = position
    if options.columns is not None and options.ignore is not None:
        raise GBDTError("invalid_option", "Give columns or ignore, not both.")
    targets = _find_targets(table, options, special)
    left_out = {*targets, *(position for role, position in special.items() if role != "time")}
    left_out.update(table.require(options.ignore or [], "named by ignore"))
    wanted: Sequence[int] = range(len(table.names))
    if options.columns is not None:
        wanted = table.require(list(dict.fromkeys(options.columns)), "named by columns")
    types = options.types or {}
    declared = dict(zip(table.require(list(types), "named by types"), types.values(), strict=True))
    features = [position for position in wanted if position not in left_out]
    orders = _find_level_orders(table, options, declared, targets)
    declared |= dict.fromkeys(orders, "category")
    return Roles(special, features, declared, targets, orders)


def _find_level_orders(
    table: Table, options: TableOptions, declared: dict[int, ColumnType], targets: list[int]
) -> dict[int, tuple[str, ...]]:
    """Return the levels that `level_order` lists, by the position of their column."""
    given = options.level_order or {}
    positions = table.require(list(given), "named by level_order")
    orders = {}
    for name, position in zip(given, positions, strict=True):
        orders[position] = levels = tuple(given[name])
        if position in targets:
            fault = (
                "that is the target. Leave it out, and name any positive class in positive_class"
            )
        elif declared.get(position, "category") != "category":
            fault = f"types makes it a {declared[position]}. Leave it out of one of them"
        elif len(set(levels)) < len(levels) or not all(levels):
            fault = "one of its levels is empty or repeated. List each level once"
        else:
            continue
        raise GBDTError("invalid_option", f"level_order names {shown(name)}, but {fault}.", name)
    return orders


def _find_targets(table: Table, options: TableOptions, special: dict[str, int]) -> list[int]:
    """Return the position of each target, given those of the columns that have other roles."""
    if options.targets is None:
        return [special["target"]] if "target" in special else []
    if "target" in special:
        raise GBDTError("invalid_option", "Give targets, or else one target or y, but not both.")
    targets = table.require(options.targets, "named by targets")
    role_of = {position: role for role, position in special.items()}
    for name, position in zip(options.targets, targets, strict=True):
        if position in role_of:
            message = f"Column {shown(name)} is {role_of[position]} already. Drop it from targets."
            raise GBDTError("invalid_option", message, name)
        role_of[position] = "a target"
    return targets


def require_target(table: Table, roles: Roles) -> int:
    """Return the position of the first target, or refuse a table that has none."""
    if not roles.targets:
        message = f"Say which column to predict: set target to one of {listed(table.names, 20)}."
        raise GBDTError("missing_target", message + sheets_advice(table.sheets))
    return roles.targets[0]
