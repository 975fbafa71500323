"""Convert a large text file's plain numbers and dates block by block, before inference.

Only what inference would read in the same way is converted. This saves memory, since text takes
twice as much or more.
"""

from collections.abc import Mapping

import polars as pl

from gbdt_core.data.parse.dates import bulk_dates
from gbdt_core.data.parse.numbers import has_codes, proves
from gbdt_core.data.parse.zones import has_offset
from gbdt_core.data.table.cells import EXACT_INTEGERS

_MISSING = ["", "NA"]  # as quoting and R write it; other spellings are left to inference


class Compactor:
    """Converts the blocks of one file. A column is plain while all its cells have converted."""

    def __init__(self) -> None:
        self.plain: dict[int, pl.Expr] = {}  # by position: the reader of each column still plain
        self.pointed: set[int] = set()  # those that have proved a decimal point

    def choose(self, columns: Mapping[int, pl.Series]) -> None:
        """Pick a reader for each column by its first block."""
        for position, cells in columns.items():
            column = pl.col(str(position))
            first = cells.drop_nulls().first()
            # Converting a time would lose its offset from UTC, which inference looks at.
            dates = None if has_offset(str(first)) else bulk_dates(column, first)
            as_whole = cells.cast(pl.Int32, strict=False)
            is_whole = as_whole.null_count() == cells.null_count() < len(cells)
            number = column.cast(pl.Int32 if is_whole else pl.Float64, strict=False)
            self.plain[position] = number if dates is None else dates

    def convert(self, columns: Mapping[int, pl.Series]) -> dict[int, pl.Series]:
        """Return a block's plain columns by position, converted. The others are not tried again."""
        if not columns:
            return {}
        frame = pl.DataFrame({str(position): cells for position, cells in columns.items()})
        converted = frame.select(**{str(p): reader for p, reader in self.plain.items()})
        # A code starts with a zero and another digit. Few cells do, so few need a closer look.
        # They are those that sort from "00" to "0:", since the colon comes right after the nine.
        padded = pl.all().is_between(pl.lit("00"), pl.lit("0:"), closed="left")
        may_have_codes = frame.select(padded.any()).row(0)
        plain = {}
        for position, values, is_suspect in zip(columns, converted, may_have_codes, strict=True):
            cells = columns[position]
            if not (is_suspect and has_codes(cells)) and self._is_plain(position, cells, values):
                plain[position] = values
        self.plain = {position: self.plain[position] for position in plain}
        return plain

    def _is_plain(self, position: int, cells: pl.Series, values: pl.Series) -> bool:
        has_words = values.null_count() > cells.null_count()
        if has_words and not cells.filter(values.is_null()).is_in(_MISSING).all():
            return False
        if position in self.pointed or values.dtype != pl.Float64:
            return True
        if cells.str.contains(".", literal=True).any():
            if not proves(cells, "."):  # as 1.234 does not
                return False
            self.pointed.add(position)
            return True
        return not (values.abs() >= EXACT_INTEGERS).any()  # they may be labels, to keep exactly
