"""Infer a training table's schema: its columns' types, its notation, and the columns to use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.inference import placeholders
from gbdt_core.data.inference.columns import (
    InferredColumn,
    blank_nines,
    describe_column,
    infer_column,
    ordered_category,
    with_date_form,
)
from gbdt_core.data.inference.dates import as_instants
from gbdt_core.data.inference.identifiers import are_ids, may_hold_ids
from gbdt_core.data.inference.leakage import LeakageDetector
from gbdt_core.data.inference.mixtures import check_one_unit
from gbdt_core.data.options import Roles, TableOptions
from gbdt_core.data.parse.columns import ParsedColumn, parse, resolve
from gbdt_core.data.schema import Column, Schema, Target
from gbdt_core.data.table.cells import text_of
from gbdt_core.data.table.raw import RawColumn, Table
from gbdt_core.data.text import are_phrases
from gbdt_core.errors import Notice
from gbdt_core.limits import Limits

# The type of `objectives.tasks.infer_target`, which is passed in because it knows the tasks.
TargetReader = Callable[
    [Sequence[RawColumn], TableOptions, Sequence[bool], Limits], tuple[Target, Floats, list[Notice]]
]


class SchemaInference:
    """Infers the schema of one table, for training on any backend and for inspection.

    It sees each column as a `RawColumn`: all of it on one machine, and a sketch of it on a cluster.
    The methods with an underscore are where the cluster and inspection differ from `prepare`.
    """

    target: Target
    labels: Floats  # as in `Targets`
    target_warnings: list[Notice]

    def __init__(self, table: Table, roles: Roles, infers_text: bool = False) -> None:
        self.table, self.roles = table, roles
        self.infers_text = infers_text  # whether prose becomes text, or is left out like an id
        self.columns: dict[int, InferredColumn] = {}  # by position in the table
        self.used: dict[int, Column] = {}  # those of them that the model will read
        self.errors: dict[int, Notice] = {}  # stays empty unless `_checking` catches refusals

    def run(
        self,
        positions: Iterable[int],
        options: TableOptions,
        infer_target: TargetReader,
        limits: Limits,
    ) -> None:
        """Infer the types of the columns at these positions, then the target, then what to use."""
        self._is_forecast = options.task == "forecast"
        for position in positions:
            with self._checking(position):
                self.columns[position] = self._infer_column(position)
        parsed = {p: column.parsed for p, column in self.columns.items() if column.parsed}
        # Columns that prove the notation go first, to resolve the target, which may resolve others.
        for position in self._resolved_first(parsed):
            with self._checking(position):
                resolve([parsed[position]])
        if self.roles.targets and self.errors.keys().isdisjoint(self.roles.targets):
            self._infer_target(options, infer_target, limits)
        self._resolve([column for p, column in parsed.items() if p not in self.errors])
        for position in self.roles.features:
            if position not in self.errors:
                with self._checking(position):
                    self._use(position, is_listed=options.columns is not None)

    def schema(self) -> Schema:
        """Return the schema that `run` has found."""
        table, features = self.table, self.roles.features
        special = {role: table.names[position] for role, position in self.roles.special.items()}
        positions = range(table.n_unnamed) or features
        all_are_used = list(positions) == list(self.used) == features
        if not set(features) <= set(positions):
            positions = features
        inferred = [self.columns[position] for position in self.used]
        raw = [*(column.raw for column in inferred), *self._raw_targets]
        parsed = [column.parsed for column in self.columns.values() if column.parsed]
        if self.target.classes is None:
            parsed += [parse(target, "number") for target in self._raw_targets]
        return Schema(
            tuple(self.used.values()),
            self.target,
            special.get("weight"),
            special.get("offset"),
            offered=() if all_are_used else tuple(table.names[p] for p in positions),
            notation=table.notation.known(),
            percent_columns=tuple(each.raw.name for each in parsed if each.has_percent),
            currencies={each.raw.name: each.currency for each in parsed if each.currency},
            units={column.name: column.unit for column in raw if column.unit},
            date_styles={c.raw.name: c.raw.date_style for c in inferred if c.type == "datetime"},
            missing_values=tuple(table.missing_values),
            layout=table.layout,
            file_columns=tuple(table.names) if table.layout == "headerless" else (),
        )

    def warn_of_values(self, values: Iterable[Floats], labels: Floats | None) -> None:
        """Look at the used columns' `values` [column, row], and at the `labels` if there are any.

        A column may leak a target, or may have a number that stands for a missing value.
        """
        detectors = []
        if labels is not None:
            has_classes = [each.classes is not None for each in self.target.parts or [self.target]]
            detectors = list(map(LeakageDetector, np.atleast_2d(labels.T), has_classes))
        for (position, column), column_values in zip(self.used.items(), values, strict=True):
            may_hide_gaps = column.type == "number" and not self.columns[position].is_declared
            if may_hide_gaps and (outlier := placeholders.find_outlying_value(column_values)):
                value, share = outlier
                self.columns[position].warn(
                    "possible_missing_value",
                    f"has {text_of(value)} in {share:.1%} of its rows, far from all its other "
                    f"values. If that means missing, set missing_values to {text_of(value)}.",
                )
            if any(each.leaks(column_values, column.type == "category") for each in detectors):
                self.columns[position].warn(
                    "target_leak",
                    "gives the target away almost exactly. It is used; but if its value is not "
                    "known at the time of prediction, leave it out with ignore.",
                )

    def warnings(self) -> list[Notice]:
        """Return the table's own warnings, then the target's, then those of each column."""
        of_columns = (notice for column in self.columns.values() for notice in column.warnings)
        return [*self.table.warnings, *self.target_warnings, *of_columns]

    def _infer_target(
        self, options: TableOptions, infer_target: TargetReader, limits: Limits
    ) -> None:
        """Set `target`, `labels` and `target_warnings` from the columns of the targets."""
        positions = self.roles.targets
        are_categories = [self.roles.types.get(position) == "category" for position in positions]
        self._raw_targets = list(map(self._raw_column, positions))
        with self._checking(positions[0]):
            self.target, self.labels, self.target_warnings = infer_target(
                self._raw_targets, options, are_categories, limits
            )
            self._check_targets(options)

    def _check_targets(self, options: TableOptions) -> None:
        """Refuse a target that has placeholders or several units, unless its type was given."""
        targets = self.target.parts or [self.target]
        labels = np.atleast_2d(self.labels.T)
        for k, position in enumerate(self.roles.targets):
            raw = self._raw_targets[k]
            classes = targets[k].classes
            if position in self.roles.types:
                continue
            if classes is None:
                placeholders.check_target(raw, labels[k])
            elif options.task is None:
                remedy = 'If they are classes, set task to "multiclass".'
                check_one_unit(raw, list(map(text_of, classes)), labels[k], remedy)

    def _use(self, position: int, is_listed: bool) -> None:
        """Add a column to those that are used, unless it is of no use.

        `is_listed` says whether the option `columns` names it.
        """
        column = self.columns[position]
        if self._is_text(position):
            column.make_text()
        is_time = position == self.roles.special.get("time")
        is_inferred_number = column.type == "number" and not column.is_declared and not is_time
        is_suspect = is_inferred_number and not is_listed and may_hold_ids(self.table, position)
        if is_suspect and are_ids(column.raw, column.values):
            column.warn(
                "id_column",
                "holds whole numbers that differ from row to row, like an id or a row number, so "
                f'it is left out. To use it, set types.{column.raw.name} to "number".',
            )
            return
        described = self._describe(position)
        if described and is_inferred_number and blank_nines(column, described):
            described = describe_column(column)
        if described:
            self.used[position] = described

    def _is_text(self, position: int) -> bool:
        column = self.columns[position]
        is_prose = self.infers_text and column.is_id_like and are_phrases(column.levels)
        return is_prose or self.roles.types.get(position) == "text"

    def _raw_column(self, position: int) -> RawColumn:
        return self.table.raw_column(position)

    def _infer_column(self, position: int) -> InferredColumn:
        raw = self._raw_column(position)
        if levels := self.roles.level_orders.get(position):
            return ordered_category(raw, levels)
        declared = self.roles.types.get(position)
        is_time = position == self.roles.special.get("time")
        if position not in self.roles.targets:
            raw = with_date_form(raw, declared, is_time)
        column = infer_column(raw, declared, is_input=True)
        if is_time and self._is_forecast and column.parsed and column.type == "datetime":
            parsed = as_instants(column.parsed)
            return replace(column, raw=parsed.raw, values=parsed.values, parsed=parsed)
        return column

    def _checking(self, position: int) -> AbstractContextManager[None]:
        """Return the context of a step that may refuse the column at this position."""
        return nullcontext()

    def _resolved_first(self, parsed: Mapping[int, ParsedColumn]) -> list[int]:
        """Return the positions of the columns to resolve before the target."""
        return [position for position, column in parsed.items() if column.alternatives is None]

    def _resolve(self, parsed: Sequence[ParsedColumn]) -> None:
        resolve(parsed)

    def _describe(self, position: int) -> Column | None:
        return describe_column(self.columns[position])
