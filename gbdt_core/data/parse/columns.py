"""Parse a column as numbers or dates, and resolve the cells that can be read in two ways.

"1,234" and "03/04/2024" are resolved by the first of these that decides: the user's option, the
column's other cells, the file's other columns, the training file. Otherwise they are refused.
For dates, the training file comes straight after the option.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Literal

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data.parse import dates, numbers, periods, units
from gbdt_core.data.parse.date_style import Period
from gbdt_core.data.parse.symbols import PERCENT, check_symbols, find_symbols
from gbdt_core.data.parse.zones import offset_of_text, offsets_of_series
from gbdt_core.data.table.cells import (
    FEW_ROWS,
    MISSING,
    distinct_texts,
    shown,
    stored_number,
    take,
    typed_numbers,
)
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError

ParsedType = Literal["number", "datetime"]
CHOICES = {"decimal": numbers.MARKS, "date_order": dates.ORDERS}
_DATE_TYPES = (pl.Date, pl.Datetime)
NO_ROWS: Ints = np.zeros(0, np.int64)


@dataclass
class ParsedColumn:
    """A column as numbers or dates. Its ambiguous cells get their final values from `resolve`."""

    raw: RawColumn
    type: ParsedType
    option: str  # the one that applies to the type: "decimal" or "date_order"
    values: Floats  # [row]
    fits: frozenset[str]  # the option's choices under which all the values can be read
    invalid: Ints  # the rows that are neither a value nor missing
    ambiguous: Ints  # the rows whose value depends on the choice
    alternatives: Floats | None = None  # [ambiguous row, choice], until they are resolved
    symbols: dict[str, Ints] = field(default_factory=dict)  # the rows with "%" or each currency
    offsets: Floats | None = None  # [row]: a date's seconds ahead of UTC, or NaN if it has no zone
    has_short_years: bool = False  # whether some date has only two digits for its year

    @property
    def has_percent(self) -> bool:
        """Whether some number has a percent sign."""
        return PERCENT in self.symbols

    @property
    def currency(self) -> str | None:
        """The currency of the numbers that name one. `resolve` refuses a column with several."""
        return min(self.symbols.keys() - {PERCENT}, default=None)

    def zoned_rows(self) -> Ints:
        """Return the rows whose dates name a zone."""
        if self.offsets is None:
            return NO_ROWS
        return np.flatnonzero(~np.isnan(self.offsets + self.values))

    def invalid_error(self, other_remedy: str = "") -> GBDTError:
        """Return the refusal of the first invalid cell. `other_remedy` is a further sentence."""
        row = int(self.invalid[0])
        if self.type == "number":
            code = "not_a_number"
            wanted = f"a number in {shown(self.raw.unit)}" if self.raw.unit else "a number"
        else:
            code = "not_a_date"
            wanted = "a date such as 2024-01-31"
        problem = (
            f"{{}} is not {wanted}. Fix the cell, or if it means missing, set missing_values to "
            f"{shown(self.raw.cells[row])}. {other_remedy}"
        )
        return self.raw.error(code, row, problem.rstrip())


def parse(raw: RawColumn, kind: ParsedType) -> ParsedColumn:
    """Parse a column as numbers, or as dates in seconds since 1970. Invalid cells become NaN."""
    cells = raw.cells
    option = "decimal" if kind == "number" else "date_order"
    values, rest, proved = _parse_in_bulk(raw, kind)
    fits = frozenset(proved or CHOICES[option])
    parsed = ParsedColumn(raw, kind, option, values, fits, NO_ROWS, NO_ROWS)
    if kind == "datetime":
        parsed.offsets = np.full(len(cells), np.nan)
        if isinstance(cells, pl.Series) and len(rest) < len(cells):
            parsed.offsets = offsets_of_series(cells, values)
    if len(rest):
        _parse_texts(parsed, rest)
    if kind == "datetime" and not raw.holds_days:
        place_in_zone(parsed)
    return parsed


def _text_parser(raw: RawColumn, kind: ParsedType) -> Callable[[str], tuple[float, ...]]:
    """Return the function that gives a text's value under each choice of the notation."""
    if kind == "datetime":
        latest_year = int(raw.setting("latest_year") or raw.date_style.latest_year)
        year_first = _expected_order(raw) == "ymd"
        return partial(_parse_date, raw.date_style.period, year_first, latest_year)
    return partial(units.parse_in_unit, unit=raw.unit) if raw.unit else numbers.parse_number


def _parse_date(
    period: Period | None, year_first: bool, latest_year: int, text: str
) -> tuple[float, ...]:
    """Return a text's value under each order, as a label of the column's periods or as a date."""
    start = np.nan if period is None else periods.parse_period(text, period, latest_year)
    if start == start:
        return (start,) * len(dates.ORDERS)
    return dates.parse_date(text, year_first, latest_year)


