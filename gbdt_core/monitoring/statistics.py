"""How large a difference between two histograms is, and how likely it is to be chance."""

import numpy as np
from scipy.special import gammaln

from gbdt_core.compute.arrays import Floats, Ints


def stability_index(expected: Ints, actual: Ints) -> Floats:
    """Return the PSI [histogram] between two sets of counts [histogram, bin].

    The index of an empty bin would be infinite, so such a bin counts as half a row, unless that is
    a greater share than the other side's.
    """
    n_expected = np.maximum(expected.sum(axis=1, keepdims=True), 1)
    n_actual = np.maximum(actual.sum(axis=1, keepdims=True), 1)
    expected_share = expected / n_expected
    actual_share = actual / n_actual
    p = np.where(expected > 0, expected_share, np.minimum(0.5 / n_expected, actual_share))
    q = np.where(actual > 0, actual_share, np.minimum(0.5 / n_actual, expected_share))
    ratio = np.divide(q, p, out=np.ones_like(p), where=p > 0)
    return np.asarray(((q - p) * np.log(ratio)).sum(axis=1))


def fisher_p_value(a: Ints, n_a: Ints, b: Ints, n_b: Ints) -> Floats:
    """Return the one-sided p-value of Fisher's exact test, for `a` of `n_a` beside `b` of `n_b`.

    The side is the one on which the shares differ. The terms of the hypergeometric tail fall ever
    faster, so the geometric series of its first two bounds it from above, and closely where it is
    small. That takes the same time for any counts, which the exact sum does not.
    """
    size_a = np.asarray(n_a, np.float64)
    size_b = np.asarray(n_b, np.float64)
    # If `b` has the lower share of hits, it has the higher share of misses, so those are tested.
    is_lower = b * size_a < a * size_b
    hits_a = np.where(is_lower, size_a - a, a)
    hits_b = np.where(is_lower, size_b - b, b)

    log_ways = _log_choose(size_b, hits_b) + _log_choose(size_a, hits_a)
    first_term = np.exp(log_ways - _log_choose(size_a + size_b, hits_a + hits_b))
    ratio = hits_a * (size_b - hits_b) / ((hits_b + 1) * (size_a - hits_a + 1))
    return np.asarray(np.minimum(first_term / (1 - ratio), 1))


def _log_choose(n: Floats, k: Floats) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
