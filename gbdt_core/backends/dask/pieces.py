"""A table in pieces, each of which any worker can read, a chunk at a time.

The pieces here come from a table in memory, or from Dask frames and arrays. `parquet.py` has those
of files.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any, Protocol

import dask
import distributed
import numpy as np

from gbdt_core.data import Table
from gbdt_core.errors import GBDTError

CHUNK_CELLS = 4_000_000  # a worker holds this many as floats at a time
# Dask makes a client the default before it has connected, and another thread would fail on it.
_CONNECTING = threading.Lock()


class Piece(Protocol):
    """Some neighbouring rows of a table."""

    def chunks(self) -> Iterator[Table]:
        """Yield the same rows every time, with their `row_numbers` in the whole table."""


@dataclass(frozen=True)
class SentPiece:
    """A `Piece` whose rows travel to the worker with each request that needs them."""

    table: Table

    def chunks(self) -> Iterator[Table]:
        yield self.table


def chunk_rows(n_columns: int) -> int:
    """Return how many rows of this width make a chunk."""
    return CHUNK_CELLS // max(n_columns, 16) + 1


def cut(table: Table) -> Iterator[Table]:
    """Yield a table in chunks."""
    step = chunk_rows(len(table.names))
    for start in range(0, table.n_rows, step):
        yield table.take(slice(start, start + step))


def table_pieces(table: Table) -> list[Piece]:
    """Return the pieces of a table that this process holds."""
    return [SentPiece(chunk.built()) for chunk in cut(table)]


@dataclass(frozen=True)
class FramePiece:
    """A `Piece` that is one partition of a Dask collection."""

    scheduler: str
    table: Any  # a future, which Dask computes anew if its worker dies
    rows_before: int

    def chunks(self) -> Iterator[Table]:
        with _CONNECTING:
            client = distributed.get_client(self.scheduler)
        table = client.submit(replace, self.table, pure=False).result()
        table.row_numbers = self.rows_before + np.arange(1, table.n_rows + 1)
        return cut(table)


def frame_pieces(
    client: Any, collections: Sequence[Any], to_table: Callable[..., Table]
) -> list[Piece]:
    """Return a piece for each partition. `to_table` is given that partition of every collection."""
    partitions = [partitions_of(collection) for collection in collections]
    if len(set(map(len, partitions))) > 1:
        raise GBDTError(
            "ragged_table",
            "X, y and sample_weight have different numbers of partitions. "
            "Take them from one Dask frame, or repartition them alike.",
        )
    tables = client.compute([dask.delayed(to_table)(*p) for p in zip(*partitions, strict=True)])
    sizes = client.gather(client.map(attrgetter("n_rows"), tables))
    return list(map(partial(FramePiece, client.scheduler.address), tables, accumulate([0, *sizes])))


def partitions_of(collection: Any) -> list[Any]:
    """Return a frame's or an array's partitions of whole rows, as delayed objects."""
    if not hasattr(collection, "chunks"):
        # Optimising would merge a narrow frame's partitions, and `y` would no longer match `X`.
        return list(collection.to_delayed(optimize_graph=False))
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(whole_rows.to_delayed().ravel())
