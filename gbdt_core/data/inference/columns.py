"""Infer the type of one training column, and describe the column for the schema."""

import math
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.inference import placeholders
from gbdt_core.data.inference.dates import find_form, settle_style
from gbdt_core.data.inference.identifiers import UNIQUE_SHARE
from gbdt_core.data.inference.mixtures import MOST_SPELLINGS, Mixture, check_one_unit, is_word
from gbdt_core.data.parse.columns import ParsedColumn, ParsedType, parse
from gbdt_core.data.parse.dates import parse_date
from gbdt_core.data.parse.levels import UNSEEN, Levels, find_levels
from gbdt_core.data.parse.numbers import has_codes, parse_number
from gbdt_core.data.parse.units import common_unit
from gbdt_core.data.schema import Column, ColumnType
from gbdt_core.data.table.cells import (
    MISSING,
    Cells,
    as_list,
    distinct_texts,
    listed,
    shown,
    take,
    text_of,
    typed_numbers,
)
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.data.text import Texts, are_phrases
from gbdt_core.errors import Notice

UNIQUE_ROWS = 20  # it takes this many to tell that texts are ids


@dataclass
class InferredColumn:
    """A training column with its type. Its values are final once `parsed` has been resolved."""

    raw: RawColumn
    type: ColumnType
    values: Floats  # [row], encoded
    is_declared: bool = False  # whether the user gave the type
    parsed: ParsedColumn | None = None  # of a number or a date
    levels: tuple[str, ...] = ()
    is_ordered: bool = False  # whether the levels rise
    mixed: ParsedColumn | None = None  # of a category with some numbers or dates: the failed parse
    texts: Texts | None = None  # of a text column
    missing_words: tuple[str, ...] = ()  # as in `Column`
    missing_numbers: tuple[float, ...] = ()  # as in `Column`
    warnings: list[Notice] = field(default_factory=list)

    @property
    def is_id_like(self) -> bool:
        """Whether it is a category only by inference, and nearly all its cells differ."""
        if self.type != "category" or self.is_declared:
            return False
        n_values = self.raw.count(~np.isnan(self.values))
        return n_values >= UNIQUE_ROWS and len(self.levels) > UNIQUE_SHARE * n_values

    def make_text(self) -> None:
        """Turn a category into a text column, in which a cell that is a number is no surprise."""
        self.type = "text"
        self.levels = ()
        self.mixed = None
        self.warnings = []
        self.is_ordered = False
        self.texts = Texts.of_cells(self.raw.cells)
        self.values[:] = self.texts.values()

    def warn(self, code: str, message: str) -> None:
        """Add a warning, whose message continues from the column's name."""
        name = self.raw.name
        self.warnings.append(Notice(code, name, f"Column {shown(name)} {message}"))


def with_date_form(raw: RawColumn, declared: ColumnType | None, is_time: bool) -> RawColumn:
    """Return a column with the style of its dates, if they are digits or labels of periods."""
    if declared not in (None, "datetime"):
        return raw
    raw.check_scalars()
    style = find_form(raw, is_time, is_declared=bool(declared))
    return raw if style is None else replace(raw, date_style=style)


