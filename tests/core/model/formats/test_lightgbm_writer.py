"""LightGBM loads what we write, and then predicts and explains as we do."""

from dataclasses import replace
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from numpy.testing import assert_allclose

from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.features.known import IsKnown
from gbdt_core.features.target_statistics import LevelLookup
from gbdt_core.model.formats.importing import Names
from gbdt_core.model.uses import NewEntities
from gbdt_core.training import TrainOptions, train
from gbdt_core.training.uses.entities import join_known_and_new
from tests.core.fitting import answer, fit, smooth
from tests.core.model.formats.peers import effects, mixed_table, named_table, probes

N_ROWS = 400
GRADES = ["low", "middle", "high", "top"]


def table(seed, n_shops=40):
    random = np.random.default_rng(seed)
    shop = random.integers(n_shops, size=N_ROWS)
    X = pd.DataFrame(
        {
            "x": np.where(random.random(N_ROWS) < 0.15, np.nan, random.normal(size=N_ROWS)),
            "sign": random.choice([-1.0, 1.0], N_ROWS),
            "shop": pd.Categorical([f"shop {i}" if i else None for i in shop]),
            "grade": pd.Categorical(random.choice(GRADES, N_ROWS), GRADES, ordered=True),
        }
    )
    signal = X.x.fillna(4) + X.sign + np.sin(shop) + X.grade.cat.codes / 2
    return X, signal.to_numpy() + random.normal(0, 0.3, N_ROWS)


