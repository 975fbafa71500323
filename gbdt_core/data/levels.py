"""Find the levels of a categorical column at training, and match later cells to them."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import count
from math import nan
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.cells import (
    MISSING,
    NEVER_A_LEVEL,
    TRUTH,
    Cells,
    distinct_texts,
    map_texts,
    text_of,
)

UNSEEN = -1.0
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_ABBREVIATION = re.compile(r"[A-Z]{2,5}")


def find_levels(cells: Cells) -> tuple[tuple[str, ...], Floats]:
    """Return a training column's sorted levels, and each row's position among them, or NaN."""
    texts, codes = distinct_texts(cells)
    names = {text: text for text in texts if text.lower() not in NEVER_A_LEVEL}
    if "NA" in names and not _are_abbreviations([name for name in names if name != "NA"]):
        del names["NA"]
    if all(name.lower() in TRUTH for name in names):
        names = _merge_booleans(sorted(names))
    levels = tuple(sorted(dict.fromkeys(names.values())))  # often in order already, unlike a set
    position = dict(zip(levels, count(0.0), strict=False))
    return levels, np.array([position[names[t]] if t in names else nan for t in texts])[codes]


def _are_abbreviations(names: Sequence[str]) -> bool:
    """Return whether these are codes like "NO", "SE" or "APAC", among which "NA" is a place."""
    if {name.lower() for name in names} in ({"yes", "no"}, {"true", "false"}):
        return False
    return sum(bool(_ABBREVIATION.fullmatch(name)) for name in names) > 0.8 * len(names)


def _merge_booleans(names: Sequence[str]) -> dict[str, str]:
    """Map each spelling of a truth value to one level for that value."""
    if {name.lower() for name in names} in ({"t", "y"}, {"f", "n"}):  # letters, not booleans
        return {name: name for name in names}
    spelling: dict[bool, str] = {}
    for name in names:
        truth = TRUTH[name.lower()]
        if name.lower() in ("true", "false"):
            spelling[truth] = name.lower()
        else:
            spelling.setdefault(truth, name)
    return {name: spelling[TRUTH[name.lower()]] for name in names}


class Levels:
    """Matches cells to levels: by their text, else as the same number or truth value."""

    def __init__(self, levels: Sequence[str]) -> None:
        self.by_text = {level: float(i) for i, level in enumerate(levels)}

    @classmethod
    def of_classes(cls, classes: Sequence[object]) -> Self:
        """Return a matcher of cells to a target's classes."""
        return cls([text_of(label) for label in classes])

    def positions(self, cells: Cells) -> Floats:
        """Return the `position` of each cell [row]."""
        return map_texts(cells, self.position)

    def position(self, text: str) -> float:
        """Return the position of a text's level: NaN if it is missing, `UNSEEN` if it has none."""
        if text in self.by_text:
            return self.by_text[text]
        if text.lower() in MISSING:
            return nan
        meaning = Decimal(text) if _NUMBER.fullmatch(text) else TRUTH.get(text.lower())
        return UNSEEN if meaning is None else self._by_meaning.get(meaning, UNSEEN)

    @cached_property
    def _by_meaning(self) -> dict[Decimal | bool, float]:
        """Positions by value. True and 1 are one key, so they match in a column of two values."""
        if len(self.by_text) <= 2 and all(level.lower() in TRUTH for level in self.by_text):
            return {TRUTH[level.lower()]: i for level, i in self.by_text.items()}
        numbers = [level for level in reversed(self.by_text) if _NUMBER.fullmatch(level)]
        return {Decimal(level): self.by_text[level] for level in numbers}