def infer_column(
    raw: RawColumn, declared: ColumnType | None = None, is_input: bool = False
) -> InferredColumn:
    """Return a column as numbers if all its cells are, else as dates, else as a category.

    A cell that does not suit the `declared` type, or a column that is plainly of one, is refused.
    In an input, a few repeated words among numbers or dates are missing values.
    """
    raw.check_scalars()
    mixed = None  # the first failed parse that gave some values
    holds_codes = False
    has_date_form = raw.date_style.digits or raw.date_style.period
    for kind, unit in _candidates(raw.cells, "datetime" if has_date_form else declared):
        # Dates are read as they are written, until it is known whether a time zone applies.
        parsed = parse(replace(raw, unit=unit, holds_days=True), kind)
        if not len(parsed.invalid):
            return _parsed_column(parsed, is_declared=bool(declared))
        if declared:
            raise parsed.invalid_error(_category_remedy(raw))
        if np.isnan(parsed.values).all():
            continue
        mixture = Mixture(parsed)
        if mixture.holds_codes:
            mixed, holds_codes = parsed, True
            break
        if is_input and mixture.missing_words:
            return _with_missing_words(parsed, mixture.missing_words)
        if unit and not (mixture.has_many_values and mixture.has_only_words):
            continue  # these are levels such as "2 rooms", or numbers in several units
        mixture.check(_category_remedy(raw))
        mixed = mixed or parsed
    column = _category(raw, is_declared=bool(declared))
    column.mixed = mixed
    if mixed is not None and not holds_codes:
        _warn_of_mixture(column, mixed)
    return column


def _category(raw: RawColumn, is_declared: bool) -> InferredColumn:
    """Return a column as a category. If its cells' own type has an order, the levels keep it."""
    dtype = raw.cells.dtype if isinstance(raw.cells, pl.Series) else None
    levels, values = find_levels(raw.cells, raw.counts, raw.is_exact or isinstance(dtype, pl.Enum))
    column = InferredColumn(raw, "category", values, is_declared, levels=levels)
    if isinstance(dtype, pl.Enum):
        _put_in_order(column, dtype.categories)
    return column


def _warn_of_mixture(column: InferredColumn, mixed: ParsedColumn) -> None:
    """Warn that a column is a category only because some cells failed the parse `mixed`."""
    raw = column.raw
    row = int(mixed.invalid[0])
    kind = "numbers" if mixed.type == "number" else "dates"
    column.warn(
        "mixed_column",
        f"mixes {kind} with text, such as {shown(raw.cells[row])} in row {raw.row_number(row)}, "
        f"so it is read as categories. If it should hold only {kind}, fix those cells, or list "
        "them in missing_values.",
    )


def _category_remedy(raw: RawColumn) -> str:
    return f'To read the column as categories, set types.{raw.name} to "category".'


def _parsed_column(parsed: ParsedColumn, is_declared: bool = False) -> InferredColumn:
    if parsed.type == "datetime":
        parsed = settle_style(parsed)
    return InferredColumn(parsed.raw, parsed.type, parsed.values, is_declared, parsed)


def _with_missing_words(parsed: ParsedColumn, words: tuple[str, ...]) -> InferredColumn:
    """Return a column of numbers or dates whose invalid cells are these words for a gap."""
    column = _parsed_column(parsed)
    column.missing_words = words
    column.warn(
        "read_as_missing",
        f"has {listed(words)} in {parsed.raw.count(parsed.invalid):,} rows, which is read as "
        f"missing. {_category_remedy(parsed.raw)}",
    )
    return column


def blank_nines(column: InferredColumn, described: Column) -> bool:
    """Make the isolated runs of nines in a column missing, and return whether it had any."""
    ends = (end for end in (described.low, described.high) if end is not None)
    if not any(map(placeholders.is_nines, ends)):
        return False
    nines = placeholders.find_nines(placeholders.Ends.of(column.raw, column.values))
    if not nines:
        return False
    is_placeholder = np.isin(column.values, nines)
    column.values = np.where(is_placeholder, np.nan, column.values)  # not in the caller's array
    column.missing_numbers = placeholders.with_intended(nines)
    column.warn(
        "read_as_missing",
        f"has {listed(nines)} in {column.raw.count(is_placeholder):,} rows, far from all its "
        "other values, which is read as missing. To keep it, set "
        f'types.{described.name} to "number".',
    )
    return True


def ordered_category(raw: RawColumn, levels: tuple[str, ...]) -> InferredColumn:
    """Return a category with the levels that the user listed, among which each cell must be."""
    raw.check_scalars()
    values = Levels(levels, is_exact=raw.is_exact).positions(raw.cells)
    if (values == UNSEEN).any():
        problem = "{} is not among the column's levels in level_order. Add it at its place."
        raise raw.error("unknown_level", int(np.argmax(values == UNSEEN)), problem)
    return InferredColumn(raw, "category", values, True, levels=levels, is_ordered=True)


