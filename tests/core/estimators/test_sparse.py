"""A sparse matrix trains with no params, and a wide one is never made dense."""

import numpy as np
import pytest
from scipy import sparse

from gbdt_core import GBDTClassifier, GBDTError, GBDTRegressor
from gbdt_core.data.table.sparse import SparseRows

QUICK = {"n_estimators": 20, "learning_rate": 0.3, "min_samples_leaf": 5}


def words(n_rows, seed):
    """Return which of 1,200 words each row has, and a target that five common ones decide."""
    random = np.random.default_rng(seed)
    common = random.random((n_rows, 5)) < 0.3
    rare = random.random((n_rows, 1_195)) < 0.005
    y = common @ np.array([4.0, -3, 2, 2, -1]) + random.normal(0, 0.5, n_rows)
    return sparse.csr_array(np.hstack([common, rare]).astype(float)), y


X, Y = words(1_200, 0)
X_TEST, Y_TEST = words(600, 1)


@pytest.mark.heavy
def test_a_wide_matrix_needs_no_params(monkeypatch):
    shapes = []

    def dense(self, *rows, original=SparseRows.dense):
        values = original(self, *rows)
        shapes.append(values.shape)
        return values

    monkeypatch.setattr(SparseRows, "dense", dense)
    model = GBDTRegressor(n_jobs=1).fit(X, Y)
    assert max(n_rows * width for n_rows, width in shapes) < X.shape[0] * X.shape[1] / 3

    rmse = np.sqrt(np.mean((model.predict(X_TEST) - Y_TEST) ** 2))
    assert rmse < 0.6  # the noise is 0.5, and the target's deviation 2.7
    assert model.metrics_["validation"]["rmse"] == pytest.approx(rmse, rel=0.15)
    low, high = model.predict_interval(X_TEST, 0.9).T
    assert 0.85 < np.mean((low <= Y_TEST) & (high >= Y_TEST)) < 0.95


@pytest.mark.filterwarnings("ignore:.*the same value in every row")
def test_a_narrow_matrix_gets_the_search_of_a_dense_one():
    narrow = X[:200, :8]
    from_sparse = GBDTRegressor(effort="fast", folds=2).fit(narrow, Y[:200])
    from_dense = GBDTRegressor(effort="fast", folds=2).fit(narrow.toarray(), Y[:200])
    assert from_sparse.predict(narrow) == pytest.approx(from_dense.predict(narrow.toarray()))


@pytest.mark.filterwarnings("ignore:.*the same value in every row")
def test_folds_give_the_figures_of_the_dense_matrix():
    narrow = X[:, :40]
    from_sparse = GBDTClassifier(**QUICK, folds=3).fit(narrow, Y > 1)
    from_dense = GBDTClassifier(**QUICK, folds=3).fit(narrow.toarray(), Y > 1)
    expected = from_dense.metrics_["validation"]["log_loss"]
    assert from_sparse.metrics_["validation"]["log_loss"] == pytest.approx(expected, rel=0.02)


def test_copies_of_a_row_are_held_out_together():
    twice = sparse.vstack([X[:300], X[:300]])
    model = GBDTRegressor(**QUICK, folds=3).fit(twice, np.tile(Y[:300], 2))
    assert "equal rows together" in model.metrics_["validation"]["method"]


def test_columns_can_be_left_out_or_be_the_offset():
    model = GBDTRegressor(**QUICK, ignore=["x0"], offset="x1", monotone={"x2": 1}).fit(X, Y)
    assert model.feature_importances_[:2].tolist() == [0, 0]
    assert model.predict(X_TEST) == pytest.approx(model.predict(X_TEST.toarray()))


def test_a_missing_target_is_refused_unless_it_may_be_dropped():
    y = np.where(np.arange(len(Y)) == 7, np.nan, Y)
    with pytest.raises(GBDTError, match="row 8"):
        GBDTRegressor(**QUICK).fit(X, y)
    with pytest.warns(UserWarning, match="had no target"):
        dropped = GBDTRegressor(**QUICK, drop_missing_target=True).fit(X, y)
    kept = np.flatnonzero(~np.isnan(y))
    expected = GBDTRegressor(**QUICK).fit(X[kept], y[kept]).predict(X_TEST)
    assert dropped.predict(X_TEST) == pytest.approx(expected)


def test_what_needs_a_dense_table_is_refused_by_name():
    with pytest.raises(GBDTError, match="A sparse matrix does not train with types"):
        GBDTRegressor(types={"x0": "category"}).fit(X, Y)
