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
from gbdt_core.data.parse.zones import at_offset
from gbdt_core.errors import GBDTError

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
        given = cells.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        a_row_of = np.full(given.max(initial=0) + 2, -1)
        a_row_of[given] = np.arange(len(given))
        occurs = a_row_of >= 0
        return cells.gather(a_row_of[occurs]).to_list(), (np.cumsum(occurs) - 1)[given]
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


def as_cells(name: str, column: Any) -> Cells:
    """Return the cells of a list, an array or a series. `name` is for error messages."""
    if isinstance(column, list | tuple):
        return column
    if isinstance(column, pl.Series):
        # Polars' methods take a series' name such as "^a.*$" for a pattern.
        return _from_polars(column.alias(""))
    if hasattr(column, "iloc"):
        return _from_pandas(name, column)
    array = np.asarray(unmasked(column))
    if array.ndim != 1 or array.dtype.kind == "c":
        message = f"Column {shown(name)} is not a list of values. Give one value for each row."
        raise GBDTError("invalid_table", message, name)
    if array.dtype.kind == "f":
        return np.asarray(array, np.float64)
    if array.dtype.kind in "mM":
        return _from_polars(pl.Series(array.astype(f"{array.dtype.kind}8[us]")))
    return pl.Series(array) if array.dtype.kind in "iubU" else _from_objects(array.tolist())


def unmasked(array: Any) -> Any:
    """Return a masked array as a plain one in which the masked cells are missing."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    if array.dtype.names:  # `as_cells` unmasks each field
        return array
    if not np.ma.is_masked(array):
        return array.data
    if array.dtype.kind in "fiu":
        return np.where(array.mask, np.nan, array.data.astype(np.float64))
    return np.where(array.mask, np.array(None), array.data.astype(object))


def _from_objects(cells: list[Any]) -> Cells:
    is_long_text = len(cells) > FEW_ROWS and set(map(type, cells)) - {type(None)} == {str}
    return pl.Series(cells, dtype=pl.String) if is_long_text else cells


def _from_polars(column: pl.Series) -> Cells:
    if isinstance(column.dtype, pl.Duration):
        return column.dt.total_microseconds() / 1e6
    if column.dtype == pl.Date or getattr(column.dtype, "time_unit", None) in ("ms", "us"):
        # Databases store "infinity" as a date far beyond Python's calendar.
        ends = pl.Series([date(1, 1, 2), date(9999, 12, 31)]).cast(column.dtype).to_physical()
        return column.to_physical().clip(ends[0], ends[1]).cast(column.dtype)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Null):
        return column.to_list()
    return column


def _from_pandas(name: str, column: Any) -> Cells:
    if column.dtype.name == "category":
        levels = column.dtype.categories.tolist()
        texts = [level if type(level) is str else text_of(level) for level in levels]
        is_ordered = column.dtype.ordered and len(set(texts)) == len(texts)
        dtype = pl.Enum(texts) if is_ordered else pl.Categorical(pl.Categories.random())
        coded = pl.Series([*texts, None], dtype=pl.String).cast(dtype)
        return coded.gather(column.array.codes)  # a missing cell's code is -1
    if column.dtype.name.startswith("period"):
        column = column.dt.start_time
    if getattr(column.dtype, "tz", None) is not None:
        return _from_zoned(column)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return as_cells(name, column.to_numpy())
    is_arrow_text = column.dtype.type is str and getattr(column.dtype, "storage", "") == "pyarrow"
    if is_arrow_text and len(column) > FEW_ROWS:
        return pl.Series(column).alias("")  # with no Python object for each cell
    return _from_objects(column.to_numpy(object, na_value=None).tolist())


def _from_zoned(column: Any) -> pl.Series:
    """Return a pandas column of times that have a zone, and keep that zone."""
    zone = column.dtype.tz
    utc = pl.Series(column.dt.tz_convert(None).to_numpy("M8[us]"))
    if (offset := zone.utcoffset(None)) is not None:
        return at_offset(utc, offset)
    name = getattr(zone, "key", None) or getattr(zone, "zone", "UTC")  # of zoneinfo, or of pytz
    return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(name)
