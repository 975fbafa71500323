"""The later passes over a table on a cluster: fetch a sample, and load each partition into bins."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise
from typing import Self

import numpy as np

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.pieces import Piece
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import block_sums, compress_sums
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Schema, Table, Targets, labelled
from gbdt_core.data.dataset import LabelReader, drop_zero_weights, read_weights
from gbdt_core.data.digest import BlockDigests
from gbdt_core.data.options import NotationOptions
from gbdt_core.data.parse.missing import blank_missing_values
from gbdt_core.data.sampling import Candidates
from gbdt_core.data.table.raw import Notation
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.features import Features
from gbdt_core.objectives import Objective
from gbdt_core.tree.bins import Bins
from gbdt_core.tree.columns import Columns


@dataclass(frozen=True)
class RowFilter:
    """Drops the rows of a chunk that are empty or weigh nothing, in the same way in every pass."""

    weight: str | None  # the name of the column of weights
    given: NotationOptions
    training_notation: Mapping[str, str]

    def __call__(self, chunk: Table) -> tuple[Table, Floats | None]:
        """Return the rows that are kept, and their weights [row] if they have any."""
        table = blank_missing_values(self.given.apply(chunk.without_empty_rows()))
        position = None if self.weight is None else table.locate([self.weight])[0]
        if position is None or not table.n_rows:
            return table, None
        weight = read_weights(table.raw_column(position, self.training_notation))
        return drop_zero_weights(table, weight)


@dataclass(frozen=True)
class DistributedTable:
    """Some or all pieces of a table, with the positions of their kept rows in the whole."""

    pieces: Sequence[Piece]
    starts: Ints  # of each piece, then the end of the last
    keep: RowFilter
    max_weight: float | None  # None if all rows weigh the same

    @property
    def n_rows(self) -> int:
        """How many kept rows the whole table has, up to the end of these pieces."""
        return int(self.starts[-1])

    def around(self, start: int, stop: int) -> Self:
        """Return only the pieces that hold the rows from `start` to `stop`."""
        first = int(np.searchsorted(self.starts, start, "right")) - 1
        return self.part(first, int(np.searchsorted(self.starts, stop)))

    def part(self, first: int, stop: int) -> Self:
        """Return only the pieces from `first` up to `stop`."""
        return replace(self, pieces=self.pieces[first:stop], starts=self.starts[first : stop + 1])

    def chunks(self, rows: range | Ints) -> Iterator[tuple[slice, Table, Floats | None]]:
        """Read the rows at these rising positions, one chunk at a time.

        Yield each chunk's place within `rows`, its table, and its weights [row] if it has any.
        """
        for piece, (position, end) in zip(self.pieces, pairwise(self.starts.tolist()), strict=True):
            for table, weight in map(self.keep, piece.chunks()):
                start = position
                position += table.n_rows
                if position > end:
                    raise source_changed()
                place = slice(bisect_left(rows, start), bisect_left(rows, position))
                wanted = rows[place]
                if not len(wanted):
                    continue
                if isinstance(wanted, range):  # a slice spares copying the cells
                    in_chunk: slice | Ints = slice(wanted.start - start, wanted.stop - start)
                else:
                    in_chunk = wanted - start
                yield place, table.take(in_chunk), None if weight is None else weight[in_chunk]
            if position < end:
                raise source_changed()


Selection = tuple[DistributedTable, range | Ints]  # rising positions, and the pieces that hold them


@dataclass
class LoadReport:
    """What was found in loading a partition, or several."""

    digests: bytes = b""  # of its blocks of values
    weight_sums: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    notations: list[Notation] = field(default_factory=list)  # the different ones of its chunks
    flags: list[tuple[Notice, int]] = field(default_factory=list)  # warnings, with their row counts

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the report of neighbouring partitions, given theirs in order."""
        return cls(
            b"".join(part.digests for part in parts),
            np.vstack([part.weight_sums for part in parts]),
            [notation for part in parts for notation in part.notations],
            [flag for part in parts for flag in part.flags],
        )

    @property
    def warnings(self) -> list[Notice]:
        """The first warning of each code and column, with the rows of all chunks counted in."""
        firsts: dict[tuple[str, str | None], Notice] = {}
        counts: Counter[Notice] = Counter()
        for notice, n_rows in self.flags:
            counts[firsts.setdefault((notice.code, notice.column), notice)] += n_rows
        return [_with_count(notice, n_rows) for notice, n_rows in counts.items()]


@dataclass
class LoadedPartition:
    """The rows from `start`, which is the first of a block, in bins."""

    start: int
    columns: Columns
    targets: Targets  # the weights are relative to the greatest, and not yet to their mean
    report: LoadReport


