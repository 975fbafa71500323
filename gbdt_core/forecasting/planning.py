"""Choose the steps that a model forecasts: those that a caller asks for, or those to measure on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Table
from gbdt_core.data.dataset import absent_weights_warning
from gbdt_core.data.table.cells import shown, text_of
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.calendar import is_off_grid
from gbdt_core.forecasting.forecast import Forecast
from gbdt_core.forecasting.gaps import with_zeros
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.known_ahead import check_known_ahead, refuse_past_only
from gbdt_core.forecasting.model import ForecastModel, Steps
from gbdt_core.forecasting.months import weekdays_of
from gbdt_core.forecasting.panel import Key, Panel, SeriesRows
from gbdt_core.limits import DEFAULT_LIMITS, Limits


def plan_forecast(
    model: ForecastModel,
    table: Table | None = None,
    horizon: int | None = None,
    series_ids: Sequence[Any] | None = None,
    limits: Limits = DEFAULT_LIMITS,
    check_size: Callable[[int], None] | None = None,
) -> Forecast:
    """Choose the steps to forecast: a table's rows without a value, or else the next `horizon`.

    The table's rows with a value are newer history. `series_ids` keeps only those series.
    `check_size` gets the number of steps before they are laid out, and may refuse it.
    """
    horizon = _checked_horizon(model, horizon)
    n_others = len(model.maker.is_fixed)
    warnings: list[Notice] = []
    posted = None
    if table is None:
        history = _required_history(model)
        asked = _next_steps(np.zeros(0, np.int64), horizon, n_others)
        if model.future:
            asked = model.future.take(np.flatnonzero(model.future.ahead <= horizon))
    else:
        rows, warnings = model.reader.read(table, limits)
        history = _updated_history(model, rows, limits)
        posted = _rows_asked(rows)
        asked = _steps_of(posted, history.panel, horizon)
        refuse_past_only(model, asked.others)

    wanted = _wanted_series(history.panel.keys, series_ids)
    if model.maker.others.known_ahead and table is None and model.future and series_ids is None:
        wanted = np.unique(model.future.series)  # the others have ended
    asked = asked.take(np.flatnonzero(np.isin(asked.series, wanted)))
    without_steps = np.setdiff1d(wanted, asked.series)
    n_steps = len(asked.series) + len(without_steps) * horizon
    if check_size is not None:
        check_size(n_steps)
    _check_steps(n_steps, n_others, limits)
    history.panel.step.check_reach(history.panel.last_times[without_steps], horizon)
    following = _on_open_days(_next_steps(without_steps, horizon, n_others), history.panel)
    steps = _in_order(asked, following)

    origins = history.panel.last_cells[steps.series]
    sent_times = None if posted is None else _sent_times(steps, posted, wanted)
    forecast = Forecast(model, history, origins, steps.ahead, steps.others, warnings, sent_times)
    warnings += check_known_ahead(forecast, table, has_rows=not len(without_steps))
    warnings += _new_series_warnings(forecast)
    return forecast


def plan_evaluation(model: ForecastModel, table: Table) -> tuple[Forecast, Floats]:
    """Choose the steps of a table to measure a model on, and return their true values too.

    Those are the rows after the model's own history, forecast a `horizon` at a time. Of a series
    that has none, or is new, they are its last `horizon` steps.
    """
    rows, warnings = model.reader.read(table)
    if model.schema.weight and rows.weights is None:
        warnings.append(absent_weights_warning(model.schema.weight))
    history = _updated_history(model, rows, DEFAULT_LIMITS)
    panel = history.panel
    origins, cells = _rolling_origins(panel, _first_measured_cells(model, panel), model.horizon)
    has_weight = panel.weights_at(cells) > 0
    origins, cells = origins[has_weight], cells[has_weight]
    if not len(cells):
        target = shown(model.schema.target.name)
        message = f"The table has no values of {target} to compare with. Add some."
        raise GBDTError("invalid_target", message)

    forecast = Forecast(model, history, origins, cells - origins, panel.others[cells], warnings)
    warnings += check_known_ahead(forecast, table, has_rows=True)
    warnings += _new_series_warnings(forecast)
    return forecast, panel.values[cells]


def _updated_history(model: ForecastModel, rows: SeriesRows, limits: Limits) -> History:
    """Return the series that some rows name, up to the last of their values."""
    history = model.history.updated(rows, model.maker, limits)
    is_blank = np.isnan(rows.values)
    if model.gaps == "missing":
        return history
    # What the model's own history has as unknown stays so.
    kept = model.history.panel
    unknown = np.flatnonzero(np.isnan(kept.values))
    series = history.panel.positions_of(kept.keys)[kept.series_of(unknown)]
    blank_series = np.append(rows.series[is_blank], series[series >= 0])
    blank_times = np.append(rows.times[is_blank], kept.times_after(unknown[series >= 0], 0))
    end = rows.times[~is_blank].max(initial=history.panel.last_times.min())
    panel = with_zeros(history.panel, end, blank_series, blank_times, limits)
    return History(panel, history.never_negative)


def _checked_horizon(model: ForecastModel, horizon: int | None) -> int:
    if horizon is None:
        return model.horizon
    if not 0 < horizon <= model.horizon:
        message = (
            f"horizon is {horizon}, but the model looks 1 to {model.horizon} steps ahead. "
            "Ask for fewer, or train with more."
        )
        raise GBDTError("invalid_option", message)
    return horizon


def _check_steps(n_steps: int, n_others: int, limits: Limits) -> None:
    what = f"The forecast would have {n_steps:,} steps"
    remedy = "Lower horizon, or name fewer series in series_ids"
    limits.check("max_rows", n_steps, what, remedy)
    what += f", which hold {n_steps * n_others:,} cells of other columns"
    limits.check("max_cells", n_steps * n_others, what, remedy)


def _required_history(model: ForecastModel) -> History:
    if not model.history.panel.keys:
        message = (
            "The model holds no history, since it was exported without with_rows=true. Send each "
            "series' earlier rows as a table, or export and import it again with that option."
        )
        raise GBDTError("needs_rows", message)
    return model.history


def _next_steps(series: Ints, horizon: int, n_others: int) -> Steps:
    """Return the next `horizon` steps of each of some series, with no other column known."""
    return Steps(
        series=np.repeat(series, horizon),
        ahead=np.tile(np.arange(1, horizon + 1), len(series)),
        others=np.broadcast_to(np.nan, (len(series) * horizon, n_others)),
    )


def _on_open_days(steps: Steps, panel: Panel) -> Steps:
    """Return the steps without those on a day of the week on which their series is closed."""
    is_closed = panel.closed_weekdays()
    if not is_closed.any():
        return steps
    times = panel.times_after(panel.last_cells[steps.series], steps.ahead)
    weekdays = weekdays_of(panel.step.local_times(times))
    return steps.take(np.flatnonzero(~is_closed[steps.series, weekdays]))


def _rows_asked(rows: SeriesRows) -> SeriesRows:
    """Return the blank rows that end each series. An earlier blank is a gap."""
    has_value = ~np.isnan(rows.values)
    last_valued_time = np.full(len(rows.keys), -np.inf)
    np.maximum.at(last_valued_time, rows.series[has_value], rows.times[has_value])
    return rows.take(rows.times > last_valued_time[rows.series])


def _steps_of(asked: SeriesRows, panel: Panel, horizon: int) -> Steps:
    """Return the step that each of some blank rows stands for, or refuse one that is none."""
    last_times = panel.last_times[asked.series]
    ahead = panel.step.count(last_times, asked.times)
    if (is_off := is_off_grid(ahead)).any():
        raise asked.off_grid_error(int(is_off.argmax()), panel.step)
    is_refused = (ahead < 0.5) | (ahead > horizon + 0.5)
    if is_refused.any():
        row = int(is_refused.argmax())
        [last] = panel.step.show(last_times[[row]])
        problem = (
            f"this is {ahead[row]:g} steps after the series' last value, at {last}, and the "
            f"horizon is 1 to {horizon}. Ask for those steps, or send the newer history too."
        )
        raise asked.error("beyond_horizon", row, panel.step, problem)
    return Steps(asked.series, ahead.round().astype(np.int64), asked.others)


def _sent_times(steps: Steps, posted: SeriesRows, wanted: Ints) -> Floats:
    """Return the time [step] of each of the `posted` rows of the `wanted` series, and else NaN.

    A series has either posted steps or none, and both they and the rows are in order.
    """
    times = np.full(len(steps.series), np.nan)
    times[np.isin(steps.series, posted.series)] = posted.times[np.isin(posted.series, wanted)]
    return times


def _in_order(first: Steps, second: Steps) -> Steps:
    """Return the steps of both, by series and then by time. The `second` are in order already."""
    if not len(first.series):
        return second
    both = Steps(
        series=np.concatenate([first.series, second.series]),
        ahead=np.concatenate([first.ahead, second.ahead]),
        others=np.concatenate([first.others, second.others]),
    )
    return both.take(np.lexsort((both.ahead, both.series)))


def _wanted_series(keys: list[Key], series_ids: Sequence[Any] | None) -> Ints:
    """Return the positions among `keys` of the series that a caller names, or of all."""
    if series_ids is None:
        return np.arange(len(keys))
    positions = {key: position for position, key in enumerate(keys)}
    wanted = []
    for name in series_ids:
        cells = name if isinstance(name, list | tuple) else [name]
        key = tuple(map(text_of, cells))
        if key not in positions:
            message = (
                f"series_ids names {shown(name)}, which is no known series. "
                "Check it, or send its history."
            )
            raise GBDTError("unknown_series", message)
        wanted.append(positions[key])
    return np.unique(np.array(wanted, np.int64))


def _first_measured_cells(model: ForecastModel, panel: Panel) -> Ints:
    """Return the cell [series] from which a model is measured. One cell at least precedes it."""
    kept = model.history.panel
    kept_until = dict(zip(kept.keys, kept.last_times.tolist(), strict=True))
    ends = zip(panel.keys, panel.last_times, strict=True)
    seen_until = np.array([kept_until.get(key, last_time) for key, last_time in ends])
    n_newer = panel.step.count(seen_until, panel.last_times).round().astype(np.int64)
    n_measured = np.where(n_newer > 0, n_newer, model.horizon)
    return np.maximum(panel.starts[1:] - n_measured, panel.starts[:-1] + 1)


def _rolling_origins(panel: Panel, first_cells: Ints, horizon: int) -> tuple[Ints, Ints]:
    """Return an origin for each value from `first_cells` [series] on, and that value's cell.

    The origin moves on every `horizon` steps. If it falls in a gap, the value before the gap takes
    its place, and the cells that are then out of reach are left out.
    """
    known = np.flatnonzero(~np.isnan(panel.values))
    cells = known[known >= first_cells[panel.series_of(known)]]
    ahead = 1 + (cells - first_cells[panel.series_of(cells)]) % horizon
    origins = known[np.searchsorted(known, cells - ahead, "right") - 1]
    is_in_reach = cells - origins <= horizon
    return origins[is_in_reach], cells[is_in_reach]


def _new_series_warnings(forecast: Forecast) -> list[Notice]:
    """Warn of the series with little history. Refuse one that has neither values nor peers."""
    panel = forecast.panel
    new = np.unique(forecast.series[forecast.is_new])
    if not len(new):
        return []
    empty = new[np.isnan(panel.values[panel.last_cells[new]])]
    name = ", ".join(map(shown, panel.keys[empty[0] if len(empty) else new[0]]))
    subject = f"Series {name}" if name else "The series"
    if len(empty) and forecast.peers is None:
        message = f"{subject}: the model has no history of it. Add its earlier rows, with values."
        raise GBDTError("unknown_series", message)
    subject += f" and {len(new) - 1:,} more have" if len(new) > 1 else " has"
    source = "similar series" if forecast.peers else "one value"
    message = (
        f"{subject} little or no history, so the forecast rests on {source}, and its intervals "
        "are wide. If a series is not new, check its spelling, or send its earlier rows."
    )
    return [Notice("new_series", None, message)]
