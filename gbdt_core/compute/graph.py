"""A graph of ONNX operators, kept as plain lists so that building one needs no ONNX library.

Objectives and feature transforms describe themselves with it, and `model/formats/onnx.py` turns
it into a file.
"""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np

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
