"""A model's record: what is known of it without opening its file."""

import hashlib
import re
import secrets
from bisect import bisect
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, Self, get_args

import orjson
from sqlalchemy import ColumnElement, Connection, Text, cast, delete, func, insert, select, update
from sqlalchemy.exc import DBAPIError

from app.store.database import Database, timestamp
from app.store.errors import (
    ConflictError,
    DiskFullError,
    InvalidNameError,
    NotFoundError,
    is_disk_full,
)
from app.store.files import Files, write_model_file
from app.store.tables import aliases, deleted_models, models, tags
from app.telemetry.logs import request_id
from gbdt_core.any_model import AnyModel

Status = Literal["queued", "training", "ready", "failed", "cancelled"]
ACTIVE = ("queued", "training")
_PAGE_BYTES = 2**24
MODEL_ID = re.compile(r"[0-9a-f]{24}")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")  # fits every id and every alias


def new_id() -> str:
    """Return a random id for a new model."""
    return secrets.token_hex(12)


@dataclass(frozen=True)
class Submission:
    """What a request for a new model says about its record."""

    id: str
    name: str | None
    tags: list[str]
    idempotency_key: str | None
    digest: str  # of the request, to tell a retry from another use of its key

    @classmethod
    def of(
        cls, id: str, name: str | None, tags: list[str], key: str | None, content: object
    ) -> Self:
        """Build a submission whose digest covers its name, its tags and the JSON `content`."""
        digest = hashlib.sha256(orjson.dumps([content, name, tags])).hexdigest()
        return cls(id, name, tags, key, digest)


@dataclass(frozen=True)
class Record:
    """A row of the table of models. `position` orders the models by their creation."""

    position: int
    id: str
    name: str | None
    status: Status
    created_at: str
    description: dict[str, Any]
    error: dict[str, Any] | None
    progress: dict[str, Any] | None
    checksum: str | None

    def require_ready(self) -> str:
        """Return the checksum of the model's file, or raise ConflictError if it is not ready."""
        if self.checksum is not None:
            return self.checksum
        remedy = "Wait until it is ready." if self.status in ACTIVE else "Train it again."
        raise ConflictError("model_not_ready", f"Model {self.id} is {self.status}. {remedy}")


class Records:
    """The operations on models' records, and on the files that belong to them."""

    def __init__(self, database: Database, files: Files) -> None:
        self._database = database
        self._files = files

    def get(self, reference: str) -> Record:
        """Return the record for an id or an alias, or raise NotFoundError."""
        with self._database.reading() as connection:
            return find(connection, reference)

    def search(
        self,
        limit: int,
        cursor: str | None,
        name: str | None,
        tag: str | None,
        status: str | None,
        text: str | None = None,
        task: str | None = None,
    ) -> tuple[list[Record], str | None]:
        """Return a page of up to `limit` records, newest first, and the next page's cursor.

        A filter that is None matches every record. The cursor is None before the first page and
        after the last. A page of very large records ends early.
        """
        newest_first = models.c.position.desc()
        sizes = select(models.c.position, func.length(cast(models.c.description, Text)))
        query = sizes.order_by(newest_first).limit(limit + 1)
        if cursor is not None:
            query = query.where(models.c.position < int(cursor))
        if name is not None:
            query = query.where(models.c.name == name)
        if tag is not None:
            query = query.where(models.c.id.in_(select(tags.c.model_id).where(tags.c.tag == tag)))
        if status is not None:
            query = query.where(models.c.status == status)
        if task is not None:
            query = query.where(models.c.task == task)
        for word in (text or "").casefold().split():
            query = query.where(models.c.search_text.contains(word, autoescape=True))
        with self._database.reading() as connection:
            found = connection.execute(query).all()
            n_fitting = bisect(list(accumulate(size for _, size in found)), _PAGE_BYTES)
            page = [position for position, _ in found[: min(limit, max(n_fitting, 1))]]
            rows = connection.execute(
                _RECORDS.where(models.c.position.in_(page)).order_by(newest_first)
            )
            return [Record(*row) for row in rows], str(page[-1]) if len(found) > len(page) else None

    def relabel(self, reference: str, changes: dict[str, Any]) -> Record:
        """Change a model's `name`, its `tags` or both, and return its record."""
        with self._database.writing() as connection:
            record = find(connection, reference)
            name = changes.get("name", record.name)
            description = dict(record.description)
            if "tags" in changes:
                connection.execute(delete(tags).where(tags.c.model_id == record.id))
                description["tags"] = _add_tags(connection, record.id, changes["tags"])
            values = {"name": name, **described(name, description)}
            connection.execute(update(models).where(models.c.id == record.id).values(values))
            return find(connection, record.id)

    def count_by_status(self) -> dict[str, int]:
        """Return the number of models of each status."""
        query = select(models.c.status, func.count()).group_by(models.c.status)
        with self._database.reading() as connection:
            counts = dict(connection.execute(query).all())
        return dict.fromkeys(get_args(Status), 0) | counts

    def add_finished(self, submission: Submission, model: AnyModel) -> Record:
        """Store a model that needs no training, and return its record."""
        try:
            with self._files.new_work_folder(submission.id) as folder:
                checksum = write_model_file(model, folder / "draft")
                with self._database.writing() as connection:
                    if earlier := find_retried(connection, submission):
                        return earlier
                    self._files.publish(folder / "draft", submission.id)
                    return add(connection, submission, "ready", model.describe(), checksum)
        finally:
            self.remove_leftovers(submission.id)

    def delete(self, reference: str, *, force: bool = False) -> str:
        """Delete a model's record and its file, unless an alias needs it. Return its id.

        The record goes first, so that none is left without its file. On a full disk the file goes
        first, to make room for the write. `force` deletes a model that only a rollback needs.
        """
        with self._database.reading() as connection:
            model_id = _unaliased_id(connection, reference, force)
        is_deleted = self._delete_record(model_id, force)
        self._remove_files(model_id)
        if not is_deleted and not self._delete_record(model_id, force):
            raise DiskFullError(
                "disk_full",
                f"The file of model {model_id} is removed, but the disk is too full to record "
                "that. Delete a larger model or free some space, then delete this one again.",
            )
        return model_id

    def not_erased(self) -> list[str]:
        """Return the ids of the deleted models of which the database may still hold something."""
        with self._database.reading() as connection:
            return list(connection.scalars(select(deleted_models.c.model_id)))

    def mark_erased(self, model_id: str) -> None:
        """Record that nothing is left of a deleted model."""
        with self._database.writing() as connection:
            connection.execute(delete(deleted_models).where(deleted_models.c.model_id == model_id))

    def remove_leftovers(self, model_id: str) -> None:
        """Remove what work on a model has left behind, unless that work goes on.

        A model file is only ever removed along with its work folder or its record, so a service
        that is started on the wrong database harms none.
        """
        with self._database.reading() as connection:
            status = connection.scalar(select(models.c.status).where(models.c.id == model_id))
        if status == "ready":
            self._files.remove_work_folder(model_id)
        elif status not in ACTIVE:
            self._remove_files(model_id)

    def _delete_record(self, model_id: str, force: bool) -> bool:
        """Delete the record, or return False if the disk has no room for that write."""
        try:
            with self._database.writing(changes_names=True) as connection:
                _unaliased_id(connection, model_id, force)
                connection.execute(delete(models).where(models.c.id == model_id))
                connection.execute(insert(deleted_models).values(model_id=model_id))
        except DBAPIError as error:
            if not is_disk_full(error):
                raise
            return False
        return True

    def _remove_files(self, model_id: str) -> None:
        self._files.model_path(model_id).unlink(missing_ok=True)
        self._files.remove_work_folder(model_id)


