"""What drawn scripts miss: rows unlike the training rows, random draws, files and errors."""

import pickle
import runpy
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from numpy.testing import assert_allclose

import gbdt_core.compat.lightgbm as lgb
import gbdt_core.compat.xgboost as xgb
from gbdt_core import GBDTClassifier, compat
from gbdt_core.compat.lightgbm.keywords import KEYWORDS
from gbdt_core.errors import GBDTError
from tests.core.compat.draws import Draw, assert_same, draw_sets

pytestmark = pytest.mark.filterwarnings("ignore")

TRAIN, VALID = draw_sets(Draw(0), "number", ["matrix"])
X, Y = TRAIN.X, TRAIN.y
FRAME = draw_sets(Draw(0), "number", ["frame"])[0].X
QUIET = {"verbose": -1}


def with_lightgbm(script):
    assert_same(script(lgb), script(lightgbm), 1e-5)


def with_xgboost(script):
    assert_same(script(xgb), script(xgboost), 1e-4)


def test_new_rows_and_first_gaps_go_where_the_libraries_send_them():
    random = np.random.default_rng(1)
    rows = np.column_stack([random.permutation(column) for column in X.T])
    rows[random.random(rows.shape) < 0.2] = np.nan

    def by_lightgbm(library):
        model = library.LGBMRegressor(n_estimators=5, num_leaves=12, **QUIET).fit(X, Y)
        kinds = ("raw_score", "pred_leaf", "pred_contrib")
        return {kind: model.predict(rows, **{kind: True}) for kind in kinds}

    def by_xgboost(library):
        model = library.XGBRegressor(n_estimators=5, max_depth=3).fit(X, Y)
        return {"predictions": model.predict(rows), "leaves": model.apply(rows)}

    with_lightgbm(by_lightgbm)
    with_xgboost(by_xgboost)


def test_the_default_classifiers_are_the_libraries_own():
    labels, weight = Y > 2, np.random.default_rng(0).uniform(1, 2, len(Y))

    def probabilities(model):
        return model.fit(X, labels, sample_weight=weight).predict_proba(X)

    with_lightgbm(lambda each: probabilities(each.LGBMClassifier(n_estimators=20, **QUIET)))
    with_xgboost(lambda each: probabilities(each.XGBClassifier(n_estimators=5, max_depth=4)))


@pytest.mark.parametrize("text", ["4,5", "name:x4,x5"])
def test_categories_may_be_declared_in_a_text(text):
    ours = lgb.LGBMRegressor(n_estimators=3, categorical_feature=text).fit(X, Y)
    theirs = lightgbm.LGBMRegressor(n_estimators=3, **QUIET).fit(X, Y, categorical_feature=[4, 5])
    assert_allclose(ours.predict(X), theirs.predict(X), 1e-5)


def test_the_rounds_of_a_bagging_period_see_the_same_rows():
    model = lgb.LGBMRegressor(n_estimators=15, subsample=0.5, subsample_freq=5).fit(X, Y)
    forest = model.booster_.model.forest
    n_rows = forest.nodes["cover"][forest.tree_starts[:-1]].reshape(3, 5)
    assert (n_rows == n_rows[:, :1]).all()
    assert len(set(n_rows[:, 0])) == 3


def test_each_level_draws_its_own_columns():
    model = xgb.XGBRegressor(n_estimators=20, max_depth=2, colsample_bylevel=0.2).fit(X, Y)
    forest = model.get_booster().model.forest
    inputs = np.array([t["input"][:3] for t in map(forest.tree, range(20)) if len(t) == 7])
    assert (inputs[:, 1] == inputs[:, 2]).all()
    assert (inputs[:, 0] != inputs[:, 1]).any()


def test_threads_do_not_change_a_model():
    wide = np.random.default_rng(0).normal(size=(1500, 24)).round(1)
    labels = wide[:, 3] + wide[:, 20] * wide[:, 11]
    keywords = {"n_estimators": 4, "min_split_gain": 3.0, "colsample_bynode": 0.8}
    one, two = (lgb.LGBMRegressor(n_jobs=n, **keywords).fit(wide, labels) for n in (1, 2))
    assert (one.predict(wide) == two.predict(wide)).all()


