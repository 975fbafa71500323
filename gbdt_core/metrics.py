"""The figures by which a model is judged. Weighted rows count by their weight."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.sums import block_sums, block_weights, compress_sums, totals
from gbdt_core.links import answers, class_probabilities, decide
from gbdt_core.objectives import Labels, Objective
from gbdt_core.objectives.moments import Moments
from gbdt_core.params import Link

_TINY = 1e-15  # the least probability that log loss believes
MAX_CONFUSION_CLASSES = 100
_GRADES_PER_UNIT = 1024  # of log odds


class Ranking(NamedTuple):
    """The weight of the positive and of the negative rows at each distinct score, rising."""

    scores: Floats
    positive: Floats
    negative: Floats

    @classmethod
    def of(cls, scores: Floats, positive: Floats, negative: Floats) -> Self:
        order = np.argsort(scores)
        ties = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
        sums = (np.add.reduceat(part[order], ties) for part in (positive, negative))
        return cls(scores[order[ties]], *sums)

    def auc(self) -> float | None:
        """The chance that a positive row outscores a negative one; a tie counts half."""
        pairs = self.positive.sum() * self.negative.sum()
        beaten = np.cumsum(self.negative) - self.negative / 2
        return float((self.positive * beaten).sum() / pairs) if pairs else None


@dataclass(frozen=True)
class Tally:
    """The sums behind the figures. Those of a table's parts join to those of the whole."""

    names: tuple[str, ...]
    sums: Floats  # [block, column]: the weight, then the weighted sum of each name's terms
    confusion: Ints | None = None
    rankings: tuple[Ranking, ...] = ()

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        confusions = [part.confusion for part in parts if part.confusion is not None]
        by_class = zip(*(part.rankings for part in parts), strict=True)
        return cls(
            parts[0].names,
            np.vstack([part.sums for part in parts]),
            np.sum(confusions, axis=0) if confusions else None,
            tuple(Ranking.of(*np.hstack(rankings)) for rankings in by_class),
        )


@dataclass(frozen=True)
class Judge:
    loss: Objective
    link: Link
    has_classes: bool
    threshold: float

    def measure(self, labels: Labels, raw: Floats) -> dict[str, Any]:
        """Figures for the raw scores [row, output]. One that is undefined is None."""
        tally = self._tally(labels, raw, Moments.of(labels.y, labels.weight).mean)
        return self._figures(tally, self._rankings(labels, raw, is_graded=False))

    def measure_part(self, labels: Labels, raw: Floats, mean_target: float) -> Tally:
        """Scores are ranked in fine grades here, so that a tally is small for any part."""
        rankings = tuple(self._rankings(labels, raw, is_graded=True))
        return replace(self._tally(labels, raw, mean_target), rankings=rankings)

    def join_parts(self, parts: Sequence[Tally]) -> dict[str, Any]:
        tally = Tally.join(parts)
        return self._figures(tally, tally.rankings)

    def _tally(self, labels: Labels, raw: Floats, mean_target: float) -> Tally:
        y, weight, confusion = labels.y, labels.weight, None
        sums = {}
        with np.errstate(over="ignore"):
            if self.has_classes:
                probabilities = class_probabilities(self.link, raw)
                actual, decided = np.rint(y).astype(np.int64), decide(probabilities, self.threshold)
                sums["log_loss"] = block_sums(class_log_losses(y, probabilities), weight)
                sums["accuracy"] = block_sums((actual == decided).astype(float), weight)
                errors = (share - truth for share, truth in _each_class(y, probabilities))
                sums["brier"] = np.sum([block_sums(error**2, weight) for error in errors], axis=0)
                if (n := probabilities.shape[1]) <= MAX_CONFUSION_CLASSES:
                    confusion = np.bincount(actual * n + decided, minlength=n * n).reshape(n, n)
            else:
                misses = np.abs(_central(self.loss, answers(self.link, raw)) - y)
                sums["rmse"], sums["mae"] = (
                    block_sums(misses**2, weight),
                    block_sums(misses, weight),
                )
                sums["variance"] = block_sums((y - mean_target) ** 2, weight)
        if self.loss.metric not in sums:
            sums[self.loss.metric] = block_sums(row_losses(self.loss, self.link, y, raw), weight)
        columns = np.column_stack([block_weights(len(y), weight), *sums.values()])
        return Tally(tuple(sums), compress_sums(columns), confusion)

    def _rankings(self, labels: Labels, raw: Floats, is_graded: bool) -> Iterator[Ranking]:
        if not self.has_classes:
            return
        weight = 1.0 if labels.weight is None else labels.weight
        for scores, truth in _each_class(labels.y, class_probabilities(self.link, raw)):
            if is_graded:
                shares = scores.clip(_TINY, 1 - _TINY)
                scores = np.rint(np.log(shares / (1 - shares)) * _GRADES_PER_UNIT)
            yield Ranking.of(scores, truth * weight, (1 - truth) * weight)

    def _figures(self, tally: Tally, rankings: Iterable[Ranking]) -> dict[str, Any]:
        weight, *sums = totals(tally.sums)
        figures: dict[str, Any] = {n: s / weight for n, s in zip(tally.names, sums, strict=True)}
        if self.has_classes:
            aucs = [auc for auc in map(Ranking.auc, rankings) if auc is not None]
            figures["auc"] = float(np.mean(aucs)) if aucs else None
            confusion = tally.confusion
            figures["confusion_matrix"] = None if confusion is None else confusion.tolist()
        else:
            variance = figures.pop("variance")
            figures["r2"] = 1 - figures["rmse"] / variance if variance else None
        if "rmse" in figures:
            figures["rmse"] = math.sqrt(figures["rmse"])
        return {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in figures.items()
        }


def row_losses(loss: Objective, link: Link, y: Floats, raw: Floats) -> Floats:
    return loss.per_row(y, (np.sort(raw, axis=1) if link == "sort" else raw).T)


def class_log_losses(y: Floats, probabilities: Floats) -> Floats:
    if probabilities.shape[1] > 2:
        return -np.log(np.maximum(probabilities[np.arange(len(y)), y.astype(np.int64)], _TINY))
    losses: Floats = np.zeros(len(y))
    for share, probability in ((1 - y, probabilities[:, 0]), (y, probabilities[:, 1])):
        losses -= share * np.log(np.maximum(probability, _TINY))
    return losses


def _central(loss: Objective, predictions: Floats) -> Floats:
    """Of several quantiles, the one nearest the median stands for the prediction."""
    if predictions.ndim == 1:
        return predictions
    return predictions[:, np.abs(np.array(loss.quantiles) - 0.5).argmin()]


def _each_class(y: Floats, probabilities: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Probability and truth: of two classes the positive one's; of more, each against the rest."""
    if probabilities.shape[1] == 2:
        yield probabilities[:, 1], y
    else:
        for k, shares in enumerate(probabilities.T):
            yield shares, (y == k).astype(float)
