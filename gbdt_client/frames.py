"""A data frame as a Parquet file, which keeps every type and bit."""

import io
from typing import IO, Any

import polars as pl

from gbdt_client.errors import ServiceError
from gbdt_core.data import as_table
from gbdt_core.data.table.cells import Cells, text_of
from gbdt_core.errors import GBDTError


def to_parquet(frame: Any) -> IO[bytes]:
    """Return a frame as a Parquet file.

    It is read as the estimators read it, so both give the same model.
    """
    try:
        table = as_table(frame)
    except GBDTError as error:
        problem = {"code": error.code, "detail": error.message, "column": error.column}
        raise ServiceError(problem) from None
    columns = {name: _of_one_type(table.column(i)) for i, name in enumerate(table.names)}
    pl.DataFrame(columns, strict=False).write_parquet(file := io.BytesIO())
    file.seek(0)
    return file


def _of_one_type(cells: Cells) -> Cells:
    """Turn a column of mixed types into text, since Polars would drop or change some cells."""
    if not isinstance(cells, list | tuple):
        return cells
    kinds = set(map(type, cells)) - {type(None)}
    return cells if len(kinds) <= 1 or kinds == {int, float} else list(map(text_of, cells))
