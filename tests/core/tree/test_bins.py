import numpy as np
import pytest

from gbdt_core.tree.bins import number_feature
from tests.core.tree.growing import binned


@pytest.mark.parametrize("order", "CF")
def test_bins_equal_searchsorted(order):
    random = np.random.default_rng(0)
    values = np.array(random.normal(size=(3000, 3)).round(2) * [1, 1e-300, 1e300], order=order)
    values[:3] = np.array([[np.nan], [np.inf], [-np.inf]])
    bins, data = binned(values)
    for x, feature, found in zip(values.T, bins.features, data.columns.dense, strict=True):
        assert 200 < len(feature.edges) <= 254
        assert (found == np.where(np.isnan(x), 0, 1 + feature.edges.searchsorted(x, "right"))).all()


def test_few_values_get_every_midpoint_and_many_get_quantiles():
    assert number_feature(0, np.array([4.0, 1, 1, 1, 2, np.nan]), 255).edges.tolist() == [1.5, 3]
    assert number_feature(0, np.arange(1000.0), 4).edges.tolist() == [249.5, 499.5, 749.5]
    neighbour = np.nextafter(1.0, 2)
    assert number_feature(0, np.array([1.0, neighbour]), 255).edges.tolist() == [neighbour]
