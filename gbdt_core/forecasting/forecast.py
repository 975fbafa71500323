"""Forecast with a model: choose the steps, score them, and measure the result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Encoded, Table
from gbdt_core.data.table.cells import shown, text_of
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.examples import Examples, Forecaster
from gbdt_core.forecasting.lags import history_needed
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.panel import Key, Panel, SeriesRows
from gbdt_core.limits import DEFAULT_LIMITS, Limits

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True, eq=False)
class Forecast:
    """Steps that a model is to forecast, ordered by series and then by time."""

    model: ForecastModel
    examples: Examples
    never_negative: Bools  # [example]
    warnings: list[Notice]

    @property
    def rows(self) -> Encoded:
        """The examples as the model's trees read them."""
        return Encoded(self.examples.lags.inputs)

    @property
    def offsets(self) -> Floats:
        """What each forecast holds before any tree."""
        lags = self.examples.lags
        return lags.offsets + float(self.model.model.forest.base[0]) * lags.scales

    def places(self) -> dict[str, list[Any]]:
        """Return the series and the time of each step, by the names of their columns."""
        forecaster, panel = self.model.forecaster, self.examples.panel
        series, names = (
            panel.series_of(self.examples.origins).tolist(),
            list(map(self._names, panel.keys)),
        )
        columns = {
            name: [names[each][k] for each in series] for k, name in enumerate(forecaster.series)
        }
        return columns | {forecaster.time: panel.step.show(self.examples.times)}

    def fields(
        self, interval: float | None = None, contributions: bool = False, n_threads: int = 1
    ) -> dict[str, Any]:
        """Return the fields of a JSON answer."""
        forecaster, lags = self.model.forecaster, self.examples.lags
        rows = Encoded(lags.inputs)
        raw, parts = self.model.model.predictor.score(rows, None, contributions, n_threads)
        values, bounds = lags.offsets + raw[:, 0] * lags.scales, None
        floor = np.where(self.never_negative, 0.0, -np.inf)
        if interval is not None:
            ratio = np.interp(
                interval, np.linspace(0, 1, len(forecaster.ratios)), forecaster.ratios
            )
            margin = ratio * forecaster.widths[self.examples.steps - 1] * lags.scales
            bounds = np.maximum([values - margin, values + margin], floor).T
        *names, times = self.places().values()
        series: list[Any] = (
            names[0]
            if len(names) == 1
            else list(map(list, zip(*names, strict=True))) or [None] * len(times)
        )
        return {
            "series": series,
            "times": times,
            "predictions": np.maximum(values, floor),
            "intervals": bounds,
            "base_value": 0.0,
            "offsets": self.offsets,
            "contributions": None if parts is None else parts[:, 0] * lags.scales[:, None],
            "warnings": self.warnings,
        }

    def history(self, n_steps: int) -> dict[str, Any]:
        """Return the last known `values` of the series, with their `series` and `times`."""
        panel = self.examples.panel
        rows = panel.recent(n_steps, np.unique(panel.series_of(self.examples.origins))).rows()
        names = [self._names(key) for key in rows.keys]
        series = [
            names[k][0] if len(names[k]) == 1 else names[k] or None for k in rows.series.tolist()
        ]
        return {"series": series, "times": panel.step.show(rows.times), "values": rows.values}

    def _names(self, key: Key) -> list[Any]:
        """Return the cells that name a series. A column of whole numbers gives numbers."""
        return [
            int(text) if is_whole else text
            for text, is_whole in zip(key, self._are_whole, strict=True)
        ]

    @cached_property
    def _are_whole(self) -> list[bool]:
        keys = [*self.examples.panel.keys, *self.model.forecaster.history.keys]
        return [all(map(_WHOLE.fullmatch, texts)) for texts in zip(*keys, strict=True)]

    def columns(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Return the result of `fields` as the named columns of a table."""
        columns: dict[str, Any] = {"prediction": fields["predictions"]}
        if fields["intervals"] is not None:
            columns["low"], columns["high"] = fields["intervals"].T
        if fields["contributions"] is not None:
            columns["offset"] = fields["offsets"]
            columns |= ((f"tree_{k}", part) for k, part in enumerate(fields["contributions"].T))
        places = self.places()
        return places | {name + "_" * (name in places): each for name, each in columns.items()}


def plan_forecast(
    model: ForecastModel,
    table: Table | None = None,
    horizon: int | None = None,
    series_ids: Sequence[Any] | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Forecast:
    """Choose the steps to forecast: a table's rows without a value, or else the next `horizon`."""
    forecaster = model.forecaster
    if horizon is not None and not 0 < horizon <= forecaster.horizon:
        message = (
            f"horizon is {horizon}, but the model looks 1 to {forecaster.horizon} steps ahead."
        )
        raise GBDTError("invalid_option", f"{message} Ask for fewer, or train with more.")
    horizon, warnings = horizon or forecaster.horizon, list[Notice]()
    panel, never_negative = forecaster.history, forecaster.never_negative
    if table is None and not panel.keys:
        message = (
            "The model holds no history, since it was exported without with_rows=true. Send each "
            "series' earlier rows as a table, or export and import it again with that option."
        )
        raise GBDTError("needs_rows", message)
    if table is None:
        asked = panel.recent(1).rows().take(np.zeros(0, np.int64))
    else:
        rows, warnings = forecaster.read(table)
        panel, never_negative = _with_newer(forecaster, rows)
        asked = _steps_asked(rows, panel, horizon)
    wanted = _wanted(panel.keys, series_ids)
    asked, others = asked.take(np.isin(asked.series, wanted)), np.setdiff1d(wanted, asked.series)
    limits.check_shape(len(others) * horizon, len(model.model.schema.columns))
    series = np.append(asked.series, np.repeat(others, horizon))
    steps = np.append(asked.values, np.tile(np.arange(1, horizon + 1), len(others))).astype(
        np.int64
    )
    ahead = np.pad(asked.others, ((0, len(others) * horizon), (0, 0)), constant_values=np.nan)
    order = np.lexsort((steps, series))
    examples = forecaster.examples(
        panel, panel.starts[series[order] + 1] - 1, steps[order], ahead[order]
    )
    return Forecast(
        model, examples, never_negative[series[order]], warnings + _unknown_ahead(forecaster, ahead)
    )


def plan_evaluation(model: ForecastModel, table: Table) -> tuple[Forecast, Floats]:
    """Choose the steps of a table to measure a model on, and return their true values too.

    Those are the rows after the model's own history, forecast a `horizon` at a time. Of a series
    that has none, or is new, they are its last `horizon` steps.
    """
    forecaster, horizon = model.forecaster, model.forecaster.horizon
    rows, warnings = forecaster.read(table)
    panel, never_negative = _with_newer(forecaster, rows)
    ends = dict(zip(forecaster.history.keys, forecaster.history.last_times.tolist(), strict=True))
    known_until = np.array(
        [ends.get(key, last) for key, last in zip(panel.keys, panel.last_times, strict=True)]
    )
    n_steps = panel.step.count(known_until, panel.last_times).round().astype(np.int64)
    firsts = np.maximum(
        panel.starts[1:] - np.where(n_steps > 0, n_steps, horizon), panel.starts[:-1] + 1
    )
    known = np.flatnonzero(~np.isnan(panel.values))
    cells = known[known >= firsts[panel.series_of(known)]]
    origins = cells - 1 - (cells - firsts[panel.series_of(cells)]) % horizon
    origins = known[np.searchsorted(known, origins, "right") - 1]
    cells, origins = cells[cells - origins <= horizon], origins[cells - origins <= horizon]
    if not len(cells):
        message = (
            f"The table has no values of {shown(model.schema.target.name)} to compare with. Add "
            "some."
        )
        raise GBDTError("invalid_target", message)
    examples = forecaster.examples(panel, origins, cells - origins, panel.others[cells])
    warnings += _unknown_ahead(forecaster, panel.others[cells])
    return Forecast(
        model, examples, never_negative[panel.series_of(cells)], warnings
    ), panel.values[cells]


def forecast_metrics(examples: Examples, actual: Floats, predicted: Floats) -> dict[str, Any]:
    """Return MASE, MAE and bias, by step ahead too, beside those of the seasonal naive forecast."""
    scales, steps = examples.lags.scales, examples.steps

    def measure(errors: Floats, rows: Bools | slice) -> dict[str, Any]:
        errors, sizes = errors[rows], scales[rows]
        mase = float((np.abs(errors[sizes > 0]) / sizes[sizes > 0]).mean()) if sizes.any() else None
        return {"mase": mase, "mae": float(np.abs(errors).mean()), "bias": float(errors.mean())}

    def with_steps(errors: Floats) -> dict[str, Any]:
        by_step = [{"step": h, **measure(errors, steps == h)} for h in np.unique(steps).tolist()]
        return measure(errors, slice(None)) | {"by_step": by_step}

    return with_steps(predicted - actual) | {"baseline": with_steps(examples.lags.naive - actual)}


def _with_newer(forecaster: Forecaster, rows: SeriesRows) -> tuple[Panel, Bools]:
    """Return the series of some rows, with the stored history that those rows do not replace."""
    history, step = forecaster.history, forecaster.history.step
    position = {key: k for k, key in enumerate(history.keys)}
    stored = np.array([position.get(key, -1) for key in rows.keys])
    old = history.recent(history_needed(step, forecaster.season), stored[stored >= 0]).rows()
    old, new = (
        replace(old, series=np.flatnonzero(stored >= 0)[old.series]),
        rows.take(~np.isnan(rows.values)),
    )
    if len(unknown := np.setdiff1d(rows.series, np.append(old.series, new.series))):
        problem = (
            "the model has no history of this series. Add its earlier rows, with their values."
        )
        raise rows.error("unknown_series", int(np.argmax(rows.series == unknown[0])), step, problem)
    names = ("series", "times", "values", "others")
    both = SeriesRows(
        rows.keys, *(np.concatenate([getattr(old, n), getattr(new, n)]) for n in names)
    )
    places = step.count(np.full(len(both.times), both.times.min()), both.times).round(3)
    order = np.lexsort((places, both.series))  # it is stable, so a newer row comes last
    is_replaced = (np.diff(both.series[order], append=-1) == 0) & (
        np.diff(places[order], append=0) == 0
    )
    panel = Panel.of(both.take(order[~is_replaced]), step)
    for j in np.flatnonzero(forecaster.is_fixed):  # newer rows need not repeat these
        panel.others[:, j] = np.repeat(
            np.fmax.reduceat(panel.others[:, j], panel.starts[:-1]), panel.lengths
        )
    lowest = np.fmin.reduceat(panel.values, panel.starts[:-1])
    return panel, (lowest >= 0) & np.append(forecaster.never_negative, True)[stored]


def _steps_asked(rows: SeriesRows, panel: Panel, horizon: int) -> SeriesRows:
    """Return the rows to forecast, with their steps ahead as values. An earlier blank is a gap."""
    has_value, latest = ~np.isnan(rows.values), np.full(len(rows.keys), -np.inf)
    np.maximum.at(latest, rows.series[has_value], rows.times[has_value])
    asked = rows.take(rows.times > latest[rows.series])
    steps = panel.step.count(panel.last_times[asked.series], asked.times)
    if (
        is_bad := (steps < 0.5) | (steps > horizon + 0.5) | (np.abs(steps - steps.round()) > 1e-3)
    ).any():
        row = int(is_bad.argmax())
        [last] = panel.step.show(panel.last_times[asked.series[row : row + 1]])
        problem = (
            f"this is {steps[row]:g} steps after the series' last value, at {last}, and the "
            "horizon "
            f"is 1 to {horizon}. Ask for those steps, or send the newer history too."
        )
        raise asked.error("beyond_horizon", row, panel.step, problem)
    return replace(asked, values=steps.round())


def _wanted(keys: list[Key], series_ids: Sequence[Any] | None) -> Ints:
    if series_ids is None:
        return np.arange(len(keys))
    position, found = {key: k for k, key in enumerate(keys)}, []
    for name in series_ids:
        key = tuple(map(text_of, name if isinstance(name, list | tuple) else [name]))
        if key not in position:
            message = (
                f"series_ids names {shown(name)}, which is no known series. Check it, or send its "
                "history."
            )
            raise GBDTError("unknown_series", message)
        found.append(position[key])
    return np.unique(np.array(found, np.int64))


def _unknown_ahead(forecaster: Forecaster, ahead: Floats) -> list[Notice]:
    """Warn of the columns that are known ahead in training, but not for these steps."""
    notices = []
    for j, column in enumerate(forecaster.schema.columns[1:]):
        n_missing = np.count_nonzero(np.isnan(ahead[:, j]))
        if (
            n_missing
            and not forecaster.is_fixed[j]
            and (n_missing == len(ahead) or not column.has_missing)
        ):
            message = (
                f"{n_missing:,} of the steps to forecast lack {shown(column.name)}, so it "
                "counts as "
                "missing. Send those steps as rows that have it, and no target."
            )
            notices.append(Notice("absent_column", column.name, message))
    return notices
