"""Write a model as one SELECT that scores a table in DuckDB, PostgreSQL or SQLite."""

from gbdt_core.model.formats.sql.statement import SqlOptions, write_sql

__all__ = ["SqlOptions", "write_sql"]
