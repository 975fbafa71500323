"""Encode a table by a schema into the matrix that a model scores, with warnings about new values.

The encoder finds the columns, and each column's `Reading` gives its values. `_encode_columns` is
the general way. The others are shortcuts to the same values.
"""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.absent import check_absent_keys
from gbdt_core.data.encoded import Encoded
from gbdt_core.data.parse.columns import ParsedColumn, parse_complete, resolve
from gbdt_core.data.parse.missing import blank_missing_values
from gbdt_core.data.reading import Findings, readings_of
from gbdt_core.data.schema import Column, Schema
from gbdt_core.data.table.cells import as_list, listed
from gbdt_core.data.table.raw import Table
from gbdt_core.data.table.sparse import SparseRows
from gbdt_core.errors import GBDTError, Notice

_MAX_CODE = 100_000  # `encode_matrix` looks up category codes below this
_FLOAT64 = np.dtype(np.float64)


class Encoder:
    """Encodes tables by one schema. Several threads may use one at once."""

    def __init__(self, schema: Schema) -> None:
        self._schema, columns = schema, schema.columns
        self._names = [column.name for column in columns]
        self._all_names = list(schema.offered or self._names)  # with those that training left out
        self._in_order: list[int | None] = list(range(len(columns)))
        self._categories = [(j, c) for j, c in enumerate(columns) if c.type == "category"]
        self._readings = readings_of(schema)
        all_are_plain = all(reading.is_plain for reading in self._readings)
        self._all_numbers = all_are_plain and not self._categories
        self._required = [column.name for column in columns if column.type != "text"]
        self._needs_parsing = bool(not all_are_plain or schema.offset or schema.missing_values)
        self._never_missing = np.array([not column.has_missing for column in columns], bool)

    def encode(self, table: Table, keep_sparse: bool = False) -> Encoded:
        """Encode a table. Its columns are found by name or, if they have none, by position.

        With `keep_sparse`, the values of a sparse table are `SparseRows` if the schema allows it.
        Their missing values get no warning.
        """
        table = blank_missing_values(self._flat_list_as_row(table), self._schema.missing_values)
        sparse = self._sparse_values(table) if keep_sparse else None
        if sparse is not None:
            encoded = Encoded(cast(Floats, sparse))
        else:
            positions = self._locate(table)
            if table.n_rows == 1 and (row := self._encode_plain_row(table, positions)):
                return row
            encoded = self._encode_dense(table, positions)
        if (offset := self._schema.offset) is not None:
            [position] = table.require([offset], "which the model adds as its offset")
            encoded.offset = parse_complete(
                self._schema.raw_column(table, position, offset), "offset"
            )
        if encoded.flagged and self._schema.open_ended:
            self._allow_new_ids(encoded)
        encoded.warnings += table.warnings
        return encoded

    def _allow_new_ids(self, encoded: Encoded) -> None:
        """Take back the warnings about unseen levels in the columns where they are normal."""

        def is_kept(notice: Notice) -> bool:
            return notice.code != "unseen_category" or notice.column not in self._schema.open_ended

        encoded.warnings = list(filter(is_kept, encoded.warnings))
        encoded.flagged = [(notice, rows) for notice, rows in encoded.flagged if is_kept(notice)]

    def sparse_positions(self, table: Table) -> list[int] | None:
        """Return where the schema's columns are in `table.sparse`, or None if they need parsing.

        A column that the table leaves out has the position after the last.
        """
        needs_blanking = self._schema.missing_values or table.missing_values
        if table.sparse is None or not self._all_numbers or needs_blanking:
            return None
        width = table.sparse.shape[1]
        # A file of sparse rows does not list a column in which every cell is absent.
        may_lack_columns = self._schema.layout == table.layout == "sparse"
        located = table.locate(self._names) if may_lack_columns else self._locate(table)
        if any(position is not None and position >= width for position in located):
            return None
        return [width if position is None else position for position in located]

    def _sparse_values(self, table: Table) -> SparseRows | None:
        """Return the schema's columns of a sparse table, or None if they need parsing."""
        positions = self.sparse_positions(table)
        if positions is None or table.sparse is None:
            return None
        return table.sparse.with_empty_column().columns(np.array(positions, np.int64))

    def _encode_dense(self, table: Table, positions: Sequence[int | None]) -> Encoded:
        """Encode the columns at these positions as a matrix, and warn of its missing values."""
        sparse = self._sparse_values(table)
        matrix = self._ready_matrix(table, positions) if sparse is None else sparse.dense()
        encoded = self._encode_columns(table, positions) if matrix is None else Encoded(matrix)
        if encoded.values.size and math.isnan(encoded.values.min()):
            self._flag_missing(table, positions, encoded)
        return encoded

    def encode_training(
        self, table: Table, inferred: Mapping[int, Floats], buffer: Floats
    ) -> Floats:
        """Return the values [row, column] of the table that the schema was inferred from.

        `inferred` has each column's values [row] by position. They may lie in `buffer` [column,
        row], where they are moved up over the unused columns. Inference has parsed every cell
        already, and doing so again would add over a third to the time that a table of text takes.
        """
        if (matrix := self._ready_matrix(table, list(inferred))) is not None:
            return matrix
        for destination, values in zip(buffer, inferred.values(), strict=False):
            destination[:] = values
        return buffer[: len(inferred)].T

    def encode_matrix(self, matrix: NDArray[Any]) -> Floats | None:
        """Return the values of a numeric matrix [row, column], without warning of missing ones.

        Return None if it takes `encode`, as for dates, text or an unseen category code. That
        matches categories as text and looks at every cell for warnings, which is much slower.
        """
        if self._needs_parsing or not len(matrix):
            return None
        if matrix.dtype is not _FLOAT64:
            if matrix.dtype.kind not in "fiub":
                return None
            matrix = np.asarray(matrix, np.float64)
        if not self._categories:
            return matrix
        recode, changes_codes = self._recoder
        if changes_codes or not matrix.flags.writeable:
            matrix = matrix.copy()
        return matrix if recode(matrix) else None

    @cached_property
    def _recoder(self) -> tuple[Callable[[Floats], bool], bool]:
        """`recode` for this schema, and whether any code differs from its level's position."""
        from gbdt_core.compute.matrix import recode  # here, so that the client needs no Numba

        lookups = [_positions_by_code(column) for _, column in self._categories]
        columns = np.array([j for j, _ in self._categories], np.int64)
        starts = np.cumsum([0, *map(len, lookups)], dtype=np.int64)
        changes = (((each >= 0) & (each != np.arange(len(each)))).any() for each in lookups)
        return partial(recode, columns, starts, np.concatenate(lookups)), any(changes)

    def _flat_list_as_row(self, table: Table) -> Table:
        """Take a flat list for one row, unless the model has one column."""
        if not table.is_flat or len(self._all_names) == 1 or len(table.names) > 1:
            return table
        if len(self._names) == 1 and table.n_rows != len(self._all_names):
            return table
        cells = [[cell] for cell in as_list(table.column(0))]
        names = self._names_for(len(cells))
        return replace(table, names=names, n_rows=1, cells=cells, n_unnamed=0, is_flat=False)

    def _locate(self, table: Table) -> list[int | None]:
        """Return the position of each model column.

        It is None for a key that no record has, and for a text column that the table lacks.
        """
        if table.n_unnamed == len(self._names) > 0:
            return self._in_order
        if table.n_unnamed:
            return Table(self._names_for(table.n_unnamed), 0).locate(self._names)
        positions = self._in_order if table.names == self._names else table.locate(self._names)
        if None in positions and (table.records is None or set(positions) == {None}):
            table.require(self._required or self._names, "which the model needs")
        return positions

    def _names_for(self, width: int) -> list[str]:
        """Return the names of so many unnamed columns: all that training saw, or those it used.

        Text columns may be left out of either.
        """
        texts = set(self._names).difference(self._required)
        all_but_texts = [name for name in self._all_names if name not in texts]
        for names in (self._all_names, self._names, self._required, all_but_texts):
            if len(names) == width:
                return names
        raise GBDTError(
            "wrong_width",
            f"Each row has {width} values, but the model takes {len(self._all_names)}: "
            f"{listed(self._all_names, 20)}. Send them in that order, or name the columns.",
        )

    def _ready_matrix(self, table: Table, positions: Sequence[int | None]) -> Floats | None:
        """Return the table's own matrix if that is its encoding, so that it is not copied."""
        matrix = table.matrix
        if matrix is None or not self._all_numbers:
            return None
        if matrix.shape[1] != len(positions) or positions != self._in_order:
            return None
        return matrix if matrix.flags.f_contiguous else np.ascontiguousarray(matrix)

    def _encode_plain_row(self, table: Table, positions: Sequence[Any]) -> Encoded | None:
        """Encode the usual request to a service: one JSON row of real numbers and known levels.

        Return None for any other row, which then goes the general, slower way.
        """
        columns = table.cells
        if table.matrix is not None or self._needs_parsing or table.warnings:
            return None
        if type(columns) is not list or not set(map(type, columns)) <= {list, tuple}:
            return None
        try:
            cells = [columns[position][0] for position in positions]
            for j, column in self._categories:
                cells[j] = column.matcher.by_text[cells[j]]
            total = sum(cells, 0.0)  # fails on text and on null
        except (KeyError, TypeError, OverflowError):
            return None
        is_complete = type(total) is float and total == total
        return Encoded(np.array([cells], np.float64)) if is_complete else None

    def _encode_columns(self, table: Table, positions: Sequence[int | None]) -> Encoded:
        """Encode column by column.

        Most JSON columns hold only real numbers or only known levels. `struct` packs those into the
        array, and fails on anything else. That is quicker than parsing each cell.
        """
        values = np.empty((len(positions), table.n_rows))
        encoded = Encoded(values.T)
        parsed = {}
        pack = struct.Struct(f"{table.n_rows}d").pack_into
        stride = 8 * table.n_rows
        for j, (reading, position) in enumerate(zip(self._readings, positions, strict=True)):
            if position is None:
                values[j] = np.nan
                continue
            cells = table.column(position)
            if reading.is_plain and isinstance(cells, list | tuple) and not table.is_text:
                try:
                    pack(values.data, j * stride, *reading.plain_values(cells))
                    continue
                except (struct.error, TypeError):
                    pass
            parsed[j] = reading.parse(self._schema.raw_column(table, position, self._names[j]))
        resolve([each for each in parsed.values() if isinstance(each, ParsedColumn)])
        for j, each in parsed.items():
            findings = Findings(table, encoded, self._names[j], j)
            values[j] = self._readings[j].values(each, findings)
        return encoded

    def _flag_missing(
        self, table: Table, positions: Sequence[int | None], encoded: Encoded
    ) -> None:
        """Refuse or warn of absent keys, and warn of missing values in columns that had none."""
        is_missing = np.isnan(encoded.values)
        records = table.records
        keys = [None if position is None else table.names[position] for position in positions]
        if records is not None:
            for row in np.flatnonzero(is_missing.all(axis=1)).tolist():
                if not any(key in records[row] for key in keys):
                    raise _foreign_record(table.row_number(row), self._names)
        unseen = {n.column: rows for n, rows in encoded.flagged if n.code == "unseen_category"}
        has_gaps = is_missing.any(axis=0)
        lacking: dict[str, list[int]] = {}  # by column, the rows that lack its key
        for j in np.flatnonzero(has_gaps).tolist():
            name = self._names[j]
            key = keys[j]
            rows = np.flatnonzero(is_missing[:, j])
            if records is None and key is None:
                message = "the table lacks this text column, so its cells count as missing."
                encoded.flag(table, "absent_column", name, rows, message)
                lacking[name] = rows.tolist()
                continue
            if records is not None:
                is_absent = np.array([key not in records[row] for row in rows.tolist()])
                message = "the key is absent, so the value counts as missing."
                encoded.flag(table, "absent_column", name, rows[is_absent], message)
                if is_absent.any():
                    lacking[name] = rows[is_absent].tolist()
                rows = rows[~is_absent]
            if name in unseen:
                rows = np.setdiff1d(rows, unseen[name], assume_unique=True)
            if self._never_missing[j]:
                message = (
                    "the value is missing, which it never was in training. "
                    "At each split the row follows most of the training rows."
                )
                encoded.flag(table, "unexpected_missing", name, rows, message)
        if lacking:
            check_absent_keys(self._schema, table, lacking)


def _foreign_record(row: int, names: Sequence[str]) -> GBDTError:
    message = f"Row {row} has none of the model's columns: {listed(names, 20)}. Use those as keys."
    return GBDTError("missing_column", message, names[0], row)


def _positions_by_code(column: Column) -> Floats:
    """Return, for each whole number from 0, the position of the level that spells it, or -1."""
    short = (level for level in column.levels if level.isdecimal() and len(level) < 10)
    codes = [int(level) for level in short if int(level) < _MAX_CODE and level == str(int(level))]
    positions = np.full(max(codes, default=-1) + 1, -1.0)
    positions[codes] = [column.matcher.position(str(code)) for code in codes]
    return positions