def _expected_order(raw: RawColumn) -> str | None:
    """Return the date order that the user gave, or else the one that the model has."""
    given = raw.notation.given.get("date_order")
    return given or raw.date_style.order or raw.training_notation.get("date_order")


def _parse_texts(parsed: ParsedColumn, rows: Ints) -> None:
    """Fill in the rows that could not be parsed in bulk, one distinct text at a time."""
    raw = parsed.raw
    choices = CHOICES[parsed.option]
    raw.check_scalars()
    cells = raw.cells if len(rows) == len(raw.cells) else take(raw.cells, rows)
    texts, codes = distinct_texts(cells)
    by_choice = list(map(_text_parser(raw, parsed.type), texts))

    first, is_ambiguous, is_invalid = [], [], []
    for text, candidates in zip(texts, by_choice, strict=True):
        valid = [value for value in candidates if value == value]
        if 0 < len(valid) < len(choices):
            parsed.fits &= {c for c, v in zip(choices, candidates, strict=True) if v == v}
        first.append(valid[0] if valid else np.nan)
        is_ambiguous.append(len(set(valid)) > 1)
        is_invalid.append(not valid and text.lower() not in MISSING)
    parsed.values = parsed.values.copy()
    parsed.values[rows] = np.array(first)[codes]
    has_value = ~np.isnan(first)
    if parsed.type == "number":
        _note_symbols(parsed, rows, texts, codes, has_value)
    if parsed.offsets is not None:
        dated_texts = list(compress(texts, has_value))
        offsets = np.full(len(texts), np.nan)
        offsets[has_value] = list(map(offset_of_text, dated_texts))
        parsed.offsets[rows] = offsets[codes]
        parsed.has_short_years = any(map(dates.has_short_year, dated_texts))
    if any(is_invalid):
        parsed.invalid = rows[np.array(is_invalid)[codes]]
    if any(is_ambiguous):
        mask = np.array(is_ambiguous)[codes]
        parsed.ambiguous = rows[mask]
        parsed.alternatives = np.array(by_choice)[codes[mask]]


def _note_symbols(
    parsed: ParsedColumn, rows: Ints, texts: Sequence[str], codes: Ints, has_value: Bools
) -> None:
    """Record which of these `rows` hold a number with a percent sign, or with each currency.

    `codes` [row] gives each row's position in `texts`, and `has_value` [text] marks the numbers.
    """
    symbols = find_symbols(texts, parsed.raw.unit)
    for symbol in filter(None, dict.fromkeys(symbols)):
        has_symbol = np.array([each == symbol for each in symbols]) & has_value
        if has_symbol.any():
            parsed.symbols[symbol] = rows[has_symbol[codes]]


def place_in_zone(parsed: ParsedColumn) -> None:
    """Turn dates as they are written into the values that the column's style gives them."""
    assert parsed.offsets is not None
    style = parsed.raw.date_style
    timezone = parsed.raw.setting("timezone")
    parsed.values = style.place(parsed.values, parsed.offsets, timezone)
    if parsed.alternatives is not None:
        offsets = parsed.offsets[parsed.ambiguous, None]
        parsed.alternatives = style.place(parsed.alternatives, offsets, timezone)


def parse_complete(raw: RawColumn, role: str) -> Floats:
    """Return the values [row] of a column, such as the weight, whose every cell must be finite."""
    parsed = parse(raw, "number")
    if len(parsed.invalid):
        raise parsed.invalid_error()
    resolve([parsed])
    raw.check_complete(role, parsed.values)
    return parsed.values


def check_date_order(parsed: ParsedColumn) -> None:
    """Refuse a later table's date that cannot be read in the order of the training table."""
    order = _expected_order(parsed.raw)
    if order is None or order in parsed.fits or "date_order" in parsed.raw.notation.given:
        return
    problem = (
        f"{{}} cannot be read with date_order {shown(order)}, as the training table was. Write it "
        "as in 2024-01-31, or set date_order to the order of this table."
    )
    raise parsed.raw.error("mixed_notation", _first_misfit(parsed, order), problem)


def record_evidence(columns: Sequence[ParsedColumn]) -> None:
    """Narrow a table's notation to the choices that these columns fit."""
    for parsed in columns:
        if len(parsed.fits) < len(CHOICES[parsed.option]):
            parsed.raw.notation.narrow(parsed.option, parsed.fits)
            assumed = parsed.raw.notation.assumed.get(parsed.option)
            if assumed is not None and assumed not in parsed.fits:
                raise _contradiction(parsed, assumed)


