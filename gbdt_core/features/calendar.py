"""The parts of a date as inputs, so that trees can learn daily, weekly and yearly patterns."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gbdt_core.codegen.graph import DOUBLE, INT64, Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.jit import kernel
from gbdt_core.data import Column
from gbdt_core.data.parse.zones import is_zone, offsets_by_instant, to_local
from gbdt_core.features.base import Fitted, StoredInput, TrainingRows, Transform

HOUR, WEEKDAY, DAY, MONTH, DAY_OF_YEAR = range(5)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_MAX_SECONDS = 2.0**53  # a date beyond this has no parts
# A part holds for so many seconds, and repeats after so many steps. The Gregorian calendar repeats
# every 400 years.
_CYCLES = {"hour": (3_600, 24), "weekday": (86_400, 7)}
_GREGORIAN = (86_400, 146_097)


class _StoredPart(StoredInput):
    zone: str | None = None


class CalendarPart(Transform):
    """One part of a date in local time, as a whole number.

    `hour` runs from 0 to 23, and `weekday` from 0 for Monday to 6. The others count from 1.
    `zone` is the `calendar_zone` of the column's style.
    """

    kinds = ("hour", "weekday", "day", "month", "day_of_year")
    part: str

    def __init__(self, source: int, part: str, zone: str | None = None) -> None:
        self.sources = (source,)
        self.part = part
        self.zone = zone
        self._code = self.kinds.index(part)

    def transform(self, cells: Floats) -> Floats:
        local_times = cells[0] if self.zone is None else to_local(cells[0], self.zone)
        return self._parts_of(local_times)

    def _parts_of(self, local_times: Floats) -> Floats:
        parts = np.empty(len(local_times))
        _calendar_parts(self._code, local_times, parts)
        return parts

    def fits(self, *columns: Column) -> bool:
        return columns[0].type == "datetime"

    def name(self, *names: str) -> str:
        return f"{self.part.replace('_', ' ')} of {names[0]}"

    def show(self, threshold: float) -> str:
        """Name the first whole value that goes right."""
        first = math.ceil(max(-1, min(threshold, 367)))
        if self.part == "weekday" and 0 <= first < 7:
            return _WEEKDAYS[first]
        if self.part == "month" and 1 <= first <= 12:
            return _MONTHS[first - 1]
        return str(first)

    def to_stored(self) -> dict[str, Any]:
        return dict(_StoredPart(source=self.sources[0], kind=self.part, zone=self.zone))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = _StoredPart.model_validate(stored)
        if entry.zone is not None and not is_zone(entry.zone):
            raise ValueError("the zone of an input is unknown")
        return cls(entry.source, entry.kind, entry.zone)

    def to_onnx(self, graph: Graph, *columns: str) -> str:
        """Look the part up in a table of one whole cycle, which is exact for any date."""
        [seconds] = columns
        if self.zone is not None:
            offsets = graph.step_function(seconds, *offsets_by_instant(self.zone))
            seconds = graph.add("Add", seconds, offsets)
        step, n_steps = _CYCLES.get(self.part, _GREGORIAN)
        parts = self._parts_of(np.arange(0, n_steps * step, step, dtype=np.float64))
        known = graph.add("Less", graph.add("Abs", seconds), _MAX_SECONDS)
        whole = graph.add("Floor", graph.add("Where", known, seconds, 0.0))
        in_cycle = graph.add("Mod", graph.add("Cast", whole, to=INT64), step * n_steps)
        part = graph.add("Gather", parts.astype(np.int16), graph.add("Div", in_cycle, step))
        return graph.add("Where", known, graph.add("Cast", part, to=DOUBLE), np.nan)

    def to_sql(self, query: Query, *columns: str) -> str:
        [seconds] = columns
        if self.zone is not None:
            offsets = query.step_function(seconds, *offsets_by_instant(self.zone))
            seconds = query.let(f"{seconds} + {offsets}")
        known = f"abs({seconds}) < {query.number(_MAX_SECONDS)}"
        return f"CASE WHEN {known} THEN {query.date_part(self.part, seconds)} END"


def fit_calendar_parts(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer every part of every date that is not `monotone`, since a part rises and falls."""
    schema = rows.data.schema
    for position, column in enumerate(schema.columns):
        if column.type == "datetime" and not rows.monotone[position]:
            zone = schema.date_style(column.name).calendar_zone
            for part in CalendarPart.kinds:
                yield CalendarPart(position, part, zone), None


@kernel
def _calendar_parts(part: int, seconds: Floats, out: Floats) -> None:
    for i in range(len(seconds)):
        known = abs(seconds[i]) < _MAX_SECONDS
        out[i] = _calendar_part(part, int(np.floor(seconds[i]))) if known else np.nan


@kernel
def _calendar_part(part: int, seconds: int) -> int:
    """Return one part of a local time, which is given in seconds since 1970."""
    days = seconds // 86_400
    if part == HOUR:
        return seconds % 86_400 // 3_600
    if part == WEEKDAY:
        return (days + 3) % 7  # 1 January 1970 was a Thursday
    # Count from 1 March 2000. A leap day then ends its year, its 4 years and its 400 years.
    days = (days - 11_017) % 146_097
    century = min(days // 36_524, 3)
    days -= century * 36_524
    olympiad, days = divmod(days, 1_461)
    year = min(days // 365, 3)
    days -= year * 365
    months = (5 * days + 2) // 153  # from March, every five months have 153 days
    if part == DAY:
        return days - (153 * months + 2) // 5 + 1
    if part == MONTH:
        return (months + 2) % 12 + 1
    if months >= 10:  # January or February
        return days - 305
    follows_leap_day = year == 0 and (olympiad > 0 or century == 0)
    return days + (61 if follows_leap_day else 60)
