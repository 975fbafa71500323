"""Shorthand for growing one tree in tests."""

import numpy as np

from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Target
from gbdt_core.objectives import GRADIENTS
from gbdt_core.objectives.regression import SquaredError
from gbdt_core.params import BoostingParams
from gbdt_core.tree.bins import Bins
from gbdt_core.tree.features import describe_features
from gbdt_core.tree.grower import Grower
from gbdt_core.tree.layout import BinnedRows
from gbdt_core.tree.params import GradientSums

SQUARED_ERROR = SquaredError(Target("y", "regression"))


def binned(values, n_levels=None):
    bins = Bins.fit(values, n_levels or [0] * values.shape[1], 255, ThreadPool(1))
    return bins, BinnedRows(describe_features(bins), bins.apply(values, ThreadPool(1)))


def grow(data, gradients, hessians, **params):
    grower = Grower(data, BoostingParams(1, **params), SQUARED_ERROR, ThreadPool(1))
    return grower.grow(records(gradients, hessians), sums(gradients, hessians)), grower.leaves


def records(gradients, hessians):
    return np.column_stack([gradients, hessians]).view(GRADIENTS)[:, 0]


def sums(gradients, hessians):
    return GradientSums(np.abs(gradients).sum(), hessians.sum(), (gradients**2).sum())


def gain(g, h, rows, left, l2, min_rows):
    sides = (rows & left, rows & ~left)
    if min(side.sum() for side in sides) < min_rows:
        return 0
    a, b, both = (g[part].sum() ** 2 / (h[part].sum() + l2) for part in (*sides, rows))
    return max(a + b - both, 0)
