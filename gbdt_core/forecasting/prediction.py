"""Convert between the values of a series and what the trees learn and answer.

Under most losses, trees learn an example's value less its offset, over its scale. Under a loss with
a log link, such as Poisson's, they learn the logarithm of a factor on a positive baseline.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads `special`, a slow import, on first use

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data import Encoded, Targets
from gbdt_core.forecasting.lags import Lags
from gbdt_core.model import Model
from gbdt_core.objectives import Objective
from gbdt_core.objectives.regression import Deviance

# Labels are clipped to this many times the scale, so that one jump cannot outweigh all the rest.
_LARGEST_LABEL = 50
# The Theta forecast has half the weight in a baseline if the level is this many times the noise.
_CLEAR_LEVEL = 3.0


class Prediction(NamedTuple):
    """Forecasts [example] in the target's units, and the parts that add up to them."""

    values: Floats
    offsets: Floats  # all that is no tree's part
    scales: Floats  # the factor that turns a tree's score into its part
    contributions: Floats | None = None  # [example, tree]


def predict(
    trees: Model, lags: Lags, never_negative: Bools, contributions: bool = False, n_threads: int = 1
) -> Prediction:
    """Score some examples. Those that `never_negative` [example] marks are raised to at least 0."""
    raw, scores = trees.predictor.score(Encoded(lags.inputs), None, contributions, n_threads)
    base = float(trees.forest.base[0])
    prediction = in_target_units(trees.objective, lags, raw[:, 0], base, never_negative)
    if scores is None:
        return prediction
    return prediction._replace(contributions=scores[:, 0] * prediction.scales[:, None])


def in_target_units(
    objective: Objective, lags: Lags, raw: Floats, base: float, never_negative: Bools
) -> Prediction:
    """Return what the `raw` scores [example] stand for. Their parts add up from the score `base`.

    Factors do not add up, so under a log link the whole change is shared out by their logarithms.
    What the floor at 0 adds is part of the offset.
    """
    if isinstance(objective, Deviance):
        baselines = _baselines(lags)
        is_scored = lags.scales > 0
        values = baselines * np.exp(raw * is_scored)
        offsets = baselines * np.exp(base * is_scored)
        scales = offsets * scipy.special.exprel(raw - base) * is_scored
    else:
        values = lags.offsets + raw * lags.scales
        offsets = lags.offsets + base * lags.scales
        scales = lags.scales
    raised = floored(values, never_negative)
    return Prediction(raised, offsets + (raised - values), scales)


def floored(values: Floats, never_negative: Bools) -> Floats:
    """Return values [example, ...], with none below 0 in a series that has never been."""
    return np.maximum(values.T, np.where(never_negative, 0.0, -np.inf)).T


def labels_of(
    objective: Objective, lags: Lags, actual: Floats, weights: Floats
) -> tuple[Ints, Targets]:
    """Return the examples that teach something, and their targets. Both arrays are [example].

    An example whose window never changes has no scale, and teaches nothing. If none is left, one
    row gives trees that add nothing.
    """
    is_usable = (lags.scales > 0) & (weights > 0)
    if isinstance(objective, Deviance):
        baselines = _baselines(lags)
        rows = np.flatnonzero(is_usable & (baselines > 0))
        # With these weights, the loss of the factors is that of the values themselves.
        labels = actual[rows] / baselines[rows]
        weights = weights[rows] * baselines[rows] ** (2 - objective.power)
    else:
        rows = np.flatnonzero(is_usable)
        labels = (actual - lags.offsets)[rows] / lags.scales[rows]
        labels = labels.clip(-_LARGEST_LABEL, _LARGEST_LABEL)
        weights = weights[rows]
    if not len(rows):
        return np.zeros(1, np.int64), Targets(objective.response(np.zeros((1, 1))))
    are_equal = weights.min() == weights.max()
    return rows, Targets(labels, None if are_equal else weights / weights.mean())


def _baselines(lags: Lags) -> Floats:
    """Return the Theta forecasts [example], drawn toward the long mean as far as noise hides them.

    A few weeks of small counts say little of their mean, and nothing of a trend or a season.
    """
    signal = lags.levels.clip(0) ** 2
    total = signal + (_CLEAR_LEVEL * lags.noises) ** 2
    trust = np.divide(signal, total, out=np.ones(len(total)), where=total > 0)
    return np.asarray(trust * lags.offsets.clip(0) + (1 - trust) * lags.long_means.clip(0))
