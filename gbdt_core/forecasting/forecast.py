"""Score the steps that are to be forecast, and give the answer in the user's terms."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Encoded
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forecasting.examples import Examples
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.lags import N_SERIES_VALUES
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.new_series import Estimate, Peers
from gbdt_core.forecasting.panel import Key, Panel
from gbdt_core.forecasting.prediction import floored, in_target_units, predict
from gbdt_core.model import Model
from gbdt_core.model.explain import explain_rows
from gbdt_core.model.explain.effects import Explanation

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_INPUT_VALUES_AT_ONCE = 4_000_000


class Answers(NamedTuple):
    """The numbers of a forecast. The first axis of each array is the step."""

    predictions: Floats
    offsets: Floats  # with the contributions, they add up to the predictions
    naive: Floats  # the seasonal naive forecast
    contributions: Floats | None  # [step, tree]
    intervals: Floats | None  # [step, (low, high)]
    quantiles: Floats | None  # [step, quantile]


@dataclass(frozen=True, eq=False)
class Forecast:
    """Steps that a model is to forecast, ordered by series and then by time."""

    model: ForecastModel
    known: History  # of these series, with any newer rows
    origins: Ints  # [step]: cells of its panel
    steps: Ints  # [step]: after the origin
    others: Floats  # [step, other column], with NaN for what the caller has not given
    warnings: list[Notice]
    sent_times: Floats | None = None  # [step]: as the caller gave them, or NaN

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def trees(self) -> Model:
        """The model that scores the examples."""
        return self.model.model

    @property
    def panel(self) -> Panel:
        """The series that are continued."""
        return self.known.panel

    @cached_property
    def series(self) -> Ints:
        """The series of each step, as a position in the panel."""
        return self.panel.series_of(self.origins)

    @cached_property
    def times(self) -> Floats:
        """The time of each step: the one that was sent, or else that of the calendar."""
        times = self.panel.times_after(self.origins, self.steps)
        sent = self.sent_times
        return times if sent is None else np.where(np.isnan(sent), times, sent)

    @cached_property
    def is_new(self) -> Bools:
        """Whether each step's series has too little history to be forecast from that alone."""
        lengths = self.origins - self.panel.starts[self.series] + 1
        is_short = lengths < self.model.least_history
        return is_short if is_short.any() and self.peers else lengths == 1

    @cached_property
    def peers(self) -> Peers | None:
        """The established series of the model or, if it keeps none, those that were sent."""
        model = self.model
        return model.peers or Peers.of(self.known, model.maker, model.least_history)

    def take(self, rows: Ints | slice) -> Self:
        """Return the steps at these positions."""
        return replace(
            self,
            origins=self.origins[rows],
            steps=self.steps[rows],
            others=self.others[rows],
            sent_times=None if self.sent_times is None else self.sent_times[rows],
        )

    def answers(
        self,
        interval: float | None = None,
        contributions: bool = False,
        n_threads: int = 1,
        quantiles: Sequence[float] | None = None,
    ) -> Answers:
        """Forecast. The examples are made a chunk at a time, so that they take little memory.

        `interval` adds an interval of that coverage, `contributions` each tree's part, and
        `quantiles` the quantiles at those levels, in their order.
        """
        _check_shares("interval", [] if interval is None else [interval])
        _check_shares("quantiles", quantiles or [])
        options = interval, contributions, n_threads, quantiles
        by_chunk = [chunk._answers(*options) for chunk in self._chunks()]
        by_field = zip(*by_chunk, strict=True)
        joined: list[Any] = [None if each[0] is None else np.concatenate(each) for each in by_field]
        return Answers(*joined)

    def fields(
        self,
        interval: float | None = None,
        contributions: bool = False,
        n_threads: int = 1,
        quantiles: Sequence[float] | None = None,
    ) -> dict[str, Any]:
        """Return the `answers` as the fields of a JSON answer."""
        answers = self.answers(interval, contributions, n_threads, quantiles)
        return {
            "series": self._labels(self.series),
            "times": self.panel.step.show(self.times),
            "predictions": answers.predictions,
            "intervals": answers.intervals,
            "quantiles": answers.quantiles,
            "base_value": 0.0,
            "offsets": answers.offsets,
            "contributions": answers.contributions,
            "warnings": self.warnings,
        }

    def columns(
        self, fields: dict[str, Any], quantiles: Sequence[float] | None = None
    ) -> dict[str, Any]:
        """Return the result of `fields`, which took these `quantiles`, as a table's columns."""
        answers: dict[str, Any] = {"prediction": fields["predictions"]}
        if fields["intervals"] is not None:
            answers["low"], answers["high"] = fields["intervals"].T
        for position, level in enumerate(quantiles or ()):
            answers[f"quantile_{level}"] = fields["quantiles"][:, position]
        if fields["contributions"] is not None:
            answers["offset"] = fields["offsets"]
            for tree, part in enumerate(fields["contributions"].T):
                answers[f"tree_{tree}"] = part
        places = self.places()
        renamed = {f"{name}_" if name in places else name: cells for name, cells in answers.items()}
        return places | renamed

    def places(self) -> dict[str, list[Any]]:
        """Return the series and the time of each step, by the names of their columns."""
        cells = [self._cells(key) for key in self.panel.keys]
        series = self.series.tolist()
        places = {
            name: [cells[position][column] for position in series]
            for column, name in enumerate(self.model.series_names)
        }
        return places | {self.model.maker.time: self.panel.step.show(self.times)}

    def history(self, n_steps: int) -> dict[str, Any]:
        """Return the last known `values` of the series, with their `series` and `times`."""
        panel = self.panel
        series = np.unique(self.series)
        rows = panel.recent(min(n_steps, len(panel.values)), series).rows()
        return {
            "series": self._labels(series[rows.series]),
            "times": panel.step.show(rows.times),
            "values": rows.values,
        }

    def explain(self, n_threads: int = 1) -> tuple[Explanation, Floats]:
        """Return the SHAP values in the target's units, and the offsets [example] they add to."""
        examples = self._examples(n_threads)
        lags = examples.lags
        explanation = explain_rows(self.trees, Encoded(lags.inputs.copy()), n_threads)
        # A reason quotes an input's value, and these inputs read best as values of the series.
        levels = explanation.rows.values[:, :N_SERIES_VALUES]
        levels[:] = levels * lags.units[:, None] + lags.offsets[:, None]

        base = float(explanation.expected_value[0])
        raw = base + explanation.effects[:, 0].sum(axis=1)
        prediction = in_target_units(self.trees.objective, lags, raw, base, self._never_negative)
        effects = explanation.effects * prediction.scales[:, None, None]
        if self.is_new.any():
            prediction.offsets[self.is_new] = self._estimate(examples, prediction.values).values
            effects[self.is_new] = 0
        return replace(explanation, effects=effects), prediction.offsets

    def _chunks(self) -> Iterator[Self]:
        """Yield the steps in chunks. Without steps, one empty chunk gives the answers' shapes."""
        size = 1 + _INPUT_VALUES_AT_ONCE // len(self.trees.schema.columns)
        for start in range(0, max(len(self), 1), size):
            yield self.take(slice(start, start + size))

    def _examples(self, n_threads: int) -> Examples:
        return self.model.maker.make(self.panel, self.origins, self.steps, self.others, n_threads)

    @property
    def _never_negative(self) -> Bools:
        return self.known.never_negative[self.series]

    def _answers(
        self,
        interval: float | None,
        contributions: bool,
        n_threads: int,
        levels: Sequence[float] | None,
    ) -> Answers:
        examples = self._examples(n_threads)
        never_negative = self._never_negative
        prediction = predict(self.trees, examples.lags, never_negative, contributions, n_threads)
        values = prediction.values
        bounds = quantiles = None
        if interval is not None:
            bounds = floored(
                self.model.intervals.bounds(examples, values, interval), never_negative
            )
        if levels:
            quantiles = self.model.intervals.quantiles(examples, values, levels)
            quantiles = floored(quantiles, never_negative)

        # The forecast of a new series is all in its offset.
        if (is_new := self.is_new).any():
            estimate = self._estimate(examples, values)
            values[is_new] = prediction.offsets[is_new] = estimate.values
            if prediction.contributions is not None:
                prediction.contributions[is_new] = 0
            if bounds is not None and interval is not None:
                bounds[is_new] = estimate.quantiles([(1 - interval) / 2, (1 + interval) / 2])
            if quantiles is not None and levels:
                quantiles[is_new] = estimate.quantiles(levels)
        naive = examples.lags.naive
        return Answers(
            values, prediction.offsets, naive, prediction.contributions, bounds, quantiles
        )

    def _estimate(self, examples: Examples, values: Floats) -> Estimate:
        """Forecast the steps of new series, given the examples and trees' `values` of all steps."""
        rows = np.flatnonzero(self.is_new)
        if self.peers is None:
            return Estimate.without_peers(values[rows], self._never_negative[rows])
        new = examples.take(rows)
        return self.peers.estimate(self.trees, self.model.horizon, new, self.others[rows])

    def _labels(self, series: Ints) -> list[Any]:
        """Return what a JSON answer calls the series at these positions in the panel."""
        labels = [self._label(key) for key in self.panel.keys]
        return [labels[position] for position in series.tolist()]

    def _label(self, key: Key) -> Any:
        """Return a series' one cell, a list of several, or None if no column names it."""
        cells = self._cells(key)
        if len(cells) == 1:
            return cells[0]
        return cells or None

    def _cells(self, key: Key) -> list[int | str]:
        """Return the cells that name a series. A column of whole numbers gives numbers."""
        pairs = zip(key, self._holds_whole_numbers, strict=True)
        return [int(text) if is_whole else text for text, is_whole in pairs]

    @cached_property
    def _holds_whole_numbers(self) -> list[bool]:
        """Whether each column that names the series holds nothing but whole numbers."""
        keys = [*self.panel.keys, *self.model.history.panel.keys]
        return [all(map(_WHOLE_NUMBER.fullmatch, texts)) for texts in zip(*keys, strict=True)]


def _check_shares(option: str, shares: Sequence[float]) -> None:
    for share in shares:
        if not 0 < share < 1:
            message = f"{option} has {share}. Give a number between 0 and 1, such as 0.9."
            raise GBDTError("invalid_option", message)
