"""A later table to the matrix that a model scores, with warnings about what it has not met."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.cells import TRUTH, as_list, distinct_texts, listed, shown, take
from gbdt_core.data.dates import iso_date
from gbdt_core.data.levels import UNSEEN
from gbdt_core.data.parsing import (
    Reading,
    check_scalars,
    read,
    read_complete,
    settle,
    unreadable,
)
from gbdt_core.data.schema import Column, Schema
from gbdt_core.data.table import Table
from gbdt_core.errors import GBDTError, Notice


@dataclass
class Encoded:
    """`values[row, column]` is a number, a level's position or seconds since 1970; else NaN."""

    values: Floats
    offset: Floats | None = None
    warnings: list[Notice] = field(default_factory=list)
    flagged: list[tuple[Notice, Ints]] = field(default_factory=list)  # the rows of each warning

    def flag(self, table: Table, code: str, column: str, rows: Ints, message: str) -> None:
        where = f"row {table.row_number(rows[0])}"
        where += f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        notice = Notice(code, column, f"Column {shown(column)}, {where}: {message}")
        self.warnings.append(notice)
        self.flagged.append((notice, rows))


class Encoder:
    def __init__(self, schema: Schema) -> None:
        self.columns = columns = schema.columns
        self.names = [column.name for column in columns]
        self.offset = schema.offset
        self.offered = list(schema.offered or self.names)
        self.notation = schema.notation
        self.percent_columns = schema.percent_columns
        self.in_order: list[int | None] = list(range(len(columns)))
        self.all_numbers = all(column.type == "number" for column in columns)
        self.has_dates = any(column.type == "datetime" for column in columns)
        self.categories = [(j, c) for j, c in enumerate(columns) if c.type == "category"]
        self.never_missing = np.array([not column.has_missing for column in columns], bool)

    def encode(self, table: Table) -> Encoded:
        table = self.oriented(table)
        positions = self._locate(table)
        matrix = table.matrix
        if table.n_rows == 1 and (row := self._ordinary_row(table, positions)):
            return row
        if (
            matrix is not None
            and self.all_numbers
            and matrix.shape[1] == len(positions)
            and positions == self.in_order
        ):
            is_dense = matrix.flags.c_contiguous or matrix.flags.f_contiguous
            encoded = Encoded(matrix if is_dense else np.ascontiguousarray(matrix))
        else:
            encoded = self._read_columns(table, positions)
        if encoded.values.size and (least := encoded.values.min()) != least:
            self._flag_missing(table, positions, encoded)
        if self.offset is not None:
            [position] = table.require([self.offset], "which the model adds as its offset")
            encoded.offset = read_complete(table, position, "offset", self.notation)
        encoded.warnings += table.warnings
        return encoded

    def oriented(self, table: Table) -> Table:
        """A flat list is one row, unless the model has one column."""
        if not table.is_flat or len(self.offered) == 1 or len(table.names) > 1:
            return table
        if len(self.names) == 1 and table.n_rows != len(self.offered):
            return table
        cells = [[cell] for cell in as_list(table.column(0))]
        names = self.offered if len(cells) == len(self.offered) else self.names
        self._check_width(len(cells))
        return replace(table, names=names, n_rows=1, cells=cells, n_unnamed=0, is_flat=False)

    def _locate(self, table: Table) -> list[int | None]:
        """Where each of the model's columns stands; None for a key that no record has."""
        if table.n_unnamed:
            self._check_width(table.n_unnamed)
            if table.n_unnamed == len(self.names):
                return self.in_order
            return Table(self.offered, 0).locate(self.names)
        positions = self.in_order if table.names == self.names else table.locate(self.names)
        if None in positions and (
            table.records is None or not any(p is not None for p in positions)
        ):
            table.require(self.names, "which the model needs")
        return positions

    def _check_width(self, width: int) -> None:
        if width not in (len(self.names), len(self.offered)):
            raise GBDTError(
                "wrong_width",
                f"Each row has {width} values, but the model takes {len(self.offered)}: "
                f"{listed(self.offered, 20)}. Send them in that order, or name the columns.",
            )

    def _ordinary_row(self, table: Table, positions: Sequence[Any]) -> Encoded | None:
        """The usual request to a service: one JSON row, of real numbers and known levels only."""
        columns = table.cells
        if table.matrix is not None or self.has_dates or self.offset is not None or table.warnings:
            return None
        if not set(map(type, columns)) <= {list, tuple}:
            return None
        try:
            cells = [columns[position][0] for position in positions]
            for j, column in self.categories:
                cells[j] = column.matcher.by_text[cells[j]]
            total = sum(cells, 0.0)  # fails on text and on null
        except (KeyError, TypeError, OverflowError):
            return None
        is_complete = type(total) is float and total == total
        return Encoded(np.array([cells], np.float64)) if is_complete else None

    def _read_columns(self, table: Table, positions: Sequence[int | None]) -> Encoded:
        values = np.empty((len(positions), table.n_rows))
        encoded, readings = Encoded(values.T), {}
        pack, stride = struct.Struct(f"{table.n_rows}d").pack_into, 8 * table.n_rows
        for j, (column, position) in enumerate(zip(self.columns, positions, strict=True)):
            if position is None:
                values[j] = np.nan
                continue
            cells = table.column(position)
            if isinstance(cells, list | tuple) and column.type != "datetime":
                # Most JSON columns hold only real numbers or only known levels. Packing them is
                # the quickest way into the array, and it fails on anything else.
                try:
                    if column.type == "number":
                        pack(values.data, j * stride, *cells)
                    else:
                        pack(values.data, j * stride, *map(column.matcher.by_text.get, cells))
                    continue
                except (struct.error, TypeError):
                    pass
            if column.type == "category":
                values[j] = _match_levels(table, position, column, encoded)
            else:
                readings[j] = read(table, position, column.type, self.notation)
        if readings:
            settle(table, list(readings.values()), self.notation)
            for j, reading in readings.items():
                values[j] = reading.values
                self._vet(table, self.columns[j], reading, values[j], encoded)
        return encoded

    def _vet(
        self, table: Table, column: Column, reading: Reading, values: Floats, encoded: Encoded
    ) -> None:
        low = -np.inf if column.low is None else column.low
        high = np.inf if column.high is None else column.high
        if len(reading.unread) and column.type == "number":
            is_flag = {column.low, column.high} <= {0, 1, None}
            truth = TRUTH if is_flag else {"true": True, "false": False}
            texts, codes = distinct_texts(take(table.column(reading.position), reading.unread))
            values[reading.unread] = np.array([truth.get(t.lower(), np.nan) for t in texts])[codes]
            reading.unread = reading.unread[np.isnan(values[reading.unread])]
        if len(reading.unread):
            raise unreadable(table, reading, "Fix the cell, or leave it empty if it is missing.")
        if reading.has_percent and column.name not in self.percent_columns and 2 < high < np.inf:
            texts, codes = distinct_texts(table.column(reading.position))
            row = int(np.argmax(np.array(["%" in text for text in texts])[codes]))
            problem = (
                f"{{}} would be read as a fraction, but in training this column ran up to {high:g} "
                "with no percent signs. Write the number as it was written then."
            )
            raise table.cell_error("ambiguous_number", reading.position, row, problem)
        if column.name in self.percent_columns and not reading.has_percent and high <= 2:
            message = 'in training it had percent signs, so 12 counts as 1200%. Send "12%" or 0.12.'
            if len(rows := np.flatnonzero(values > 2)):
                encoded.flag(table, "percent_expected", column.name, rows, message)
        if column.type == "datetime" and len(
            rows := np.flatnonzero((values < low) | (values > high))
        ):
            message = (
                f"{iso_date(values[rows[0]])} is outside the training dates, {iso_date(low)} to "
                f"{iso_date(high)}. Trees do not carry a trend beyond them."
            )
            encoded.flag(table, "date_out_of_range", column.name, rows, message)

    def _flag_missing(
        self, table: Table, positions: Sequence[int | None], encoded: Encoded
    ) -> None:
        is_missing = np.isnan(encoded.values)
        records = table.records
        if records is not None:
            keys = {table.names[position] for position in positions if position is not None}
            for row in np.flatnonzero(is_missing.all(axis=1)).tolist():
                if keys.isdisjoint(records[row]):
                    raise _foreign_record(table.row_number(row), self.names)
        unseen = {n.column: rows for n, rows in encoded.flagged if n.code == "unseen_category"}
        gaps = is_missing.any(axis=0)
        for j in np.flatnonzero(gaps & self.never_missing if records is None else gaps).tolist():
            name, position = self.names[j], positions[j]
            rows = np.flatnonzero(is_missing[:, j])
            if records is not None:
                key = None if position is None else table.names[position]
                is_absent = np.array([key not in records[row] for row in rows.tolist()])
                if is_absent.any():
                    message = "the key is absent, so the value counts as missing."
                    encoded.flag(table, "absent_column", name, rows[is_absent], message)
                    rows = rows[~is_absent]
            if name in unseen:
                rows = np.setdiff1d(rows, unseen[name], assume_unique=True)
            if len(rows) and self.never_missing[j]:
                message = (
                    "the value is missing, which it never was in training. "
                    "At each split the row follows most of the training rows."
                )
                encoded.flag(table, "unexpected_missing", name, rows, message)


def _match_levels(table: Table, position: int, column: Column, encoded: Encoded) -> Floats:
    check_scalars(table, position)
    cells = table.column(position)
    values = column.matcher.positions(cells)
    if len(rows := np.flatnonzero(values == UNSEEN)):
        values[rows] = np.nan
        texts, _ = distinct_texts(take(cells, rows))
        message = f"{listed(texts)} did not occur in training, and counts as missing."
        encoded.flag(table, "unseen_category", column.name, rows, message)
    return values


def _foreign_record(row: int, names: Sequence[str]) -> GBDTError:
    message = f"Row {row} has none of the model's columns: {listed(names, 20)}. Use those as keys."
    return GBDTError("missing_column", message, names[0], row)
