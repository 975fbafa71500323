"""Measure either kind of model on a labelled table."""

from typing import Any

from gbdt_core.any_model import AnyModel
from gbdt_core.capabilities import check_task
from gbdt_core.data import Table
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting import ForecastModel
from gbdt_core.forecasting.evaluation import score_forecast
from gbdt_core.model import Model
from gbdt_core.model.evaluate import evaluate as evaluate_rows
from gbdt_core.model.evaluate import measure


def evaluate(
    model: AnyModel,
    table: Table,
    against: AnyModel | None = None,
    *,
    drop_missing_target: bool = False,
    by: str | None = None,
    threshold: float | None = None,
) -> dict[str, Any]:
    """Return the metrics on a table that holds the target, compared with those of `against`.

    `by` names a column, for each of whose segments the metrics are given too. A `threshold` takes
    the place of this model's own.
    """
    if isinstance(model, Model) and isinstance(against, Model | None):
        return evaluate_rows(
            model,
            table,
            against,
            drop_missing_target=drop_missing_target,
            by=by,
            threshold=threshold,
        )
    if isinstance(model, ForecastModel) and isinstance(against, ForecastModel | None):
        if threshold is not None:
            check_task("forecast", ["threshold"])
        ours = score_forecast(model, table)
        theirs = None if against is None else score_forecast(against, table)
        return measure(ours, theirs, by)
    raise GBDTError(
        "incomparable_models",
        "Only one of the two is a forecast model. Name a model of the same task in against.",
    )
