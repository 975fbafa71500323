"""Read a column of dates in SQL, as `parse_date` and `DateStyle.place` do in the service."""

from typing import NamedTuple

from gbdt_core.codegen.sql import Query
from gbdt_core.data.parse.date_style import DateStyle, Digits
from gbdt_core.data.parse.periods import SERIAL_OF_1970, SERIALS
from gbdt_core.data.parse.zones import offsets_by_instant, offsets_by_local_time
from gbdt_core.data.reading.period_sql import period_start

_DAY = 86_400
_HALF_DAY = 43_200


class _Written(NamedTuple):
    """The names of what a cell says."""

    clock: str  # in seconds since 1970
    offset: str  # its seconds ahead of UTC, or NULL if it names no zone


def read_dates(query: Query, cell: str, style: DateStyle, timezone: str | None) -> tuple[str, str]:
    """Return the name of a cell's value, and of the seconds that it spells before it is placed.

    A cell has one of the engine's own types, or is ISO 8601 text, or has the style's digits or
    labels. Any other fails the query. `timezone` is the option that the model was trained with.
    """
    text = query.let(query.iso_text(cell))
    clock, offset = _split(query, text, style)
    written = query.let(f"{clock} - coalesce({offset}, 0)")
    if style.zone is not None and not style.own_offsets:
        placed = _to_utc(query, clock, timezone or style.zone)
        return query.let(f"CASE WHEN {offset} IS NULL THEN {placed} ELSE {written} END"), written
    # The engine shows an instant at the offset of its session, which tells nothing of the cell.
    is_instant = f"{offset} = 0 OR {query.is_instant(cell)}"
    if style.zone is not None:
        usual = query.step_function(written, *offsets_by_instant(style.zone))
        is_instant += f" OR {offset} = {usual}"
        placed = _to_utc(query, clock, style.zone)
        return query.let(f"CASE WHEN {is_instant} THEN {written} ELSE {placed} END"), written
    if timezone is None:
        return query.let(f"CASE WHEN {is_instant} THEN {written} ELSE {clock} END"), written
    local = f"{written} + {query.step_function(written, *offsets_by_instant(timezone))}"
    return query.let(f"CASE WHEN {offset} IS NULL THEN {clock} ELSE {local} END"), written


def _to_utc(query: Query, clock: str, zone: str) -> str:
    return f"{clock} - {query.step_function(clock, *offsets_by_local_time(zone))}"


def _split(query: Query, text: str, style: DateStyle) -> _Written:
    """Read the text of a date. Engines differ on zones and on PM, so neither is left to them."""
    if style.digits is not None:
        return _split_digits(query, text, style.digits)
    if style.period is None:
        return _split_iso(query, text)
    start = period_start(query, text, style.period, style.latest_year)
    clock, offset = _split_iso(query, query.let(f"CASE WHEN {start} IS NULL THEN {text} END"))
    return _Written(query.let(f"coalesce({start}, {clock})"), offset)


def _split_digits(query: Query, text: str, digits: Digits) -> _Written:
    is_number = query.let(f"rtrim({text}, '0123456789.') = '' AND {text} <> ''")
    if digits != "serial":
        whole = query.let(f"CASE WHEN {text} LIKE '%.0' THEN rtrim(rtrim({text}, '0'), '.') END")
        number = query.let(f"coalesce({whole}, {text})")
        fits = f"{is_number} AND length({number}) = {len(digits)}"
        spelt = _spell_out(query, number, digits)
        return _split_iso(query, query.let(f"CASE WHEN {fits} THEN {spelt} ELSE {text} END"))
    days = query.let(f"CASE WHEN {is_number} THEN CAST({text} AS FLOAT8) END")
    fits = query.let(f"coalesce({days} >= {SERIALS[0]} AND {days} < {SERIALS[1]}, FALSE)")
    clock, offset = _split_iso(query, query.let(f"CASE WHEN NOT {fits} THEN {text} END"))
    seconds = f"floor(({days} - {SERIAL_OF_1970}) * {_DAY} + {query.number(0.5)})"
    return _Written(query.let(f"CASE WHEN {fits} THEN {seconds} ELSE {clock} END"), offset)


def _spell_out(query: Query, number: str, digits: Digits) -> str:
    """Return digits such as 20200131 as ISO 8601 text."""
    padding = "yyyymm01000000"[len(digits) :]
    full = query.let(f"{number} || '{padding}'")
    text = f"substr({full}, 1, 4)"
    for start, separator in zip(range(5, 15, 2), "-- ::", strict=True):
        text += f" || '{separator}' || substr({full}, {start}, 2)"
    return text


def _split_iso(query: Query, text: str) -> _Written:
    is_month = f"{text} LIKE '____-__'"
    day = f"CASE WHEN {is_month} THEN {text} || '-01' ELSE substr({text}, 1, 10) END"
    rest = query.let(f"upper(substr({text}, 11))")
    plus, minus = query.position(rest, "'+'"), query.position(rest, "'-'")
    sign_at = query.let(f"nullif({plus} + {minus}, 0)")
    time = query.let(f"coalesce(substr({rest}, 1, {sign_at} - 1), {rest})")

    no_zone = time
    for word in ("UTC", "GMT", "Z"):
        no_zone = f"replace({no_zone}, '{word}', '')"
    no_zone = query.let(no_zone)
    numerals = query.let(f"replace(substr({rest}, {sign_at} + 1), ':', '') || '0000'")
    hours, minutes, seconds = (f"CAST(substr({numerals}, {at}, 2) AS FLOAT8)" for at in (1, 3, 5))
    size = f"({hours} * 3600 + {minutes} * 60 + {seconds})"
    offset = query.let(
        f"CASE WHEN {minus} > 0 THEN -{size} WHEN {plus} > 0 THEN {size} "
        f"WHEN {no_zone} <> {time} THEN 0 END"
    )

    bare = query.let(f"{day} || rtrim(replace(replace({no_zone}, 'AM', ''), 'PM', ''))")
    shown = query.let(query.to_seconds(bare))
    is_late = f"{shown} - floor({shown} / {_DAY}) * {_DAY} >= {_HALF_DAY}"
    clock = query.let(
        f"CASE WHEN {time} LIKE '%PM%' THEN "
        f"CASE WHEN {is_late} THEN {shown} ELSE {shown} + {_HALF_DAY} END "
        f"WHEN {time} LIKE '%AM%' THEN "
        f"CASE WHEN {is_late} THEN {shown} - {_HALF_DAY} ELSE {shown} END "
        f"ELSE {shown} END"
    )
    return _Written(clock, offset)
