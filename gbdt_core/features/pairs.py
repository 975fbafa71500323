"""Two number columns as one input: their difference, product or ratio."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.graph import Graph
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.sql import Query
from gbdt_core.data import Column
from gbdt_core.features.base import Count, Fitted, TrainingRows, Transform

_MOST_PAIRS = 5
_SIGNS, _OPERATORS = "-*/", ("Sub", "Mul", "Div")
# An operand counts as missing beyond this size, and as zero below its inverse. No result then
# overflows or underflows, which PostgreSQL would refuse.
_LARGEST = 1e150


class Pair(Transform):
    """A difference, a product or a ratio. It is missing if either column is, or a divisor is 0."""

    kinds = ("difference", "product", "ratio")

    def __init__(self, first: int, second: int, kind: str) -> None:
        self.sources, self.label, self._code = (first, second), kind, self.kinds.index(kind)

    def transform(self, columns: Floats) -> Floats:
        values = np.empty(columns.shape[1])
        _combine(self._code, columns, values)
        return values

    def fits(self, *columns: Column) -> bool:
        return all(column.type == "number" for column in columns)

    def name(self, *names: str) -> str:
        return f" {_SIGNS[self._code]} ".join(names)

    def to_stored(self) -> dict[str, Any]:
        return {"kind": self.label, "sources": list(self.sources)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = _StoredPair.model_validate(stored)
        return cls(*entry.sources, entry.kind)

    def to_onnx(self, graph: Graph, *columns: str) -> str:
        def operand(x: str, small: float) -> str:
            size = graph.add("Abs", x)
            x = graph.add("Where", graph.add("Less", size, 1 / _LARGEST), small, x)
            return graph.add("Where", graph.add("Less", size, _LARGEST), x, np.nan)

        second = operand(columns[1], np.nan if self.label == "ratio" else 0.0)
        return graph.add(_OPERATORS[self._code], operand(columns[0], 0.0), second)

    def to_sql(self, query: Query, *columns: str) -> str:
        def operand(x: str, small: float) -> str:
            low, high, zero = map(query.number, (1 / _LARGEST, _LARGEST, small))
            return f"CASE WHEN abs({x}) < {low} THEN {zero} WHEN abs({x}) < {high} THEN {x} END"

        second = operand(columns[1], np.nan if self.label == "ratio" else 0.0)
        return f"{operand(columns[0], 0.0)} {_SIGNS[self._code]} {second}"


class _StoredPair(BaseModel):
    kind: Literal["difference", "product", "ratio"]
    sources: tuple[Count, Count]


def fit_pairs(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer inputs for the pairs of number columns on which the first trees gained most together.

    A difference needs columns of like spread, and a ratio a divisor that keeps its sign.
    """
    columns, sample = rows.data.schema.columns, rows.data.values[:: len(rows.data) // 2000 + 1]

    def known(j: int) -> Floats:
        return np.asarray(sample[np.abs(sample[:, j]) < _LARGEST, j])

    def suits(j: int) -> bool:
        return columns[j].type == "number" and not rows.monotone[j] and len(np.unique(known(j))) > 2

    ranked = sorted((pair for pair in rows.gains if len(pair) == 2), key=lambda p: -rows.gains[p])
    for a, b in [pair for pair in ranked[: 8 * _MOST_PAIRS] if all(map(suits, pair))][:_MOST_PAIRS]:
        if known(a).std() < 4 * known(b).std() < 16 * known(a).std():
            yield Pair(a, b, "difference"), None
        yield Pair(a, b, "product"), None
        if (known(b) > 0).all():
            yield Pair(a, b, "ratio"), None
        elif (known(a) > 0).all():
            yield Pair(b, a, "ratio"), None


@kernel
def _combine(code: int, columns: Floats, out: Floats) -> None:
    for i in range(len(out)):
        a, b = _operand(columns[0, i]), _operand(columns[1, i])
        out[i] = a - b if code == 0 else a * b if code == 1 else a / b if b else np.nan


@kernel
def _operand(x: float) -> float:
    return 0.0 if abs(x) < 1 / _LARGEST else x if abs(x) < _LARGEST else np.nan
