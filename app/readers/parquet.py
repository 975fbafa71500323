"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gbdt_core.errors import UnreadableError
from gbdt_core.limits import Limits
from gbdt_core.table import Table, as_table

_CHUNK_CELLS = 2_000_000


def read_parquet(path: Path, limits: Limits) -> Iterator[Table]:
    """A table for each batch of rows."""
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False, low_memory=True)
        # pandas stores its row labels under this name, and hides them again when it reads.
        names = [name for name in scan.collect_schema() if not name.startswith("__index_level_")]
        n_rows = scan.select(pl.len()).collect().item()
        limits.check_shape(n_rows, 0)
        limits.check_shape(0, len(names))
        _check_size(n_rows * len(names), limits)
        step, size = _CHUNK_CELLS // (len(names) + 1) + 1, 0
        for start in range(0, n_rows, step):
            frame = scan.slice(start, step).collect()[names]
            size += int(frame.estimated_size())
            _check_size(size, limits)
            table = as_table(frame)
            table.row_numbers = np.arange(start + 1, start + 1 + frame.height)
            yield table
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).splitlines()[0][:200].replace(str(path), "the file")
        message = f"The Parquet file cannot be read ({cause}). With curl, send it by --data-binary."
        raise UnreadableError("invalid_parquet", message) from None


def _check_size(n_bytes: int, limits: Limits) -> None:
    what = f"The Parquet file unpacks to {n_bytes:,} bytes or more"
    limits.check("max_body_bytes", n_bytes, what, "Send a smaller table")
