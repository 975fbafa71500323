"""How DuckDB, PostgreSQL and SQLite each spell the parts of a `Query` in which they differ."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal

from gbdt_core.codegen.sql import NUMERAL, TERMS_PER_STEP, Query, batches, no_sql

DialectName = Literal["duckdb", "postgresql", "sqlite"]


def _scientific(number: float) -> str:
    """Write a finite number with an exponent, without which DuckDB would read a decimal."""
    digits = f"{number:.17g}"  # SQLite misreads the last bit of some shorter spellings
    digits = digits if "e" in digits else f"{digits}e0"
    return f"({digits})" if digits.startswith("-") else digits


_CLOCK = r"[T ][0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?"
_ISO = rf"^([0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}({_CLOCK})?|-?infinity)$"
_EXTRACTED = {"hour": "hour", "day": "day", "month": "month", "day_of_year": "doy"}


class _TypedQuery(Query):
    """What DuckDB and PostgreSQL have in common: columns with types, and casts that check."""

    def replace_all(self, text: str, replacements: Mapping[str, str]) -> str:
        """Leave the single characters to `translate`, last, which takes many in one pass."""
        single = {old: new for old, new in replacements.items() if len(old) == len(new) == 1}
        longer = {old: new for old, new in replacements.items() if old not in single}
        text = super().replace_all(text, longer)
        for some in batches(list(single), TERMS_PER_STEP):
            old = self.characters("".join(some))
            new = self.characters("".join(map(single.__getitem__, some)))
            text = self.let(f"translate({text}, {old}, {new})")
        return text

    def is_numeral(self, text: str) -> str:
        return self._matches(text, f"^{NUMERAL}$")

    def fail(self, wanted: str, text: str) -> str:
        return f"CAST('not {wanted}: ' || {text} AS FLOAT8)"

    def to_seconds(self, text: str) -> str:
        # The engine would guess the order of 03/04/2024, so it is given text that it must refuse.
        is_iso = self._matches(text, _ISO)
        checked = self.let(f"CASE WHEN {is_iso} THEN {text} ELSE 'not ISO 8601: ' || {text} END")
        return f"CAST(extract(epoch FROM CAST({checked} AS TIMESTAMP)) AS FLOAT8)"

    def date_part(self, part: str, seconds: str) -> str:
        moment = f"TIMESTAMP '1970-01-01' + {self._interval(f'floor({seconds})')}"
        if part == "weekday":
            return f"CAST(extract(isodow FROM {moment}) - 1 AS FLOAT8)"
        return f"CAST(extract({_EXTRACTED[part]} FROM {moment}) AS FLOAT8)"

    @abstractmethod
    def _matches(self, text: str, pattern: str) -> str:
        """Return the condition that a regular expression occurs in a text."""

    @abstractmethod
    def _interval(self, seconds: str) -> str:
        """Return a whole number of seconds as an interval."""


class DuckDBQuery(_TypedQuery):
    """A query for DuckDB."""

    engine = "DuckDB"

    def number(self, number: float) -> str:
        if math.isfinite(number):
            return _scientific(number)
        return "NULL::FLOAT8" if math.isnan(number) else f"'{number}'::FLOAT8"

    def is_in(self, value: str, constants: Iterable[str]) -> str:
        return f"list_contains([{', '.join(constants)}], {value})"  # each IN would become a join

    def is_text(self, cell: str) -> str:
        return f"typeof({cell}) LIKE 'VARCHAR%'"

    def to_number(self, cell: str, text: str) -> str:
        return f"CAST({cell} AS FLOAT8)"

    def is_instant(self, cell: str) -> str:
        return f"typeof({cell}) = 'TIMESTAMP WITH TIME ZONE'"

    def iso_text(self, cell: str) -> str:
        return f"trim(CAST({cell} AS TEXT))"

    def _matches(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, '{pattern}')"

    def _interval(self, seconds: str) -> str:
        return f"to_seconds({seconds})"


class PostgreSQLQuery(_TypedQuery):
    """A query for PostgreSQL."""

    engine = "PostgreSQL"
    max_columns = 1664
    _fence = " OFFSET 0"

    def _folded(self, name: str) -> str:
        return name.encode()[:63].decode(errors="ignore")

    def text(self, text: str) -> str:
        if not self.can_hold(text):
            raise no_sql(f"PostgreSQL cannot hold {text[:80]!a}", "Use another dialect.")
        # Whether a backslash escapes in a plain string depends on a setting, so none is left there.
        escaped = text.replace("\\", "\\\\").replace("\r", "\\r")
        return super().text(text) if escaped == text else f"E{super().text(escaped)}"

    def can_hold(self, text: str) -> bool:
        return "\0" not in text

    def number(self, number: float) -> str:
        return "NULL::FLOAT8" if math.isnan(number) else f"'{float(number)!r}'::FLOAT8"

    def is_text(self, cell: str) -> str:
        return f"{self._type_of(cell)} IN ('text', 'character varying', 'character', 'citext')"

    def to_number(self, cell: str, text: str) -> str:
        """Cast the text, since a cast of the cell would not compile for a column of booleans.

        The text of a `real` is the shortest that gives the same `real`, but not the same double.
        """
        widened = f"CAST(CAST({text} AS REAL) AS FLOAT8)"
        is_real = f"{self._type_of(cell)} = 'real'"
        return f"CASE WHEN {is_real} THEN {widened} ELSE CAST({text} AS FLOAT8) END"

    def _type_of(self, cell: str) -> str:
        """Return the name of a cell's type. For a domain, `coalesce` gives the type beneath it."""
        return f"CAST(pg_typeof(coalesce({cell}, NULL)) AS TEXT)"

    def is_instant(self, cell: str) -> str:
        return f"{self._type_of(cell)} = 'timestamp with time zone'"

    def iso_text(self, cell: str) -> str:
        return f"trim(to_json({cell}) #>> '{{}}')"  # a cast would follow the session's DateStyle

    def _matches(self, text: str, pattern: str) -> str:
        return f"{text} ~ '{pattern}'"

    def _interval(self, seconds: str) -> str:
        return f"make_interval(secs => {seconds})"


