"""A table in pieces, each of which any worker can read, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, TypeVar

from gbdt_core.data import Table

T = TypeVar("T")

CHUNK_CELLS = 4_000_000  # a worker holds this many as floats at a time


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
    return [SentPiece(chunk) for chunk in cut(table)]


def runs_of(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Divide `items` into at most so many runs of neighbours, as even as can be."""
    n_runs = min(most, len(items))
    cuts = [len(items) * run // max(n_runs, 1) for run in range(n_runs + 1)]
    return [items[start:stop] for start, stop in pairwise(cuts)]
