"""Days within months, and the *anchors* that pick one in each, such as its last working day."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gbdt_core.compute.arrays import Floats, Ints

DAY = 86_400

Dates: TypeAlias = NDArray[np.datetime64]
# A digit for each day from Monday on, which is 1 if that day counts. NumPy calls it a weekmask.
Weekdays = Annotated[str, Field(pattern="^0*1[01]*$", min_length=7, max_length=7)]
EVERY_DAY = "1111111"
MONDAY_TO_FRIDAY = "1111100"


@dataclass(frozen=True)
class Anchor:
    """The `nth` of a month's days that fall on the `weekdays`. From the end, the last is -1."""

    nth: Annotated[int, Field(ge=-31, le=31)]
    weekdays: Weekdays = EVERY_DAY
    # Where the day goes if it falls on a weekend, as a payday does. It stays within its month.
    roll: Literal["modifiedfollowing", "modifiedpreceding"] | None = None

    def days_in(self, months: Dates) -> Dates:
        """Return the day in each of some months. A month that is too short gives its last."""
        lasts = np.busday_offset(last_days(months), 0, "backward", self.weekdays)
        if self.nth < 0:
            days = np.busday_offset(lasts, self.nth + 1, weekmask=self.weekdays)
        else:
            firsts = months.astype("M8[D]")
            days = np.minimum(
                np.busday_offset(firsts, self.nth - 1, "forward", self.weekdays), lasts
            )
        return np.asarray(days if self.roll is None else np.busday_offset(days, 0, self.roll))


MONTH_END = Anchor(-1)


def best_anchor(days: Dates) -> tuple[Anchor, float]:
    """Return the simplest of the anchors that pick most of some days, and the share it picks."""
    distinct, counts = np.unique(days, return_counts=True)
    months = distinct.astype("M8[M]")
    picked = [counts[anchor.days_in(months) == distinct].sum() for anchor in _usual_anchors()]
    return _usual_anchors()[int(np.argmax(picked))], float(max(picked) / len(days))


@cache
def _usual_anchors() -> list[Anchor]:
    """Return the anchors that calendars use, the simplest first."""
    anchors = [MONTH_END, *(Anchor(nth) for nth in range(1, 31))]
    for working_week in (MONDAY_TO_FRIDAY, "1111110", "1111001"):
        anchors += [Anchor(-1, working_week), Anchor(1, working_week)]
    for weekday in range(7):
        only_that_day = "".join("1" if day == weekday else "0" for day in range(7))
        anchors += [Anchor(nth, only_that_day) for nth in (-1, 1, 2, 3, 4)]
    for nth in range(2, 31):
        anchors += [Anchor(nth, roll="modifiedpreceding"), Anchor(nth, roll="modifiedfollowing")]
    anchors += [Anchor(-nth) for nth in range(2, 8)]
    anchors += [Anchor(nth, MONDAY_TO_FRIDAY) for nth in (*range(2, 16), *range(-2, -8, -1))]
    return anchors


def days_of(seconds: Floats) -> Dates:
    """Return the day in which each of some local times lies."""
    return (seconds // DAY).astype(np.int64).astype("M8[D]")


def weekdays_of(seconds: Floats) -> Ints:
    """Return the day of the week of some local times, from 0 for Monday."""
    return ((seconds // DAY).astype(np.int64) + 3) % 7  # 1 January 1970 was a Thursday


def last_days(months: Dates) -> Dates:
    """Return the last day of each of some months."""
    next_firsts = (months + np.timedelta64(1, "M")).astype("M8[D]")
    return np.asarray(next_firsts - np.timedelta64(1, "D"))


def days_gone(days: Dates) -> Ints:
    """Return how far each day lies after the first of its month."""
    return np.asarray(days - days.astype("M8[M]").astype("M8[D]")).astype(np.int64)


def days_left(days: Dates) -> Ints:
    """Return how far each day lies before the last of its month."""
    return (last_days(days.astype("M8[M]")) - days).astype(np.int64)
