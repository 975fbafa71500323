"""The options and the answers of `POST /models/{id}/forecast`, and a forecast's explanation."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from app.cache import LoadedModel
from app.requests.bodies import Upload
from app.scoring.explain import ExplainOptions, check_size
from app.scoring.predict import n_contributions
from app.scoring.table_writers import table_response
from app.scoring.writers import (
    WARNING_HEADER,
    check_answer_size,
    json_response,
    plain_frame,
    rows_per_chunk,
    text_budget,
    warning_header,
)
from gbdt_core.data.schema import Label
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.forecast import Forecast
from gbdt_core.forecasting.planning import plan_forecast
from gbdt_core.limits import Limits, excess_length
from gbdt_core.model.explain.effects import Explanation
from gbdt_core.params import Probability

_VALUES_A_STEP = 4  # that an answer holds beside the contributions


class _Steps(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    horizon: int | None = Field(None, ge=1, description="Steps ahead, up to the trained number.")
    series_ids: list[Label | list[Label]] | None = Field(
        None, description="Only these series. One that several columns name is a list."
    )


class ForecastOptions(_Steps):
    """The options of a forecast."""

    interval: float | None = Field(None, gt=0, lt=1, description="A coverage, such as 0.9.")
    quantiles: list[Probability] | None = Field(
        None, min_length=1, max_length=99, description="Levels of quantiles, such as 0.1 and 0.9."
    )
    contributions: Literal["trees", "none"] | None = Field(
        None,
        description="Each tree's contribution. By default, JSON has them up to a million values.",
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
    options = upload.options
    if media_type:
        forecast = _planned(loaded, upload, limits, n_json_values=0)
        frames = _frames(forecast, options, threads)
        return _with_warnings(table_response(media_type, frames, options.escape, limits), forecast)

    values_a_step = _VALUES_A_STEP + len(options.quantiles or ())
    forecast = _planned(loaded, upload, limits, values_a_step)
    n_possible = len(forecast) * forecast.trees.forest.n_trees
    n_sent = n_contributions(n_possible, options.contributions, forecast.warnings)
    n_values = values_a_step * len(forecast) + (n_sent or 0)
    check_answer_size(n_values, limits)
    fields = forecast.fields(options.interval, n_sent is not None, threads, options.quantiles)
    answer = {"model_id": loaded.id, **fields}
    if options.history:
        answer["history"] = forecast.history(options.history)
    return json_response(answer, n_values)


def _frames(forecast: Forecast, options: ForecastOptions, threads: int) -> Iterator[pl.DataFrame]:
    """Yield the answer as a table in chunks. Without steps, one empty chunk gives the header."""
    with_contributions = options.contributions == "trees"
    n_tree_columns = forecast.trees.forest.n_trees if with_contributions else 0
    chunk_size = rows_per_chunk(_VALUES_A_STEP + len(options.quantiles or ()) + n_tree_columns)
    for start in range(0, max(len(forecast), 1), chunk_size):
        chunk = forecast.take(slice(start, start + chunk_size))
        fields = chunk.fields(options.interval, with_contributions, threads, options.quantiles)
        yield plain_frame(chunk.columns(fields, options.quantiles))


def forecast_explanation(
    loaded: LoadedModel,
    upload: Upload[ForecastExplainOptions],
    media_type: str | None,
    limits: Limits,
    threads: int,
) -> Response:
    """Explain a forecast in the target's units. Its `offsets` and `values` add up to it."""
    options = upload.options
    forecast = _planned(loaded, upload, limits, 0 if media_type else _VALUES_A_STEP)
    for name in ("keep", "paths", "staged"):
        if getattr(options, name):
            raise GBDTError("invalid_option", f"{name} does not apply to a forecast. Leave it out.")
    n_values = check_size(forecast.trees, options, len(forecast), limits)
    fields = forecast.fields(n_threads=threads)
    explanation, offsets = forecast.explain(threads)
    names = [column.name for column in forecast.trees.schema.columns]

    if media_type:
        columns = forecast.columns(fields) | {"offset": offsets}
        frame = plain_frame(columns | _effect_columns(explanation, names, options))
        return _with_warnings(table_response(media_type, [frame], options.escape, limits), forecast)

    answer = {key: fields[key] for key in ("series", "times", "predictions", "warnings")}
    answer |= {
        "model_id": loaded.id,
        "probabilities": None,
        "classes": None,
        "link": "identity",
        "features": names,
        "expected_value": 0.0,
        "offsets": offsets,
        "values": explanation.effects[:, 0],
    }
    if options.top:
        text_budget(limits).spend(len(forecast) * options.top * max(map(excess_length, names)))
        answer["reasons"] = explanation.reasons(options.top, options.direction)
    return json_response(answer, n_values)


def _effect_columns(
    explanation: Explanation, names: list[str], options: ExplainOptions
) -> dict[str, Any]:
    """Return a table's columns of reasons, if any are asked for, and of effects."""
    columns = {}
    if options.top:
        positions = explanation.largest(options.top, options.direction)
        reasons = np.array([*names, None], object)[positions]
        for rank, cells in enumerate(reasons.T, start=1):
            columns[f"reason_{rank}"] = cells
    for name, effects in zip(names, explanation.effects[:, 0].T, strict=True):
        columns[f"effect_{name}"] = effects
    return columns


def _planned(
    loaded: LoadedModel, upload: Upload[Any], limits: Limits, n_json_values: int
) -> Forecast:
    """Return the steps that a request asks for. It need not hold a table.

    An answer in JSON will have at least `n_json_values` for each step.
    """

    def check_steps(n_steps: int) -> None:
        check_answer_size(n_steps * n_json_values, limits)

    options = upload.options
    table = upload.table()
    table.check_size(limits)
    sent = table if table.names else None
    model = loaded.forecast_model()
    return plan_forecast(model, sent, options.horizon, options.series_ids, limits, check_steps)


def _with_warnings(response: Response, forecast: Forecast) -> Response:
    for notice in forecast.warnings[:10]:
        response.headers.append(WARNING_HEADER, warning_header(notice))
    return response
