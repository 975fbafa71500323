"""Score the steps that are to be forecast, and give the answer in the user's terms."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Encoded
from gbdt_core.errors import Notice
from gbdt_core.forecasting.examples import Examples
from gbdt_core.forecasting.lags import N_SERIES_VALUES
from gbdt_core.forecasting.model import ForecastModel
from gbdt_core.forecasting.panel import Key
from gbdt_core.model import Model
from gbdt_core.model.explain import explain_rows
from gbdt_core.model.explain.effects import Explanation

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def in_target_units(examples: Examples, raw: Floats | float) -> Floats:
    """Return the values [example] that the trees' raw scores stand for."""
    return examples.lags.offsets + raw * examples.lags.scales


def floored(values: Floats, never_negative: Bools) -> Floats:
    """Return values [..., example], with none below 0 in a series that has never been."""
    return np.maximum(values, np.where(never_negative, 0.0, -np.inf))


@dataclass(frozen=True, eq=False)
class Forecast:
    """Steps that a model is to forecast, ordered by series and then by time."""

    model: ForecastModel
    examples: Examples
    never_negative: Bools  # [example]
    warnings: list[Notice]

    def __len__(self) -> int:
        return len(self.examples.steps)

    @property
    def trees(self) -> Model:
        """The model that scores the examples."""
        return self.model.model

    @property
    def offsets(self) -> Floats:
        """What each forecast holds before any tree."""
        return in_target_units(self.examples, float(self.trees.forest.base[0]))

    def take(self, rows: Ints) -> Self:
        """Return the steps at these positions."""
        examples = self.examples.take(rows)
        return replace(self, examples=examples, never_negative=self.never_negative[rows])

    def fields(
        self, interval: float | None = None, contributions: bool = False, n_threads: int = 1
    ) -> dict[str, Any]:
        """Forecast, and return the fields of a JSON answer.

        `interval` adds an interval of that coverage, and `contributions` each tree's part.
        """
        examples = self.examples
        rows = Encoded(examples.lags.inputs)
        raw, parts = self.trees.predictor.score(rows, None, contributions, n_threads)
        values = in_target_units(examples, raw[:, 0])
        bounds = None
        if interval is not None:
            margins = self.model.intervals.margins(examples, interval)
            bounds = floored(np.array([values - margins, values + margins]), self.never_negative).T
        return {
            "series": self._labels(examples.series),
            "times": examples.panel.step.show(examples.times),
            "predictions": floored(values, self.never_negative),
            "intervals": bounds,
            "base_value": 0.0,
            "offsets": self.offsets,
            "contributions": None if parts is None else parts[:, 0] * examples.lags.scales[:, None],
            "warnings": self.warnings,
        }

    def columns(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Return the result of `fields` as the named columns of a table."""
        answers: dict[str, Any] = {"prediction": fields["predictions"]}
        if fields["intervals"] is not None:
            answers["low"], answers["high"] = fields["intervals"].T
        if fields["contributions"] is not None:
            answers["offset"] = fields["offsets"]
            for tree, part in enumerate(fields["contributions"].T):
                answers[f"tree_{tree}"] = part
        places = self.places()
        renamed = {f"{name}_" if name in places else name: cells for name, cells in answers.items()}
        return places | renamed

    def places(self) -> dict[str, list[Any]]:
        """Return the series and the time of each step, by the names of their columns."""
        examples = self.examples
        cells = [self._cells(key) for key in examples.panel.keys]
        series = examples.series.tolist()
        places = {
            name: [cells[position][column] for position in series]
            for column, name in enumerate(self.model.series_names)
        }
        return places | {self.model.maker.time: examples.panel.step.show(examples.times)}

    def history(self, n_steps: int) -> dict[str, Any]:
        """Return the last known `values` of the series, with their `series` and `times`."""
        panel = self.examples.panel
        series = np.unique(self.examples.series)
        rows = panel.recent(n_steps, series).rows()
        return {
            "series": self._labels(series[rows.series]),
            "times": panel.step.show(rows.times),
            "values": rows.values,
        }

    def explain(self, n_threads: int = 1) -> tuple[Explanation, Floats]:
        """Return the SHAP values in the target's units, and the offsets [example] they add to."""
        lags = self.examples.lags
        explanation = explain_rows(self.trees, Encoded(lags.inputs.copy()), n_threads)
        # A reason quotes an input's value, and these inputs read best as values of the series.
        units = np.where(lags.scales > 0, lags.scales, 1)
        levels = explanation.rows.values[:, :N_SERIES_VALUES]
        levels[:] = levels * units[:, None] + lags.offsets[:, None]
        effects = explanation.effects * lags.scales[:, None, None]
        offsets = in_target_units(self.examples, explanation.expected_value[0])
        return replace(explanation, effects=effects), offsets

    def _labels(self, series: Ints) -> list[Any]:
        """Return what a JSON answer calls the series at these positions in the panel."""
        labels = [self._label(key) for key in self.examples.panel.keys]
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
        keys = [*self.examples.panel.keys, *self.model.history.panel.keys]
        return [all(map(_WHOLE_NUMBER.fullmatch, texts)) for texts in zip(*keys, strict=True)]
