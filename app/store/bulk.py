"""Move many rows to or from the database in one step, as one JSON value.

Python's SQLite driver gives up the interpreter's lock for each row, and must then wait to get it
back. Beside a busy thread that takes milliseconds a row, during which no one else could write.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import JSON, ColumnElement, Connection, SelectBase, column, func, literal

Row = Sequence[str | float | None]


def elements(connection: Connection, rows: Sequence[Row]) -> ColumnElement[Any]:
    """Return a column that holds each of `rows`, whose fields are such as `[0].as_string()`."""
    is_sqlite = connection.dialect.name == "sqlite"
    expand = func.json_each if is_sqlite else func.json_array_elements
    table = expand(literal(rows, JSON)).table_valued(column("value", JSON))
    return table.c.value


def fetch_all(connection: Connection, query: SelectBase) -> list[list[Any]]:
    """Return the rows of a query of texts and integers, in no particular order."""
    columns = query.subquery().c
    if connection.dialect.name == "sqlite":
        rows = func.json_group_array(func.json_array(*columns), type_=JSON)
    else:
        rows = func.json_agg(func.json_build_array(*columns), type_=JSON)
    return connection.scalar(rows.select()) or []
