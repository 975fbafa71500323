"""Learn from held-out errors how wide each row's interval should be."""

import numpy as np

from gbdt_core.boosting.progress import Monitor
from gbdt_core.boosting.workspace import LocalWorkspace, Sample, bin_samples
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.inputs import Input
from gbdt_core.links import answers
from gbdt_core.model.forest import Forest
from gbdt_core.model.intervals import Intervals
from gbdt_core.objectives import Labels
from gbdt_core.objectives.numbers import Tweedie
from gbdt_core.params import BoostingParams, Link
from gbdt_core.training.problem import HeldOutScores, raw_scores

_SETTINGS = BoostingParams(n_estimators=40, max_leaves=4, min_samples_leaf=40, max_bins=32)


def fit_intervals(held_out: HeldOutScores, link: Link) -> Intervals:
    """Each half of the rows is measured by a fit on the other, so that no ratio is flattered."""
    data = held_out.data
    shuffled = np.random.default_rng(0).permutation(len(held_out.rows))
    rows, predictions = held_out.rows[shuffled], answers(link, held_out.raw[shuffled])
    values = np.column_stack([data.values[rows], predictions])
    errors = np.abs(predictions - data.y[rows])
    # The floor keeps a run of exact predictions from promising a width of zero.
    sizes = errors + (0.05 * errors.mean() or 1.0)
    inputs = [Input(i) for i, c in enumerate(data.schema.columns) if c.type != "category"]
    inputs.append(Input(len(data.schema.columns)))

    def fit(on: Ints) -> Forest:
        sample = Sample(values[on][:, [item.source for item in inputs]], Labels(sizes[on]))
        free, pool = [0] * values.shape[1], ThreadPool(1)
        binned = bin_samples(inputs, sample, None, free, _SETTINGS.max_bins, pool)
        run = LocalWorkspace(binned, Tweedie("gamma", 2.0), _SETTINGS, pool).start_run()
        return run.finish(Monitor(None, None))

    everything = np.arange(len(rows))
    halves = np.array_split(everything, 2) if len(rows) > 1 else [everything] * 2
    ratios: Floats = np.empty(len(rows))
    for half, other in zip(halves, halves[::-1], strict=True):
        ratios[half] = errors[half] / answers("log", raw_scores(fit(other), values[half], None, 1))
    return Intervals(fit(everything), np.sort(ratios), never_negative=link == "log")
