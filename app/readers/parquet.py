"""Parquet files.

Arrow decodes them. Polars' own decoder can panic, or abort the process, on one damaged byte.
"""

from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow.types import is_nested

from app.readers.options import FileOptions
from gbdt_core.data import Schema, Table
from gbdt_core.data.table.arrow import is_index, to_series
from gbdt_core.data.table.build import from_columns
from gbdt_core.data.table.names import fold
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits

_CHUNK_CELLS = 2_000_000
_DAMAGE = pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError
# Spark's old timestamps would wrap around after the year 2262 as nanoseconds.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", page_checksum_verification=True)


def read_parquet(file: IO[bytes], options: FileOptions, limits: Limits) -> Iterator[Table]:
    """Yield a table for each batch of a Parquet file's rows. No option applies to this format."""
    n_rows = 0
    try:
        for batch in _batches(file, limits):
            table = _table(batch, options.trained)
            table.row_numbers = np.arange(table.n_rows) + n_rows + 1
            n_rows += table.n_rows
            yield table
    except GBDTError:
        raise
    except (*_DAMAGE, ValueError) as error:
        cause = str(error).partition("\n")[0][:200]
        message = f"The Parquet file cannot be read ({cause}). With curl, send it by --data-binary."
        raise UnreadableError("invalid_parquet", message) from None


def _batches(source: IO[bytes], limits: Limits) -> Iterator[pa.RecordBatch]:
    """Yield the rows in batches of the file's own types, and refuse to unpack too many bytes."""
    file = _open(source)
    metadata = file.metadata
    schema = file.schema_arrow
    n_bytes = 0
    limits.check_shape(metadata.num_rows, 0)
    limits.check_shape(0, len(schema))
    _check_size(metadata.num_rows * len(schema), limits)
    n_rows = _CHUNK_CELLS // (len(schema) + 1) + 1
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    chunks = [(j, group.column(j)) for group in groups for j in range(metadata.num_columns)]
    # In a dictionary, a text that many rows share is held once until its size has been checked.
    # Arrow cannot read the delta encodings into one.
    deltas = [(j, chunk) for j, chunk in chunks if any("_BYTE_ARRAY" in e for e in chunk.encodings)]
    file = _open(source, read_dictionary=set(range(metadata.num_columns)) - {j for j, _ in deltas})
    # With shared prefixes, each row may be as long as all the bytes of its column.
    longest = [c.total_uncompressed_size for _, c in deltas if "DELTA_BYTE_ARRAY" in c.encodings]
    step = min(n_rows, limits.max_body_bytes // max([1, *longest]) + 1)
    for group in range(metadata.num_row_groups):
        waiting: list[pa.RecordBatch] = []
        for batch in file.iter_batches(step, [group]):
            batch.validate(full=True)
            n_bytes += sum(map(_unpacked_bytes, batch.columns))
            _check_size(n_bytes, limits)
            waiting.append(batch.cast(schema))
            if step * len(waiting) >= n_rows:
                yield pa.concat_batches(waiting) if len(waiting) > 1 else waiting[0]
                waiting = []
        if waiting:
            yield pa.concat_batches(waiting)


def _table(batch: pa.RecordBatch, trained: Schema | None) -> Table:
    """Return a batch as a table. A model keeps the columns and the types that it was trained on."""
    columns = trained.columns if trained else ()
    needed = {column.name for column in columns}
    numeric = {fold(column.name) for column in columns if column.type == "number"}
    names = batch.schema.names
    kept = [j for j, name in enumerate(names) if name in needed or not is_index(name)]
    batch = batch.select(kept)
    as_ordinals = {name for name in names if fold(name) in numeric}
    return from_columns(batch.schema.names, to_series(batch, as_ordinals))


def _unpacked_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if isinstance(array, pa.StructArray):
        return sum(map(_unpacked_bytes, array.flatten()))
    return _unpacked_bytes(array.values) if is_nested(array.type) else int(array.nbytes)


def _check_size(n_bytes: int, limits: Limits) -> None:
    what = f"The Parquet file unpacks to {n_bytes:,} bytes or more"
    limits.check("max_body_bytes", n_bytes, what, "Send a smaller table")
