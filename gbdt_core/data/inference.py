"""Working out each column's type from its cells."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.cells import (
    MISSING,
    Cells,
    as_list,
    distinct_texts,
    listed,
    shown,
    take,
    text_of,
    typed_numbers,
)
from gbdt_core.data.dates import parse_date
from gbdt_core.data.levels import find_levels
from gbdt_core.data.numbers import has_codes, parse_number
from gbdt_core.data.parsing import Quantity, Reading, check_scalars, read, unreadable
from gbdt_core.data.schema import Column, ColumnType
from gbdt_core.data.table import Table, fold
from gbdt_core.errors import Notice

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


# Text is an id or free text from this share of distinct values, given enough rows to tell.
UNIQUE_SHARE, UNIQUE_ROWS = 0.9, 20
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]*\s*([^0-9\s.,][^\s]{0,11})")


def summarise(table: Table, typed: Mapping[int, Typed]) -> dict[int, Column]:
    """The useful columns by position. Each of the others is given a warning."""
    extremes = [] if table.matrix is None else _matrix_extremes(table.matrix)
    columns = {}
    for position, item in typed.items():
        if item.type == "number" and position < len(extremes):
            low, high = extremes[position]
        else:
            low, high = item.values.min(), item.values.max()
        if (column := _summarise(table, item, low, high)) is not None:
            columns[position] = column
    return columns


def _summarise(table: Table, typed: Typed, low: float, high: float) -> Column | None:
    has_missing = math.isnan(low)
    if has_missing and np.isnan(typed.values).all():
        typed.warn("empty_column", "has no values, so it is left out.")
        return None
    if low == high:
        typed.warn("constant_column", "has the same value in every row, so it is left out.")
        return None
    if typed.type == "category":
        n_values = table.count(~np.isnan(typed.values))
        is_unique = n_values >= UNIQUE_ROWS and len(typed.levels) > UNIQUE_SHARE * n_values
        if is_unique and not typed.is_declared:
            typed.warn(
                "id_column",
                f"has {len(typed.levels):,} different texts in {n_values:,} rows, like an id or "
                f'free text, so it is left out. To use it, set types.{typed.name} to "category".',
            )
            return None
        _warn_of_lookalikes(typed)
        _warn_of_units(typed)
        return Column(typed.name, "category", typed.levels, has_missing=has_missing)
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = typed.values[np.isfinite(typed.values)]
        if not len(finite):
            return Column(typed.name, typed.type, has_missing=has_missing)
        low, high = finite.min(), finite.max()
    return Column(typed.name, typed.type, (), float(low) + 0.0, float(high) + 0.0, has_missing)


def _warn_of_lookalikes(typed: Typed) -> None:
    joined = "\0".join([*typed.levels, ""])  # folding all at once clears most columns quickly
    keys = fold(joined).replace(".\0", "\0").split("\0")
    if len(set(keys)) == len(keys):
        return
    seen: dict[str, str] = {}
    for level in typed.levels:
        other = seen.setdefault(fold(level).removesuffix("."), level)
        if other != level and len(level) > 1:
            typed.warn(
                "similar_levels",
                f"has the levels {listed([other, level])}, which are kept apart. "
                "If they mean the same, spell them alike.",
            )
            return


def _warn_of_units(typed: Typed) -> None:
    if typed.is_declared or len(typed.levels) <= PLAIN_DISTINCT:
        return
    units = (match and match[1] for match in map(_WITH_UNIT.fullmatch, typed.levels))
    if (first := next(units)) and all(unit == first for unit in units):
        typed.warn(
            "numbers_with_unit",
            f"holds numbers with a unit, such as {shown(typed.levels[0])}, so it is read as "
            "categories. To use it as numbers, move the unit to the header.",
        )


def _matrix_extremes(matrix: Floats) -> list[tuple[float, float]]:
    """Each column's least and greatest value, NaN if it has any, in one pass over memory."""
    n_rows, width = matrix.shape
    if not matrix.flags.c_contiguous or not width:
        return list(zip(matrix.min(axis=0), matrix.max(axis=0), strict=True))
    # NumPy reduces long rows much faster than short ones, so lay 32 rows side by side.
    whole = n_rows - n_rows % 32
    wide, step = matrix[:whole].reshape(-1, 32 * width), 2048 // width + 8
    lows = highs = wide[0] if whole else matrix[0]
    for start in range(0, len(wide), step):
        block = wide[start : start + step]
        lows, highs = np.minimum(lows, block.min(axis=0)), np.maximum(highs, block.max(axis=0))
    rest = np.vstack([lows.reshape(-1, width), highs.reshape(-1, width), matrix[whole:]])
    return list(zip(rest.min(axis=0), rest.max(axis=0), strict=True))
