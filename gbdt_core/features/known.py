"""Whether a number is one of those that training saw. It tells a known id from a new one."""

from typing import Any, Self

import numpy as np

from gbdt_core.codegen.graph import Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Column
from gbdt_core.features.base import StoredInput, Transform


class IsKnown(Transform):
    """1 for a cell that is among the `known` numbers, which rise, and 0 for any other or a gap."""

    kinds = ("is_known",)

    def __init__(self, source: int, known: Floats) -> None:
        self.sources = (source,)
        self.known = known

    def transform(self, cells: Floats) -> Floats:
        nearest = np.searchsorted(self.known, cells[0]).clip(max=len(self.known) - 1)
        return np.asarray(self.known[nearest] == cells[0], np.float64)

    def fits(self, *columns: Column) -> bool:
        return columns[0].type == "number"

    def name(self, *names: str) -> str:
        return f"is_known({names[0]})"

    def to_stored(self) -> dict[str, Any]:
        return dict(StoredInput(source=self.sources[0], kind="is_known", lookup=self.known))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = StoredInput.model_validate(stored)
        known = entry.lookup
        if known is None or not len(known) or not np.isfinite(known).all():
            raise ValueError("the known values of an input are not numbers")
        return cls(entry.source, np.unique(known))

    def to_onnx(self, graph: Graph, *columns: str) -> str:
        """Write it as a step function, which rises at each number and falls just above it."""
        edges = np.column_stack([self.known, np.nextafter(self.known, np.inf)]).ravel()
        heights = np.arange(len(edges) + 1) % 2
        return graph.step_function(columns[0], edges, heights.astype(np.float64))

    def to_sql(self, query: Query, *columns: str) -> str:
        is_known = query.is_in(columns[0], map(query.number, self.known.tolist()))
        return f"CASE WHEN {is_known} THEN 1 ELSE 0 END"
