"""The first pass over a table on a cluster: count its rows, and infer its schema from sketches.

A sketch is the few cells of a column that decide its type, range and levels, so the rules for whole
columns run on it unchanged. Of stored numbers and dates those are the few lowest and highest
values. Of anything else, they are the distinct cells. Each comes with its count.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Self, get_args

import numpy as np
import polars as pl

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.loading import DistributedTable, RowFilter, mixed_notation
from gbdt_core.backends.dask.pieces import Piece
from gbdt_core.backends.dask.scope import MAX_ROWS
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Column, Table, TableOptions
from gbdt_core.data.dataset import zero_weights_error
from gbdt_core.data.inference.dates import deciding_rows
from gbdt_core.data.inference.identifiers import UNIQUE_SHARE, may_hold_ids
from gbdt_core.data.inference.mixtures import MOST_SPELLINGS
from gbdt_core.data.inference.placeholders import end_values
from gbdt_core.data.inference.schema import SchemaInference
from gbdt_core.data.options import find_roles, require_target
from gbdt_core.data.parse.columns import (
    NO_ROWS,
    ParsedColumn,
    ParsedType,
    parse,
    record_evidence,
    resolve,
)
from gbdt_core.data.parse.dates import seconds
from gbdt_core.data.table.cells import (
    MISSING,
    Cells,
    as_list,
    distinct_texts,
    shown,
    text_of,
    typed_numbers,
)
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.limits import Limits
from gbdt_core.objectives.tasks import FEW_VALUES, infer_target

MAX_TEXTS = 100_000
_PEEK = 200  # cells that tell whether a column is worth parsing as numbers or dates
_MARGIN = 1.02  # over four standard errors of a thinned sketch's count of texts


@dataclass(frozen=True)
class Sketch:
    """The cells that stand for a column. They keep their order and their row numbers."""

    column: RawColumn
    counts_numbers: bool = False  # as texts are counted, for a declared category or a possible id
    n_distinct: int = 0  # the distinct numbers to keep besides the extremes, as a target needs
    # Past `MAX_TEXTS`, only texts whose hash starts with this many zero bits are kept.
    halvings: int = 0

    def merge(self, later: Self) -> Self:
        """Return the sketch of these rows followed by those of `later`."""
        parts = self.column, later.column
        column = replace(
            self.column,
            n_rows=sum(part.n_rows for part in parts),
            cells=_concatenate([part.cells for part in parts]),
            row_numbers=np.concatenate([part.row_numbers for part in parts]),
            counts=np.concatenate([part.counts for part in parts]),
        )
        return replace(self, column=column, halvings=max(self.halvings, later.halvings)).reduced()

    def reduced(self) -> Self:
        """Return the sketch without the cells that it does not need."""
        column = self.column
        column.check_scalars()
        if not self.counts_numbers and (values := _stored_values(column.cells)) is not None:
            return self._ends(values)
        texts, codes = distinct_texts(column.cells)
        firsts = np.full(len(texts), len(codes))
        np.minimum.at(firsts, codes, np.arange(len(codes)))
        counts = np.bincount(codes, column.counts, len(texts)).astype(np.int64)
        order = np.argsort(firsts)
        sketch = self._keep(firsts[order], counts[order])
        if len(texts) <= MAX_TEXTS and not self.halvings:
            return sketch
        return sketch._thinned(pl.Series(texts).gather(order))

    def _ends(self, values: Floats) -> Self:
        """Keep the ends of stored `values` [cell] with exact counts, and a few other cells."""
        others = np.union1d(_extreme_rows(values), _first_distinct(values, self.n_distinct))
        cells = self.column.cells
        are_dates = isinstance(cells, pl.Series) and cells.dtype.is_temporal()
        others = np.union1d(others, deciding_rows(values, are_dates))
        counts = dict.fromkeys(others.tolist(), 1)
        for end in end_values(values[np.isfinite(values)]):
            is_end = values == end
            counts[int(is_end.argmax())] = self.column.count(is_end)
        rows = sorted(counts)
        return self._keep(np.array(rows, np.int64), np.array([counts[row] for row in rows]))

    def _keep(self, rows: Ints, counts: Ints) -> Self:
        return replace(self, column=replace(self.column.take(rows), counts=counts))

    def _thinned(self, texts: pl.Series) -> Self:
        """Keep a fair sample of the distinct texts, and those that decide type and range."""
        hashes = texts.hash().to_numpy()
        halvings = self.halvings
        while np.count_nonzero(kept := hashes <= np.uint64((2**64 - 1) >> halvings)) > MAX_TEXTS:
            halvings += 1
        kept |= texts.str.to_lowercase().is_in(list(MISSING)).to_numpy()
        first_cells = self.column.take(np.arange(min(_PEEK, len(texts))))
        for kind in get_args(ParsedType):
            if np.isnan(parse(first_cells, kind).values).all():
                continue
            parsed = parse(self.column, kind)
            kept[parsed.invalid[: MOST_SPELLINGS + 1]] = True
            kept[_extreme_rows(parsed.values)] = True
            kept |= np.isin(parsed.values, end_values(parsed.values[np.isfinite(parsed.values)]))
            for choice in () if parsed.alternatives is None else parsed.alternatives.T:
                parsed.values[parsed.ambiguous] = choice
                kept[_extreme_rows(parsed.values)] = True
        return replace(self, column=self.column.take(np.flatnonzero(kept)), halvings=halvings)


@dataclass
class Summary:
    """What the first pass has found in some neighbouring pieces of a table."""

    sizes: list[int] = field(default_factory=list)  # the rows that each piece keeps
    header: Table | None = None  # the table without its rows
    sketches: dict[int, Sketch] = field(default_factory=dict)  # by position
    min_weight: float = np.inf
    max_weight: float = -np.inf  # 0 if there are weights, but none above zero

    def add(self, later: "Summary") -> None:
        """Add what was found in the rows that follow."""
        self.sizes += later.sizes
        for position, sketch in later.sketches.items():
            earlier = self.sketches.get(position)
            self.sketches[position] = earlier.merge(sketch) if earlier else sketch
        if self.header and later.header:
            for option, fits in later.header.notation.possible.items():
                self.header.notation.narrow(option, fits)
        self.header = self.header or later.header
        self.min_weight = min(self.min_weight, later.min_weight)
        self.max_weight = max(self.max_weight, later.max_weight)


def summarise_table(
    cluster: Cluster,
    pieces: Sequence[Piece],
    keep: RowFilter,
    options: TableOptions | None,
    limits: Limits,
) -> tuple[DistributedTable, Summary]:
    """Find where each piece's rows stand. Given a training's `options`, sketch its columns."""
    summary = Summary()
    for part in cluster.map(partial(_summarise, keep, options, limits), pieces):
        summary.add(part)
    n_rows = sum(summary.sizes)
    if summary.max_weight == 0:
        raise zero_weights_error(keep.weight or "")
    if not n_rows:
        raise GBDTError("empty_table", "The table has no rows. Give it at least one.")
    if n_rows > MAX_ROWS:
        message = f"The table has {n_rows:,} rows, past a cluster's {MAX_ROWS:,}. Use fewer."
        raise LimitError("limit_exceeded", message)
    max_weight = summary.max_weight if summary.min_weight < summary.max_weight else None
    return DistributedTable(pieces, np.cumsum([0, *summary.sizes]), keep, max_weight), summary


class SketchInference(SchemaInference):
    """Schema inference on a summary of a training table. It runs as soon as it is made."""

    def __init__(self, summary: Summary, options: TableOptions, limits: Limits) -> None:
        assert summary.header is not None
        super().__init__(summary.header, find_roles(summary.header, options))
        self._sketches = summary.sketches
        self.run(self.roles.features, options, infer_target, limits)

    def level_counts(self, index: int) -> Ints:
        """Return the number of rows [level] for the category at this index of the schema."""
        column = self.columns[list(self.used)[index]]
        rows = np.flatnonzero(~np.isnan(column.values))
        known = column.raw.take(rows)
        levels = column.values[rows].astype(np.int64)
        return np.bincount(levels, known.counts, len(column.levels)).astype(np.int64)

    def _raw_column(self, position: int) -> RawColumn:
        return replace(self._sketches[position].column, notation=self.table.notation)

    def _resolve(self, parsed: Sequence[ParsedColumn]) -> None:
        record_evidence(parsed)
        for column in parsed:
            resolve([column])
            if _may_be_misread(column):
                raise mixed_notation(column.option)

    def _describe(self, position: int) -> Column | None:
        """Leave out a thinned category as an id, or refuse it if one machine might have kept it."""
        column = self.columns[position]
        halvings = self._sketches[position].halvings
        if column.type != "category" or not halvings:
            return super()._describe(position)
        name = column.raw.name
        n_texts = len(column.levels) << halvings
        n_values = column.raw.n_rows - column.raw.count(np.isnan(column.values))
        if column.is_declared or n_texts < _MARGIN * UNIQUE_SHARE * n_values:
            raise LimitError(
                "limit_exceeded",
                f"Column {shown(name)} has about {n_texts:,} different texts, past a cluster's "
                f"limit of {MAX_TEXTS:,} levels. Merge the rare ones, or leave it out with ignore.",
                name,
            )
        column.warn(
            "id_column",
            f"has a different text in nearly all of {n_values:,} rows, like an id or free text, "
            "so it is left out.",
        )
        return None


def _may_be_misread(parsed: ParsedColumn) -> bool:
    """Return whether a worker, which goes by the whole table's notation, might misread a column."""
    raw, option = parsed.raw, parsed.option
    choice = raw.notation.known().get(option)
    columns_disagree = raw.notation.possible.get(option) == frozenset()
    if not columns_disagree and (choice is None or choice in parsed.fits):
        return False
    # As a list each cell is read alone, as it might be on a worker that has none of the proof.
    return parse(replace(raw, cells=as_list(raw.cells)), parsed.type).alternatives is not None


