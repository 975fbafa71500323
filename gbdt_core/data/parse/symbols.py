"""Hold a column of numbers to one scale: all percents or none, and at most one currency."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.parse.numbers import CURRENCY, symbol_of
from gbdt_core.data.parse.units import split_unit
from gbdt_core.data.table.cells import shown
from gbdt_core.data.table.raw import RawColumn

PERCENT = "%"
_CURRENCY = re.compile(CURRENCY)


def find_symbols(texts: Sequence[str], unit: str | None) -> list[str | None]:
    """Return the percent sign or the currency of each text, which is a number perhaps in `unit`."""
    if unit is None or _CURRENCY.fullmatch(unit):
        return list(map(symbol_of, texts))
    return [None if split_unit(text)[1] == unit else symbol_of(text) for text in texts]


def check_symbols(raw: RawColumn, values: Floats, symbols: Mapping[str, Ints]) -> None:
    """Refuse a cell that is on another scale than training's cells, or than its neighbours.

    `values` [row] are the column's numbers, and `symbols` has the rows that carry each symbol.
    """
    expected = raw.symbol or raw.unit
    if expected is None and symbols:
        expected = max(symbols, key=lambda symbol: raw.count(symbols[symbol]))
    if expected is None:
        return
    if _CURRENCY.fullmatch(expected):
        expected = symbol_of(expected)
    for symbol, rows in symbols.items():
        if symbol != expected:
            problem = (
                f"{{}} is in {shown(symbol)}, but the column is in {shown(expected)}. Convert it. "
                f'If such cells are labels, train with types.{raw.name} set to "category".'
            )
            raise raw.error("mixed_units", int(rows[0]), problem)
    if expected == PERCENT:
        _check_bare_numbers(raw, values, symbols.get(PERCENT))


def _check_bare_numbers(raw: RawColumn, values: Floats, signed: Ints | None) -> None:
    """Refuse a bare number in a column of percents, unless it is plainly a fraction.

    Spreadsheets store 12% as 0.12, and so 100% as 1. A 1 is taken so only among such fractions.
    """
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    if signed is not None:
        sizes[signed] = 0
    are_fractions = signed is None and ((sizes > 0) & (sizes < 1)).any()
    is_doubtful = sizes > 1 if are_fractions else sizes >= 1
    if is_doubtful.any():
        row = int(is_doubtful.argmax())
        number = values[row]
        problem = (
            f'{{}} has no percent sign, but the column is in percents. Write "{number:g}%", or '
            f'"{100 * number:g}%" if that is meant. If it means missing, list it in missing_values.'
        )
        raise raw.error("percent_expected", row, problem)
