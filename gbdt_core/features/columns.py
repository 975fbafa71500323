"""The user's columns as inputs, unchanged."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gbdt_core.codegen.graph import Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Column
from gbdt_core.features.base import Fitted, StoredInput, TrainingRows, Transform


class Identity(Transform):
    """A number, a date in seconds since 1970, an ordered level or, with `n_levels`, a category."""

    kinds = ("value", "category")
    is_identity = True

    def __init__(self, source: int, n_levels: int | None = None) -> None:
        self.sources = (source,)
        self.n_levels = n_levels

    def transform(self, cells: Floats) -> Floats:
        return np.asarray(cells[0])

    def fits(self, *columns: Column) -> bool:
        if self.n_levels is None:
            return True
        return columns[0].type == "category" and self.n_levels == len(columns[0].levels)

    def to_stored(self) -> dict[str, Any]:
        kind = "value" if self.n_levels is None else "category"
        return dict(StoredInput(source=self.sources[0], kind=kind, n_levels=self.n_levels or 0))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = StoredInput.model_validate(stored)
        return cls(entry.source, entry.n_levels if entry.kind == "category" else None)

    def to_onnx(self, graph: Graph, *columns: str) -> str:
        return columns[0]

    def to_sql(self, query: Query, *columns: str) -> str:
        return columns[0]


def fit_columns(rows: TrainingRows, max_levels: float = math.inf) -> Iterator[Fitted]:
    """Offer every column, but for text and the unordered categories of over `max_levels` levels."""
    for position, column in enumerate(rows.data.schema.columns):
        if column.has_order:
            yield Identity(position), None
        elif column.type == "category" and len(column.levels) <= max_levels:
            yield Identity(position, len(column.levels)), None
