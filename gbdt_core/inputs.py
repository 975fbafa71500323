"""The inputs that trees split on, each derived from exactly one of the user's columns.

An encoded table has one float per cell: a number, a category's position among its levels, or a
date's seconds since 1970. NaN is missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from gbdt_core.compute.arrays import Floats, Records
from gbdt_core.compute.jit import kernel

Kind = Literal["value", "category", "lookup", "hour", "weekday", "day", "month", "day_of_year"]
VALUE, CATEGORY, LOOKUP, HOUR, WEEKDAY, DAY, MONTH, DAY_OF_YEAR = range(8)
CALENDAR_PARTS: tuple[Kind, ...] = get_args(Kind)[HOUR:]

RECIPE = np.dtype([("source", "i8"), ("kind", "i8"), ("n_levels", "i8"), ("lookup_start", "i8")])


@dataclass(frozen=True, eq=False)
class Input:
    """One input of a forest.

    - `value` is the cell itself, and `category` the same, but split by sets of its `n_levels`.
    - `lookup` is a number per level, such as a target statistic. Its last entry, after the
      `n_levels` others, stands for a missing or unseen level.
    - Calendar parts are whole numbers in UTC: `hour` 0-23, `weekday` 0-6 from Monday, `day` 1-31,
      `month` 1-12, `day_of_year` 1-366.
    """

    source: int
    kind: Kind = "value"
    n_levels: int = 0
    lookup: Floats | None = None


def pack(inputs: Sequence[Input]) -> tuple[Records, Floats]:
    """Inputs as kernels take them: a recipe for each, and all their lookups end to end."""
    recipes = np.zeros(len(inputs), RECIPE)
    lookups, size = [np.zeros(0)], 0
    for i, item in enumerate(inputs):
        recipes[i] = item.source, get_args(Kind).index(item.kind), item.n_levels, size
        if item.lookup is not None:
            lookups.append(item.lookup)
            size += len(item.lookup)
    return recipes, np.concatenate(lookups)


def derive(inputs: Sequence[Input], values: Floats) -> Floats:
    """The matrix [row, input] of an encoded table."""
    recipes, lookups = pack(inputs)
    derived = np.empty((len(inputs), len(values)))
    for i, item in enumerate(inputs):
        derived[i] = values[:, item.source]
        derive_in_place(recipes[i], lookups, derived[i])
    return derived.T


@kernel
def derive_in_place(recipe: np.void, lookups: Floats, cells: Floats) -> None:
    """Turn cells of a source column into the values of one input."""
    kind = recipe["kind"]
    if kind == LOOKUP:
        for i in range(len(cells)):
            level = int(cells[i]) if 0 <= cells[i] < recipe["n_levels"] else recipe["n_levels"]
            cells[i] = lookups[recipe["lookup_start"] + level]
    elif kind == CATEGORY:
        for i in range(len(cells)):
            if not 0 <= cells[i] < recipe["n_levels"]:
                cells[i] = np.nan
    elif kind != VALUE:
        for i in range(len(cells)):
            known = abs(cells[i]) < 2.0**53
            cells[i] = _calendar_part(kind, int(np.floor(cells[i]))) if known else np.nan


@kernel
def _calendar_part(kind: int, seconds: int) -> int:
    days = seconds // 86_400
    if kind == HOUR:
        return seconds % 86_400 // 3_600
    if kind == WEEKDAY:
        return (days + 3) % 7
    # Count from 1 March 2000. A leap day then ends its year, its 4 years and its 400 years.
    days = (days - 11_017) % 146_097
    century = min(days // 36_524, 3)
    days -= century * 36_524
    olympiad, days = divmod(days, 1_461)
    year = min(days // 365, 3)
    days -= year * 365
    months = (5 * days + 2) // 153  # from March, every five months have 153 days
    if kind == DAY:
        return days - (153 * months + 2) // 5 + 1
    if kind == MONTH:
        return (months + 2) % 12 + 1
    if months >= 10:
        return days - 305
    return days + (61 if year == 0 and (olympiad > 0 or century == 0) else 60)