_RECORDS = select(*(models.c[name] for name in Record.__dataclass_fields__))


def find(connection: Connection, reference: str) -> Record:
    """Return the record for an id or an alias, or raise NotFoundError."""
    record = None
    if MODEL_ID.fullmatch(reference):
        record = _first(connection, models.c.id == reference)
    elif NAME.fullmatch(reference):
        aliased = select(aliases.c.model_id).where(aliases.c.alias == reference)
        record = _first(connection, models.c.id == aliased.scalar_subquery())
    if record is None:
        raise NotFoundError(
            "model_not_found",
            f'No model has the id or alias "{reference[:100]}". GET /models lists them.',
        )
    return record


def find_retried(connection: Connection, submission: Submission) -> Record | None:
    """Return the record that the same request made before, or None if this is no retry."""
    if submission.idempotency_key is None:
        return None
    same_key = models.c.idempotency_key == submission.idempotency_key
    digest = connection.scalar(select(models.c.request_digest).where(same_key))
    if digest not in (None, submission.digest):
        raise InvalidNameError(
            "idempotency_key_reused",
            "This Idempotency-Key came with another table or other options before. "
            "Use a new key for each new request.",
        )
    return _first(connection, same_key)


def add(
    connection: Connection,
    submission: Submission,
    status: Status,
    description: dict[str, Any],
    checksum: str | None = None,
) -> Record:
    """Insert a model's record with its tags, and return it."""
    labels = list(dict.fromkeys(submission.tags))
    connection.execute(
        insert(models).values(
            id=submission.id,
            name=submission.name,
            status=status,
            created_at=timestamp(),
            **described(submission.name, {"tags": labels, **description}),
            checksum=checksum,
            idempotency_key=submission.idempotency_key,
            request_digest=submission.digest,
            request_id=request_id.get(),
            attempts=0,
        )
    )
    _add_tags(connection, submission.id, labels)
    return find(connection, submission.id)


def described(name: str | None, description: dict[str, Any]) -> dict[str, Any]:
    """Return the values of a record's description, and of the columns that it is searched by."""
    words = [name or "", *description.get("tags", ()), description.get("target") or ""]
    text = "\n".join(words).casefold().replace("\0", "")
    return {"description": description, "task": description.get("task"), "search_text": text}


def _add_tags(connection: Connection, model_id: str, given: list[str]) -> list[str]:
    if labels := list(dict.fromkeys(given)):
        connection.execute(insert(tags), [{"model_id": model_id, "tag": tag} for tag in labels])
    return labels


def _unaliased_id(connection: Connection, reference: str, force: bool) -> str:
    """Return a model's id, or raise ConflictError if an alias needs it, as in `Records.delete`."""
    model_id = find(connection, reference).id
    if alias := connection.scalar(select(aliases.c.alias).where(aliases.c.model_id == model_id)):
        detail = f'The alias "{alias}" points at model {model_id}. Move or delete the alias first.'
        raise ConflictError("model_in_use", detail)
    previous_id = aliases.c.history[1]["model_id"].as_string()
    alias = connection.scalar(select(aliases.c.alias).where(previous_id == model_id))
    if alias and not force:
        raise ConflictError(
            "needed_for_rollback",
            f'A rollback of the alias "{alias}" would return to model {model_id}. '
            "Add force=true to delete it anyway.",
        )
    return model_id


def _first(connection: Connection, condition: ColumnElement[bool]) -> Record | None:
    row = connection.execute(_RECORDS.where(condition)).first()
    return None if row is None else Record(*row)
