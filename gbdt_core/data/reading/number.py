"""The reading of a column of numbers."""

import numpy as np

from gbdt_core.codegen.graph import INT64, Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats
from gbdt_core.data.parse.columns import ParsedColumn, parse
from gbdt_core.data.parse.symbols import PERCENT
from gbdt_core.data.reading.base import Findings, Reading, blank_in_onnx, blank_in_sql
from gbdt_core.data.table.cells import TRUTH, map_texts, take
from gbdt_core.data.table.raw import RawColumn

# These say how a number is written as text, so they do not bear on a real number.
_OF_TEXT = frozenset({"is_flag", "missing_words", "decimal", "units", "currencies"})
_MAX_FRACTION = 2.0  # in training, of a column that `is_fraction`


class NumberReading(Reading[ParsedColumn]):
    """Reads numbers as they were written in training. A boolean among them is 0 or 1."""

    sql_options = _OF_TEXT | {"percent_columns", "missing_values", "missing_numbers"}
    onnx_options = _OF_TEXT | {"percent_columns", "missing_values", "missing_numbers"}
    shortcut_options = _OF_TEXT | {"missing_values"}  # the whole table is blanked beforehand

    def parse(self, raw: RawColumn) -> ParsedColumn:
        return parse(raw, "number")

    def values(self, parsed: ParsedColumn, findings: Findings) -> Floats:
        self._blank_missing(parsed)
        if len(parsed.invalid):
            self._read_truth_values(parsed)
        if len(parsed.invalid):
            raise parsed.invalid_error()
        self._check_percents(parsed)
        return parsed.values

    @property
    def _truth_values(self) -> dict[str, bool]:
        """The words, in lower case, that count as 1 or 0."""
        return TRUTH if self.column.is_flag else {"true": True, "false": False}

    def _read_truth_values(self, parsed: ParsedColumn) -> None:
        """Give a value to each invalid cell that is a truth value."""
        rows, truth = parsed.invalid, self._truth_values
        cells = take(parsed.raw.cells, rows)
        parsed.values[rows] = map_texts(cells, lambda text: truth.get(text.lower(), np.nan))
        parsed.invalid = rows[np.isnan(parsed.values[rows])]

    def _check_percents(self, parsed: ParsedColumn) -> None:
        """Refuse a percent in a column whose training numbers were neither that nor fractions."""
        if parsed.has_percent and parsed.raw.symbol is None and not self.column.is_fraction:
            problem = (
                "{} would be read as a fraction, but in training this column had no percent signs. "
                "Write the number as it was written then."
            )
            raise parsed.raw.error("ambiguous_number", int(parsed.symbols[PERCENT][0]), problem)

    def _write_sql(self, query: Query) -> str:
        cell = query.column(self.column.name)
        text = self._sql_text(query)
        words = [
            (query.text(word), query.number(float(value)))
            for word, value in self._truth_values.items()
        ]
        has_percents = "percent_columns" in self.options
        number = query.to_number(cell, text)
        if has_percents:
            # Moving the exponent rounds once, as the service does.
            fraction = f"(trim(substr({text}, 1, length({text}) - 1)) || 'e-2')"
            percent = query.to_number(fraction, fraction)
            number = f"CASE WHEN {_is_percent(text)} THEN {percent} ELSE {number} END"
        value = query.case(f"lower({text})", words, number)
        present = f"CASE WHEN NOT {self._sql_is_missing(query)} THEN {value} END"
        if self.schema.notation.get("decimal") == ",":
            present = _refuse_thousands(query, query.let(present), cell, text)
        value = blank_in_sql(query, present, self.missing_values.numbers)
        return _refuse_bare_percents(query, query.let(value), text) if has_percents else value

    def _write_onnx(self, graph: Graph) -> str:
        values = blank_in_onnx(graph, self.column.name, self.missing_values.numbers)
        if "percent_columns" not in self.options or not self.column.is_fraction:
            return values
        # A graph takes no "150%", so only a number beyond all of training's is taken for a slip.
        problem = f"{self.column.name} is in percents, so give 5% as 0.05"
        return _fail_where(graph, graph.add("Greater", values, _MAX_FRACTION), values, problem)


def _fail_where(graph: Graph, condition: str, values: str, problem: str) -> str:
    """Return the name of some values, but stop the graph's run if the condition holds for any.

    ONNX has no assertion. So this reads past the end of a table, in a node whose name says the
    problem, which runtimes put in their error.
    """
    zero = graph.add("Gather", np.zeros(1), graph.add("Cast", condition, to=INT64), name=problem)
    return graph.add("Add", values, zero)


def _is_percent(text: str) -> str:
    return f"substr({text}, length({text})) = '%'"


def _refuse_thousands(query: Query, value: str, cell: str, text: str) -> str:
    """Fail the query on a text such as 1.234, in which training's point grouped thousands."""
    point = query.position(text, "'.'")
    has_group = f"{point} BETWEEN 2 AND 5 AND {point} = length({text}) - 3"
    is_doubtful = f"{query.is_text(cell)} AND {has_group} AND abs({value}) BETWEEN 1 AND 1000"
    failure = query.fail("sure to have a decimal point, so store it as a number", text)
    return f"CASE WHEN {is_doubtful} THEN {failure} ELSE {value} END"


def _refuse_bare_percents(query: Query, value: str, text: str) -> str:
    """Fail the query on a number among percents that has no sign and is not plainly a fraction."""
    is_doubtful = f"abs({value}) > 1 AND NOT {_is_percent(text)}"
    failure = query.fail("a percent such as 5% or 0.05", text)
    return f"CASE WHEN {is_doubtful} THEN {failure} ELSE {value} END"
