"""How a forecast model's own part is stored. As in `stored`, reading trusts nothing."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from gbdt_core.compute.arrays import StoredFloats, StoredInts, StoredMatrix
from gbdt_core.data import Column, Schema
from gbdt_core.errors import malformed
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.examples import Forecaster
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.panel import Panel
from gbdt_core.model import Model
from gbdt_core.model.formats.importing import malformed_field
from gbdt_core.model.formats.stored import check_schema


def store_forecast_model(model: ForecastModel) -> dict[str, Any]:
    """Return a forecaster as arrays and built-ins. The other columns are kept as they last were."""
    forecaster = model.forecaster
    history = forecaster.history
    return {
        "schema": TypeAdapter(Schema).dump_python(forecaster.schema, mode="json"),
        "series": list(forecaster.series),
        "step": asdict(history.step),
        "season": forecaster.season,
        "is_fixed": forecaster.is_fixed.tolist(),
        "widths": forecaster.widths,
        "ratios": forecaster.ratios,
        "history": {
            "keys": list(map(list, history.keys)),
            "starts": history.starts,
            "last_times": history.last_times,
            "values": history.values,
            "others": history.others[history.starts[1:] - 1],
            "never_negative": forecaster.never_negative.tolist(),
        }
        if history.keys
        else None,
    }


def restore_forecast_model(model: Model, stored: object) -> ForecastModel:
    """Join the trees to what `store_forecast_model` returned, or raise a `GBDTError`."""
    try:
        checked = StoredForecaster.model_validate(stored)
    except ValidationError as error:
        raise malformed_field(error) from None
    check_schema(checked.schema_)
    return ForecastModel(model, checked.build(model.schema.columns))


class _StoredHistory(BaseModel):
    keys: list[tuple[str, ...]]
    starts: StoredInts
    last_times: StoredFloats
    values: StoredFloats
    others: StoredMatrix
    never_negative: list[bool]

    def build(self, step: Step, n_names: int, n_others: int) -> Panel:
        n, starts = len(self.keys), self.starts
        latest = 1e100 if step.unit == "number" else 1e12
        if not (
            len(starts) - 1
            == len(self.last_times)
            == len(self.never_negative)
            == len(set(self.keys))
            == n
            and self.others.shape == (n, n_others)
            and all(len(key) == n_names for key in self.keys)
            and (starts[0], starts[-1]) == (0, len(self.values))
            and (starts[1:] > starts[:-1]).all()
            and np.isfinite(self.values[starts[1:] - 1]).all()
            and (np.abs(self.last_times) < latest).all()
            and step.size < latest
        ):
            raise malformed("its history does not fit its series")
        others = np.full((len(self.values), n_others), np.nan)
        others[starts[1:] - 1] = self.others
        return Panel(step, self.keys, starts, self.last_times, self.values, others)


class StoredForecaster(BaseModel):
    """The stored form of a `Forecaster`."""

    schema_: Schema = Field(alias="schema")
    series: tuple[str, ...]
    step: Step
    season: Annotated[int, Field(ge=1, le=1_000)]
    is_fixed: list[bool]
    widths: StoredFloats
    ratios: StoredFloats
    history: _StoredHistory | None  # None if it was taken out of an export

    def build(self, columns: Sequence[Column]) -> Forecaster:
        """Return the forecaster of a model that has these columns, or raise a `GBDTError`."""
        schema, n_others = self.schema_, len(self.is_fixed)
        sizes = np.append(self.widths, self.ratios)
        if len(schema.columns) != 1 + n_others or any(c.type == "text" for c in schema.columns):
            raise malformed("its forecast does not fit its columns")
        if not (len(self.widths) and len(self.ratios) and np.isfinite(sizes).all()):
            raise malformed("its intervals are not numbers")
        none = np.zeros(0)
        history = Panel(self.step, [], np.zeros(1, np.int64), none, none, np.zeros((0, n_others)))
        if self.history:
            history = self.history.build(self.step, len(self.series), n_others)
        floors = np.array(self.history.never_negative if self.history else [], bool)
        fixed, horizon = np.array(self.is_fixed, bool), len(self.widths)
        found = Forecaster(
            schema,
            self.series,
            self.season,
            horizon,
            fixed,
            history,
            floors,
            self.widths,
            self.ratios,
        )
        if found.columns() != list(columns):
            raise malformed("its forecast does not fit its columns")
        return found
