import pickle
import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.metrics import get_scorer, log_loss, r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gbdt_core import GBDTClassifier, GBDTError, GBDTRegressor, GBDTWarning
from gbdt_core.table import prepare

N_ROWS = 300


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 700, N_ROWS)
    X = {
        "area": rng.uniform(20, 200, N_ROWS).tolist(),
        "city": rng.choice(["Oslo", "Bergen", "Tromsø"], N_ROWS).tolist(),
        "sold": [date(2022, 1, 3) + timedelta(int(day)) for day in days],
    }
    y = np.array(X["area"]) / 50 + 2 * (np.array(X["city"]) == "Oslo") + 2 * (days % 7 >= 5)
    return X, y + rng.normal(0, 0.5, N_ROWS)


@pytest.fixture(scope="module")
def numbers():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N_ROWS, 4))
    return X, X[:, 0] + np.sin(2 * X[:, 2]) + rng.normal(0, 0.5, N_ROWS)


@pytest.mark.filterwarnings("ignore::gbdt_core.GBDTWarning")
@pytest.mark.parametrize("kind", [GBDTRegressor, GBDTClassifier])
@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 30},
        {
            "effort": "fast",
            "folds": 2,
            "max_leaves": 4,
            "learning_rate": 1,
            "early_stopping_rounds": 2,
        },
    ],
    ids=["plain", "auto"],
)
def test_scikit_learns_own_checks(kind, params):
    relative = {"check_sample_weight_equivalence_on_dense_data": "Weights are relative."}
    results = check_estimator(
        kind(**params), expected_failed_checks=relative, on_skip=None, on_fail=None
    )
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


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
    assert (model.predict(typed[["sold", "area", "city"]].assign(extra=1)) == expected).all()


def test_what_the_service_would_warn_of_is_a_python_warning(sales):
    X, y = sales
    with pytest.warns(GBDTWarning, match="order"):
        model = GBDTRegressor(n_estimators=3).fit(X | {"order": [f"A{i}z" for i in range(300)]}, y)
    with pytest.warns(GBDTWarning, match="Bodø"):
        model.predict([{"area": 50, "city": "Bodø", "sold": "2022-06-01"}])


def test_pipelines_and_searches(sales):
    X, y = pd.DataFrame(sales[0]).drop(columns="sold"), sales[1]
    scale = make_column_transformer((StandardScaler(), ["area"]), remainder="passthrough")
    pipeline = make_pipeline(scale.set_output(transform="pandas"), GBDTRegressor())
    search = GridSearchCV(pipeline, {"gbdtregressor__n_estimators": np.array([1, 30])}, cv=3)
    assert search.fit(X, y).best_params_ == {"gbdtregressor__n_estimators": 30}
    scores = cross_val_score(GBDTClassifier(n_estimators=20), X, y > 3.5, scoring="roc_auc", cv=3)
    assert scores.min() > 0.8


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_float64_matrix_is_not_copied(numbers, order, monkeypatch):
    X, y, prepared = np.asarray(numbers[0], order=order), numbers[1], []

    def watched(*arguments):
        prepared.append(prepare(*arguments))
        return prepared[-1]

    monkeypatch.setattr("gbdt_core.training.pipeline.prepare", watched)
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


def test_contributions_and_shap_add_up(numbers):
    X, y = numbers
    regressor = GBDTRegressor(n_estimators=7).fit(X, y)
    binary = GBDTClassifier(n_estimators=7).fit(X, y > 0)
    several = GBDTClassifier(n_estimators=7).fit(X, np.digitize(y, [-1, 1]))
    for model, link, answer, outputs in (
        (regressor, np.asarray, regressor.predict(X), ()),
        (binary, expit, binary.predict_proba(X)[:, 1], ()),
        (several, lambda raw: softmax(raw, axis=1), several.predict_proba(X), (3,)),
    ):
        by_tree, by_column = model.tree_contributions(X), model.shap_values(X)
        assert (by_tree.shape, by_column.shape) == ((N_ROWS, *outputs, 7), (N_ROWS, *outputs, 4))
        assert link(model.base_value_ + by_tree.sum(axis=-1)) == pytest.approx(answer)
        assert link(model.expected_value_ + by_column.sum(axis=-1)) == pytest.approx(answer)


