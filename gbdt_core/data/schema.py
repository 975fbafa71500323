"""What a model remembers about each column and about its target."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from gbdt_core.data.dates import iso_date
from gbdt_core.data.levels import Levels

ColumnType = Literal["number", "category", "datetime"]
Task = Literal["regression", "binary", "multiclass"]
Label = bool | int | float | str


@dataclass(frozen=True)
class Column:
    """`low` and `high` bound the finite training values; for dates, in seconds since 1970."""

    name: str
    type: ColumnType
    levels: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    has_missing: bool = False

    @cached_property
    def matcher(self) -> Levels:
        return Levels(self.levels)

    def describe(self) -> dict[str, Any]:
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
    name: str
    task: Task
    classes: tuple[Label, ...] | None = None


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    target: Target
    weight: str | None = None
    offset: str | None = None
    # The rest tells how the training file was laid out and written, not what was learnt from it.
    # Where columns were left out: all that were offered, so a matrix can be read by position.
    offered: tuple[str, ...] = ()
    notation: dict[str, str] = field(default_factory=dict)  # `decimal` and `date_order`, if known
    percent_columns: tuple[str, ...] = ()

    def describe(self) -> list[dict[str, Any]]:
        return [column.describe() for column in self.columns]
