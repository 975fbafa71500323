"""Decide what a training column is when only some of its cells are numbers or dates.

It may hold codes, such as 98146 and 98146-1067. It may hold quantities, with a few words for the
missing ones or with mistakes. Or it is a category, some of whose levels happen to be numbers.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.inference.identifiers import is_named_like_code
from gbdt_core.data.parse.columns import ParsedColumn
from gbdt_core.data.parse.units import count_units, split_unit
from gbdt_core.data.table.cells import distinct_texts, listed
from gbdt_core.data.table.raw import RawColumn

# Up to this many distinct numbers may as well be levels.
PLAIN_DISTINCT = 20
# Words are read as missing only if there are this few, and this few spellings of them.
MOST_WORDS = 8
MOST_SPELLINGS = 24
_MOST_CODES = 45_000  # fewer than a cluster's sketch of a longer column keeps
_MOST_UNITS = 6
_MANY_LEVELS = 100  # more numbers than these serve badly as levels

# These mean missing even among a few distinct numbers, where another word would be a level.
_SAYS_MISSING = re.compile(
    r"un(k|kn|known|available|specified|defined|recorded|reported|answered|disclosed|sure)"
    r"|(not|no) (known|available|applicable|recorded|reported|given|specified|stated|provided"
    r"|measured|answered|asked|sure|data|answer|response|value|info|information|reading)"
    r"|(do not|don.?t) know|prefer not to (say|answer)|refused|declined|withheld|blank|empty"
    r"|error|invalid|pending|tb[acd]|n[./]?[dkr]\.?|n\.?a\.?|dk|[-?*_.]+"
    r"|unbekannt|k\. ?a\.|inconnue?|desconocid[oa]|onbekend|ukjent|okänd"
)
# These have a value, which would be lost if they were read as missing.
_HAS_VALUE = re.compile(
    r"(true|false|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|(thir|four|for|fif|six|seven|eigh|nine|twen)(teen|ty)|hundred|thousand)\b"
)
_CODE = re.compile(r"[A-Za-z]{0,4}[-./ ]?[0-9][-./ 0-9A-Z]*[a-z]?")
_LETTERED_NUMBER = re.compile(r"[0-9]+[A-Z]")
_CODE_LETTERS = re.compile(r"[A-Z]{1,2}")
# These follow a number without being its unit: "3 PM", "5 May", "12 High Street".
_NO_UNIT = re.compile(r"[ap]\.?m\.?|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*|.* .*")


def is_word(text: str) -> bool:
    """Return whether a text could stand for a missing number: it is short, and has no digit."""
    return len(text) <= 40 and not any(map(str.isdigit, text))


class Mixture:
    """A parsed column with some invalid cells, which are called its odd cells here."""

    def __init__(self, parsed: ParsedColumn) -> None:
        self._parsed = parsed
        self._raw = raw = parsed.raw
        self._is_valid = ~np.isnan(parsed.values)
        self._distinct = np.unique(parsed.values[self._is_valid])
        self._n_valid = raw.count(self._is_valid)
        odd = raw.take(parsed.invalid)
        self._texts, self._codes = distinct_texts(odd.cells)
        self._counts = np.bincount(self._codes, odd.counts, len(self._texts))  # [text]
        self._n_odd = raw.count(parsed.invalid)

    @property
    def holds_codes(self) -> bool:
        """Whether the numbers are labels, as the odd cells are."""
        if self._parsed.type != "number" or self._raw.unit or not self._n_valid:
            return False
        if is_named_like_code(self._raw.name):
            return True
        values = self._distinct
        is_whole = np.isfinite(values).all() and (values == np.floor(values)).all()
        do_repeat = len(values) <= min(self._n_valid / 2, _MOST_CODES)
        if not is_whole or not do_repeat or values[0] < 0 or values[-1] >= 1e15:
            return False
        if self._are_lettered_levels() or self._are_subdivided():
            return True
        width = self._usual_width()
        if width is None or width < 3:
            return False
        if any(map(_is_code, self._texts)):
            return True
        if not self.has_only_words or _look_measured(values, width):
            return False
        could_be_amounts = width == 3 or len(values) > _MANY_LEVELS
        are_gaps = all(map(_says_missing, self._word_counts))
        may_be_gaps = len(values) > _MANY_LEVELS / 2 and bool(self._repeated_words)
        return not (could_be_amounts and (are_gaps or may_be_gaps))

    @property
    def has_only_words(self) -> bool:
        """Whether no odd cell has a digit."""
        return all(map(is_word, self._texts))

    @property
    def has_many_values(self) -> bool:
        """Whether the numbers or dates are too varied to be meant as levels."""
        n_distinct = len(self._distinct)
        return n_distinct > PLAIN_DISTINCT or n_distinct > max(10, 0.75 * self._n_valid)

    @property
    def missing_words(self) -> tuple[str, ...]:
        """The odd cells' texts if they all stand for a missing value, and else nothing."""
        if len(self._distinct) < 2 or set(self._texts) != self._repeated_words:
            return ()
        are_known = all(map(_says_missing, self._word_counts))
        are_minor = len(self._word_counts) == 1 or self._n_odd < self._raw.n_rows / 2
        cannot_be_levels = len(self._distinct) > _MANY_LEVELS
        if are_known or cannot_be_levels or (self.has_many_values and are_minor):
            return tuple(sorted(self._repeated_words))
        return ()

    def check(self, remedy: str) -> None:
        """Refuse an odd cell that is no repeated word, if the column is plainly numbers or dates.

        A few odd cells among many values are mistakes. So are more, if the values are too many to
        serve as levels. `remedy` is the message's last sentence.
        """
        is_stray = np.array([text not in self._repeated_words for text in self._texts])
        if not self.has_many_values or not is_stray.any():
            return
        share = self._n_valid / (self._n_valid + self._counts[is_stray].sum())
        if share < 0.95:
            would_serve = len(self._distinct) <= min(_MANY_LEVELS, self._n_valid / 2)
            is_mostly_text = share < 0.75 and len(self._texts) > MOST_WORDS
            n_codes = sum(bool(_CODE.fullmatch(text)) for text in self._texts)
            if would_serve or is_mostly_text or n_codes > len(self._texts) / 2:
                return
        strays = self._parsed.invalid[is_stray[self._codes]]
        raise replace(self._parsed, invalid=strays).invalid_error(remedy)

    @cached_property
    def _word_counts(self) -> Counter[str]:
        """The rows that each odd text has, whatever its letter case."""
        counts = Counter[str]()
        for text, count in zip(self._texts, self._counts.tolist(), strict=True):
            counts[text.lower()] += int(count)
        return counts

    @cached_property
    def _repeated_words(self) -> set[str]:
        """The odd texts that may mean missing. One that occurs only once may be a slip."""
        if len(set(self._texts)) > MOST_SPELLINGS or len(self._word_counts) > MOST_WORDS:
            return set()
        words = (text for text in self._texts if is_word(text))
        repeated = (word for word in words if self._word_counts[word.lower()] > 1)
        return {word for word in repeated if not _HAS_VALUE.match(word.lower())}

    def _are_lettered_levels(self) -> bool:
        """Return whether a few letters go on where the numbers end, as chromosomes X and Y do."""
        letters = self._repeated_words
        if len(letters) < 2 or letters != set(self._texts) or len(self._distinct) > _MANY_LEVELS:
            return False
        return all(_CODE_LETTERS.fullmatch(text) and not _says_missing(text) for text in letters)

    def _are_subdivided(self) -> bool:
        """Return whether the odd cells are labels put in between the numbers, as house 136A is."""
        are_lettered = all(map(_LETTERED_NUMBER.fullmatch, self._texts))
        return are_lettered and any(text.endswith("A") for text in self._texts)

    def _usual_width(self) -> int | None:
        """Return the number of digits that all but a few of the whole numbers have, if any."""
        valid = self._raw.take(np.flatnonzero(self._is_valid))
        powers = 10.0 ** np.arange(1, 16)
        widths = 1 + np.searchsorted(powers, self._parsed.values[self._is_valid], "right")
        rows_by_width = np.bincount(widths, valid.counts)
        width = int(rows_by_width.argmax())
        return width if rows_by_width[width] >= 0.98 * self._n_valid else None