@pytest.mark.parametrize(
    "labels",
    [(False, True), (-1.0, 1.0), ("0", "1"), ("10", "9"), (" no", "yes "), ("False", "True")],
)
def test_labels_come_back_as_they_were_given(numbers, labels):
    X, y = numbers[0], np.array(labels)[(numbers[1] > 0).astype(int)]
    model = GBDTClassifier(n_estimators=20).fit(X, y)
    assert model.classes_.tolist() == list(labels)
    assert model.predict(X).dtype == y.dtype
    assert model.score(X, y) > 0.85


def test_the_positive_class_turns_scores_but_not_scikit_learns_order(numbers):
    X, y = numbers[0], np.where(numbers[1] > 0, "churn", "stay")
    model = GBDTClassifier(n_estimators=20, positive_class="churn", threshold=0.9).fit(X, y)
    churn = expit(model.base_value_ + model.tree_contributions(X).sum(axis=1))
    assert model.classes_.tolist() == ["churn", "stay"]
    assert model.predict_proba(X)[:, 0] == pytest.approx(churn)
    assert ((model.predict(X) == "churn") == (churn > 0.9)).all()
    assert get_scorer("roc_auc")(model, X, y) > 0.9


def test_probabilities_as_the_target(numbers):
    X, y = numbers[0], expit(numbers[1])
    assert r2_score(y, GBDTClassifier(n_estimators=50).fit(X, y).predict_proba(X)[:, 1]) > 0.8


def test_a_validation_set_stops_early_and_is_measured(numbers):
    X, y = numbers[0], numbers[1] > 0
    weight = np.linspace(1, 3, 100)
    model = GBDTClassifier(n_estimators=500, learning_rate=0.5, early_stopping_rounds=5)
    model.fit(X[:200], y[:200], validation=(X[200:], y[200:], weight))
    assert model.n_rounds_ < 100
    loss = log_loss(y[200:], model.predict_proba(X[200:]), sample_weight=weight)
    assert model.metrics_["validation"]["log_loss"] == pytest.approx(loss)


def test_intervals_and_offsets(numbers):
    X, y = pd.DataFrame(numbers[0], columns=["a", "b", "target", "shift"]), numbers[1]
    model = GBDTRegressor(n_estimators=20, folds=3, offset="shift").fit(X, y + X["shift"])
    assert model.predict(X.assign(shift=X["shift"] + 5)) == pytest.approx(model.predict(X) + 5)
    assert (model.predict(X.to_numpy()) == model.predict(X)).all()
    low, high = model.predict_interval(X, 0.8).T
    assert 0.8 < np.mean((low < y + X["shift"]) & (y + X["shift"] < high)) < 0.99


def test_progress_shows_on_request_only(numbers, capsys):
    GBDTRegressor(n_estimators=3).fit(*numbers)
    assert capsys.readouterr() == ("", "")
    GBDTRegressor(n_estimators=3, verbose=True).fit(*numbers)
    assert "100%" in capsys.readouterr().err


def test_saved_and_pickled_models_predict_the_same_bits(sales, tmp_path):
    X, y = pd.DataFrame(sales[0]), np.where(sales[1] > 3.5, "high", "low")
    model = GBDTClassifier(n_estimators=9).fit(X, y)
    model.save(tmp_path / "model.json")
    for copy in (GBDTClassifier.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(X) == model.predict_proba(X)).all()
        assert (copy.predict(X) == model.predict(X)).all()
        assert copy.n_estimators == 9
    with pytest.raises(GBDTError, match=r"GBDTClassifier\.load"):
        GBDTRegressor.load(tmp_path / "model.json")


def test_the_service_does_without_scikit_learn():
    imports = "import sys, gbdt_core.training, gbdt_core.formats.exchange"
    code = f"{imports}; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
