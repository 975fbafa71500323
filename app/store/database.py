"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import jiter
import orjson
from sqlalchemy import URL, Connection, create_engine, event, func, make_url, select, update
from sqlalchemy.exc import OperationalError

from app.store import tables

_CHECKPOINT_ATTEMPTS = 5
_CHECKPOINT_PAUSE_SECONDS = 0.02
_MOST_REWRITTEN_PAGES = 4096  # of 4 KiB; rewriting a larger file would hold up the writers
_MIGRATION_LOCK = 0x67626474  # any number will do, as long as every replica uses it
# A replica that freezes inside a transaction must not keep the writers' lock. This is set for each
# transaction, since PgBouncer refuses start-up options.
_LIMIT_IDLING = "SET LOCAL idle_in_transaction_session_timeout = '15s'"
_POSTGRES_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "20000"}


def timestamp() -> str:
    """Return the present time in UTC as ISO 8601 text, to the millisecond."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Database:
    """A pool of connections to the SQLite or PostgreSQL database at `url`."""

    def __init__(self, url: str | URL) -> None:
        url = make_url(url)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if not self.is_sqlite:
            url = url.set(
                drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query}
            )
        self._engine = create_engine(
            url,
            json_serializer=_to_json,
            json_deserializer=_from_json,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
            # Behind PgBouncer, a prepared statement may be gone by the next transaction.
            connect_args={"timeout": 30} if self.is_sqlite else {"prepare_threshold": None},
        )
        if self.is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)

    def migrate(self) -> None:
        """Bring the schema up to date. Of processes that start together, one does the work."""
        # Imported here, since it is slow to import and a trainer process has no use for it.
        from alembic import command
        from alembic.config import Config

        config = Config()
        folder = Path(__file__).with_name("migrations")
        config.set_main_option("script_location", str(folder).replace("%", "%%"))
        with self._engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(_LIMIT_IDLING)
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
        if self.is_sqlite:
            with suppress(OperationalError):  # on a full disk, the next start tries again
                self._vacuum_once()

    def _vacuum_once(self) -> None:
        """Rewrite SQLite's file, whose free pages may hold what earlier releases deleted."""
        with self.reading() as connection:
            if connection.exec_driver_sql("PRAGMA user_version").scalar():
                return
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA user_version = 1")
        self.empty_log()

    def rewrite_if_small(self) -> None:
        """Rewrite SQLite's file, unless it is large or another writer is at work.

        SQLite zeroes a deleted row, but a page that it once moved the row from may keep a copy.
        """
        if not self.is_sqlite:
            return
        connection = sqlite3.connect(str(self._engine.url.database), timeout=0)
        with closing(connection), suppress(sqlite3.OperationalError):
            if connection.execute("PRAGMA page_count").fetchone()[0] <= _MOST_REWRITTEN_PAGES:
                connection.execute("VACUUM")

    def empty_log(self) -> bool:
        """Empty SQLite's write-ahead log, which holds deleted rows. Return whether that is done.

        It gives up if the log is in use, since waiting for a reader would hold up every writer.
        """
        if not self.is_sqlite:
            return True
        with closing(sqlite3.connect(str(self._engine.url.database), timeout=0)) as connection:
            for _ in range(_CHECKPOINT_ATTEMPTS):
                with suppress(sqlite3.OperationalError):
                    connection.execute("PRAGMA wal_checkpoint(PASSIVE)")  # copies without a lock
                    is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                    if not is_busy:
                        return True
                time.sleep(_CHECKPOINT_PAUSE_SECONDS)
        return False

    def reading(self) -> AbstractContextManager[Connection]:
        """Return a connection for queries, to use in a `with` block."""
        return self._engine.connect()

    @contextmanager
    def writing(self, *, changes_names: bool = False) -> Iterator[Connection]:
        """Open a transaction that runs alone among all writers, so what it reads stays true.

        `changes_names` tells every process to forget which model each id and alias stands for.
        """
        with self._engine.begin() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql(_LIMIT_IDLING)
            revision = tables.state.c.revision + int(changes_names)
            connection.execute(update(tables.state).values(revision=revision))
            yield connection

    def revision(self) -> int:
        """Return a counter that rises whenever a model is deleted or an alias changes."""
        with self.reading() as connection:
            return int(connection.execute(select(tables.state.c.revision)).scalar_one())

    def close(self) -> None:
        """Close the pool's connections."""
        self._engine.dispose()


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")


def _to_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _from_json(text: str | bytes) -> object:
    """Parse a JSON column, which SQLite's driver gives as text and PostgreSQL's as bytes."""
    return jiter.from_json(text.encode() if isinstance(text, str) else text)
