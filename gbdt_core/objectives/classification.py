"""Objectives that predict a class: one of two, or one of many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from gbdt_core.codegen.graph import INT64, Graph
from gbdt_core.codegen.sql import Query
from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.compute.intrinsics import power_of_two
from gbdt_core.compute.jit import kernel
from gbdt_core.data import Dataset, Targets
from gbdt_core.data.parse.columns import parse, resolve
from gbdt_core.data.parse.levels import UNSEEN, Levels
from gbdt_core.data.table.cells import listed, shown, text_of
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.metrics.evaluators import ClassificationEvaluator, Evaluator
from gbdt_core.objectives.base import AveragedObjective, Objective, SumsOf
from gbdt_core.objectives.links import Logit, Softmax
from gbdt_core.objectives.positive import with_positive_class
from gbdt_core.objectives.regression import SquaredLoss
from gbdt_core.objectives.sums import LabelSums
from gbdt_core.params import Params

_MIN_SHARE = 1e-12  # keeps the log odds of an absent class finite
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(11, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(23, 0, -2))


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
    def _spellings(self) -> list[str]:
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
        matcher, weights = Levels.of_classes(self.output_names), np.ones(len(self._classes))
        for name, weight in params.class_weight.items():
            found = (matcher.position(text_of(each)) for each in (name, name.lower()))
            if (position := next((at for at in found if at >= 0), None)) is None:
                known = ", ".join(self._spellings[:20])[:2000]
                message = f"class_weight names {shown(name)}, which is no class. Use {known}."
                raise GBDTError("invalid_option", message)
            weights[int(position)] = weight
        return replace(self, _class_weights=weights, _given_weights=weights / weights.max())

    def warnings(self, data: Dataset) -> list[Notice]:
        if (
            self._class_weights is None
            or self._class_weights.max() < 1.5 * self._class_weights.min()
        ):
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
        by_class = zip(self._spellings, answer["probabilities"].T, strict=True)
        return {"prediction": answer["predictions"], **{f"probability_{c}": p for c, p in by_class}}

    def to_onnx(self, graph: Graph, raw: str) -> None:
        probabilities = self._onnx_probabilities(graph, raw)
        if len(self._classes) == 2:
            positive = graph.add("Gather", probabilities, 1, axis=1)
            decided = graph.add("Cast", graph.add("Greater", positive, self.threshold), to=INT64)
        else:
            decided = graph.add("ArgMax", probabilities, axis=1, keepdims=0)
        classes = np.array(self.target.classes)
        if classes.dtype.kind not in "bif":
            classes = np.array([str(label) for label in self._classes], dtype=object)
        graph.output("prediction", graph.add("Gather", classes, decided), classes.dtype)
        graph.output("probabilities", probabilities, np.float64, len(classes))

    def _onnx_probabilities(self, graph: Graph, raw: str) -> str:
        return self.link.to_onnx(graph, raw, self.n_outputs)

    def to_sql(self, query: Query, raw: Sequence[str]) -> dict[str, str]:
        probabilities = list(map(query.let, self._sql_probabilities(query, raw)))
        is_mixed = len({isinstance(label, str) for label in self._classes}) > 1
        labels = list(map(query.literal, self._spellings if is_mixed else self._classes))
        if len(labels) == 2:
            is_positive = f"{probabilities[1]} > {query.number(self.threshold)}"
            decided = query.case(f"({is_positive})", zip(("FALSE", "TRUE"), labels, strict=True))
        else:
            highest = query.greatest(probabilities)
            decided = query.case(highest, zip(probabilities, labels, strict=True))
        by_class = zip(self._spellings, probabilities, strict=True)
        return {"prediction": decided, **{f"probability_{c}": p for c, p in by_class}}

    def _sql_probabilities(self, query: Query, raw: Sequence[str]) -> list[str]:
        return self.link.to_sql(query, raw)

    @property
    def evaluator(self) -> Evaluator:
        return ClassificationEvaluator(
            self.metric, self.row_losses, self.target, self.response, self._decide
        )


class Binary(Classification):
    """Two classes and one raw score. A label is the probability of the last class."""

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

    def _onnx_probabilities(self, graph: Graph, raw: str) -> str:
        positive = self._onnx_of_last(graph, raw)
        return graph.add("Concat", graph.add("Sub", 1.0, positive), positive, axis=1)

    def _onnx_of_last(self, graph: Graph, raw: str) -> str:
        return self.link.to_onnx(graph, raw, 1)

    def _sql_probabilities(self, query: Query, raw: Sequence[str]) -> list[str]:
        positive = query.let(self._sql_of_last(query, raw))
        return [f"1 - {positive}", positive]

    def _sql_of_last(self, query: Query, raw: Sequence[str]) -> str:
        return self.link.to_sql(query, raw)[0]


class BinarySquaredError(SquaredLoss, Binary):
    """Fits the probability itself, as the textbook does, and keeps the answer within [0, 1]."""

    def _of_last(self, raw: Floats) -> Floats:
        return raw[:, 0].clip(0, 1)

    def _onnx_of_last(self, graph: Graph, raw: str) -> str:
        return graph.add("Clip", raw, 0.0, 1.0)

    def _sql_of_last(self, query: Query, raw: Sequence[str]) -> str:
        return query.clip(raw[0], 0.0, 1.0)


class LogLoss(AveragedObjective):
    """What log loss on two classes and on more have in common."""

    loss = "log_loss"
    max_step = 10.0
    min_hessian = 1e-3
    can_calibrate = True


class BinaryLogLoss(LogLoss, Binary):
    """Logistic loss on the log odds of the last class."""

    link = Logit()

    def base_value_from(self, sums_of: SumsOf) -> Floats:
        share = min(max(sums_of(LabelSums.of).mean, _MIN_SHARE), 1 - _MIN_SHARE)
        base, offsets = math.log(share / (1 - share)), sums_of(_offset_sums)
        if offsets.low or offsets.high:
            base -= offsets.mean
            for _ in range(30):  # Newton's method, damped
                p, squared = (sums_of(partial(_chance_sums, base, k)).mean for k in (1, 2))
                base -= min(max((p - share) / (p - squared + _MIN_SHARE), -1), 1)
        return np.array([base])

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        _logistic(targets.labels[start:], scores[0, start:], out[0, start:], losses)


class MulticlassLogLoss(LogLoss, Classification):
    """Softmax loss, with one raw score for each class. A label is its class's position."""

    link = Softmax()

    @property
    def n_outputs(self) -> int:
        return len(self._classes)

    def check_targets(self, data: Dataset) -> None:
        if data.targets.offset is not None:
            raise GBDTError("invalid_option", "offset does not apply to a multiclass model.")

    def configured(self, params: Params, targets: Targets) -> Self:
        if params.monotone:
            raise GBDTError(
                "invalid_option",
                "monotone needs one score to constrain, and a multiclass model has "
                "several. Leave it out.",
            )
        return super().configured(params, targets)

    def base_value_from(self, sums_of: SumsOf) -> Floats:
        shares = sums_of(partial(LabelSums.of, n_classes=self.n_outputs)).shares
        return np.asarray(np.log(np.maximum(shares, _MIN_SHARE)))

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        _softmax(targets.labels[start:], scores, start, out, losses, np.empty(len(losses)))

    def leading_output(self, raw: Floats) -> Ints:
        return np.asarray(raw.argmax(axis=1))


