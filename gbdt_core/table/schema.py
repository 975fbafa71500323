"""How a model reads a table. It is settled at training and stored with the model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gbdt_core.errors import GBDTError
from gbdt_core.table.encode import Encoded, Encoder
from gbdt_core.table.kinds import Column, Target
from gbdt_core.table.raw import Table
from gbdt_core.table.reading import CHOICES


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

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = _ADAPTER.dump_python(self, mode="json")
        return stored

    @staticmethod
    def from_dict(stored: Any) -> "Schema":
        """Rebuild a schema from a file, which may have been written by anyone."""
        try:
            schema = _ADAPTER.validate_python(stored)
        except ValidationError as error:
            first = error.errors()[0]
            problem: str | None = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        else:
            problem = schema._flaw()
        if problem is not None:
            raise GBDTError("invalid_model", f"The model's schema is damaged ({problem}).")
        return schema

    def _flaw(self) -> str | None:
        names = {column.name for column in self.columns}
        classes = self.target.classes or ()
        if len(names) < len(self.columns) or (self.offered and not names <= set(self.offered)):
            return "its column names do not agree"
        if any(len(set(column.levels)) < len(column.levels) for column in self.columns):
            return "a level is repeated"
        bounds = [x for c in self.columns for x in (c.low, c.high) if x is not None]
        if any(x - x != 0 for x in (*bounds, *(c for c in classes if isinstance(c, float)))):
            return "a range or a class is not finite"
        suits = {
            "regression": self.target.classes is None,
            "binary": len(classes) == 2,
            "multiclass": len(classes) >= 2,
        }
        if not suits[self.target.task] or len(set(classes)) < len(classes):
            return "its classes do not suit its task"
        if any(choice not in CHOICES.get(option, ()) for option, choice in self.notation.items()):
            return "its notation is unknown"
        return None


_ADAPTER = TypeAdapter(Schema)
