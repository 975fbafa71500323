"""From raw scores [row, output] to answers."""

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.params import Link

MAX_EXPONENT = 700.0  # keeps exp() finite


def answers(link: Link, raw: Floats) -> Floats:
    """A regression model's predictions: [row], or [row, quantile] under `sort`."""
    if link == "sort":
        return np.sort(raw, axis=1)
    return np.exp(np.minimum(raw[:, 0], MAX_EXPONENT)) if link == "log" else raw[:, 0]


def class_probabilities(link: Link, raw: Floats) -> Floats:
    """A classifier's probabilities [row, class]."""
    if link == "softmax":
        odds: Floats = np.exp(raw - raw.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds
    probabilities = np.empty((len(raw), 2))
    if link == "logit":
        probabilities[:, 1] = 1 / (1 + np.exp(np.minimum(-raw[:, 0], MAX_EXPONENT)))
    else:
        probabilities[:, 1] = raw[:, 0].clip(0, 1)
    probabilities[:, 0] = 1 - probabilities[:, 1]
    return probabilities


def decide(probabilities: Floats, threshold: float) -> Ints:
    """Each row's class. Of two, the positive one wins above `threshold`."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] > threshold).astype(np.int64)
    return np.asarray(probabilities.argmax(axis=1))
