"""A trained model: the schema that reads a table, the forest that scores it, and the link."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gbdt_core.arrays import Floats
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.forest import Forest
from gbdt_core.intervals import Intervals
from gbdt_core.links import answers, class_probabilities, decide
from gbdt_core.params import Link, LossName
from gbdt_core.predict import Predictor
from gbdt_core.table import Encoded, Schema

BACKGROUND_ROWS = 256


@dataclass(frozen=True)
class Report:
    """How a model came to be, in built-in types. Nothing here affects a prediction."""

    mode: Literal["plain", "auto", "imported"]
    n_rows: int | None = None
    params: dict[str, Any] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=lambda: {"train": None, "validation": None})
    provenance: dict[str, Any] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    # {"metric": name, "train": [per round], "validation": [per round] or None}
    history: dict[str, Any] | None = None
    # Per round: {"residuals", "candidates", "predictions", "mse"}. Its trees are the forest's.
    trace: list[dict[str, Any]] | None = None
    # For regression, up to 500 held-out rows: {"actual": [...], "predicted": [...]}
    held_out: dict[str, list[float]] | None = None


@dataclass(frozen=True)
class Prediction:
    raw: Floats  # [row, output], offsets included
    predictions: np.ndarray[Any, Any]  # [row] of numbers or labels, or [row, quantile]
    probabilities: Floats | None  # [row, class]
    contributions: Floats | None  # [row, round], or [row, output, round]
    intervals: Floats | None  # [row, (low, high)]


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    forest: Forest
    link: Link
    report: Report
    threshold: float = 0.5
    loss: LossName | None = None  # None where an imported model does not say
    huber_delta: float | None = None
    quantiles: tuple[float, ...] | None = None
    intervals: Intervals | None = None
    # Importance and partial dependence average over these. Each column is drawn from the encoded
    # training table by the same rows, 256 at most.
    background: Floats | None = None

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.forest)

    @cached_property
    def labels(self) -> np.ndarray[Any, Any] | None:
        classes = self.schema.target.classes
        return None if classes is None else np.array(classes, dtype=object)

    def predict(
        self,
        rows: Encoded,
        *,
        contributions: bool = False,
        n_rounds: int | None = None,
        interval: float | None = None,
        threshold: float | None = None,
        n_threads: int = 1,
    ) -> Prediction:
        """Answer for rows that `schema.encode` has read."""
        self.check_options(n_rounds=n_rounds, interval=interval, threshold=threshold)
        raw, parts = self.predictor.score(
            rows.values, n_rounds, contributions, n_threads, rows.offset
        )
        if parts is not None and self.forest.n_outputs == 1:
            parts = parts[:, 0]
        if self.labels is not None:
            probabilities = class_probabilities(self.link, raw)
            decided = decide(probabilities, self.threshold if threshold is None else threshold)
            return Prediction(raw, self.labels[decided], probabilities, parts, None)
        numbers, bounds = answers(self.link, raw), None
        if interval is not None and self.intervals is not None:
            bounds = self.intervals.around(numbers, rows.values, interval, n_threads)
        return Prediction(raw, numbers, None, parts, bounds)

    def check_options(
        self,
        *,
        n_rounds: int | None = None,
        interval: float | None = None,
        threshold: float | None = None,
    ) -> None:
        """Refuse prediction options that this model cannot honour."""
        if n_rounds is not None and not 0 <= n_rounds <= self.forest.n_rounds:
            raise GBDTError(
                "invalid_option",
                f"n_rounds is {n_rounds}, but the model has {self.forest.n_rounds} rounds. "
                "Ask for that many or fewer.",
            )
        check_threshold(threshold, self.schema)
        if interval is None:
            return
        if self.labels is not None or self.link == "sort":
            raise GBDTError(
                "invalid_option",
                "interval applies to models that predict one number a row. Leave it out.",
            )
        if self.intervals is None:
            raise GBDTError(
                "needs_held_out_rows",
                "interval needs errors on held-out rows, and this model has none. "
                "Train it with folds=5 or a validation table.",
            )
        if n_rounds not in (None, self.forest.n_rounds):
            raise GBDTError(
                "invalid_option", "interval holds for the whole model only. Leave n_rounds out."
            )
        self.intervals.check_coverage(interval)


def check_threshold(threshold: float | None, schema: Schema) -> None:
    if threshold is not None and schema.target.task != "binary":
        raise GBDTError("invalid_option", "threshold applies to binary models only. Leave it out.")
