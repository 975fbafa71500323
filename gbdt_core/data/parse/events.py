"""Read the column that says whether each duration ended in the event, or was censored."""

import re
from dataclasses import replace

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.parse.levels import UNSEEN, Levels, find_levels
from gbdt_core.data.schema import Label, Target
from gbdt_core.data.table.cells import listed, map_texts, shown, text_of
from gbdt_core.data.table.names import fold, words_of
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError

MAX_VALUES = 20  # a column with more is no column of events, but perhaps one of their dates

_NO_AND_YES = Levels(("false", "true"))
# In a column with one of these words in its name, yes may well mean that nothing has happened.
_NO_EVENT_WORDS = re.compile(
    r"(right)?cens(or(ed|ing|ship)?)?|cnsr|(is)?(alive|active|censored)|living|survive[ds]"
    r"|surviv(or|ing)|retained|stayed|still|ongoing|running|working|free|no|not|non|without"
)


def with_event_values(target: Target, raw: RawColumn, event_value: Label | None) -> Target:
    """Return a survival target that knows how its training column spells the event.

    Without `event_value`, the column must hold yes and no, under a name that does not turn them
    round.
    """
    raw.check_scalars()
    if event_value is None:
        check_event_name(raw.name)
        return target
    levels, _ = find_levels(raw.cells)
    is_event = [_is_same(level, text_of(event_value)) for level in levels]
    if not any(is_event):
        message = (
            f"event_value is {shown(event_value)}, but {shown(raw.name)} holds {listed(levels)}. "
            "Set event_value to one of those."
        )
        raise GBDTError("invalid_option", message, raw.name)
    if len(levels) > MAX_VALUES:
        message = (
            f"Column {shown(raw.name)} has {len(levels):,} values, and a column of events may "
            f"have {MAX_VALUES}. Set event to the column that says how each duration ended."
        )
        raise GBDTError("invalid_event", message, raw.name)
    censored = tuple(level for level, ended in zip(levels, is_event, strict=True) if not ended)
    return replace(target, event_value=levels[is_event.index(True)], censored_values=censored)


def check_event_name(name: str) -> None:
    """Refuse a column of yes and no whose name suggests that yes is the absence of the event."""
    if any(_NO_EVENT_WORDS.fullmatch(word) for word in words_of(name)):
        message = (
            f"The name {shown(name)} suggests that 1 or true marks the rows in which the event "
            "has not happened. Set event_value to the value that means that it has, such as 0."
        )
        raise GBDTError("ambiguous_event", message, name)


def read_events(raw: RawColumn, target: Target) -> Floats:
    """Return 1 for each row whose duration ended in the event, and 0 for a censored one."""
    raw.check_scalars()
    if target.event_value is None:
        events = _NO_AND_YES.positions(raw.cells)
        problem = (
            "{} is neither yes nor no. Set event_value to the value that means that the event "
            "happened, when you train the model."
        )
    else:
        events = map_texts(raw.cells, lambda text: _event_of(text, target))
        problem = (
            f"{{}} did not occur in training, where {shown(target.event_value)} was the event and "
            f"{listed(target.censored_values, MAX_VALUES)} was not. Write one of those."
        )
    if (events == UNSEEN).any():
        raise raw.error("invalid_event", int(np.argmax(events == UNSEEN)), problem)
    raw.check_complete("event", events)
    return events


def _event_of(text: str, target: Target) -> float:
    """Return 1 for the event, 0 for censoring, NaN for a missing cell, and else `UNSEEN`."""
    if _is_same(text, str(target.event_value)):
        return 1.0
    if any(_is_same(text, value) for value in target.censored_values):
        return 0.0
    if np.isnan(_NO_AND_YES.position(text)):
        return np.nan
    # If every training row ended in the event, there was no censored value to remember.
    return UNSEEN if target.censored_values else 0.0


def _is_same(text: str, value: str) -> bool:
    """Say whether a cell spells a value, in any letter case, or as the same number or truth."""
    return fold(text) == fold(value) or Levels([value]).position(text) == 0
