"""A column boiled down to the few cells that decide its type, range and levels.

The rules for whole tables then run on those cells unchanged. Of stored numbers and dates they are
the extremes; of anything else, each distinct cell with its count.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, Self, get_args

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Table
from gbdt_core.data.cells import MISSING, Cells, as_list, distinct_texts, typed_numbers
from gbdt_core.data.dates import seconds
from gbdt_core.data.parsing import Quantity, check_scalars, read

MAX_TEXTS = 100_000
_PEEK = 200  # cells that tell whether a column is worth reading as numbers or dates

Purpose = Literal["feature", "category", "target"]


@dataclass(frozen=True)
class Sketch:
    column: Table  # its rows keep their order and their numbers
    purpose: Purpose
    n_classes: int  # of a target's distinct numbers, this many are enough
    # Past `MAX_TEXTS`, only texts whose hash starts with this many zero bits are kept.
    halvings: int = 0

    @classmethod
    def of(cls, table: Table, position: int, purpose: Purpose, n_classes: int) -> Self:
        check_scalars(table, position)
        column = Table(
            [table.names[position]],
            table.n_rows,
            [table.column(position)],
            row_numbers=table.row_numbers,
            is_text=table.is_text,
            notation=table.notation,
        )
        return cls(column, purpose, n_classes)._reduced()

    def then(self, later: Self) -> Self:
        """The sketch of these rows followed by `later`'s."""
        parts = self.column, later.column
        column = replace(
            self.column,
            n_rows=sum(part.n_rows for part in parts),
            cells=[_joined([part.column(0) for part in parts])],
            row_numbers=np.concatenate([part.row_numbers for part in parts]),
            counts=np.concatenate([part.counts for part in parts]),
        )
        return replace(self, column=column, halvings=max(self.halvings, later.halvings))._reduced()

    def _reduced(self) -> Self:
        column = self.column
        values = None if self.purpose == "category" else _stored_values(column.column(0))
        if values is None:
            return self._distinct()
        rows = _extreme_rows(values)
        if self.purpose == "target":
            rows = np.append(rows, _first_distinct(values, self.n_classes))
        rows = np.unique(rows)
        return replace(self, column=_taken(column, rows, np.ones(len(rows), np.int64)))

    def _distinct(self) -> Self:
        texts, codes = distinct_texts(self.column.column(0))
        firsts = np.full(len(texts), len(codes))
        np.minimum.at(firsts, codes, np.arange(len(codes)))
        counts = np.bincount(codes, self.column.counts, len(texts)).astype(np.int64)
        order = np.argsort(firsts)
        sketch = replace(self, column=_taken(self.column, firsts[order], counts[order]))
        if len(texts) <= MAX_TEXTS and not self.halvings:
            return sketch
        return sketch._thinned(pl.Series(texts).gather(order))

    def _thinned(self, texts: pl.Series) -> Self:
        """A fair sample of the distinct texts, with those that no sample may miss."""
        hashes, halvings = texts.hash().to_numpy(), self.halvings
        while np.count_nonzero(kept := hashes <= np.uint64((2**64 - 1) >> halvings)) > MAX_TEXTS:
            halvings += 1
        kept |= texts.str.to_lowercase().is_in(list(MISSING)).to_numpy()
        for kind in get_args(Quantity):
            if np.isnan(read(self.column.take(slice(_PEEK)), 0, kind, {}).values).all():
                continue
            reading = read(self.column, 0, kind, {})
            readings = [reading.values]
            for choice in () if reading.alternatives is None else reading.alternatives.T:
                readings.append(reading.values.copy())
                readings[-1][reading.ambiguous] = choice
            kept[np.concatenate([reading.unread[:1], *map(_extreme_rows, readings)])] = True
        return replace(self, column=self.column.take(np.flatnonzero(kept)), halvings=halvings)


def _stored_values(cells: Cells) -> Floats | None:
    """Numbers or dates that the format holds as such. A list's other chunks may hold text."""
    if isinstance(cells, pl.Series) and cells.dtype in (pl.Date, pl.Datetime):
        return seconds(cells)
    return typed_numbers(cells) if isinstance(cells, pl.Series | np.ndarray) else None


def _extreme_rows(values: Floats) -> Ints:
    """The first least, greatest and missing value, and the least and greatest finite one."""
    rows = [values.argmin(), values.argmax()]  # both find the first NaN, if there is one
    if not np.isfinite(values[rows]).all():
        for wanted in (~np.isnan(values), np.isfinite(values)):
            if len(among := np.flatnonzero(wanted)):
                rows += [among[values[among].argmin()], among[values[among].argmax()]]
    return np.array(rows, np.int64)


def _first_distinct(values: Floats, most: int) -> Ints:
    _, rows = np.unique(values[: 4 * most], return_index=True)
    if len(rows) < most:
        _, rows = np.unique(values, return_index=True)
    return rows[:most]


def _taken(column: Table, rows: Ints, counts: Ints) -> Table:
    return replace(column.take(rows), counts=counts)


def _joined(parts: Sequence[Cells]) -> Cells:
    series = [part for part in parts if isinstance(part, pl.Series)]
    if len(series) == len(parts) and len({part.dtype for part in series}) == 1:
        return pl.concat(series, rechunk=True)
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(map(as_list, parts)))
