"""Find the rows of a sheet that add up other rows: totals and subtotals, with a label or none.

A row is taken for one only if its numbers are those sums. Small whole numbers often add up by
chance, so the less a row looks like a total, the more its sums have to show.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Table
from gbdt_core.data.parse.columns import parse
from gbdt_core.data.table.cells import Cells, as_list, is_blank, text_of

_TOTAL = (
    r"(?i)\b(sub)?tota(ls?|le|al|ux)\b|\bsum(me|ma|a)?\b|\bgesamt|zwischensumme|итого|всего"
    r"|合计|总计|小计|合計|総計|小計"
)
_SUBTOTAL = r"(?i)\bsub[- ]?tota|sous-total|zwischensumme|小计|小計"
_LABEL_COLUMNS = 4  # a label is looked for in this many first columns
_MOST_COLUMNS = 16  # of numbers that are added up
_MOST_CELLS = 2**22  # fewer columns are added up in a long table, to bound the memory
_SAMPLE_ROWS = 20
_ROUNDING = 1e-3  # a CSV file holds the numbers as the sheet showed them
_MANY_TERMS = 5  # the sum of this many numbers is seldom met by chance


def find_totals(table: Table) -> Ints:
    """Return the positions of the rows that hold totals. The table has no empty rows."""
    if table.n_rows < 3:
        return np.zeros(0, np.int64)
    labels = _Labels.of(table)
    positions = _number_columns(table)
    if not positions or not (labels.says_total.any() or _ends_unusually(table, positions)):
        return np.zeros(0, np.int64)
    numbers = np.array([_numbers(table, position) for position in positions]).T  # [row, column]
    has_gap = _has_gap(table)
    is_total = _labelled_totals(numbers, labels, has_gap)
    if not is_total.any():
        is_total = _unlabelled_subtotals(numbers, has_gap)
    if not is_total.any():
        is_total = _unlabelled_subtotals(numbers, labels.like_the_last)
    for end in (table.n_rows - 1, 0):
        if not is_total[end] and not labels.is_level[end]:
            others = ~is_total
            others[end] = False
            is_marked = bool(has_gap[end] or labels.says_total[end])
            is_total[end] = _is_grand_total(numbers, end, others, is_marked)
    return np.flatnonzero(is_total)


@dataclass(frozen=True)
class _Labels:
    """What the texts in a table's first columns say of each row."""

    says_total: Bools
    is_level: Bools  # it says "Total" as other rows do, which may be a level such as "both sexes"
    like_the_last: Bools  # its first text is that of the last row

    @classmethod
    def of(cls, table: Table) -> "_Labels":
        labels = cls(*np.zeros((3, table.n_rows), bool))
        for position in range(min(len(table.names), _LABEL_COLUMNS)):
            texts = _texts(table.column(position))
            if texts is None:
                continue
            if not labels.like_the_last.any():
                labels.like_the_last[:] = texts.eq_missing(texts[-1]).to_numpy()
            rows = np.flatnonzero(texts.str.contains(_TOTAL).fill_null(False).to_numpy())
            found = texts.gather(rows)
            labels.says_total[rows] = True
            is_level = found.is_duplicated() & ~found.str.contains(_SUBTOTAL)
            labels.is_level[rows] |= is_level.to_numpy()
        return labels


def _texts(cells: Cells) -> pl.Series | None:
    """Return the cells of a column that are text, or None if it can hold none."""
    if isinstance(cells, pl.Series):
        return cells if cells.dtype == pl.String else None
    texts = [cell if isinstance(cell, str) else None for cell in as_list(cells)]
    return pl.Series(texts, dtype=pl.String) if any(texts) else None


def _numbers(table: Table, position: int) -> Floats:
    """Return a column's numbers [row], with NaN for all other cells."""
    values = parse(table.raw_column(position), "number").values
    return np.where(np.abs(values) < 1e200, values, np.nan)


