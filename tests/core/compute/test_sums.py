from fractions import Fraction

import numpy as np

from gbdt_core.compute.sums import compress_sums

RANDOM = np.random.default_rng(0)


def test_compressed_sums_are_exact():
    sums = RANDOM.standard_normal((500, 3)) * 10.0 ** RANDOM.integers(-20, 20, (500, 3))
    few = compress_sums(sums)
    assert len(few) < 6
    for ours, theirs in zip(few.T, sums.T, strict=True):
        assert sum(map(Fraction, ours)) == sum(map(Fraction, theirs))
