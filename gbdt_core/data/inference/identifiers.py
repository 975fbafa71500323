"""Tell whether a column's numbers are labels, and not quantities.

In a sorted file, the row's number predicts the target well, and says nothing about a new row. Its
values alone do not show that, since a count of days looks the same, so its name must say so too.
"""

import re

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.table.raw import RawColumn, Table

UNIQUE_SHARE = 0.9  # of a column's values must differ for it to be an id
_FEWEST_IDS = 8

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\d_]+|[#№]")
# What our readers, pandas, R, Spark and Polars call a column that has no name.
_NO_NAME = re.compile(
    r"|\(column \d+\)|Unnamed: ?\d+(\.\d+)*|Unnamed\.\.\d+|level_\d+|\.\.\.\d+|_c0"
    r"|__index_level_\d+__|__null_dask_index__|__UNNAMED__\d+"
)
# What R, data.table, DuckDB and others call any first column whose name they do not know.
_FIRST_NAME = re.compile(r"X|X\.?1|V1|F1|(?i:column|field)[ _]?0*[01]")
# These may name an id, but also an amount, as "paid" does, or "child" for a child's height.
_DOUBTFUL_NAME = re.compile(
    r".*(?:id|no|nr|num)|individual|child|woman|man|student|customer|client|user|member|employee"
    r"|household|sample|item|serial",
    re.IGNORECASE,
)
_ID = r"(?:id|uid|uuid|guid|pk|identifier)"
_NUMBER = r"(?:no|nr|num|number|#|№|idx|index)"
# The things that a table has one row for.
_THING = (
    r"(?:row|record|rec|line|entry|obs|observation|case|sample|instance|item|serial|s|sl|sr|seq"
    r"|sequence|subject|subj|patient|pat|participant|respondent|resp|person|student|pupil|passenger"
    r"|employee|emp|member|user|customer|cust|client|household|hh|school|sch|document|doc"
    r"|account|order|invoice|ticket|transaction|policy|claim"
    r"|loan|product|listing|application|booking|unique)"
)
_ID_NAME = re.compile(
    rf"(?:.* )?{_ID}(?: {_NUMBER}| [0-9]+| [xy])?|{_ID} .*"
    rf"|{_NUMBER}|key|{_THING} ?(?:{_ID}|{_NUMBER}|key|code)|row ?names?|id{_NUMBER}|pid"
    r"|row|record|obs|observation|case|subject|patient|participant|respondent|person"
)
_ENTITY_NAME = re.compile(
    r"(?:individual|child|student|pupil|customer|client|user|member|employee|household|family"
    r"|account|school|hospital|clinic|firm|company|store|shop|site|device|machine|sensor|animal"
    r"|player|driver|seller|merchant|vendor|supplier|subject|patient|participant|person)"
    rf"(?: ?(?:name|key|code|{_ID}|{_NUMBER}))?"
)
_CODE_NAME = re.compile(r"(?:.* )?(?:zip|postal|plz|fips|sku|(?:zip|post|postal|area|pin)?code)")


def words_of(name: str) -> str:
    """Return a name in lower case with a blank between its words: "userID" gives "user id"."""
    return " ".join(_WORD.findall(name[:200])).lower()


def is_named_like_code(name: str) -> bool:
    """Return whether a column's name says that it holds ids or codes, such as postal codes."""
    words = words_of(name)
    return bool(_ID_NAME.fullmatch(words) or _CODE_NAME.fullmatch(words))


def is_named_like_entity(name: str) -> bool:
    """Return whether a column's name says that it holds ids, or people or things with many rows."""
    words = words_of(name)
    return bool(_ID_NAME.fullmatch(words) or _ENTITY_NAME.fullmatch(words))


def may_hold_ids(table: Table, position: int) -> bool:
    """Return whether the column at this position has no real name, or that of an id or an index."""
    name = table.names[position]
    is_named_so = _is_named_like_id(name) or bool(_DOUBTFUL_NAME.fullmatch(name))
    return is_named_so or _is_first_without_name(table, position)


def are_ids(raw: RawColumn, values: Floats) -> bool:
    """Return whether the `values` [cell] of a column that `may_hold_ids` are distinct and whole."""
    is_known = ~np.isnan(values)
    known = values[is_known]
    n_values = raw.count(is_known)
    if n_values < _FEWEST_IDS or raw.unit or (known != np.floor(known)).any():
        return False
    if len(np.unique(known)) <= UNIQUE_SHARE * n_values:
        return False
    # Where the name leaves doubt, the column may as well hold amounts, unless it counts the rows.
    counts_rows = known.min() in (0, 1) and known.max() - known.min() + 1 == raw.n_rows
    return _is_named_like_id(raw.name) or bool(counts_rows)


def is_numbering(values: Floats) -> bool:
    """Return whether a column's `values` [row] are whole, evenly spaced, distinct and no years."""
    in_order = np.sort(values)
    if len(values) < _FEWEST_IDS or not np.isfinite(values).all():
        return False
    steps = np.diff(in_order)
    are_whole = (values == np.floor(values)).all()
    are_years = in_order[0] >= 1500 and in_order[-1] <= 2200
    return bool(are_whole and steps[0] > 0 and (steps == steps[0]).all() and not are_years)


def _is_named_like_id(name: str) -> bool:
    return bool(_NO_NAME.fullmatch(name.strip()) or _ID_NAME.fullmatch(words_of(name)))


def _is_first_without_name(table: Table, position: int) -> bool:
    """Return whether a column stands where an index would, before an input and a target."""
    if position > 0 or len(table.names) < 3:
        return False
    name = table.names[0]
    return bool(_FIRST_NAME.fullmatch(name)) or (table.layout == "headerless" and name == "x0")
