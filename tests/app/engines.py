"""Run a model's exports on the real engines: DuckDB, PostgreSQL, SQLite and onnxruntime."""

import sqlite3
from datetime import date, time

import duckdb
import numpy as np
import onnxruntime
import psycopg

from gbdt_core.any_model.exchange import write_model
from tests.core.fitting import answer

QUERY_ERRORS = (duckdb.DataError, psycopg.DataError, sqlite3.OperationalError)


class Database:
    """A connection to one engine, in which one table at a time is filled and scored."""

    def __init__(self, dialect, request):
        self.dialect = dialect
        if dialect == "postgresql":
            url = request.getfixturevalue("postgres").new_database()
            self.connection = psycopg.connect(
                url, cursor_factory=psycopg.RawCursor, autocommit=True
            )
        elif dialect == "duckdb":
            self.connection = duckdb.connect(config={"threads": 1})
        else:
            self.connection = sqlite3.connect(":memory:")

    def score(self, model, columns, types):
        """Return the columns of the statement's result. `types` are in SQL, by column."""
        statement = write_model(model, "sql", dialect=self.dialect, table="my rows", keep=["row"])
        self._fill(columns, types)
        rows = sorted(self.connection.execute(statement.decode()).fetchall())
        return list(zip(*rows, strict=True))[1:]

    def check(self, model, columns, types):
        """Hold the statement to the service's answer for the same cells."""
        assert_same(self.score(model, columns, types), served(model, columns))

    def _fill(self, columns, types):
        quoted = {name: '"' + name.replace('"', '""') + '"' for name in columns}
        declared = ", ".join(f"{quoted[name]} {types[name]}" for name in columns)
        self.connection.execute('DROP TABLE IF EXISTS "my rows"')
        self.connection.execute(f'CREATE TABLE "my rows" ("row" INTEGER, {declared})')
        cells = zip(*columns.values(), strict=True)
        rows = [(k, *map(self._stored, row)) for k, row in enumerate(cells)]
        width = len(columns) + 1
        places = ", ".join("?" if self.dialect == "sqlite" else f"${k + 1}" for k in range(width))
        insert = f'INSERT INTO "my rows" VALUES ({places})'
        self.connection.cursor().executemany(insert, rows)

    def _stored(self, cell):
        """SQLite has no types for dates and times, and keeps them as text."""
        return str(cell) if self.dialect == "sqlite" and isinstance(cell, date | time) else cell


def served(model, columns):
    """Return the columns of the file that the service would score."""
    return list(model.table_columns(answer(model, columns)).values())


def assert_same(found, expected):
    for theirs, ours in zip(found, expected, strict=True):
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-9)
        else:
            assert list(theirs) == list(ours)


def through_onnx(model, columns):
    """Return the graph's outputs. A missing cell is NaN among numbers, and empty among texts."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(write_model(model, "onnx"), options)
    feeds = {}
    for each in session.get_inputs():
        if each.type == "tensor(string)":
            cells = np.array(
                ["" if cell is None else str(cell) for cell in columns[each.name]], "O"
            )
        else:
            cells = np.array(columns[each.name], float)
        feeds[each.name] = cells[:, None]
    return session.run(None, feeds)
