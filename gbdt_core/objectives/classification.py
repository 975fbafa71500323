"""Objectives that predict a class: one of two, or one of many."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.data import Dataset, Targets
from gbdt_core.data.parse.columns import parse, resolve
from gbdt_core.data.parse.levels import UNSEEN, Levels
from gbdt_core.data.table.cells import listed, shown, text_of
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.metrics.evaluators import ClassificationEvaluator, Evaluator
from gbdt_core.objectives.base import AveragedObjective, Objective, SumsOf
from gbdt_core.objectives.links import Logit, Softmax
from gbdt_core.objectives.log_loss import logistic, softmax
from gbdt_core.objectives.meanings import Meaning
from gbdt_core.objectives.positive import with_positive_class
from gbdt_core.objectives.regression import SquaredLoss
from gbdt_core.objectives.sums import LabelSums
from gbdt_core.params import Params

_MIN_SHARE = 1e-12  # keeps the log odds of an absent class finite


@dataclass(frozen=True, eq=False)
class Classification(Objective):
    """What all classifiers share.

    Of two classes, the raw score and the threshold speak of the last, and the metrics of the
    target's `positive_class`.
    """

    threshold: float = 0.5  # of two classes, the last is predicted above this probability
    # These matter only while training, so they are no params and are not stored.
    _given_weights: Floats | None = field(default=None, kw_only=True)  # None if they are balanced
    _class_weights: Floats | None = field(default=None, kw_only=True)

    @property
    def output_names(self) -> tuple[Any, ...]:
        return self.target.classes or ()

    @cached_property
    def _classes(self) -> np.ndarray[Any, Any]:
        return np.array(self.target.classes, dtype=object)

    @property
    def spellings(self) -> list[str]:
        """The classes as options and column names spell them."""
        return [str(c).lower() if isinstance(c, bool) else str(c) for c in self._classes]

    def read_labels(self, column: RawColumn) -> Floats:
        labels = self._match_classes(column)
        if len(rows := np.flatnonzero(labels == UNSEEN)):
            known = listed(self.output_names, 20)
            problem = (
                f"{{}} is not one of the model's classes, {known}. Correct it, or remove the row."
            )
            raise column.error("unknown_class", rows[0], problem)
        column.check_complete("target", labels)
        return labels

    def _match_classes(self, column: RawColumn) -> Floats:
        column.check_scalars()
        return Levels.of_classes(self.output_names).positions(column.cells)

    def configured(self, params: Params, targets: Targets) -> Self:
        target = with_positive_class(self.target, targets.labels, targets.weight)
        return replace(self, target=target)._with_class_weights(params)

    def _with_class_weights(self, params: Params) -> Self:
        if params.class_weight is None:
            return self
        if params.class_weight == "balanced":
            return replace(self, _class_weights=np.ones(len(self._classes)))
        weights = np.ones(len(self._classes))
        levels = Levels.of_classes(self.output_names)
        for name, weight in params.class_weight.items():
            position = levels.position(text_of(name))
            if not position >= 0:
                position = levels.position(text_of(name.lower()))
            if not position >= 0:
                known = ", ".join(self.spellings[:20])[:2000]
                message = f"class_weight names {shown(name)}, which is no class. Use {known}."
                raise GBDTError("invalid_option", message)
            weights[int(position)] = weight
        return replace(self, _class_weights=weights, _given_weights=weights / weights.max())

    def warnings(self, data: Dataset) -> list[Notice]:
        weights = self._class_weights
        if weights is None or weights.max() < 1.5 * weights.min():
            return []
        message = (
            "class_weight inflates the probabilities of the classes that it favours. If you need "
            "true probabilities, leave it out; of two classes, another threshold finds more of "
            "the rare one."
        )
        return [Notice("inflated_probabilities", None, message)]

    def with_label_sums(self, sums_of: SumsOf) -> Self:
        """Settle the class weights, and scale them so that an average row still weighs 1."""
        if self._class_weights is None:
            return self
        shares = sums_of(partial(LabelSums.of, n_classes=self.n_outputs)).shares
        shares = np.append(1 - shares, shares) if len(shares) == 1 else shares
        balancing = 1 / np.where(shares > 0, shares, shares.mean())
        weights = balancing if self._given_weights is None else self._given_weights
        return replace(self, _class_weights=weights / (weights * shares).sum())

    def weighted_targets(self, targets: Targets) -> Targets:
        if self._class_weights is None:
            return targets
        # Interpolation serves labels that are probabilities, as well as positions.
        weight = np.interp(targets.labels, range(len(self._classes)), self._class_weights)
        weight = weight if targets.weight is None else weight * targets.weight
        return replace(targets, weight=weight)

    def predict(self, raw: Floats) -> Ints:
        return self._decide(self.response(raw))

    def _decide(self, probabilities: Floats) -> Ints:
        if probabilities.shape[1] == 2:
            return (probabilities[:, 1] > self.threshold).astype(np.int64)
        return np.asarray(probabilities.argmax(axis=1))

    def answer(self, raw: Floats) -> dict[str, Any]:
        probabilities = self.response(raw)
        return {
            "predictions": self._classes[self._decide(probabilities)],
            "probabilities": probabilities,
            "classes": self.target.classes,
            "link": self.link.name,
        }

    def answer_columns(self, raw: Floats) -> dict[str, Any]:
        answer = self.answer(raw)
        by_class = zip(self.spellings, answer["probabilities"].T, strict=True)
        return {"prediction": answer["predictions"], **{f"probability_{c}": p for c, p in by_class}}

    @property
    def evaluator(self) -> Evaluator:
        return ClassificationEvaluator(
            self.metric, self.row_losses, self.target, self.response, self._decide, self.threshold
        )


class Binary(Classification):
    """Two classes and one raw score. A label is the probability of the last class."""

    raw_score_name = "probability"

    @property
    def meanings(self) -> list[Meaning]:
        name = self.target.name
        event = f"that {name} is {self.spellings[-1]}"
        return [Meaning(name, f"probability {event}", f"{self.raw_score_name} {event}")]

    def _match_classes(self, column: RawColumn) -> Floats:
        """Where the classes are 0 and 1, any number between them is a probability."""
        labels = super()._match_classes(column)
        if not ((labels == UNSEEN).any() and set(self._classes) == {0, 1}):
            return labels
        parsed = parse(column, "number")
        resolve([parsed])
        share = parsed.values if self._classes[1] == 1 else 1 - parsed.values
        return np.where((share >= 0) & (share <= 1), share, labels)

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, threshold=threshold)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"threshold": self.threshold}

    def response(self, raw: Floats) -> Floats:
        probabilities = np.empty((len(raw), 2))
        probabilities[:, 1] = self._of_last(raw)
        probabilities[:, 0] = 1 - probabilities[:, 1]
        return probabilities

    def _of_last(self, raw: Floats) -> Floats:
        return self.link.inverse(raw)


class BinarySquaredError(SquaredLoss, Binary):
    """Fits the probability itself, as the textbook does, and keeps the answer within [0, 1]."""

    def _of_last(self, raw: Floats) -> Floats:
        return raw[:, 0].clip(0, 1)


class LogLoss(AveragedObjective):
    """What log loss on two classes and on more have in common."""

    loss = "log_loss"
    max_step = 10.0
    min_hessian = 1e-3
    can_calibrate = True


class BinaryLogLoss(LogLoss, Binary):
    """Logistic loss on the log odds of the last class."""

    link = Logit()
    raw_score_name = "log-odds"

    def base_value_from(self, sums_of: SumsOf) -> Floats:
        share = min(max(sums_of(LabelSums.of).mean, _MIN_SHARE), 1 - _MIN_SHARE)
        base = math.log(share / (1 - share))
        offsets = sums_of(_offset_sums)
        if offsets.low or offsets.high:
            base -= offsets.mean
            for _ in range(30):  # Newton's method, damped
                mean_p = sums_of(partial(_probability_sums, base, 1)).mean
                mean_p_squared = sums_of(partial(_probability_sums, base, 2)).mean
                step = (mean_p - share) / (mean_p - mean_p_squared + _MIN_SHARE)
                base -= min(max(step, -1), 1)
        return np.array([base])

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        logistic(targets.labels[start:], scores[0, start:], out[0, start:], losses)


class MulticlassLogLoss(LogLoss, Classification):
    """Softmax loss, with one raw score for each class. A label is its class's position."""

    link = Softmax()

    @property
    def n_outputs(self) -> int:
        return len(self._classes)

    @property
    def meanings(self) -> list[Meaning]:
        name = self.target.name
        return [
            Meaning(label, f"probability that {name} is {label}", f"score of the class {label}")
            for label in self.spellings
        ]

    def base_value_from(self, sums_of: SumsOf) -> Floats:
        shares = sums_of(partial(LabelSums.of, n_classes=self.n_outputs)).shares
        return np.asarray(np.log(np.maximum(shares, _MIN_SHARE)))

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        softmax(targets.labels[start:], scores, start, out, losses, np.empty(len(losses)))

    def leading_output(self, raw: Floats) -> Ints:
        return np.asarray(raw.argmax(axis=1))


def _offset_sums(targets: Targets) -> LabelSums:
    """Sum the rows' offsets, or a single zero if they have none."""
    if targets.offset is None:
        return LabelSums.of(Targets(np.zeros(1)))
    return LabelSums.of(replace(targets, labels=targets.offset))


def _probability_sums(base: float, power: int, targets: Targets) -> LabelSums:
    """Sum a power of the rows' probabilities at this base value, given that they have offsets."""
    probabilities = (1 + np.tanh((np.asarray(targets.offset) + base) / 2)) / 2
    return LabelSums.of(replace(targets, labels=probabilities**power))