@pytest.mark.parametrize("stratified", [False, True])
def test_lightgbms_own_folds(stratified):
    def script(library):
        rows = library.Dataset(X, Y > 2, weight=1 + np.sin(np.arange(len(Y))) ** 2)
        params = {"objective": "binary", "num_leaves": 4, "early_stopping_round": 2} | QUIET
        table = library.cv(params, rows, 5, nfold=3, stratified=stratified, return_cvbooster=True)
        boosters = table.pop("cvbooster")
        return table | {"folds": boosters.predict(X), "best": boosters.best_iteration}

    with_lightgbm(script)


def test_a_rankers_score_and_mean_average_precision():
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(qid=np.arange(len(X)) // 8)

    def script(library):
        model = library.XGBRanker(n_estimators=3, max_depth=2, eval_metric=["map@3-", "map"])
        model.fit(frame, Y > 3.5, eval_set=[(frame, Y > 3.5)])
        return {"history": model.evals_result_, "score": model.score(frame, Y > 3.5)}

    with_xgboost(script)
    with pytest.raises(GBDTError, match="auc"):
        xgb.XGBRanker(eval_metric="auc").fit(frame, Y > 3, eval_set=[(frame, Y > 3)])


@pytest.mark.parametrize("name", ["XGBRegressor", "XGBClassifier"])
def test_several_targets(name):
    labels = np.column_stack([Y > 2, VALID.y > 1]).astype(int)
    weight = 1 + np.sin(np.arange(len(Y))) ** 2

    def script(library):
        model = getattr(library, name)(n_estimators=3, max_depth=2)
        model.fit(X, labels, sample_weight=weight, eval_set=[(X, labels)], verbose=False)
        return {"history": model.evals_result_, "predictions": model.predict(X)}

    with_xgboost(script)


def test_a_function_for_several_classes_gives_raw_scores():
    def softmax_loss(labels, raw):
        shares = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
        return shares - np.eye(3)[labels.astype(int)], 2 * shares * (1 - shares)

    labels = np.digitize(Y, [1, 2.5])
    small = {"objective": softmax_loss, "n_estimators": 3, "max_depth": 2}
    with_lightgbm(lambda each: each.LGBMClassifier(**small, **QUIET).fit(X, labels).predict(X))
    with_xgboost(lambda each: each.XGBClassifier(**small).fit(X, labels).predict_proba(X))


def test_xgboost_keeps_the_rounds_after_the_best(tmp_path):
    def script(library):
        model = library.XGBRegressor(max_depth=3, learning_rate=0.9, early_stopping_rounds=4)
        model.fit(X, Y, eval_set=[(VALID.X, VALID.y)], verbose=False)
        model.save_model(tmp_path / "model.json")
        loaded = library.XGBRegressor()
        loaded.load_model(tmp_path / "model.json")
        later = model.predict(X, iteration_range=(0, model.best_iteration + 3))
        return {"later": later, "loaded": loaded.predict(X), "best": loaded.best_iteration}

    with_xgboost(script)


@pytest.mark.parametrize("rows", [X, FRAME], ids=["matrix", "frame"])
@pytest.mark.parametrize("labels", [Y > 2, np.digitize(Y, [1, 2.5])], ids=["two", "three"])
@pytest.mark.parametrize("kind", [lgb.LGBMClassifier, xgb.XGBClassifier])
def test_lightgbm_and_shap_read_the_text_of_a_model(kind, labels, rows):
    model = kind(n_estimators=4, max_depth=3).fit(rows, labels)
    loaded = lightgbm.Booster(model_str=getattr(model, "booster_", model).model_to_string())
    expected = model.predict_proba(rows)
    assert_allclose(loaded.predict(rows), expected if labels.max() > 1 else expected[:, 1], 1e-9)
    effects = shap.TreeExplainer(loaded).shap_values(rows)
    assert_allclose(model.explanation(rows).values, effects, atol=1e-6)


@pytest.mark.parametrize("name", ["model.txt", "model.json"])
def test_a_booster_of_lightgbm_is_saved_loaded_and_continued(name, tmp_path):
    rows = np.column_stack([FRAME["d"], X])
    for table, categories in ((FRAME, "auto"), (rows, [5])):
        data = lgb.Dataset(table, Y, categorical_feature=categories)
        booster = lgb.train({"num_leaves": 6}, data, 3)
        booster.save_model(tmp_path / name)
        for loaded in (
            lgb.Booster(model_file=tmp_path / name),
            pickle.loads(pickle.dumps(booster)),
        ):
            assert_allclose(loaded.predict(table), booster.predict(table), 1e-12)
        longer = lgb.train({"num_leaves": 6}, data, 2, init_model=tmp_path / name)
        assert_allclose(longer.predict(table), lgb.train({"num_leaves": 6}, data, 5).predict(table))


@pytest.mark.parametrize("writer", [xgb, xgboost])
def test_a_booster_of_xgboost_is_loaded_from_either_format(writer, tmp_path):
    params = {"objective": "multi:softmax", "num_class": 3, "max_depth": 2}
    booster = writer.train(params, writer.DMatrix(X, np.digitize(Y, [1, 2.5])), 3)
    booster.save_model(tmp_path / "model.json")
    loaded = pickle.loads(pickle.dumps(xgb.Booster(model_file=tmp_path / "model.json")))
    assert (loaded.predict(xgb.DMatrix(X)) == booster.predict(writer.DMatrix(X))).all()


def test_our_own_estimator_opens_a_saved_classifier(tmp_path):
    model = xgb.XGBClassifier(n_estimators=3).fit(FRAME, np.where(Y > 2, "high", "low"))
    model.save_model(tmp_path / "model.json")
    assert (
        GBDTClassifier.load(tmp_path / "model.json").predict(FRAME) == model.predict(FRAME)
    ).all()


def test_a_frame_is_read_by_its_names_or_else_by_position():
    named = pd.DataFrame(X, columns=list("abcdef"))
    model = lgb.LGBMRegressor(n_estimators=3).fit(named, Y)
    assert_allclose(model.predict(named[list("fedcba")]), model.predict(X))
    assert_allclose(lgb.LGBMRegressor(n_estimators=3).fit(X, Y).predict(named), model.predict(X))


@pytest.mark.parametrize(
    ("script", "named"),
    [
        (lambda: lgb.plot_importance(None), "plot_importance"),
        (lambda: xgb.plot_tree(None), "plotting"),
        (lambda: compat.train, "gbdt_core.compat.lightgbm"),
        (lambda: lgb.LGBMRegressor()._Booster, "private"),
        (lambda: xgb.Booster().get_dump(), "get_dump"),
        (lambda: lgb.train({}, lightgbm.Dataset(X, Y)), "Dataset of gbdt_core.compat"),
        (lambda: lgb.Dataset("train.csv"), "data frame"),
        (lambda: lgb.train({}, lgb.Dataset(X, Y[:9])), "480 rows"),
        (lambda: lgb.train({"objective": "multiclass"}, lgb.Dataset(X, Y > 2)), "num_class"),
        (
            lambda: xgb.train({"objective": "multi:softmax", "num_class": 2}, xgb.DMatrix(X, Y)),
            "0 to 1",
        ),
        (lambda: lgb.LGBMRegressor(metric="kldiv").fit(X, Y, eval_set=(X, Y)), "kldiv"),
        (lambda: lgb.LGBMRegressor().fit(X, Y, callbacks=[lgb.early_stopping(2)]), "validate on"),
        (
            lambda: lgb.LGBMRegressor().fit(X, Y, callbacks=[lgb.reset_parameter(alpha=abs)]),
            "alpha",
        ),
        (lambda: lgb.LGBMRegressor(n_estimators=1).fit(FRAME[["f"]], Y).predict(X[:, 5:]), "frame"),
    ],
)
def test_what_is_left_out_or_amiss_is_named(script, named):
    with pytest.raises((GBDTError, AttributeError), match=named):
        script()


def test_what_a_callback_of_lightgbm_returns_is_ignored():
    model = lgb.LGBMRegressor(n_estimators=3).fit(X, Y, callbacks=[lambda env: True])
    assert model.n_estimators_ == 3


def test_the_aliases_are_lightgbms_own():
    for keyword in KEYWORDS.keywords:
        if keyword.treatment != "ignored":
            assert set(keyword.names) == lightgbm.basic._ConfigAliases.get(keyword.names[0])


def test_the_manual_lists_the_keywords_of_the_tables():
    script = runpy.run_path(Path(__file__).parents[3] / "scripts/write_keywords.py")
    assert script["PAGE"].read_text() == script["page"](), "Run scripts/write_keywords.py."
