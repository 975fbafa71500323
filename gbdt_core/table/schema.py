"""How a model reads a table. It is settled at training and stored with the model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gbdt_core.table.encode import Encoded, Encoder
from gbdt_core.table.kinds import Column, Target
from gbdt_core.table.raw import Table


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

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.columns, self.offset, self.offered, self.notation, self.percent_columns)

    def encode(self, table: Table) -> Encoded:
        return self.encoder.encode(table)

    def describe(self) -> list[dict[str, Any]]:
        return [column.describe() for column in self.columns]
