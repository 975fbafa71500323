"""What the readings of all types of column share.

To add a reading option, give `Column` or `Schema` a field for it, and apply it in `parse` or in
`values`. A column that has the option is then refused by the exports, and takes no shortcut. Once
`_write_sql` gives the service's values with it, add its name to `sql_options`. Do likewise for
`onnx_options` and `shortcut_options`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from gbdt_core.codegen.graph import DOUBLE, Graph, no_onnx
from gbdt_core.codegen.sql import Query, no_sql
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.encoded import Encoded
from gbdt_core.data.parse.columns import ParsedColumn
from gbdt_core.data.parse.missing import MissingValues
from gbdt_core.data.reading.options import options_of
from gbdt_core.data.reading.spellings import in_usual_cases
from gbdt_core.data.schema import Column, Schema
from gbdt_core.data.table.cells import MISSING, map_texts, shown, take, text_of
from gbdt_core.data.table.raw import RawColumn, Table
from gbdt_core.data.text import Texts

Parsed = TypeVar("Parsed")

_PADDING = " \t\r\n\N{IDEOGRAPHIC SPACE}"
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"


@dataclass(slots=True)
class Findings:
    """Takes what a reading finds in a column besides its values, and adds it to the rows."""

    table: Table
    encoded: Encoded
    name: str
    position: int  # of the column, in the schema

    def flag(self, code: str, rows: Ints, message: str) -> None:
        """Add a warning about these rows, if there are any."""
        self.encoded.flag(self.table, code, self.name, rows, message)

    def keep_texts(self, texts: Texts) -> None:
        """Keep the column's texts, for a model that reads their words."""
        self.encoded.texts[self.position] = texts


class Reading(ABC, Generic[Parsed]):
    """Turns one column's cells into values, and writes the same steps as SQL and as ONNX.

    A value is a number, a level's position or seconds since 1970. A missing one is NaN, or NULL
    in SQL.
    """

    # The options with which the SQL, the graph and `plain_values` give the service's values.
    sql_options: ClassVar[frozenset[str]] = frozenset()
    onnx_options: ClassVar[frozenset[str]] = frozenset()
    shortcut_options: ClassVar[frozenset[str] | None] = None  # None if the type has no shortcut
    onnx_type: ClassVar[int] = DOUBLE  # of the graph's input

    def __init__(self, schema: Schema, column: Column) -> None:
        self.schema = schema
        self.column = column
        self.options = options_of(schema, column)
        allowed = self.shortcut_options
        # Whether a real number, or a level that is spelt exactly, needs no parsing and no check.
        self.is_plain = allowed is not None and self.options <= allowed

    @cached_property
    def missing_values(self) -> MissingValues:
        """The cells that mean missing in this column, besides those that do so in any."""
        found = [*self.column.missing_words, *map(text_of, self.column.missing_numbers)]
        return MissingValues([*self.schema.missing_values, *found])

    @cached_property
    def _missing_words(self) -> frozenset[str]:
        """The words, in lower case, that mean missing among this column's numbers or dates."""
        return MISSING | {word.lower() for word in self.column.missing_words}

    # In the service

    def plain_values(self, cells: Sequence[Any]) -> Iterable[Any]:
        """Return each cell's value if it needs no parsing, and else something that is no number.

        This is a shortcut, which is taken only if `is_plain`.
        """
        return cells

    @abstractmethod
    def parse(self, raw: RawColumn) -> Parsed:
        """Do what can be done before the table's other columns have been seen.

        If the result is a `ParsedColumn`, their evidence then resolves its ambiguous cells.
        """

    @abstractmethod
    def values(self, parsed: Parsed, findings: Findings) -> Floats:
        """Return the values [row] of what `parse` gave, or refuse a cell that has none."""

    def _blank_missing(self, parsed: ParsedColumn) -> None:
        """Make missing the words and the numbers that training found to stand for a gap."""
        if self.column.missing_words and len(parsed.invalid):
            cells = take(parsed.raw.cells, parsed.invalid)
            is_gap = map_texts(cells, lambda text: text.lower() in self._missing_words)
            parsed.invalid = parsed.invalid[~is_gap]
        if self.column.missing_numbers:
            is_gap = np.isin(parsed.values, self.column.missing_numbers)
            parsed.values = np.where(is_gap, np.nan, parsed.values)

    # In the exports

    def to_sql(self, query: Query) -> str:
        """Add the reading to a query and return the name of the value, or refuse to."""
        if unwritten := self.options - self.sql_options:
            raise no_sql(self._read_by(min(unwritten)))
        return query.let(self._write_sql(query))

    def to_onnx(self, graph: Graph) -> str:
        """Add the reading to a graph and return the name of the values [row, 1], or refuse to."""
        if unwritten := self.options - self.onnx_options:
            raise no_onnx(self._read_by(min(unwritten)))
        return self._write_onnx(graph)

    @abstractmethod
    def _write_sql(self, query: Query) -> str:
        """Return the expression of a row's value. A cell that it cannot read fails the query."""

    @abstractmethod
    def _write_onnx(self, graph: Graph) -> str:
        """Return the name of the values, as doubles. The input has the column's name."""

    def _read_by(self, option: str) -> str:
        return f"The model reads the column {shown(self.column.name)} by the option {option}"

    def _sql_text(self, query: Query) -> str:
        """Return the name of a cell's text, without its padding."""
        text = query.exact_text(query.column(self.column.name))
        spaced = f"replace({text}, {query.characters(_NO_BREAK_SPACE)}, ' ')"
        return query.let(f"trim({spaced}, {query.characters(_PADDING)})")

    def _sql_is_missing(self, query: Query) -> str:
        """Return the condition that a cell's text means missing, among numbers or dates."""
        text = self._sql_text(query)
        words = filter(query.can_hold, self._missing_words)
        is_usual = query.is_in(f"lower({text})", map(query.text, sorted(words)))
        # Not every engine knows the lower case of letters beyond ASCII.
        foreign = (word for word in self.column.missing_words if not word.isascii())
        texts = self.missing_values.texts.union(in_usual_cases(foreign))
        listed = sorted(filter(query.can_hold, texts))
        if not listed:
            return is_usual
        return f"({is_usual} OR {query.is_in(text, map(query.text, listed))})"


def blank_in_sql(query: Query, value: str, numbers: Sequence[float]) -> str:
    """Return an expression that is NULL where a value is one of these numbers, and else is it."""
    if not numbers:
        return value
    name = query.let(value)
    return f"CASE WHEN NOT {query.is_in(name, map(query.number, numbers))} THEN {name} END"


def blank_in_onnx(graph: Graph, values: str, numbers: Sequence[float]) -> str:
    """Return the name of some values in which these numbers are NaN."""
    for number in numbers:
        values = graph.add("Where", graph.add("Equal", values, number), float("nan"), values)
    return values