def resolve(columns: Sequence[ParsedColumn]) -> None:
    """Give the ambiguous cells of a table's columns their values, by the evidence of them all."""
    record_evidence(columns)
    for parsed in columns:
        if parsed.alternatives is not None:
            choice = CHOICES[parsed.option].index(_choose(parsed))
            parsed.values[parsed.ambiguous] = parsed.alternatives[:, choice]
            parsed.alternatives = None
        if parsed.type == "number":
            check_symbols(parsed.raw, parsed.values, parsed.symbols)


def _parse_in_bulk(raw: RawColumn, kind: ParsedType) -> tuple[Floats, Ints, str | None]:
    """Return the values that need no Python to parse, the other rows, and any proved mark."""
    cells = raw.cells
    if kind == "number" and (typed := typed_numbers(cells)) is not None:
        return typed, NO_ROWS, None
    if kind == "datetime" and isinstance(cells, pl.Series) and cells.dtype in _DATE_TYPES:
        return dates.seconds(cells), NO_ROWS, None
    if kind == "datetime" and raw.date_style.digits is not None:
        values = periods.from_digits(periods.digit_numbers(cells), raw.date_style.digits)
        return values, np.flatnonzero(np.isnan(values)), None
    if isinstance(cells, pl.Series):
        if cells.dtype == pl.String and len(cells) > FEW_ROWS:
            if kind == "number":
                return numbers.plain_numbers(units.strip_unit(cells, raw.unit))
            return *dates.plain_dates(cells), None
    elif kind == "number":
        # A real 1.234 among texts is not in doubt, as the text "1.234" would be.
        values = np.array(list(map(stored_number, cells)))
        return values, np.flatnonzero(np.isnan(values)), None
    return np.full(len(cells), np.nan), np.arange(len(cells)), None


def _choose(parsed: ParsedColumn) -> str:
    """Return the decimal mark or the date order by which a column's ambiguous cells are read."""
    notation, option = parsed.raw.notation, parsed.option
    if option in notation.given:
        if notation.given[option] not in parsed.fits:
            raise _contradiction(parsed, notation.given[option])
        return notation.given[option]
    if parsed.type == "datetime" and (order := _expected_order(parsed.raw)) in parsed.fits:
        return order
    in_file = parsed.fits & notation.possible.get(option, parsed.fits)
    for choices in (parsed.fits, in_file):
        if len(choices) == 1:
            return min(choices)
    fallback = parsed.raw.training_notation.get(option)
    if option == "decimal" and (fallback is None or not in_file) and notation.point_is_usual:
        texts, _ = distinct_texts(take(parsed.raw.cells, parsed.ambiguous))
        has_comma = any("," in text for text in texts)
        if "." in parsed.fits and not has_comma and not _may_be_grouped_money(parsed):
            fallback = "."
    if fallback is None or fallback not in parsed.fits:
        raise _ambiguity(parsed)
    if in_file:
        notation.assumed[option] = fallback
    return fallback


def _may_be_grouped_money(parsed: ParsedColumn) -> bool:
    """Return whether the point in amounts such as "12.345 €" may well separate thousands.

    Dollars and pounds are written with a decimal point, as in the fuel price "$3.459". Pesos have
    the same sign, but show themselves by whole amounts such as "$800" in the same column.
    """
    if parsed.currency not in ("$", "£"):
        return parsed.currency is not None
    others = np.delete(parsed.values, parsed.ambiguous)
    return bool((others[others != 0] % 1 == 0).any())


def _ambiguity(parsed: ParsedColumn) -> GBDTError:
    if parsed.type == "number":
        code = "ambiguous_number"
        problem = '{} may have a decimal mark or a thousands separator. Set decimal to "." or ","'
    else:
        code = "ambiguous_date"
        problem = '{} can be read as more than one date. Set date_order to "dmy", "mdy" or "ymd"'
    problem += "." if parsed.fits else ", after writing all the column's cells in one way."
    return parsed.raw.error(code, parsed.ambiguous[0], problem)


def _first_misfit(parsed: ParsedColumn, choice: str) -> int:
    """Return the first row that has a value, but not under this choice of the notation."""
    index = CHOICES[parsed.option].index(choice)
    parse_text = _text_parser(parsed.raw, parsed.type)
    texts, codes = distinct_texts(parsed.raw.cells)
    misfits = [np.isnan(v[index]) and not np.isnan(v).all() for v in map(parse_text, texts)]
    return int(np.argmax(np.array(misfits)[codes]))


def _contradiction(parsed: ParsedColumn, choice: str) -> GBDTError:
    problem = (
        f"{{}} cannot be read with {parsed.option} {shown(choice)}, as other cells were. "
        f"Set {parsed.option} to suit the whole file, or write its cells in one way."
    )
    return parsed.raw.error("mixed_notation", _first_misfit(parsed, choice), problem)
