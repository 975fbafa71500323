"""Numbers with a unit typed beside them, such as 12.5 km."""

import re
from collections import Counter
from collections.abc import Iterable

import polars as pl

from gbdt_core.data.parse.numbers import CODE, parse_number

# A unit starts with a letter or a degree sign, and has no digit but a last power, as in m2.
_WITH_UNIT = re.compile(
    r"([-+\u2212]?[.,]?[0-9](?:[0-9.,' ]{0,30}[0-9])?(?:[eE][-+]?[0-9]{1,3})?)\s{0,3}"
    r"((?:[^\W\d_]|[°℃℉‰])(?:[^\W\d_]|[/·°. ]){0,19}[23]?)"
)
_ORDINALS = frozenset({"st", "nd", "rd", "th"})
# Beside these, a bare number is on another scale: 900 is less than 1.2k.
_MULTIPLIERS = frozenset(
    {"k", "m", "b", "t", "l", "mm", "mn", "bn", "cr", "mio", "mrd", "lac", "lakh", "crore"}
    | {"thousand", "million", "billion", "trillion", "万", "億", "亿"}
)


def split_unit(text: str) -> tuple[str, str | None]:
    """Return a text's number and its unit in the singular, or else the whole text and None."""
    found = _WITH_UNIT.fullmatch(text)
    if found is None or found[2] in _ORDINALS or CODE.match(found[1]):
        return text, None
    number, unit = found.groups()
    return number, unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit


def parse_in_unit(text: str, unit: str) -> tuple[float, ...]:
    """Return what `parse_number` does, for a number that is bare or in this unit."""
    number, found = split_unit(text)
    return parse_number(number if found == unit else text)


def strip_unit(cells: pl.Series, unit: str | None) -> pl.Series:
    """Return text cells without this unit, if any, at their end. This runs at Polars' speed."""
    if unit is None:
        return cells
    bare = cells.str.strip_suffix(unit).str.strip_suffix(" ")
    return bare.zip_with(bare.ne_missing(""), cells)  # a unit alone is neither a number nor missing


def count_units(texts: Iterable[str]) -> Counter[str | None]:
    """Count the texts in each unit, and under None the bare numbers. Any other text leaves none."""
    counts = Counter[str | None]()
    for text in texts:
        number, unit = split_unit(text)
        if not any(value == value for value in parse_number(number)):
            return Counter()
        counts[unit] += 1
    return counts


def common_unit(texts: Iterable[str]) -> str | None:
    """Return the unit of some distinct texts, if most have it and the others are bare numbers."""
    counts = count_units(texts)
    n_bare = counts.pop(None, 0)
    if len(counts) != 1 or counts.total() <= n_bare:
        return None
    [unit] = counts
    return None if n_bare and str(unit).lower() in _MULTIPLIERS else unit
