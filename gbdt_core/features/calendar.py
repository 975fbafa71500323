"""The parts of a date as inputs, so that trees can learn daily, weekly and yearly patterns."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.graph import DOUBLE, INT64, Graph
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.sql import Query
from gbdt_core.data import Column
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


class CalendarPart(Transform):
    """One part of a date in UTC, as a whole number.

    `hour` runs from 0 to 23, and `weekday` from 0 for Monday to 6. The others count from 1.
    """

    kinds = ("hour", "weekday", "day", "month", "day_of_year")
    part: str

    def __init__(self, source: int, part: str) -> None:
        self.sources, self.part, self._code = (source,), part, self.kinds.index(part)

    def transform(self, columns: Floats) -> Floats:
        parts = np.empty(len(columns[0]))
        _calendar_parts(self._code, columns[0], parts)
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
        return _MONTHS[first - 1] if self.part == "month" and 1 <= first <= 12 else str(first)

    def to_stored(self) -> dict[str, Any]:
        return dict(StoredInput(source=self.sources[0], kind=self.part))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = StoredInput.model_validate(stored)
        return cls(entry.source, entry.kind)

    def to_onnx(self, graph: Graph, *columns: str) -> str:
        """Look the part up in a table of one whole cycle, which is exact for any date."""
        [seconds], (step, n_steps) = columns, _CYCLES.get(self.part, _GREGORIAN)
        parts = self.transform(np.arange(0, n_steps * step, step, dtype=np.float64)[None])
        known = graph.add("Less", graph.add("Abs", seconds), _MAX_SECONDS)
        whole = graph.add("Floor", graph.add("Where", known, seconds, 0.0))
        in_cycle = graph.add("Mod", graph.add("Cast", whole, to=INT64), step * n_steps)
        part = graph.add("Gather", parts.astype(np.int16), graph.add("Div", in_cycle, step))
        return graph.add("Where", known, graph.add("Cast", part, to=DOUBLE), np.nan)

    def to_sql(self, query: Query, *columns: str) -> str:
        known = f"abs({columns[0]}) < {query.number(_MAX_SECONDS)}"
        return f"CASE WHEN {known} THEN {query.date_part(self.part, columns[0])} END"


def fit_calendar_parts(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer every part of every date that is not `monotone`, since a part rises and falls."""
    for position, column in enumerate(rows.data.schema.columns):
        if column.type == "datetime" and not rows.monotone[position]:
            yield from ((CalendarPart(position, part), None) for part in CalendarPart.kinds)


@kernel
def _calendar_parts(part: int, seconds: Floats, out: Floats) -> None:
    for i in range(len(seconds)):
        known = abs(seconds[i]) < _MAX_SECONDS
        out[i] = _calendar_part(part, int(np.floor(seconds[i]))) if known else np.nan


@kernel
def _calendar_part(part: int, seconds: int) -> int:
    days = seconds // 86_400
    if part == HOUR:
        return seconds % 86_400 // 3_600
    if part == WEEKDAY:
        return (days + 3) % 7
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
    if months >= 10:
        return days - 305
    return days + (61 if year == 0 and (olympiad > 0 or century == 0) else 60)
