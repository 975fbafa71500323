"""A trained model: a schema reads a table, a forest scores it, and an objective answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded, Schema, Table
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.parse.durations import Time
from gbdt_core.errors import GBDTError
from gbdt_core.model.forest import Forest
from gbdt_core.model.intervals import Intervals
from gbdt_core.model.predict import Predictor
from gbdt_core.model.report import Report
from gbdt_core.model.uses import UseIntervals
from gbdt_core.monitoring.profile import Profile
from gbdt_core.monitoring.ranges import RangeCheck
from gbdt_core.objectives import Objective


@dataclass
class Prediction:
    """The raw scores of some rows. What they mean is worked out only when it is asked for."""

    objective: Objective
    raw: Floats  # [row, output], offsets included
    contributions: Floats | None = None  # [row, round], or [row, output, round]
    intervals: Floats | None = None  # [row, (low, high)]

    @property
    def response(self) -> Floats:
        """Numbers [row], quantiles [row, quantile] or probabilities [row, class]."""
        return self.objective.response(self.raw)

    @property
    def labels(self) -> NDArray[Any]:
        """The predictions, encoded as labels are: a class is given by its position."""
        return self.objective.predict(self.raw)

    @property
    def fields(self) -> dict[str, Any]:
        """The fields of a JSON answer: `predictions`, and whatever else the task answers with."""
        return self.objective.answer(self.raw)


@dataclass(frozen=True, eq=False)
class Model:
    """All that it takes to predict and to explain. Several threads may use one at once."""

    schema: Schema
    forest: Forest
    objective: Objective
    report: Report
    intervals: Intervals | None = None
    # Encoded training rows without their texts, for importance and partial dependence.
    background: Encoded | None = None
    profile: Profile | None = None  # an imported model has none, nor one of format version 1
    uses: tuple[UseIntervals, ...] = ()  # those whose rows need wider intervals than familiar ones

    @cached_property
    def encoder(self) -> Encoder:
        """Turns tables into encoded rows."""
        return Encoder(self.schema)

    @cached_property
    def predictor(self) -> Predictor:
        """Turns encoded rows into raw scores."""
        return Predictor(self.forest)

    @cached_property
    def _range_check(self) -> RangeCheck:
        return RangeCheck(self.schema.columns, self.schema.open_ended)

    @cached_property
    def base_value(self) -> float | list[float]:
        """The raw score before any tree: one number, or one for each output."""
        values: list[float] = self.forest.base.tolist()
        return values[0] if len(values) == 1 else values

    def can_score_sparse(self, table: Table) -> bool:
        """Say whether a table is wide, and can be scored without being made dense.

        A model with a profile looks at every cell, to warn of its range and to measure drift.
        """
        if table.sparse is None or not table.sparse.is_wide or self.profile is not None:
            return False
        return self.encoder.sparse_positions(table) is not None

    def encode(self, table: Table, keep_sparse: bool = False) -> Encoded:
        """Read a table by this model's schema.

        With `keep_sparse` a wide table may stay sparse. Its rows then serve only to predict.
        """
        if keep_sparse and self.can_score_sparse(table):
            return self.encoder.encode(table, keep_sparse=True)
        rows = self.encoder.encode(table)
        if self.profile is not None:
            self._range_check.flag(table, rows)
        return rows

    def predict(
        self,
        rows: Encoded,
        *,
        contributions: bool = False,
        n_rounds: int | None = None,
        interval: float | None = None,
        threshold: float | None = None,
        times: Sequence[Time] | None = None,
        n_threads: int = 1,
    ) -> Prediction:
        """Score encoded rows with the first `n_rounds` rounds, or with all.

        `contributions` adds each tree's part, and `interval` an interval of that coverage.
        """
        if n_rounds is not None and not 0 <= n_rounds <= self.forest.n_rounds:
            raise GBDTError(
                "invalid_option",
                f"n_rounds is {n_rounds}, but the model has {self.forest.n_rounds} rounds. "
                "Ask for that many or fewer.",
            )
        objective = self.objective
        if threshold is not None:
            objective = objective.with_threshold(threshold)
        if times:
            objective = objective.with_times(times)
        intervals = None if interval is None else self._intervals_for(interval, n_rounds)
        raw, parts = self.predictor.score(rows, n_rounds, contributions, n_threads, rows.offset)
        if parts is not None and parts.shape[1] == 1:
            parts = parts[:, 0]
        result = Prediction(objective, raw, parts)
        if intervals and interval:
            predictions = result.response
            result.intervals = intervals.around(predictions, rows.values, interval, n_threads)
            for use in self.uses:
                use.widen(result.intervals, predictions, rows.values, interval)
        return result

    def staged_predict(self, rows: Encoded) -> Floats:
        """Return the response after each round: [row, round], and then [class] or [quantile]."""
        _, parts = self.predictor.score(rows, contributions=True)
        assert parts is not None
        raw = parts.cumsum(axis=2).transpose(0, 2, 1) + self.forest.base
        if rows.offset is not None:
            raw += rows.offset[:, None, None]
        return self.responses(raw)

    def responses(self, raw: Floats) -> Floats:
        """Return the response of each of the raw scores [a, b, output], keeping those two axes."""
        flat = self.objective.response(raw.reshape(-1, self.forest.n_outputs))
        return flat.reshape(raw.shape[:2] + flat.shape[1:])

    def table_columns(self, result: Prediction) -> dict[str, Any]:
        """Return a prediction as the named columns [row] of a table."""
        columns = result.objective.answer_columns(result.raw)
        if result.intervals is not None:
            columns["low"], columns["high"] = result.intervals.T
        if result.contributions is not None:
            # Reversing the axes puts rounds before outputs, which is how trees are numbered.
            by_round = result.contributions.T
            parts = by_round if by_round.ndim == 2 else chain.from_iterable(by_round)
            columns |= ((f"tree_{k}", part) for k, part in enumerate(parts))
        return columns

    def describe(self) -> dict[str, Any]:
        """Return the part of a model's document that training has settled."""
        forest, report, target = self.forest, self.report, self.schema.target
        shares_effects = any(len(transform.sources) > 1 for transform in forest.features.transforms)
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
            **self.objective.describe(),
            "outputs": self.objective.meanings,
            "has_intervals": self.intervals is not None,
            "explanations": "shared" if shares_effects else "exact",
            "parent": report.provenance.get("parent"),
            "group": target.group,
            "event": target.event,
            "has_trace": report.trace is not None,
            "has_profile": self.profile is not None,
            "metrics": report.metrics,
            "provenance": report.provenance,
            "warnings": report.warnings,
        }

    def _intervals_for(self, coverage: float, n_rounds: int | None) -> Intervals:
        if not self.objective.has_intervals:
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
        self.intervals.check_coverage(coverage)
        return self.intervals
