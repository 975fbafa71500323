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
from gbdt_core.backends.dask.errors import source_changed
from gbdt_core.backends.dask.pieces import Piece, runs_of
from gbdt_core.compute.arrays import Bytes, Floats, Ints
from gbdt_core.compute.sums import block_sums, compress_sums
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Schema, Table, Targets, labelled
from gbdt_core.data.dataset import LabelReader, drop_zero_weights, read_weights
from gbdt_core.data.digest import BlockDigests
from gbdt_core.data.table import Notation
from gbdt_core.errors import Notice
from gbdt_core.features import Features
from gbdt_core.objectives import Objective
from gbdt_core.tree.bins import Bins


@dataclass(frozen=True)
class RowFilter:
    """Drops the rows of a chunk that are empty or weigh nothing, in the same way in every pass."""

    weight: str | None  # the name of the column of weights
    given_notation: dict[str, str]
    training_notation: Mapping[str, str]

    def __call__(self, chunk: Table) -> tuple[Table, Floats | None]:
        """Return the rows that are kept, and their weights [row] if they have any."""
        table = chunk.without_empty_rows().with_notation(self.given_notation)
        position = (
            table.locate([self.weight])[0] if table.n_rows and self.weight is not None else None
        )
        if position is None:
            return table, None
        return drop_zero_weights(
            table, read_weights(table.raw_column(position, self.training_notation))
        )


@dataclass(frozen=True)
class DistributedTable:
    """Some or all pieces of a table, with the positions of their kept rows in the whole."""

    pieces: Sequence[Piece]
    starts: Ints  # of each piece, then the end of the last
    keep: RowFilter
    max_weight: float | None  # None if all rows weigh the same

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    def around(self, start: int, stop: int) -> Self:
        """Return only the pieces that hold the rows from `start` to `stop`."""
        first = int(np.searchsorted(self.starts, start, "right")) - 1
        last = int(np.searchsorted(self.starts, stop))
        return replace(self, pieces=self.pieces[first:last], starts=self.starts[first : last + 1])

    def chunks(self, rows: range | Ints) -> Iterator[tuple[slice, Table, Floats | None]]:
        """Yield by chunk the rows at these rising positions, their place in `rows` and weights."""
        for piece, (position, end) in zip(self.pieces, pairwise(self.starts.tolist()), strict=True):
            for table, weight in map(self.keep, piece.chunks()):
                start, position = position, position + table.n_rows
                if position > end:
                    raise source_changed()
                place = slice(bisect_left(rows, start), bisect_left(rows, position))
                if len(wanted := rows[place]):
                    is_range = isinstance(wanted, range)  # then a slice spares copying the cells
                    at = (
                        slice(wanted[0] - start, wanted[-1] + 1 - start)
                        if is_range
                        else np.subtract(wanted, start)
                    )
                    yield place, table.take(at), None if weight is None else weight[at]
            if position < end:
                raise source_changed()


@dataclass(frozen=True)
class Preprocessing:
    """All that a worker needs to turn raw rows into bins and labels."""

    schema: Schema
    features: Features
    bins: Bins
    objective: Objective


@dataclass
class LoadReport:
    """What was found in loading a partition, or several."""

    digests: bytes = b""  # of its blocks of values
    weight_sums: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    notations: list[Notation] = field(default_factory=list)  # the different ones of its chunks
    flags: list[tuple[Notice, int]] = field(
        default_factory=list
    )  # each warning, with its rows' count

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
    columns: Bytes  # [feature, row]
    targets: Targets  # the weights are relative to the greatest, and not yet to their mean
    report: LoadReport


def take_sample(
    cluster: Cluster, table: DistributedTable, schema: Schema, read_labels: LabelReader, rows: Ints
) -> Dataset:
    """Return the encoded rows at these rising positions, without their weights."""

    def ask() -> list[list[Dataset]]:
        jobs = []
        for run in runs_of(range(len(table.pieces)), cluster.n_threads):
            start, stop = table.starts[run[0]], table.starts[run[-1] + 1]
            wanted = rows[(start <= rows) & (rows < stop)]
            jobs.append(partial(_sample, table.around(start, stop), schema, read_labels, wanted))
        return cluster.run(jobs)

    parts = list(chain.from_iterable(cluster.insist(ask)))
    labels = np.concatenate([part.targets.labels for part in parts])
    return Dataset(schema, np.vstack([part.values for part in parts]), Targets(labels))


def load_partition(table: DistributedTable, steps: Preprocessing, rows: range) -> LoadedPartition:
    """Encode and bin a range of rows on a worker, holding one chunk of them as floats at a time."""
    pool, report = ThreadPool(1), LoadReport()
    columns, labels = np.empty((len(steps.bins.features), len(rows)), np.uint8), np.empty(len(rows))
    weight = None if table.max_weight is None else np.empty(len(rows))
    digests = BlockDigests(len(rows), pool)
    for place, chunk, chunk_weight in table.chunks(rows):
        data = _encode(chunk, steps.schema, steps.objective.read_labels)
        steps.objective.check_targets(data)
        columns[:, place] = steps.bins.apply(steps.features.transform(data.values), pool)
        labels[place] = data.targets.labels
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
    return LoadedPartition(rows.start, columns, Targets(labels, weight), report)


def _sample(
    table: DistributedTable, schema: Schema, read_labels: LabelReader, rows: Ints
) -> list[Dataset]:
    return [_encode(chunk, schema, read_labels) for _, chunk, _ in table.chunks(rows)]


def _encode(chunk: Table, schema: Schema, read_labels: LabelReader) -> Dataset:
    """Encode a chunk on its own evidence of the notation. Its weights have been read already."""
    chunk.notation = deepcopy(chunk.notation)
    return labelled(replace(schema, weight=None), chunk, read_labels)


def _with_count(notice: Notice, n_rows: int) -> Notice:
    """Return a chunk's warning, which names its first row, as one about so many rows in all."""
    more = f" and {n_rows - 1:,} more" if n_rows > 1 else ""
    message = re.sub(r'(", row \d+)( and [\d,]+ more)?:', rf"\1{more}:", notice.message, count=1)
    return replace(notice, message=message)
