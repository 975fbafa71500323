"""What is stored of a forecast model beside its trees. Reading trusts nothing."""

from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from gbdt_core.compute.arrays import StoredFloats, StoredInts, StoredMatrix
from gbdt_core.data import Schema
from gbdt_core.errors import malformed
from gbdt_core.forecasting.calendar import LARGEST_NUMBER, Step
from gbdt_core.forecasting.examples import ExampleMaker
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.intervals import StepIntervals
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.panel import Panel
from gbdt_core.forecasting.reshaping import TableShape
from gbdt_core.model import Model
from gbdt_core.model.formats.importing import malformed_field
from gbdt_core.model.formats.stored import check_schema


def store_forecast_model(model: ForecastModel) -> dict[str, Any]:
    """Return all of a forecast model but its trees, as arrays and built-ins."""
    return {
        "schema": TypeAdapter(Schema).dump_python(model.schema, mode="json"),
        "series": list(model.series_names),
        "step": asdict(model.maker.step),
        "shape": model.shape and asdict(model.shape),
        "season": model.season,
        "is_fixed": model.maker.is_fixed.tolist(),
        "widths": model.intervals.widths,
        "ratios": model.intervals.ratios,
        "history": _store_history(model.history),
    }


def restore_forecast_model(model: Model, stored: object) -> ForecastModel:
    """Join the trees to what `store_forecast_model` returned, or raise a `GBDTError`."""
    try:
        return _StoredForecastModel.model_validate(stored).build(model)
    except ValidationError as error:
        raise malformed_field(error) from None


def _store_history(history: History) -> dict[str, Any] | None:
    """Return a history's stored form, which has the other columns only as they last were."""
    panel = history.panel
    if not panel.keys:
        return None
    return {
        "keys": [list(key) for key in panel.keys],
        "starts": panel.starts,
        "last_times": panel.last_times,
        "values": panel.values,
        "others": panel.others[panel.last_cells],
        "never_negative": history.never_negative.tolist(),
    }


# The stored form, field by field. Each `build` checks what the fields' types cannot.


class _StoredHistory(BaseModel):
    keys: list[tuple[str, ...]]
    starts: StoredInts
    last_times: StoredFloats
    values: StoredFloats
    others: StoredMatrix
    never_negative: list[bool]

    def build(self, step: Step, n_names: int, n_others: int) -> History:
        is_sound = (
            self._has_shapes(n_names, n_others) and self._has_cells() and self._has_times(step)
        )
        if not is_sound:
            raise malformed("its history does not fit its series")
        others = np.full((len(self.values), n_others), np.nan)
        others[self.starts[1:] - 1] = self.others
        panel = Panel(step, self.keys, self.starts, self.last_times, self.values, others)
        return History(panel, np.array(self.never_negative, bool))

    def _has_shapes(self, n_names: int, n_others: int) -> bool:
        """Say whether each field has one entry for each series, and the series all differ."""
        n_series = len(self.keys)
        return (
            len(set(self.keys)) == n_series
            and all(len(key) == n_names for key in self.keys)
            and len(self.starts) == n_series + 1
            and len(self.last_times) == n_series
            and len(self.never_negative) == n_series
            and self.others.shape == (n_series, n_others)
        )

    def _has_cells(self) -> bool:
        """Say whether the series share out all the cells, and each one ends in a value."""
        starts = self.starts
        return bool(
            starts[0] == 0
            and starts[-1] == len(self.values)
            and (starts[1:] > starts[:-1]).all()
            and np.isfinite(self.values[starts[1:] - 1]).all()
        )

    def _has_times(self, step: Step) -> bool:
        """Say whether the times are small enough to be counted on from."""
        latest = LARGEST_NUMBER if step.unit == "number" else 1e12
        return bool((np.abs(self.last_times) < latest).all() and step.size < latest)


class _StoredForecastModel(BaseModel):
    schema_: Schema = Field(alias="schema")
    series: tuple[str, ...]
    step: Step
    shape: TableShape | None = None
    season: Annotated[int, Field(ge=1, le=1_000)]
    is_fixed: list[bool]
    widths: StoredFloats
    ratios: StoredFloats
    history: _StoredHistory | None  # None if it was taken out of an export

    def build(self, model: Model) -> ForecastModel:
        maker = self._maker(model)
        n_others = len(maker.others)
        if self.history is None:
            history = History.empty(self.step, n_others)
        else:
            history = self.history.build(self.step, len(self.series), n_others)
        horizon = len(self.widths)
        return ForecastModel(
            model, maker, self.series, horizon, history, self._intervals(), self.shape
        )

    def _maker(self, model: Model) -> ExampleMaker:
        check_schema(self.schema_)
        columns = self.schema_.columns
        maker = ExampleMaker(self.schema_, self.step, self.season, np.array(self.is_fixed, bool))
        fits = (
            len(columns) == 1 + len(self.is_fixed)
            and all(column.type != "text" for column in columns)
            and maker.columns() == model.schema.columns
        )
        if not fits:
            raise malformed("its forecast does not fit its columns")
        return maker

    def _intervals(self) -> StepIntervals:
        for sizes in (self.widths, self.ratios):
            if not (len(sizes) and np.isfinite(sizes).all()):
                raise malformed("its intervals are not numbers")
        return StepIntervals(self.widths, self.ratios)