X, SIGNAL = table(0)
LATER, _ = table(1, n_shops=45)
LATER.loc[:3, "x"] = [np.inf, -np.inf, 0, 1e308]
LATER.loc[4:20, "sign"] = 0
LATER.loc[15:30, "grade"] = None
AMOUNT = np.exp(SIGNAL / 3)
AUTO = {"n_estimators": None, "effort": "fast", "derived": "none"}
# Each has its label columns, its options and its params.
RECIPES = {
    "regression": ({"y": SIGNAL}, {}, {}),
    "weighted": ({"y": SIGNAL, "w": AMOUNT}, {"weight": "w"}, {"subsample": 0.7}),
    "lone leaves": ({"y": SIGNAL}, {}, {"min_samples_leaf": N_ROWS}),
    "absolute error": ({"y": SIGNAL}, {}, {"loss": "absolute_error"}),
    "huber": ({"y": SIGNAL}, {}, {"loss": "huber", "huber_delta": 1}),
    "quantile": ({"y": SIGNAL}, {}, {"quantiles": [0.8]}),
    "poisson": ({"y": AMOUNT}, {}, {"loss": "poisson"}),
    "gamma": ({"y": AMOUNT}, {}, {"loss": "gamma"}),
    "tweedie": ({"y": AMOUNT}, {}, {"loss": "tweedie"}),
    "binary": ({"y": SIGNAL > 2}, {}, {}),
    "multiclass": ({"y": np.digitize(SIGNAL, [0, 2])}, {"task": "multiclass"}, {}),
    "two of many classes": ({"y": SIGNAL > 2}, {"task": "multiclass"}, {}),
    "ranking": (
        {"y": SIGNAL > 2, "q": np.arange(N_ROWS) // 8},
        {"task": "ranking", "group": "q"},
        {},
    ),
    "survival": ({"y": AMOUNT, "e": SIGNAL < 4}, {"task": "survival", "event": "e"}, {}),
    "multioutput": ({"y": SIGNAL, "z": AMOUNT}, {"target": None, "targets": ["y", "z"]}, {}),
    "multilabel": ({"y": SIGNAL > 2, "z": SIGNAL < 0}, {"target": None, "targets": ["y", "z"]}, {}),
    "automatic": ({"y": SIGNAL}, {}, AUTO),
}


def trained_on(labels, options, params):
    options = {"target": "y", "columns": list(X), "params": {"n_estimators": 6} | params} | options
    return train(LocalBackend(as_table(X.assign(**labels)), None, 1), TrainOptions(**options))


@cache
def trained(kind):
    return trained_on(*RECIPES[kind])


def booster_of(model):
    return lightgbm.Booster(model_str=write_model(model, "lightgbm").decode())


def read_back(model):
    return read_model(write_model(model, "lightgbm"), "lightgbm")


def response(model, rows):
    """Shaped as LightGBM shapes it."""
    values = answer(model, rows).response
    return values[:, 1] if model.schema.target.task == "binary" else values


def assert_same(model, rows):
    expected = response(model, rows)
    assert_allclose(booster_of(model).predict(rows), expected, rtol=0, atol=1e-9)
    assert_allclose(response(read_back(model), rows), expected, rtol=0, atol=1e-9)


def refusal(model):
    with pytest.raises(GBDTError) as caught:
        write_model(model, "lightgbm")
    assert caught.value.code == "unsupported_model"
    return str(caught.value)


@pytest.mark.parametrize("kind", RECIPES)
def test_lightgbm_and_our_importer_predict_the_same(kind):
    assert_same(trained(kind), LATER)


@pytest.mark.filterwarnings("ignore:LightGBM binary classifier")
@pytest.mark.parametrize("kind", RECIPES)
def test_the_tree_explainer_gives_our_shap_values(kind):
    model = trained(kind)
    rows = LATER[:50]
    explainer = shap.TreeExplainer(booster_of(model))
    theirs = explainer.shap_values(rows).reshape(len(rows), X.shape[1], -1)
    ours = effects(model, rows).reshape(len(rows), -1, X.shape[1] + 1)
    assert_allclose(theirs.transpose(0, 2, 1), ours[:, :, :-1], rtol=0, atol=1e-5)
    assert_allclose(np.ravel(explainer.expected_value), ours[0, :, -1], rtol=0, atol=1e-5)


def test_the_automatic_model_has_lookups_to_write_as_sets():
    transforms = trained("automatic").forest.features.transforms
    assert any(isinstance(each, LevelLookup) for each in transforms)


def test_a_cell_at_a_threshold_or_beside_it_goes_the_same_way(capfd):
    numbers, signal = mixed_table()
    numbers[:, 1] = np.where(numbers[:, 1] > 0, 1, -1)
    model = fit({f"x{j}": numbers[:, j] for j in range(5)}, signal + numbers[:, 1])
    nodes = model.forest.nodes
    assert {0, -np.inf} <= set(nodes["threshold"][nodes["input"] >= 0])
    cells = {}
    for j in range(5):
        at = np.unique(nodes["threshold"][nodes["input"] == j])
        beside = [np.nextafter(at[at != 0], side) for side in (-np.inf, np.inf)]
        cells[j] = np.concatenate([at, *beside, [np.inf, -np.inf, np.nan, 1e-30, -1e-30]])
    assert_same(model, probes(numbers, cells))
    assert "Warning" not in capfd.readouterr().out


def test_a_model_without_trees_keeps_its_base_value():
    model = trained("multiclass")
    assert_same(replace(model, forest=model.forest.first_rounds(0)), LATER)


def test_a_new_entity_of_a_category_gets_its_own_trees():
    model = trained("regression")
    use = NewEntities(2, known=None)
    gated = replace(model, forest=join_known_and_new(model.forest, trained("huber").forest, use))
    assert_same(gated, LATER)
    theirs = booster_of(gated).predict(X.dropna(), pred_contrib=True)
    assert_allclose(theirs, effects(gated, X.dropna()), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "levels",
    [[10, 2, 7], [-1, 5, 123456], [0.5, 2.0, 3.25], [True, False], ["7", "8", "8+"], ["ø", '"\n"']],
)
def test_a_frame_may_hold_levels_as_they_were_or_as_text(levels):
    codes = np.arange(N_ROWS) % len(levels)
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(codes, levels)})
    model = fit({"c": [levels[k] for k in codes]}, codes**2.0, types={"c": "category"})
    assert len(set(response(model, frame))) == len(levels)
    assert_same(model, frame)
    assert_same(model, pd.DataFrame({"c": pd.Categorical(model.schema.columns[0].levels)}))


def test_an_array_holds_small_whole_levels_as_they_are():
    numbers, signal = mixed_table()
    model = fit({f"x{j}": numbers[:, j] for j in range(5)}, signal, types={"x2": "category"})
    assert_same(model, probes(numbers, {2: [40, 99, 9_000, np.nan, -1]}))