def _number_columns(table: Table) -> list[int]:
    """Return the positions of the last columns that hold numbers, where sums usually stand."""
    last_rows = table.take(slice(-_SAMPLE_ROWS, None))
    most = min(_MOST_COLUMNS, _MOST_CELLS // table.n_rows + 1)
    positions = []
    for position in reversed(range(len(table.names))):
        if np.isfinite(_numbers(last_rows, position)).mean() > 0.5:
            positions.append(position)
        if len(positions) == most:
            break
    return positions


def _ends_unusually(table: Table, positions: list[int]) -> bool:
    """Say whether the first or the last row has a gap, or stands out from the rows beside it.

    This spares most tables the parsing of whole columns.
    """
    for rows in (np.arange(table.n_rows)[:3], np.arange(table.n_rows)[:-4:-1]):
        end = table.take(rows)
        if any(not text_of(as_list(cells)[0]) for cells in end.cells):
            return True
        sizes = np.abs([_numbers(end, position) for position in positions])
        if np.mean(sizes[:, 0] > sizes[:, 1]) >= 0.5:
            return True
    return False


def _has_gap(table: Table) -> Bools:
    """Return whether each row is blank in one of the first columns that most rows fill."""
    has_gap = np.zeros(table.n_rows, bool)
    for position in range(min(len(table.names), _MOST_COLUMNS)):
        blank = is_blank(table.column(position))
        if blank.mean() < 0.5:
            has_gap |= blank
    return has_gap


@dataclass(frozen=True)
class _Match:
    """How the numbers of some rows compare with the sums that they might be, each as [row]."""

    n_sums: Ints  # how many of its numbers are such a sum, other than zero
    n_others: Ints  # how many are neither the sum nor the mean
    n_terms: Ints  # the most numbers, other than zero, that one of those sums adds up

    @classmethod
    def of(cls, numbers: Floats, sums: Floats, n_terms: Ints, n_rows: Ints) -> "_Match":
        """Compare `numbers` [row, column] with `sums` of `n_terms`, taken over `n_rows` [row]."""
        is_sum = np.isclose(numbers, sums, rtol=_ROUNDING, atol=0)
        means = sums / np.maximum(n_rows, 1)[:, None]
        is_mean = np.isclose(numbers, means, rtol=10 * _ROUNDING, atol=0)
        is_other = np.isfinite(numbers) & ~is_sum & ~is_mean
        is_sum &= sums != 0
        return cls(is_sum.sum(axis=1), is_other.sum(axis=1), (n_terms * is_sum).max(axis=1))

    @property
    def is_mostly_sums(self) -> Bools:
        return (self.n_sums > 0) & (self.n_sums >= self.n_others)


def _match_blocks(numbers: Floats, is_candidate: Bools) -> list[_Match]:
    """Compare each candidate with the other rows above it, in each way that totals are nested.

    A subtotal adds up the rows since the last candidate. A total right below one adds up those
    since the last such total, and a grand total all of them.
    """
    terms = np.where(is_candidate[:, None], 0, np.nan_to_num(numbers))
    rows = np.flatnonzero(is_candidate)

    def running(values: Floats | Bools) -> Floats:
        """Return the sums of the values before the table starts, and then at each candidate."""
        return np.insert(values.cumsum(axis=0)[rows], 0, 0, axis=0)

    sums = running(terms)
    n_terms = running(terms != 0)
    n_rows = running(~is_candidate)
    order = np.arange(len(rows))
    follows_another = np.diff(n_rows) == 0
    latest_outer = np.maximum.accumulate(np.where(follows_another, order + 1, 0))
    matches = []
    for starts in (order, np.append(0, latest_outer[:-1]), np.zeros_like(order)):
        block_sums = sums[1:] - sums[starts]
        block_terms = (n_terms[1:] - n_terms[starts]).astype(np.int64)
        block_rows = (n_rows[1:] - n_rows[starts]).astype(np.int64)
        matches.append(_Match.of(numbers[rows], block_sums, block_terms, block_rows))
    return matches


def _labelled_totals(numbers: Floats, labels: _Labels, has_gap: Bools) -> Bools:
    """Return which rows are labelled as totals and add up, if most of those so labelled do."""
    is_candidate = labels.says_total & (has_gap | ~labels.is_level)
    is_total = np.zeros(len(numbers), bool)
    if not is_candidate.any():
        return is_total
    for match in _match_blocks(numbers, is_candidate):
        is_evident = has_gap[is_candidate] | (match.n_terms > 1)
        is_total[is_candidate] |= match.is_mostly_sums | ((match.n_sums > 0) & is_evident)
    if 2 * is_total.sum() < is_candidate.sum():
        return np.zeros(len(numbers), bool)
    return is_total


def _unlabelled_subtotals(numbers: Floats, is_candidate: Bools) -> Bools:
    """Return the candidates if there are several, and every one adds up the rows above it."""
    none = np.zeros(len(numbers), bool)
    if is_candidate.sum() < 2 or is_candidate[0] or not is_candidate[-1]:
        return none
    n_terms = np.zeros(is_candidate.sum(), np.int64)
    for match in _match_blocks(numbers, is_candidate):
        is_new = (n_terms == 0) & match.is_mostly_sums
        n_terms[is_new] = match.n_terms[is_new]
    is_evident = n_terms.min() > 0 and np.count_nonzero(n_terms > 1) > 1
    return is_candidate if is_evident else none


def _is_grand_total(numbers: Floats, position: int, others: Bools, is_marked: bool) -> bool:
    """Say whether the row of `numbers` [row, column] at `position` adds up the `others` [row].

    `is_marked` says whether a label or a gap sets it apart. If not, it must dwarf the others.
    """
    row = numbers[position]
    is_term = others[:, None] & ~np.isnan(numbers)
    sums = numbers.sum(axis=0, where=is_term)
    is_sum = np.isclose(row, sums, rtol=_ROUNDING, atol=0)
    if not is_sum.any():
        return False
    terms = np.where(is_term, numbers, 0)
    n_terms = np.count_nonzero(terms, axis=0)
    match = _Match.of(row[None], sums[None], n_terms[None], np.array([others.sum()]))
    is_beyond = np.abs(row) > 2 * np.abs(terms).max(axis=0, initial=0)
    dwarfs = (is_sum & is_beyond & (n_terms >= _MANY_TERMS)).any()
    if is_marked:
        return bool(dwarfs or (match.is_mostly_sums[0] and match.n_terms[0] > 1))
    return bool(dwarfs and match.is_mostly_sums[0])
