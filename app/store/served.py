"""What models have served, as histograms for each day."""

import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, insert, select

from app.settings import Settings
from app.store.database import Database
from app.store.tables import models, served_days
from gbdt_core.compute.arrays import Ints


def day_of(seconds: float) -> str:
    """Return the date in UTC of a time in seconds since 1970."""
    return datetime.fromtimestamp(seconds, UTC).date().isoformat()


class Served:
    """The operations on the counts. A write for a model that has been deleted does nothing."""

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

    def delete_old(self) -> None:
        """Delete the days that are past their retention."""
        last_day = datetime.now(UTC).date() - timedelta(self._settings.monitor_days)
        is_old = served_days.c.day <= str(last_day)
        with self._database.reading() as connection:
            if connection.scalar(select(served_days.c.day).where(is_old).limit(1)) is None:
                return
        with self._database.writing() as connection:
            connection.execute(delete(served_days).where(is_old))


def _exists(connection: Connection, model_id: str) -> bool:
    return connection.scalar(select(models.c.id).where(models.c.id == model_id)) is not None