@dataclass(frozen=True)
class Preprocessing:
    """All that a worker needs to turn raw rows into bins and labels."""

    schema: Schema
    features: Features
    bins: Bins
    objective: Objective

    def load(self, table: DistributedTable, rows: range) -> LoadedPartition:
        """Encode and bin a range of rows, holding one chunk of them as floats at a time."""
        pool = ThreadPool(1)
        report = LoadReport()
        columns = np.empty((len(self.bins.features), len(rows)), np.uint8)
        labels = np.empty(len(rows))
        offset = np.empty(len(rows)) if self.schema.offset else None
        weight = None if table.max_weight is None else np.empty(len(rows))
        digests = BlockDigests(len(rows), pool)
        for place, chunk, chunk_weight in table.chunks(rows):
            data = _encode(chunk, self.schema, self.objective.read_labels)
            self.objective.check_targets(data)
            columns[:, place] = self.bins.apply(self.features.transform(data.encoded), pool).dense
            labels[place] = data.targets.labels
            if offset is not None:
                offset[place] = data.targets.offset
            if weight is not None:
                weight[place] = chunk_weight
            digests.update(data.values, place.start)
            report.flags += [(notice, len(flagged)) for notice, flagged in data.flagged]
            if chunk.notation not in report.notations:
                report.notations.append(chunk.notation)
        report.digests = digests.digest()
        if weight is not None and table.max_weight:
            weight /= table.max_weight
            report.weight_sums = compress_sums(block_sums(weight)[:, None])
        targets = Targets(labels, weight, offset)
        return LoadedPartition(rows.start, Columns.of_dense(columns), targets, report)


def take_sample(
    cluster: Cluster, table: DistributedTable, schema: Schema, read_labels: LabelReader, rows: Ints
) -> Dataset:
    """Return the encoded rows at these rising positions. Their weights are at most 1."""
    by_piece = np.split(rows, np.searchsorted(rows, table.starts[1:-1]))
    wanted = [(table.part(k, k + 1), each) for k, each in enumerate(by_piece)]
    parts = list(chain.from_iterable(cluster.map(partial(_sample, schema, read_labels), wanted)))
    arrays = [part.targets.arrays() for part in parts]
    joined = {name: np.concatenate([of_part[name] for of_part in arrays]) for name in arrays[0]}
    targets = Targets(**joined)
    return Dataset(schema, np.vstack([part.values for part in parts]), targets)


def weighted_sample(cluster: Cluster, table: DistributedTable, most: int) -> tuple[Ints, Floats]:
    """Return what `Candidates.sample` does for the whole of a table whose rows differ in weight."""
    pieces = [table.part(k, k + 1) for k in range(len(table.pieces))]
    candidates = chain.from_iterable(cluster.map(partial(_candidates, most + 1), pieces))
    return Candidates.join(list(candidates)).sample(most)


def _candidates(most: int, pieces: Sequence[DistributedTable]) -> list[Candidates]:
    best: list[Candidates] = []
    for piece in pieces:
        start = int(piece.starts[0])
        for place, _, weight in piece.chunks(range(start, piece.n_rows)):
            assert weight is not None
            rows = Candidates.of(weight, piece.max_weight or 1, start + place.start)
            best = [Candidates.join([*best, rows]).best(most)]
    return best


def _sample(schema: Schema, read_labels: LabelReader, wanted: Sequence[Selection]) -> list[Dataset]:
    parts = []
    for table, rows in wanted:
        for _, chunk, weight in table.chunks(rows):
            data = _encode(chunk, schema, read_labels)
            if weight is not None and table.max_weight:
                data = replace(
                    data, targets=replace(data.targets, weight=weight / table.max_weight)
                )
            parts.append(data)
    return parts


def _encode(chunk: Table, schema: Schema, read_labels: LabelReader) -> Dataset:
    """Encode a chunk on its own evidence of the notation. Its weights have been read already."""
    chunk.notation = deepcopy(chunk.notation)
    return labelled(replace(schema, weight=None), chunk, read_labels)


def _with_count(notice: Notice, n_rows: int) -> Notice:
    """Return a chunk's warning, which names its first row, as one about so many rows in all."""
    more = f" and {n_rows - 1:,} more" if n_rows > 1 else ""
    message = re.sub(r'(", row \d+)( and [\d,]+ more)?:', rf"\1{more}:", notice.message, count=1)
    return replace(notice, message=message)


def source_changed() -> GBDTError:
    """Return the error for a table whose rows differ from one pass to the next."""
    return GBDTError(
        "source_changed",
        "The table changed while the workers read it. Train again, and leave its files as they "
        "are meanwhile.",
    )


def mixed_notation(option: str) -> GBDTError:
    """Return the refusal of a table whose chunks would read a number or a date differently."""
    return GBDTError(
        "mixed_notation",
        f"The table's text does not agree on {option}, and some cells fit either. "
        "For a cluster, write all of them in one way, or store them as numbers and dates.",
    )
