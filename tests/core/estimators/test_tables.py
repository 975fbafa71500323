import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import r2_score

from gbdt_core import GBDTError, GBDTRegressor, GBDTWarning
from gbdt_core.data import prepare
from tests.core.estimators.conftest import N_ROWS


def test_pandas_polars_and_plain_columns_give_one_model(sales):
    X, y = sales
    as_text = X | {"sold": [day.isoformat() for day in X["sold"]]}
    typed = pd.DataFrame(X).astype({"city": "category", "sold": "datetime64[s]"})
    model = GBDTRegressor(n_estimators=60).fit(pl.DataFrame(X), pl.Series("price", y))
    expected = model.predict(pl.DataFrame(X))
    assert r2_score(y, expected) > 0.9
    assert model.feature_names_in_.tolist() == ["area", "city", "sold"]
    for table in (typed, pd.DataFrame(as_text), X, pd.DataFrame(as_text).to_numpy()):
        assert (GBDTRegressor(n_estimators=60).fit(table, y).predict(table) == expected).all()
        assert (model.predict(table) == expected).all()
    shuffled = typed[["sold", "area", "city"]]
    for table in (shuffled.assign(extra=1), pa.table(shuffled), pl.LazyFrame(X).select(*shuffled)):
        assert (model.predict(table) == expected).all()


def test_what_the_service_would_warn_of_is_a_python_warning(sales):
    X, y = sales
    with pytest.warns(GBDTWarning, match="order"):
        model = GBDTRegressor(n_estimators=3).fit(X | {"order": [f"A{i}z" for i in range(300)]}, y)
    with pytest.warns(GBDTWarning, match="Bodø") as caught:
        model.predict({"area": 50, "city": "Bodø", "sold": "2022-06-01"})
    assert caught[0].filename == __file__


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_float64_matrix_is_not_copied(numbers, order, monkeypatch):
    X, y, prepared = np.asarray(numbers[0], order=order), numbers[1], []

    def watched(*arguments):
        prepared.append(prepare(*arguments))
        return prepared[-1]

    monkeypatch.setattr("gbdt_core.backends.local.prepare", watched)
    GBDTRegressor(n_estimators=1).fit(X, y, np.linspace(1, 2, N_ROWS))
    assert np.shares_memory(prepared[0].values, X)


def test_a_matrix_keeps_its_positions_when_a_column_is_left_out(numbers):
    X, y = numbers[0].copy(), numbers[1]
    X[:, 1] = 7
    with pytest.warns(GBDTWarning, match="x1"):
        model = GBDTRegressor(n_estimators=20).fit(X, y)
    narrow = X[:, [0, 2, 3]]
    assert (model.predict(X) == GBDTRegressor(n_estimators=20).fit(narrow, y).predict(narrow)).all()
    assert model.predict(X[5:6]) == model.predict(X.tolist())[5]
    assert (model.shap_values(X) == 0).all(axis=0).tolist() == [False, True, False, False]
    assert model.feature_importances_.argsort().tolist() == [1, 3, 2, 0]
    with pytest.raises(GBDTError, match="3 features"):
        model.predict(narrow)


@pytest.mark.parametrize("codes", [[0, 1, 2], [2, 10, 11], [-1, 0.5, 3]])
def test_categories_in_a_matrix_read_as_they_do_by_name(numbers, codes):
    X = numbers[0].copy()
    X[:, 1] = np.resize([*codes, np.nan], N_ROWS)
    model = GBDTRegressor(n_estimators=20, types={"x1": "category"})
    model.fit(X, numbers[1] + np.resize([0, 5, -5, 2], N_ROWS))
    by_name = model.predict({f"x{j}": X[:, j] for j in range(4)})
    assert (model.predict(X) == by_name).all()
    np.testing.assert_array_equal(X[:4, 1], [*codes, np.nan])
    for unseen in (4, 2.5, 1e300):
        with pytest.warns(GBDTWarning, match="x1"):
            assert model.predict(np.array([[X[3, 0], unseen, *X[3, 2:]]])) == by_name[3]
