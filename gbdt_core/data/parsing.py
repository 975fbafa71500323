"""Parse a column as numbers or dates, and resolve the cells that can be read in two ways.

"1,234" and "03/04/2024" are resolved by the first of these that decides: the user's option, the
column's other cells, the file's other columns, the training file. Otherwise they are refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import dates, numbers
from gbdt_core.data.cells import (
    FEW_ROWS,
    MISSING,
    Cells,
    distinct_texts,
    is_number,
    shown,
    take,
    text_of,
    typed_numbers,
)
from gbdt_core.data.table import RawColumn
from gbdt_core.errors import GBDTError

ParsedType = Literal["number", "datetime"]
CHOICES = {"decimal": numbers.MARKS, "date_order": dates.ORDERS}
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
    has_percent: bool = False

    def invalid_error(self, remedy: str) -> GBDTError:
        """Return the refusal of the first invalid cell, which ends with the `remedy`."""
        if self.type == "number":
            code, problem = "not_a_number", "{} is not a number. "
        else:
            code, problem = "not_a_date", "{} is not a date such as 2024-01-31. "
        return self.raw.error(code, self.invalid[0], problem + remedy)


def parse(raw: RawColumn, kind: ParsedType) -> ParsedColumn:
    """Parse a column as numbers, or as dates in seconds since 1970. Invalid cells become NaN."""
    cells, option = raw.cells, "decimal" if kind == "number" else "date_order"
    choices = CHOICES[option]
    values, rest, proved = _parse_in_bulk(cells, kind)
    parsed = ParsedColumn(raw, kind, option, values, frozenset(proved or choices), NO_ROWS, NO_ROWS)
    if not len(rest):
        return parsed
    raw.check_scalars()
    texts, codes = distinct_texts(cells if len(rest) == len(cells) else take(cells, rest))
    year_first = raw.notation.given.get(option, raw.training_notation.get(option)) == "ymd"
    parse_date = partial(dates.parse_date, year_first=year_first)
    by_choice = list(map(numbers.parse_number if kind == "number" else parse_date, texts))

    first, is_ambiguous, is_invalid = [], [], []
    for text, candidates in zip(texts, by_choice, strict=True):
        valid = [value for value in candidates if value == value]
        if 0 < len(valid) < len(choices):
            parsed.fits &= {c for c, v in zip(choices, candidates, strict=True) if v == v}
        first.append(valid[0] if valid else np.nan)
        is_ambiguous.append(len(set(valid)) > 1)
        is_invalid.append(not valid and text.lower() not in MISSING)
    parsed.values = values.copy()
    parsed.values[rest] = np.array(first)[codes]
    parsed.has_percent = any("%" in text for text in texts)
    if any(is_invalid):
        parsed.invalid = rest[np.array(is_invalid)[codes]]
    if any(is_ambiguous):
        mask = np.array(is_ambiguous)[codes]
        parsed.ambiguous, parsed.alternatives = rest[mask], np.array(by_choice)[codes[mask]]
    return parsed


def parse_complete(raw: RawColumn, role: str) -> Floats:
    """Return the values [row] of a column, such as the weight, whose every cell must be finite."""
    parsed = parse(raw, "number")
    if len(parsed.invalid):
        raise parsed.invalid_error("Fix the cell.")
    resolve([parsed])
    raw.check_complete(role, parsed.values)
    return parsed.values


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


def _parse_in_bulk(cells: Cells, kind: ParsedType) -> tuple[Floats, Ints, str | None]:
    """Return the values that need no Python to parse, the other rows, and any proved mark."""
    if kind == "number" and (typed := typed_numbers(cells)) is not None:
        return typed, NO_ROWS, None
    if isinstance(cells, pl.Series):
        if kind == "datetime" and cells.dtype in (pl.Date, pl.Datetime):
            return dates.seconds(cells), NO_ROWS, None
        if cells.dtype == pl.String and len(cells) > FEW_ROWS:
            if kind == "number":
                return numbers.plain_numbers(cells)
            return *dates.plain_dates(cells), None
    elif kind == "number":
        # A real 1.234 among texts is not in doubt, as the text "1.234" would be.
        values = np.array([float(text_of(c) or "nan") if is_number(c) else np.nan for c in cells])
        return values, np.flatnonzero(np.isnan(values)), None
    return np.full(len(cells), np.nan), np.arange(len(cells)), None


def _choose(parsed: ParsedColumn) -> str:
    """Return the decimal mark or the date order by which a column's ambiguous cells are read."""
    notation, option = parsed.raw.notation, parsed.option
    if option in notation.given:
        if notation.given[option] not in parsed.fits:
            raise _contradiction(parsed, notation.given[option])
        return notation.given[option]
    in_file = parsed.fits & notation.possible.get(option, parsed.fits)
    for choices in (parsed.fits, in_file):
        if len(choices) == 1:
            return min(choices)
    fallback = parsed.raw.training_notation.get(option)
    if option == "decimal" and (fallback is None or not in_file) and notation.point_is_usual:
        texts, _ = distinct_texts(take(parsed.raw.cells, parsed.ambiguous))
        if "." in parsed.fits and not any("," in text for text in texts):
            fallback = "."
    if fallback is None or fallback not in parsed.fits:
        raise _ambiguity(parsed)
    if in_file:
        notation.assumed[option] = fallback
    return fallback


def _ambiguity(parsed: ParsedColumn) -> GBDTError:
    if parsed.type == "number":
        code = "ambiguous_number"
        problem = '{} may have a decimal mark or a thousands separator. Set decimal to "." or ","'
    else:
        code = "ambiguous_date"
        problem = '{} can be read as more than one date. Set date_order to "dmy", "mdy" or "ymd"'
    problem += "." if parsed.fits else ", after writing all the column's cells in one way."
    return parsed.raw.error(code, parsed.ambiguous[0], problem)


def _contradiction(parsed: ParsedColumn, choice: str) -> GBDTError:
    index = CHOICES[parsed.option].index(choice)
    parse_text = numbers.parse_number if parsed.type == "number" else dates.parse_date
    texts, codes = distinct_texts(parsed.raw.cells)
    misfits = [np.isnan(v[index]) and not np.isnan(v).all() for v in map(parse_text, texts)]
    problem = (
        f"{{}} cannot be read with {parsed.option} {shown(choice)}, as other cells were. "
        f"Set {parsed.option} to suit the whole file, or write its cells in one way."
    )
    return parsed.raw.error("mixed_notation", int(np.argmax(np.array(misfits)[codes])), problem)
