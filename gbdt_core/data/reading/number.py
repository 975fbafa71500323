"""The reading of a column of numbers."""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.graph import Graph
from gbdt_core.compute.sql import Query
from gbdt_core.data.cells import TRUTH, map_texts, take
from gbdt_core.data.parsing import ParsedColumn, parse
from gbdt_core.data.reading.base import Findings, Reading, blank_in_onnx, blank_in_sql
from gbdt_core.data.symbols import PERCENT
from gbdt_core.data.table import RawColumn

# These say how a number is written as text, so they do not bear on a real number.
_OF_TEXT = frozenset({"is_flag", "missing_words", "decimal", "units", "currencies"})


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
        text = self._sql_text(query)
        words = [
            (query.text(word), query.number(float(value)))
            for word, value in self._truth_values.items()
        ]
        number = query.to_number(query.column(self.column.name), text)
        value = query.case(f"lower({text})", words, number)
        present = f"CASE WHEN NOT {self._sql_is_missing(query)} THEN {value} END"
        return blank_in_sql(query, present, self.missing_values.numbers)

    def _write_onnx(self, graph: Graph) -> str:
        return blank_in_onnx(graph, self.column.name, self.missing_values.numbers)
