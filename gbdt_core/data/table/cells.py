"""Work with the cells of one column, whether they are a list, an array or a Polars series."""

import json
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bools, Floats, Ints

# Python values as from JSON or a spreadsheet, a Polars column, or numbers with NaN for missing.
Cells: TypeAlias = Sequence[Any] | pl.Series | Floats

EXACT_INTEGERS = 2**53  # from here on, neighbouring whole numbers share a float
FEW_ROWS = 200  # below this, Python is done before Polars has started
NUMBER_TYPES = (int, float, Decimal, np.integer, np.floating)
SCALAR_TYPES = (str, *NUMBER_TYPES, np.bool_, date, time, timedelta, np.datetime64, type(None))

# These mean "missing" anywhere, in lower case.
NEVER_A_LEVEL = frozenset(
    {"", "n/a", "nan", "null", "<na>", "nat", "\\n", "?", "#n/a", "#na", "#div/0!", "#value!"}
    | {"#ref!", "#name?", "#num!", "#null!"}
)
# Among numbers or dates so do these, but a category may well be called "None" or "-".
MISSING = NEVER_A_LEVEL | {"na", "n.a.", "none", "nil", "missing", "-nan", ".", "..", "-", "--"}
MISSING |= {"\N{EN DASH}", "\N{EM DASH}"}

TRUTH = dict.fromkeys(("true", "t", "yes", "y"), True)
TRUTH |= dict.fromkeys(("false", "f", "no", "n"), False)


def is_number(cell: object) -> bool:
    """Return whether a cell is stored as a number. A boolean is not."""
    return isinstance(cell, NUMBER_TYPES) and not isinstance(cell, bool)


def text_of(cell: Any) -> str:
    """Return a cell as text, the same from every format: 2.0 is "2", and a missing cell is ""."""
    if isinstance(cell, str):
        text = cell.strip(" \t\r\n\0")
        if text.isascii():
            return text
        return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()
    if cell is None:
        return ""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating | Decimal):
        number = float(cell)
        if number != number:
            return ""
        return str(int(number)) if number.is_integer() and abs(number) < 1e18 else repr(number)
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def stored_number(cell: object) -> float:
    """Return a cell that is stored as a number, or a duration in seconds, and else NaN."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return float(text_of(cell) or "nan") if is_number(cell) else np.nan


def json_value(cell: Any) -> Any:
    """Return a cell itself if JSON can hold it without loss, and otherwise its text."""
    if cell is None or type(cell) in (bool, float, str):
        return cell
    if type(cell) is int and abs(cell) < 2**63:
        return cell
    if isinstance(cell, list | dict):
        # Unlike orjson, this spells NaN, infinity and very long integers.
        return json.dumps(cell, default=text_of, ensure_ascii=False)
    return text_of(cell)


def shown(cell: Any) -> str:
    """Return a cell or a name in quotes for a message, shortened if it is long."""
    text = cell if isinstance(cell, str) else text_of(cell)
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def listed(cells: Sequence[Any], most: int = 5) -> str:
    """Return the first few cells or names in quotes for a message, and a count of the rest."""
    rest = f" and {len(cells) - most:,} more" if len(cells) > most else ""
    return ", ".join(map(shown, cells[:most])) + rest


def distinct_texts(cells: Cells) -> tuple[list[str], Ints]:
    """Return the distinct texts of a column, and each row's position [row] among them.

    Rules written in Python then run once for each value, not for each row. Cells that differ only
    in their padding may give the same text twice.
    """
    if isinstance(cells, np.ndarray):
        values, codes = np.unique(cells, return_inverse=True)
        return list(map(text_of, values.tolist())), codes
    if isinstance(cells, pl.Series):
        distinct, codes = _distinct_in_series(cells)
        return list(map(text_of, distinct)), codes
    seen: dict[str, int] = {}
    keys = (cell if type(cell) is str else text_of(cell) for cell in cells)
    codes = np.array([seen.setdefault(key, len(seen)) for key in keys], np.int64)
    return list(map(text_of, seen)), codes


def map_texts(cells: Cells, rule: Callable[[str], object]) -> NDArray[Any]:
    """Return a rule's answer for each cell's text [row], asking once for each distinct text."""
    texts, codes = distinct_texts(cells)
    return np.array([rule(text) for text in texts])[codes]


def _distinct_in_series(cells: pl.Series) -> tuple[list[Any], Ints]:
    if isinstance(cells.dtype, pl.Categorical | pl.Enum):  # coded already, but perhaps with gaps
        own_codes = cells.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        row_by_code = np.full(own_codes.max(initial=0) + 2, -1)  # the last place is for nulls
        row_by_code[own_codes] = np.arange(len(own_codes))
        occurs = row_by_code >= 0
        renumbered = np.cumsum(occurs) - 1
        return cells.gather(row_by_code[occurs]).to_list(), renumbered[own_codes]
    if cells.dtype == pl.String:
        seen_here = pl.Categories.random()  # not Polars' global ones, which only ever grow
        coded = cells.cast(pl.Categorical(seen_here))  # keeps them alive
        values, found = seen_here.to_series(), coded.to_physical()
    else:
        values = cells.drop_nulls().unique().sort()
        found = cells.rank("dense") - 1
    codes = found.cast(pl.Int64).fill_null(len(values)).to_numpy()
    distinct = values.to_list()
    if cells.has_nulls():
        distinct.append(None)
    return distinct, codes


def typed_numbers(cells: Cells) -> Floats | None:
    """Return the column as floats [row], if it holds nothing but real numbers and nulls."""
    if isinstance(cells, np.ndarray):
        return cells
    if isinstance(cells, pl.Series):
        return cells.cast(pl.Float64).to_numpy() if cells.dtype.is_numeric() else None
    if set(map(type, cells)) <= {float, int, type(None)}:
        try:
            return np.array(cells, np.float64)
        except OverflowError:
            return None
    return None


def unparsed_rows(cells: pl.Series, values: pl.Series) -> Ints:
    """Return the rows that have a cell, but to which Polars' parsing gave no value."""
    if values.null_count() == cells.null_count():
        return np.zeros(0, np.int64)
    return np.flatnonzero((values.is_null() & cells.is_not_null()).to_numpy())


def is_blank(cells: Cells) -> Bools:
    """Return whether each cell [row] is null, NaN or only white space."""
    if isinstance(cells, pl.Series) and cells.dtype == pl.String:
        if cells.is_between(pl.lit("!"), pl.lit("~")).all():  # each starts with a visible character
            return cells.is_null().to_numpy()
        return (cells.str.strip_chars() == "").fill_null(True).to_numpy()
    if (numbers := typed_numbers(cells)) is not None:
        return np.isnan(numbers)
    if isinstance(cells, pl.Series):
        return cells.is_null().to_numpy()
    return map_texts(cells, lambda text: not text)


def take(cells: Cells, rows: Ints | slice) -> Cells:
    """Return the cells at these positions."""
    if isinstance(cells, np.ndarray | pl.Series) or isinstance(rows, slice):
        return cells[rows]  # type: ignore[index]
    return [cells[row] for row in rows.tolist()]


def as_list(cells: Cells) -> Sequence[Any]:
    """Return the cells as Python values."""
    if isinstance(cells, pl.Series):
        return cells.to_list()
    return cells.tolist() if isinstance(cells, np.ndarray) else cells
