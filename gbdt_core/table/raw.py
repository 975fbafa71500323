"""A table as it arrived: named columns of cells, not yet typed."""

import difflib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gbdt_core.arrays import Bools, Floats, Ints
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.table.cells import Cells, is_blank, listed, shown, take
from gbdt_core.table.series import as_cells


@dataclass
class Notation:
    """What is known of one file's `decimal` and `date_order`. Its chunks share this."""

    given: dict[str, str] = field(default_factory=dict)
    possible: dict[str, frozenset[str]] = field(default_factory=dict)  # by the cells seen so far
    assumed: dict[str, str] = field(default_factory=dict)  # taken on trust for earlier cells
    point_is_usual: bool = True  # not so in a file with semicolons

    def narrow(self, option: str, fits: frozenset[str]) -> None:
        self.possible[option] = self.possible.get(option, fits) & fits

    def known(self) -> dict[str, str]:
        proved = {option: min(fits) for option, fits in self.possible.items() if len(fits) == 1}
        return self.assumed | proved | self.given


@dataclass(eq=False)
class Table:
    names: Sequence[str]
    n_rows: int
    cells: Sequence[Cells] = ()  # the columns after those of `matrix`
    matrix: Floats | None = None  # the first columns, if they came as one array
    row_numbers: Ints | None = None  # as the user's file counts them; from 1 if None
    n_unnamed: int = 0  # this many first columns are known by position only
    is_flat: bool = False  # one list of values, which may be a column or a row
    is_text: bool = False  # from a format with no types, where "1" may well be a number
    target: str | None = None  # the column that came as `y`
    records: Sequence[Mapping[str, Any]] | None = None  # kept to tell absent keys from nulls
    notation: Notation = field(default_factory=Notation)
    warnings: Sequence[Notice] = ()
    counts: Ints | None = None  # where rows stand for several equal ones, for how many each

    def column(self, position: int) -> Cells:
        if self.matrix is None:
            return self.cells[position]
        width = self.matrix.shape[1]
        return self.matrix[:, position] if position < width else self.cells[position - width]

    def with_column(self, name: str, cells: Any) -> "Table":
        """The table with one more column, from a list, an array or a pandas or Polars series."""
        added = as_cells(name, cells)
        if name in self.names:
            raise repeated_name(name)
        if len(added) != self.n_rows:
            raise uneven_column(name, len(added), self.n_rows)
        return replace(self, names=[*self.names, name], cells=[*self.cells, added])

    def take(self, rows: Ints | slice) -> "Table":
        numbers = np.arange(1, self.n_rows + 1) if self.row_numbers is None else self.row_numbers
        return replace(
            self,
            n_rows=len(numbers[rows]),
            cells=[take(cells, rows) for cells in self.cells],
            matrix=None if self.matrix is None else self.matrix[rows],
            row_numbers=numbers[rows],
            counts=None if self.counts is None else self.counts[rows],
            records=None if self.records is None else take(self.records, rows),  # type: ignore[arg-type]
        )

    def count(self, rows: Ints | Bools) -> int:
        """How many rows those at these positions, or under this mask, stand for."""
        if self.counts is not None:
            return int(self.counts[rows].sum())
        return int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)

    def without_empty_rows(self) -> "Table":
        if not self.names:
            return self
        empty = np.flatnonzero(is_blank(self.column(len(self.names) - 1)))
        for position in range(len(self.names) - 1):
            if not len(empty):
                break
            empty = empty[is_blank(take(self.column(position), empty))]
        return self.take(np.delete(np.arange(self.n_rows), empty)) if len(empty) else self

    def row_number(self, row: int) -> int:
        return int(row + 1 if self.row_numbers is None else self.row_numbers[row])

    def locate(self, names: Sequence[str]) -> list[int | None]:
        """Where each name stands: as written, else whatever its letter case and padding."""
        exact = {name: position for position, name in enumerate(self.names)}
        found = [exact.get(name) for name in names]
        if None not in found:
            return found
        loose: dict[str, list[int]] = {}
        for position in set(exact.values()).difference(found):
            loose.setdefault(fold(self.names[position]), []).append(position)
        for i, name in enumerate(names):
            matches = loose.pop(fold(name), []) if found[i] is None else []
            if len(matches) > 1:
                rivals = listed([self.names[position] for position in sorted(matches)])
                message = f"Column {shown(name)} could be any of {rivals}. Rename all but one."
                raise GBDTError("ambiguous_column", message, name)
            if matches:
                found[i] = matches[0]
        return found

    def require(self, names: Sequence[str], purpose: str) -> list[int]:
        """Where each name stands. `purpose` says who asks, as in "named by ignore"."""
        found = self.locate(names)
        absent = [name for name, position in zip(names, found, strict=True) if position is None]
        if absent:
            wanted = set(names)
            others = [name for name in self.names if name not in wanted]
            close = difflib.get_close_matches(absent[0][:100], [n[:100] for n in others], 1)
            raise GBDTError(
                "missing_column",
                f"The table has no column {listed(absent, 10)}, {purpose}. "
                + (f"Did you mean {shown(close[0])}? " if close else "")
                + f"Its columns are {listed(self.names, 20) or 'none'}. Add the column or correct "
                "the name; if a title was taken for the header, set skip_rows.",
                absent[0],
            )
        return [position for position in found if position is not None]

    def cell_error(self, code: str, position: int, row: int, problem: str) -> GBDTError:
        """A refusal of one cell. `{}` at the start of `problem` stands for its value."""
        name, number = self.names[position], self.row_number(row)
        if problem.startswith("{}"):
            problem = shown(self.column(position)[int(row)]) + problem[2:]
        return GBDTError(code, f"Column {shown(name)}, row {number}: {problem}", name, number)


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def repeated_name(name: str, row: int | None = None) -> GBDTError:
    where = "" if row is None else f" in the header on line {row}"
    message = f"The column name {shown(name)} appears twice{where}. Rename one of them."
    return GBDTError("repeated_column", message, name, row)


def uneven_column(name: str, length: int, n_rows: int) -> GBDTError:
    return GBDTError(
        "ragged_table",
        f"Column {shown(name)} has {length:,} values, but the table has {n_rows:,} rows. "
        "Give every column one value for each row, with null where it is missing.",
        name,
    )
