"""What the user may say about a training table."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from gbdt_core.table.kinds import ColumnType, Label, Task


class NotationOptions(BaseModel):
    """How numbers and dates are written, for a table that does not show it."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="The order of day, month and year in dates such as 03/04/2024."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark in numbers such as 1,234."
    )

    @property
    def notation(self) -> dict[str, str]:
        """Those of the two that are given."""
        given = {"decimal": self.decimal, "date_order": self.date_order}
        return {option: choice for option, choice in given.items() if choice is not None}


class TableOptions(NotationOptions):
    """Which column plays which part."""

    target: str | None = Field(default=None, description="The column to predict.")
    task: Task | None = Field(default=None, description="Taken from the target if left out.")
    positive_class: Label | None = Field(
        default=None, description="The class that scores and explanations speak of."
    )
    columns: list[str] | None = Field(default=None, description="Learn from these columns only.")
    ignore: list[str] | None = Field(default=None, description="Columns not to learn from.")
    types: dict[str, ColumnType] | None = Field(
        default=None, description="Types for the columns that should not be inferred."
    )
    weight: str | None = Field(default=None, description="A column of row weights.")
    offset: str | None = Field(default=None, description="A column added to the raw score.")
    group: str | None = Field(
        default=None, description="Rows with the same value here are held out together."
    )
    time: str | None = Field(default=None, description="The latest rows by it are held out.")
