"""Match a cell to a category's levels in SQL."""

from collections.abc import Iterable, Mapping
from math import isnan

from gbdt_core.codegen.sql import Query
from gbdt_core.data.parse.levels import UNSEEN, fold_level
from gbdt_core.data.reading.spellings import Spellings, units_of, variants
from gbdt_core.data.schema import Column
from gbdt_core.data.table.names import fold

_MISSING = "CAST(NULL AS INTEGER)"
_HALVINGS = 6  # of a run of blanks, so that one of up to 64 becomes a single blank


def level_in_sql(query: Query, column: Column, spellings: Spellings, text: str) -> str:
    """Return the expression of a cell's position. `text` names the cell without its padding."""
    cell = query.column(column.name)
    verbatim = {key: at for key, at in spellings.exact.items() if key in column.matcher.verbatim}
    trimmed = {key: at for key, at in spellings.exact.items() if key not in verbatim}
    unseen = _position(UNSEEN)
    by_text = _look_up(query, text, trimmed, unseen)
    exact = query.let(_look_up(query, query.exact_text(cell), verbatim, by_text))
    # The other ways cost more, so they are given NULL where the text has matched already.
    unmatched = query.let(f"CASE WHEN {exact} = {unseen} THEN {text} END")
    position = _MISSING
    if spellings.numbers:
        position = _by_number(query, column, spellings.numbers, unmatched)
    if spellings.folded:
        position = _by_fold(query, column, spellings.folded, unmatched, position)
    return f"CASE WHEN {exact} >= 0 THEN {exact} WHEN {unmatched} IS NOT NULL THEN {position} END"


def _by_number(query: Query, column: Column, positions: Mapping[float, float], text: str) -> str:
    """Return the position of a cell that is a number, however many digits it is written with."""
    value = query.to_number(query.column(column.name), text)
    number = query.let(f"CASE WHEN {query.is_numeral(text)} THEN {value} END")
    default = _MISSING
    if column.other_codes is not None:
        is_code = f"{number} >= 0 AND {number} = floor({number})"
        default = f"CASE WHEN {is_code} THEN {column.other_codes} END"
    arms = ((query.number(key), _position(at)) for key, at in positions.items())
    return query.case(number, arms, default)


def _by_fold(
    query: Query, column: Column, positions: Mapping[str, float], text: str, default: str
) -> str:
    """Return the position of a cell that folds as a level does, or else `default`."""
    folded = query.replace_all(text, _replacements(positions, column.levels))
    for _ in range(_HALVINGS):
        folded = f"replace({folded}, '  ', ' ')"
    keys = (spelling for key in positions for spelling in (key, f"{key}."))
    known = {key: positions[fold_level(key)] for key in keys if fold_level(key) in positions}
    return _look_up(query, query.let(f"trim({folded})"), known, default)


def _replacements(keys: Iterable[str], levels: Iterable[str]) -> dict[str, str]:
    """Return what to replace, in order, for a cell to become its folded form if that is a key.

    No engine can fold a text, and each has its own idea of lower case.
    """
    units = {" ", "."}.union(*map(units_of, keys))
    units.update("".join(units))
    replacements = {variant: unit for unit in units for variant in variants(unit)}
    # A level may hold further characters that fold to others, such as "²" or "™".
    replacements |= {character: fold(character) or " " for character in set("".join(levels))}
    changed = (old for old, new in replacements.items() if old != new)
    return {old: replacements[old] for old in sorted(changed, key=lambda old: (-len(old), old))}


def _look_up(query: Query, text: str, positions: Mapping[str, float], default: str) -> str:
    held = filter(query.can_hold, positions)
    return query.case(text, ((query.text(key), _position(positions[key])) for key in held), default)


def _position(position: float) -> str:
    return _MISSING if isnan(position) else str(int(position))
