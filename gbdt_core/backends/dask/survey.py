"""The first pass over a table: which rows count, and what its columns hold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Self

import numpy as np

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.errors import source_changed
from gbdt_core.backends.dask.pieces import Piece, runs_of
from gbdt_core.backends.dask.scope import MAX_ROWS
from gbdt_core.backends.dask.sketch import Purpose, Sketch
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Table, TableOptions
from gbdt_core.data.dataset import no_weight, read_weights, with_rows
from gbdt_core.data.options import find_roles, require_target
from gbdt_core.data.parsing import NO_ROWS
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.limits import Limits
from gbdt_core.objectives.tasks import FEW_VALUES


@dataclass(frozen=True)
class Sieve:
    """Drops the rows that do not count: those that are empty, or weigh nothing."""

    options: TableOptions  # only its weight and its notation
    stored: Mapping[str, str] = field(default_factory=dict)  # the training table's notation

    def __call__(self, chunk: Table) -> tuple[Table, Floats | None]:
        table = chunk.without_empty_rows()
        if not table.n_rows:
            return table, None
        table, name = with_rows(table, self.options), self.options.weight
        if name is None or (position := table.locate([name])[0]) is None:
            return table, None
        weight = read_weights(table, position, self.stored)
        if weight.all():
            return table, weight
        rows = np.flatnonzero(weight)
        return table.take(rows), weight[rows]


@dataclass(frozen=True)
class Survey:
    """Of some neighbouring pieces."""

    sizes: list[int]  # the rows that count in each
    header: Table | None = None  # with no rows
    sketches: dict[int, Sketch] = field(default_factory=dict)
    lightest: float = np.inf
    heaviest: float = 0.0
    has_weights: bool = False

    def then(self, later: Self) -> Self:
        sketches = self.sketches or later.sketches
        if self.sketches and later.sketches:
            sketches = {p: sketch.then(later.sketches[p]) for p, sketch in sketches.items()}
        if self.header and later.header:
            for option, fits in later.header.notation.possible.items():
                self.header.notation.narrow(option, fits)
        return type(self)(
            self.sizes + later.sizes,
            self.header or later.header,
            sketches,
            min(self.lightest, later.lightest),
            max(self.heaviest, later.heaviest),
            self.has_weights or later.has_weights,
        )


@dataclass(frozen=True)
class Located:
    """A table, or a stretch of one, whose rows that count have their positions in the whole."""

    pieces: Sequence[Piece]
    starts: Ints  # of each piece, then the end of the last
    sieve: Sieve
    heaviest: float | None  # None if all rows weigh the same

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    def around(self, start: int, stop: int) -> Self:
        """Only the pieces that hold these rows."""
        first = int(np.searchsorted(self.starts, start, "right")) - 1
        last = int(np.searchsorted(self.starts, stop))
        return replace(self, pieces=self.pieces[first:last], starts=self.starts[first : last + 1])

    def chunks(self) -> Iterator[tuple[int, Table, Floats | None]]:
        """Each with the position of its first row, and its weights relative to the heaviest."""
        for piece, (position, stop) in zip(
            self.pieces, pairwise(self.starts.tolist()), strict=True
        ):
            for table, weight in map(self.sieve, piece.chunks()):
                if position + table.n_rows > stop:
                    raise source_changed()
                if table.n_rows and self.heaviest and weight is not None:
                    yield position, table, weight / self.heaviest
                elif table.n_rows:
                    yield position, table, None
                position += table.n_rows
            if position < stop:
                raise source_changed()


def survey_table(
    cluster: Cluster,
    pieces: Sequence[Piece],
    sieve: Sieve,
    options: TableOptions | None,
    limits: Limits,
) -> tuple[Located, Survey]:
    """With the `options` of a training, its columns are sketched too."""

    def ask() -> list[Survey]:
        runs = runs_of(pieces, cluster.n_threads)
        return cluster.run([partial(_survey, run, sieve, options, limits) for run in runs])

    survey = reduce(Survey.then, cluster.insist(ask), Survey([]))
    n_rows = sum(survey.sizes)
    if not n_rows:
        if survey.has_weights:
            raise no_weight(sieve.options.weight or "")
        raise GBDTError("empty_table", "The table has no rows. Give it at least one.")
    if n_rows > MAX_ROWS:
        message = f"The table has {n_rows:,} rows, past a cluster's {MAX_ROWS:,}. Use fewer."
        raise LimitError("limit_exceeded", message)
    heaviest = survey.heaviest if survey.lightest < survey.heaviest else None
    return Located(pieces, np.cumsum([0, *survey.sizes]), sieve, heaviest), survey


def _survey(
    pieces: Sequence[Piece], sieve: Sieve, options: TableOptions | None, limits: Limits
) -> Survey:
    survey = Survey([])
    for piece in pieces:
        size = 0
        for chunk in piece.chunks():
            limits.check_shape(0, len(chunk.names))
            purposes = _purposes(chunk, options) if options else {}
            table, weight = sieve(chunk)
            size += table.n_rows
            found = Survey([], has_weights=weight is not None)
            if table.n_rows:
                enough = limits.max_classes + FEW_VALUES
                sketches = {p: Sketch.of(table, p, use, enough) for p, use in purposes.items()}
                found = replace(found, header=table.take(NO_ROWS), sketches=sketches)
                if weight is not None:
                    found = replace(found, lightest=weight.min(), heaviest=weight.max())
            survey = survey.then(found)
        survey = survey.then(Survey([size]))
    return survey


def _purposes(table: Table, options: TableOptions) -> dict[int, Purpose]:
    roles = find_roles(table, options)
    purposes: dict[int, Purpose] = {
        position: "category" if roles.types.get(position) == "category" else "feature"
        for position in roles.features
    }
    return purposes | {require_target(table, roles): "target"}
