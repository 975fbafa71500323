from fractions import Fraction

import numpy as np

from gbdt_core.compute.sums import BLOCK, compress_sums, mean
from gbdt_core.objectives.moments import Moments

RANDOM = np.random.default_rng(0)


def test_compressed_sums_are_exact():
    sums = RANDOM.standard_normal((500, 3)) * 10.0 ** RANDOM.integers(-20, 20, (500, 3))
    few = compress_sums(sums)
    assert len(few) < 6
    for ours, theirs in zip(few.T, sums.T, strict=True):
        assert sum(map(Fraction, ours)) == sum(map(Fraction, theirs))


def test_the_moments_of_parts_join_to_the_bit():
    y, weight = RANDOM.lognormal(0, 5, (2, 5 * BLOCK + 17))
    cuts = [BLOCK, 4 * BLOCK]
    joined = Moments.join(list(map(Moments.of, np.split(y, cuts), np.split(weight, cuts))))
    assert joined.mean == Moments.of(y, weight).mean == mean(y, weight)
    np.testing.assert_allclose(joined.mean, np.average(y, weights=weight), rtol=1e-13)
