"""The reading of a column of dates or times."""

import numpy as np

from gbdt_core.codegen.graph import Graph, no_onnx
from gbdt_core.codegen.sql import Query, no_sql
from gbdt_core.compute.arrays import Floats
from gbdt_core.data.parse.columns import ParsedColumn, check_date_order, parse
from gbdt_core.data.parse.periods import from_digits
from gbdt_core.data.reading.base import Findings, Reading, blank_in_onnx, blank_in_sql
from gbdt_core.data.reading.date_sql import read_dates
from gbdt_core.data.table.cells import shown
from gbdt_core.data.table.raw import RawColumn

_OF_MANY_ZONES = "The model reads each time in the column {} by its own offset from UTC"


class DateReading(Reading[ParsedColumn]):
    """Reads dates and times as seconds since 1970.

    SQL takes the engine's own types and ISO 8601 text, and a graph takes the seconds themselves.
    """

    sql_options = frozenset({"missing_values", "missing_words", "date_order", "date_forms"})
    sql_options |= {"date_styles", "timezone", "latest_year"}
    onnx_options = sql_options

    def parse(self, raw: RawColumn) -> ParsedColumn:
        parsed = parse(raw, "datetime")
        check_date_order(parsed)
        return parsed

    def values(self, parsed: ParsedColumn, findings: Findings) -> Floats:
        self._blank_missing(parsed)
        if len(parsed.invalid):
            raise parsed.invalid_error()
        self._check_zones(parsed)
        self._flag_out_of_range(parsed.values, findings)
        return parsed.values

    def _check_zones(self, parsed: ParsedColumn) -> None:
        """Refuse a time with no zone if the model knows only that those of training had one."""
        had_offsets = self.schema.date_forms.get(self.column.name) == "offset"
        if not had_offsets or parsed.raw.setting("timezone"):
            return
        rows = np.setdiff1d(np.flatnonzero(~np.isnan(parsed.values)), parsed.zoned_rows())
        if len(rows):
            problem = (
                "{} has no zone, but the times in training had one. Add its offset, or set "
                'timezone, for example to "Asia/Tokyo".'
            )
            raise parsed.raw.error("ambiguous_date", int(rows[0]), problem)

    def _flag_out_of_range(self, values: Floats, findings: Findings) -> None:
        low = -np.inf if self.column.low is None else self.column.low
        high = self.column.high
        if high is None or self.column.name in self.schema.open_ended:
            high = np.inf
        if len(rows := np.flatnonzero((values < low) | (values > high))):
            message = "the date is outside the training dates, and counts as the nearer end."
            findings.flag("date_out_of_range", rows, message)

    def _write_sql(self, query: Query) -> str:
        style = self.schema.date_style(self.column.name)
        name = shown(self.column.name)
        if style.own_offsets and style.zone is None:
            raise no_sql(_OF_MANY_ZONES.format(name), "Train it with timezone.")
        cell = query.column(self.column.name)
        present = query.let(f"CASE WHEN NOT {self._sql_is_missing(query)} THEN {cell} END")
        holds_days = self.schema.date_forms.get(self.column.name) == "days"
        timezone = None if holds_days else self.schema.notation.get("timezone")
        value, written = read_dates(query, present, style, timezone)
        listed = self.missing_values.instants
        if style.digits is not None:
            spelt = from_digits(np.array(self.missing_values.numbers), style.digits)
            listed = [*listed, *spelt[~np.isnan(spelt)].tolist()]
        if not listed:
            return value
        return f"CASE WHEN {blank_in_sql(query, written, listed)} IS NOT NULL THEN {value} END"

    def _write_onnx(self, graph: Graph) -> str:
        style = self.schema.date_style(self.column.name)
        name = shown(self.column.name)
        if style.own_offsets and style.zone is None:
            raise no_onnx(_OF_MANY_ZONES.format(name), "Train it with timezone.")
        if style.digits is not None:  # a graph could not tell such a number from seconds
            reason = f"The model reads the numbers in the column {name} as dates"
            raise no_onnx(reason, 'Train it on ISO 8601 dates, or with that column as a "number".')
        return blank_in_onnx(graph, self.column.name, self.missing_values.instants)
