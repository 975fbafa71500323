"""The cells that the user lists as standing for a missing value."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.data.parse.dates import parse_date, seconds
from gbdt_core.data.parse.numbers import MARKS, parse_number
from gbdt_core.data.table.cells import Cells, map_texts, stored_number, take, typed_numbers
from gbdt_core.data.table.raw import LazyColumns, Table


class MissingValues:
    """The cells of the option `missing_values`.

    A number or a date matches however it is written, so "-200" also stands for -200.0. `decimal` is
    the mark by which a cell such as "-200,000" is read.
    """

    def __init__(self, texts: Sequence[str], decimal: str = ".") -> None:
        self.texts = frozenset(texts)
        self._decimal = decimal
        self.numbers = sorted({n for text in texts if (n := _number(text, ".")) == n})
        dates = (text for text in texts if np.isnan(_number(text, ".")))
        self.instants = sorted({t for text in dates for t in parse_date(text) if t == t})

    def blank(self, cells: Cells) -> Cells:
        """Return the cells with the matching ones made missing."""
        is_listed = self._matches(cells)
        if not is_listed.any():
            return cells
        if isinstance(cells, np.ndarray):
            return np.where(is_listed, np.nan, cells)
        if isinstance(cells, pl.Series):
            return cells.set(pl.Series(is_listed), None)
        return [None if listed else cell for cell, listed in zip(cells, is_listed, strict=True)]

    def _matches(self, cells: Cells) -> Bools:
        if (numbers := typed_numbers(cells)) is not None:
            return np.isin(numbers, self.numbers)
        if not isinstance(cells, pl.Series):
            return self._matches_rest(cells, np.array(list(map(stored_number, cells))))
        if cells.dtype in (pl.Date, pl.Datetime):
            return np.isin(seconds(cells), self.instants)
        if cells.dtype == pl.String and self._decimal == ".":
            return self._matches_rest(cells, cells.cast(pl.Float64, strict=False).to_numpy())
        return map_texts(cells, self._is_listed).astype(bool)

    def _matches_rest(self, cells: Cells, numbers: Floats) -> Bools:
        """Match the cells whose `numbers` [row] are known by those, and the rest by their text."""
        is_listed = np.isin(numbers, self.numbers)
        rest = np.flatnonzero(np.isnan(numbers))
        is_listed[rest] = map_texts(take(cells, rest), self._is_listed)
        return is_listed

    def _is_listed(self, text: str) -> bool:
        return (
            text in self.texts
            or (bool(self.numbers) and _number(text, self._decimal) in self.numbers)
            or (bool(self.instants) and any(t in self.instants for t in parse_date(text)))
        )


def _number(text: str, decimal: str) -> float:
    """Return a text's value under this decimal mark, or else under the other, or else NaN."""
    values = parse_number(text)
    preferred = values[MARKS.index(decimal)]
    return preferred if preferred == preferred else float(np.fmax.reduce(values))


def blank_missing_values(table: Table, remembered: Sequence[str] = ()) -> Table:
    """Return a table in which its own `missing_values`, and those of a model, are missing."""
    if not (remembered or table.missing_values):
        return table
    notation = table.notation
    decimal = notation.known().get("decimal", "." if notation.point_is_usual else ",")
    listed = MissingValues([*remembered, *table.missing_values], decimal)
    cells = table.cells
    table = replace(table, cells=LazyColumns(len(cells), lambda at: listed.blank(cells[at])))
    if table.matrix is None:
        return table
    is_listed = np.isin(table.matrix, listed.numbers)
    return replace(table, matrix=np.where(is_listed, np.nan, table.matrix))