def _offset_sums(targets: Targets) -> LabelSums:
    return LabelSums.of(
        Targets(np.zeros(1)) if targets.offset is None else replace(targets, labels=targets.offset)
    )


def _chance_sums(base: float, power: int, targets: Targets) -> LabelSums:
    """Sum a power of the rows' probabilities at this base value, given that they have offsets."""
    chances = (1 + np.tanh((np.asarray(targets.offset) + base) / 2)) / 2
    return LabelSums.of(replace(targets, labels=chances**power))


@kernel
def _logistic(labels: Floats, scores: Floats, out: Records, losses: Floats) -> None:
    odds = losses  # of the less likely class; three short loops run faster than one long one
    for i in range(len(losses)):
        odds[i] = _exp_of_negative(-abs(scores[i]))
    for i in range(len(losses)):
        unlikely = odds[i] / (1 + odds[i])
        out[i]["gradient"] = (1 - labels[i]) - unlikely if scores[i] > 0 else unlikely - labels[i]
        out[i]["hessian"] = unlikely * (1 - unlikely)
    for i in range(len(losses)):
        losses[i] = _log_of_one_plus(odds[i]) + max(scores[i], 0.0) - labels[i] * scores[i]


@kernel
def _softmax(
    labels: Floats, scores: Floats, start: int, out: Records, losses: Floats, totals: Floats
) -> None:
    n_classes, highest = len(scores), losses
    for i in range(len(losses)):
        highest[i], totals[i] = -np.inf, 0.0
    for k in range(n_classes):
        own = scores[k][start:]
        for i in range(len(losses)):
            highest[i] = max(highest[i], own[i])
    for k in range(n_classes):
        own, pairs = scores[k][start:], out[k][start:]
        for i in range(len(losses)):
            odds = _exp_of_negative(own[i] - highest[i])
            pairs[i]["gradient"] = pairs[i]["hessian"] = odds  # with no gaps, the stores vectorise
            totals[i] += odds
    damping = n_classes / (n_classes - 1)  # all classes step at once (Friedman 2001)
    for k in range(n_classes):
        pairs = out[k][start:]
        for i in range(len(losses)):
            p = pairs[i]["gradient"] / totals[i]
            pairs[i]["gradient"], pairs[i]["hessian"] = p - (labels[i] == k), damping * p * (1 - p)
    for i in range(len(losses)):
        losses[i] = np.log(totals[i]) + highest[i] - scores[int(labels[i]), start + i]


# The C library's exp and log take one number at a time. These series vectorise, and are good to
# 1e-12 or better.


@kernel
def _exp_of_negative(x: float) -> float:
    x = max(x, -700.0)
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    rest, total = x - twos * math.log(2), 0.0
    for n in range(len(_EXP_SERIES)):
        total = total * rest + _EXP_SERIES[n]
    return float(total * power_of_two(np.int32(twos)))


@kernel
def _log_of_one_plus(x: float) -> float:
    """For x in [0, 1]."""
    ratio, total = x / (2 + x), 0.0
    for n in range(len(_LOG_SERIES)):
        total = total * (ratio * ratio) + _LOG_SERIES[n]
    return total * ratio
