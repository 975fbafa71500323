"""Match a cell to a category's levels in an ONNX graph.

A graph cannot change a text, so the cells that match no level exactly are tested by patterns.
"""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from gbdt_core.codegen.graph import DOUBLE, INT64, ML, Graph
from gbdt_core.codegen.sql import NUMERAL
from gbdt_core.data.parse.levels import UNSEEN, fold_level
from gbdt_core.data.reading.spellings import Spellings, in_usual_cases, units_of, variants
from gbdt_core.data.schema import Column
from gbdt_core.data.table.names import fold

# Patterns take hundreds of bytes for each character of a level, and a runtime limits their size.
MAX_PATTERNED_CHARACTERS = 20_000
_BLANK = r"[\s\pZ]"
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


def level_in_onnx(graph: Graph, column: Column, spellings: Spellings) -> str:
    """Return the name of the positions [row, 1] of a column's cells, as doubles."""
    has_patterns = sum(map(len, column.levels)) <= MAX_PATTERNED_CHARACTERS
    by_text = spellings.exact
    if not has_patterns:
        by_text = spellings.positions_of(in_usual_cases(column.levels)) | by_text
    exact = _look_up(graph, column.name, by_text.values(), keys_strings=list(by_text))
    rows = graph.add("Transpose", graph.add("NonZero", graph.add("Equal", exact, UNSEEN)))
    cells = graph.add("GatherND", column.name, rows)
    ways = []
    if has_patterns:
        ways.append(_by_pattern(graph, cells, _padded_patterns(column, spellings)))
        ways.append(_by_pattern(graph, cells, _folded_patterns(column, spellings)))
    if spellings.numbers:
        ways.append(_by_number(graph, cells, spellings.numbers, column.other_codes))
    positions = graph.add("Expand", np.nan, graph.add("Shape", cells))
    for way in reversed(ways):
        positions = graph.add("Where", graph.add("Equal", way, UNSEEN), positions, way)
    return graph.add("ScatterND", exact, rows, positions)


def _look_up(graph: Graph, values: str, positions: Iterable[float], **keys: object) -> str:
    """Return the name of the positions of some values, or `UNSEEN` where they are not `keys`."""
    table = np.array([*positions, UNSEEN])
    n_keys = len(table) - 1
    index = graph.add(
        "LabelEncoder", values, domain=ML, values_int64s=range(n_keys), default_int64=n_keys, **keys
    )
    return graph.add("Gather", table, index)


def _by_number(
    graph: Graph, cells: str, positions: Mapping[float, float], other_codes: int | None
) -> str:
    """Return the name of the positions of the cells that are numbers, and else of `UNSEEN`."""
    is_number = graph.add("RegexFullMatch", cells, pattern=rf"\s*{NUMERAL}\s*")
    digits = graph.add("Where", is_number, cells, np.array("NaN", object))
    numbers = graph.add("Cast", digits, to=DOUBLE)
    known = _look_up(graph, numbers, positions.values(), keys_tensor=np.array(list(positions)))
    if other_codes is None:
        return known
    is_code = graph.add("Equal", graph.add("Floor", graph.add("Abs", numbers)), numbers)
    is_other = graph.add("And", is_code, graph.add("Equal", known, UNSEEN))
    return graph.add("Where", is_other, float(other_codes), known)


def _by_pattern(graph: Graph, cells: str, positions: Mapping[str, float]) -> str:
    """Return the name of the position of the one pattern that each cell matches, or of `UNSEEN`.

    The patterns are numbered from 1. Each test finds one bit of that number, by joining all the
    patterns whose numbers have the bit. So 10 tests tell 1,000 patterns apart.
    """
    number = graph.add("Expand", np.int64(0), graph.add("Shape", cells))
    for bit in range(len(positions).bit_length()):
        joined = "|".join(pattern for n, pattern in enumerate(positions, 1) if n >> bit & 1)
        has_bit = graph.add("RegexFullMatch", cells, pattern=f"{_BLANK}*(?:{joined}){_BLANK}*")
        worth = graph.add("Mul", graph.add("Cast", has_bit, to=INT64), np.int64(1 << bit))
        number = graph.add("Add", number, worth)
    return graph.add("Gather", np.array([UNSEEN, *positions.values()]), number)


def _padded_patterns(column: Column, spellings: Spellings) -> dict[str, float]:
    """Return positions by pattern, for the exact spellings that no folded pattern stands for."""
    return {
        _escaped(text).replace(" ", "[ \N{NO-BREAK SPACE}]"): position
        for text, position in spellings.exact.items()
        if text not in column.matcher.verbatim
        and spellings.folded.get(fold_level(text)) != position
    }


def _folded_patterns(column: Column, spellings: Spellings) -> dict[str, float]:
    """Return positions by a pattern of the texts that have one folded form."""
    patterns = {}
    for key, position in spellings.folded.items():
        pattern = "".join(map(_unit_pattern, units_of(key)))
        # A level may hold further characters that fold to others, such as "²" or "™".
        level = column.levels[int(position)].strip().removesuffix(".")
        units = list(map(_unit_of, level))
        if fold(level) == key and units != units_of(key):
            pattern = _either([pattern, "".join(map(_unit_pattern, units))])
        last_period = _unit_pattern(".") if key.endswith(".") else f"{_unit_pattern('.')}?"
        patterns[pattern + last_period] = position
    return patterns


def _unit_of(character: str) -> str:
    """Return the unit of which a character is a variant, or else the character itself."""
    unit = fold(character) or " "
    return unit if character in variants(unit) else character


def _unit_pattern(unit: str) -> str:
    if unit.isspace():
        return f"{_BLANK}+"
    return _either(map(_escaped, variants(unit) or [unit]))


def _either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def _escaped(text: str) -> str:
    """Return a text as a pattern of RE2, which refuses some of the escapes of `re.escape`."""
    return _SPECIAL.sub(r"\\\g<0>", text)