class SQLiteQuery(Query):
    """A query for SQLite, whose cells may hold anything and whose casts never fail."""

    engine = "SQLite"
    max_columns = 2000
    _fence = " LIMIT -1 OFFSET 0"
    _character = "char"
    _greatest = "max"
    _position = "instr"
    _by_bytes = "BINARY"
    _FORMATS: ClassVar = {"hour": "H", "weekday": "w", "day": "d", "month": "m", "day_of_year": "j"}

    def number(self, number: float) -> str:
        if math.isnan(number):
            return "NULL"
        if math.isinf(number):
            return "9e999" if number > 0 else "(-9e999)"
        if 0 < abs(number) < 2.0**-900:  # SQLite misreads such constants, but scales exactly
            return f"({_scientific(number * 2.0**500)} * {_scientific(2.0**-500)})"
        return _scientific(number)

    def is_numeral(self, text: str) -> str:
        return f"({text} GLOB '[-0-9]*' AND json_valid({text}))"

    def is_text(self, cell: str) -> str:
        return f"typeof({cell}) = 'text'"

    def to_number(self, cell: str, text: str) -> str:
        number = f"CAST(CASE WHEN {self.is_text(cell)} THEN {text} ELSE {cell} END AS REAL)"
        is_number = f"typeof({cell}) IN ('integer', 'real') OR {number} = {text}"
        return f"CASE WHEN {is_number} THEN {number} ELSE {self.fail('a number', text)} END"

    def is_instant(self, cell: str) -> str:
        return "FALSE"

    def iso_text(self, cell: str) -> str:
        return f"trim({cell})"

    def to_seconds(self, text: str) -> str:
        # SQLite would round the time to a thousandth of a second, so the fraction is read apart.
        tail, has_fraction = f"substr({text}, 20)", f"substr({text}, 20, 1) = '.'"
        cut = f"substr({text}, 1, 19) || ltrim({tail}, '.0123456789')"
        whole = f"strftime('%s', CASE WHEN {has_fraction} THEN {cut} ELSE {text} END)"
        fraction = f"CASE WHEN {has_fraction} THEN CAST({tail} AS REAL) ELSE 0e0 END"
        seconds = f"CASE WHEN {text} GLOB '????-??-??*' THEN {whole} + {fraction} END"
        return f"coalesce({seconds}, {self.fail('an ISO 8601 date', text)})"

    def date_part(self, part: str, seconds: str) -> str:
        number = f"strftime('%{self._FORMATS[part]}', floor({seconds}), 'unixepoch')"
        if part == "weekday":  # SQLite counts from Sunday
            number = f"({number} + 6) % 7"
        return f"CAST({number} AS REAL)"

    def fail(self, wanted: str, text: str) -> str:
        """Only a bad JSON path puts our words in an error."""
        return f"json_extract('{{}}', 'not {wanted}: ' || {text})"


DIALECTS: dict[DialectName, type[Query]] = {
    "duckdb": DuckDBQuery,
    "postgresql": PostgreSQLQuery,
    "sqlite": SQLiteQuery,
}
