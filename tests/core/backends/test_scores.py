import numpy as np
import pytest

from gbdt_core.boosting.scores import Scores
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.objectives import Labels
from gbdt_core.objectives.classes import Softmax
from tests.core.tree.growing import sums


@pytest.mark.parametrize("n_rows", [5, 8192, 70_001])
def test_weighted_sums_equal_numpy(n_rows):
    random, loss = np.random.default_rng(0), Softmax(3)
    y, weight = random.integers(3, size=n_rows) * 1.0, random.random(n_rows)
    scores = Scores(Labels(y, weight), loss, np.array([0.1, -0.5, 1.0]), ThreadPool(1))
    totals, (derivatives, losses) = scores.derive(), loss.at(y, scores.raw)
    assert totals.mean_loss == pytest.approx(np.average(losses, weights=weight))
    for k, each in enumerate(derivatives):
        assert totals.of(k) == pytest.approx(
            sums(each["gradient"] * weight, each["hessian"] * weight)
        )
