"""A table's schema from the sketches of its columns, by the rules that read a whole table."""

from dataclasses import dataclass, replace

import numpy as np

from gbdt_core.backends.dask.errors import mixed_notation
from gbdt_core.backends.dask.sketch import MAX_TEXTS, Sketch
from gbdt_core.backends.dask.survey import Survey
from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Column, Dataset, Schema, Table, TableOptions
from gbdt_core.data.cells import as_list, shown
from gbdt_core.data.inference import UNIQUE_SHARE, Typed, infer, summarise
from gbdt_core.data.leakage import warn_of_leakage
from gbdt_core.data.options import find_roles, offered_names
from gbdt_core.data.parsing import Quantity, Reading, read, settle
from gbdt_core.errors import LimitError, Notice
from gbdt_core.limits import Limits
from gbdt_core.objectives.tasks import FEW_VALUES, infer_target

_MARGIN = 1.02  # over four standard errors of a thinned sketch's count of texts


@dataclass(frozen=True)
class Typing:
    schema: Schema
    level_counts: dict[int, Ints]  # of each category, by its place in the schema
    table_warnings: list[Notice]
    offered: list[Typed]
    used: list[Typed]

    def warnings(self, sample: Dataset) -> list[Notice]:
        for item, values in zip(self.used, sample.values.T, strict=True):
            item.values = values
        warn_of_leakage(self.used, sample.targets.labels, self.schema.target.classes is not None)
        return [*self.table_warnings, *(w for item in self.offered for w in item.warnings)]


def infer_schema(survey: Survey, options: TableOptions, limits: Limits) -> Typing:
    header, n_rows = survey.header, sum(survey.sizes)
    assert header is not None
    roles = find_roles(header, options)
    tables = {p: replace(s.column, notation=header.notation) for p, s in survey.sketches.items()}
    typed = {p: infer(tables[p], 0, roles.types.get(p)) for p in roles.features}
    readings = {p: t.reading for p, t in typed.items() if t.reading and t.type != "category"}
    for position, reading in readings.items():
        if reading.alternatives is None:
            settle(tables[position], [reading], {})
    at = roles.special["target"]
    is_category = roles.types.get(at) == "category"
    target, _, warnings = infer_target(_padded(tables[at], n_rows), 0, options, is_category, limits)
    _settle_doubts([(tables[position], reading) for position, reading in readings.items()])

    columns: dict[int, Column] = {}
    for position, item in typed.items():
        if item.type == "category" and survey.sketches[position].halvings:
            _drop_as_id(item, survey.sketches[position], n_rows)
        elif useful := summarise(tables[position], {0: item}):
            columns[position] = useful[0]
    schema = Schema(
        tuple(columns.values()),
        target,
        header.names[roles.special["weight"]] if "weight" in roles.special else None,
        offered=offered_names(header, roles, len(columns)),
        notation=header.notation.known(),
        percent_columns=tuple(header.names[p] for p, r in readings.items() if r.has_percent),
    )
    counts = {
        place: _level_counts(typed[position], tables[position])
        for place, position in enumerate(columns)
        if typed[position].type == "category"
    }
    used = [typed[position] for position in columns]
    return Typing(schema, counts, [*header.warnings, *warnings], list(typed.values()), used)


def _padded(target: Table, n_rows: int) -> Table:
    """Whether a target has few values depends on its length, up to twice that few."""
    assert target.counts is not None
    rows = np.arange(max(target.n_rows, min(n_rows, 2 * FEW_VALUES)))
    counts = np.pad(target.counts, (0, len(rows) - target.n_rows))
    return replace(target.take(rows % target.n_rows), counts=counts)


def _settle_doubts(readings: list[tuple[Table, Reading]]) -> None:
    """Every column gives its evidence before any is judged by it."""
    for table, reading in readings:
        settle(table, [replace(reading, alternatives=None)], {})
    for table, reading in readings:
        settle(table, [reading], {})
        if _stands_apart(table, reading):
            raise mixed_notation(reading.option)


def _stands_apart(table: Table, reading: Reading) -> bool:
    """Whether a worker, which settles doubtful cells by the table's notation, might misread it."""
    option, cells = reading.option, table.column(0)
    choice = table.notation.known().get(option)
    is_torn = table.notation.possible.get(option) == frozenset()
    if not is_torn and (choice is None or choice in reading.fits):
        return False
    # As a list each cell is read alone, as it might be on a worker that has none of the proof.
    kind: Quantity = "number" if option == "decimal" else "datetime"
    return read(replace(table, cells=[as_list(cells)]), 0, kind, {}).alternatives is not None


def _drop_as_id(item: Typed, sketch: Sketch, n_rows: int) -> None:
    """Where one machine would keep so many levels, or might, the column is refused."""
    n_values = n_rows - sketch.column.count(np.isnan(item.values))
    n_texts = len(item.levels) << sketch.halvings
    if item.is_declared or n_texts < _MARGIN * UNIQUE_SHARE * n_values:
        raise LimitError(
            "limit_exceeded",
            f"Column {shown(item.name)} has about {n_texts:,} different texts, past a cluster's "
            f"limit of {MAX_TEXTS:,} levels. Merge the rare ones, or leave it out with ignore.",
            item.name,
        )
    item.warn(
        "id_column",
        f"has a different text in nearly all of {n_values:,} rows, like an id or free text, "
        "so it is left out.",
    )


def _level_counts(item: Typed, column: Table) -> Ints:
    assert column.counts is not None
    known = ~np.isnan(item.values)
    levels = item.values[known].astype(np.int64)
    return np.bincount(levels, column.counts[known], len(item.levels)).astype(np.int64)
