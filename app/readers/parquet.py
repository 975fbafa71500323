"""Parquet files.

Arrow decodes them. Polars' own decoder can panic, or abort the process, on one damaged byte.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow.types import is_dictionary, is_nested

from app.readers.options import FileOptions
from gbdt_core.data import Table
from gbdt_core.data.table import from_columns
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits

_CHUNK_CELLS = 2_000_000
_DAMAGE = pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError
# Spark's old timestamps would wrap around after the year 2262 as nanoseconds.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", page_checksum_verification=True)


def read_parquet(path: Path, options: FileOptions, limits: Limits) -> Iterator[Table]:
    """Yield a table for each batch of a Parquet file's rows. No option applies to this format."""
    n_rows = 0
    try:
        for table in _batches(path, limits):
            table.row_numbers = np.arange(table.n_rows) + n_rows + 1
            n_rows += table.n_rows
            yield table
    except GBDTError:
        raise
    except (*_DAMAGE, ValueError) as error:
        cause = str(error).partition("\n")[0].replace(str(path), "the file")[:200]
        message = f"The Parquet file cannot be read ({cause}). With curl, send it by --data-binary."
        raise UnreadableError("invalid_parquet", message) from None


def _batches(path: Path, limits: Limits) -> Iterator[Table]:
    with _open(path) as file:
        about, schema, n_bytes = file.metadata, file.schema_arrow, 0
    limits.check_shape(about.num_rows, 0)
    limits.check_shape(0, len(schema))
    _check_size(about.num_rows * len(schema), limits)
    # In a dictionary, a text that many rows share is held once until its size has been checked.
    with _open(path, read_dictionary=range(about.num_columns)) as file:
        for group in range(about.num_row_groups):
            for batch in file.iter_batches(_CHUNK_CELLS // (len(schema) + 1) + 1, [group]):
                batch.validate(full=True)
                n_bytes += sum(map(_unpacked_bytes, batch.columns))
                _check_size(n_bytes, limits)
                yield _table(batch, schema)


def _table(batch: pa.RecordBatch, schema: pa.Schema) -> Table:
    names, columns = [], []
    for field, array in zip(schema, batch.columns, strict=True):
        # pandas stores its row labels under this name, and hides them again when it reads.
        if not field.name.startswith("__index_level_"):
            is_packed = is_dictionary(array.type) and not is_dictionary(field.type)
            names.append(field.name)
            columns.append(pl.Series(array.dictionary_decode() if is_packed else array))
    return from_columns(names, columns)


def _unpacked_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if isinstance(array, pa.StructArray):
        return sum(map(_unpacked_bytes, array.flatten()))
    return _unpacked_bytes(array.values) if is_nested(array.type) else int(array.nbytes)


def _check_size(n_bytes: int, limits: Limits) -> None:
    what = f"The Parquet file unpacks to {n_bytes:,} bytes or more"
    limits.check("max_body_bytes", n_bytes, what, "Send a smaller table")