def _put_in_order(column: InferredColumn, order: pl.Series) -> None:
    """Give a category's levels the order that its cells' own type has."""
    positions = Levels(column.levels).positions(order)
    ranked = list(dict.fromkeys(positions[positions >= 0].astype(int).tolist()))
    column.levels = tuple(column.levels[i] for i in ranked)
    column.is_ordered = True
    ranks = np.append(np.argsort(ranked), np.nan)
    column.values = ranks[np.nan_to_num(column.values, nan=-1).astype(np.int64)]


def _candidates(cells: Cells, declared: ColumnType | None) -> list[tuple[ParsedType, str | None]]:
    """Return the types worth trying on all rows, with any unit. A sample spares text that work."""
    if declared == "category" or declared == "text":
        return []
    if declared == "datetime":
        return [(declared, None)]
    if isinstance(cells, pl.Series) and cells.dtype != pl.String and not declared:
        if cells.dtype in (pl.Date, pl.Datetime):
            return [("datetime", None)]
        return [("number", None)] if cells.dtype.is_numeric() else []
    if typed_numbers(cells) is not None:
        return [("number", None)]
    sample = as_list(take(cells, slice(None, None, len(cells) // 200 + 1)))
    words = {text for text in map(text_of, sample) if text.lower() not in MISSING}
    if not words:
        texts, _ = distinct_texts(cells)
        words = set([text for text in texts if text.lower() not in MISSING][:200])
    if declared or any(isinstance(cell, timedelta) for cell in sample):
        return [("number", common_unit(words))]
    kinds: list[tuple[ParsedType, str | None]] = []
    with_digits = {word for word in words if not is_word(word)}
    if len(words - with_digits) <= MOST_SPELLINGS and (unit := common_unit(with_digits)):
        kinds.append(("number", unit))
    if any(v == v for word in words for v in parse_number(word)) and not has_codes(cells):
        kinds.append(("number", None))
    if any(v == v for word in words for v in parse_date(word)):
        kinds.append(("datetime", None))
    return kinds


def describe_column(
    column: InferredColumn, extremes: tuple[float, float] | None = None
) -> Column | None:
    """Return a column's entry in the schema, or None, with a warning, if it is of no use.

    `extremes` are the least and the greatest of its values, if those are known already.
    """
    name, values = column.raw.name, column.values
    low, high = extremes or (values.min(), values.max())
    has_missing = math.isnan(low)
    if has_missing and np.isnan(values).all():
        column.warn("empty_column", "has no values, so it is left out.")
        return None
    if low == high:
        column.warn("constant_column", "has the same value in every row, so it is left out.")
        return None
    if column.type == "text":
        return Column(name, "text", has_missing=has_missing)
    if column.type == "category":
        if not column.is_declared:
            check_one_unit(column.raw, column.levels, values, _category_remedy(column.raw))
        if column.is_id_like:
            n_values = column.raw.count(~np.isnan(values))
            kind = "text" if are_phrases(column.levels) else "category"
            column.warn(
                "id_column",
                f"has {len(column.levels):,} different texts in {n_values:,} rows, like an id or "
                f'free text, so it is left out. To use it, set types.{name} to "{kind}".',
            )
            return None
        return Column(name, "category", column.levels, None, None, has_missing, column.is_ordered)
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = values[np.isfinite(values)]
        if not len(finite):
            return Column(name, column.type, has_missing=has_missing)
        low, high = finite.min(), finite.max()
    return Column(
        name,
        column.type,
        low=float(low) + 0.0,
        high=float(high) + 0.0,
        has_missing=has_missing,
        missing_words=column.missing_words,
        missing_numbers=column.missing_numbers,
    )
