"""Shorthand for growing one tree in tests."""

import numpy as np

from gbdt_core.bins import Bins
from gbdt_core.compute.threads import Team
from gbdt_core.grow.grower import Grower
from gbdt_core.grow.layout import BinnedRows, describe_features
from gbdt_core.grow.rules import DerivativeSums
from gbdt_core.losses import DERIVATIVES
from gbdt_core.losses.numbers import SquaredError
from gbdt_core.settings import Settings


def binned(values, n_levels=None):
    bins = Bins.fit(values, n_levels or [0] * values.shape[1], 255, Team(1))
    features = describe_features(bins, [0] * values.shape[1])
    return bins, BinnedRows(features, bins.apply(values, Team(1)))


def grow(data, gradients, hessians, **settings):
    grower = Grower(data, Settings(1, **settings), SquaredError(), Team(1))
    return grower.grow(records(gradients, hessians), sums(gradients, hessians)), grower.leaves


def records(gradients, hessians):
    return np.column_stack([gradients, hessians]).view(DERIVATIVES)[:, 0]


def sums(gradients, hessians):
    return DerivativeSums(np.abs(gradients).sum(), hessians.sum(), (gradients**2).sum())


def gain(g, h, rows, left, l2, min_rows):
    sides = (rows & left, rows & ~left)
    if min(side.sum() for side in sides) < min_rows:
        return 0
    a, b, both = (g[part].sum() ** 2 / (h[part].sum() + l2) for part in (*sides, rows))
    return max(a + b - both, 0)
