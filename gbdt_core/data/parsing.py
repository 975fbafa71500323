"""Reading a column as numbers or dates, and settling cells that can be read in two ways.

"1,234" and "03/04/2024" are settled by the first of these that speaks: the user's option, the
column's other cells, the file's other columns, the training file. Otherwise they are refused.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import dates, numbers
from gbdt_core.data.cells import (
    FEW_ROWS,
    MISSING,
    SCALAR_TYPES,
    Cells,
    distinct_texts,
    is_number,
    shown,
    take,
    text_of,
    typed_numbers,
)
from gbdt_core.data.table import Table
from gbdt_core.errors import GBDTError

Quantity = Literal["number", "datetime"]
CHOICES = {"decimal": numbers.MARKS, "date_order": dates.ORDERS}
NO_ROWS: Ints = np.zeros(0, np.int64)


@dataclass
class Reading:
    """One column's values, before its ambiguous cells are settled."""

    position: int
    option: str  # "decimal" or "date_order"
    values: Floats
    fits: frozenset[str]  # the option's choices under which all the values can be read
    unread: Ints = field(default_factory=lambda: NO_ROWS)  # neither a value nor missing
    ambiguous: Ints = field(default_factory=lambda: NO_ROWS)
    alternatives: Floats | None = None  # [ambiguous row, choice]
    has_percent: bool = False


def read(table: Table, position: int, kind: Quantity, stored: Mapping[str, str]) -> Reading:
    cells = table.column(position)
    option = "decimal" if kind == "number" else "date_order"
    choices = CHOICES[option]
    values, rest, proved = _read_in_bulk(cells, kind)
    reading = Reading(position, option, values, frozenset(proved or choices))
    if not len(rest):
        return reading
    check_scalars(table, position)
    texts, codes = distinct_texts(cells if len(rest) == len(cells) else take(cells, rest))
    year_first = table.notation.given.get(option, stored.get(option)) == "ymd"
    parse = partial(dates.parse_date, year_first=year_first)
    parsed = list(map(numbers.parse_number if kind == "number" else parse, texts))

    first, is_ambiguous, is_unread = [], [], []
    for text, candidates in zip(texts, parsed, strict=True):
        valid = [value for value in candidates if value == value]
        if 0 < len(valid) < len(choices):
            reading.fits &= {c for c, v in zip(choices, candidates, strict=True) if v == v}
        first.append(valid[0] if valid else np.nan)
        is_ambiguous.append(len(set(valid)) > 1)
        is_unread.append(not valid and text.lower() not in MISSING)
    reading.values = values.copy()
    reading.values[rest] = np.array(first)[codes]
    reading.has_percent = any("%" in text for text in texts)
    if any(is_unread):
        reading.unread = rest[np.array(is_unread)[codes]]
    if any(is_ambiguous):
        doubtful = np.array(is_ambiguous)[codes]
        reading.ambiguous, reading.alternatives = rest[doubtful], np.array(parsed)[codes[doubtful]]
    return reading


def _read_in_bulk(cells: Cells, kind: Quantity) -> tuple[Floats, Ints, str | None]:
    """The values that need no parsing in Python, the other rows, and a proved decimal mark."""
    if kind == "number" and (typed := typed_numbers(cells)) is not None:
        return typed, NO_ROWS, None
    if isinstance(cells, pl.Series):
        if kind == "datetime" and cells.dtype in (pl.Date, pl.Datetime):
            return dates.seconds(cells), NO_ROWS, None
        if cells.dtype == pl.String and len(cells) > FEW_ROWS:
            if kind == "number":
                values, rest, proved = numbers.plain_numbers(cells)
                return values, np.flatnonzero(rest), proved
            values, rest = dates.plain_dates(cells)
            return values, np.flatnonzero(rest), None
    elif kind == "number":
        # A real 1.234 among texts is not in doubt, as the text "1.234" would be.
        values = np.array([float(text_of(c) or "nan") if is_number(c) else np.nan for c in cells])
        return values, np.flatnonzero(np.isnan(values)), None
    return np.full(len(cells), np.nan), np.arange(len(cells)), None


def check_scalars(table: Table, position: int) -> None:
    cells = table.column(position)
    if isinstance(cells, pl.Series | np.ndarray):
        return
    if not all(issubclass(kind, SCALAR_TYPES) for kind in set(map(type, cells))):
        row = next(i for i, cell in enumerate(cells) if not isinstance(cell, SCALAR_TYPES))
        problem = (
            "{} is not a single value. A cell must be a number, a string, a boolean or null: "
            "flatten it into columns, or leave the column out with ignore."
        )
        raise table.cell_error("invalid_cell", position, row, problem)


