import pickle
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gbdt_core import GBDTClassifier, GBDTError, GBDTRegressor
from gbdt_core.params import Params
from tests.core.estimators.conftest import N_ROWS


@pytest.mark.heavy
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
    checks = (f"check_sample_weight_equivalence_on_{data}_data" for data in ("dense", "sparse"))
    relative = dict.fromkeys(checks, "Weights are relative.")
    results = check_estimator(
        kind(**params), expected_failed_checks=relative, on_skip=None, on_fail=None
    )
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_keywords_are_the_services_params_and_are_refused_by_name(sales):
    assert GBDTRegressor().get_params().keys() >= Params.model_fields.keys() - {"class_weight"}
    model = GBDTRegressor(n_estimators=3, ignore="city", quantiles=0.9).fit(*sales)
    assert model.feature_importances_[1] == 0
    with pytest.raises(GBDTError, match="max_leaves cannot be 1"):
        GBDTRegressor(max_leaves=1).fit(*sales)


def test_pipelines_and_searches(sales):
    X, y = pd.DataFrame(sales[0]).drop(columns="sold"), sales[1]
    scale = make_column_transformer((StandardScaler(), ["area"]), remainder="passthrough")
    pipeline = make_pipeline(scale.set_output(transform="pandas"), GBDTRegressor())
    search = GridSearchCV(pipeline, {"gbdtregressor__n_estimators": np.array([1, 30])}, cv=3)
    assert search.fit(X, y).best_params_ == {"gbdtregressor__n_estimators": 30}
    scores = cross_val_score(GBDTClassifier(n_estimators=20), X, y > 3.5, scoring="roc_auc", cv=3)
    assert scores.min() > 0.8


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


def test_a_validation_set_stops_early_and_is_measured(numbers):
    X, y = numbers[0], numbers[1] > 0
    weight = np.linspace(1, 3, 100)
    model = GBDTClassifier(n_estimators=500, learning_rate=0.5, early_stopping_rounds=5)
    model.fit(X[:200], y[:200], validation=(X[200:], y[200:], weight))
    assert model.n_rounds_ < 100
    loss = log_loss(y[200:], model.predict_proba(X[200:]), sample_weight=weight)
    assert model.metrics_["validation"]["log_loss"] == pytest.approx(loss)
    with pytest.raises(GBDTError, match="one such tuple"):
        model.fit(X, y, validation=[(X, y)])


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
    model.save(tmp_path / "model.onnx")
    assert [each.name for each in onnx.load(tmp_path / "model.onnx").graph.input] == list(X)
    X = X.drop(columns="sold")  # LightGBM's format has no dates
    model.fit(X, y).save(tmp_path / "model.lightgbm")
    copy = GBDTClassifier.load(tmp_path / "model.lightgbm", "lightgbm")
    np.testing.assert_allclose(copy.predict_proba(X), model.predict_proba(X), rtol=0, atol=1e-9)


@pytest.mark.heavy
def test_the_service_does_without_scikit_learn():
    imports = "import sys, gbdt_core.training, gbdt_core.any_model.exchange"
    code = f"{imports}; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
