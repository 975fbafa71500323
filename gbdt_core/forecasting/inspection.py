"""Report how a forecast would read a table, without training on it."""

from dataclasses import replace

from gbdt_core.data import Table, TableOptions
from gbdt_core.errors import GBDTError, LimitError, Notice
from gbdt_core.forecasting.reshaping import long_training_table
from gbdt_core.forecasting.series_table import SeriesTable, read_series_table
from gbdt_core.limits import Limits
from gbdt_core.training.inspection import (
    ColumnReport,
    Inspection,
    Known,
    Role,
    SeriesReport,
    inspect,
)

_KNOWN: dict[str, Known] = {"known_ahead": "ahead", "past_only": "past", "fixed": "fixed"}


def inspect_series(table: Table, options: TableOptions, limits: Limits) -> Inspection:
    """Describe every column of a table, with the role that a forecast's training would give it.

    The table is read by the code that training runs, and a refusal of it becomes the `error`.
    Until the options name the time and the target, only the roles that they do name are given.
    """
    inspection = _by_column(table, options, limits)
    has_target = bool(options.target or options.targets or table.target)
    if not options.time_in and not (options.time and has_target):
        return inspection
    try:
        if options.time_in:
            _give_roles(inspection, _roles_with_dates_in_header(table, options, limits))
        series = read_series_table(table, options, limits)
    except LimitError:
        raise
    except GBDTError as error:
        refusal = Notice(error.code, error.column, error.message)
        is_shown = any(column.error == refusal for column in inspection.columns)
        return inspection if is_shown else replace(inspection, error=refusal)
    return _as_trained(inspection, series)


def _by_column(table: Table, options: TableOptions, limits: Limits) -> Inspection:
    """Describe each column by itself, with the role that the options name it for."""
    times = [options.time] if isinstance(options.time, str) else options.time
    named: dict[Role, list[str] | None] = {"series": options.series}
    if not options.time_in:  # with it, these options only name the columns of the answers
        target = options.target or table.target
        named |= {"time": times, "target": [target] if target else options.targets}
    roles = {
        table.names[position]: role
        for role, names in named.items()
        for position in table.require(names or [], f"named by {role}")
    }
    one_time = options.time if isinstance(options.time, str) and not options.time_in else None
    update = {"task": None, "target": None, "targets": None, "time": one_time}
    inspection = inspect(replace(table, target=None), options.model_copy(update=update), limits)
    _give_roles(inspection, roles)
    return replace(inspection, time=one_time, group=None)


def _roles_with_dates_in_header(
    table: Table, options: TableOptions, limits: Limits
) -> dict[str, Role]:
    """Return the roles of the columns that hold the dates' values, and that name the series."""
    shape = long_training_table(table, options, limits).shape
    roles: dict[str, Role] = dict.fromkeys(set(table.names).difference(shape.columns), "target")
    for name in shape.series:
        roles[name] = "series"
    return roles


def _give_roles(inspection: Inspection, roles: dict[str, Role]) -> None:
    for column in inspection.columns:
        column.role = roles.get(column.name, column.role)


def _as_trained(inspection: Inspection, series: SeriesTable) -> Inspection:
    """Return an inspection with the types, the inputs and the warnings of a training's reading."""
    schema = series.data.schema
    names_by_kind = series.maker.others.describe()
    known = {name: _KNOWN[kind] for kind, names in names_by_kind.items() for name in names}
    types = {column.name: column.type for column in schema.columns}
    warnings_by_column: dict[str | None, list[Notice]] = {}
    for notice in series.data.warnings:
        warnings_by_column.setdefault(notice.column, []).append(notice)

    def as_trained(column: ColumnReport) -> ColumnReport:
        role = column.role
        if role in ("feature", "unused"):
            role = "feature" if column.name in known else "unused"
        return replace(
            column,
            type="number" if role == "target" else types.get(column.name, column.type),
            role=role,
            known=known.get(column.name),
            error=None,
            warnings=warnings_by_column.get(column.name, []),
        )

    panel = series.panel
    return replace(
        inspection,
        columns=list(map(as_trained, inspection.columns)),
        target=schema.target,
        warnings=series.data.warnings,
        forecast=SeriesReport(len(panel.keys), panel.step.describe(), **names_by_kind),
    )
