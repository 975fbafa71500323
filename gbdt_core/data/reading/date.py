"""The reading of a column of dates or times."""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.graph import Graph
from gbdt_core.compute.sql import Query
from gbdt_core.data.dates import iso_date
from gbdt_core.data.parsing import ParsedColumn, parse
from gbdt_core.data.reading.base import Findings, Reading, blank_in_onnx, blank_in_sql
from gbdt_core.data.table import RawColumn
from gbdt_core.data.zones import Zone


class DateReading(Reading[ParsedColumn]):
    """Reads dates and times as seconds since 1970.

    SQL takes the engine's own types and ISO 8601 text, and a graph takes the seconds themselves.
    """

    sql_options = frozenset({"missing_values", "missing_words", "date_order", "date_forms"})
    onnx_options = sql_options | {"timezone"}

    def parse(self, raw: RawColumn) -> ParsedColumn:
        return parse(raw, "datetime")

    def values(self, parsed: ParsedColumn, findings: Findings) -> Floats:
        self._blank_missing(parsed)
        if len(parsed.invalid):
            raise parsed.invalid_error()
        self._flag_other_zone(parsed, findings)
        self._flag_out_of_range(parsed.values, findings)
        return parsed.values

    def _flag_other_zone(self, parsed: ParsedColumn, findings: Findings) -> None:
        """Warn where only one of training and this table has named a zone, so hours may be off."""
        form = self.schema.date_forms.get(self.column.name)
        if form == "offset" and not parsed.raw.setting("timezone"):
            message = (
                "the time has no zone and is taken as UTC, but those in training had one. Add its "
                'offset, or set timezone, for example to "Asia/Tokyo".'
            )
            findings.flag("timezone_assumed", parsed.rows_in(Zone.NONE), message)
        elif form == "local":
            message = (
                "the time has an offset, but those in training had none and were taken as UTC. "
                "If they were local times, leave the offset out, or train again with timezone."
            )
            findings.flag("timezone_assumed", parsed.rows_in(Zone.OTHER), message)

    def _flag_out_of_range(self, values: Floats, findings: Findings) -> None:
        low = -np.inf if self.column.low is None else self.column.low
        high = np.inf if self.column.high is None else self.column.high
        if len(rows := np.flatnonzero((values < low) | (values > high))):
            message = (
                f"{iso_date(values[rows[0]])} is outside the training dates, {iso_date(low)} to "
                f"{iso_date(high)}. Trees do not carry a trend beyond them."
            )
            findings.flag("date_out_of_range", rows, message)

    def _write_sql(self, query: Query) -> str:
        cell = query.column(self.column.name)
        present = query.let(f"CASE WHEN NOT {self._sql_is_missing(query)} THEN {cell} END")
        seconds, _ = query.to_seconds(present)
        return blank_in_sql(query, seconds, self.missing_values.instants)

    def _write_onnx(self, graph: Graph) -> str:
        return blank_in_onnx(graph, self.column.name, self.missing_values.instants)
