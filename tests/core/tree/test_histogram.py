import numpy as np
import pytest

from gbdt_core.compute.threads import ThreadPool
from gbdt_core.tree.grid import Grid
from gbdt_core.tree.histogram import build_histogram, merge_histograms, subtract_histogram
from tests.core.tree.growing import binned


@pytest.mark.parametrize(("n_dense", "n_sparse"), [(1, 0), (16, 0), (23, 0), (7, 20), (0, 20)])
def test_histograms_equal_add_at(n_dense, n_sparse):
    random = np.random.default_rng(1)
    values = random.normal(size=(6000, n_dense + n_sparse))
    values[:, n_dense:] *= random.random((6000, n_sparse)) < 0.05
    _, data = binned(values)
    layout = data.layout(data.features, 0, ThreadPool(1))
    n_bins = data.features["n_bins"].sum()
    assert (layout.features["common_bin"] >= 0).sum() == n_sparse
    pairs, rows = random.integers(-(2**40), 2**40, (6000, 2)), random.permutation(6000)[:5000]
    parts, twins = np.ones((2, n_bins, 2), int), np.zeros((2, n_bins, 2), int)
    for part, twin, some in zip(
        parts, twins, np.split(rows.astype(np.uint32), [4500]), strict=True
    ):
        total = build_histogram(layout, Grid.empty(0, 0), pairs, some, part)
        for first, column in zip(data.features["first_bin"], data.columns.dense, strict=True):
            np.add.at(twin, first + column[some].astype(int), pairs[some])
        assert list(total) == pairs[some].sum(axis=0).tolist()
    assert (parts == twins).all()
    merged = np.ones_like(parts[0])
    merge_histograms(parts, data.features, merged)
    assert (merged == twins.sum(axis=0)).all()
    subtract_histogram(merged, parts[0], data.features)
    assert (merged == twins[1]).all()