def _says_missing(text: str) -> bool:
    return bool(_SAYS_MISSING.fullmatch(text.lower()))


def _is_code(text: str) -> bool:
    """Return whether a text is written as a code is, such as 98146-1067, V42 or HQ."""
    return bool(_CODE.fullmatch(text)) or (text.isupper() and not _says_missing(text))


def _look_measured(distinct: Floats, width: int) -> bool:
    """Return whether sorted whole numbers are rounded, are years, or fill a long range."""
    low = distinct[0]
    high = distinct[-1]
    if np.mean(distinct % 5 == 0) > 0.8 or 1800 <= low <= high <= 2100:
        return True
    return bool(width <= 4 and len(distinct) > max(50, (high - low) / 2))


def check_one_unit(raw: RawColumn, levels: Sequence[str], values: Floats, remedy: str) -> None:
    """Refuse a would-be category whose many levels are numbers in several units.

    `values` [cell] are positions among the `levels`. `remedy` is the message's last sentence.
    """
    if len(levels) <= PLAIN_DISTINCT:
        return
    sample = levels[:: len(levels) // 1000 + 1]
    measurements = [level for level in sample if not is_word(level)]
    if len(measurements) <= PLAIN_DISTINCT or len(sample) - len(measurements) > MOST_SPELLINGS:
        return
    counts = count_units(measurements)
    units = [unit for unit in counts if unit]
    if not 2 <= len(counts) <= _MOST_UNITS or not _are_units(units, measurements):
        return
    [(usual, _)] = counts.most_common(1)
    is_other = [not is_word(level) and split_unit(level)[1] != usual for level in levels]
    row = int(np.argmax(np.isin(values, np.flatnonzero(is_other))))
    bare = ", and with none" if None in counts else ""
    problem = (
        f"{{}} is not in the unit of most other cells: the column has numbers in "
        f"{listed(sorted(units), _MOST_UNITS)}{bare}. Write them all in one unit. {remedy}"
    )
    raise raw.error("mixed_units", row, problem)


def _are_units(units: Sequence[str], texts: Sequence[str]) -> bool:
    """Return whether what follows the numbers in some texts are units. Seat 12A has none."""
    if any(_NO_UNIT.fullmatch(unit.lower()) for unit in units):
        return False
    if any(len(unit) > 1 for unit in units) or {unit.lower() for unit in units} <= {"k", "m"}:
        return True
    return any(mark in text for text in texts for mark in ".,")
