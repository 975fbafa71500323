"""A graph of ONNX operators, kept as plain lists so that building one needs no ONNX library.

Objectives and feature transforms describe themselves with it, and `model/formats/onnx.py` turns
it into a file.
"""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.errors import GBDTError

ML = "ai.onnx.ml"  # the domain of the operators for trees and labels
INT64, STRING, DOUBLE = 7, 8, 11  # ONNX's codes for these types


def no_onnx(reason: str, remedy: str = "Export it as json.") -> GBDTError:
    """Return the refusal of a model that an ONNX graph cannot express."""
    return GBDTError("unsupported_model", f"{reason}, so it cannot be exported as ONNX. {remedy}")


class Graph:
    """Collects operators, constants and outputs, under names that differ from those in `taken`."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self.constants: dict[str, np.ndarray[Any, Any]] = {}
        self.outputs: list[tuple[str, np.dtype[Any], int | None]] = []
        self._taken = set(taken)
        self._serial = count()

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Apply an operator to names or to constants, and return the name of its result."""
        result = self._name(f"{operator}_{next(self._serial)}")
        results = [result, self._name(f"{result}_indices")] if operator == "TopK" else [result]
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self.nodes.append((operator, names, results, attributes))
        return result

    def look_up(self, positions: str, values: np.ndarray[Any, Any]) -> str:
        """Return the name of the `values` at some positions, which are doubles. NaN is the last."""
        known = self.add("Where", self.add("IsNaN", positions), len(values) - 1.0, positions)
        return self.add("Gather", values, self.add("Cast", known, to=INT64))

    def step_function(self, x: str, edges: Floats, values: Floats) -> str:
        """Return the name of `values` [edge + 1] at the count of rising `edges` up to each x.

        It is a binary search, with one operator of each kind for every bit of that count.
        """
        n_bits = len(edges).bit_length()
        padded = np.full(2**n_bits, np.nan)  # no number is at or above these
        padded[1 : len(edges) + 1] = edges
        position: Any = np.zeros((1, 1), np.int64)
        for bit in reversed(range(n_bits)):
            further = self.add("Add", position, np.int64(2**bit))
            is_reached = self.add("GreaterOrEqual", x, self.add("Gather", padded, further))
            position = self.add("Where", is_reached, further, position)
        return self.add("Gather", values, position)

    def output(self, name: str, source: str, dtype: Any, width: int | None = None) -> None:
        """Make `source` an output of the graph, shaped [row], or [row, width]."""
        self.nodes.append(("Identity", [source], [self._name(name)], {}))
        self.outputs.append((self._name(name), np.dtype(dtype), width))

    def _constant(self, value: Any) -> str:
        name = self._name(f"constant_{next(self._serial)}")
        self.constants[name] = np.asarray(value)
        return name

    def _name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        return wanted
