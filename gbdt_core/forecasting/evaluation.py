"""Measure a forecast model on a table of later, true values."""

from typing import Any

from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Table, Targets
from gbdt_core.data.table.cells import distinct_texts, shown
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.metrics import forecast_metrics
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.planning import plan_evaluation
from gbdt_core.metrics.registry import MASE
from gbdt_core.model.evaluate import Scored


def score_forecast(model: ForecastModel, table: Table, n_threads: int = 1) -> Scored:
    """Forecast the values that a table holds, so that `measure` can compare the two."""
    forecast, actual = plan_evaluation(model, table)
    predicted = forecast.fields(n_threads=n_threads)["predictions"]
    examples = forecast.examples

    def segments(name: str) -> tuple[list[str], Ints]:
        places = forecast.places()
        if name not in places:
            message = (
                f"by is {shown(name)}, but a forecast is divided by its series or its time only."
            )
            raise GBDTError("invalid_option", message)
        return distinct_texts(places[name])

    def metrics(rows: Ints) -> dict[str, Any]:
        return forecast_metrics(examples.take(rows), actual[rows], predicted[rows])

    targets = Targets(actual, group=examples.series)
    return Scored(model.model, targets, None, metrics, segments, forecast.warnings, MASE.name)
