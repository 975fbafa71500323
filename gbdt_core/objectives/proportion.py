"""A regression of shares from 0 to 1, which only a model of another library can be."""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Dataset, Targets
from gbdt_core.objectives.links import Logit
from gbdt_core.objectives.regression import Regression, refuse_labels


class Proportion(Regression):
    """Predicts a share by its log odds, under the log loss."""

    loss = "log_loss"
    metric = "log_loss"
    link = Logit()

    def check_targets(self, data: Dataset) -> None:
        is_outside = (data.targets.labels < 0) | (data.targets.labels > 1)
        refuse_labels(data, is_outside, "is not a share. Give a number from 0 to 1")

    def base_value(self, targets: Targets) -> Floats:
        return self.link.forward(np.array([np.average(targets.labels, weights=targets.weight)]))

    def terms(self, labels: Floats, scores: Floats) -> tuple[Floats, Floats, Floats]:
        shares = self.link.inverse(scores.T)[None]
        losses = np.logaddexp(0, scores) - labels * scores
        return shares - labels, shares * (1 - shares), losses
