"""Build one SELECT from expressions, for any of the engines in `dialects.py`.

Objectives and feature transforms describe themselves with a `Query`, and `model/formats/sql/`
adds the trees. An expression is text. A number is a double, and a missing value is NULL.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, groupby
from typing import ClassVar, TypeVar

from gbdt_core.compute.arrays import Floats
from gbdt_core.errors import GBDTError

_Item = TypeVar("_Item")

# A number as JSON writes it, and as engines do. No double overflows with so short an exponent.
NUMERAL = r"-?(0|[1-9][0-9]*)([.][0-9]+)?([eE][-+]?[0-9]{1,2})?"

_NAME = re.compile(r"\bv[0-9]+\b")  # what `Query.let` calls a value
# SQLite and DuckDB refuse an expression that is 1,000 deep, and each term of a sum adds a level.
TERMS_PER_STEP = 200
_MAX_STEPS_PER_SUM = 50
_MAX_ARGUMENTS = 100  # SQLite allows a function 127
_MAX_NESTED_CALLS = 12  # SQLite's parser overflows at about 30
_MAX_EXPONENT = 700.0  # PostgreSQL fails where exp() would overflow or underflow


def no_sql(reason: str, remedy: str = "Score it with the service.") -> GBDTError:
    """Return the refusal of a model that SQL cannot express."""
    return GBDTError("unsupported_model", f"{reason}, so it cannot be exported as SQL. {remedy}")


class Query(ABC):
    """A SELECT over one table, as a chain of steps that each compute some named values.

    A subclass spells what differs among the engines.
    """

    engine: ClassVar[str]
    max_columns: ClassVar[float] = math.inf  # in one step
    # Ends a step, so that the planner does not copy its expressions into each of their uses.
    _fence: ClassVar[str] = ""
    _character: ClassVar[str] = "chr"
    _greatest: ClassVar[str] = "greatest"
    _position: ClassVar[str] = "strpos"
    _by_bytes: ClassVar[str] = '"C"'  # the collation under which only the same text is equal

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by expression, in the order of definition
        self._steps: dict[str, int] = {}  # by name, the step that computes the value
        self._columns: dict[str | bytes, str] = {}  # those read, by how the engine knows them

    # Naming values

    def column(self, name: str) -> str:
        """Return the name of a value that is the table's column `name`, as it is stored."""
        other = self._columns.setdefault(self._folded(name), name)
        if other != name:
            reason = f'{self.engine} takes the columns "{other[:80]}" and "{name[:80]}" for one'
            raise no_sql(reason, "Rename one of them, and train again.")
        # SQLite would take an unknown name for a string, unless it has its table in front.
        return self._define(f"source.{self.identifier(name)}", step=0)

    def let(self, expression: str) -> str:
        """Return a name for an expression, which is then computed only once for each row."""
        if expression in self._steps:
            return expression
        steps = (self._steps[name] for name in self._names_in(expression))
        return self._define(expression, 1 + max(steps, default=0))

    def select(self, outputs: Mapping[str, str], table: str, schema: str | None = None) -> str:
        """Return the statement that gives these expressions, by name, for each row of a table."""
        qualified = ".".join(self.identifier(part) for part in (schema, table) if part is not None)
        # A step that had the table's name would hide the table.
        prefix = "stage_" if table.lower().startswith("step_") else "step_"
        named = [f"{each} AS {self.identifier(name)}" for name, each in outputs.items()]
        *steps, last = map(self._listed, (*self._layout(outputs), named))
        parts = []
        source = f"{qualified} AS source"
        for k, columns in enumerate(steps, 1):
            parts.append(f"{prefix}{k} AS (SELECT\n{columns}\nFROM {source}{self._fence})")
            source = f"{prefix}{k}"
        return "WITH " + ",\n".join(parts) + f"\nSELECT\n{last}\nFROM {source}\n"

    def _define(self, expression: str, step: int) -> str:
        name = self._names.setdefault(expression, f"v{len(self._names)}")
        self._steps[name] = step
        return name

    def _names_in(self, expression: str) -> set[str]:
        """Return the values that an expression reads. A look-alike in quotes does no harm."""
        return set(_NAME.findall(expression)) & self._steps.keys()

    def _layout(self, outputs: Mapping[str, str]) -> list[list[str]]:
        """Return each step's columns: the values that it computes, and those that it hands on."""
        expressions = {name: expression for expression, name in self._names.items()}
        needed = self._names_in(" ".join(outputs.values()))
        layout = []
        for step in range(max(map(self._steps.__getitem__, needed), default=0), -1, -1):
            names = sorted(needed, key=lambda name: int(name[1:]))
            computed = {name: expressions[name] for name in names if self._steps[name] == step}
            columns = [
                f"{computed[name]} AS {name}" if name in computed else name for name in names
            ]
            layout.append(columns or ["1 AS unused"])
            needed = (needed - computed.keys()) | self._names_in(" ".join(computed.values()))
        return layout[::-1]

    def _listed(self, columns: Sequence[str]) -> str:
        if len(columns) > self.max_columns:
            raise no_sql(
                f"The model needs {len(columns):,} columns at once, and {self.engine} allows "
                f"{self.max_columns:,}",
                "Set dialect to duckdb, or train on fewer columns.",
            )
        return ",\n".join(f"  {column}" for column in columns)

    # Constants

    def identifier(self, name: str) -> str:
        """Return the name of a column or a table in quotes."""
        if not name or "\0" in name:
            reason = f"The name {name[:80]!a} is empty or holds a NUL character"
            raise no_sql(reason, "Rename it, and train again.")
        return '"' + name.replace('"', '""') + '"'

    def _folded(self, name: str) -> str | bytes:
        """Return the same value for all the names that the engine does not tell apart."""
        return name.encode().lower()

    def literal(self, value: bool | int | float | str) -> str:
        """Return a constant of the value's own type."""
        if isinstance(value, str):
            return self.text(value)
        return self.number(value) if isinstance(value, float) else str(value).upper()

    def text(self, text: str) -> str:
        """Return a string constant."""
        # A NUL would end the statement, and tools that read files change carriage returns.
        for control in "\0\r":
            if control in text:
                used = set(text)
                stand_in = next(chr(code) for code in count(0xE000) if chr(code) not in used)
                rest = self.text(text.replace(control, stand_in))
                return f"replace({rest}, '{stand_in}', {self._character}({ord(control)}))"
        return "'" + text.replace("'", "''") + "'"

    def characters(self, text: str) -> str:
        """Return a short string constant in printable ASCII, which no tool will change."""
        parts = []
        for is_plain, run in groupby(text, lambda character: " " <= character <= "~"):
            if is_plain:
                parts.append(self.text("".join(run)))
            else:
                parts.extend(f"{self._character}({ord(character)})" for character in run)
        return " || ".join(parts) or "''"

    def can_hold(self, text: str) -> bool:
        """Say whether a cell of the engine's tables can be this text."""
        return True

    @abstractmethod
    def number(self, number: float) -> str:
        """Return a constant that is exactly this double. NaN is NULL."""

    # Expressions

    def case(self, value: str, results: Iterable[tuple[str, str]], default: str = "NULL") -> str:
        """Return the result of the first (key, result) whose key equals `value`, or `default`."""
        arms = "".join(f" WHEN {key} THEN {result}" for key, result in results)
        return f"CASE {value}{arms} ELSE {default} END" if arms else default

    def look_up(self, position: str, values: Sequence[float]) -> str:
        """Return the number at a position in `values`, or the last of them if it is NULL."""
        *by_position, last = map(self.number, values)
        results = ((str(at), each) for at, each in enumerate(by_position) if each != last)
        return self.case(position, results, last)

    def step_function(self, value: str, edges: Floats, values: Floats) -> str:
        """Return the name of `values` [edge + 1] at the count of rising `edges` up to a value."""
        *earlier, last = map(self.number, values)
        steps = zip(map(self.number, edges), earlier, strict=True)
        arms = "".join(f" WHEN {value} < {edge} THEN {result}" for edge, result in steps)
        return self.let(f"CASE{arms} ELSE {last} END" if arms else last)

    def is_in(self, value: str, constants: Iterable[str]) -> str:
        """Return the condition that a value is one of some constants."""
        return f"{value} IN ({', '.join(constants)})"

    def position(self, text: str, part: str) -> str:
        """Return where `part` first occurs in `text`, counted from 1, or 0 if it does not."""
        return f"{self._position}({text}, {part})"

    def exact_text(self, cell: str) -> str:
        """Return a cell as text that is compared exactly, whatever its column's collation."""
        return f"(CAST({cell} AS TEXT) COLLATE {self._by_bytes})"

    def replace_all(self, text: str, replacements: Mapping[str, str]) -> str:
        """Return the name of a text in which each of some parts is replaced, in their order."""
        for some in batches(list(replacements.items()), _MAX_NESTED_CALLS):
            for old, new in some:
                text = f"replace({text}, {self.characters(old)}, {self.characters(new)})"
            text = self.let(text)
        return text

    def sum(self, terms: Sequence[str]) -> str:
        """Return the name of a sum of any length.

        Up to 10,000 terms are added from left to right, so they round as in a plain loop.
        """
        while len(terms) > TERMS_PER_STEP * _MAX_STEPS_PER_SUM:
            terms = [f"({' + '.join(some)})" for some in batches(terms, TERMS_PER_STEP)]
        total = self.number(0.0)
        for some in batches(terms, TERMS_PER_STEP):
            total = self.let("\n    + ".join([total, *some]))
        return total

    def greatest(self, values: Sequence[str]) -> str:
        """Return the name of the largest of some values, which are all NULL if one is."""
        while len(values) > 1:
            values = [
                f"{self._greatest}({', '.join(some)})" if len(some) > 1 else some[0]
                for some in batches(values, _MAX_ARGUMENTS)
            ]
        return self.let(values[0])

    def clip(self, value: str, low: float, high: float) -> str:
        """Return a value kept between two bounds. Unlike `least`, this keeps NULL."""
        x, least, most = self.let(value), self.number(low), self.number(high)
        return f"CASE WHEN {x} < {least} THEN {least} WHEN {x} > {most} THEN {most} ELSE {x} END"

    def exp(self, value: str) -> str:
        """Return e to the power of a value, which is first kept within ±700."""
        return f"exp({self.clip(value, -_MAX_EXPONENT, _MAX_EXPONENT)})"

    @abstractmethod
    def is_numeral(self, text: str) -> str:
        """Return the condition that a text is a number as JSON writes it."""

    @abstractmethod
    def is_text(self, cell: str) -> str:
        """Return the condition that a cell is stored as text."""

    @abstractmethod
    def fail(self, wanted: str, text: str) -> str:
        """Return a double that fails the query, and says that a text is not what is wanted.

        It is NULL if the text is.
        """

    @abstractmethod
    def to_number(self, cell: str, text: str) -> str:
        """Return a cell as a double, given also its trimmed text. Anything else fails the query."""

    @abstractmethod
    def iso_text(self, cell: str) -> str:
        """Return a cell's trimmed text, which is in ISO 8601 if the cell is a date or a time."""

    @abstractmethod
    def is_instant(self, cell: str) -> str:
        """Return the condition that a cell has the engine's type for a time with a zone."""

    @abstractmethod
    def to_seconds(self, text: str) -> str:
        """Return ISO 8601 text that names no zone in seconds since 1970, or else fail the query."""

    @abstractmethod
    def date_part(self, part: str, seconds: str) -> str:
        """Return the hour, weekday (Monday is 0), day, month or day_of_year of seconds, in UTC."""


def batches(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    """Return the items in order, in batches of at most `size`."""
    return [items[start : start + size] for start in range(0, len(items), size)]
