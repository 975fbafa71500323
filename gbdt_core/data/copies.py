"""Find the rows that are copies of one another, so that they can be held out together.

A model that is scored on a copy of a row that it learnt from is rewarded for memorising. But equal
rows are not always copies. In a table of a few discrete columns they arise by chance, and new rows
will repeat them too. Holding those out together would hide every "yes" of some inputs and leave
every "no", so that the model would seem worse than it is. Equal rows therefore count as copies only
where chance does not explain them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.dataset import Dataset
from gbdt_core.data.folds import pick_rows
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.data.text import are_phrases

Hashes = NDArray[np.uint64]

_MOST_BY_CHANCE = 0.1  # the share of the repeated rows that chance may explain, if they are copies
_SAMPLE_ROWS = 20_000  # from which a column's chance of a tie is estimated
_SKETCH_COLUMNS = 32  # which stand for all those of a sparse matrix
_MIN_DISTINCT = 20  # fewer distinct rows fill no folds, and their counts prove nothing
_LARGEST_SHARE = 0.1  # a row that makes up more of the table is too much for one fold


def find_copies(data: Dataset) -> Ints | None:
    """Return a number [row] that a row shares with its copies, or None if no row has any.

    The numbers start at 0 and follow no order of the table. If the rows have groups, those say
    which rows belong together, and no copies are looked for.
    """
    if data.targets.group is not None:
        return None
    if isinstance(data.values, SparseRows):
        width = min(_SKETCH_COLUMNS, data.values.shape[1])
        if not width:
            return None
        data = replace(data, values=data.values.sketch(width))
    compared = [j for j, cells in enumerate(data.values.T) if not _is_running_number(cells)]
    if not compared or _is_lookup(data, compared):
        return None
    inputs = [data.values[:, j] for j in compared]
    input_hashes = _hash_rows(inputs)
    if np.diff(np.sort(input_hashes)).all():
        return None

    target_hashes = _hash_rows(_target_columns(data))
    row_hashes = _mix(_mix(input_hashes) ^ target_hashes)
    _, first, distinct, counts = np.unique(
        row_hashes, return_index=True, return_inverse=True, return_counts=True
    )
    if counts.max() == 1 or _are_too_few(counts):
        return None

    by_chance = _pairs_by_chance(inputs, input_hashes, target_hashes, first)
    if by_chance < _MOST_BY_CHANCE * np.count_nonzero(counts > 1):
        is_too_common = counts > _LARGEST_SHARE * len(data)
        n_copies = np.where(is_too_common, 1, counts)
    else:
        n_copies = _common_factors(counts, target_hashes[first])
    if n_copies.max() == 1:
        return None
    return _number_runs(distinct, n_copies)


def _is_running_number(cells: Floats) -> bool:
    """Say whether a column holds distinct whole numbers, which would make any copy look new."""
    # The first rows rule out nearly every column at little cost.
    for part in (cells[:1_000], cells):
        if (part != np.floor(part)).any() or len(np.unique(part)) < len(part):
            return False
    return True


def _is_lookup(data: Dataset, compared: Sequence[int]) -> bool:
    """Say whether the only input is a category of codes, which teaches only by repeating."""
    column = data.schema.columns[compared[0]]
    return len(compared) == 1 and column.type == "category" and not are_phrases(column.levels)


def _target_columns(data: Dataset) -> list[Floats]:
    """Return the labels, and the event and the offset if there are any, as columns [row]."""
    targets = data.targets
    columns = list(np.atleast_2d(targets.labels.T))
    return columns + [each for each in (targets.event, targets.offset) if each is not None]


def _are_too_few(counts: Ints) -> bool:
    """Say whether a few distinct rows fill the table, given how often each occurs."""
    return bool(len(counts) < max(_MIN_DISTINCT, 2 * np.median(counts)))


def _pairs_by_chance(
    inputs: Sequence[Floats], input_hashes: Hashes, target_hashes: Hashes, rows: Ints
) -> float:
    """Estimate how many pairs of equal rows a table like the distinct `rows` has by chance.

    One estimate takes the columns to be independent, which is too low if they are not. The other
    counts the pairs with equal inputs and different targets, which no copying explains, and
    multiplies them by the odds that two targets agree. The greater estimate is returned.
    """
    sample = rows[pick_rows(len(rows), _SAMPLE_ROWS)]
    inputs_agree = np.prod([_chance_of_tie(_hash_rows([cells[sample]])) for cells in inputs])
    targets_agree = _chance_of_tie(target_hashes[rows])
    if_independent = len(rows) * (len(rows) - 1) / 2 * inputs_agree * targets_agree

    n_conflicts = _count_equal_pairs(input_hashes[rows])
    from_conflicts = n_conflicts * targets_agree / (1 - targets_agree) if n_conflicts else 0.0
    return float(max(if_independent, from_conflicts))


def _chance_of_tie(hashes: Hashes) -> float:
    """Return the probability that two different rows have the same hash."""
    return _count_equal_pairs(hashes) / (len(hashes) * (len(hashes) - 1) / 2)


def _count_equal_pairs(hashes: Hashes) -> int:
    counts = np.unique(hashes, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())


def _common_factors(counts: Ints, target_hashes: Hashes) -> Ints:
    """Return how many times each distinct row was copied, in a table where chance repeats rows too.

    Copying a whole table, or all rows of one class, leaves a common factor in the rows' `counts`.
    """
    _, classes, sizes = np.unique(target_hashes, return_inverse=True, return_counts=True)
    factors = np.zeros(len(sizes), np.int64)
    np.gcd.at(factors, classes, counts)
    factors[sizes < _MIN_DISTINCT] = np.gcd.reduce(counts)
    return np.asarray(factors[classes])


def _number_runs(distinct: Ints, n_copies: Ints) -> Ints:
    """Give a number [row] to each run of equal rows.

    `distinct` [row] says which distinct row each is, and `n_copies` [distinct row] how long a run
    of those is.
    """
    order = np.argsort(distinct, kind="stable")
    ranked = distinct[order]
    place_among_equals = np.arange(len(ranked)) - np.searchsorted(ranked, ranked)
    starts_run = place_among_equals % n_copies[ranked] == 0
    numbers = np.empty(len(distinct), np.int64)
    numbers[order] = np.cumsum(starts_run) - 1
    return numbers


def _hash_rows(columns: Sequence[Floats]) -> Hashes:
    """Return a hash [row] of some columns, in which all gaps are equal, and so are 0 and -0."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        cells = column + 0.0
        cells[np.isnan(cells)] = np.nan
        hashes = _mix(hashes ^ cells.view(np.uint64))
    return hashes


def _mix(hashes: Hashes) -> Hashes:
    """Scramble each number, so that every one of its bits moves many bits of the result."""
    hashes = (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return hashes ^ (hashes >> np.uint64(29))
