"""Take the training rows out of a model, so that it can be shown to people who may not see them."""

from dataclasses import replace

import numpy as np

from gbdt_core.data import Schema
from gbdt_core.errors import Notice
from gbdt_core.model.forecaster import Forecaster
from gbdt_core.model.model import Model


def without_rows(model: Model) -> Model:
    """Return a model that predicts the same, but holds no more of its table than that takes.

    It loses its sample of rows, its held-out targets, its trace, its profile, each column's
    extremes, each series' history, and the messages of its warnings.
    """
    warnings = [without_cells(notice) for notice in model.report.warnings]
    report = replace(model.report, held_out=None, trace=None, warnings=warnings)
    forecaster = None if model.forecaster is None else _without_history(model.forecaster)
    return replace(
        model,
        schema=_without_extremes(model.schema),
        report=report,
        background=None,
        profile=None,
        forecaster=forecaster,
    )


def without_cells(notice: Notice) -> Notice:
    """Return a training's warning with its code and its column, in words that quote no cell."""
    about = "" if notice.column is None else f' for the column "{notice.column}"'
    message = (
        f"Training gave the warning {notice.code}{about}. Its full text may quote the table, so "
        "only the trained model's own document has it."
    )
    return replace(notice, message=message)


def _without_history(forecaster: Forecaster) -> Forecaster:
    no_series = np.zeros(0, np.int64)
    return replace(
        forecaster,
        schema=_without_extremes(forecaster.schema),
        history=forecaster.history.recent(1, no_series),
        never_negative=forecaster.never_negative[no_series],
    )


def _without_extremes(schema: Schema) -> Schema:
    columns = tuple(replace(column, low=None, high=None) for column in schema.columns)
    return replace(schema, columns=columns)
