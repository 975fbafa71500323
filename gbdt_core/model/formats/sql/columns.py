"""Encode a table's columns in SQL, as `data/encoding.py` does in the service."""

import unicodedata
from collections.abc import Iterable

from gbdt_core.compute.sql import Query
from gbdt_core.data import Column, Schema
from gbdt_core.data.cells import MISSING, TRUTH, text_of

_PADDING = " \t\r\n"


def encode_column(query: Query, schema: Schema, column: Column) -> str:
    """Return the name of a column's value: a number, a level's position or seconds since 1970."""
    if column.type == "category":
        return query.let(_level_position(query, column))
    if column.type == "datetime":
        return query.let(_seconds(query, column))
    return query.let(_number(query, column))


def read_offset(query: Query, schema: Schema) -> str:
    """Return the name of the offset's value."""
    return query.let(_number(query, Column(str(schema.offset), "number")))


def _text(query: Query, column: Column) -> str:
    """Return the name of a cell's text, without its padding."""
    text = f"replace(CAST({query.column(column.name)} AS TEXT), '\N{NO-BREAK SPACE}', ' ')"
    return query.let(f"trim({text}, {query.text(_PADDING)})")


def _is_missing(query: Query, text: str) -> str:
    return query.is_in(f"lower({text})", map(query.text, sorted(MISSING)))


def _number(query: Query, column: Column) -> str:
    text = _text(query, column)
    is_flag = {column.low, column.high} <= {0, 1, None}
    truth = TRUTH if is_flag else {"true": True, "false": False}
    words = ((query.text(word), query.number(float(value))) for word, value in truth.items())
    number = query.case(f"lower({text})", words, query.to_number(query.column(column.name), text))
    return f"CASE WHEN NOT {_is_missing(query, text)} THEN {number} END"


def _seconds(query: Query, column: Column) -> str:
    is_missing = _is_missing(query, _text(query, column))
    cell = query.let(f"CASE WHEN NOT {is_missing} THEN {query.column(column.name)} END")
    return query.to_seconds(cell)[0]


def _level_position(query: Query, column: Column) -> str:
    """Match a cell by its text, else as a number, else as a truth value. No match gives NULL.

    The spellings are those in which engines write cells as text. The column's own matcher says
    which level each stands for.
    """
    text, levels = _text(query, column), column.levels

    def among(value: str, spellings: Iterable[tuple[str, str]], default: str) -> str:
        found = {key: column.matcher.position(text_of(cell)) for key, cell in spellings}
        known = ((key, at) for key, at in found.items() if at >= 0 and query.can_hold(key))
        return query.case(value, ((query.text(key), str(int(at))) for key, at in known), default)

    words = [(word, word.upper() if word in levels else word) for word in TRUTH]
    position = among(f"lower({text})", words, "CAST(NULL AS INTEGER)")
    numbers = filter(None, map(_without_zeros, (*levels, "0", "1")))
    has_point = query.position(text, "'.'")
    shortest = f"CASE WHEN {has_point} > 0 THEN rtrim(rtrim({text}, '0'), '.') ELSE {text} END"
    position = among(shortest, ((number, f"{number}e0") for number in numbers), position)
    forms = (unicodedata.normalize(form, level) for level in levels for form in ("NFC", "NFD"))
    return among(text, ((form, form) for form in forms), position)


def _without_zeros(level: str) -> str | None:
    """Return a level such as "2.50" as "2.5", or None if it is not written in digits."""
    if not level.removeprefix("-").replace(".", "", 1).isdecimal():
        return None
    return level.rstrip("0").rstrip(".") if "." in level else level
