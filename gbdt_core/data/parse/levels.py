"""Find the levels of a categorical column at training, and match later cells to them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import count
from math import nan
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.table.cells import (
    MISSING,
    NEVER_A_LEVEL,
    TRUTH,
    Cells,
    as_list,
    distinct_texts,
    map_texts,
    text_of,
)
from gbdt_core.data.table.names import fold

UNSEEN = -1.0
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_LINE_END = re.compile(r"\r\n?")
_TIME = re.compile(
    r"(?:([0-9]{4}-[0-9]{2}-[0-9]{2})[T ])?"
    r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?(?: ?([aApP])[mM])?"
)
_ABBREVIATION = re.compile(r"[A-Z]{2,5}")
_SHORT = 2  # up to this many characters, letter case may be all that tells two levels apart


def fold_level(text: str) -> str:
    """Return a level without what varies as people type it: case, width, spacing, a last period.

    A text with no letter stays as it is, since "10²" is not "102".
    """
    if not any(map(str.isalpha, text)):
        return text
    return fold(text).removesuffix(".")


def find_levels(
    cells: Cells, counts: Ints | None = None, is_exact: bool = False
) -> tuple[tuple[str, ...], Floats]:
    """Return a training column's sorted levels, and each row's position among them, or NaN.

    Spellings that fold alike are one level, unless `is_exact`. `counts` [cell] are the rows that
    the cells stand for, if not one each.
    """
    texts, codes = distinct_texts(cells)
    names = {text: text for text in texts if text.lower() not in NEVER_A_LEVEL}
    if "NA" in names and not _are_abbreviations([name for name in names if name != "NA"]):
        del names["NA"]
    if not is_exact and _may_fold_alike(names):
        names |= _merge_spellings(names, _rows_by_text(texts, codes, counts))
    if _are_booleans(names.values()):
        rows = _rows_by_text(texts, codes, counts)
        merged = _merge_booleans(sorted(names.values(), key=lambda name: (-rows[name], name)))
        names = {text: merged[name] for text, name in names.items()}
    levels = tuple(sorted(dict.fromkeys(names.values())))  # often in order already, unlike a set
    position = dict(zip(levels, count(0.0), strict=False))
    return levels, np.array([position[names[t]] if t in names else nan for t in texts])[codes]


def _rows_by_text(texts: Sequence[str], codes: Ints, counts: Ints | None) -> dict[str, int]:
    rows = dict.fromkeys(texts, 0)
    for text, n_rows in zip(texts, np.bincount(codes, counts, len(texts)).tolist(), strict=True):
        rows[text] += int(n_rows)
    return rows


def _may_fold_alike(names: Collection[str]) -> bool:
    """Return False if surely no two names fold alike. Folding all at once clears most columns."""
    joined = fold("\0".join([*names, ""]))
    keys = joined.replace(".\0", "\0").split("\0")
    return len(set(keys)) < len(keys)


def _by_fold(names: Iterable[str]) -> dict[str, list[str]]:
    """Return the names that have each folded form."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(fold_level(name), []).append(name)
    return groups


def _merge_spellings(names: Iterable[str], rows: Mapping[str, int]) -> dict[str, str]:
    """Map the names that fold alike to the one that has the most rows.

    Short names that differ in case stay apart, as the genotypes "Aa" and "AA" must.
    """
    merged: dict[str, str] = {}
    for key, spellings in _by_fold(names).items():
        if len(spellings) == 1 or (len(key) <= _SHORT and _differ_in_case(spellings)):
            continue
        commonest = min(spellings, key=lambda name: (-rows[name], len(name), name))
        merged |= dict.fromkeys(spellings, commonest)
    return merged


def _differ_in_case(spellings: Iterable[str]) -> bool:
    cased = {unicodedata.normalize("NFKC", name).removesuffix(".") for name in spellings}
    return len(cased) > 1


def _are_abbreviations(names: Sequence[str]) -> bool:
    """Return whether these are codes like "NO", "SE" or "APAC", among which "NA" is a place."""
    if {name.lower() for name in names} in ({"yes", "no"}, {"true", "false"}):
        return False
    return sum(bool(_ABBREVIATION.fullmatch(name)) for name in names) > 0.8 * len(names)


def _are_booleans(names: Collection[str]) -> bool:
    """Return whether these spell true and false, so that merging them cannot lose a level.

    A letter may stand for anything. It counts only among the spellings of one pair of words: "Y",
    "n" and "Yes" are booleans, but "T", "F" and "N" are not.
    """
    if not all(name.lower() in TRUTH for name in names):
        return False
    initials = {name[0].lower() for name in names}
    return all(len(name) > 1 for name in names) or initials <= {"t", "f"} or initials <= {"y", "n"}


