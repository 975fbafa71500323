"""The effects of the columns on single rows, and the reasons that are drawn from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Encoded
from gbdt_core.model import Model, Prediction
from gbdt_core.model.explain.rules import decode
from gbdt_core.model.explain.shap import expected_value, shap_values

_LEADING_WORDS = 5
Direction = Literal["up", "down"]


@dataclass(frozen=True)
class Explanation:
    """The predictions and SHAP values of some rows.

    A row's `effects` add up to its raw score, less `expected_value` and its offset.
    """

    model: Model
    rows: Encoded
    prediction: Prediction
    expected_value: Floats  # [output]
    effects: Floats  # [row, output, column]

    def largest(self, top: int, direction: Direction | None = None) -> Ints:
        """Return the positions [row, rank] of the `top` columns with the largest effects.

        With a `direction`, only the effects that way count, and -1 fills a row that has too few.
        """
        effects = self._leading_effects()
        sizes = {None: np.abs(effects), "up": effects, "down": -effects}[direction]
        ranked = np.argsort(-sizes, axis=1, kind="stable")[:, :top]
        if direction is None:
            return ranked
        return np.where(np.take_along_axis(sizes, ranked, 1) > 0, ranked, -1)

    def reasons(self, top: int, direction: Direction | None = None) -> list[list[dict[str, Any]]]:
        """List for each row the name, value and effect of its `top` most influential columns."""
        effects = self._leading_effects()
        columns = self.model.schema.columns

        def reason(row: int, j: int) -> dict[str, Any]:
            style = self.model.schema.date_style(columns[j].name)
            value = decode(columns[j], self.rows.values[row, j], style)
            entry = {"feature": columns[j].name, "value": value, "effect": effects[row, j]}
            if columns[j].type == "text" and j in self.rows.texts:
                words = self._words(row, j, effects[row, j])
                entry |= {"value": self.rows.texts[j][row], "words": words}
            return entry

        by_row = enumerate(self.largest(top, direction).tolist())
        return [[reason(row, j) for j in ranked if j >= 0] for row, ranked in by_row]

    def _words(self, row: int, j: int, effect: float) -> list[str]:
        """List the words of a row's text that push its score furthest the way of its effect."""
        output = self._leading_outputs[row]
        weights: dict[str, float] = {}
        for transform in self.model.forest.features.transforms:
            if transform.sources == (j,):
                weights |= transform.word_weights(self.rows.texts[j], row, output)
        pushing = (word for word in weights if weights[word] * effect > 0)
        return sorted(pushing, key=lambda word: -abs(weights[word]))[:_LEADING_WORDS]

    @cached_property
    def _leading_outputs(self) -> Ints:
        """The output [row] that decides each row's answer, such as its likeliest class."""
        outputs = self.model.objective.leading_output(self.prediction.raw)
        return np.broadcast_to(outputs, len(self.effects))

    def _leading_effects(self) -> Floats:
        """Return the effects [row, column] on the output that decides each row's answer."""
        return np.asarray(self.effects[np.arange(len(self.effects)), self._leading_outputs])


def explain_rows(model: Model, rows: Encoded, n_threads: int = 1) -> Explanation:
    """Predict the encoded `rows`, and find their SHAP values."""
    scored = model.forest.features.without_texts(rows)
    prediction = model.predict(scored, n_threads=n_threads)
    effects = shap_values(model.forest, scored, n_threads, model.background)
    return Explanation(model, rows, prediction, expected_value(model.forest), effects)
