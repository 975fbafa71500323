"""Read the label of a period in SQL, as `parse_period` does in the service."""

from gbdt_core.codegen.sql import Query
from gbdt_core.data.parse.date_style import Period
from gbdt_core.data.parse.dates import MONTHS
from gbdt_core.data.parse.periods import MONTHS_IN

_DAY = 86_400
_WEEK = 7 * _DAY
_SEPARATORS = "-/ .,:_'年月"
# How a label writes the period's number, and the highest such number.
_NUMBERS: dict[Period, tuple[tuple[str, ...], int]] = {
    "week": (("w{}", "w{:02}"), 53),
    "month": (("{}", "{:02}", "m{}", "m{:02}"), 12),
    "quarter": (("q{}", "{}q"), 4),
    "half-year": (("h{}",), 2),
}


def period_start(query: Query, text: str, period: Period, latest_year: int) -> str:
    """Return the name of a period's start in seconds since 1970, or NULL if a text is no label."""
    year, rest = _split_year(query, text, latest_year)
    separators = query.characters(_SEPARATORS)
    key = query.let(f"ltrim(rtrim(lower({rest}), {separators}), {separators})")
    numbers = _numbers_by_key(period)
    if period == "week":
        arms = ((query.text(each), str(number - 1)) for each, number in numbers.items())
        weeks_before = query.let(query.case(key, arms))
        # The first week of ISO 8601 is the one that holds 4 January.
        day = query.let(f"CASE WHEN {weeks_before} IS NOT NULL THEN {year} || '-01-04' END")
        seconds = query.let(query.to_seconds(day))
        monday = f"{seconds} - {query.date_part('weekday', seconds)} * {_DAY}"
        return query.let(f"{monday} + {weeks_before} * {_WEEK}")
    months = {each: (number - 1) * MONTHS_IN[period] + 1 for each, number in numbers.items()}
    arms = ((query.text(each), f"'-{month:02}-01'") for each, month in months.items())
    day = query.let(f"{year} || {query.case(key, arms)}")
    return query.let(query.to_seconds(day))


def _numbers_by_key(period: Period) -> dict[str, int]:
    """Return the period's number for each text that a label may have beside its year."""
    forms, highest = _NUMBERS[period]
    numbers = {form.format(number): number for form in forms for number in range(1, highest + 1)}
    return numbers | MONTHS if period == "month" else numbers


def _split_year(query: Query, text: str, latest_year: int) -> tuple[str, str]:
    """Return the names of the year that starts or ends a label, in four digits, and of the rest."""
    after = query.let(f"ltrim({text}, '0123456789')")
    before = query.let(f"rtrim({text}, '0123456789')")
    leading = query.let(f"substr({text}, 1, length({text}) - length({after}))")
    trailing = query.let(f"substr({text}, length({before}) + 1)")
    years_back = f"({latest_year} - CAST({trailing} AS INTEGER)) % 100"
    year = (
        f"CASE WHEN length({leading}) = 4 THEN {leading} "
        f"WHEN length({trailing}) = 4 THEN {trailing} "
        f"WHEN length({trailing}) = 2 THEN CAST({latest_year} - {years_back} AS TEXT) END"
    )
    rest = f"CASE WHEN length({leading}) = 4 THEN {after} ELSE {before} END"
    return query.let(year), query.let(rest)