def _merge_booleans(names: Sequence[str]) -> dict[str, str]:
    """Map each spelling of a truth value to one level for that value, as a rule the first."""
    spelling: dict[bool, str] = {}
    for name in names:
        truth = TRUTH[name.lower()]
        if name.lower() in ("true", "false"):
            spelling[truth] = name.lower()
        else:
            spelling.setdefault(truth, name)
    return {name: spelling[TRUTH[name.lower()]] for name in names}


def _as_stored_time(level: str) -> list[str]:
    """Return how programs write a level that is a time of day, with or without an ISO date."""
    found = _TIME.fullmatch(level)
    if found is None:
        return []
    day, hour, minute, second, half = found.groups()
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    clock = f"{hours:02}:{minute}:{second or '00'}"
    return [f"{day}T{clock}", f"{day} {clock}"] if day else [clock]


class Levels:
    """Matches cells to levels: by text, else by `fold_level`, as a number, a truth value or a time.

    `other_codes` is the position that any other whole number from 0 up gets, if there is one. If
    `is_exact`, nothing is folded but line ends.
    """

    def __init__(
        self, levels: Sequence[str], other_codes: int | None = None, is_exact: bool = False
    ) -> None:
        self.by_text = {level: float(i) for i, level in enumerate(levels)}
        self._other_codes = other_codes
        self.is_exact = is_exact

    @classmethod
    def of_classes(cls, classes: Sequence[object]) -> Self:
        """Return a matcher of cells to a target's classes."""
        return cls([text_of(label) for label in classes])

    def positions(self, cells: Cells, is_text: bool = False) -> Floats:
        """Return the `position` of each cell [row]. `is_text` is as in `Table`."""
        positions: Floats = map_texts(cells, self.position)
        if self.verbatim:
            for row, cell in enumerate(as_list(cells)):
                if type(cell) is str and (cell or not is_text):
                    positions[row] = self.verbatim.get(cell, positions[row])
        return positions

    def position(self, text: str) -> float:
        """Return the position of a text's level: NaN if it is missing, `UNSEEN` if it has none."""
        if text and text in self.by_text:
            return self.by_text[text]
        lower = text.lower()
        if lower in NEVER_A_LEVEL or text == "NA":
            return nan
        key = lower if self.is_exact else fold_level(text)
        if key in self.by_fold:
            return self.by_fold[key]
        if lower in MISSING:
            return nan
        if "\n" in text or "\r" in text:
            return self._by_lines.get(_LINE_END.sub("\n", text), UNSEEN)
        meaning = Decimal(text) if _NUMBER.fullmatch(text) else TRUTH.get(key)
        if meaning is None:
            return self._tidied.get(text, self.by_stored_time.get(text, UNSEEN))
        is_code = self._other_codes is not None and meaning >= 0 and meaning == int(meaning)
        return self.by_meaning.get(meaning, float(self._other_codes or 0) if is_code else UNSEEN)

    @cached_property
    def by_fold(self) -> dict[str, float]:
        """Positions by `fold_level`, of the levels that share their folded form with no other."""
        if self.is_exact:
            return {}
        groups = _by_fold(self.by_text).items()
        return {key: self.by_text[levels[0]] for key, levels in groups if len(levels) == 1}

    @cached_property
    def by_stored_time(self) -> dict[str, float]:
        """Positions by the text of a level such as "8:30" once it has been stored as a time."""
        times = [level for level in reversed(self.by_text) if ":" in level]
        return {text: self.by_text[level] for level in times for text in _as_stored_time(level)}

    @cached_property
    def verbatim(self) -> dict[str, float]:
        """The levels that are blank or padded, as only another library's model can have them."""
        return {level: i for level, i in self.by_text.items() if level != (text_of(level) or None)}

    @cached_property
    def _tidied(self) -> dict[str, float]:
        return {text_of(level): i for level, i in self.verbatim.items()}

    @cached_property
    def _by_lines(self) -> dict[str, float]:
        """Positions by the text with line feeds for line ends, which programs change at will."""
        return {_LINE_END.sub("\n", level): i for level, i in self.by_text.items()}

    @cached_property
    def by_meaning(self) -> dict[Decimal | bool, float]:
        """Positions by value. True and 1 are one key, so they match in a column of two values."""
        if len(self.by_text) <= 2 and all(level.lower() in TRUTH for level in self.by_text):
            by_truth: dict[Decimal | bool, float]
            by_truth = {TRUTH[level.lower()]: i for level, i in self.by_text.items()}
            return by_truth if len(by_truth) == len(self.by_text) else {}
        numbers = [level for level in reversed(self.by_text) if _NUMBER.fullmatch(level)]
        return {Decimal(level): self.by_text[level] for level in numbers}
