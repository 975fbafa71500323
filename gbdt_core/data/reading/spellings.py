"""The ways to spell a category's levels, listed for the exports, which cannot run the matcher.

An export first looks a cell's text up in `exact`. If it is not there, the export tries the text's
folded form in `folded`, and then its value in `numbers`. A position of NaN means missing.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import product

import numpy as np

from gbdt_core.data.parse.levels import UNSEEN, Levels
from gbdt_core.data.parse.missing import MissingValues
from gbdt_core.data.table.cells import EXACT_INTEGERS, NEVER_A_LEVEL, TRUTH, text_of
from gbdt_core.data.table.names import fold

_UNIT = re.compile("ss|.")  # "ss" is one unit, since "ß" folds to it
_LINE_END = re.compile(r"\r\n?|\n")
_PLANE = 0x10000  # the characters of living scripts lie below this


class Spellings:
    """Lists the cells that a column's matcher knows, each with the position that it gives them."""

    def __init__(self, matcher: Levels, missing_values: MissingValues) -> None:
        self._matcher = matcher
        self._missing_values = missing_values

    @cached_property
    def exact(self) -> dict[str, float]:
        """Positions by text: the levels, and the forms in which files and engines write them."""
        return self.positions_of(self._exact_texts())

    @cached_property
    def folded(self) -> dict[str, float]:
        """Positions by `fold_level`, of the truth values and of the levels that have a letter."""
        if self._matcher.is_exact:
            return {}
        by_meaning = self._matcher.by_meaning
        words = {word: by_meaning[truth] for word, truth in TRUTH.items() if truth in by_meaning}
        return {
            key: position
            for key, position in (words | self._matcher.by_fold).items()
            if any(map(str.isalpha, key)) and key not in NEVER_A_LEVEL
        }

    @cached_property
    def numbers(self) -> dict[float, float]:
        """Positions by value, of the levels that are numbers which a double can tell apart."""
        known = {
            float(number): position
            for number, position in self._matcher.by_meaning.items()
            if -EXACT_INTEGERS < number < EXACT_INTEGERS
        }
        if not known:
            return {}
        return known | dict.fromkeys(self._missing_values.numbers, np.nan)

    def positions_of(self, texts: Iterable[str]) -> dict[str, float]:
        """Return the position that the service gives each of these texts, unless it is unseen."""
        cells = list(dict.fromkeys(texts))
        positions = self._matcher.positions(self._missing_values.blank(cells)).tolist()
        return {cell: at for cell, at in zip(cells, positions, strict=True) if at != UNSEEN}

    def _exact_texts(self) -> Iterator[str]:
        for level in self._matcher.by_text:
            tidy = text_of(level)
            yield from (level, tidy, unicodedata.normalize("NFD", tidy))
            yield from (_LINE_END.sub(end, tidy) for end in ("\n", "\r\n", "\r"))
        yield from self._matcher.by_stored_time
        for meaning in self._matcher.by_meaning:
            if -(2**64) < meaning < 2**64 and meaning == int(meaning):
                yield str(int(meaning))
        if self._matcher.by_meaning:
            yield from in_usual_cases(TRUTH)
        # These mean missing, even if they fold as a level does.
        yield "NA"
        yield from sorted(self._missing_values.texts)


def in_usual_cases(texts: Iterable[str]) -> Iterator[str]:
    """Yield each text in lower case, in capitals, as a title and as a sentence."""
    for text in texts:
        yield from (text.lower(), text.upper(), text.title(), text.capitalize())


def units_of(folded: str) -> list[str]:
    """Cut a folded text into the pieces that have `variants`."""
    return _UNIT.findall(folded)


@cache
def variants(unit: str) -> tuple[str, ...]:
    """Return the texts that fold to a unit, and differ from it by case, width or composition.

    The unit itself is among them. Those of a blank are tabs, line ends and spaces of any width.
    """
    by_fold = _characters_by_fold()
    if unit == " ":
        return tuple(filter(_is_usual_blank, by_fold[""]))
    parts = ([part, *by_fold.get(part, ())] for part in unicodedata.normalize("NFD", unit))
    composed = map("".join, product(*parts))
    texts = dict.fromkeys([unit, *by_fold.get(unit, ()), *composed])
    return tuple(text for text in texts if fold(text) == unit)


def _is_usual_blank(character: str) -> bool:
    return character in "\t\r\n" or unicodedata.category(character) == "Zs"


@cache
def _characters_by_fold() -> dict[str, list[str]]:
    """Return the blanks, capitals and characters of another width, by what they fold to."""
    by_fold = defaultdict(list)
    for character in map(chr, range(_PLANE)):
        has_other_width = unicodedata.decomposition(character).startswith(("<wide>", "<narrow>"))
        if has_other_width or character.isspace() or character.casefold() != character:
            by_fold[fold(character)].append(character)
    return dict(by_fold)
