"""Parse numbers as people write them: 1,234.5, 1.234,5, 12%, $5, (3.50)."""

import re
from math import nan

import polars as pl

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.table.cells import Cells, unparsed_rows

MARKS = (".", ",")
CODE = re.compile(r"^\s*0[0-9]+\s*$")

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_LOOKALIKES = _FULL_WIDTH | str.maketrans("\u2212\u2013\u2019\u202f\u2009", "--'  ")
CURRENCY = (
    r"(?:(?:US|AU|CA|NZ|HK|[ACRS])?\$|[¢£¥￥\u20a0-\u20bf]"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč)"
)
_WRITTEN = re.compile(
    rf"(?P<before>[-+(]?) ?(?:{CURRENCY} ?(?P<inside>[-+(]?))?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?:[eE](?P<exponent>[-+]?[0-9]{1,4}))?"
    rf" ?(?:(?P<percent>%)|{CURRENCY})?(?P<after>[-)]?)"
)
_SYMBOL = re.compile(rf"%|{CURRENCY}")
_SAME_CURRENCY = {
    "US$": "$",
    "USD": "$",
    "AU$": "A$",
    "AUD": "A$",
    "CA$": "C$",
    "CAD": "C$",
    "BRL": "R$",
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥",
    "￥": "¥",
    "INR": "₹",
    "PLN": "zł",
    "kr.": "kr",
}
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}


def _digits(mark: str, separator: str) -> re.Pattern[str]:
    # Groups of three, or of two above the first thousand as in India.
    western = rf"[1-9][0-9]{{0,2}}(?:[{separator}' ][0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:[{separator}][0-9]{{2}})+[{separator}][0-9]{{3}}"
    whole = f"[0-9]*|{western}|{indian}" if mark == "." else f"[0-9]*|{western}"
    return re.compile(rf"({whole})(?:[{mark}]([0-9]*))?")


_DIGITS = (_digits(".", ","), _digits(",", "."))
_SEPARATORS = str.maketrans("", "", ".,' ")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)


def parse_number(text: str) -> tuple[float, ...]:
    """Return the text's value under each of `MARKS`, or NaN where it has none."""
    written = _WRITTEN.fullmatch(text if text.isascii() else text.translate(_LOOKALIKES))
    if written is None:
        return (float(text),) * 2 if _INFINITY.fullmatch(text) else (nan, nan)
    sign = _SIGNS.get(written["before"] + (written["inside"] or "") + written["after"])
    if sign is None:
        return nan, nan
    # Moving the exponent rounds once, so 12.3% is the very float that 0.123 is.
    exponent = int(written["exponent"] or 0) - (2 if written["percent"] else 0)
    values = []
    for pattern in _DIGITS:
        if digits := pattern.fullmatch(written["digits"]):
            whole = digits[1].translate(_SEPARATORS)
            fraction = digits[2] or "0"
            values.append(float(f"{sign}{whole}.{fraction}e{exponent}"))
        else:
            values.append(nan)
    return tuple(values)


def symbol_of(text: str) -> str | None:
    """Return "%" or the currency that is written with a number, in one spelling, or else None."""
    found = _SYMBOL.search(text if text.isascii() else text.translate(_LOOKALIKES))
    return None if found is None else _SAME_CURRENCY.get(found[0], found[0])


def plain_numbers(cells: pl.Series) -> tuple[Floats, Ints, str | None]:
    """Parse, at Polars' speed, the texts that are digits with at most a sure decimal mark.

    Return the values [row], the rows left for `parse_number`, and the mark if a cell proves it.
    """
    values = cells.cast(pl.Float64, strict=False)
    proved = None
    if proves(cells, "."):
        proved = "."
    else:
        pointed = cells.str.contains(".", literal=True)
        if values.null_count() > cells.null_count() and proves(cells, ","):
            values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            proved = ","
        if pointed.any():
            values = values.set(pointed.fill_null(False), None)
    return values.to_numpy(), unparsed_rows(cells, values), proved


def has_codes(cells: Cells) -> bool:
    """Return whether a leading zero shows that some digits are a code, such as a postal code."""
    if isinstance(cells, pl.Series):
        return cells.str.contains(CODE.pattern).any()
    return any(isinstance(cell, str) and CODE.match(cell) for cell in cells)


def proves(cells: pl.Series, mark: str) -> bool:
    """Return whether some cell has the mark where a thousands separator could not stand."""
    proof = (
        rf"^[-+]?(?:(?:0|[0-9]{{4,}})[{mark}][0-9]+|[0-9]*[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}}))$"
    )
    if cells.head(64).str.contains(proof).any():
        return True
    return cells.filter(cells.str.contains(mark, literal=True)).str.contains(proof).any()
