"""The store's promises, on SQLite and on PostgreSQL."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import OperationalError

from app.store import tables
from app.store.errors import ConflictError, NotFoundError
from app.store.records import Submission, new_id


def submit(store):
    with store.files.new_work_folder(model_id := new_id()):
        return store.queue.submit(Submission(model_id, None, ["tag"], None, ""), {}).id


def test_a_delete_on_a_full_disk_makes_its_own_room(store, monkeypatch):
    path = store.files.model_path(model_id := submit(store))
    path.write_bytes(b"a model")
    full = sqlite3.OperationalError()
    full.sqlite_errorname = "SQLITE_FULL"
    writing = store.database.writing

    def writing_if_room(**options):
        if path.exists():
            raise OperationalError(None, None, full)
        return writing(**options)

    monkeypatch.setattr(store.database, "writing", writing_if_room)
    store.records.delete(model_id)
    with pytest.raises(NotFoundError, match="No model"):
        store.records.get(model_id)


def test_migrations_build_the_declared_tables(store):
    store.database.migrate()
    with store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_racing_callers_neither_overfill_the_queue_nor_share_a_job(store):
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(submit, store) for _ in range(12)]
        accepted = [attempt.result() for attempt in attempts if not attempt.exception()]
        leases = list(pool.map(lambda _: store.queue.claim(), range(12)))
    assert {attempt.exception().code for attempt in attempts if attempt.exception()} == {
        "queue_full"
    }
    assert len(accepted) == 5
    assert sorted(lease.model_id for lease in leases if lease) == sorted(accepted)


def test_only_the_latest_holder_records_a_result(store, monkeypatch):
    model_id = submit(store)
    stale = store.queue.claim()
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    fresh = store.queue.claim()
    assert (fresh.model_id, fresh.attempt) == (model_id, 2)
    stale.draft.write_text("stale")
    fresh.draft.write_text("fresh")
    for _ in ("before the result", "after it"):
        assert not store.queue.renew(stale, [])
        assert not store.queue.fail(stale, {})
        assert not store.queue.finish(stale, {}, "stale")
        store.queue.finish(fresh, {}, "fresh")
    assert store.records.get(model_id).checksum == "fresh"
    assert store.files.model_path(model_id).read_text() == "fresh"


def test_a_model_is_not_ready_unless_its_file_is_in_place(store):
    model_id = submit(store)
    with pytest.raises(FileNotFoundError):
        store.queue.finish(store.queue.claim(), {}, "checksum")
    with pytest.raises(ConflictError, match="is training"):
        store.records.get(model_id).require_ready()


def test_only_abandoned_work_is_removed(store):
    queued, abandoned, stranger = submit(store), new_id(), store.files.model_path(new_id())
    stranger.touch()
    with store.files.new_work_folder(abandoned):
        store.files.model_path(abandoned).touch()
    with store.files.new_work_folder(uploading := new_id()) as folder:
        for each in folder.parent.iterdir():
            os.utime(each, (0, 0))
        for model_id in store.files.idle_work_folders(10):
            store.records.remove_leftovers(model_id)
    assert {each.name for each in folder.parent.iterdir()} == {queued, uploading}
    assert list(stranger.parent.iterdir()) == [stranger]
