"""The params that people who come from other libraries tune, and what only Python can give."""

import numpy as np
import pytest
import shap
import xgboost
from matplotlib import pyplot
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

from gbdt_core import GBDTClassifier, GBDTRanker, GBDTRegressor
from gbdt_core.errors import GBDTError

pytestmark = pytest.mark.filterwarnings("ignore::gbdt_core.GBDTWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(12, size=(1500, 4)).astype(float)
Y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2] * (X[:, 3] > 5) + RANDOM.normal(size=1500)
SAME = {"n_estimators": 4, "max_depth": 4, "learning_rate": 0.5}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"l1_regularization": 40}, {"reg_alpha": 40}),
        ({"min_child_weight": 150}, {"min_child_weight": 150}),
        ({"min_split_gain": 300}, {"gamma": 300}),
        (
            {"interactions": [["x0", "x1"], ["x2", "x3"]]},
            {"interaction_constraints": "[[0, 1], [2, 3]]"},
        ),
        ({"interactions": "none"}, {"interaction_constraints": "[[0], [1], [2], [3]]"}),
    ],
)
def test_a_control_grows_the_trees_that_xgboost_grows(ours, theirs):
    model = GBDTRegressor(**SAME, l2_regularization=1, min_samples_leaf=1)
    free, peer = model.fit(X, Y).predict(X), xgboost.XGBRegressor(**SAME, **theirs).fit(X, Y)
    np.testing.assert_allclose(
        model.set_params(**ours).fit(X, Y).predict(X), peer.predict(X), atol=1e-4
    )
    assert np.abs(free - peer.predict(X)).max() > 0.1


def test_tweedie_power():
    y, keywords = Y.clip(0), {"n_estimators": 9, "loss": "tweedie", "tweedie_power": 1.2}
    model = GBDTRegressor(**keywords).fit(X, y)
    assert model.metrics_["train"]["tweedie_deviance"] == pytest.approx(
        mean_tweedie_deviance(y, model.predict(X), power=1.2)
    )


@pytest.mark.parametrize("metric", ["auc", lambda y, p: -roc_auc_score(y, p)])
def test_early_stopping_watches_the_metric(metric):
    y = Y + 8 * RANDOM.normal(size=1500) > 3
    model = GBDTClassifier(n_estimators=200, early_stopping_rounds=5, metric=metric)
    model.fit(X[:1000], y[:1000], validation=(X[1000:], y[1000:]))
    watched = np.abs(model.history_["validation"])
    assert model.n_rounds_ == watched.argmax() + 1 == len(watched) - 5
    assert watched.max() == pytest.approx(
        roc_auc_score(y[1000:], model.predict_proba(X[1000:])[:, 1])
    )


def test_the_search_watches_the_metric():
    assert (
        GBDTRegressor(metric="mae", effort="fast").fit(X, Y).history_["validation_metric"] == "mae"
    )
    with pytest.raises(GBDTError, match="rmse, mae, r2"):
        GBDTRegressor(metric="auc").fit(X, Y)


@pytest.mark.parametrize(
    ("kind", "y"), [(GBDTRegressor, Y), (GBDTClassifier, np.digitize(Y, [0, 6]))]
)
def test_continuing_equals_one_longer_fit(kind, y):
    first, whole = kind(n_estimators=5).fit(X, y), kind(n_estimators=8).fit(X, y)
    later = clone(kind(n_estimators=3, continue_from=first)).fit(X, y)
    np.testing.assert_allclose(later.tree_contributions(X), whole.tree_contributions(X), atol=1e-6)
    assert (first.n_rounds_, later.base_value_) == (5, pytest.approx(whole.base_value_))
    assert kind(effort="fast", continue_from=first).fit(X, y).score(X, y) > whole.score(X, y)


def test_continuing_takes_an_imported_model_and_refuses_other_tables(tmp_path):
    xgboost.XGBClassifier(n_estimators=3).fit(X, Y > 3).save_model(tmp_path / "peer.ubj")
    first = GBDTClassifier.load(tmp_path / "peer.ubj", "xgboost")
    later = GBDTClassifier(n_estimators=20, continue_from=first)
    assert later.fit(X, Y > 3).score(X, Y > 3) > first.score(X, Y > 3)
    with pytest.raises(GBDTError, match="columns of that model"):
        later.fit(X[:, :3], Y > 3)
    with pytest.raises(GBDTError, match="classes"):
        later.fit(X, np.where(Y > 3, "a", "b"))


