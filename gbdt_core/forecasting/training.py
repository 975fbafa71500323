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
from gbdt_core.data import Dataset, Schema, Table
from gbdt_core.data.digest import data_sha256
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.backtest import draw_steps
from gbdt_core.forecasting.examples import Examples
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.intervals import ForecastIntervals
from gbdt_core.forecasting.metrics import (
    MEASURED_COVERAGE,
    Outcomes,
    forecast_metrics,
    naive_errors,
)
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.prediction import floored, labels_of, predict
from gbdt_core.forecasting.series_table import SeriesTable, read_series_table
from gbdt_core.forecasting.settings import EFFORTS, Effort, candidates, default_loss
from gbdt_core.limits import Limits
from gbdt_core.metrics.regression import DECILES
from gbdt_core.model import Model, Report
from gbdt_core.model.report import Chosen, ValidationFigures
from gbdt_core.objectives import Objective
from gbdt_core.objectives.forecast import ForecastMedian
from gbdt_core.objectives.registry import choose_objective
from gbdt_core.training import Extras, TrainOptions, TrainParams, train
from gbdt_core.training.options import requested_by
from gbdt_core.training.progress import Listener, ProgressUpdate

_MOST_HELD_OUT = 100_000
_MOST_INPUT_VALUES = 25_000_000  # in all the examples of one fit
_REFIT_ROUNDS_FACTOR = 1.1  # times the backtest's rounds, since the refit has more rows
_AS_GOOD = 1.001  # a loss within this factor of the least differs from it by chance
# A series is new until it has a season of history, within these numbers of steps.
_LEAST_HISTORY = (4, 14)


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
    given = options.params
    horizon = options.horizon or 1
    series = read_series_table(table, options, limits, tuple(given.monotone or ()))
    panel, maker = series.panel, series.maker
    history = History.of(panel, maker.season)

    values = panel.values[~np.isnan(panel.values)]
    loss = given.loss or ("tweedie" if given.tweedie_power else default_loss(values))
    monotone = given.monotone and maker.with_derived_inputs(dict(given.monotone))
    params = given.model_copy(update={"loss": loss, "monotone": monotone, "effort": None})
    objective = choose_objective(maker.schema.target, params)
    objective.check_targets(series.data)
    effort = given.effort or "balanced"
    trainer = _Trainer(
        series, horizon, objective, params, EFFORTS[effort], limits, listener, backend.pool.size
    )

    backtest = trainer.backtest(history.never_negative, objective.are_counts(values))
    n_rounds = math.ceil(_REFIT_ROUNDS_FACTOR * backtest.n_rounds)
    settings = backtest.settings | {"n_estimators": given.n_estimators or n_rounds}
    model = trainer.refit(settings)

    settings |= {"loss": loss, "effort": effort}
    chosen = {name: settings[name] for name in settings if getattr(given, name) is None}
    chosen |= {"step": panel.step.describe(), "season": maker.season}
    report = _report(model.report, backtest, chosen, series.data, options)
    # Where all series are short, the trees have learnt from such, and none counts as new.
    least_history = min(np.clip(maker.season, *_LEAST_HISTORY), np.median(panel.lengths) // 2)
    return ForecastModel(
        # Series are expected to change over time, so no profile is kept to detect drift.
        model=replace(model, report=report, profile=None),
        maker=maker,
        series_names=series.shape.series,
        horizon=horizon,
        history=history,
        intervals=backtest.intervals,
        gaps=options.gaps or "missing",
        least_history=max(int(least_history), 2),
        naive_errors=naive_errors(panel, maker.season),
        future=series.future,
        shape=series.shape,
    )


class _Labelled(NamedTuple):
    """Examples whose true values are known."""

    examples: Examples
    actual: Floats  # [example], in the target's units
    weights: Floats  # [example]


class _Backtest(NamedTuple):
    """How a model of the steps before the cut-off did on those after it."""

    report: Report  # of that model
    n_rounds: int
    settings: dict[str, Any]  # the params that it was fitted with
    metrics: dict[str, Any]
    intervals: ForecastIntervals
    warnings: list[Notice]


@dataclass(frozen=True, eq=False)
class _Trainer:
    """Draws examples from the series of one training, and fits regressions to them."""

    series: SeriesTable
    horizon: int
    objective: Objective
    params: TrainParams  # of every fit, beneath the settings of each
    effort: Effort
    limits: Limits
    listener: Listener | None
    n_threads: int

    def backtest(self, never_negative: Bools, are_counts: bool) -> _Backtest:
        """Fit each candidate to the steps before the cut-off, and judge the best on those after it.

        The forecasts of the series that `never_negative` [series] marks are raised to at least 0.
        """
        panel, split = self.series.panel, self.series.split
        late = self._draw(split.is_late_origin, split.is_late, _MOST_HELD_OUT)
        model, settings = self._best_candidate(self._dataset(late))

        examples = late.examples
        never_negative = never_negative[examples.series]
        predicted = predict(model, examples.lags, never_negative, n_threads=self.n_threads).values
        intervals = self._intervals(late, predicted, np.ones(len(predicted), bool), are_counts)
        bounds, deciles = self._held_out_ranges(late, predicted, are_counts)
        outcomes = Outcomes(
            steps=examples.steps,
            actual=late.actual,
            weights=late.weights,
            scales=naive_errors(panel, self.series.maker.season, split.is_early)[examples.series],
            naive=examples.lags.naive,
            predicted=predicted,
            bounds=floored(bounds, never_negative),
            deciles=floored(deciles, never_negative),
        )
        n_origins = len(np.unique(panel.times_after(np.unique(examples.origins), 0)))
        metrics = forecast_metrics(outcomes) | {
            "method": f"backtest from {n_origins} origins in the last {split.n_late_steps} steps",
            "n_rows": len(predicted),
        }
        warnings = _worse_than_naive(metrics, outcomes, self.objective)
        n_rounds = _useful_rounds(model)
        return _Backtest(model.report, n_rounds, settings, metrics, intervals, warnings)

    def refit(self, settings: dict[str, Any]) -> Model:
        """Fit to examples from all the steps, for the number of rounds that `settings` give."""
        everywhere = np.ones(len(self.series.panel.values), bool)
        examples = self._dataset(self._draw(everywhere, everywhere, self.effort.n_examples))
        without_early_stopping = settings | {"early_stopping_rounds": None}
        return self._fit(examples, None, without_early_stopping, "refitting", 0.5, share=0.5)

    def _best_candidate(self, late: Dataset) -> tuple[Model, dict[str, Any]]:
        """Return the model of the early steps with the least loss on the `late`, and its params."""
        is_early = self.series.split.is_early
        early = self._dataset(self._draw(is_early, is_early, self.effort.n_examples))
        tried = candidates(self.params, self.effort, len(early))
        share = 0.5 / len(tried)
        models = [
            self._fit(early, late, settings, "backtesting", number * share, share)
            for number, settings in enumerate(tried)
        ]
        best = int(np.argmin([_validation_losses(model).min() for model in models]))
        return models[best], tried[best]

    def _intervals(
        self, late: _Labelled, predicted: Floats, is_used: Bools, are_counts: bool
    ) -> ForecastIntervals:
        """Learn intervals from those of the backtest's examples that `is_used` marks."""
        rows = np.flatnonzero(is_used)
        examples = late.examples.take(rows)
        maker = self.series.maker
        return ForecastIntervals.fit(
            maker, self.objective, examples, late.actual[rows], predicted[rows], are_counts
        )

    def _held_out_ranges(
        self, late: _Labelled, predicted: Floats, are_counts: bool
    ) -> tuple[Floats, Floats]:
        """Return the backtest's intervals and deciles, each half's as learnt from the other half.

        Intervals cover the errors that they were learnt from by construction.
        """
        bounds = np.empty((len(predicted), 2))
        deciles = np.empty((len(predicted), len(DECILES)))
        is_later = late.examples.times > np.median(np.unique(late.examples.times))
        for is_half in (is_later, ~is_later):
            is_other = is_half if is_half.all() else ~is_half
            intervals = self._intervals(late, predicted, is_other, are_counts)
            examples = late.examples.take(np.flatnonzero(is_half))
            bounds[is_half] = intervals.bounds(examples, predicted[is_half], MEASURED_COVERAGE)
            deciles[is_half] = intervals.quantiles(examples, predicted[is_half], DECILES)
        return bounds, deciles

    def _draw(self, is_origin: Bools, is_target: Bools, most: int) -> _Labelled:
        """Return a random sample of at most about `most` examples, or fewer if they are wide.

        `is_origin` [cell] marks where an example may start, and `is_target` [cell] the cells that
        it may forecast.
        """
        panel, maker = self.series.panel, self.series.maker
        if panel.weights is not None:
            is_target = is_target & (panel.weights > 0)
        most = min(most, _MOST_INPUT_VALUES // len(maker.columns()))
        seed = self.params.random_state
        origins, steps = draw_steps(panel, is_origin, is_target, self.horizon, most, seed)
        cells = origins + steps
        examples = maker.make(panel, origins, steps, panel.others[cells], self.n_threads)
        return _Labelled(examples, panel.values[cells], panel.weights_at(cells))

    def _dataset(self, labelled: _Labelled) -> Dataset:
        """Return the examples with the labels that the trees learn."""
        maker = self.series.maker
        lags = labelled.examples.lags
        rows, targets = labels_of(self.objective, lags, labelled.actual, labelled.weights)
        return Dataset(Schema(maker.columns(), maker.schema.target), lags.inputs[rows], targets)

    def _fit(
        self,
        examples: Dataset,
        validation: Dataset | None,
        settings: dict[str, Any],
        stage: str,
        start: float,
        share: float,
    ) -> Model:
        """Run a fit of the backtest, or the refit, with a `share` of the time limit.

        Its progress is reported under the name `stage`, from the fraction `start` on.
        """

        def report_progress(update: ProgressUpdate) -> object:
            overall = replace(update, stage=stage, fraction=start + share * update.fraction)
            return self.listener(overall) if self.listener else None

        time_limit = self.params.time_limit and share * self.params.time_limit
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


def _useful_rounds(model: Model) -> int:
    """Return the most rounds after which a model of the backtest was as good as at its best.

    Where the loss is flat, its least value falls at random, and the refit has rows for more trees.
    """
    losses = _validation_losses(model)
    return 1 + int(np.flatnonzero(losses <= _AS_GOOD * np.abs(losses.min()))[-1])


def _validation_losses(model: Model) -> Floats:
    """Return the held-out loss [round] of a model of the backtest, until it was stopped."""
    history = model.report.history
    assert history is not None
    assert history["validation"]
    return np.array([math.inf if loss is None else loss for loss in history["validation"]])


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
        warnings=[*data.warnings, *timed_out, *backtest.warnings],
        history=backtest.report.history,
    )


def _worse_than_naive(
    metrics: dict[str, Any], outcomes: Outcomes, objective: Objective
) -> list[Notice]:
    """Warn if the backtest's `metrics` are worse than those of the seasonal naive forecast."""
    model_mase = metrics["mase"]
    naive = metrics["baseline"]["mase"]
    if model_mase is None or model_mase <= naive:
        return []
    # The MASE favours the median, so a forecast of the mean must also lose in squared error.
    model_error = np.square(outcomes.predicted - outcomes.actual).sum()
    naive_error = np.square(outcomes.naive - outcomes.actual).sum()
    if not isinstance(objective, ForecastMedian) and model_error <= naive_error:
        return []
    message = (
        f"In the backtest, repeating the last season did better: its MASE was {naive:.3g}, and "
        f"the model's {model_mase:.3g}. Check season, or add history or related series."
    )
    return [Notice("worse_than_naive", None, message)]
