"""Working out each column's type from its cells."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from gbdt_core.arrays import Floats
from gbdt_core.errors import Notice
from gbdt_core.table.cells import (
    MISSING,
    Cells,
    as_list,
    distinct_texts,
    shown,
    take,
    text_of,
    typed_numbers,
)
from gbdt_core.table.dates import parse_date
from gbdt_core.table.kinds import ColumnType
from gbdt_core.table.levels import find_levels
from gbdt_core.table.numbers import has_codes, parse_number
from gbdt_core.table.raw import Table
from gbdt_core.table.reading import Quantity, Reading, check_scalars, read, unreadable

# A column is plainly numbers or dates, and a word in it a mistake, from this share of its cells
# and above this many distinct values.
PLAIN_SHARE, PLAIN_DISTINCT = 0.95, 20


@dataclass
class Typed:
    """A training column with its type. `values` is final once `reading` has been settled."""

    name: str
    type: ColumnType
    values: Floats
    levels: tuple[str, ...] = ()
    reading: Reading | None = None  # of a number or a date
    mixed: Reading | None = None  # of a category with some numbers or dates: the failed attempt
    is_declared: bool = False
    warnings: list[Notice] = field(default_factory=list)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code, self.name, f"Column {shown(self.name)} {message}"))


def infer(table: Table, position: int, declared: ColumnType | None) -> Typed:
    name, cells = table.names[position], table.column(position)
    check_scalars(table, position)
    remedy = f'Fix the cell, or set types.{name} to "category".'
    mixed = None
    kinds = _candidates(cells) if declared is None else [] if declared == "category" else [declared]
    for kind in kinds:
        reading = read(table, position, kind, {})
        if not len(reading.unread):
            return Typed(name, kind, reading.values, reading=reading, is_declared=bool(declared))
        is_read = ~np.isnan(reading.values)
        values, n_read = reading.values[is_read], table.count(is_read)
        share = n_read / (n_read + table.count(reading.unread))
        if declared or (share >= PLAIN_SHARE and len(np.unique(values)) > PLAIN_DISTINCT):
            raise unreadable(table, reading, remedy)
        if len(values) and mixed is None:
            mixed = reading
    levels, values = find_levels(cells)
    typed = Typed(name, "category", values, levels, mixed=mixed, is_declared=bool(declared))
    if mixed is not None:
        row, kinds_text = int(mixed.unread[0]), "numbers" if mixed.option == "decimal" else "dates"
        typed.warn(
            "mixed_column",
            f"mixes {kinds_text} with text, such as {shown(cells[row])} in row "
            f"{table.row_number(row)}, so it is read as categories. If it should hold only "
            f"{kinds_text}, fix those cells.",
        )
    return typed


def _candidates(cells: Cells) -> list[Quantity]:
    """The types worth trying on all rows. A sample spares plain text that work."""
    if isinstance(cells, pl.Series) and cells.dtype != pl.String:
        if cells.dtype in (pl.Date, pl.Datetime):
            return ["datetime"]
        return ["number"] if cells.dtype.is_numeric() else []
    if typed_numbers(cells) is not None:
        return ["number"]
    sample = as_list(take(cells, slice(None, None, len(cells) // 200 + 1)))
    words = {text for text in map(text_of, sample) if text.lower() not in MISSING}
    if not words:
        texts, _ = distinct_texts(cells)
        words = set([text for text in texts if text.lower() not in MISSING][:200])
        if not words:
            return []
    kinds: list[Quantity] = []
    if any(v == v for word in words for v in parse_number(word)) and not has_codes(cells):
        kinds.append("number")
    if any(v == v for word in words for v in parse_date(word)):
        kinds.append("datetime")
    return kinds
