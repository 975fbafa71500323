"""Several targets at once. Each has an output of its own, under an objective for one target."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.compute.sums import mean
from gbdt_core.data import Dataset, Target, Targets
from gbdt_core.data.inference.columns import infer_column
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.metrics.evaluators import Evaluator, SeveralTargetsEvaluator
from gbdt_core.objectives import classification, regression
from gbdt_core.objectives.base import Objective
from gbdt_core.objectives.links import Link
from gbdt_core.objectives.meanings import Meaning
from gbdt_core.objectives.positive import with_positive_class
from gbdt_core.objectives.tasks import check_some_label
from gbdt_core.params import Params


@dataclass(frozen=True, eq=False)
class Several(Objective):
    """Labels are [row, target]. A row that lacks a target has no gradient for that output."""

    # Each target's loss is divided by that of its best constant, so that its unit does not matter.
    _scales: Floats | None = field(default=None, kw_only=True)

    part_class: ClassVar[type[Objective]]
    metric = "relative_loss"

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "part_class"):
            for name in ("loss", "max_step", "min_hessian"):
                setattr(cls, name, getattr(cls.part_class, name))

    @cached_property
    def parts(self) -> list[Objective]:
        """The objective of each target."""
        targets = [
            Target(part.name, part.task, part.classes, positive_class=part.positive_class)
            for part in self.target.parts
        ]
        return [self.part_class(target, **self.params) for target in targets]

    @property
    def link(self) -> Link:
        return self.parts[0].link

    @property
    def n_outputs(self) -> int:
        return len(self.target.parts)

    @property
    def output_names(self) -> tuple[Any, ...]:
        return tuple(self.target.columns)

    @property
    def meanings(self) -> list[Meaning]:
        return [each for part in self.parts for each in part.meanings]

    def describe(self) -> dict[str, Any]:
        targets = [{"name": part.name, "classes": part.classes} for part in self.target.parts]
        return super().describe() | {"targets": targets}

    def read_labels(self, *columns: RawColumn) -> Floats:
        labels = np.full((columns[0].n_rows, len(columns)), np.nan)
        for k, (part, column) in enumerate(zip(self.parts, columns, strict=True)):
            if len(rows := np.flatnonzero(~np.isnan(infer_column(column, "category").values))):
                labels[rows, k] = part.read_labels(column.take(rows))
        check_some_label(columns[0], labels)
        return labels

    def check_targets(self, data: Dataset) -> None:
        for k, part in enumerate(self.parts):
            labels = np.nan_to_num(data.targets.labels[:, k], nan=1)
            targets = replace(data.targets, labels=labels)
            schema = replace(data.schema, target=part.target)
            part.check_targets(replace(data, schema=schema, targets=targets))

    def configured(self, params: Params, targets: Targets) -> Self:
        losses = np.ones(self.n_outputs)
        for k, _, of_part in targets.by_part():
            part = self.parts[k].configured(params, of_part)
            start = part.start(of_part, part.base_value(of_part))
            _, row_losses = part.gradients_at(start.targets, start.scores)
            losses[k] = mean(row_losses, of_part.weight)
        target = with_positive_class(self.target, targets.labels, targets.weight)
        return replace(self, target=target, _scales=1 / np.where(losses > 0, losses, 1))

    def base_value(self, targets: Targets) -> Floats:
        base = np.zeros(self.n_outputs)
        for k, _, of_part in targets.by_part():
            [base[k]] = self.parts[k].base_value(of_part)
        return base

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        rows = slice(start, start + len(losses))
        scales = np.ones(self.n_outputs) if self._scales is None else self._scales
        part_losses = np.empty(len(losses))
        losses[:] = 0
        for k, part in enumerate(self.parts):
            labels = targets.labels[rows, k]
            is_missing = np.isnan(labels)
            filled = Targets(np.where(is_missing, 1.0, labels))  # every loss accepts a 1
            pairs = out[k : k + 1, rows]
            part.gradients(filled, scores[k : k + 1, rows], 0, pairs, part_losses)
            pairs[0, is_missing] = 0
            part_losses[is_missing] = 0
            losses += part_losses * (scales[k] / self.n_outputs)

    def response(self, raw: Floats) -> Floats:
        """Return each target's mean, or the probability of its last class [row, target]."""
        return np.column_stack([self.link.inverse(each[:, None]) for each in raw.T])

    def answer_columns(self, raw: Floats) -> dict[str, Any]:
        by_part = [part.answer_columns(raw[:, [k]]) for k, part in enumerate(self.parts)]
        return self.join_columns(by_part)

    def leading_output(self, raw: Floats) -> Ints | int:
        return 0

    @property
    def evaluator(self) -> Evaluator:
        return SeveralTargetsEvaluator({part.target.name: part.evaluator for part in self.parts})

    def join_columns(self, by_part: list[dict[str, Any]]) -> dict[str, Any]:
        """Join the targets' answers: each prediction, and then any last class's probability."""
        predictions = {}
        probabilities = {}
        for name, columns in zip(self.target.columns, by_part, strict=True):
            predictions[f"prediction_{name}"] = columns["prediction"]
            if len(columns) > 1:
                probabilities[f"probability_{name}"] = list(columns.values())[-1]
        return predictions | probabilities


class MultiSquaredError(Several):
    """The mean of each of several numbers."""

    part_class = regression.SquaredError


class MultiPoisson(Several):
    """The mean of each of several counts."""

    part_class = regression.Poisson


class MultiGamma(Several):
    """The mean of each of several positive amounts."""

    part_class = regression.Gamma


@dataclass(frozen=True, eq=False)
class MultiLabel(Several):
    """The probability of each of several targets of two classes."""

    threshold: float = 0.5
    part_class = classification.BinaryLogLoss

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, threshold=threshold)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"threshold": self.threshold}

    def predict(self, raw: Floats) -> Ints:
        return (self.response(raw) > self.threshold).astype(np.int64)

    def answer(self, raw: Floats) -> dict[str, Any]:
        classes = np.array([part.classes for part in self.target.parts], dtype=object)
        labels = classes[np.arange(self.n_outputs), self.predict(raw)]
        return super().answer(raw) | {
            "predictions": labels,
            "target_probabilities": self.response(raw),
        }
