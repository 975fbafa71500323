"""What is stored of a forecast model beside its trees. Reading trusts nothing."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from gbdt_core.compute.arrays import Floats, Ints, StoredFloats, StoredInts, StoredMatrix
from gbdt_core.data import Schema
from gbdt_core.errors import malformed
from gbdt_core.forecasting.calendar import LARGEST_NUMBER, Step
from gbdt_core.forecasting.examples import ExampleMaker
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.holidays import Holidays
from gbdt_core.forecasting.intervals import ForecastIntervals, StepIntervals
from gbdt_core.forecasting.model import ForecastModel, Steps
from gbdt_core.forecasting.other_columns import RECENT_STEPS
from gbdt_core.forecasting.panel import Panel
from gbdt_core.forecasting.reshaping import TableShape
from gbdt_core.model import Model
from gbdt_core.model.formats.importing import malformed_field
from gbdt_core.model.formats.stored import StoredIntervals, check_schema, store_intervals


def store_forecast_model(model: ForecastModel) -> dict[str, Any]:
    """Return all of a forecast model but its trees, as arrays and built-ins."""
    maker = model.maker
    return {
        "schema": TypeAdapter(Schema).dump_python(model.schema, mode="json"),
        "series": list(model.series_names),
        "step": asdict(model.maker.step),
        "shape": model.shape and asdict(model.shape),
        "season": model.season,
        "is_fixed": model.maker.is_fixed.tolist(),
        "leads": maker.leads.tolist(),
        "holidays": maker.holidays and asdict(maker.holidays),
        "reads_year": maker.reads_year,
        "inputs_version": maker.format_version,
        "horizon": model.horizon,
        **_store_intervals(model.intervals),
        "gaps": model.gaps,
        "least_history": model.least_history,
        "history": _store_history(model),
    }


def restore_forecast_model(model: Model, stored: object) -> ForecastModel:
    """Join the trees to what `store_forecast_model` returned, or raise a `GBDTError`."""
    try:
        return _StoredForecastModel.model_validate(stored).build(model)
    except ValidationError as error:
        raise malformed_field(error) from None


def _store_intervals(intervals: ForecastIntervals | StepIntervals) -> dict[str, Any]:
    if isinstance(intervals, StepIntervals):
        return {"widths": intervals.widths, "ratios": intervals.ratios}
    return {
        "intervals": store_intervals(intervals.intervals),
        "ratios": intervals.signed_ratios,
        "are_counts": intervals.are_counts,
    }


def _store_history(model: ForecastModel) -> dict[str, Any] | None:
    """Return a history's stored form, which has the other columns only as far as they are read."""
    history = model.history
    panel = history.panel
    if not panel.keys:
        return None
    return {
        "keys": [list(key) for key in panel.keys],
        "starts": panel.starts,
        "last_times": panel.last_times,
        "values": panel.values,
        "others": panel.others[panel.last_cells],
        "recent_others": _recent_others(panel, model.maker),
        "naive_errors": model.naive_errors,
        "future": model.future and model.future._asdict(),
        "never_negative": history.never_negative.tolist(),
    }


def _recent_others(panel: Panel, maker: ExampleMaker) -> Floats | None:
    """Return the columns that are not fixed [recent cell, column], or None if all are."""
    if maker.is_fixed.all():
        return None
    return panel.others[np.ix_(_recent_cells(panel.starts), ~maker.is_fixed)]


def _recent_cells(starts: Ints) -> Ints:
    """Return the last `RECENT_STEPS` cells of each series."""
    ends = np.repeat(starts[1:], np.diff(starts))
    return np.flatnonzero(ends - np.arange(starts[-1]) <= RECENT_STEPS)


# The stored form, field by field. Each `build` checks what the fields' types cannot.


class _StoredSteps(BaseModel):
    series: StoredInts
    ahead: StoredInts
    others: StoredMatrix

    def build(self, panel: Panel, horizon: int) -> Steps:
        is_sound = (
            self.others.shape == (len(self.series), panel.others.shape[1])
            and len(self.ahead) == len(self.series)
            and ((self.series >= 0) & (self.series < len(panel.keys))).all()
            and ((self.ahead >= 1) & (self.ahead <= horizon)).all()
        )
        if not is_sound:
            raise malformed("its future rows do not fit its series")
        return Steps(self.series, self.ahead, self.others)


