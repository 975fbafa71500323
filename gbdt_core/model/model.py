"""A trained model: the schema that reads a table, the forest that scores it, and the link."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded, Schema, Table
from gbdt_core.data.encoding import Encoder
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.links import answers, class_probabilities, decide
from gbdt_core.model.forest import Forest
from gbdt_core.model.intervals import Intervals
from gbdt_core.model.predict import Predictor
from gbdt_core.params import Link, LossName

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
    fields: dict[str, Any]  # `predictions`, and whatever else the task answers with
    contributions: Floats | None  # [row, round], or [row, output, round]
    intervals: Floats | None  # [row, (low, high)]

    @property
    def predictions(self) -> Any:
        return self.fields["predictions"]

    @property
    def probabilities(self) -> Any:
        return self.fields["probabilities"]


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
    def encoder(self) -> Encoder:
        return Encoder(self.schema)

    @cached_property
    def base_value(self) -> float | list[float]:
        """The raw score before any tree: one number, or one for each output."""
        values: list[float] = self.forest.base.tolist()
        return values[0] if len(values) == 1 else values

    @property
    def output_names(self) -> tuple[Any, ...]:
        """The class or quantile that each of several outputs stands for."""
        return self.quantiles or self.schema.target.classes or ()

    def encode(self, table: Table) -> Encoded:
        """Read a table by this model's schema."""
        return self.encoder.encode(table)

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
            return Prediction(raw, self._fields(self.labels[decided], probabilities), parts, None)
        numbers, bounds = answers(self.link, raw), None
        if interval is not None and self.intervals is not None:
            bounds = self.intervals.around(numbers, rows.values, interval, n_threads)
        return Prediction(raw, self._fields(numbers, None), parts, bounds)

    def _fields(self, predictions: Any, probabilities: Floats | None) -> dict[str, Any]:
        return {
            "predictions": predictions,
            "probabilities": probabilities,
            "classes": self.schema.target.classes,
            "link": self.link,
        }

    def staged_predict(self, rows: Encoded) -> Floats:
        """Return the answer after each round: [row, round], and then [class] or [quantile]."""
        _, parts = self.predictor.score(rows.values, contributions=True)
        assert parts is not None
        raw = parts.cumsum(axis=2).transpose(0, 2, 1) + self.forest.base
        if rows.offset is not None:
            raw += rows.offset[:, None, None]
        return self.inverse_link(raw)

    def inverse_link(self, raw: Floats) -> Floats:
        """Turn raw scores [a, b, output] into numbers [a, b], or probabilities [a, b, class]."""
        link = answers if self.labels is None else class_probabilities
        flat = link(self.link, raw.reshape(-1, self.forest.n_outputs))
        return flat.reshape(raw.shape[:2] + flat.shape[1:])

    def table_columns(self, result: Prediction) -> dict[str, Any]:
        """A prediction as the columns of a table."""
        columns: dict[str, Any] = {"prediction": result.predictions}
        if result.predictions.ndim == 2:
            names = (f"prediction_{quantile}" for quantile in self.quantiles or ())
            columns = dict(zip(names, result.predictions.T, strict=True))
        if result.probabilities is not None:
            classes = self.schema.target.classes or ()
            labels = (str(c).lower() if isinstance(c, bool) else c for c in classes)
            names = (f"probability_{label}" for label in labels)
            columns |= zip(names, result.probabilities.T, strict=True)
        if result.intervals is not None:
            columns["low"], columns["high"] = result.intervals.T
        if result.contributions is not None:
            # Reversing the axes puts rounds before outputs, which is how trees are numbered.
            by_round = result.contributions.T
            parts = by_round if by_round.ndim == 2 else (part for one in by_round for part in one)
            columns |= ((f"tree_{k}", part) for k, part in enumerate(parts))
        return columns

    def describe(self) -> dict[str, Any]:
        """The part of a model's document that is learnt."""
        forest, report, target = self.forest, self.report, self.schema.target
        return {
            "mode": report.mode,
            "task": target.task,
            "target": target.name,
            "classes": target.classes,
            "features": self.schema.describe(),
            "offset": self.schema.offset,
            "params": report.params,
            "chosen": report.chosen,
            "n_rows": report.n_rows,
            "n_rounds": forest.n_rounds,
            "n_trees": forest.n_trees,
            "base_value": self.base_value,
            "link": self.link,
            "threshold": self.threshold if target.task == "binary" else None,
            "quantiles": self.quantiles,
            "has_intervals": self.intervals is not None,
            "has_trace": report.trace is not None,
            "metrics": report.metrics,
            "provenance": report.provenance,
            "warnings": report.warnings,
        }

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