def _summarise(
    keep: RowFilter, options: TableOptions | None, limits: Limits, pieces: Sequence[Piece]
) -> Summary:
    """Summarise some pieces, on a worker."""
    summary = Summary()
    for piece in pieces:
        summary.sizes.append(0)
        for chunk in piece.chunks():
            limits.check_shape(0, len(chunk.names))
            if roles := options and find_roles(chunk, options):
                target = require_target(chunk, roles)
            table, weight = keep(chunk)
            summary.sizes[-1] += table.n_rows
            of_chunk = Summary(header=table.take(NO_ROWS).built() if table.n_rows else None)
            if weight is not None:
                of_chunk.min_weight = weight.min(initial=np.inf)
                of_chunk.max_weight = weight.max(initial=0)
            if roles and table.n_rows:
                for position in roles.features:
                    is_category = roles.types.get(position) == "category"
                    counts_numbers = is_category or may_hold_ids(table, position)
                    sketch = Sketch(table.raw_column(position), counts_numbers)
                    of_chunk.sketches[position] = sketch.reduced()
                n_distinct = limits.max_classes + FEW_VALUES
                sketch = Sketch(table.raw_column(target), n_distinct=n_distinct)
                of_chunk.sketches[target] = sketch.reduced()
            summary.add(of_chunk)
    return summary


