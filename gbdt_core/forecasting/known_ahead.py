"""Check that the steps to forecast have the columns that are known ahead, and no others."""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Table
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.forecast import Forecast
from gbdt_core.forecasting.model import ForecastModel


def refuse_past_only(model: ForecastModel, others: Floats) -> None:
    """Refuse future values [step, other column] that the model would leave unread."""
    for position in model.maker.others.past_only:
        if not np.isnan(others[:, position]).all():
            name = model.maker.others.columns[position].name
            message = (
                f"The steps to forecast have values of {shown(name)}, but the model reads that "
                "only in the past. Leave it blank there, or train with it in known_ahead."
            )
            raise GBDTError("not_known_ahead", message, name)


def check_known_ahead(forecast: Forecast, table: Table | None, has_rows: bool) -> list[Notice]:
    """Refuse steps that lack a column that is known ahead, or else return any warnings of them.

    `has_rows` says whether each step has a row: in the `table`, or else in the training table.
    """
    others = forecast.model.maker.others
    if table is not None and others.known_ahead:
        table = forecast.model.reader.long_table(table)
    warned_of = {notice.column for notice in forecast.warnings}
    notices = []
    for position in others.known_ahead:
        column = others.columns[position]
        is_missing = np.isnan(forecast.others[:, position])
        is_sent = has_rows and (table is None or table.locate([column.name]) != [None])
        # A level that training did not see is encoded as a blank is, and has its own warning.
        has_new_level = column.type == "category" and column.name in warned_of
        if not is_missing.any() or (is_sent and (column.has_missing or has_new_level)):
            continue
        problem = f"{is_missing.sum():,} of the steps to forecast lack {shown(column.name)}"
        remedy = "Send those steps as rows that have it, and no target."
        if forecast.model.insists_on_known_ahead:
            message = f"{problem}, which the model takes to be known ahead. {remedy}"
            raise GBDTError("missing_column", message, column.name)
        message = f"{problem}, so it counts as missing. {remedy}"
        notices.append(Notice("absent_column", column.name, message))
    return notices
