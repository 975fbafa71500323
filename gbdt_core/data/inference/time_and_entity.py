"""Find a table's column of time, and its column of entities, such as customers or patients.

A model is mostly used on rows unlike a shuffled sample of its table: next month's, or a new
customer's. These two columns say which rows those are. Both functions take the columns of a
schema, and their encoded `values` [column][row].
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.folds import pick_rows
from gbdt_core.data.inference.identifiers import is_named_like_entity, words_of
from gbdt_core.data.parse.durations import SECONDS
from gbdt_core.data.schema import Column

_SECONDS_PER_YEAR = 365.2425 * SECONDS["days"]
_FIRST_YEAR, _LAST_YEAR = 1700, 2200
_FEWEST_TIMES = 3
_FEWEST_ENTITIES = 30
_MOST_MISSING = 0.1  # as a share of the rows
_LARGEST_ENTITY = 0.25  # likewise; a commoner value means something like "none"
_COMPARED_PAIRS = 2_000
_FIRST_IDS = (1, 2, 3)  # a numbering starts at 1, but its first entities may have been left out
_LEAST_AGREEMENT = 0.99  # the share of pairs in which a column must agree, to count as constant

_YEAR_WORDS = {"year", "yr", "fy", "season", "jahr", "jaar", "annee", "ano", "anno", "rok"}
# These dates describe a row's subject, and not when the row arose.
_NOT_THE_ROWS_TIME = (
    *("birth", "born", "dob", "yob", "geburt", "naissance", "nacimiento"),
    *("built", "blt", "build", "construct", "remod", "renovat", "founded", "establish"),
    *("manufactur", "expir", "maturity"),
)
_CALENDAR_WORDS = {
    *_YEAR_WORDS,
    *("age", "date", "day", "days", "hour", "minute", "month", "months", "period", "quarter"),
    *("time", "week", "weeks", "years"),
}


def find_time(columns: Sequence[Column], values: Sequence[Floats]) -> int | None:
    """Return the position of the column that says when each row arose, if there is one.

    It holds dates, or whole years under a name such as "year". Of several, the one by which the
    table is sorted is preferred, and then the one that runs latest.
    """

    def preference(position: int) -> tuple[bool, float]:
        times = values[position]
        steps = np.diff(times[~np.isnan(times)])
        is_sorted = (steps >= 0).all() or (steps <= 0).all()
        latest = float(np.nanmax(times))
        if columns[position].type == "number":
            latest = (latest - 1970) * _SECONDS_PER_YEAR
        return bool(is_sorted), latest

    candidates = [j for j, column in enumerate(columns) if _may_be_time(column, values[j])]
    return max(candidates, key=preference, default=None)


def _may_be_time(column: Column, times: Floats) -> bool:
    if column.low is None or column.high is None:
        return False
    words = words_of(column.name).split()
    if any(word.startswith(_NOT_THE_ROWS_TIME) for word in words):
        return False
    if column.type == "number":
        spans_years = column.low >= _FIRST_YEAR and column.high <= _LAST_YEAR
        if not spans_years or _YEAR_WORDS.isdisjoint(words) or not _are_whole(times):
            return False
    known = times[np.isfinite(times)]
    is_filled = len(known) >= (1 - _MOST_MISSING) * len(times)
    return is_filled and len(np.unique(known)) >= _FEWEST_TIMES


class _Evidence(NamedTuple):
    """Why a column may name entities. The fields come in the order of their importance."""

    is_named_so: bool
    n_constant_columns: int  # how many other columns stay the same within each of its values
    n_entities: int


def find_entity(
    columns: Sequence[Column], values: Sequence[Floats], excluded: Collection[int | None] = ()
) -> int | None:
    """Return the position of the column that says whom or what each row is about, if there is one.

    Thirty or more of its values repeat. It is named like an id, or another column is constant
    within each of its values, as the year of birth is for each customer.
    """
    evidence = {}
    for position, column in enumerate(columns):
        if position not in excluded and _may_name_entities(column, values[position]):
            found = _evidence_for(column, position, values)
            if found and (found.is_named_so or found.n_constant_columns):
                evidence[position] = found
    return max(evidence, key=evidence.__getitem__, default=None)


def _may_name_entities(column: Column, cells: Floats) -> bool:
    """Say, at little cost, whether a column holds labels and not quantities."""
    if column.type == "category":
        return len(column.levels) >= _FEWEST_ENTITIES and not column.is_ordered
    if column.type != "number" or column.low is None or column.high is None:
        return False
    if column.high - column.low < _FEWEST_ENTITIES - 1 or not _are_whole(cells[:100]):
        return False
    if is_named_like_entity(column.name):
        return _are_whole(cells)
    if not _CALENDAR_WORDS.isdisjoint(words_of(column.name).split()):
        return False
    # Under any other name, the numbers must count from about 1 with few gaps, or the table must
    # list each one's rows together. A rough test comes first, to spare most columns the sorting.
    starts_like_numbering = column.low in _FIRST_IDS
    comes_in_runs = np.count_nonzero(cells[1:] != cells[:-1]) < 0.6 * len(cells)
    if not ((starts_like_numbering or comes_in_runs) and _are_whole(cells)):
        return False
    distinct = np.unique(cells)
    is_numbering = starts_like_numbering and len(distinct) > 0.6 * column.high
    n_runs = int(np.count_nonzero(np.diff(cells))) + 1
    has_about_one_run_each = n_runs < 1.1 * len(distinct)
    return is_numbering or has_about_one_run_each


def _evidence_for(column: Column, position: int, values: Sequence[Floats]) -> _Evidence | None:
    """Return the evidence that a column names entities, or None if too few of its values repeat."""
    cells = values[position]
    _, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    repeated = counts[counts > 1]
    is_filled = counts.sum() >= (1 - _MOST_MISSING) * len(cells)
    if not is_filled or len(repeated) < _FEWEST_ENTITIES or repeated.sum() < len(cells) / 2:
        return None
    if counts.max() > _LARGEST_ENTITY * len(cells):
        return None
    first, second = _pairs_within(cells)
    others = [each for j, each in enumerate(values) if j != position]
    n_constant = sum(_is_constant_within(each, first, second) for each in others)
    if n_constant == len(others):  # such rows are copies, which are held out together already
        n_constant = 0
    return _Evidence(is_named_like_entity(column.name), n_constant, len(counts))


def _pairs_within(cells: Floats) -> tuple[Ints, Ints]:
    """Return the rows [pair] of some random pairs that have the same value in a column."""
    shuffled = np.random.default_rng(0).permutation(len(cells))
    order = shuffled[np.argsort(cells[shuffled], kind="stable")]
    starts = np.flatnonzero(cells[order[:-1]] == cells[order[1:]])
    starts = starts[pick_rows(len(starts), _COMPARED_PAIRS)]
    return order[starts], order[starts + 1]


def _is_constant_within(cells: Floats, first: Ints, second: Ints) -> bool:
    """Say whether a column agrees in the rows `first` and `second` [pair], but not by chance.

    A column that holds one value nearly everywhere would agree in any pairs, so it does not count.
    """
    is_known = ~np.isnan(cells[first]) & ~np.isnan(cells[second])
    left, right = cells[first[is_known]], cells[second[is_known]]
    if len(left) < _FEWEST_ENTITIES or np.mean(left == right) < _LEAST_AGREEMENT:
        return False
    _, counts = np.unique(left, return_counts=True)
    return bool(counts.max() < 0.9 * len(left))


def _are_whole(cells: Floats) -> bool:
    """Say whether all cells are whole numbers or missing."""
    return not (cells > np.floor(cells)).any()
