"""What a model keeps of each typed column, and which columns are of no use."""

import math
import re
from collections.abc import Mapping

import numpy as np

from gbdt_core.arrays import Floats
from gbdt_core.table.cells import listed, shown
from gbdt_core.table.infer import PLAIN_DISTINCT, Typed
from gbdt_core.table.kinds import Column
from gbdt_core.table.raw import Table, fold

# Text is an id or free text from this share of distinct values, given enough rows to tell.
UNIQUE_SHARE, UNIQUE_ROWS = 0.9, 20
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]*\s*([^0-9\s.,][^\s]{0,11})")


def summarise(table: Table, typed: Mapping[int, Typed]) -> dict[int, Column]:
    """The useful columns by position. Each of the others is given a warning."""
    extremes = [] if table.matrix is None else _matrix_extremes(table.matrix)
    columns = {}
    for position, item in typed.items():
        if item.type == "number" and position < len(extremes):
            low, high = extremes[position]
        else:
            low, high = item.values.min(), item.values.max()
        if (column := _summarise(table, item, low, high)) is not None:
            columns[position] = column
    return columns


def _summarise(table: Table, typed: Typed, low: float, high: float) -> Column | None:
    has_missing = math.isnan(low)
    if has_missing and np.isnan(typed.values).all():
        typed.warn("empty_column", "has no values, so it is left out.")
        return None
    if low == high:
        typed.warn("constant_column", "has the same value in every row, so it is left out.")
        return None
    if typed.type == "category":
        n_values = table.count(~np.isnan(typed.values))
        is_unique = n_values >= UNIQUE_ROWS and len(typed.levels) > UNIQUE_SHARE * n_values
        if is_unique and not typed.is_declared:
            typed.warn(
                "id_column",
                f"has {len(typed.levels):,} different texts in {n_values:,} rows, like an id or "
                f'free text, so it is left out. To use it, set types.{typed.name} to "category".',
            )
            return None
        _warn_of_lookalikes(typed)
        _warn_of_units(typed)
        return Column(typed.name, "category", typed.levels, has_missing=has_missing)
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = typed.values[np.isfinite(typed.values)]
        if not len(finite):
            return Column(typed.name, typed.type, has_missing=has_missing)
        low, high = finite.min(), finite.max()
    return Column(typed.name, typed.type, (), float(low) + 0.0, float(high) + 0.0, has_missing)


def _warn_of_lookalikes(typed: Typed) -> None:
    joined = "\0".join([*typed.levels, ""])  # folding all at once clears most columns quickly
    keys = fold(joined).replace(".\0", "\0").split("\0")
    if len(set(keys)) == len(keys):
        return
    seen: dict[str, str] = {}
    for level in typed.levels:
        other = seen.setdefault(fold(level).removesuffix("."), level)
        if other != level and len(level) > 1:
            typed.warn(
                "similar_levels",
                f"has the levels {listed([other, level])}, which are kept apart. "
                "If they mean the same, spell them alike.",
            )
            return


def _warn_of_units(typed: Typed) -> None:
    if typed.is_declared or len(typed.levels) <= PLAIN_DISTINCT:
        return
    units = (match and match[1] for match in map(_WITH_UNIT.fullmatch, typed.levels))
    if (first := next(units)) and all(unit == first for unit in units):
        typed.warn(
            "numbers_with_unit",
            f"holds numbers with a unit, such as {shown(typed.levels[0])}, so it is read as "
            "categories. To use it as numbers, move the unit to the header.",
        )


def _matrix_extremes(matrix: Floats) -> list[tuple[float, float]]:
    """Each column's least and greatest value, NaN if it has any, in one pass over memory."""
    n_rows, width = matrix.shape
    if not matrix.flags.c_contiguous or not width:
        return list(zip(matrix.min(axis=0), matrix.max(axis=0), strict=True))
    # NumPy reduces long rows much faster than short ones, so lay 32 rows side by side.
    whole = n_rows - n_rows % 32
    wide, step = matrix[:whole].reshape(-1, 32 * width), 2048 // width + 8
    lows = highs = wide[0] if whole else matrix[0]
    for start in range(0, len(wide), step):
        block = wide[start : start + step]
        lows, highs = np.minimum(lows, block.min(axis=0)), np.maximum(highs, block.max(axis=0))
    rest = np.vstack([lows.reshape(-1, width), highs.reshape(-1, width), matrix[whole:]])
    return list(zip(rest.min(axis=0), rest.max(axis=0), strict=True))
