import numpy as np

from gbdt_core.compute.sums import BLOCK, mean
from gbdt_core.data import Targets
from gbdt_core.objectives.sums import LabelSums


def test_the_sums_of_partitions_join_to_the_bit():
    y, weight = np.random.default_rng(0).lognormal(0, 5, (2, 5 * BLOCK + 17))
    cuts = [BLOCK, 4 * BLOCK]
    parts = map(Targets, np.split(y, cuts), np.split(weight, cuts))
    joined = LabelSums.join(list(map(LabelSums.of, parts)))
    assert joined.mean == LabelSums.of(Targets(y, weight)).mean == mean(y, weight)
    np.testing.assert_allclose(joined.mean, np.average(y, weights=weight), rtol=1e-13)
