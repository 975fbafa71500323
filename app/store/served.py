"""What models have served: counts by day, and the predictions that wait for their outcomes."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from app.settings import Settings
from app.store.database import Database
from app.store.tables import kept_predictions as kept
from app.store.tables import models, served_days
from gbdt_core.compute.arrays import Ints

_BATCH = 5_000  # rows in one transaction, so that no other writer waits long
_DAY = 86_400


class Kept(NamedTuple):
    """A prediction that was made with a row's id."""

    model_id: str
    served_at: float
    has_outcome: bool


def day_of(seconds: float) -> str:
    """Return the date in UTC of a time in seconds since 1970."""
    return datetime.fromtimestamp(seconds, UTC).date().isoformat()


class Served:
    """The operations on both tables. A write for a model that has been deleted does nothing."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings

    def add_counts(
        self, model_id: str, day: str, counts: Ints, summarise: Callable[[Ints], dict[str, Any]]
    ) -> None:
        """Add histograms to those of a day, and store what `summarise` says of their sum."""
        own = (served_days.c.model_id == model_id) & (served_days.c.day == day)
        with self._database.writing() as connection:
            if _exists(connection, model_id):
                total = counts + np.array(
                    connection.scalar(select(served_days.c.counts).where(own)) or 0
                )
                connection.execute(delete(served_days).where(own))
                row = {
                    "model_id": model_id,
                    "day": day,
                    "counts": total.tolist(),
                    "summary": summarise(total),
                }
                connection.execute(insert(served_days).values(row))

    def counts(self, model_id: str, since: date, until: date) -> list[tuple[str, Ints]]:
        """Return each day between these two, both included, with its histograms."""
        query = select(served_days.c.day, served_days.c.counts).where(
            served_days.c.model_id == model_id, served_days.c.day.between(str(since), str(until))
        )
        with self._database.reading() as connection:
            return [
                (day, np.array(counts)) for day, counts in connection.execute(query.order_by("day"))
            ]

    def todays_summaries(self, most: int) -> dict[str, dict[str, Any]]:
        """Return today's summaries of the models that have served most, by their ids."""
        query = select(served_days.c.model_id, served_days.c.summary)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(served_days.c.day == day_of(time.time()))).all()
        return {
            row.model_id: row.summary
            for row in sorted(rows, key=lambda row: -row.summary["n_rows"])[:most]
        }

    def keep(self, model_id: str, served_at: float, raw_by_id: Mapping[str, list[float]]) -> None:
        """Keep some rows' raw scores, in place of any earlier ones with the same ids."""
        for ids in _batches(list(raw_by_id)):
            rows = [
                {"model_id": model_id, "row_id": i, "served_at": served_at, "raw": raw_by_id[i]}
                for i in ids
            ]
            with self._database.writing() as connection:
                if _exists(connection, model_id):
                    connection.execute(
                        delete(kept).where(kept.c.model_id == model_id, kept.c.row_id.in_(ids))
                    )
                    connection.execute(insert(kept), rows)

    def find(self, model_ids: Sequence[str], row_ids: Sequence[str]) -> dict[str, Kept]:
        """Return, by row id, the latest prediction that any of these models has kept."""
        fields = kept.c.row_id, kept.c.model_id, kept.c.served_at, kept.c.outcome.is_not(None)
        query, found = (
            select(*fields).where(kept.c.model_id.in_(model_ids)).order_by(kept.c.served_at),
            {},
        )
        with self._database.reading() as connection:
            for ids in _batches(row_ids):
                for row in connection.execute(query.where(kept.c.row_id.in_(ids))):
                    found[row.row_id] = Kept._make(row[1:])
        return found

    def set_outcomes(self, model_id: str, by_id: Mapping[str, dict[str, Any]]) -> None:
        """Join outcomes to the predictions with these row ids."""
        change = update(kept).where(kept.c.model_id == model_id, kept.c.row_id == bindparam("id"))
        for ids in _batches(list(by_id)):
            with self._database.writing() as connection:
                connection.execute(change, [{"id": each, "outcome": by_id[each]} for each in ids])

    def outcomes(self, model_id: str, since: date, until: date, most: int) -> list[tuple[Any, Any]]:
        """Return the raw scores and the outcomes of the latest rows served between these days."""
        first, last = (_DAY * (day - date(1970, 1, 1)).days for day in (since, until))
        query = select(kept.c.raw, kept.c.outcome).where(
            kept.c.model_id == model_id,
            kept.c.outcome.is_not(None),
            kept.c.served_at >= float(first),
            kept.c.served_at < float(last + _DAY),
        )
        with self._database.reading() as connection:
            return [
                (row.raw, row.outcome)
                for row in connection.execute(query.order_by(kept.c.served_at.desc()).limit(most))
            ]

    def delete_old(self) -> None:
        """Delete what is past its retention, and each model's oldest predictions beyond the cap."""
        settings, now = self._settings, time.time()
        is_old = served_days.c.day <= str(
            datetime.now(UTC).date() - timedelta(settings.monitor_days)
        )
        with self._database.reading() as connection:
            stale = [delete(served_days).where(is_old)] * bool(
                connection.scalar(select(served_days.c.day).where(is_old).limit(1))
            )
            for model_id in connection.scalars(select(kept.c.model_id).distinct()).all():
                own = kept.c.model_id == model_id
                ids = select(kept.c.row_id).where(own)
                newest_first = ids.order_by(kept.c.served_at.desc(), kept.c.row_id.desc())
                expired = ids.where(kept.c.served_at < now - _DAY * settings.kept_prediction_days)
                found = {
                    *connection.scalars(newest_first.offset(settings.max_kept_predictions)),
                    *connection.scalars(expired),
                }
                stale += [
                    delete(kept).where(own, kept.c.row_id.in_(batch))
                    for batch in _batches(list(found))
                ]
        for statement in stale:
            with self._database.writing() as connection:
                connection.execute(statement)


def _exists(connection: Connection, model_id: str) -> bool:
    return connection.scalar(select(models.c.id).where(models.c.id == model_id)) is not None


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
