"""Train a forecast: turn series into examples, backtest a model of them, and refit it on all."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from gbdt_core.backends.base import Backend
from gbdt_core.backends.local import ExamplesBackend, LocalBackend
from gbdt_core.capabilities import check_backend, check_task
from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Schema, Table, Targets, prepare
from gbdt_core.data.dataset import training_rows
from gbdt_core.data.digest import data_sha256
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.examples import Examples, Forecaster
from gbdt_core.forecasting.forecast import Forecast, forecast_metrics
from gbdt_core.forecasting.lags import history_needed
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.panel import Panel, SeriesRows
from gbdt_core.limits import Limits
from gbdt_core.model import Model
from gbdt_core.objectives.tasks import infer_target
from gbdt_core.training import Extras, TrainOptions, pipeline
from gbdt_core.training.options import requested_by
from gbdt_core.training.progress import Listener, ProgressUpdate

_MOST_EXAMPLES, _MOST_ORIGINS, _MOST_BACKTESTED = 300_000, 100_000, 100_000


def train_forecast(
    backend: Backend,
    options: TrainOptions,
    limits: Limits,
    progress: Listener | None,
    extras: Extras,
) -> ForecastModel:
    """Train one model for all the series of a table, with the step ahead among its inputs."""
    table = _check_request(backend, options, extras)
    data, panel = _read(table, options, limits)
    forecaster, n_threads = _forecaster(data.schema, panel, options), backend.pool.size
    is_early, n_steps = _before_backtest(panel, forecaster.horizon)
    schema = Schema(tuple(forecaster.columns()), data.schema.target)

    def sample(origins: Bools, targets: Bools, most: int) -> tuple[Examples, Floats]:
        at, steps = _draw(
            panel, origins, targets, forecaster.horizon, most, options.params.random_state
        )
        examples = forecaster.examples(panel, at, steps, panel.others[at + steps], n_threads)
        return examples, panel.values[at + steps]

    def fit(train: Dataset, validation: Dataset | None, settings: dict[str, Any]) -> Model:
        def report(now: ProgressUpdate) -> object:
            stage, start = ("backtesting", 0) if validation else ("refitting", 0.5)
            return progress and progress(
                replace(now, stage=stage, fraction=start + now.fraction / 2)
            )

        seconds = options.params.time_limit and options.params.time_limit / 2
        params = options.params.model_copy(update=settings | {"time_limit": seconds})
        examples = ExamplesBackend(train, validation, n_threads)
        return pipeline.train(examples, TrainOptions(params=params), limits=limits, listener=report)

    everywhere, is_last_early = (
        np.ones(len(is_early), bool),
        is_early & ~np.append(is_early[1:], True),
    )
    held_out, actual = sample(is_last_early | ~is_early, ~is_early, _MOST_BACKTESTED)
    early = _dataset(schema, *sample(is_early, is_early, _MOST_EXAMPLES))
    settings = _settings(options, len(early))
    backtest = fit(early, _dataset(schema, held_out, actual), settings)
    del early
    settings |= {
        "n_estimators": options.params.n_estimators or math.ceil(1.1 * backtest.forest.n_rounds)
    }
    everything = _dataset(schema, *sample(everywhere, everywhere, _MOST_EXAMPLES))
    model = fit(everything, None, settings | {"early_stopping_rounds": None})

    floors = forecaster.never_negative[panel.series_of(held_out.origins)]
    predicted = Forecast(ForecastModel(backtest, forecaster), held_out, floors, []).fields()[
        "predictions"
    ]
    metrics = forecast_metrics(held_out, actual, predicted)
    n_origins = len(np.unique(panel.times_after(np.unique(held_out.origins), 0)))
    metrics |= {
        "method": f"backtest from {n_origins} origins in the last {n_steps} steps",
        "n_rows": len(actual),
    }
    ours = {
        name: value for name, value in settings.items() if getattr(options.params, name) is None
    }
    report = replace(
        model.report,
        mode=options.params.mode,
        n_rows=len(data),
        params=options.params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=model.report.chosen
        | ours
        | {"step": panel.step.describe(), "season": forecaster.season},
        metrics={"train": None, "validation": metrics},
        provenance=model.report.provenance
        | {"data_sha256": data_sha256(data, ThreadPool(1)), "options": options.as_given()},
        warnings=[*data.warnings, *_warnings(model, metrics)],
        history=backtest.report.history,
    )
    widths, ratios = _error_sizes(held_out, predicted - actual, forecaster.horizon)
    forecaster = replace(forecaster, widths=widths, ratios=ratios)
    return ForecastModel(replace(model, report=report, profile=None), forecaster)


def _check_request(backend: Backend, options: TrainOptions, extras: Extras) -> Table:
    """Refuse, by name, what a forecast cannot take, and return the table."""
    requested = requested_by(options, extras, backend.has_validation)
    check_task("forecast", requested)
    check_backend(backend.name, ["task=forecast"])
    assert isinstance(backend, LocalBackend)
    for name, purpose in (
        ("time", "the column of dates"),
        ("horizon", "the number of steps ahead"),
    ):
        if getattr(options, name) is None:
            raise GBDTError("invalid_option", f"task=forecast needs {name}. Set it to {purpose}.")
    return backend.table


def _read(table: Table, options: TrainOptions, limits: Limits) -> tuple[Dataset, Panel]:
    """Return the encoded table, with the time as its first column, and its series."""
    names = options.series or []
    table, roles = training_rows(
        table, options.model_copy(update={"drop_missing_target": True}), limits
    )
    skipped = {roles.special["time"], *table.require(names, "named by series")}
    columns = [str(options.time), *(table.names[p] for p in roles.features if p not in skipped)]
    update = {"task": "forecast", "columns": columns, "ignore": None}
    data = prepare(table, options.model_copy(update=update), infer_target, limits)
    data.warnings[:] = [
        each for each in data.warnings if each.column != options.time or each.code != "target_leak"
    ]
    times = np.asarray(data.targets.time)
    rows = SeriesRows.read(table, names, times, data.targets.labels, data.values[:, 1:])
    earlier, later = rows.times[rows.follows - 1], rows.times[rows.follows]
    if not (later > earlier).any():
        message = (
            f"No series has two different times in {shown(options.time)}. Check time and series."
        )
        raise GBDTError("too_little_history", message, options.time)
    are_dates = data.schema.columns[0].type == "datetime"
    return data, Panel.of(
        rows, Step.between(earlier[later > earlier], later[later > earlier], are_dates)
    )


def _forecaster(schema: Schema, panel: Panel, options: TrainOptions) -> Forecaster:
    """Return all that a model keeps of its series, but for the errors of the backtest."""
    season, horizon = (
        options.season or panel.step.usual_season or _season_by_correlation(panel),
        options.horizon or 1,
    )
    firsts = panel.starts[:-1]
    low, high = (reduce.reduceat(panel.others, firsts) for reduce in (np.fmin, np.fmax))
    is_fixed = np.asarray(~(low < high).any(axis=0))
    panel.others[:, is_fixed] = np.repeat(high[:, is_fixed], panel.lengths, axis=0)
    history, never_negative = (
        panel.recent(history_needed(panel.step, season)),
        np.fmin.reduceat(panel.values, firsts) >= 0,
    )
    named = tuple(options.series or ())
    return Forecaster(
        schema,
        named,
        season,
        horizon,
        is_fixed,
        history,
        never_negative,
        np.ones(horizon),
        np.zeros(1),
    )


def _season_by_correlation(panel: Panel) -> int:
    """Return the least lag at which the series' changes clearly repeat, or 1 if there is none."""
    recent = panel.recent(1_000, np.arange(min(len(panel.keys), 200)))
    changes, series = (
        np.diff(recent.values, prepend=np.nan),
        recent.series_of(np.arange(len(recent.values))),
    )
    changes[recent.starts[:-1]] = np.nan
    changes = np.nan_to_num(changes)
    changes /= np.sqrt(np.bincount(series, changes**2) / recent.lengths)[series] + 1e-300
    lags = range(2, min(int(recent.lengths.max()) // 3, 60) + 1)
    found = np.array(
        [(changes[k:] * changes[:-k] * (series[k:] == series[:-k])).mean() for k in lags]
    )
    # A smooth series' changes are alike at short lags too, so a season must stand out as a peak.
    is_peak = np.diff(found, prepend=(changes[1:] * changes[:-1]).mean()) > 0
    is_peak &= np.diff(found, append=-np.inf) < 0
    is_clear = is_peak & (
        found > max(0.8 * found.max(initial=0, where=is_peak), 0.15, 3 / np.sqrt(len(changes)))
    )
    return lags[int(is_clear.argmax())] if is_clear.any() else 1


def _before_backtest(panel: Panel, horizon: int) -> tuple[Bools, int]:
    """Mark the cells up to the backtest's first origin, one time for all.

    Count the steps after it.
    """
    lengths, needed = panel.lengths, 2 * horizon + 2
    long = np.flatnonzero(lengths >= needed)
    if not len(long):
        problem = (
            f"the longest series ends here after {lengths.max():,} steps, but horizon={horizon} "
            f"takes {needed:,} to learn and to backtest. Lower horizon, or add history."
        )
        raise (
            panel.recent(1)
            .rows()
            .error("too_little_history", int(lengths.argmax()), panel.step, problem)
        )
    typical = long[np.argsort(panel.last_times[long], kind="stable")[len(long) // 2]]
    n_steps = max(
        horizon,
        min(
            int(np.median(lengths[long])) // 5,
            lengths[typical] // 2 - 1,
            max(3 * horizon, 1_000 // len(long)),
        ),
    )
    [cutoff] = panel.step.advance(panel.last_times[[typical]], np.array([-n_steps]))
    n_late = np.ceil(panel.step.count(np.full(len(lengths), cutoff), panel.last_times) - 1e-3)
    return np.arange(len(panel.values)) < np.repeat(panel.starts[1:] - n_late, lengths), int(
        n_steps
    )


def _draw(
    panel: Panel, origins: Bools, targets: Bools, horizon: int, most: int, seed: int
) -> tuple[Ints, Ints]:
    """Return at most about `most` pairs of an origin and a step, among the marked cells."""
    random, is_known = np.random.default_rng(seed), ~np.isnan(panel.values)
    at = np.flatnonzero(origins & is_known)
    if len(at) > min(_MOST_ORIGINS, most):
        at = np.sort(random.choice(at, min(_MOST_ORIGINS, most), replace=False))
    n_each = min(horizon, max(most // max(len(at), 1), 1))
    places = (np.arange(n_each) + random.random((len(at), 1))) * horizon / n_each
    at, steps = np.repeat(at, n_each), 1 + places.astype(np.int64).ravel()
    is_inside = at + steps < panel.starts[panel.series_of(at) + 1]
    at, steps = at[is_inside], steps[is_inside]
    is_usable = (targets & is_known)[at + steps]
    if not is_usable.any():
        message = "The series have too many gaps to learn from and to backtest. Add history."
        raise GBDTError("too_little_history", message)
    return at[is_usable], steps[is_usable]


def _dataset(schema: Schema, examples: Examples, actual: Floats) -> Dataset:
    """Label examples. One whose window never changes has no scale, and teaches nothing."""
    lags = examples.lags
    rows = np.flatnonzero(lags.scales) if lags.scales.any() else np.arange(1)
    labels = (actual - lags.offsets)[rows] / np.where(
        lags.scales[rows] > 0, lags.scales[rows], np.inf
    )
    return Dataset(schema, lags.inputs[rows], Targets(labels.clip(-50, 50)))


def _settings(options: TrainOptions, n_examples: int) -> dict[str, Any]:
    """Return the params of the backtest. Examples overlap heavily, so leaves are kept large."""
    usual = {
        "n_estimators": 600,
        "early_stopping_rounds": None if options.params.n_estimators else 40,
        "learning_rate": 0.06,
        "max_leaves": min(max(n_examples // 1_000, 8), 96),
        "min_samples_leaf": min(max(n_examples // 100, 1), 60),
        "colsample": 0.5,
    }
    return {name: getattr(options.params, name) or value for name, value in usual.items()}


def _error_sizes(examples: Examples, errors: Floats, horizon: int) -> tuple[Floats, Floats]:
    """Return a forecaster's `widths` and `ratios`. A later step is never taken to be surer."""
    has_scale = examples.lags.scales > 0
    if not has_scale.any():
        return np.ones(horizon), np.zeros(1)
    steps, sizes = (
        examples.steps[has_scale] - 1,
        np.abs(errors[has_scale]) / examples.lags.scales[has_scale],
    )
    counts = np.bincount(steps)
    sums = np.bincount(steps, np.minimum(sizes, np.quantile(sizes, 0.99)))
    seen = np.flatnonzero(counts)
    rising = isotonic_regression(sums[seen] / counts[seen], weights=counts[seen]).x
    widths = np.interp(np.arange(horizon), seen, rising) + 1e-12
    return widths, np.quantile(sizes / widths[steps], np.linspace(0, 1, 201))


def _warnings(model: Model, metrics: dict[str, Any]) -> list[Notice]:
    notices = [each for each in model.report.warnings if each.code == "time_limit"]
    ours, naive = metrics["mase"], metrics["baseline"]["mase"]
    if ours is not None and ours > naive:
        message = (
            f"In the backtest, repeating the last season did better: its MASE was {naive:.3g}, and "
            f"the model's {ours:.3g}. Check season, or add history or related series."
        )
        notices.append(Notice("worse_than_naive", None, message))
    return notices