def test_a_loss_function():
    own = GBDTRegressor(n_estimators=5, loss=lambda y, raw: (raw - y, np.ones_like(y))).fit(X, Y)
    np.testing.assert_allclose(own.predict(X), GBDTRegressor(n_estimators=5).fit(X, Y).predict(X))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"loss": lambda y, raw: (raw[:5], raw)}, r"gradient of shape \(5,\)"),
        ({"loss": lambda y, raw: (raw, raw * np.nan)}, "hessian that is NaN"),
        ({"loss": lambda y, raw: raw}, r"\(gradient, hessian\)"),
        ({"metric": lambda y, p: p}, "one finite number"),
        ({"metric": lambda y, p: np.nan}, "one finite number"),
    ],
)
def test_a_faulty_function_gets_a_clear_error(keywords, message):
    with pytest.raises(GBDTError, match=message):
        GBDTRegressor(n_estimators=2, **keywords).fit(X, Y, validation=(X, Y))


def test_a_callback_sees_each_round_and_can_stop_the_fit():
    seen = []
    model = GBDTRegressor(n_estimators=50).fit(
        X, Y, callbacks=[seen.append, lambda now: now.round == 6]
    )
    assert ([now.train_loss for now in seen], model.n_rounds_) == (model.history_["train"], 7)
    assert GBDTRegressor().fit(X, Y, callbacks=[lambda now: True]).n_rounds_ <= 60


@pytest.mark.filterwarnings("ignore")
def test_shap_plots_an_explanation():
    pyplot.switch_backend("agg")
    model = GBDTRegressor(n_estimators=5).fit(X, Y)
    explanation = model.explanation(X[:50])
    np.testing.assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model.predict(X[:50])
    )
    shap.plots.beeswarm(explanation, show=False)
    shap.plots.waterfall(explanation[0], show=False)
    assert GBDTClassifier(n_estimators=2).fit(X, Y // 9).explanation(X[:7]).shape[:2] == (7, 4)


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize(
    "keywords", [{}, {"subsample": 0.7, "colsample": 0.5, "n_jobs": 3, "max_bins": 16}]
)
def test_a_sparse_matrix_gives_the_model_of_its_dense_twin(format, keywords):
    dense = np.where(
        RANDOM.random((1500, 40)) < np.linspace(0, 1, 40), RANDOM.normal(size=(1500, 40)), 0
    )
    dense[::50, 20], y = np.nan, dense[:, 10] + dense[:, 30] ** 2 + Y / 9
    matrix, weight = sparse.csr_array(dense).asformat(format), np.arange(1500) % 2 * 1.0
    ours, twin = (
        GBDTRegressor(n_estimators=9, **keywords).fit(x, y, weight, validation=(x, y))
        for x in (matrix, dense)
    )
    np.testing.assert_array_equal(ours.predict(dense[1::2]), twin.predict(dense[1::2]))
    np.testing.assert_array_equal(ours.predict(matrix), ours.predict(dense))
    assert ours.history_ == twin.history_
    np.testing.assert_allclose(
        ours.shap_values(matrix.tocsr()[1:9:2]), twin.shap_values(dense[1:9:2])
    )


@pytest.mark.heavy
def test_a_wide_sparse_matrix_is_never_made_dense(tmp_path):
    rows, columns = np.arange(60_000), RANDOM.integers(30_000, size=60_000)
    columns[::3] = 7
    matrix, y = sparse.csr_array((np.ones(60_000), (rows, columns))), columns == 7  # 14 GB if dense
    GBDTClassifier(n_estimators=9, max_leaves=4).fit(matrix, y).save(tmp_path / "model.json")
    assert GBDTClassifier.load(tmp_path / "model.json").score(matrix, y) == 1
    assert (
        GBDTRanker(n_estimators=2)
        .fit(matrix[:900], y[:900], qid=rows[:900] // 9)
        .score(matrix[:900], y[:900], rows[:900] // 9)
        == 1
    )
    assert GBDTClassifier(effort="fast").fit(matrix[:3_000], y[:3_000]).score(matrix, y) == 1
