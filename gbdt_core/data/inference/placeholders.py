"""Find the numbers that stand for a missing value in a training column, such as -999.

The rules look only at a column's `Ends`. A cluster keeps those exactly, so it decides as one
machine does.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.table.cells import text_of
from gbdt_core.data.table.raw import RawColumn

N_ENDS = 12  # distinct values at each end of a column
_MANY_VALUES = 10  # distinct ones, which show the range that a column's values have
_SAMPLE_ROWS = 2_000
_NINES = re.compile(r"-9|-?99+(\.9+)?|9\.99+")
# Surveys put "refused" and "not asked" just before 999.
_BESIDE_NINES = re.compile(r"-?99+[78]")


@dataclass(frozen=True)
class Ends:
    """The lowest and the highest few of a column's distinct finite values, in rising order."""

    values: Floats
    counts: Ints  # how many rows have each

    @classmethod
    def of(cls, raw: RawColumn, values: Floats) -> Self:
        """Return the ends of a column, whose cells have these `values` [cell]."""
        ends = end_values(values[np.isfinite(values)])
        counts = [raw.count(values == value) for value in ends]
        return cls(ends, np.array(counts, np.int64))


def end_values(values: Floats, n_ends: int = N_ENDS) -> Floats:
    """Return so many of the lowest and of the highest distinct values, in rising order."""
    distinct = np.unique(values)
    if len(distinct) <= 2 * n_ends:
        return distinct
    return np.concatenate([distinct[:n_ends], distinct[-n_ends:]])


def is_nines(value: float) -> bool:
    """Return whether a number is written with nothing but nines, as -999 and 99.9 are."""
    return bool(_NINES.fullmatch(_short_text(value)))


def with_intended(placeholders: list[float]) -> tuple[float, ...]:
    """Return some numbers both as stored and as meant, since a float32 holds 99.9 only roughly."""
    intended = (float(_short_text(value)) for value in placeholders)
    return tuple(sorted({*placeholders, *intended}))


def _short_text(value: float) -> str:
    """Return a number's text, with no more decimals than a float32 holds."""
    return text_of(value) if float(value).is_integer() else f"{value:.7g}"


def find_nines(ends: Ends) -> list[float]:
    """Return the runs of nines that lie apart from all other values of a column, lowest first."""
    values = ends.values.tolist()
    start = _n_leading_codes(values)
    stop = len(values) - _n_leading_codes(values[::-1])
    others = values[start:stop]
    if len(others) < 2 or _are_prices(others):
        return []
    found = []
    for outwards in (list(reversed(range(start))), list(range(stop, len(values)))):
        for step, index in enumerate(outwards):
            if _is_isolated(values[index], int(ends.counts[index]), others):
                found += [values[further] for further in outwards[step:]]
                break
            others = sorted([*others, values[index]])
    return sorted(found)


def _n_leading_codes(values: list[float]) -> int:
    """Return how many of the first values are written as codes for a missing value are."""
    if not values or not is_nines(values[0]):
        return 0
    for index, value in enumerate(values):
        if not is_nines(value) and not _BESIDE_NINES.fullmatch(text_of(value)):
            return index
    return len(values)


def _are_prices(values: list[float]) -> bool:
    """Return whether most values end in a nine, so that 999 is one more beside 299 and 499."""
    n_with_nine = sum(_short_text(value).endswith("9") for value in values)
    return n_with_nine > len(values) / 2


def _is_isolated(value: float, count: int, others: list[float]) -> bool:
    """Return whether a value in `count` rows lies too far from the `others` to be one of them.

    The nearer it is, the more rows it takes to tell it from an ordinary outlier.
    """
    low = others[0]
    high = others[-1]
    gap = max(low - value, value - high)
    spread = high - low
    is_lone_negative = value < 0 <= low
    if gap <= abs(value) / 4:  # such as the year 99, after 92 and 95
        return False
    if count >= 3:
        return is_lone_negative or gap > spread / 2
    is_far = is_lone_negative or gap > 2 * spread
    return is_far and abs(value) >= 999 and len(others) >= _MANY_VALUES


def check_target(raw: RawColumn, labels: Floats) -> None:
    """Refuse a target whose numbers [cell] include a placeholder."""
    placeholders = _find_in_target(raw, labels)
    if not placeholders:
        return
    is_placeholder = np.isin(labels, placeholders)
    share = raw.count(is_placeholder) / raw.n_rows
    problem = (
        f"{{}} looks like a code for a missing target: it lies apart from all other values, in "
        f"{share:.1%} of the rows. If it is one, set missing_values to "
        f"{' and '.join(map(text_of, placeholders))}, and drop_missing_target to true. If it is a "
        f'real value, set types.{raw.name} to "number".'
    )
    raise raw.error("invalid_target", int(is_placeholder.argmax()), problem)


def _find_in_target(raw: RawColumn, labels: Floats) -> list[float]:
    """Return the placeholders among a target's numbers [cell].

    An input's placeholder gets a branch of its own, but a target's is averaged into every answer.
    So here one repeated negative number among measurements counts too, such as -1 or -200.
    """
    low = float(np.fmin.reduce(labels))
    high = float(np.fmax.reduce(labels))
    may_be_code = low < 0 and low.is_integer()
    if not (may_be_code or is_nines(low) or is_nines(high)):
        return []
    ends = Ends.of(raw, labels)
    if nines := find_nines(ends):
        return nines
    others = ends.values[1:]
    if not may_be_code or len(others) < _MANY_VALUES or others[0] < 0:
        return []
    is_minority = 3 <= ends.counts[0] <= raw.n_rows / 4
    is_off_grid = (others != np.floor(others)).any()
    is_far = others[0] - low > max((others[-1] - others[0]) / 4, 1)
    return [low] if is_minority and (is_off_grid or is_far) else []


def find_outlying_value(values: Floats) -> tuple[float, float] | None:
    """Return a value that may stand for "missing" in a column [row], and its share of the rows.

    That is the least or the greatest value, if many rows have it and no others come near it. It is
    only a hint, so a sample will do.
    """
    sample = np.sort(values[:: len(values) // _SAMPLE_ROWS + 1])
    sample = sample[np.isfinite(sample)]
    enough = max(3, len(sample) // 200)
    if len(sample) <= enough:
        return None
    for end, nearby in ((sample[0], sample[enough - 1]), (sample[-1], sample[-enough])):
        if end == nearby and _stands_apart(float(end), np.unique(sample[sample != end])):
            return float(end), float(np.mean(values == end))
    return None


def _stands_apart(value: float, others: Floats) -> bool:
    """Return whether a value lies suspiciously far beyond the other distinct values, in order."""
    if len(others) < 3:
        return False
    low = float(others[0])
    high = float(others[-1])
    gap = max(low - value, value - high)
    # A lone negative number among measurements need not be far out, only off their grid.
    is_lone_negative = value < 0 <= low and value.is_integer()
    if is_lone_negative and gap > 20 * np.median(np.diff(others)):
        return True
    return len(others) >= 5 and gap > 3 * (high - low)