def unreadable(table: Table, reading: Reading, remedy: str = "Fix the cell.") -> GBDTError:
    if reading.option == "decimal":
        code, problem = "not_a_number", "{} is not a number. "
    else:
        code, problem = "not_a_date", "{} is not a date such as 2024-01-31. "
    return table.cell_error(code, reading.position, reading.unread[0], problem + remedy)


def settle(table: Table, readings: list[Reading], stored: Mapping[str, str]) -> None:
    """Give the ambiguous cells of these columns their values."""
    notation = table.notation
    for reading in readings:
        if len(reading.fits) < len(CHOICES[reading.option]):
            notation.narrow(reading.option, reading.fits)
            assumed = notation.assumed.get(reading.option)
            if assumed is not None and assumed not in reading.fits:
                raise _contradiction(table, reading, assumed)
    for reading in readings:
        if reading.alternatives is not None:
            choice = CHOICES[reading.option].index(_choose(table, reading, stored))
            reading.values[reading.ambiguous] = reading.alternatives[:, choice]


def _choose(table: Table, reading: Reading, stored: Mapping[str, str]) -> str:
    notation, option = table.notation, reading.option
    if option in notation.given:
        if notation.given[option] not in reading.fits:
            raise _contradiction(table, reading, notation.given[option])
        return notation.given[option]
    in_file = reading.fits & notation.possible.get(option, reading.fits)
    for choices in (reading.fits, in_file):
        if len(choices) == 1:
            return min(choices)
    fallback = stored.get(option)
    if option == "decimal" and (fallback is None or not in_file) and notation.point_is_usual:
        texts, _ = distinct_texts(take(table.column(reading.position), reading.ambiguous))
        if "." in reading.fits and not any("," in text for text in texts):
            fallback = "."
    if fallback is None or fallback not in reading.fits:
        raise _ambiguity(table, reading)
    if in_file:
        notation.assumed[option] = fallback
    return fallback


def _ambiguity(table: Table, reading: Reading) -> GBDTError:
    if reading.option == "decimal":
        code = "ambiguous_number"
        problem = '{} may have a decimal mark or a thousands separator. Set decimal to "." or ","'
    else:
        code = "ambiguous_date"
        problem = '{} can be read as more than one date. Set date_order to "dmy", "mdy" or "ymd"'
    problem += "." if reading.fits else ", after writing all the column's cells in one way."
    return table.cell_error(code, reading.position, reading.ambiguous[0], problem)


def _contradiction(table: Table, reading: Reading, choice: str) -> GBDTError:
    cells, index = table.column(reading.position), CHOICES[reading.option].index(choice)
    parse = numbers.parse_number if reading.option == "decimal" else dates.parse_date
    texts, codes = distinct_texts(cells)
    misfits = [np.isnan(v[index]) and not np.isnan(v).all() for v in map(parse, texts)]
    problem = (
        f"{{}} cannot be read with {reading.option} {shown(choice)}, as other cells were. "
        f"Set {reading.option} to suit the whole file, or write its cells in one way."
    )
    row = int(np.argmax(np.array(misfits)[codes]))
    return table.cell_error("mixed_notation", reading.position, row, problem)


def read_strictly(
    table: Table,
    position: int,
    kind: Quantity,
    stored: Mapping[str, str],
    remedy: str = "Fix the cell.",
) -> Floats:
    """One column on its own, every cell of which is a value or missing."""
    reading = read(table, position, kind, stored)
    if len(reading.unread):
        raise unreadable(table, reading, remedy)
    settle(table, [reading], stored)
    return reading.values


def read_complete(table: Table, position: int, role: str, stored: Mapping[str, str]) -> Floats:
    """A column that needs a finite number in every row, such as the weight."""
    values = read_strictly(table, position, "number", stored)
    check_complete(table, position, role, values)
    return values


def check_complete(table: Table, position: int, role: str, values: Floats) -> None:
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        state = "missing" if np.isnan(values[row]) else "infinite"
        problem = f"the {role} is {state}. Give it a value, or remove all such rows."
        raise table.cell_error(f"invalid_{role}", position, row, problem)
