"""A table as it arrived: named columns of cells that have no types yet."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data.parse.date_style import DEFAULT_STYLE, DateStyle
from gbdt_core.data.table.cells import SCALAR_TYPES, Cells, is_blank, listed, shown, take, text_of
from gbdt_core.data.table.names import fold, fold_with_underscores, repeated_name
from gbdt_core.data.table.series import as_cells
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits

# How a file says which column a cell is in: by a header, by position alone, or by an index beside
# each cell that is not zero.
Layout = Literal["named", "headerless", "sparse"]


@dataclass
class Notation:
    """What is known of how one file writes numbers and dates. All its chunks share this.

    The keys of each dict are the options "decimal" and "date_order". "timezone", "latest_year"
    and "spelling" may be `given`.
    """

    given: dict[str, str] = field(default_factory=dict)  # by the user
    possible: dict[str, frozenset[str]] = field(default_factory=dict)  # by the cells seen so far
    assumed: dict[str, str] = field(default_factory=dict)  # taken on trust for earlier cells
    point_is_usual: bool = True  # not so in a file with semicolons

    def narrow(self, option: str, fits: frozenset[str]) -> None:
        """Rule out every choice for an option but those that fit some further cells."""
        self.possible[option] = self.possible.get(option, fits) & fits

    def known(self) -> dict[str, str]:
        """Return the choice for each option that is given, proved or assumed."""
        proved = {option: min(fits) for option, fits in self.possible.items() if len(fits) == 1}
        return self.assumed | proved | self.given


@dataclass(eq=False, slots=True)
class RawColumn:
    """One column's cells, with all that it takes to parse them and to name one in an error.

    A cluster's sketch of a column is also one: some of its cells, each standing for several rows.
    """

    name: str
    cells: Cells
    n_rows: int  # of the whole column, which is more than a sketch has cells
    row_numbers: Ints | None  # [cell], as the user's file counts them; from 1 if None
    is_text: bool  # from a format with no types
    notation: Notation  # of its table
    training_notation: Mapping[str, str]  # the model's, if this is not the training table
    counts: Ints | None = None  # [cell]: in a sketch, the number of rows that each stands for
    unit: str | None = None  # which may be typed beside its numbers
    symbol: str | None = None  # "%" or the currency, if training's numbers had one
    date_style: DateStyle = DEFAULT_STYLE
    holds_days: bool = False  # whether its dates are calendar days, to which no time zone applies
    holds_durations: bool = False  # whether its numbers are the seconds of typed durations

    def setting(self, option: str) -> str | None:
        """Return an option of the notation as the user gave it, or else as the model has it."""
        return self.notation.given.get(option, self.training_notation.get(option))

    @property
    def is_exact(self) -> bool:
        """Whether each spelling of a level is a level of its own."""
        return self.setting("spelling") == "exact"

    def take(self, rows: Ints) -> "RawColumn":
        """Return the cells at these positions, with their row numbers and counts."""
        numbers = rows + 1 if self.row_numbers is None else self.row_numbers[rows]
        counts = None if self.counts is None else self.counts[rows]
        return replace(self, cells=take(self.cells, rows), row_numbers=numbers, counts=counts)

    def count(self, rows: Ints | Bools) -> int:
        """Return how many rows the cells at these positions, or under this mask, stand for."""
        if self.counts is not None:
            return int(self.counts[rows].sum())
        return int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)

    def row_number(self, row: int) -> int:
        """Return a cell's row as the user's file counts it."""
        return int(row + 1 if self.row_numbers is None else self.row_numbers[row])

    def error(self, code: str, row: int, problem: str) -> GBDTError:
        """Return the refusal of one cell. `{}` at the start of `problem` stands for its value."""
        name = self.name
        number = self.row_number(row)
        if problem.startswith("{}"):
            problem = shown(self.cells[int(row)]) + problem[2:]
        return GBDTError(code, f"Column {shown(name)}, row {number}: {problem}", name, number)

    def check_scalars(self) -> None:
        """Refuse a cell that is a list, an object or anything else but a single value."""
        cells = self.cells
        if isinstance(cells, pl.Series | np.ndarray):
            return
        if not all(issubclass(kind, SCALAR_TYPES) for kind in set(map(type, cells))):
            row = next(i for i, cell in enumerate(cells) if not isinstance(cell, SCALAR_TYPES))
            problem = (
                "{} is not a single value. A cell must be a number, a string, a boolean or null: "
                "flatten it into columns, or leave the column out with ignore."
            )
            raise self.error("invalid_cell", row, problem)

    def check_complete(self, role: str, values: Floats) -> None:
        """Refuse a missing or infinite one among the `values` [row] of a target, weight, etc."""
        if not np.isfinite(values).all():
            row = int(np.argmin(np.isfinite(values)))
            state = "missing" if np.isnan(values[row]) else "infinite"
            problem = f"the {role} is {state}. Give it a value, or remove all such rows."
            if (role, state) == ("target", "missing"):
                problem += " To have them dropped, set drop_missing_target to true."
            raise self.error(f"invalid_{role}", row, problem)


class LazyColumns(Sequence[Cells]):
    """Columns that `build` makes, from their position, only once they are asked for.

    Records that each have keys of their own are a table of far more cells than they hold values.
    """

    def __init__(self, n_columns: int, build: Callable[[int], Cells]) -> None:
        self._positions, self._build = range(n_columns), cache(build)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, position: Any) -> Any:
        return self._build(self._positions[position])


@dataclass(eq=False)
class Table:
    """Named columns of equal length, whatever format they came in."""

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
    missing_values: Sequence[str] = ()  # further cells that mean missing, as the user listed them
    layout: Layout = "named"
    n_given: int | None = None  # how many cells were written out, if the others are only implied
    sheets: Sequence[str] = ()  # of its workbook
    duration_columns: frozenset[str] = frozenset()  # those whose typed durations are now seconds
    # The first columns, if they came as a sparse matrix. `cells` makes each dense when asked.
    sparse: SparseRows | None = None

    def column(self, position: int) -> Cells:
        """Return the cells [row] of the column at this position."""
        if self.matrix is None:
            return self.cells[position]
        width = self.matrix.shape[1]
        return self.matrix[:, position] if position < width else self.cells[position - width]

    def raw_column(self, position: int, notation: Mapping[str, str] | None = None) -> RawColumn:
        """Return a column to be parsed. `notation` is that of the model which is to read it."""
        name = self.names[position]
        return RawColumn(
            name,
            self.column(position),
            self.n_rows,
            self.row_numbers,
            self.is_text,
            self.notation,
            training_notation=notation or {},
            holds_durations=name in self.duration_columns,
        )

    def map_cells(self, change: Callable[[Cells], Cells]) -> "Table":
        """Return the table with a change made to each column of `cells`."""
        cells = self.cells
        if isinstance(cells, LazyColumns):
            changed = LazyColumns(len(cells), lambda at: change(cells[at]))
            return replace(self, cells=changed, sparse=None)
        return replace(self, cells=list(map(change, cells)), sparse=None)

    def numbered(self) -> "Table":
        """Return the table with its `row_numbers` set, so that they last if rows are dropped."""
        numbers = np.arange(1, self.n_rows + 1) if self.row_numbers is None else self.row_numbers
        return replace(self, row_numbers=numbers)

    def built(self) -> "Table":
        """Return the table with all its columns built, so that another process can take it."""
        return replace(self, cells=list(self.cells), sparse=None)

    def check_size(self, limits: Limits, n_columns: int | None = None) -> None:
        """Refuse a table that is too large to have so many of its columns built, or else all."""
        n_columns = len(self.names) if n_columns is None else n_columns
        limits.check_shape(self.n_rows, n_columns)
        if self.n_given is not None:
            n_absent = self.n_rows * n_columns - self.n_given
            what = f"The rows leave out {n_absent:,} cells of their {n_columns:,} columns"
            limits.check("max_absent_cells", n_absent, what, "Send fewer rows or columns")

    def with_column(self, name: str, cells: Any) -> "Table":
        """Return the table with one more column, from a list, an array or a series."""
        added = as_cells(name, cells)
        if name in self.names:
            raise repeated_name(name)
        if len(added) != self.n_rows:
            raise uneven_column_error(name, len(added), self.n_rows)
        durations = self.duration_columns | find_duration_columns([name], [cells])
        names = [*self.names, name]
        columns = self.cells
        if isinstance(columns, LazyColumns):
            more = LazyColumns(len(names), lambda at: columns[at] if at < len(columns) else added)
            return replace(self, names=names, cells=more, duration_columns=durations)
        return replace(self, names=names, cells=[*columns, added], duration_columns=durations)

    def take(self, rows: Ints | slice) -> "Table":
        """Return the rows at these positions. They keep their row numbers."""
        numbers = np.arange(1, self.n_rows + 1) if self.row_numbers is None else self.row_numbers
        return replace(
            self.map_cells(lambda cells: take(cells, rows)),
            n_rows=len(numbers[rows]),
            matrix=None if self.matrix is None else self.matrix[rows],
            sparse=None if self.sparse is None else self.sparse[rows],
            row_numbers=numbers[rows],
            records=None if self.records is None else take(self.records, rows),  # type: ignore[arg-type]
        )

    def without_empty_rows(self) -> "Table":
        """Return the table without the rows in which every cell is blank."""
        if not self.names:
            return self
        empty = np.flatnonzero(is_blank(self.column(len(self.names) - 1)))
        if (records := self.records) is not None:  # which spares building the other columns
            is_filled = [any(map(text_of, records[row].values())) for row in empty.tolist()]
            empty = empty[~np.array(is_filled, bool)]
        elif self.layout == "sparse":  # its absent cells are zeros
            return self
        else:
            for position in range(len(self.names) - 1):
                if not len(empty):
                    break
                empty = empty[is_blank(take(self.column(position), empty))]
        return self.take(np.delete(np.arange(self.n_rows), empty)) if len(empty) else self

    def row_number(self, row: int) -> int:
        """Return a row's number as the user's file counts it."""
        return int(row + 1 if self.row_numbers is None else self.row_numbers[row])

    def locate(self, names: Sequence[str]) -> list[int | None]:
        """Return each name's position or None. If none is exact, case and padding may differ.

        Failing that, an underscore may stand for a blank, as it does in LightGBM's names.
        """
        exact = {name: position for position, name in enumerate(self.names)}
        found = [exact.get(name) for name in names]
        for key in (fold, fold_with_underscores):
            if None not in found:
                break
            loose: dict[str, list[int]] = {}
            for position in set(exact.values()).difference(found):
                loose.setdefault(key(self.names[position]), []).append(position)
            for i, name in enumerate(names):
                matches = loose.pop(key(name), []) if found[i] is None else []
                if len(matches) > 1:
                    rivals = listed([self.names[position] for position in sorted(matches)])
                    message = f"Column {shown(name)} could be any of {rivals}. Rename all but one."
                    raise GBDTError("ambiguous_column", message, name)
                if matches:
                    found[i] = matches[0]
        return found

    def require(self, names: Sequence[str], purpose: str) -> list[int]:
        """Return each name's position, or refuse. `purpose` is as in "named by ignore"."""
        found = self.locate(names)
        absent = [name for name, position in zip(names, found, strict=True) if position is None]
        if absent:
            raise self._missing_column_error(absent, set(names), purpose)
        return [position for position in found if position is not None]

    def _missing_column_error(self, absent: list[str], wanted: set[str], purpose: str) -> GBDTError:
        others = [name[:100] for name in self.names if name not in wanted]
        message = f"The table has no column {listed(absent, 10)}, {purpose}. "
        if close := difflib.get_close_matches(absent[0][:100], others, 1):
            message += f"Did you mean {shown(close[0])}? "
        message += (
            f"Its columns are {listed(self.names, 20) or 'none'}. Add the column or correct the "
            "name; if a title was taken for the header, set skip_rows to the number of lines above "
            "the header; if there is no header, set header to false."
        )
        return GBDTError("missing_column", message + sheets_advice(self.sheets), absent[0])


def sheets_advice(sheets: Sequence[str]) -> str:
    """Return the sentence that ends a refusal of a workbook that has several sheets."""
    if len(sheets) < 2:
        return ""
    return f" If the table is on another sheet, set sheet to one of {listed(sheets, 20)}."


def uneven_column_error(name: str, length: int, n_rows: int) -> GBDTError:
    """Return the refusal of a column whose length differs from the table's."""
    return GBDTError(
        "ragged_table",
        f"Column {shown(name)} has {length:,} values, but the table has {n_rows:,} rows. "
        "Give every column one value for each row, with null where it is missing.",
        name,
    )


def find_duration_columns(names: Sequence[str], columns: Sequence[Any]) -> frozenset[str]:
    """Return the names of the arrays and series of durations, which `as_cells` makes seconds."""
    found = set()
    for name, column in zip(names, columns, strict=True):
        dtype = getattr(column, "dtype", None)
        if isinstance(dtype, pl.Duration) or (isinstance(dtype, np.dtype) and dtype.kind == "m"):
            found.add(name)
    return frozenset(found)
