"""The later passes over a table: a sample of its rows, then each thread's share in bins."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.pieces import runs_of
from gbdt_core.backends.dask.survey import Located
from gbdt_core.compute.arrays import Bytes, Floats, Ints
from gbdt_core.compute.sums import BLOCK, block_sums, compress_sums
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Schema, Table, Targets
from gbdt_core.data.dataset import LabelReader
from gbdt_core.data.digest import digest_blocks
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.table import Notation
from gbdt_core.errors import Notice
from gbdt_core.features import Features
from gbdt_core.objectives import Objective
from gbdt_core.tree.bins import Bins


@dataclass(frozen=True)
class Recipe:
    """How rows become bins."""

    schema: Schema
    features: Features
    bins: Bins
    objective: Objective


@dataclass
class Receipt:
    """What was found in reading a share."""

    digests: bytes = b""  # of its blocks of values
    weight_sums: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    notations: list[Notation] = field(default_factory=list)
    # The first warning of each code and column, with the number of rows it applies to.
    flags: dict[tuple[str, str | None], tuple[Notice, int]] = field(default_factory=dict)

    def flag(self, notice: Notice, n_rows: int) -> None:
        first, before = self.flags.get((notice.code, notice.column), (notice, 0))
        self.flags[notice.code, notice.column] = first, before + n_rows

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        whole = cls(
            b"".join(part.digests for part in parts),
            np.vstack([part.weight_sums for part in parts]),
            [notation for part in parts for notation in part.notations],
        )
        for part in parts:
            for notice, n_rows in part.flags.values():
                whole.flag(notice, n_rows)
        return whole

    @property
    def warnings(self) -> list[Notice]:
        return [_recounted(notice, n_rows) for notice, n_rows in self.flags.values()]


@dataclass
class Share:
    """The rows from `start`, which is the first of a block. Weights await their mean."""

    start: int
    columns: Bytes
    targets: Targets
    receipt: Receipt


def take_sample(
    cluster: Cluster, table: Located, schema: Schema, read_labels: LabelReader, rows: Ints
) -> Dataset:
    """The encoded rows at these rising positions, without their weights."""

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


def load_share(table: Located, recipe: Recipe, rows: range) -> Share:
    pool, receipt = ThreadPool(1), Receipt()
    columns = np.empty((len(recipe.bins.features), len(rows)), np.uint8)
    y, weight = np.empty(len(rows)), None if table.heaviest is None else np.empty(len(rows))
    undigested = np.empty((0, len(recipe.schema.columns)))
    for place, chunk, chunk_weight in _chunks_within(table, rows):
        data = _encode(chunk, recipe.schema, recipe.objective.read_labels, receipt)
        recipe.objective.check_targets(data)
        columns[:, place] = recipe.bins.apply(recipe.features.transform(data.values), pool)
        y[place] = data.targets.labels
        if weight is not None:
            weight[place] = chunk_weight
        undigested = _digest_whole_blocks(undigested, data.values, receipt)
    receipt.digests += digest_blocks([undigested], pool)
    if weight is not None:
        receipt.weight_sums = compress_sums(block_sums(weight)[:, None])
    return Share(rows.start, columns, Targets(y, weight), receipt)


def _sample(table: Located, schema: Schema, read_labels: LabelReader, rows: Ints) -> list[Dataset]:
    parts = []
    for position, chunk, _ in table.chunks():
        first, last = np.searchsorted(rows, [position, position + chunk.n_rows])
        if first < last:
            parts.append(
                _encode(chunk.take(rows[first:last] - position), schema, read_labels, Receipt())
            )
    return parts


def _chunks_within(table: Located, rows: range) -> Iterator[tuple[slice, Table, Floats | None]]:
    """Each with its place among `rows`."""
    for position, chunk, weight in table.chunks():
        start, stop = max(position, rows.start), min(position + chunk.n_rows, rows.stop)
        if start < stop:
            mine, place = slice(start - position, stop - position), start - rows.start
            weight = None if weight is None else weight[mine]
            yield slice(place, place + stop - start), chunk.take(mine), weight


def _encode(chunk: Table, schema: Schema, read_labels: LabelReader, receipt: Receipt) -> Dataset:
    chunk = replace(chunk, notation=deepcopy(chunk.notation))
    [position] = chunk.require([chunk.target or schema.target.name], "which is the model's target")
    encoded = Encoder(schema).encode(chunk)
    y = read_labels(chunk, position, schema.notation)
    for notice, rows in encoded.flagged:
        receipt.flag(notice, len(rows))
    if chunk.notation not in receipt.notations:
        receipt.notations.append(chunk.notation)
    return Dataset(schema, encoded.values, Targets(y), row_numbers=chunk.row_numbers)


def _digest_whole_blocks(earlier: Floats, values: Floats, receipt: Receipt) -> Floats:
    """Digest `earlier` and then `values`, and give back the rows of a block that is not full."""
    fill = -len(earlier) % BLOCK
    earlier, values = np.vstack([earlier, values[:fill]]), values[fill:]
    if len(earlier) % BLOCK:
        return earlier
    whole = len(values) - len(values) % BLOCK
    receipt.digests += b"".join(
        digest_blocks([v], ThreadPool(1)) for v in (earlier, values[:whole])
    )
    return values[whole:].copy()


def _recounted(notice: Notice, n_rows: int) -> Notice:
    """A chunk's warning names its first row, and counts only that chunk's others."""
    more = f" and {n_rows - 1:,} more" if n_rows > 1 else ""
    message = re.sub(r'(", row \d+)( and [\d,]+ more)?:', rf"\1{more}:", notice.message, count=1)
    return replace(notice, message=message)
