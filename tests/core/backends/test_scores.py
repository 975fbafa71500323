import numpy as np
import pytest

from gbdt_core.backends.scores import RunningScores, total_gradients
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Target, Targets
from gbdt_core.objectives.classification import MulticlassLogLoss
from gbdt_core.tree.columns import Columns
from tests.core.tree.growing import sums


@pytest.mark.parametrize("n_rows", [5, 8192, 70_001])
def test_weighted_sums_equal_numpy(n_rows):
    random, loss = np.random.default_rng(0), MulticlassLogLoss(Target("y", "multiclass", (0, 1, 2)))
    targets = Targets(random.integers(3, size=n_rows) * 1.0, weight := random.random(n_rows))
    no_bins, base = Columns.of_dense(np.zeros((0, n_rows), np.uint8)), np.array([0.1, -0.5, 1.0])
    running = RunningScores(no_bins, targets, loss, base, ThreadPool(1))
    totals = total_gradients(loss, running.update_gradients())
    gradients, losses = loss.gradients_at(targets, running.scores)
    assert totals.train_loss == pytest.approx(np.average(losses, weights=weight))
    for total, each in zip(totals.sums, gradients, strict=True):
        assert total == pytest.approx(sums(each["gradient"] * weight, each["hessian"] * weight))
