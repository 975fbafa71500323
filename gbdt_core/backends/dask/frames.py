"""Read Dask frames and arrays, whose partitions stay on the cluster until the training ends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import attrgetter
from typing import Any

import dask
import distributed
import numpy as np

from gbdt_core.backends.dask.pieces import Piece, cut
from gbdt_core.data import Table
from gbdt_core.errors import GBDTError


@dataclass(frozen=True)
class FramePiece:
    """A `Piece` that is one partition of a Dask collection."""

    scheduler: str
    table: Any  # a future, which Dask computes anew if its worker dies
    rows_before: int

    def chunks(self) -> Iterator[Table]:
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
    starts = accumulate(sizes, initial=0)
    return [
        FramePiece(client.scheduler.address, *pair) for pair in zip(tables, starts, strict=False)
    ]


def partitions_of(collection: Any) -> list[Any]:
    """Return a frame's or an array's partitions of whole rows, as delayed objects."""
    if not hasattr(collection, "chunks"):
        # Optimising would merge a narrow frame's partitions, and `y` would no longer match `X`.
        return list(collection.to_delayed(optimize_graph=False))
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(whole_rows.to_delayed().ravel())
