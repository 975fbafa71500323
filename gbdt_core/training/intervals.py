"""Learn from held-out errors how wide each row's prediction interval should be."""

import numpy as np

from gbdt_core.backends.base import TrainingMatrix
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Encoded, Targets
from gbdt_core.data.table.sparse import append_column
from gbdt_core.features import Features
from gbdt_core.features.columns import Identity
from gbdt_core.model.forest import Forest
from gbdt_core.model.intervals import Intervals, expected_errors
from gbdt_core.model.predict import Predictor
from gbdt_core.model.report import HeldOutSample
from gbdt_core.objectives import Objective
from gbdt_core.objectives.regression import Gamma
from gbdt_core.params import BoostingParams
from gbdt_core.training.run import fit_forest

MAX_HELD_OUT_ROWS = 20_000  # intervals are learnt from this many at most
_SHOWN_ROWS = 500
_PARAMS = BoostingParams(n_estimators=40, max_leaves=4, min_samples_leaf=40, max_bins=32)


def fit_intervals(
    held_out: Dataset,
    objective: Objective,
    raw: Floats,
    never_negative: bool,
    widening: Floats | None = None,
    order: Ints | None = None,
) -> Intervals:
    """Fit a small forest to the absolute errors of held-out rows, given their raw scores.

    Each half of the rows is compared with a fit on the other half, so that no ratio is flattered.
    The errors are first divided by their `widening` [row], which `Intervals.around` then takes too.
    The halves are random, unless `order` lists the rows of one and then those of the other.
    """
    shuffled = np.random.default_rng(0).permutation(len(held_out)) if order is None else order
    columns = held_out.schema.columns
    predictions = objective.response(raw[shuffled])
    values = append_column(held_out.values[shuffled], predictions)
    errors = np.abs(predictions - held_out.targets.labels[shuffled])
    if widening is not None:
        errors /= widening[shuffled]
    # The floor keeps a run of exact predictions from promising a width of zero.
    # The cap keeps a few wild labels from deciding where the errors are large.
    sizes = np.minimum(errors, 10 * np.quantile(errors, 0.9) or np.inf)
    sizes += 0.05 * sizes.mean() or 1.0
    # The forest reads the columns that have an order, and the prediction.
    ordered = [j for j, column in enumerate(columns) if column.type in ("number", "datetime")]
    features = Features(map(Identity, [*ordered, len(columns)]))

    def fit(rows: Ints) -> Forest:
        inputs = features.transform(Encoded(values[rows]))
        matrix = TrainingMatrix(features, inputs, Targets(sizes[rows]))
        return fit_forest(matrix, Gamma(objective.target), _PARAMS, ThreadPool(1))

    everything = np.arange(len(held_out))
    halves = np.array_split(everything, 2) if len(held_out) > 1 else [everything] * 2
    ratios: Floats = np.empty(len(held_out))
    for half, other in zip(halves, halves[::-1], strict=True):
        ratios[half] = errors[half] / expected_errors(Predictor(fit(other)), values[half])
    are_counts = objective.are_counts(held_out.targets.labels)
    return Intervals(fit(everything), np.sort(ratios), never_negative, are_counts)


def held_out_examples(held_out: Dataset, predictions: Floats) -> HeldOutSample:
    """Return the labels and predictions of some held-out rows, for the web page to plot."""
    picked = np.random.default_rng(0).permutation(len(held_out))[:_SHOWN_ROWS]
    actual = held_out.targets.labels[picked]
    return HeldOutSample(actual=actual.tolist(), predicted=predictions[picked].tolist())