def _stored_values(cells: Cells) -> Floats | None:
    """Return numbers or dates that are stored as such. A list's other chunks may hold text."""
    if isinstance(cells, pl.Series) and cells.dtype in (pl.Date, pl.Datetime):
        return seconds(cells)
    return typed_numbers(cells) if isinstance(cells, pl.Series | np.ndarray) else None


def _extreme_rows(values: Floats) -> Ints:
    """Return the rows of the least and greatest value, finite or not, and of the first NaN."""
    rows = [values.argmin(), values.argmax()]  # both find the first NaN, if there is one
    if not np.isfinite(values[rows]).all():
        for wanted in (~np.isnan(values), np.isfinite(values)):
            if len(among := np.flatnonzero(wanted)):
                rows += [among[values[among].argmin()], among[values[among].argmax()]]
    return np.array(rows, np.int64)


def _first_distinct(values: Floats, most: int) -> Ints:
    """Return the first rows of up to `most` distinct values."""
    _, rows = np.unique(values[: 4 * most], return_index=True)
    if len(rows) < most:
        _, rows = np.unique(values, return_index=True)
    return rows[:most]


def _concatenate(parts: Sequence[Cells]) -> Cells:
    series = [part for part in parts if isinstance(part, pl.Series)]
    if len(series) == len(parts) and len({part.dtype for part in series}) == 1:
        return pl.concat(series, rechunk=True)
    if any(isinstance(part.dtype, pl.Categorical | pl.Enum) for part in series):
        # Each partition codes its categories in its own way, and as plain text digits are numbers.
        texts = [text_of(cell) or None for part in parts for cell in as_list(part)]
        return pl.Series(texts, dtype=pl.String).cast(pl.Categorical(pl.Categories.random()))
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(map(as_list, parts)))
