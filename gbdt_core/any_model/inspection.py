"""Report how a training of either kind would read a table."""

from gbdt_core.any_model.training import asks_for_forecast
from gbdt_core.data import Table, TableOptions
from gbdt_core.forecasting.inspection import inspect_series
from gbdt_core.limits import Limits
from gbdt_core.training import inspection


def inspect(table: Table, options: TableOptions, limits: Limits) -> inspection.Inspection:
    """Describe every column of a table, as the training that the options ask for would read it."""
    if asks_for_forecast(options):
        return inspect_series(table, options, limits)
    return inspection.inspect(table, options, limits)
