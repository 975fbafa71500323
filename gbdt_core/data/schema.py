"""The schema: what a model remembers of each column and of its target. Its fields are stored."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from gbdt_core.data.dates import iso_date
from gbdt_core.data.levels import Levels

ColumnType = Literal["number", "category", "datetime", "text"]
Task = Literal[
    "regression", "binary", "multiclass", "ranking", "survival", "multioutput", "multilabel"
]
Label = bool | int | float | str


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

    @cached_property
    def matcher(self) -> Levels:
        """Matches cells to the column's levels."""
        return Levels(self.levels)

    def describe(self) -> dict[str, Any]:
        """Return the column's entry in a model's document."""
        described: dict[str, Any] = {"name": self.name, "type": self.type}
        if self.type == "category":
            described["levels"] = list(self.levels)
        elif self.low is None or self.high is None:
            described["range"] = None
        elif self.type == "datetime":
            described["range"] = [iso_date(self.low), iso_date(self.high)]
        else:
            described["range"] = [self.low, self.high]
        return described | {"has_missing": self.has_missing}


@dataclass(frozen=True)
class Target:
    """What a model predicts. Of two classes, the last is the positive one."""

    name: str
    task: Task
    classes: tuple[Label, ...] | None = None
    group: str | None = None  # the column of queries, if labels are compared only within one
    event: str | None = None  # the column that says whether a duration has ended
    parts: "tuple[Target, ...]" = ()  # if there are several targets; `name` then lists them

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
    # The rest tells how the training file was laid out and written, not what was learnt from it.
    # If columns were left out, `offered` names them all, so that a matrix can be read by position.
    offered: tuple[str, ...] = ()
    notation: dict[str, str] = field(default_factory=dict)  # `decimal` and `date_order`, if known
    percent_columns: tuple[str, ...] = ()

    def describe(self) -> list[dict[str, Any]]:
        """Return the `features` of a model's document."""
        return [column.describe() for column in self.columns]
