"""Read Parquet files under a root, in a folder or an object store. Only workers open them."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.pieces import Piece, chunk_rows
from gbdt_core.backends.dask.scope import outside_root, path_under
from gbdt_core.data import Table
from gbdt_core.data.table.arrow import is_index, to_series
from gbdt_core.data.table.build import from_columns
from gbdt_core.data.table.cells import listed, shown
from gbdt_core.errors import ClusterError, GBDTError, UnreadableError

_SUFFIXES = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class RowGroups:
    """A `Piece` that is some neighbouring row groups of one file."""

    root: str
    path: str  # within the root
    groups: range
    names: tuple[str, ...]
    rows_before: int

    def chunks(self) -> Iterator[Table]:
        start = self.rows_before
        step = chunk_rows(len(self.names))
        with _opened(self.root, self.path) as file:
            for batch in file.iter_batches(step, list(self.groups), use_threads=False):
                table = from_columns(self.names, to_series(batch.select(self.names)))
                table.row_numbers = np.arange(start + 1, start + 1 + table.n_rows)
                start += table.n_rows
                yield table


@dataclass(frozen=True)
class _Footer:
    path: str
    kinds: dict[str, str]  # of each column
    group_rows: list[int]  # the size of each row group


def parquet_pieces(cluster: Cluster, root: str, source: str) -> list[Piece]:
    """Return the pieces of a file, a folder of files or a pattern, in the order of the paths."""
    [paths] = cluster.map(partial(_list_files, root), [path_under(root, source)])
    footers = cluster.map(partial(_footers, root), paths)
    first = footers[0][0]
    pieces: list[Piece] = []
    n_rows = 0
    for footer in chain.from_iterable(footers):
        _check_alike(first, footer)
        for groups in _gathered(footer.group_rows, chunk_rows(len(first.kinds))):
            pieces.append(RowGroups(root, footer.path, groups, tuple(first.kinds), n_rows))
            n_rows += sum(footer.group_rows[groups.start : groups.stop])
    return pieces


def _gathered(group_rows: list[int], enough: int) -> Iterator[range]:
    """Small row groups go together, since every piece opens its file anew."""
    start = n_rows = 0
    for stop, size in enumerate(group_rows, 1):
        n_rows += size
        if n_rows >= enough or stop == len(group_rows):
            yield range(start, stop)
            start, n_rows = stop, 0


def _list_files(root: str, sources: Sequence[str]) -> list[str]:
    """Return the sorted paths, within the root, of the files that the one source names."""
    [path] = sources
    system, top = _file_system(root)
    wanted = posixpath.normpath(posixpath.join(top, path))
    _check_inside(system, top, wanted, path)
    with _reaching(path):
        system.invalidate_cache()
        if system.isfile(wanted):
            found = [wanted]
        elif system.isdir(wanted):
            found = [name for name in system.find(wanted) if _is_data(name[len(wanted) :])]
        else:
            found = [name for name in system.glob(wanted) if system.isfile(name)]
    if not found:
        raise GBDTError(
            "source_not_found",
            f"The workers find no Parquet file at {shown(path)} under the root. "
            "Name a file, a folder of .parquet files, or a pattern with *.",
        )
    for name in found:
        _check_inside(system, top, name, path)
    return sorted(posixpath.relpath(name, top) for name in found)


def _is_data(path: str) -> bool:
    """Spark and its kin keep their bookkeeping and unfinished files under "_" and "."."""
    return path.endswith(_SUFFIXES) and not any(p.startswith(("_", ".")) for p in path.split("/"))


def _footers(root: str, paths: Sequence[str]) -> list[_Footer]:
    footers = []
    for path in paths:
        with _opened(root, path) as file:
            empty = pa.RecordBatch.from_pylist([], file.schema_arrow)
            columns = dict(zip(empty.schema.names, to_series(empty), strict=True))
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        kinds = {name: _kind(cells.dtype) for name, cells in columns.items() if not is_index(name)}
        footers.append(_Footer(path, kinds, sizes))
    return footers


def _kind(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "numbers"
    is_text = isinstance(dtype, pl.String | pl.Categorical | pl.Enum)
    return "text" if is_text else str(dtype.base_type())


def _check_alike(first: _Footer, other: _Footer) -> None:
    ours, theirs = first.kinds, other.kinds
    odd = sorted(ours.keys() ^ theirs.keys())
    if not odd:
        typed = [name for name in ours if "Null" not in (ours[name], theirs[name])]
        odd = [name for name in typed if ours[name] != theirs[name]]
    if odd:
        raise GBDTError(
            "uneven_files",
            f"The files {shown(first.path)} and {shown(other.path)} differ in the column "
            f"{listed(odd)}. Give all files the same columns, of the same types.",
            odd[0],
        )


@contextmanager
def _opened(root: str, path: str) -> Iterator[Any]:
    system, top = _file_system(root)
    name = posixpath.join(top, path)
    _check_inside(system, top, name, path)
    with _reaching(path), system.open(name, "rb") as file:
        try:
            yield pq.ParquetFile(file)
        except (pa.ArrowException, pl.exceptions.PolarsError, OSError) as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise
            cause = str(error).splitlines()[0][:200]
            message = f"{shown(path)} cannot be read as Parquet ({cause}). Replace or remove it."
            raise UnreadableError("invalid_parquet", message) from None


def _file_system(root: str) -> tuple[Any, str]:
    with _reaching("."):
        system, top = fsspec.core.url_to_fs(root)
    return system, top


def _check_inside(system: Any, top: str, name: str, source: str) -> None:
    """A link may lead out of a folder, though its own path lies within."""
    if "local" in system.protocol and not Path(name).resolve().is_relative_to(Path(top).resolve()):
        raise outside_root(source)


@contextmanager
def _reaching(path: str) -> Iterator[None]:
    """Each store fails with errors of its own library. Their text may give the root away."""
    try:
        yield
    except (GBDTError, MemoryError):
        raise
    except Exception as error:
        raise ClusterError(
            "source_unreachable",
            f"A worker cannot read {shown(path)} under the root ({type(error).__name__}). "
            "Check that every worker sees the root, and may read it.",
        ) from None
