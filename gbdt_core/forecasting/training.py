"""Train a forecast: turn series into examples, backtest a model of them, and refit it on all.

An *example* is one row of a regression. Its inputs describe a series up to an *origin*, the last
step that is known, and its label comes from the value some steps later. `lags.py` defines the
inputs, and each example's offset and scale. A *cell* is one step of one series in a `Panel`.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from gbdt_core.backends.base import Backend
from gbdt_core.backends.local import ExamplesBackend, LocalBackend
from gbdt_core.capabilities import check_backend, check_task
from gbdt_core.compute.arrays import Bools, Floats
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Encoded, Schema, Table, Targets
from gbdt_core.data.digest import data_sha256
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.backtest import BacktestSplit, draw_steps
from gbdt_core.forecasting.examples import ExampleMaker, Examples
from gbdt_core.forecasting.forecast import floored, in_target_units
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.intervals import StepIntervals
from gbdt_core.forecasting.metrics import forecast_metrics
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.panel import Panel
from gbdt_core.forecasting.reading import read_training_table
from gbdt_core.forecasting.reshaping import long_training_table
from gbdt_core.forecasting.season import find_season
from gbdt_core.limits import Limits
from gbdt_core.model import Model, Report
from gbdt_core.model.report import Chosen, ValidationFigures
from gbdt_core.training import Extras, TrainOptions, TrainParams, train
from gbdt_core.training.options import requested_by
from gbdt_core.training.progress import Listener, ProgressUpdate

_MOST_EXAMPLES = 300_000
_MOST_HELD_OUT = 100_000
# Labels are clipped to this many times the scale, so that one jump cannot outweigh all the rest.
_LARGEST_LABEL = 50
_REFIT_ROUNDS_FACTOR = 1.1  # times the backtest's rounds, since the refit has more rows


def train_forecast(
    backend: Backend,
    options: TrainOptions,
    limits: Limits,
    listener: Listener | None,
    extras: Extras,
) -> ForecastModel:
    """Train one model for all the series of a table, with the step ahead among its inputs.

    A first model learns from the steps before a cut-off, and forecasts those after it. This
    backtest gives the number of rounds, the metrics and the intervals. The model that is returned
    then learns from all the steps.
    """
    table = _check_request(backend, options, extras)
    horizon = options.horizon or 1
    table, long_options, shape = long_training_table(table, options, limits)
    data, panel = read_training_table(table, long_options, limits)
    season = options.season or find_season(panel)
    # A column that never changes within a series, such as a shop's town, is known at every step.
    is_fixed = panel.fixed_columns()
    panel.fill_fixed(is_fixed)
    maker = ExampleMaker(data.schema, panel.step, season, is_fixed)
    history = History.of(panel, season)

    trainer = _Trainer(panel, maker, horizon, options.params, limits, listener, backend.pool.size)
    backtest = trainer.backtest(history.never_negative)
    n_rounds = math.ceil(_REFIT_ROUNDS_FACTOR * backtest.model.forest.n_rounds)
    settings = backtest.settings | {"n_estimators": options.params.n_estimators or n_rounds}
    model = trainer.refit(settings)

    chosen = {name: settings[name] for name in settings if getattr(options.params, name) is None}
    chosen |= {"step": panel.step.describe(), "season": season}
    report = _report(model.report, backtest, chosen, data, options)
    return ForecastModel(
        # Series are expected to change over time, so no profile is kept to detect drift.
        model=replace(model, report=report, profile=None),
        maker=maker,
        series_names=shape.series,
        horizon=horizon,
        history=history,
        intervals=backtest.intervals,
        shape=shape,
    )


class _Labelled(NamedTuple):
    """Examples whose true values are known."""

    examples: Examples
    actual: Floats  # [example], in the target's units


class _Backtest(NamedTuple):
    """A model of the steps before the cut-off, and how it did on those after it."""

    model: Model
    settings: dict[str, Any]  # the params that it was fitted with
    metrics: dict[str, Any]
    intervals: StepIntervals


@dataclass(frozen=True, eq=False)
class _Trainer:
    """Draws examples from the series of one training, and fits regressions to them."""

    panel: Panel
    maker: ExampleMaker
    horizon: int
    params: TrainParams  # as the user gave them
    limits: Limits
    listener: Listener | None
    n_threads: int

    def backtest(self, never_negative: Bools) -> _Backtest:
        """Fit to the steps before the cut-off, and forecast those after it.

        The forecasts of the series that `never_negative` [series] marks are raised to at least 0.
        """
        split = BacktestSplit.of(self.panel, self.horizon)
        late = self._draw(split.is_late_origin, split.is_late, _MOST_HELD_OUT)
        early = self._dataset(self._draw(split.is_early, split.is_early, _MOST_EXAMPLES))
        settings = _settings(self.params, len(early))
        model = self._fit(early, self._dataset(late), settings, "backtesting", start=0.0)

        examples, actual = late
        raw, _ = model.predictor.score(Encoded(examples.lags.inputs))
        predicted = floored(in_target_units(examples, raw[:, 0]), never_negative[examples.series])
        n_origins = len(np.unique(self.panel.times_after(np.unique(examples.origins), 0)))
        metrics = forecast_metrics(examples, actual, predicted) | {
            "method": f"backtest from {n_origins} origins in the last {split.n_late_steps} steps",
            "n_rows": len(actual),
        }
        intervals = StepIntervals.fit(examples, predicted - actual, self.horizon)
        return _Backtest(model, settings, metrics, intervals)

    def refit(self, settings: dict[str, Any]) -> Model:
        """Fit to examples from all the steps, for the number of rounds that `settings` give."""
        everywhere = np.ones(len(self.panel.values), bool)
        examples = self._dataset(self._draw(everywhere, everywhere, _MOST_EXAMPLES))
        without_early_stopping = settings | {"early_stopping_rounds": None}
        return self._fit(examples, None, without_early_stopping, "refitting", start=0.5)

    def _draw(self, is_origin: Bools, is_target: Bools, most: int) -> _Labelled:
        """Return a random sample of at most about `most` examples.

        `is_origin` [cell] marks where an example may start, and `is_target` [cell] the cells that
        it may forecast.
        """
        panel = self.panel
        seed = self.params.random_state
        origins, steps = draw_steps(panel, is_origin, is_target, self.horizon, most, seed)
        cells = origins + steps
        examples = self.maker.make(panel, origins, steps, panel.others[cells], self.n_threads)
        return _Labelled(examples, panel.values[cells])

    def _dataset(self, labelled: _Labelled) -> Dataset:
        """Label each example with what trees learn: its value less the offset, over the scale."""
        lags = labelled.examples.lags
        schema = Schema(self.maker.columns(), self.maker.schema.target)
        # An example whose window never changes has no scale, and teaches nothing.
        rows = np.flatnonzero(lags.scales)
        if not len(rows):  # one row with the label 0 gives trees that add nothing to the offset
            return Dataset(schema, lags.inputs[:1], Targets(np.zeros(1)))
        labels = (labelled.actual - lags.offsets)[rows] / lags.scales[rows]
        labels = labels.clip(-_LARGEST_LABEL, _LARGEST_LABEL)
        return Dataset(schema, lags.inputs[rows], Targets(labels))

    def _fit(
        self,
        examples: Dataset,
        validation: Dataset | None,
        settings: dict[str, Any],
        stage: str,
        start: float,
    ) -> Model:
        """Run the backtest's fit or the refit, with half of the time limit.

        Its progress is reported under the name `stage`, as the fractions `start` to `start + 0.5`.
        """

        def report_progress(update: ProgressUpdate) -> object:
            overall = replace(update, stage=stage, fraction=start + update.fraction / 2)
            return self.listener(overall) if self.listener else None

        time_limit = self.params.time_limit and self.params.time_limit / 2
        params = self.params.model_copy(update=settings | {"time_limit": time_limit})
        backend = ExamplesBackend(examples, validation, self.n_threads)
        options = TrainOptions(params=params)
        return train(backend, options, limits=self.limits, listener=report_progress)


def _check_request(backend: Backend, options: TrainOptions, extras: Extras) -> Table:
    """Refuse, by name, what a forecast cannot take, and return the table."""
    check_task("forecast", requested_by(options, extras, backend.has_validation))
    check_backend(backend.name, ["task=forecast"])
    assert isinstance(backend, LocalBackend)
    if options.horizon is None:
        message = "task=forecast needs horizon. Set it to the number of steps ahead."
        raise GBDTError("invalid_option", message)
    return backend.table


def _settings(params: TrainParams, n_examples: int) -> dict[str, Any]:
    """Return the params of the backtest. Examples overlap heavily, so leaves are kept large."""
    defaults = {
        "n_estimators": 600,
        "early_stopping_rounds": None if params.n_estimators else 40,
        "learning_rate": 0.06,
        "max_leaves": min(max(n_examples // 1_000, 8), 96),
        "min_samples_leaf": min(max(n_examples // 100, 1), 60),
        "colsample": 0.5,
    }
    return {name: getattr(params, name) or default for name, default in defaults.items()}


def _report(
    refit: Report,
    backtest: _Backtest,
    chosen: dict[str, Any],
    data: Dataset,
    options: TrainOptions,
) -> Report:
    """Return the refit's report, with the user's table and options and the backtest's metrics."""
    digest = data_sha256(data, ThreadPool(1))
    timed_out = [notice for notice in refit.warnings if notice.code == "time_limit"]
    return replace(
        refit,
        mode=options.params.mode,
        n_rows=len(data),
        params=options.params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=cast(Chosen, {**refit.chosen, **chosen}),
        metrics={"train": None, "validation": cast(ValidationFigures, backtest.metrics)},
        provenance=refit.provenance | {"data_sha256": digest, "options": options.as_given()},
        warnings=[*data.warnings, *timed_out, *_worse_than_naive(backtest.metrics)],
        history=backtest.model.report.history,
    )


def _worse_than_naive(metrics: dict[str, Any]) -> list[Notice]:
    """Warn if the backtest's `metrics` are worse than those of the seasonal naive forecast."""
    model_mase = metrics["mase"]
    naive = metrics["baseline"]["mase"]
    if model_mase is None or model_mase <= naive:
        return []
    message = (
        f"In the backtest, repeating the last season did better: its MASE was {naive:.3g}, and "
        f"the model's {model_mase:.3g}. Check season, or add history or related series."
    )
    return [Notice("worse_than_naive", None, message)]