def test_odd_names_are_changed_only_where_the_format_needs_it(tmp_path):
    names = ["a b", "a_b", 'say "hi"\\', "line\nend", "x=1, [cm]: {价格}"]
    numbers, signal = mixed_table()
    model = fit(dict(zip(names, numbers.T, strict=True)), signal)
    (tmp_path / "model.txt").write_bytes(write_model(model, "lightgbm"))
    booster = lightgbm.Booster(model_file=tmp_path / "model.txt")
    written = ["a_b_", "a_b", "say__hi__", "line_end", "x=1,_[cm]:_{价格}"]
    assert booster.dump_model()["feature_names"] == written
    assert_same(model, numbers)


@pytest.mark.parametrize("objective", ["regression", "cross_entropy"])
def test_a_model_of_lightgbm_comes_out_as_it_went_in(objective):
    numbers, signal = mixed_table()
    frame, of_frame = named_table()
    for rows, labels, declared in ((numbers, signal, [2]), (frame, of_frame, "auto")):
        data = lightgbm.Dataset(rows, labels > 1, categorical_feature=declared)
        original = lightgbm.train({"objective": objective, "verbose": -1}, data, 5)
        again = booster_of(read_model(original.model_to_string().encode(), "lightgbm"))
        for options in ({}, {"pred_contrib": True}):
            expected = original.predict(rows, **options)
            assert_allclose(again.predict(rows, **options), expected, rtol=0, atol=1e-9)


def test_a_model_of_xgboost_needs_the_levels_of_its_codes():
    numbers, signal = mixed_table()
    data = xgboost.DMatrix(numbers, signal, feature_types=list("qqcqq"), enable_categorical=True)
    file = bytes(xgboost.train({"nthread": 1}, data, 5).save_raw("json"))
    model = read_model(file, "xgboost")
    assert "level_order" in refusal(model)
    names = Names(level_order={model.schema.columns[2].name: range(40)})
    assert_same(read_model(file, "xgboost", names), numbers)


def test_a_number_and_its_text_that_lightgbm_tells_apart_are_not_merged():
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(np.arange(N_ROWS) % 3, [1, "1", "b"])})
    data = lightgbm.Dataset(frame, frame.c.cat.codes)
    file = lightgbm.train({"verbose": -1}, data, 3).model_to_string().encode()
    with pytest.raises(GBDTError, match="same level twice"):
        read_model(file, "lightgbm")


@pytest.mark.parametrize(
    ("labels", "options", "params", "remedy"),
    [
        ({"y": SIGNAL}, {}, {"quantiles": [0.2, 0.8]}, "each quantile"),
        ({"y": SIGNAL > 2}, {}, {"loss": "squared_error"}, "loss=log_loss"),
        ({"y": SIGNAL, "o": AMOUNT}, {"offset": "o"}, {}, "without offset"),
        ({"y": SIGNAL}, {"missing_values": [-7]}, {}, "without missing_values"),
        ({"y": SIGNAL, "x": X.x.fillna(-999)}, {}, {}, '"-999" in "x"'),
        ({"y": SIGNAL, "x": X.x * 1e-40}, {}, {}, "smaller unit"),
        ({"y": SIGNAL, "x": pd.date_range("2020", periods=N_ROWS)}, {}, {}, "in ignore"),
        (
            {"y": AMOUNT, "z": 1 / AMOUNT},
            {"target": None, "targets": ["y", "z"]},
            {"loss": "poisson"},
            "each target",
        ),
    ],
)
def test_what_would_give_another_answer_is_refused(labels, options, params, remedy):
    assert remedy in refusal(trained_on(labels, options, params))


def test_derived_inputs_are_refused_with_a_remedy_that_works():
    columns, y = smooth(N_ROWS)
    assert "derived=none" in refusal(fit(columns, y, **AUTO | {"derived": None}))
    assert_same(fit(columns, y, **AUTO), pd.DataFrame(columns).astype({"shop": "category"}))


def test_a_split_on_whether_a_number_is_known_is_refused():
    model = trained("regression")
    forest = join_known_and_new(model.forest, model.forest, NewEntities(1, np.array([-1.0, 1.0])))
    assert any(isinstance(each, IsKnown) for each in forest.features.transforms)
    assert "holdout=random" in refusal(replace(model, forest=forest))
