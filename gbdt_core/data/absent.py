"""Tell a key that a table rightly leaves out from one that is misspelt or forgotten."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gbdt_core.data.schema import Schema
from gbdt_core.data.table.cells import listed, shown
from gbdt_core.data.table.names import fold
from gbdt_core.data.table.raw import Table
from gbdt_core.errors import GBDTError

_MOST_COMPARISONS = 20_000  # of two names, in one table
_MOST_CHARACTERS = 60  # of a name, that are compared
_SIMILAR = 0.75  # as "aera" is to "area"


def check_absent_keys(schema: Schema, table: Table, lacking: Mapping[str, Sequence[int]]) -> None:
    """Refuse a table that lacks a column by mistake. `lacking` has the rows that lack each one.

    A column may be absent from the whole table only if it had gaps in training. It may be absent
    from a row only if no unknown key stands in for it.
    """
    unknown = unknown_keys(schema, table)
    compared = unknown[: max(_MOST_COMPARISONS // len(lacking), 1)]
    for name, rows in lacking.items():
        for key in similar_keys(name, compared):
            row = _row_with_stand_in(table.records, rows, key)
            if row is not None:
                raise _misspelt(name, key, table.row_number(row))
    never_missing = (column.name for column in schema.columns if not column.has_missing)
    if needed := [name for name in never_missing if len(lacking.get(name, ())) == table.n_rows]:
        raise _forgotten(needed, compared)


def unknown_keys(schema: Schema, table: Table) -> list[str]:
    """Return the names in a table that stand for none of the training table's columns."""
    if table.n_unnamed:
        return []
    known = {*schema.names, *schema.offered}
    if known.issuperset(table.names):
        return []
    located = set(table.locate(list(known)))
    return [name for position, name in enumerate(table.names) if position not in located]


def similar_keys(name: str, keys: Iterable[str]) -> list[str]:
    """Return the keys that look like a slip for a name, or like the name cut short or extended."""
    words = _words(name)
    return [key for key in keys if _are_similar(words, _words(key))]


def _words(name: str) -> list[str]:
    """Return the words and the numbers in a name, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:_MOST_CHARACTERS])
    return re.findall(r"[^\W\d_]+|\d+", fold(spaced))


def _are_similar(name: Sequence[str], key: Sequence[str]) -> bool:
    if not name or not key:
        return False
    whole_name, whole_key = "".join(name), "".join(key)
    if set(name) <= set(key) or (len(whole_key) >= 3 and whole_name.startswith(whole_key)):
        return True
    if [*filter(str.isdecimal, name)] != [*filter(str.isdecimal, key)]:
        return False  # "item_1" and "item_2" are two columns
    return bool(difflib.get_close_matches(whole_name, [whole_key], 1, _SIMILAR))


def _row_with_stand_in(
    records: Sequence[Mapping[str, Any]] | None, lacking: Sequence[int], key: str
) -> int | None:
    """Return the first of the rows `lacking` a column that has `key` in its place, if any.

    A key that some record has beside the column is another column, and stands in for nothing.
    """
    if records is None:
        return lacking[0]
    stand_ins = [row for row in lacking if key in records[row]]
    if stand_ins and len(stand_ins) == sum(key in record for record in records):
        return stand_ins[0]
    return None


def _misspelt(name: str, key: str, row: int) -> GBDTError:
    message = (
        f"Row {row} has no {shown(name)}, which the model needs, but has the unknown {shown(key)}. "
        f"Rename that. If it is another column, add {shown(name)}, as null where it is missing."
    )
    return GBDTError("missing_column", message, name, row)


def _forgotten(names: Sequence[str], unknown: Sequence[str]) -> GBDTError:
    sentences = [f"The table has no column {listed(names, 10)}, which the model needs."]
    keys = [key[:_MOST_CHARACTERS] for key in unknown]
    if nearest := difflib.get_close_matches(names[0][:_MOST_CHARACTERS], keys, 5, cutoff=0):
        sentences.append(f"The nearest names that it does not know are {listed(nearest)}.")
    sentences.append("Add the column or correct the name. Where a value is missing, send null.")
    return GBDTError("missing_column", " ".join(sentences), names[0])
