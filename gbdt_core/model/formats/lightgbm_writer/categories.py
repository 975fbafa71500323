"""Give a category's levels the integer codes by which LightGBM's splits list them.

The file has a list of values for each category, and a value's code is its position there. LightGBM
looks the cells of a pandas category up in that list, and takes an array's cells to be codes.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Ints
from gbdt_core.data.reading import CategoryReading
from gbdt_core.data.reading.spellings import Spellings
from gbdt_core.data.schema import Label
from gbdt_core.model.formats.importing import level_text

MAX_OWN_CODE = 9_999  # a split takes a bit for every code up to the highest
_MIN_NUMBER_CODES = 100


@dataclass(frozen=True)
class Codes:
    """A category's values [code], and the position [code] of the level that each stands for.

    A value that counts as missing has the position after the last level.
    """

    values: list[Label]
    positions: Ints
    n_levels: int

    @classmethod
    def of(cls, reading: CategoryReading) -> Self:
        """Return the codes of a column."""
        values = _values(reading)
        texts = list(map(level_text, values))
        known = Spellings(reading.matcher, reading.missing_values).positions_of(texts)
        positions = np.array([known.get(text, np.nan) for text in texts])
        n_levels = len(reading.column.levels)
        return cls(values, np.nan_to_num(positions, nan=n_levels).astype(np.int64), n_levels)


def _values(reading: CategoryReading) -> list[Label]:
    """List a column's levels as text and, where they spell one, as a number or a truth value too.

    A model does not know whether a frame holds 7 or "7", and to pandas those differ. Small whole
    numbers are their own codes, so an array of them needs no recoding.
    """
    levels = reading.column.levels
    if set(levels) <= {"false", "true"}:
        return [False, True, *levels]
    meanings = [each for each in reading.matcher.by_meaning if not isinstance(each, bool)]
    whole = [int(each) for each in meanings if abs(each) < 2**63 and each == int(each)]
    if len(whole) == len(levels) and min(whole) >= 0 and max(whole) <= MAX_OWN_CODE:
        # The texts come well after the numbers, so that the next new numbers count as missing.
        n_numbers = max(2 * max(whole), _MIN_NUMBER_CODES)
        return [*range(n_numbers), *levels]
    fractions = [float(each) for each in meanings if each != int(each)]
    numbers = {*whole, *filter(math.isfinite, fractions)}
    return [*levels, *sorted(numbers)]