class _StoredHistory(BaseModel):
    keys: list[tuple[str, ...]]
    starts: StoredInts
    last_times: StoredFloats
    values: StoredFloats
    others: StoredMatrix
    recent_others: StoredMatrix | None = None
    naive_errors: StoredFloats | None = None
    future: _StoredSteps | None = None
    never_negative: list[bool]

    def build(self, maker: ExampleMaker, n_names: int) -> History:
        step = maker.step
        n_others = len(maker.is_fixed)
        is_sound = (
            self._has_shapes(n_names, n_others) and self._has_cells() and self._has_times(step)
        )
        if not is_sound:
            raise malformed("its history does not fit its series")
        others = np.full((len(self.values), n_others), np.nan)
        others[self.starts[1:] - 1] = self.others
        if self.recent_others is not None:
            recent = _recent_cells(self.starts)[:, None], np.flatnonzero(~maker.is_fixed)
            if others[recent].shape != self.recent_others.shape:
                raise malformed("its history does not fit its columns")
            others[recent] = self.recent_others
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
            and (self.naive_errors is None or len(self.naive_errors) == n_series)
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
    ratios: StoredFloats
    widths: StoredFloats | None = None  # only with the intervals of format version 2
    # The defaults of these are what a model of format version 2 means.
    leads: list[Annotated[int, Field(ge=0, le=RECENT_STEPS)]] | None = None
    holidays: Holidays | None = None
    reads_year: bool = True
    inputs_version: Literal[2, 3] = 2
    horizon: Annotated[int, Field(ge=1, le=10_000)] | None = None
    intervals: StoredIntervals | None = None
    are_counts: bool = False
    gaps: Literal["zero", "missing"] = "missing"
    least_history: Annotated[int, Field(ge=2, le=100)] = 2
    history: _StoredHistory | None  # None if it was taken out of an export

    def build(self, model: Model) -> ForecastModel:
        maker = self._maker(model)
        n_others = len(maker.is_fixed)
        if self.history is None:
            history = History.empty(self.step, n_others)
        else:
            history = self.history.build(maker, len(self.series))
        future = self.history.future if self.history else None
        horizon = self.horizon if self.widths is None else len(self.widths)
        if not horizon:
            raise malformed("it has no horizon")
        return ForecastModel(
            model=model,
            maker=maker,
            series_names=self.series,
            horizon=horizon,
            history=history,
            intervals=self._intervals(model),
            shape=self.shape,
            gaps=self.gaps,
            least_history=self.least_history,
            naive_errors=self.history.naive_errors if self.history else None,
            future=future.build(history.panel, horizon) if future else None,
        )

    def _maker(self, model: Model) -> ExampleMaker:
        check_schema(self.schema_)
        columns = self.schema_.columns
        is_fixed = np.array(self.is_fixed, bool)
        leads = np.array(self.leads or [0] * len(is_fixed), np.int64)
        maker = ExampleMaker(
            self.schema_,
            self.step,
            self.season,
            is_fixed,
            leads,
            self.holidays,
            self.reads_year,
            self.inputs_version,
        )
        fits = (
            len(columns) - 1 == len(is_fixed) == len(leads)
            and all(column.type != "text" for column in columns)
            and maker.columns() == model.schema.columns
        )
        if not fits:
            raise malformed("its forecast does not fit its columns")
        return maker

    def _intervals(self, model: Model) -> ForecastIntervals | StepIntervals:
        sizes = self.intervals.ratios if self.intervals else self.widths
        for numbers in (sizes, self.ratios):
            if numbers is None or not (len(numbers) and np.isfinite(numbers).all()):
                raise malformed("its intervals are not numbers")
        if self.intervals is None:
            return StepIntervals(np.asarray(self.widths), self.ratios)
        intervals = self.intervals.build(model.schema.columns)
        return ForecastIntervals(intervals, self.ratios, self.are_counts)
