"""The options and the answers of `POST /models/{id}/forecast`, and a forecast's explanation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from app.cache import LoadedModel
from app.requests.bodies import Upload
from app.scoring.explain import ExplainOptions, check_size
from app.scoring.predict import n_contributions
from app.scoring.writers import (
    WARNING_HEADER,
    check_answer_size,
    json_response,
    plain_frame,
    rows_per_chunk,
    table_response,
    text_budget,
    warning_header,
)
from gbdt_core.data.schema import Label
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.forecast import Forecast, plan_forecast
from gbdt_core.forecasting.lags import N_LEVELS
from gbdt_core.limits import Limits, excess_length
from gbdt_core.model.explain import explain_rows


class _Steps(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    horizon: int | None = Field(None, ge=1, description="Steps ahead, up to the trained number.")
    series_ids: list[Label | list[Label]] | None = Field(
        None, description="Only these series. One that several columns name is a list."
    )


class ForecastOptions(_Steps):
    """The options of a forecast."""

    interval: float | None = Field(None, gt=0, lt=1, description="A coverage, such as 0.9.")
    contributions: Literal["trees", "none"] | None = Field(
        None, description="Each tree's part. If left out: in JSON answers of a million at most."
    )
    history: int | None = Field(
        None, ge=1, description="Add each series' last values, so many at most."
    )
    escape: bool = Field(
        True, description="In CSV, put an apostrophe before text that a spreadsheet would run."
    )


class ForecastExplainOptions(ExplainOptions, _Steps):
    """The options of an explanation of a forecast."""


def forecast_response(
    loaded: LoadedModel,
    upload: Upload[ForecastOptions],
    media_type: str | None,
    limits: Limits,
    threads: int,
) -> Response:
    """Forecast, and answer with a table of `media_type`, or with JSON if that is None."""
    options, forecast = upload.options, _planned(loaded, upload, limits)
    n_rows, n_trees = len(forecast.examples.steps), loaded.model.forest.n_trees
    if media_type:
        frames = _frames(forecast, options, threads)
        return _with_warnings(table_response(media_type, frames, options.escape, limits), forecast)
    n_parts = n_contributions(n_rows * n_trees, options.contributions, forecast.warnings)
    check_answer_size(4 * n_rows + (n_parts or 0), limits)
    answer = {
        "model_id": loaded.id,
        **forecast.fields(options.interval, n_parts is not None, threads),
    }
    if options.history:
        answer["history"] = forecast.history(options.history)
    return json_response(answer, 4 * n_rows + (n_parts or 0))


def _frames(forecast: Forecast, options: ForecastOptions, threads: int) -> Iterator[pl.DataFrame]:
    with_parts, n_rows = options.contributions == "trees", len(forecast.examples.steps)
    step = rows_per_chunk(4 + with_parts * forecast.model.model.forest.n_trees)
    for start in range(0, max(n_rows, 1), step):
        rows = np.arange(start, min(start + step, n_rows))
        part = replace(
            forecast,
            examples=forecast.examples.take(rows),
            never_negative=forecast.never_negative[rows],
        )
        yield plain_frame(part.columns(part.fields(options.interval, with_parts, threads)))


def forecast_explanation(
    loaded: LoadedModel,
    upload: Upload[ForecastExplainOptions],
    media_type: str | None,
    limits: Limits,
    threads: int,
) -> Response:
    """Explain a forecast in the target's units. Its `offsets` and `values` add up to it."""
    options, forecast, model = upload.options, _planned(loaded, upload, limits), loaded.model
    if refused := [name for name in ("keep", "paths", "staged") if getattr(options, name)]:
        raise GBDTError(
            "invalid_option", f"{refused[0]} does not apply to a forecast. Leave it out."
        )
    lags, names = forecast.examples.lags, [column.name for column in model.schema.columns]
    n_values = check_size(model, options, len(lags.scales), limits)
    result, fields = explain_rows(model, forecast.rows, threads), forecast.fields(n_threads=threads)
    levels = result.rows.values[:, :N_LEVELS]  # reasons show these as values of the series
    levels[:] = levels * np.where(lags.scales > 0, lags.scales, 1)[:, None] + lags.offsets[:, None]
    result = replace(result, effects=result.effects * lags.scales[:, None, None])
    offsets, effects = lags.offsets + result.expected_value[0] * lags.scales, result.effects[:, 0]
    if media_type:
        columns = forecast.columns(fields) | {"offset": offsets}
        if options.top:
            largest = np.array([*names, None], object)[
                result.largest(options.top, options.direction)
            ]
            columns |= ((f"reason_{k}", each) for k, each in enumerate(largest.T, start=1))
        columns |= ((f"effect_{name}", each) for name, each in zip(names, effects.T, strict=True))
        return _with_warnings(
            table_response(media_type, [plain_frame(columns)], options.escape, limits), forecast
        )
    answer = {key: fields[key] for key in ("series", "times", "predictions", "warnings")}
    answer |= {"model_id": loaded.id, "probabilities": None, "classes": None, "link": "identity"}
    answer |= {"features": names, "expected_value": 0.0, "offsets": offsets, "values": effects}
    if options.top:
        text_budget(limits).spend(len(effects) * options.top * max(map(excess_length, names)))
        answer["reasons"] = result.reasons(options.top, options.direction)
    return json_response(answer, n_values)


def _planned(loaded: LoadedModel, upload: Upload[Any], limits: Limits) -> Forecast:
    table, options = upload.table(), upload.options
    table.check_size(limits)
    return plan_forecast(
        loaded.forecast_model(),
        table if table.names else None,
        options.horizon,
        options.series_ids,
        limits,
    )


def _with_warnings(response: Response, forecast: Forecast) -> Response:
    for notice in forecast.warnings[:10]:
        response.headers.append(WARNING_HEADER, warning_header(notice))
    return response
