"""Two number columns as one input: their difference, product or ratio."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from gbdt_core.codegen.graph import Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats, StoredMatrix
from gbdt_core.compute.jit import kernel
from gbdt_core.data import Column
from gbdt_core.features.base import Count, Fitted, MainEffect, TrainingRows, Transform
from gbdt_core.features.pooling import MOST_BANDS, band_means

_MOST_PAIRS = 5
_MOST_CONSIDERED = 8 * _MOST_PAIRS  # of the pairs that gained most
_SAMPLE_ROWS = 2000
# These three are in the order of `Pair.kinds`.
_DIFFERENCE, _PRODUCT, _RATIO = range(3)
_SIGNS = "-*/"
_OPERATORS = ("Sub", "Mul", "Div")
# An operand counts as missing beyond this size, and as zero below its inverse. No result then
# overflows or underflows, which PostgreSQL would refuse.
_LARGEST = 1e150


class Pair(Transform):
    """A difference, a product or a ratio. It is missing if either column is, or a divisor is 0.

    `typical` [source, value] holds equally likely values of each column, which stand in for it
    where an explanation takes it to be unknown. Pairs of format version 2 have none.
    """

    kinds = ("difference", "product", "ratio")

    def __init__(self, first: int, second: int, kind: str, typical: Floats | None = None) -> None:
        self.sources = (first, second)
        self.label = kind
        self._code = self.kinds.index(kind)
        self.typical = typical

    def transform(self, cells: Floats) -> Floats:
        values = np.empty(cells.shape[1])
        _combine(self._code, cells, values)
        return values

    def share_effects(self, effects: Floats, cells: Floats, main_effect: MainEffect) -> Floats:
        """Divide the effects by the Shapley values of a game that the two columns play.

        Those differ by the mean score if only the first is known, less that if only the second is.
        What the pair does together with other inputs is halved.
        """
        lead = np.zeros_like(effects)
        if self.typical is not None:
            first, second = cells
            for typical_first, typical_second in self.typical.T:
                first_known = np.array([first, np.full_like(second, typical_second)])
                second_known = np.array([np.full_like(first, typical_first), second])
                lead += main_effect(self.transform(first_known))
                lead -= main_effect(self.transform(second_known))
            lead /= self.typical.shape[1]
        return np.array([effects + lead, effects - lead]) / 2

    def with_typical(self, sample: Floats) -> Self:
        if self.typical is not None:
            return self
        first, second = self.sources
        return type(self)(first, second, self.kinds[self._code], _typical_values(sample))

    def fits(self, *columns: Column) -> bool:
        return all(column.type == "number" for column in columns)

    def name(self, *names: str) -> str:
        return f" {_SIGNS[self._code]} ".join(names)

    def to_stored(self) -> dict[str, Any]:
        return {"kind": self.label, "sources": list(self.sources), "typical": self.typical}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = _StoredPair.model_validate(stored)
        typical = entry.typical
        if typical is not None and not (len(typical) == 2 and 0 < typical.shape[1] <= MOST_BANDS):
            raise ValueError("a pair's typical values do not match its sources")
        return cls(*entry.sources, entry.kind, typical)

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
    typical: StoredMatrix | None = None


def fit_pairs(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer inputs for the pairs of number columns on which the first trees gained most together.

    A difference needs columns of like spread, and a ratio a divisor that keeps its sign.
    """
    columns = rows.data.schema.columns
    sample = rows.data.values[:: len(rows.data) // _SAMPLE_ROWS + 1]

    def numbers(j: int) -> Floats:
        """Return a column's cells in the sample, without those that count as missing."""
        return np.asarray(sample[np.abs(sample[:, j]) < _LARGEST, j])

    def suits(j: int) -> bool:
        if columns[j].type != "number" or rows.monotone[j]:
            return False
        return len(np.unique(numbers(j))) > 2

    pairs = [sources for sources in rows.gains if len(sources) == 2]
    pairs.sort(key=lambda sources: -rows.gains[sources])
    suitable = [sources for sources in pairs[:_MOST_CONSIDERED] if all(map(suits, sources))]
    for a, b in suitable[:_MOST_PAIRS]:
        offered = []
        if numbers(a).std() < 4 * numbers(b).std() < 16 * numbers(a).std():
            offered.append(Pair(a, b, "difference"))
        offered.append(Pair(a, b, "product"))
        if (numbers(b) > 0).all():
            offered.append(Pair(a, b, "ratio"))
        elif (numbers(a) > 0).all():
            offered.append(Pair(b, a, "ratio"))
        for pair in offered:
            yield pair.with_typical(sample.T[list(pair.sources)]), None


def _typical_values(sample: Floats) -> Floats | None:
    """Return equally likely values [source, value] of some cells [source, row], if they are enough.

    Gaps sort last, so a column with many of them gets its share of NaN.
    """
    operands = np.where(np.abs(sample) < _LARGEST, sample, np.nan)
    typical = np.array([band_means(cells) for cells in operands])
    return typical if typical.size else None


@kernel
def _combine(code: int, cells: Floats, out: Floats) -> None:
    for i in range(len(out)):
        a, b = _operand(cells[0, i]), _operand(cells[1, i])
        if code == _DIFFERENCE:
            out[i] = a - b
        elif code == _PRODUCT:
            out[i] = a * b
        else:
            out[i] = a / b if b else np.nan


@kernel
def _operand(x: float) -> float:
    if abs(x) < 1 / _LARGEST:
        return 0.0
    return x if abs(x) < _LARGEST else np.nan
