"""Explain single rows: their predictions, each column's effect, and the largest of those."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Encoded
from gbdt_core.model.explain.cover import expected_value
from gbdt_core.model.explain.rules import decode
from gbdt_core.model.explain.shap import shap_values
from gbdt_core.model.model import Model, Prediction


@dataclass(frozen=True)
class Explanation:
    """A row's `effects` add up to its raw score, less `expected_value` and its offset."""

    model: Model
    rows: Encoded
    prediction: Prediction
    expected_value: Floats  # [output]
    effects: Floats  # [row, output, column]

    def largest(self, top: int) -> Ints:
        """Return the positions [row, rank] of the `top` columns with the largest effects."""
        return np.argsort(-np.abs(self._leading_effects()), axis=1, kind="stable")[:, :top]

    def reasons(self, top: int) -> list[list[dict[str, Any]]]:
        """List, for each row, the name, value and effect of those columns."""
        columns = self.model.schema.columns
        by_row = zip(self.rows.values, self._leading_effects(), self.largest(top), strict=True)
        return [
            [
                {
                    "feature": columns[j].name,
                    "value": decode(columns[j], cells[j]),
                    "effect": own[j],
                }
                for j in positions
            ]
            for cells, own, positions in by_row
        ]

    def _leading_effects(self) -> Floats:
        """Return the effects [row, column] on the output that decides each row's answer."""
        outputs = self.model.objective.leading_output(self.prediction.raw)
        return np.asarray(self.effects[np.arange(len(self.effects)), outputs])


def explain_rows(model: Model, rows: Encoded, n_threads: int = 1) -> Explanation:
    """Predict the encoded `rows`, and find their SHAP values."""
    prediction = model.predict(rows, n_threads=n_threads)
    effects = shap_values(model.forest, rows.values, n_threads)
    return Explanation(model, rows, prediction, expected_value(model.forest), effects)
