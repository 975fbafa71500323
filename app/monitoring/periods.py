"""The calendar of `/monitor`: its periods, and the days on which each model held an alias."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Literal, NamedTuple

from app.store.aliases import Move

Period = Literal["day", "week", "month"]


class Days(NamedTuple):
    """The days from the first to the last, both included. They are counted in UTC."""

    first: date
    last: date

    def holds(self, day: date) -> bool:
        """Say whether a day is one of these."""
        return self.first <= day <= self.last


def period_of(day: date, period: Period) -> Days:
    """Return the period that a day falls in. A week starts on Monday."""
    if period == "day":
        return Days(day, day)
    if period == "week":
        monday = day - timedelta(day.weekday())
        return Days(monday, monday + timedelta(6))
    first = day.replace(day=1)
    next_first = (first + timedelta(31)).replace(day=1)
    return Days(first, next_first - timedelta(1))


def days_under_alias(history: Sequence[Move], asked: Days) -> dict[str, list[Days]]:
    """Return, by model id, those of the `asked` days on which the model held an alias.

    `history` has the latest move first, and the answer has the latest model last. Rows are counted
    by model and day, so the day of a move belongs to both models. The first model also keeps the
    days before it got the alias.
    """
    moves = history[::-1]
    changes = [date.fromisoformat(move.set_at[:10]) for move in moves[1:]]
    spans: dict[str, list[Days]] = defaultdict(list)
    for move, first, last in zip(moves, [date.min, *changes], [*changes, date.max], strict=True):
        span = Days(max(first, asked.first), min(last, asked.last))
        if span.first <= span.last:
            earlier = spans.pop(move.model_id, [])
            spans[move.model_id] = [*earlier, span]
    return dict(spans)
