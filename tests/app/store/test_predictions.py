"""Kept predictions and their outcomes, on SQLite and on PostgreSQL."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import numpy as np
import polars as pl
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import event, func, select, text

from app.store.predictions import Outcome, Scores
from app.store.records import Submission, new_id
from app.store.tables import kept_predictions

only_sqlite = pytest.mark.parametrize("empty_store", ["sqlite"], indirect=True)


def add_model(store, description=None):
    return store.queue.submit(Submission(new_id(), None, [], None, ""), description or {}).id


def keep(store, model_id, ids, scores):
    raw = np.array(scores, float).reshape(len(ids), -1)
    store.predictions.keep([Scores(model_id, pl.Series(list(ids)), raw)])


def join(store, model_id, ids, labels):
    rows = zip(ids, labels, strict=True)
    outcomes = [Outcome(model_id, row_id, {"labels": label}) for row_id, label in rows]
    return [match.has_outcome for match in store.predictions.join(outcomes)]


def pairs(store, model_id, since=date.min):
    found = store.predictions.pairs(model_id, since, date.max, 1000)
    return sorted(zip(found.raw[:, 0].tolist(), found.outcomes["labels"].tolist(), strict=True))


def n_rows(store):
    with store.database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(kept_predictions))


def files_holding(folder, word):
    return [path.name for path in folder.glob("gbdt.sqlite3*") if word in path.read_bytes()]


def migrate_as_release_0_2_0(store):
    config = Config()
    config.set_main_option("script_location", "app:store/migrations")
    with store.database.reading() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0002")
        connection.commit()


def test_an_outcome_joins_the_earliest_prediction_that_has_none(store):
    model_id = add_model(store)
    for score in (3, 1, 3, 2):
        keep(store, model_id, ["a"], [score])
    assert join(store, model_id, ["a"], [30]) == [False]
    assert join(store, model_id, ["a", "unknown", "a", "a"], [10, 0, 0, 20]) == [False, False, True]
    assert pairs(store, model_id) == [(1, 10), (2, 20), (3, 30)]


def test_scoring_again_erases_no_pair(store):
    model_id = add_model(store)
    for label in (10, 20):
        keep(store, model_id, ["a"], [0.1])
        assert join(store, model_id, ["a"], [label]) == [False]
    assert join(store, model_id, ["a"], [21]) == [True]
    assert pairs(store, model_id) == [(0.1, 10), (0.1, 21)]


def test_odd_ids_and_several_targets_come_back_as_they_went(store):
    model_id = add_model(store)
    ids = ['a "b" \\', "007", "7", "null", "[1]", "Zoë 😀"]
    raw = np.random.default_rng(0).normal(size=(6, 2))
    keep(store, model_id, ids, raw)
    assert join(store, model_id, ids, [[float(k), np.nan] for k in range(6)]) == [False] * 6
    found = store.predictions.pairs(model_id, date.min, date.max, 1000)
    labels = found.outcomes["labels"]
    np.testing.assert_array_equal(found.raw[labels[:, 0].argsort()], raw)
    assert np.isnan(labels[:, 1]).all()


def test_racing_outcomes_each_get_their_own_prediction(store):
    model_id = add_model(store)
    keep(store, model_id, ["a"] * 8, range(8))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda label: join(store, model_id, ["a"], [label]), range(8)))
    assert sorted(label for _, label in pairs(store, model_id)) == list(range(8))


def test_new_predictions_displace_no_pair(store):
    model_id = add_model(store)
    keep(store, model_id, "ab", [1, 2])
    join(store, model_id, "ab", [10, 20])
    keep(store, model_id, "cdefg", range(5))
    store.predictions.delete_old()
    assert pairs(store, model_id) == [(1, 10), (2, 20)]
    found = store.predictions.match([model_id], "cdefg")
    assert [match is not None for match in found] == [False, False, True, True, True]


@only_sqlite
def test_the_work_for_an_outcome_does_not_grow_with_what_is_kept(store):
    model_id, steps = add_model(store), []
    with store.database.reading() as connection:
        engine = connection.engine

    @event.listens_for(engine, "checkout")
    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.append(1), 10)

    def n_steps(n_kept):
        ids = [f"{n_kept}-{k}" for k in range(n_kept)]
        keep(store, model_id, ids, range(n_kept))
        steps.clear()
        join(store, model_id, ids[:20], range(20))
        return len(steps)

    few = n_steps(20)
    assert 0 < n_steps(5000) < 1.5 * few


def test_a_large_delete_is_finished_by_the_clean_up(store, monkeypatch):
    monkeypatch.setattr("app.store._ERASED_AT_ONCE", 4)
    deleted, other = add_model(store), add_model(store)
    keep(store, deleted, "abcdefg", range(7))
    keep(store, other, "a", [1])
    join(store, deleted, "ab", [1, 2])
    store.delete_model(deleted)
    keep(store, deleted, "z", [1])
    assert n_rows(store) == 4
    assert store.predictions.match([deleted], "ab") == [None, None]
    store.clean_up(10)
    assert (n_rows(store), store.records.not_erased()) == (1, [])


@only_sqlite
def test_nothing_of_a_deleted_model_stays_in_the_files(store, tmp_path):
    kept = add_model(store)
    deleted = add_model(store, {"levels": [f"planted-{k}" for k in range(2000)]})
    numbers = np.random.default_rng(0).permutation(6000)
    for part in np.split(numbers, 20):
        keep(store, deleted, [f"planted-{k}" for k in part], part)
        keep(store, kept, [f"other-{k}" for k in part], part)
        join(store, deleted, [f"planted-{k}" for k in part[::2]], part[::2].tolist())
    assert files_holding(tmp_path, b"planted")
    store.delete_model(deleted)
    assert files_holding(tmp_path, b"planted") == []


@only_sqlite
def test_a_log_that_a_reader_holds_is_emptied_by_the_clean_up(store, tmp_path):
    model_id = add_model(store, {"level": "planted"})
    with closing(sqlite3.connect(tmp_path / "gbdt.sqlite3")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM models").fetchall()
        store.delete_model(model_id)
        assert store.records.not_erased() == [model_id]
    store.clean_up(10)
    assert (files_holding(tmp_path, b"planted"), store.records.not_erased()) == ([], [])


@only_sqlite
def test_what_an_earlier_release_deleted_goes_with_the_migration(empty_store, tmp_path):
    migrate_as_release_0_2_0(empty_store)
    with closing(sqlite3.connect(tmp_path / "gbdt.sqlite3")) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("CREATE TABLE gone AS SELECT ? AS level", ["planted" * 50_000])
        database.execute("DROP TABLE gone")
    assert files_holding(tmp_path, b"planted")
    empty_store.database.migrate()
    assert files_holding(tmp_path, b"planted") == []


def test_the_predictions_of_release_0_2_0_are_migrated(empty_store):
    store, model_id = empty_store, new_id()
    migrate_as_release_0_2_0(store)
    statements = [
        "INSERT INTO models (id, status, created_at, description, attempts) "
        "VALUES (:id, 'ready', '', '{}', 0)",
        "INSERT INTO kept_predictions VALUES (:id, 'pair', 86400.5, '[0.25]', '{\"labels\":1.0}')",
        "INSERT INTO kept_predictions VALUES (:id, 'waits', 172800.5, '[0.1]', NULL)",
    ]
    with store.database.writing() as connection:
        for statement in statements:
            connection.execute(text(statement.replace('":', '"\\:')), {"id": model_id})
    store.database.migrate()
    keep(store, model_id, ["waits", "new"], [0.1, 0.5])
    assert n_rows(store) == 3
    assert join(store, model_id, ["waits", "new"], [0, 2]) == [False, False]
    assert pairs(store, model_id) == [(0.1, 0), (0.25, 1), (0.5, 2)]
    assert pairs(store, model_id, since=date(1970, 1, 3)) == [(0.1, 0), (0.5, 2)]


def test_an_interval_stays_with_its_prediction(store):
    model_id = add_model(store)
    served = Scores(model_id, pl.Series(["a"]), np.array([[1.0]]), np.array([[0.9, 0.5, 2.0]]))
    store.predictions.keep([served])
    keep(store, model_id, "b", [2])
    join(store, model_id, "ab", [1, 2])
    found = store.predictions.pairs(model_id, date.min, date.max, 10)
    found = found.take(np.argsort(found.raw[:, 0]))
    np.testing.assert_equal(found.intervals, [[0.9, 0.5, 2.0], [np.nan] * 3])
