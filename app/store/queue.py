"""The training queue, which is the records that are queued or training.

Whoever trains holds a lease and keeps renewing it. Once it runs out anyone may take the job over,
and from then on the former holder's writes match no row: that is how only one result is recorded.
"""

import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, and_, delete, func, insert, or_, select, update

from app.settings import Settings
from app.store.database import Database
from app.store.errors import ConflictError, QueueFullError
from app.store.files import Files
from app.store.records import ACTIVE, Record, Submission, add, described, find, find_retried
from app.store.tables import events, models

EVENTS_KEPT_SECONDS = 600
_NO_LEASE = {"holder": None, "lease_until": None, "progress": None}


@dataclass(frozen=True)
class Lease:
    """The right to work on one job, for one attempt. `folder` holds the job's tables."""

    model_id: str
    holder: str
    attempt: int  # counts from 1
    request_id: str | None
    folder: Path

    @property
    def draft(self) -> Path:
        """The path to which this attempt writes its model, before that is published."""
        return self.folder / f"draft-{self.holder}"


class Queue:
    """The operations on queued and running jobs.

    A method that takes a lease returns False, and writes nothing, if the lease is no longer held.
    """

    def __init__(self, database: Database, files: Files, settings: Settings) -> None:
        self._database = database
        self._files = files
        self._settings = settings

    def check_room(self) -> None:
        """Raise QueueFullError if the queue is full, so that no table is uploaded for nothing."""
        with self._database.reading() as connection:
            self._check_room(connection)

    def submit(self, submission: Submission, description: dict[str, Any]) -> Record:
        """Queue a job whose work folder is on disk, and return its record.

        `description` holds what is known of the model before training. A retry gets the earlier
        job's record.
        """
        with self._database.writing() as connection:
            if earlier := find_retried(connection, submission):
                return earlier
            self._check_room(connection)
            return add(connection, submission, "queued", description)

    def claim(self) -> Lease | None:
        """Take a lease on the oldest job that nobody holds, or return None if there is none."""
        abandoned = and_(models.c.status == "training", models.c.lease_until < time.time())
        oldest = (
            select(models.c.id, models.c.status, models.c.attempts, models.c.request_id)
            .where(or_(models.c.status == "queued", abandoned))
            .order_by(models.c.position)
            .limit(1)
        )
        with self._database.reading() as connection:  # an idle service should write nothing
            if connection.execute(oldest).first() is None:
                return None
        with self._database.writing() as connection:
            if (job := connection.execute(oldest).first()) is None:
                return None
            folder = self._files.work_folder(job.id)
            lease = Lease(job.id, secrets.token_hex(8), job.attempts + 1, job.request_id, folder)
            connection.execute(
                update(models)
                .where(models.c.id == job.id)
                .values(
                    status="training",
                    holder=lease.holder,
                    lease_until=self._new_deadline(),
                    attempts=lease.attempt,
                    progress=None,
                )
            )
            if job.status == "training":
                _mark_restart(connection, job.id, "training")
            return lease

    def renew(self, lease: Lease, rounds: list[dict[str, Any]]) -> bool:
        """Extend a lease, and record the progress of the rounds since the last call.

        Returns False once the job is cancelled, deleted or taken over.
        """
        latest = {"progress": rounds[-1]} if rounds else {}
        with self._database.writing() as connection:
            held = _update_held(connection, lease, lease_until=self._new_deadline(), **latest)
            if held and rounds:
                batch = {"model_id": lease.model_id, "written_at": time.time(), "rounds": rounds}
                connection.execute(insert(events).values(batch))
            return held

    def finish(self, lease: Lease, description: dict[str, Any], checksum: str) -> bool:
        """Move the model's file into place, and only then let its record say that it is ready."""
        with self._database.writing() as connection:
            if not _update_held(connection, lease, status="ready", checksum=checksum):
                return False
            record = find(connection, lease.model_id)
            values = described(record.name, record.description | description)
            _update_held(connection, lease, **values, **_NO_LEASE)
            self._files.publish(lease.draft, lease.model_id)
            return True

    def fail(self, lease: Lease, error: dict[str, Any]) -> bool:
        """Record that the job has failed. `error` is its problem document."""
        with self._database.writing() as connection:
            return _update_held(connection, lease, status="failed", error=error, **_NO_LEASE)

    def requeue(self, lease: Lease, *, counts_as_attempt: bool) -> bool:
        """Queue the job again. A stop that was asked for does not count against its attempts."""
        attempts = lease.attempt if counts_as_attempt else lease.attempt - 1
        with self._database.writing() as connection:
            held = _update_held(connection, lease, status="queued", attempts=attempts, **_NO_LEASE)
            if held:
                _mark_restart(connection, lease.model_id, "queued")
            return held

    def cancel(self, reference: str) -> Record:
        """Cancel the queued or running job of this id, and return its record."""
        with self._database.writing() as connection:
            record = find(connection, reference)
            if record.status in ("ready", "failed"):
                raise ConflictError(
                    "training_finished",
                    f"Model {record.id} is already {record.status}. DELETE removes it.",
                )
            cancelled = update(models).values(status="cancelled", **_NO_LEASE)
            connection.execute(cancelled.where(models.c.id == record.id))
            return find(connection, record.id)

    def rounds_after(self, model_id: str, position: int) -> tuple[list[dict[str, Any]], int]:
        """Return the rounds reported after `position` (0 at first), and the next position."""
        query = (
            select(events.c.position, events.c.rounds)
            .where(events.c.model_id == model_id, events.c.position > position)
            .order_by(events.c.position)
        )
        with self._database.reading() as connection:
            batches = connection.execute(query).all()
        rounds = [entry for batch in batches for entry in batch.rounds]
        return rounds, batches[-1].position if batches else position

    def delete_old_events(self) -> None:
        """Delete the reported rounds that are older than EVENTS_KEPT_SECONDS."""
        old = events.c.written_at < time.time() - EVENTS_KEPT_SECONDS
        with self._database.reading() as connection:
            if connection.execute(select(events.c.position).where(old).limit(1)).first() is None:
                return
        with self._database.writing() as connection:
            connection.execute(delete(events).where(old))

    def _new_deadline(self) -> float:
        return time.time() + self._settings.lease_seconds

    def _check_room(self, connection: Connection) -> None:
        query = select(func.count()).where(models.c.status.in_(ACTIVE))
        if connection.execute(query).scalar_one() >= self._settings.max_queue:
            raise QueueFullError(
                "queue_full",
                f"{self._settings.max_queue} trainings are queued or running, which is the limit "
                "(GBDT_MAX_QUEUE). Try again later, or cancel one.",
            )


def _mark_restart(connection: Connection, model_id: str, status: str) -> None:
    """Replace the rounds of a lost attempt with one entry that says that the job begins again."""
    entry = {"status": status, "restarted": True}
    batch = {"model_id": model_id, "written_at": time.time(), "rounds": [entry]}
    # It is added before the others go, so that its position is after any that a reader has seen.
    added = connection.execute(insert(events).values(batch).returning(events.c.position))
    is_earlier = events.c.position < added.scalar_one()
    connection.execute(delete(events).where(events.c.model_id == model_id, is_earlier))


def _update_held(connection: Connection, lease: Lease, **values: Any) -> bool:
    held = and_(models.c.id == lease.model_id, models.c.holder == lease.holder)
    return connection.execute(update(models).where(held).values(values)).rowcount == 1
