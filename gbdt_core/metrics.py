"""The figures by which a model is judged. Weighted rows count by their weight."""

import math
from typing import Any

import numpy as np

from gbdt_core.arrays import Floats
from gbdt_core.links import answers, class_probabilities, decide
from gbdt_core.losses import Loss
from gbdt_core.params import Link
from gbdt_core.scores import Labels

_TINY = 1e-15  # the least probability that log loss believes
MAX_CONFUSION_CLASSES = 100


def measure(
    loss: Loss, link: Link, has_classes: bool, labels: Labels, raw: Floats, threshold: float
) -> dict[str, Any]:
    """Figures for the raw scores [row, output]. One that is undefined is None."""
    if has_classes:
        figures = _class_figures(labels, class_probabilities(link, raw), threshold)
    else:
        figures = _number_figures(labels, _central(loss, answers(link, raw)))
    if loss.metric not in figures:
        figures[loss.metric] = loss.figure(
            mean(row_losses(loss, link, labels.y, raw), labels.weight)
        )
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in figures.items()
    }


def row_losses(loss: Loss, link: Link, y: Floats, raw: Floats) -> Floats:
    return loss.per_row(y, (np.sort(raw, axis=1) if link == "sort" else raw).T)


def mean(values: Floats, weight: Floats | None) -> float:
    return float(np.average(values, weights=weight))


def _central(loss: Loss, predictions: Floats) -> Floats:
    """Of several quantiles, the one nearest the median stands for the prediction."""
    if predictions.ndim == 1:
        return predictions
    return predictions[:, np.abs(np.array(loss.quantiles) - 0.5).argmin()]


def _number_figures(labels: Labels, predictions: Floats) -> dict[str, Any]:
    y, weight = labels.y, labels.weight
    with np.errstate(over="ignore"):
        errors = np.abs(predictions - y)
        squared, variance = mean(errors**2, weight), mean((y - mean(y, weight)) ** 2, weight)
    r2 = 1 - squared / variance if y.min() < y.max() and variance else None
    return {"rmse": math.sqrt(squared), "mae": mean(errors, weight), "r2": r2}


def class_log_losses(y: Floats, probabilities: Floats) -> Floats:
    if probabilities.shape[1] > 2:
        return -np.log(np.maximum(probabilities[np.arange(len(y)), y.astype(np.int64)], _TINY))
    losses: Floats = np.zeros(len(y))
    for share, probability in ((1 - y, probabilities[:, 0]), (y, probabilities[:, 1])):
        losses -= share * np.log(np.maximum(probability, _TINY))
    return losses


def _class_figures(labels: Labels, probabilities: Floats, threshold: float) -> dict[str, Any]:
    y, weight, n_classes = labels.y, labels.weight, probabilities.shape[1]
    # Of two classes only the positive one is scored; of more, each against the rest.
    aucs, brier = [], 0.0
    for k in [1] if n_classes == 2 else range(n_classes):
        truth = y if n_classes == 2 else (y == k).astype(float)
        brier += mean((probabilities[:, k] - truth) ** 2, weight)
        if 0 < truth.sum() < len(truth):
            aucs.append(_auc(truth, probabilities[:, k], weight))
    actual, decided = np.rint(y).astype(np.int64), decide(probabilities, threshold)
    confusion = None
    if n_classes <= MAX_CONFUSION_CLASSES:
        cells = np.bincount(actual * n_classes + decided, minlength=n_classes**2)
        confusion = cells.reshape(n_classes, n_classes).tolist()
    return {
        "log_loss": mean(class_log_losses(y, probabilities), weight),
        "accuracy": float(np.average(actual == decided, weights=weight)),
        "auc": float(np.mean(aucs)) if aucs else None,
        "brier": brier,
        "confusion_matrix": confusion,
    }


def _auc(truth: Floats, scores: Floats, weight: Floats | None) -> float:
    """The chance that a positive row outscores a negative one; a tie counts half."""
    order = np.argsort(scores)
    ties = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    weight = np.ones(len(truth)) if weight is None else weight
    positive = np.add.reduceat((truth * weight)[order], ties)
    negative = np.add.reduceat(((1 - truth) * weight)[order], ties)
    beaten = np.cumsum(negative) - negative / 2
    return float((positive * beaten).sum() / (positive.sum() * negative.sum()))
